"""An interrupted write leaves the previous content and no partial file."""

import os
import signal
import socket
import subprocess
import sys
from unittest.mock import Mock

import pytest

from workbench.utils import partial_files
from workbench.utils.file_io import write_bytes

INTERRUPTED_WRITE_SCRIPT = """
import os, pathlib, signal, sys
from workbench.utils import file_io, partial_files
if sys.argv[2] == "named":
    partial_files.DESCRIPTOR_DIRECTORY = pathlib.Path(sys.argv[1])
with file_io.open_atomic_writer(pathlib.Path(sys.argv[1])) as file:
    file.write(b"partial")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def interrupt_write(path, partial_file_kind):
    path.write_text("old")
    result = subprocess.run([sys.executable, "-c", INTERRUPTED_WRITE_SCRIPT, path, partial_file_kind], check=False)
    assert result.returncode == -signal.SIGKILL
    assert path.read_text() == "old"


@pytest.mark.subprocess
def test_killed_write_leaves_no_partial_file(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except AttributeError, OSError:
        pytest.skip("the file system has no O_TMPFILE")
    interrupt_write(tmp_path / "out.jsonl", "unnamed")
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]


@pytest.mark.subprocess
def test_next_write_removes_only_the_partial_files_of_dead_local_processes(tmp_path):
    interrupt_write(tmp_path / "out.jsonl", "named")
    (orphan,) = tmp_path.glob(".*")
    hostname = socket.gethostname()
    expected_names = {orphan.name.replace(hostname, "other-host"), f".workbench-{hostname}-{os.getpid()}.0.partial"}
    for name in expected_names:
        (tmp_path / name).touch()
    write_bytes(tmp_path / "out.jsonl", b"new")
    assert {path.name for path in tmp_path.glob(".*")} == expected_names


@pytest.mark.parametrize("unsupported_feature", [None, "O_TMPFILE", "link"])
def test_write_uses_the_umask_or_keeps_the_existing_mode(tmp_path, monkeypatch, unsupported_feature):
    if unsupported_feature == "link":
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))
    if unsupported_feature == "O_TMPFILE":
        monkeypatch.setattr(partial_files, "DESCRIPTOR_DIRECTORY", tmp_path / "absent")
    (tmp_path / "reference").touch()
    path = tmp_path / ("x" * 255)
    write_bytes(path, b"first")
    assert path.stat().st_mode == (tmp_path / "reference").stat().st_mode
    path.chmod(0o640)
    write_bytes(path, b"second")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"second", 0o640)
