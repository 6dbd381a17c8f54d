"""A run's score for each demo position of the session that is being edited."""

from functools import lru_cache
from typing import NamedTuple

from workbench.config.arms import create_position_arms
from workbench.data.table import Table
from workbench.experiment.experiment import Experiment
from workbench.inference.model import ModelIdentity
from workbench.report.report import Report
from workbench.stats.summary import ArmResult


class PositionScore(NamedTuple):
    result: ArmResult
    is_current: bool
    """False if the session has changed since the run."""


def get_position_scores(
    report: Report, experiment: Experiment, model_identity: ModelIdentity | None
) -> dict[str, PositionScore]:
    """The scores by position name. Empty if `report` is of another session file or has no completed query."""
    if report.experiment.path != experiment.path or not report.summary.query_count:
        return {}
    is_same_model = model_identity is None or model_identity in report.run.progress.model_identities
    has_same_inputs = is_same_model and _has_same_data(report.experiment, experiment)
    results = report.summary.arm_results
    results_by_hash = {result.arm.config_hash: result for result in results}
    # The arm name `none` can also come from `calibration` or `length`, so the name must equal `settings.position`.
    results_by_position = {
        result.arm.name: result for result in results if result.arm.name == result.arm.settings.position
    }
    scores = {}
    for arm in create_position_arms(experiment.session):
        if has_same_inputs and arm.config_hash in results_by_hash:
            scores[arm.name] = PositionScore(results_by_hash[arm.config_hash], is_current=True)
        elif arm.name in results_by_position:
            scores[arm.name] = PositionScore(results_by_position[arm.name], is_current=False)
    return scores


def _has_same_data(stored_experiment: Experiment, current_experiment: Experiment) -> bool:
    if not _has_same_rows(stored_experiment.queries, current_experiment.queries):
        return False
    if any(
        table.digest != current_experiment.files.get(name, table).digest
        for name, table in stored_experiment.files.items()
    ):
        return False
    if current_experiment.session.task.kind_spec.has_labels:
        return stored_experiment.get_labels(stored_experiment.session) == current_experiment.get_labels(
            current_experiment.session
        )
    return True


@lru_cache(maxsize=1)
def _has_same_rows(first: Table, second: Table) -> bool:
    return first.rows == second.rows
