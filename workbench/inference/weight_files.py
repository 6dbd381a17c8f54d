"""The files that a local model, adapter or encoder consists of."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from workbench.inference.model import SHARD_INDEX_PATTERN, get_shard_pattern

MODEL_SUFFIXES = (".gguf", ".safetensors", ".bin", ".json", ".jinja", ".model")
# The errors that reading a malformed JSON file can raise. The library that loads the model reports such a file.
MALFORMED_JSON_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def resolve_model_path(path: Path) -> Path:
    """Follow symlinks, but not past the last name of a GGUF shard: llama.cpp finds the other shards by that name."""
    resolved_path = path.resolve()
    if not resolved_path.is_file():
        return resolved_path
    symlink_chain = [path.parent.resolve() / path.name]
    while symlink_chain[-1].is_symlink():
        target = symlink_chain[-1].parent / symlink_chain[-1].readlink()
        symlink_chain.append(target.parent.resolve() / target.name)
    return next((link for link in reversed(symlink_chain) if SHARD_INDEX_PATTERN.search(link.name)), resolved_path)


def list_model_files(path: Path) -> list[Path]:
    """If `path` is a file, it is included regardless of its suffix, because a blob in the hub's cache has none."""
    files = _iter_directory_files(path) if path.is_dir() else path.parent.glob(get_shard_pattern(path.name))
    return sorted({file for file in files if file.is_file()})


def list_checkpoint_files(directory: Path) -> list[Path]:
    """The tensor files that transformers reads from `directory`, including shards that are indexed but absent."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (directory / name).exists():
            return [directory / name]
        if shards := _list_indexed_shards(directory / f"{name}.index.json"):
            return shards
    return []


def _iter_directory_files(directory: Path) -> Iterator[Path]:
    files = [*directory.glob("*"), *directory.glob("[0-9]_*/*")]
    for module_directory in _list_module_directories(directory):
        files += module_directory.rglob("*", recurse_symlinks=True)
    for file in files:
        is_sole_vocabulary_file = file.name == "vocab.txt" and not file.with_name("tokenizer.json").exists()
        if file.suffix.lower() in MODEL_SUFFIXES or is_sole_vocabulary_file:
            yield file
        if file.name.endswith(".index.json"):
            yield from _list_indexed_shards(file)
    with suppress(*MALFORMED_JSON_ERRORS):
        yield directory / json.loads((directory / "config.json").read_bytes())["transformers_weights"]


def _list_module_directories(directory: Path) -> list[Path]:
    """The subdirectories that a sentence encoder's modules.json and router_config.json name."""
    paths = []
    with suppress(*MALFORMED_JSON_ERRORS):
        paths += [directory / module["path"] for module in json.loads((directory / "modules.json").read_bytes())]
    with suppress(*MALFORMED_JSON_ERRORS):
        paths += [directory / name for name in json.loads((directory / "router_config.json").read_bytes())["types"]]
    return [path for path in paths if not directory.resolve().is_relative_to(path.resolve())]


def _list_indexed_shards(index_path: Path) -> list[Path]:
    with suppress(*MALFORMED_JSON_ERRORS):
        weight_map = json.loads(index_path.read_bytes())["weight_map"]
        return sorted(index_path.parent / name for name in set(weight_map.values()))
    return []
