"""Exporting and importing a run as a bundle: one file of gzipped JSON lines.

A bundle is untrusted input. Every value is validated, no path in it is opened, and nothing in it enters the cache.
"""

import gzip
import pickle
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, BinaryIO

from pydantic import ValidationError

from workbench.errors import InputError, WorkbenchError, get_first_line
from workbench.stats.outcome_matrix import Outcome
from workbench.store import predictions, runs, snapshots
from workbench.store.bundles.header import BundleHeader, parse_header
from workbench.store.bundles.line_reader import LineReader, UnsupportedBundleError
from workbench.store.bundles.prediction_validator import Fragment, PredictionValidator, renumber_fragments
from workbench.store.database import Store
from workbench.store.maintenance import delete_orphaned_predictions, lock_for_maintenance
from workbench.store.records.fields import JsonObject, describe_validation_error
from workbench.store.records.outcome import encode_outcome
from workbench.store.records.prediction import pack_call
from workbench.store.records.run import Run, encode_run
from workbench.utils.serialization import format_compact_json

BUNDLE_FORMAT = "workbench bundle"
BUNDLE_VERSION = 1
MALFORMED_INPUT_ERRORS = (
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    StopIteration,
    RecursionError,
    ArithmeticError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
)


def write_bundle(store: Store, run: Run, stream: BinaryIO) -> None:
    header_line = _build_header_line(store, run)
    fragment_indices: dict[Any, int] = {}
    with gzip.open(stream, "wt", encoding="utf-8", compresslevel=6) as file:

        def write_line(value: JsonObject) -> None:
            file.write(f"{format_compact_json(value)}\n")

        def write_fragment_once(content: Any) -> int:
            if content not in fragment_indices:
                fragment_indices[content] = len(fragment_indices)
                write_line({"piece": content})
            return fragment_indices[content]

        write_line({"format": BUNDLE_FORMAT, "version": BUNDLE_VERSION})
        write_line(header_line)
        for prediction in predictions.iter_predictions(store, run.id):
            packed_calls = [pack_call(call, write_fragment_once) for call in prediction.calls]
            write_line(_encode_bundled_outcome(prediction.outcome) | {"calls": packed_calls})


def import_bundle(store: Store, path: Path) -> int:
    """Return the run's id in `store`. Nothing is stored unless the whole bundle is valid."""
    try:
        with tempfile.TemporaryFile(dir=store.path.parent) as staging_file:
            header, prediction_count = _validate_and_stage(path, staging_file)
            staging_file.seek(0)
            return _insert_run(store, header, prediction_count, staging_file)
    except OSError as error:
        raise InputError(f"Cannot import {path} into the store {store.path}: {error.strerror}.") from error


def _build_header_line(store: Store, run: Run) -> JsonObject:
    experiment = runs.load_experiment(store, run)
    # The session's directory is omitted: it is private, and meaningless on another machine.
    portable_run = replace(run, session_path=Path(run.session_path.name))
    template_digests = [model.template_digest for model in run.progress.models]
    return {
        "run": encode_run(portable_run),
        "session": experiment.session.to_raw_config(),
        "files": {name: table.rows for name, table in experiment.files.items()},
        "templates": [digest and snapshots.get_content(store, digest) for digest in template_digests],
    }


def _encode_bundled_outcome(outcome: Outcome) -> JsonObject:
    """Version 1 has no state `refused`. With `too_long`, a reader that ignores the flag still excludes the query."""
    if outcome.state == "refused":
        return {"outcome": encode_outcome(replace(outcome, state="too_long")), "refused": True}
    return {"outcome": encode_outcome(outcome)}


def _validate_and_stage(path: Path, staging_file: IO[bytes]) -> tuple[BundleHeader, int]:
    """Return the header and the number of predictions."""
    try:
        file = gzip.GzipFile(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    lines = LineReader(file, path.stat().st_size)
    with file, _report_invalid_input(path, lines):
        format_line = next(lines)
        if format_line["format"] != BUNDLE_FORMAT:
            raise ValueError(f"'format' is not {BUNDLE_FORMAT!r}")
        if format_line["version"] != BUNDLE_VERSION:
            raise UnsupportedBundleError("was written by a newer workbench. Upgrade to open it")
        header = parse_header(next(lines), path)
        validator = PredictionValidator(header)
        for staged_record in validator.validate_lines(lines):
            pickle.dump(staged_record, staging_file)
    return header, len(validator.seen_cells)


@contextmanager
def _report_invalid_input(path: Path, lines: LineReader) -> Iterator[None]:
    try:
        yield
    except UnsupportedBundleError as error:
        raise InputError(f"{path} {error}.") from error
    except MemoryError as error:
        raise InputError(f"{path} needs more memory than is available to parse line {lines.line_number:,}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MALFORMED_INPUT_ERRORS as error:
        location = f"{path} is not a workbench bundle, or is corrupt. Line {lines.line_number:,}"
        raise InputError(f"{location}: {_describe_error(error):.200}.") from error


def _describe_error(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        return describe_validation_error(error)
    if isinstance(error, KeyError):
        return f"the key {error} is missing"
    if isinstance(error, RecursionError):
        return "values are nested too deeply"
    return get_first_line(error) or "unexpected end of file"


def _insert_run(store: Store, header: BundleHeader, prediction_count: int, staging_file: IO[bytes]) -> int:
    """The run's row is written last, so an interrupted import is never visible."""
    with lock_for_maintenance(store):
        delete_orphaned_predictions(store)
        run_id = runs.reserve_id(store)
        try:
            store.write_in_batches(_insert_staged_records(store, run_id, staging_file))
            _publish_run(store, run_id, header, prediction_count)
        except BaseException:
            with suppress(WorkbenchError):
                delete_orphaned_predictions(store)
            raise
    return run_id


def _insert_staged_records(store: Store, run_id: int, staging_file: IO[bytes]) -> Iterator[None]:
    """`staging_file` is anonymous, and contains only the objects that this process validated and pickled."""
    fragment_ids: list[int] = []
    while True:
        try:
            staged_record = pickle.load(staging_file)
        except EOFError:
            return
        if isinstance(staged_record, Fragment):
            fragment_ids.append(predictions.put_fragment(store, staged_record.content))
        else:
            calls = [renumber_fragments(call, fragment_ids.__getitem__) for call in staged_record.calls]
            predictions.put_packed_prediction(store, run_id, staged_record.outcome, calls)
        yield


def _publish_run(store: Store, run_id: int, header: BundleHeader, prediction_count: int) -> None:
    run = header.run
    progress = replace(run.progress, prediction_count=prediction_count)
    status = run.status
    if status == "running":
        status = "interrupted"
        progress.error = "It was still going when its bundle was written."
        # The bundle may contain predictions that were stored after its header was written.
        progress.token_counts["prompt"] = predictions.count_prompt_tokens(store, run_id)
    snapshots.save_snapshot(store, header.experiment)  # serializes large data files before the lock is taken
    with store.write_transaction():
        progress.models = [
            replace(model, template_digest=template and snapshots.put_content(store, template))
            for model, template in zip(progress.models, header.templates, strict=True)
        ]
        options = replace(run.options, limit=run.query_count, replay_of=None)
        runs.add_run(store, header.experiment, options, runner_id=0, reserved_id=run_id)
        runs.annotate_run(store, run_id, name=run.name, note=run.note)
        runs.set_creation_time(store, run_id, run.created_at)
        runs.update_progress(store, run_id, progress, status)
