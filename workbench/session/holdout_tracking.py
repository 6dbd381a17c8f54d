"""Builds an experiment whose `demos.holdout` list contains the current indices of the rows that its digests identify.

Loading a session never writes to it. For indices that have no digest in the session, the digests are therefore recorded
in the data directory on first use, and move into the session file when it is next saved.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from workbench.config.dotted_keys import RawConfig, set_dotted_keys
from workbench.config.session_parser import parse_session
from workbench.data.row_edits import StaleRowsError
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.holdout_digests import (
    DIGESTS_KEY,
    HOLDOUT_KEY,
    build_holdout_settings,
    compute_row_digest,
    find_current_indices,
)
from workbench.experiment.validation import validate_experiment
from workbench.utils.file_io import write_bytes
from workbench.utils.hashing import compute_digest
from workbench.utils.paths import create_data_directory

RECORD_ADAPTER = TypeAdapter(dict[str, str])
RECORD_DIRECTORY_NAME = "holdouts"
MAX_LISTED_INDICES = 30


def build_tracked_experiment(
    path: Path, raw_config: RawConfig, previous: Experiment | None = None, *, is_overridden: bool = False
) -> Experiment:
    """Parse and validate `raw_config`, reusing the files that `previous` has loaded.

    `is_overridden` means that the holdout comes from `--set`, so it must not share a record with the file's holdout.
    """
    unvalidated_experiment = (
        previous.copy_with_config(raw_config, path) if previous else Experiment(path, parse_session(raw_config))
    )
    session = unvalidated_experiment.session
    if not isinstance(session.demos.holdout, list):
        validate_experiment(unvalidated_experiment)
        return unvalidated_experiment
    listed_indices = list(dict.fromkeys(session.demos.holdout))
    record_path = _get_record_path(path, session.queries.file, listed_indices if is_overridden else None)
    session_digests = session.demos.holdout_digests or {}
    recorded_digests = _read_record(record_path) if record_path else {}
    locations = [f"'{DIGESTS_KEY}'"] if session_digests else []
    if recorded_digests:
        locations.append(str(record_path))
    indices = _resolve_indices(
        unvalidated_experiment, listed_indices, recorded_digests | session_digests, " and ".join(locations)
    )

    row_count = len(unvalidated_experiment.queries.rows)
    samples = {index: unvalidated_experiment.get_query_sample(session, index) for index in indices if index < row_count}
    holdout_settings = build_holdout_settings(samples) | {HOLDOUT_KEY: indices}
    experiment = unvalidated_experiment.copy_with_config(set_dotted_keys(raw_config, holdout_settings))
    validate_experiment(experiment)

    index_pairs = zip(listed_indices, indices, strict=True)
    record = {
        str(listed_index): compute_row_digest(samples[current_index]) for listed_index, current_index in index_pairs
    }
    has_all_digests = record.keys() <= session_digests.keys()
    if record_path and not has_all_digests and record != recorded_digests:
        _write_record(record_path, record)
    return experiment


def _resolve_indices(
    experiment: Experiment, listed_indices: list[int], known_digests: dict[str, str], location: str
) -> list[int]:
    """The current index of each listed row. `location` is the storage location of `known_digests`, for errors."""
    digests = {index: known_digests[str(index)] for index in listed_indices if str(index) in known_digests}
    current_indices = find_current_indices(experiment, digests)
    file_name = experiment.session.queries.file or "[queries]"
    reset_hint = f"delete {location} to use the listed indices unchanged."
    if missing_indices := [index for index in digests if index not in current_indices]:
        remaining_settings = {
            HOLDOUT_KEY: [index for index in listed_indices if index not in missing_indices],
            DIGESTS_KEY: {str(index): digests[index] for index in current_indices},
        }
        raise StaleRowsError(
            HOLDOUT_KEY,
            f"'{HOLDOUT_KEY}' lists rows that have since been edited or deleted in {file_name}: "
            f"{_format_indices(missing_indices)}.",
            f"Remove them from the list, set it to {len(listed_indices)} to draw other demos, or {reset_hint}",
            keep=("Keep the other demos", remaining_settings),
            discard=("Draw other demos", {HOLDOUT_KEY: len(listed_indices), DIGESTS_KEY: None}),
        )
    has_moved_rows = any(listed_index != current_index for listed_index, current_index in current_indices.items())
    if has_moved_rows and len(digests) < len(listed_indices):
        raise InputError(
            f"'{HOLDOUT_KEY}' has new numbers, but its rows {_format_indices(list(digests))} have moved to "
            f"{_format_indices([current_indices[index] for index in digests])} in {file_name}. "
            f"List the current numbers, and {reset_hint}"
        )
    return [current_indices.get(index, index) for index in listed_indices]


def _format_indices(indices: list[int]) -> str:
    text = ", ".join(map(str, indices[:MAX_LISTED_INDICES]))
    return f"{text}, …" if len(indices) > MAX_LISTED_INDICES else text


def _get_record_path(session_path: Path, queries_file: str | None, override: list[int] | None) -> Path | None:
    """None if the data directory is unusable, which must not prevent loading a session."""
    with suppress(OSError, InputError):
        name = f"{compute_digest([str(session_path), queries_file, override])}.json"
        return create_data_directory() / RECORD_DIRECTORY_NAME / name
    return None


def _read_record(path: Path) -> dict[str, str]:
    try:
        return RECORD_ADAPTER.validate_json(path.read_bytes()) if path.exists() else {}
    except (OSError, ValidationError) as error:
        raise InputError(f"Cannot read {path}, which records the rows of '{HOLDOUT_KEY}'. Delete it.") from error


def _write_record(path: Path, record: dict[str, str]) -> None:
    """Errors are ignored, since a read-only data directory must not prevent loading a session."""
    with suppress(OSError, InputError):
        path.parent.mkdir(exist_ok=True)
        write_bytes(path, RECORD_ADAPTER.dump_json(record))
