"""The Python API for notebooks and scripts: load a session, run it, and read a run's results."""

import operator
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from workbench.config.session_parser import MAX_INTEGER
from workbench.errors import InputError, WorkbenchError
from workbench.experiment.experiment import Experiment
from workbench.report.export import json_records, markdown, prediction_records
from workbench.report.report import ReportReader
from workbench.runner import client
from workbench.session import loader
from workbench.session.overrides import create_override
from workbench.store import runs
from workbench.store.database import Store
from workbench.store.records.run import RunOptions
from workbench.utils.toml_parser import MAX_DEPTH, check_limits

__all__ = ["InputError", "Result", "WorkbenchError", "load", "result", "run"]

POLL_INTERVAL_SECONDS = 0.1

type FilePath = str | Path


class Result:
    """A snapshot of a run. It is not updated if the run continues."""

    def __init__(self, store: Store, run_id: int) -> None:
        self._store_path = store.path
        self._report = ReportReader(store, run_id).read_report()
        self.id = run_id
        self.status = self._report.run.status
        self.verdict = self._report.headline
        self.report: dict[str, Any] = json_records.build_report_record(self._report)
        """The record that `workbench show --json` prints."""
        self.arms: list[dict[str, Any]] = self.report["arms"]

    def predictions(self) -> list[dict[str, Any]]:
        """One record for each arm and query, as `workbench export --format jsonl` writes them."""
        store = Store(self._store_path)
        with closing(store.connection):
            return list(prediction_records.iter_prediction_records(store, self._report.run))

    def __repr__(self) -> str:
        return f"<Run {self.id}, {self.status}: {self.verdict}>"

    def _repr_markdown_(self) -> str:
        return markdown.format_markdown(self._report)


def load(path: FilePath, settings: Mapping[str, Any] | None = None, *, study: str | None = None) -> Experiment:
    """Load and validate a session file. `settings` overrides values by dotted key, as `--set` does; None unsets one."""
    overrides = [_convert_to_override(key, value) for key, value in (settings or {}).items()]
    return loader.load_session(Path(path), overrides, study)


def run(
    session: Experiment | FilePath,
    *,
    limit: int | None = None,
    device: str = "auto",
    cache: bool = True,
    db: FilePath | None = None,
) -> Result:
    """Run `session` and block until it ends. `KeyboardInterrupt` stops the run, which keeps its predictions."""
    limit = None if limit is None else _parse_positive_integer("limit", limit)
    experiment = session if isinstance(session, Experiment) else load(session)
    store = _open_store(db)
    with closing(store.connection):
        run_id = client.start_run(store, experiment, RunOptions(limit, use_cache=bool(cache), device=device))
        try:
            while (stored_run := runs.get_run(store, run_id)).status == "running":
                time.sleep(POLL_INTERVAL_SECONDS)
        except KeyboardInterrupt:
            runs.request_stop(store, run_id)
            raise
        client.raise_if_failed(store, stored_run)
        return Result(store, run_id)


def result(number: int, *, db: FilePath | None = None) -> Result:
    """Read the run whose id is `number`, finished or not."""
    run_id = _parse_positive_integer("number", number)
    store = _open_store(db)
    with closing(store.connection):
        return Result(store, run_id)


def _open_store(db_path: FilePath | None) -> Store:
    return Store(Path(db_path) if db_path else None)


def _parse_positive_integer(name: str, value: Any) -> int:
    """Convert `value` to `int`, because SQLite and JSON reject NumPy integers."""
    if not hasattr(value, "__index__") or not 1 <= operator.index(value) <= MAX_INTEGER:
        raise InputError(f"'{name}' must be an integer of 1 or more, below 2**63.")
    return operator.index(value)


def _convert_to_override(key: str, value: Any) -> tuple[str, Any]:
    builtin_value = _convert_to_builtin(key, value)
    check_limits(builtin_value, (key,))
    return create_override(key, None if value is None else builtin_value)


def _convert_to_builtin(key: str, value: Any, depth: int = 0) -> Any:
    """Convert NumPy and pandas values, paths, ranges and tuples to TOML types. None becomes "", which means unset."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None:
        return ""
    if isinstance(value, str | int | float) or depth > MAX_DEPTH:
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(name): _convert_to_builtin(key, item, depth + 1) for name, item in value.items()}
    # Sets are rejected because they are unordered, and data frames because they iterate over column names.
    if isinstance(value, Iterable) and not isinstance(value, set | frozenset | bytes) and not hasattr(value, "columns"):
        return [_convert_to_builtin(key, item, depth + 1) for item in value]
    raise InputError(f"'{key}' takes strings, numbers, booleans, lists and dicts, not {type(value).__name__}.")
