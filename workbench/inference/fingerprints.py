"""Identities of local weights: a digest of the files' metadata, and a hash of their content."""

import hashlib
from pathlib import Path

from workbench.errors import InputError
from workbench.inference.memo import read_memo, write_memo
from workbench.inference.model import ProgressCallback
from workbench.inference.weight_files import list_model_files
from workbench.utils.hashing import compute_digest


def compute_metadata_digest(path: Path) -> str:
    """A user cannot set `st_ctime_ns`, so the digest changes even if a replaced file keeps its size and mtime."""
    metadata = []
    for file in list_model_files(path):
        stat = file.stat()
        metadata.append([str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    return compute_digest(metadata)


def compute_content_hash(path: Path, on_progress: ProgressCallback) -> str:
    """The hash is the same on every machine. It is memoized by metadata digest, so unchanged files are read once."""
    files = list_model_files(path)
    if not files:
        raise InputError(f"{path} contains no model files.")
    metadata_digest = compute_metadata_digest(path)
    if memoized_hash := read_memo("hashes", metadata_digest):
        return memoized_hash
    on_progress(f"Reading {path.name}, to record its hash")
    file_hashes = [_hash_file(file) for file in files]
    content_hash = f"sha256:{file_hashes[0]}" if len(file_hashes) == 1 else f"files:{compute_digest(file_hashes)}"
    write_memo("hashes", metadata_digest, content_hash)
    return content_hash


def _hash_file(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
