"""The files that a session or the store reads. No command may write its output over one."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

lazy from huggingface_hub import constants as hub_constants

from workbench.config.field_metadata import Trait
from workbench.config.schema import list_keys
from workbench.config.session_parser import get_path_values
from workbench.data.readers import resolve_data_path
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.inference.hf.lora import ADAPTER_CONFIG_NAME
from workbench.inference.model import get_shard_pattern
from workbench.session.holdout_tracking import RECORD_DIRECTORY_NAME
from workbench.utils.file_io import read_text
from workbench.utils.paths import create_data_directory, get_config_directory
from workbench.utils.toml_parser import parse_toml

MODEL_SUFFIXES = (".gguf", ".safetensors", ".bin", ".json", ".jinja", ".model", ".tiktoken", ".txt")
STORE_SUFFIXES = {"-journal": "journal", "-wal": "write-ahead log", "-shm": "shared memory", ".log": "log"}

ProtectedPath = tuple[Path, str]
"""A file or a directory tree, and its description for an error message."""


def check_output_path(
    output: Path, store_path: Path, experiments: Iterable[Experiment] = (), *, replaces_session: bool = False
) -> None:
    """Raise InputError if `output` is a protected file, or a symbolic or hard link to one.

    `replaces_session` allows `output` to be the session file of one of `experiments`, for saving.
    """
    if "\0" in str(output):
        raise InputError(f"The output path {str(output)!r} contains a NUL character.")
    resolved_output = output.resolve()
    protected_paths = [*_iter_application_files(store_path)]
    for experiment in experiments:
        if not replaces_session:
            protected_paths.append((experiment.path, "the session file"))
        protected_paths += _iter_session_inputs(experiment, resolved_output)
    for path, description in protected_paths:
        if resolved_output.is_relative_to(path.resolve()) or _is_same_file(output, path):
            raise InputError(f"Cannot write {output}: it is {description}. Choose another name.")


def _is_same_file(first_path: Path, second_path: Path) -> bool:
    with suppress(OSError):
        return first_path.samefile(second_path)
    return False


def _iter_application_files(store_path: Path) -> Iterator[ProtectedPath]:
    yield store_path, "the store"
    for suffix, name in STORE_SUFFIXES.items():
        yield store_path.with_name(store_path.name + suffix), f"the store's {name}"
    config_directory = get_config_directory()
    for name in ("app.toml", "servers.toml"):
        yield config_directory / name, f"the configuration file {name}"
    yield config_directory / "themes", "in the themes directory"
    yield from ((path, "a theme") for path in config_directory.glob("themes/*.toml"))
    yield Path(hub_constants.HF_HUB_CACHE), "in the Hugging Face cache"
    with suppress(OSError, InputError):  # with --db, the data directory does not have to be usable
        data_directory = create_data_directory()
        yield data_directory / "workbench.db", "the default store"
        for name in ("drafts", "hashes", "verified", "servers", "last-session", RECORD_DIRECTORY_NAME):
            yield data_directory / name, "reserved for workbench's own state"


def _iter_session_inputs(experiment: Experiment, output: Path) -> Iterator[ProtectedPath]:
    """The files that `experiment` names, and those that its session file names now."""
    path_values = get_path_values(experiment.session.to_raw_config())
    with suppress(InputError):
        if experiment.path.is_file():
            path_values += get_path_values(parse_toml(read_text(experiment.path)))
    for key, name in dict.fromkeys(path_values):
        path, _ = resolve_data_path(experiment.path.parent, name)
        description = f"read by {experiment.path.name} as '{key}'"
        if key in list_keys(Trait.MODEL_PATH):
            for model_path in filter(None, [path, _get_adapter_base(path)]):
                yield from ((file, description) for file in _list_model_files(model_path, output))
        elif not path.is_dir():
            yield path, description


def _get_adapter_base(path: Path) -> Path | None:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        adapter_config = json.loads((path / ADAPTER_CONFIG_NAME).read_bytes())
        return path / str(adapter_config["base_model_name_or_path"])
    return None


def _list_model_files(path: Path, output: Path) -> list[Path]:
    """Includes `output` if it is in the model's directory, since a new file would change the content hash."""
    if not path.is_dir():
        return [path, *path.parent.glob(get_shard_pattern(path.name))] if os.path.lexists(path) else []
    files = [*path.glob("*"), *path.glob("[0-9]_*/*")]
    if output.parent == path.resolve():
        files.append(output)
    return [file for file in files if file.suffix.lower() in MODEL_SUFFIXES and not file.is_dir()]
