"""Temporary files for atomic replacement. One that a killed process leaves is deleted by the next write."""

import os
import shutil
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path
from typing import BinaryIO

lazy import psutil

DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")


@contextmanager
def open_replacement(target: Path, mode_source: Path) -> Iterator[BinaryIO]:
    """On success, the content replaces `target` atomically, with the permissions of `mode_source` if that exists."""
    prefix = f".workbench-{socket.gethostname()}-"
    _remove_orphans(target.parent, prefix)
    partial_path = target.with_name(f"{prefix}{os.getpid()}.{uuid.uuid4().hex}.partial")
    unnamed_file = _open_unnamed(target.parent)
    try:
        with unnamed_file or partial_path.open("xb") as file:
            current_path = DESCRIPTOR_DIRECTORY / str(file.fileno()) if unnamed_file else partial_path
            if mode_source.exists():
                shutil.copymode(mode_source, current_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed_file:
                _link_or_copy(current_path, partial_path)
        partial_path.replace(target)
    finally:
        with suppress(OSError):
            partial_path.unlink()


def _open_unnamed(directory: Path) -> BinaryIO | None:
    """A file that the kernel deletes if the process dies. None where O_TMPFILE is missing, as on macOS and NFS."""
    if hasattr(os, "O_TMPFILE") and DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination, follow_symlinks=True)
    except OSError:  # some file systems and sandboxes have O_TMPFILE, but no hard links
        shutil.copy(source, destination)
        with destination.open("rb") as file:
            os.fsync(file.fileno())


def _remove_orphans(directory: Path, prefix: str) -> None:
    """Delete the partial files of terminated processes on this host."""
    for path in directory.glob(f"{escape(prefix)}*.partial"):
        pid = path.name.removeprefix(prefix).partition(".")[0]
        with suppress(OSError, OverflowError):
            if pid.isdecimal() and not psutil.pid_exists(int(pid)):
                path.unlink()
