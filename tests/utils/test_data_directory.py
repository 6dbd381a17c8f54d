"""A data directory that cannot be created or written."""

import os

import pytest

from tests.support.processes import run_cli
from workbench.errors import InputError
from workbench.utils import paths


@pytest.mark.subprocess
def test_data_directory_that_cannot_be_created_is_an_input_error(tmp_path):
    (tmp_path / "file").touch()
    result = run_cli("runs", env={"XDG_DATA_HOME": str(tmp_path / "file"), "WORKBENCH_DB": ""})
    assert result.returncode == 2
    assert f"Cannot create the data directory {tmp_path}/file" in result.stderr


def test_read_only_data_directory_is_an_input_error(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permission bits do not restrict root
    with pytest.raises(InputError, match="prompt-workbench is read-only"):
        paths.copy_example("support-triage")
