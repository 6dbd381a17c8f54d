"""The data, configuration and bundled directories."""

import os
import shutil
from pathlib import Path

from platformdirs import user_config_path, user_data_path

from workbench.errors import InputError

EXAMPLE_PREFIX = "example:"
BUNDLE_SUFFIX = ".bundle"
DATA_DIRECTORY_HINT = "Make it writable, or set XDG_DATA_HOME to a writable directory."


def create_data_directory() -> Path:
    """Create the data directory if it is missing. An existing one may be read-only, since its store can be read."""
    directory = user_data_path("prompt-workbench")
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot create the data directory {directory}: {error.strerror}. {DATA_DIRECTORY_HINT}"
        raise InputError(message) from error
    return directory


def get_writable_data_directory() -> Path:
    """The data directory, for a caller that writes to it."""
    directory = create_data_directory()
    if not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"The data directory {directory} is read-only. {DATA_DIRECTORY_HINT}")
    return directory


def get_config_directory() -> Path:
    return user_config_path("prompt-workbench")


def get_bundled_directory(name: str) -> Path:
    """The directory `name` is inside the package in a wheel, and a sibling of the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def copy_example(name: str) -> Path:
    """Copy an example's missing files to the data directory, so that saving does not modify the installation."""
    directory = get_writable_data_directory() / "sessions"
    directory.mkdir(exist_ok=True)
    for source in get_bundled_directory("sessions").glob(f"{name}*"):
        if not (directory / source.name).exists():
            shutil.copyfile(source, directory / source.name)
    return directory / f"{name}.toml"


def list_example_names() -> list[str]:
    return sorted(path.stem for path in get_bundled_directory("sessions").glob("*.toml"))


def expand_user_path(name: str) -> Path:
    """Expand `~` in `name`. Unlike `Path.expanduser`, this leaves an unknown `~user` unchanged."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
