"""The comparison of every arm of a run with its baseline, corrected for multiple tests."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.config.arms import Arm, format_group_name, has_demos
from workbench.config.baselines import assign_baselines, choose_baseline, find_control_arm, get_default_axis
from workbench.config.metrics import METRIC_SPECS, get_query_metric, list_metrics
from workbench.errors import InputError, format_close_match
from workbench.experiment.experiment import Experiment
from workbench.stats.comparison import ArmScore, PairedComparison
from workbench.stats.confusion import ConfusionMatrix
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.stats.significance import ALPHA, HolmCorrectedTest, apply_holm_correction


@dataclass(eq=False)
class ArmResult(HolmCorrectedTest):
    index: int
    arm: Arm
    baseline: Arm
    arm_score: ArmScore
    comparison: PairedComparison
    """The paired comparison of `arm` with `baseline`."""
    zero_shot_difference: float | None
    """The score difference from the matching arm without demos. None if the run has no such arm."""

    @property
    def is_baseline(self) -> bool:
        return self.arm.config_hash == self.baseline.config_hash

    @property
    def p(self) -> float | None:
        return None if self.is_baseline else self.comparison.p

    @property
    def comparison_key(self) -> tuple[str, str]:
        """Equal for results whose arms and baselines have identical configurations."""
        return self.arm.config_hash, self.baseline.config_hash


class Summary:
    def __init__(
        self,
        experiment: Experiment,
        outcome_matrix: OutcomeMatrix,
        *,
        is_final: bool,
        baseline: str | None = None,
        axis: str | None = None,
    ) -> None:
        arms = experiment.arms
        task = experiment.session.task
        baseline_name = baseline or experiment.session.baseline
        self.outcome_matrix = outcome_matrix
        self.query_count = outcome_matrix.completed_query_count
        self.is_final = is_final
        """Whether the run reached a sample size that was fixed in advance. If not, the sequential test is used."""
        self.task_kind = task.kind
        self.kind_spec = task.kind_spec
        self.metric = task.main_metric
        self.metric_spec = task.metric_spec
        self.query_metric = get_query_metric(self.task_kind, self.metric)
        """The metric of `outcome_matrix.scores`."""
        self.has_demos = any(arm.shows_demos and has_demos(arm.settings) for arm in arms)
        self.baseline = choose_baseline(arms, baseline_name)
        self.axis = axis or get_default_axis(arms)
        if axis and axis not in arms[0].axis_values:
            raise InputError(f"'{axis}' was not compared in this run. {format_close_match(axis, arms[0].axis_values)}")
        self.arm_indices = {arm: index for index, arm in enumerate(arms)}
        self.arm_results = self._compute_arm_results(arms, uses_controls=not baseline_name)
        apply_holm_correction(self.arm_results, lambda result: result.comparison_key)

    @cached_property
    def distinct_results(self) -> dict[str, ArmResult]:
        """The rows of a results table, by name. In a run with several axes, equal `comparison_key`s share a row."""
        groups: dict[object, list[ArmResult]] = defaultdict(list)
        for result in self.arm_results:
            key = result.comparison_key if len(result.arm.axis_values) > 1 else result.arm
            groups[key].append(result)
        all_arms = [result.arm for result in self.arm_results]
        return {format_group_name([result.arm for result in group], all_arms): group[0] for group in groups.values()}

    @property
    def has_parsed_replies(self) -> bool:
        """Whether any prediction was parsed from generated text. A likelihood prediction has a `margin` measure."""
        answered_count = sum(result.arm_score.answered_count for result in self.arm_results)
        margin_count = sum(len(self.outcome_matrix.get_measure("margin", result.index)) for result in self.arm_results)
        return answered_count > margin_count

    @cached_property
    def best_result(self) -> ArmResult | None:
        """The arm that is significantly better than every other, with Bonferroni correction."""
        results_by_hash = {
            result.arm.config_hash: result for result in self.arm_results if result.arm_score.score is not None
        }
        results = list(results_by_hash.values())
        if len(results) < 2:
            return None
        top_result = max(results, key=lambda result: result.arm_score.score or 0)
        corrected_alpha = ALPHA / (len(results) - 1)
        for result in results:
            if result is top_result:
                continue
            comparison = self.compare_arms(top_result.arm, result.arm)
            if not comparison.is_better or comparison.p is None or comparison.p > corrected_alpha:
                return None
        return top_result

    def compare_arms(self, arm: Arm, baseline: Arm) -> PairedComparison:
        return PairedComparison(
            self.outcome_matrix,
            self.metric,
            self.arm_indices[arm],
            self.arm_indices[baseline],
            is_final=self.is_final,
            is_stable=self.is_stable(arm) and self.is_stable(baseline),
            task_kind=self.task_kind,
        )

    def get_draw_key(self, arm: Arm) -> object:
        """Equal for arms that sent the same requests, as all seeds do if the demos are the entire pool."""
        fingerprints = self.outcome_matrix.fingerprints[self.arm_indices[arm], : self.query_count]
        return fingerprints.tobytes() if fingerprints.any() else arm.config_hash

    def is_stable(self, arm: Arm) -> bool:
        """False if new queries can change the earlier predictions of `arm`, as with batch calibration."""
        return self.is_final or not arm.settings.calibration_spec.uses_all_queries

    def get_metric_scores(self, result: ArmResult) -> dict[str, float | None]:
        """The arm's score by every metric of the task's kind."""
        return {metric: self._compute_metric_score(result, metric) for metric in list_metrics(self.task_kind)}

    def build_confusion_matrix(self, result: ArmResult) -> ConfusionMatrix | None:
        if not self.kind_spec.has_candidates or not len(result.arm_score.scores):
            return None
        return ConfusionMatrix(self.outcome_matrix, result.index, self.query_count)

    def compute_measure_mean(self, measure: str, *results: ArmResult) -> float | None:
        values = np.concatenate([self.outcome_matrix.get_measure(measure, result.index) for result in results])
        return float(values.mean()) if len(values) else None

    def _compute_metric_score(self, result: ArmResult, metric: str) -> float | None:
        if METRIC_SPECS[metric].is_corpus_level:
            return result.arm_score.compute_corpus_score(metric)
        if metric == self.query_metric:
            return result.arm_score.mean
        return self.compute_measure_mean(metric, result)

    def _compute_arm_results(self, arms: list[Arm], *, uses_controls: bool) -> list[ArmResult]:
        """With `uses_controls`, an ablation is compared with its control arm instead of the shared baseline."""
        zero_shot_arms = {arm.zero_shot_hash: arm for arm in arms if not arm.shows_demos}
        shared_baselines = assign_baselines(arms, self.baseline, self.axis)
        results = []
        for index, (arm, shared_baseline) in enumerate(zip(arms, shared_baselines, strict=True)):
            control_arm = find_control_arm(arm, arms, self.axis) if uses_controls else None
            baseline = control_arm or shared_baseline
            arm_score = ArmScore(self.outcome_matrix, self.metric, index)
            comparison = self.compare_arms(arm, baseline)
            zero_shot_arm = zero_shot_arms.get(arm.zero_shot_hash)
            zero_shot_difference = self.compare_arms(arm, zero_shot_arm).difference if zero_shot_arm else None
            results.append(ArmResult(index, arm, baseline, arm_score, comparison, zero_shot_difference))
        return results
