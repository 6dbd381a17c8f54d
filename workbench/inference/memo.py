"""Memoized results that are slow to compute, such as hashes of weights, as files in the data directory.

If the directory is not writable, nothing is memoized.
"""

from contextlib import suppress

from workbench.errors import InputError
from workbench.utils.file_io import write_bytes
from workbench.utils.paths import create_data_directory


def read_memo(category: str, key: str) -> str | None:
    with suppress(OSError, InputError):
        return (create_data_directory() / category / key).read_text("ascii")
    return None


def write_memo(category: str, key: str, text: str) -> None:
    with suppress(OSError, InputError):
        directory = create_data_directory() / category
        directory.mkdir(exist_ok=True)
        write_bytes(directory / key, text.encode())
