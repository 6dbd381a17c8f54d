"""Validating the line of a bundle that contains its run, session and data files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.config.schema import Session
from workbench.data.table import Table
from workbench.experiment.experiment import Experiment
from workbench.experiment.validation import validate_experiment
from workbench.store.records.fields import FieldReader
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import Run, decode_run

MAX_MAGNITUDE = 1e18  # the upper bound of a count, a duration or a measure
MAX_RECORD_CHARACTERS = 10_000_000  # the size limit of a run's record and of an outcome, since reports print them


@dataclass(frozen=True)
class BundleHeader:
    run: Run
    experiment: Experiment
    templates: list[str | None]
    """The chat template of each of the run's models."""


def parse_header(line: dict[str, Any], bundle_path: Path) -> BundleHeader:
    record_length = len(repr(line["run"]))
    require_condition(record_length <= MAX_RECORD_CHARACTERS, f"'run' exceeds {MAX_RECORD_CHARACTERS:,} characters")
    run = decode_run(FieldReader(line["run"]))
    _check_progress(run.progress)
    require_condition("\0" not in run.session_path.name, "'session_path' contains NUL")
    # Relative model paths in the session resolve against the bundle's directory.
    session_path = bundle_path.resolve().with_name(run.session_path.name)
    experiment = Experiment(session_path, Session.model_validate(line["session"]), _parse_files(line), is_snapshot=True)
    validate_experiment(experiment)
    _check_counts(run, experiment)
    return BundleHeader(run, experiment, _parse_templates(line, len(run.progress.models)))


def require_condition(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _parse_files(line: dict[str, Any]) -> dict[str, Table]:
    require_condition(isinstance(line["files"], dict), "'files' is not an object")
    for name, rows in line["files"].items():
        is_table = isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
        require_condition(is_table, f"the data file {name!r:.80} is not a list of objects")
    return {name: Table(Path(name).name, rows) for name, rows in line["files"].items()}


def _parse_templates(line: dict[str, Any], model_count: int) -> list[str | None]:
    templates: list[str | None] = line["templates"]
    is_text_list = isinstance(templates, list) and all(isinstance(template, str | None) for template in templates)
    is_valid = is_text_list and len(templates) == model_count
    require_condition(is_valid, "'templates' must have one string or null for each model")
    return templates


def _check_counts(run: Run, experiment: Experiment) -> None:
    require_condition(
        run.arm_count == len(experiment.arms), f"'arms' must be {len(experiment.arms)}, the session's arm count"
    )
    query_count = len(experiment.query_order)
    require_condition(0 < run.query_count <= query_count, f"'queries' is not between 1 and the session's {query_count}")
    has_search_record = run.progress.search is not None
    if has_search_record or run.options.search_seconds:
        expected_arm_count = 2 if has_search_record else 1
        require_condition(run.arm_count == expected_arm_count, f"'arms' of this search must be {expected_arm_count}")
        require_condition(has_search_record or run.status != "done", "a finished search has no 'search' record")


def _check_progress(progress: RunProgress) -> None:
    values_by_key: dict[str, list[float]] = {
        "tokens": [*progress.token_counts.values()],
        "seconds": [*progress.elapsed_seconds.values(), progress.seconds_left or 0],
        "parameters": [model.parameter_count or 0 for model in progress.models],
    }
    if noise := progress.noise:
        values_by_key["noise"] = [noise.checked_count, noise.flipped_count]
    if search := progress.search:
        values_by_key["search"] = [
            search.candidate_count,
            search.query_count,
            search.elapsed_seconds,
            search.stale_query_count,
        ]
        require_condition(bool(search.stale_run_ids) or not search.stale_query_count, "'search.stale_in' is empty")
    for key, values in values_by_key.items():
        require_condition(all(0 <= value <= MAX_MAGNITUDE for value in values), f"a value of {key!r} is out of range")
