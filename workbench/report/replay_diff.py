"""The differences between a replay and its original run, in predictions and in provenance."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.report.formatting import format_count, truncate_to_line
from workbench.report.provenance import list_setup_differences
from workbench.stats.numerical_noise import compute_drift
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.records.run import Run

MAX_LISTED_CHANGES = 10


class ChangedPrediction(NamedTuple):
    arm_name: str
    query_index: int
    original: str | None
    replayed: str | None

    def format_line(self) -> str:
        answers = (truncate_to_line(answer or "no answer", 40) for answer in (self.original, self.replayed))
        return f"{self.arm_name}, query {self.query_index}: {' ▸ '.join(answers)}"


@dataclass(frozen=True)
class ReplayDiff:
    original_run_id: int
    compared_count: int
    is_complete: bool
    changes: list[ChangedPrediction]
    max_logprob_drift: float
    """The largest absolute change of a label's log-probability."""
    setup_differences: list[str]

    @property
    def is_identical(self) -> bool:
        return self.is_complete and not self.changes

    def format_summary(self) -> str:
        """The number of changed predictions as one sentence, without its full stop."""
        prediction_count_text = format_count(self.compared_count, "prediction")
        if self.changes:
            return f"Against run {self.original_run_id}, {len(self.changes):,} of {prediction_count_text} moved"
        if self.is_complete:
            return f"Identical to run {self.original_run_id}: all {prediction_count_text}"
        return f"None of {prediction_count_text} has moved so far"

    def format_lines(self) -> list[str]:
        lines = [f"{self.format_summary()}."]
        lines += [f"  {change.format_line()}" for change in self.changes[:MAX_LISTED_CHANGES]]
        if len(self.changes) > MAX_LISTED_CHANGES:
            lines.append(f"  and {len(self.changes) - MAX_LISTED_CHANGES:,} more, which --json lists")
        if self.max_logprob_drift:
            lines.append(f"Log-probabilities moved by up to {self.max_logprob_drift:.2g}.")
        return lines + (self.setup_differences or ["The set-up is the same."])


def compute_replay_diff(store: Store, run: Run) -> ReplayDiff | None:
    """None if `run` is not a replay, or if its original was deleted. Refused queries are not compared."""
    if run.options.replay_of is None or not runs.run_exists(store, run.options.replay_of):
        return None
    original_run = runs.get_run(store, run.options.replay_of)
    arm_names = _list_arm_names(store, run)
    original_arm_names = _list_arm_names(store, original_run)
    changes = []
    compared_count = 0
    changed_prompt_count = 0
    max_drift = 0.0
    for replayed in predictions.iter_predictions(store, run.id):
        arm_name = arm_names[replayed.outcome.arm_index]
        query_index = replayed.outcome.query_index
        if arm_name not in original_arm_names:
            continue
        original = predictions.find_prediction(store, original_run.id, original_arm_names.index(arm_name), query_index)
        if not original or "refused" in (original.outcome.state, replayed.outcome.state):
            continue
        compared_count += 1
        if original.outcome.prediction != replayed.outcome.prediction:
            changes.append(
                ChangedPrediction(arm_name, query_index, original.outcome.prediction, replayed.outcome.prediction)
            )
        if original.calls[0].prompt_ids != replayed.calls[0].prompt_ids:
            changed_prompt_count += 1
        original_logprobs = original.calls[-1].logprobs
        replayed_logprobs = replayed.calls[-1].logprobs
        for label in original_logprobs.keys() & replayed_logprobs.keys():
            max_drift = max(max_drift, compute_drift(original_logprobs[label], replayed_logprobs[label]))
    setup_differences = list_setup_differences(original_run, run)
    if changed_prompt_count:
        setup_differences.append(f"{changed_prompt_count:,} prompts have other tokens.")
    return ReplayDiff(
        original_run_id=original_run.id,
        compared_count=compared_count,
        is_complete=run.status == "done" and compared_count > 0,
        changes=changes,
        max_logprob_drift=max_drift,
        setup_differences=setup_differences,
    )


def _list_arm_names(store: Store, run: Run) -> list[str]:
    return [arm.name for arm in runs.load_experiment(store, run).arms]
