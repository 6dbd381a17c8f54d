"""Downloads from the Hugging Face hub. Files in its local cache are used without network access."""

import fnmatch
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, RepoFile, errors, snapshot_download
from tqdm.auto import tqdm

from workbench.errors import InputError, WorkbenchError, get_first_line
from workbench.inference.model import ProgressCallback, get_shard_pattern

# The stem and suffix of each format of weight files, in order of preference.
WEIGHT_FORMATS = (("model", "safetensors"), ("pytorch_model", "bin"))
REQUIRED_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
]
OPTIONAL_FILES = ["tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt"]


def fetch_tokenizer(repository: str, revision: str | None, on_progress: ProgressCallback) -> Path:
    return fetch_files(repository, revision, REQUIRED_FILES, on_progress, OPTIONAL_FILES)


def fetch_weights(repository: str, commit: str, on_progress: ProgressCallback) -> None:
    for stem, suffix in WEIGHT_FORMATS:
        weights_pattern = f"{stem}*.{suffix}"
        directory = fetch_files(repository, commit, [weights_pattern, f"{stem}.{suffix}.index.json"], on_progress)
        if any(directory.glob(weights_pattern)):
            return
    raise InputError(f"{repository} has no weights that transformers can load.")


def split_gguf_name(name: str) -> tuple[str, str]:
    """Split ORG/REPOSITORY/FILE into the repository's id and the file's path in it."""
    organization, repository, file_name = name.split("/", 2)
    return f"{organization}/{repository}", file_name


def fetch_weights_size(repository: str) -> int:
    """The size in bytes of the files that `fetch_weights` would download."""
    file_sizes = _fetch_file_sizes(repository)
    for stem, suffix in WEIGHT_FORMATS:
        if paths := fnmatch.filter(file_sizes, f"{stem}*.{suffix}"):
            return sum(file_sizes[path] for path in paths)
    raise InputError(f"{repository} has no weights that transformers can load.")


def fetch_gguf_size(name: str) -> int:
    """The size in bytes of a GGUF file, summed over its shards."""
    repository, file_name = split_gguf_name(name)
    file_sizes = _fetch_file_sizes(repository)
    if paths := fnmatch.filter(file_sizes, get_shard_pattern(file_name)):
        return sum(file_sizes[path] for path in paths)
    raise InputError(f"{repository} has no file {file_name}.")


def fetch_files(
    repository: str,
    revision: str | None,
    patterns: list[str],
    on_progress: ProgressCallback,
    optional_patterns: Sequence[str] = (),
) -> Path:
    """Return the snapshot directory, whose name is the commit hash, with the files that match the patterns.

    If the cached snapshot has a match for `patterns[0]`, it is returned without network access.
    """

    class DownloadProgressBar(tqdm):  # type: ignore[type-arg]
        """Calls `on_progress` only from `update`: huggingface_hub never closes a bar, so it can be redrawn later."""

        monitor_interval = 0

        def __init__(self, *args: Any, **options: Any) -> None:
            options.update(file=io.StringIO(), mininterval=0.2, miniters=1)
            super().__init__(*args, **options)

        def update(self, n: float = 1) -> None:
            if super().update(n) and self.unit == "B" and self.total:
                on_progress(f"Downloading {repository}", f"{self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")

    try:
        with suppress(errors.LocalEntryNotFoundError):
            cached_directory = Path(
                snapshot_download(repository, revision=revision, allow_patterns=patterns, local_files_only=True)
            )
            if any(cached_directory.glob(patterns[0])):
                return cached_directory
        all_patterns = [*patterns, *optional_patterns]
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=all_patterns, tqdm_class=DownloadProgressBar
            )
        )
    except Exception as error:
        raise _translate_error(repository, revision, error) from error


def _fetch_file_sizes(repository: str) -> dict[str, int]:
    try:
        entries = HfApi().list_repo_tree(repository, recursive=True)
        return {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
    except Exception as error:
        raise _translate_error(repository, None, error) from error


def _translate_error(repository: str, revision: str | None, error: Exception) -> WorkbenchError:
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
    if isinstance(cause, errors.GatedRepoError):
        return InputError(
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository}, then run: hf auth login"
        )
    if isinstance(cause, errors.RevisionNotFoundError):
        return InputError(f"{repository} has no revision '{revision}'.")
    is_inaccessible = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404)
    if is_inaccessible or isinstance(cause, errors.HFValidationError):
        return InputError(
            f"There is no model '{repository}' on this machine or accessible on the Hugging Face hub. "
            "Check the spelling; for a private model, run: hf auth login"
        )
    reason = get_first_line(cause).rstrip(".")
    return WorkbenchError(
        f"Cannot download {repository} from the Hugging Face hub ({reason}). Check the network, or use a local model."
    )
