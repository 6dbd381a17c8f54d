"""Paired comparison of the arms of two runs, on the queries that both runs contain."""

import difflib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.config.arms import Arm, find_arm
from workbench.config.dotted_keys import format_value, get_dotted_key
from workbench.config.metrics import get_query_metric
from workbench.config.schema import Settings, iter_fields
from workbench.data.targets import normalize_label
from workbench.errors import InputError
from workbench.experiment.query_keys import QueryKey, get_query_key
from workbench.report.formatting import (
    format_change_interval,
    format_count,
    format_p_value,
    format_percent,
    format_percentage_points,
    truncate_to_line,
)
from workbench.report.provenance import list_setup_differences
from workbench.report.report import Report
from workbench.stats.comparison import ArmScore, PairedComparison
from workbench.stats.outcome_matrix import Outcome, OutcomeMatrix, OutcomeState
from workbench.stats.significance import HolmCorrectedTest, apply_holm_correction

UNANSWERED_PHRASES: dict[OutcomeState, str] = {"too_long": "too long for", "refused": "refused by the server for"}

type MatchKey = tuple[QueryKey, tuple[str, ...], int]
"""A query's key, its normalized gold answers, and its index among the queries that share both."""


class NoSharedQueriesError(InputError):
    """Two runs have no completed query in common."""


@dataclass(eq=False)
class RunComparison(HolmCorrectedTest):
    names: tuple[str, str]
    arms: tuple[Arm, Arm]
    arm_scores: tuple[ArmScore, ArmScore]
    """Each arm's score on the shared queries that both arms answered."""
    shared_count: int
    first_only_count: int
    """The number of shared queries that only the first arm answered."""
    unanswered_reasons: list[str]
    """For each arm with unanswered shared queries, their count and the reason."""
    comparison: PairedComparison
    """The comparison of `arms[1]` with `arms[0]` as its baseline."""
    differences: list[str]
    """Lines that describe the differences in settings, data files and provenance."""

    @property
    def p(self) -> float | None:
        return self.comparison.p

    @property
    def scores(self) -> tuple[float | None, float | None]:
        return self.arm_scores[0].score, self.arm_scores[1].score

    @property
    def is_regression(self) -> bool:
        return self.is_significant and not self.comparison.is_better

    def describe_unanswered(self) -> str:
        return "; ".join(self.unanswered_reasons)

    def explain_missing_test(self) -> str:
        if not len(self.comparison.columns):
            return self.describe_unanswered()
        return "there are no gold answers" if self.comparison.is_stable else "batch calibration needs a finished run"

    def format_lines(self) -> list[str]:
        heading = f"{' ▸ '.join(self.names)}, on {format_count(self.shared_count, 'shared query', 'shared queries')}"
        detail_lines = [f"Left out of both sides: {reason}" for reason in self.unanswered_reasons]
        detail_lines += self._format_result_lines()
        detail_lines += self.differences
        return [heading, *(f"  {line}" for line in detail_lines)]

    def _format_result_lines(self) -> list[str]:
        comparison = self.comparison
        if not len(comparison.columns):
            return []
        if comparison.divergence is None:
            flip_text = f"{format_percent(comparison.flip_rate)} flip"
        else:
            flip_text = f"{format_percent(comparison.divergence)} divergence"
        if comparison.p is None:
            return [f"{flip_text}; {self.explain_missing_test()}"]
        scores = " ▸ ".join(format_percent(score, 1) for score in self.scores)
        difference_text = format_percentage_points(comparison.difference)
        interval = format_change_interval(comparison.interval)
        count_text = f"{comparison.fixed_count} fixed, {comparison.broken_count} broken"
        return [
            f"{comparison.metric_spec.display_name} {scores}: {difference_text} points ({interval})",
            f"{flip_text}, {count_text}; p {format_p_value(self.p_adjusted)}: {self._format_significance()}",
        ]

    def _format_significance(self) -> str:
        if not self.is_significant:
            return "no difference is shown"
        return "worse" if self.is_regression else "better"


class ComparedArm(NamedTuple):
    """One of the two arms of a `RunComparison`, with its run's report."""

    report: Report
    arm: Arm
    columns: list[int]
    """The column of each shared query in the outcome matrix of `report`."""

    @property
    def name(self) -> str:
        return f"run {self.report.run.id} {self.arm.name}"

    def list_outcomes(self) -> list[Outcome]:
        summary = self.report.summary
        arm_index = summary.arm_indices[self.arm]
        return [summary.outcome_matrix.get_outcome(arm_index, column) for column in self.columns]


def compare_runs(
    first: Report, second: Report, arm_names: tuple[str | None, str | None] = (None, None)
) -> list[RunComparison]:
    """Compare the arms in `arm_names`. By default, compare arms with equal names, or else the two baselines."""
    if first.summary.task_kind != second.summary.task_kind:
        raise InputError(f"A {first.summary.task_kind} task cannot be compared with a {second.summary.task_kind} task.")
    first_columns_by_key = _index_query_columns(first)
    second_columns_by_key = _index_query_columns(second)
    shared_keys = [key for key in first_columns_by_key if key in second_columns_by_key]
    if not shared_keys:
        raise NoSharedQueriesError(
            f"Runs {first.run.id} and {second.run.id} have no query in common with the same gold, among the "
            f"{first.summary.query_count:,} and {second.summary.query_count:,} that they have finished."
        )
    first_columns = [first_columns_by_key[key] for key in shared_keys]
    second_columns = [second_columns_by_key[key] for key in shared_keys]
    comparisons = [
        _compare_arms(ComparedArm(first, first_arm, first_columns), ComparedArm(second, second_arm, second_columns))
        for first_arm, second_arm in _pair_arms(first, second, arm_names)
    ]
    apply_holm_correction(comparisons)
    return comparisons


def _pair_arms(first: Report, second: Report, arm_names: tuple[str | None, str | None]) -> list[tuple[Arm, Arm]]:
    first_arms = first.experiment.arms
    second_arms = second.experiment.arms
    if first_name := arm_names[0] or arm_names[1]:
        return [(find_arm(first_arms, first_name), find_arm(second_arms, arm_names[1] or first_name))]
    pairs = [(arm, other_arm) for arm in first_arms for other_arm in second_arms if arm.name == other_arm.name]
    return pairs or [(first.summary.baseline, second.summary.baseline)]


def _index_query_columns(report: Report) -> dict[MatchKey, int]:
    """The outcome matrix column of each completed query, in column order."""
    completed_queries = report.summary.outcome_matrix.query_order[: report.summary.query_count]
    repeats_by_key: dict[tuple[QueryKey, tuple[str, ...]], list[tuple[str, int]]] = defaultdict(list)
    for column, query_index in enumerate(completed_queries):
        sample = report.experiment.query_samples[query_index]
        gold = tuple(sorted(map(normalize_label, sample.gold)))
        repeats_by_key[get_query_key(sample), gold].append((sample.joined_inputs, column))
    columns_by_key = {}
    for (query_key, gold), repeats in repeats_by_key.items():
        # `repeats` is sorted by exact text, so that identical texts are paired even if a file was reordered.
        for repeat_index, (_, column) in enumerate(sorted(repeats)):
            columns_by_key[query_key, gold, repeat_index] = column
    return dict(sorted(columns_by_key.items(), key=lambda item: item[1]))


def _compare_arms(first: ComparedArm, second: ComparedArm) -> RunComparison:
    """Both arms are scored by the metric of the second run, whose `first_columns` also identifies repeats."""
    compared_arms = (first, second)
    metric = second.report.summary.metric
    shared_count = len(second.columns)
    repeat_keys = second.report.summary.outcome_matrix.first_columns
    matrix = OutcomeMatrix(len(compared_arms), range(shared_count), lambda index: repeat_keys[second.columns[index]])
    unanswered_reasons = []
    for arm_index, compared_arm in enumerate(compared_arms):
        outcomes = compared_arm.list_outcomes()
        matrix.add_outcomes(
            replace(
                _rescore_outcome(outcome, compared_arm.report, metric), arm_index=arm_index, query_index=query_index
            )
            for query_index, outcome in enumerate(outcomes)
        )
        state_counts = Counter(outcome.state for outcome in outcomes)
        for state, phrase in UNANSWERED_PHRASES.items():
            if state_counts[state]:
                unanswered_reasons.append(f"{state_counts[state]:,} {phrase} {compared_arm.name}")
    first_only_count = int((matrix.is_answered[0] & ~matrix.is_answered[1]).sum())
    matrix.is_answered[:] = matrix.is_answered.all(0)
    comparison = PairedComparison(
        matrix,
        metric,
        1,
        0,
        is_final=all(compared_arm.report.summary.is_final for compared_arm in compared_arms),
        is_stable=all(compared_arm.report.summary.is_stable(compared_arm.arm) for compared_arm in compared_arms),
        task_kind=second.report.summary.task_kind,
    )
    return RunComparison(
        names=(first.name, second.name),
        arms=(first.arm, second.arm),
        arm_scores=(ArmScore(matrix, metric, 0), ArmScore(matrix, metric, 1)),
        shared_count=shared_count,
        first_only_count=first_only_count,
        unanswered_reasons=unanswered_reasons,
        comparison=comparison,
        differences=[
            *_list_setting_differences(first.arm.settings, second.arm.settings),
            *_list_file_differences(first.report, second.report),
            *list_setup_differences(first.report.run, second.report.run),
        ],
    )


def _rescore_outcome(outcome: Outcome, report: Report, metric: str) -> Outcome:
    """`outcome` scored by `metric`, with its labels normalized so that they are comparable across runs."""
    score = outcome.score
    query_metric = get_query_metric(report.summary.task_kind, metric)
    if score is not None and query_metric != report.summary.query_metric:
        if query_metric not in outcome.measures:
            raise InputError(f"Run {report.run.id} has no scores for the metric '{metric}'. Run its session again.")
        score = outcome.measures[query_metric]
    prediction = outcome.prediction and normalize_label(outcome.prediction)
    gold = outcome.gold and normalize_label(outcome.gold)
    return replace(outcome, score=score, prediction=prediction, gold=gold)


def _list_setting_differences(first: Settings, second: Settings) -> list[str]:
    lines = []
    for key, _ in iter_fields(Settings):
        first_value = get_dotted_key(first, key)
        second_value = get_dotted_key(second, key)
        if first_value == second_value or key == "demos.holdout_digests":
            continue
        if key == "instructions":
            diff_lines = difflib.ndiff(first_value.splitlines(), second_value.splitlines())
            lines.append("instructions:")
            lines += [line for line in diff_lines if line.startswith(("-", "+"))]
        else:
            lines.append(f"{key}: {_format_setting_value(first_value)} ▸ {_format_setting_value(second_value)}")
    return lines


def _format_setting_value(value: object) -> str:
    return truncate_to_line(format_value(value), 60) or "default"


def _list_file_differences(first: Report, second: Report) -> list[str]:
    second_files = second.experiment.files
    return [
        f"{name} has other content"
        for name, table in first.experiment.files.items()
        if name in second_files and table.rows != second_files[name].rows
    ]
