"""Depth maps: the arms of a run indexed by document length and gold depth, with one map for each method."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched

import numpy as np

from workbench.config.arms import Arm, format_name_excluding
from workbench.stats import intervals
from workbench.stats.corpus_metrics import UNSCORED_CODE, AnswerCodes, bootstrap_corpus_scores, compute_bootstrap_p
from workbench.stats.sequential import compute_anytime_p
from workbench.stats.significance import HolmCorrectedTest, apply_holm_correction, compute_permutation_p
from workbench.stats.summary import ArmResult, Summary
from workbench.stats.sweeps.cross_model import compute_optional_mean
from workbench.utils.arrays import FloatArray, IntArray

MAP_AXES = ("length", "depth")


@dataclass(eq=False)
class DepthMap(HolmCorrectedTest):
    """Each query occurs in every cell, so its scores are averaged over the cells and count as one observation."""

    summary: Summary
    name: str
    baseline: str
    cells: dict[tuple[int, float], ArmResult] = field(default_factory=dict)
    """The arm results, keyed by (`length`, `depth`)."""
    reference_results: dict[str, ArmResult] = field(default_factory=dict)
    """The arms whose `length` is a keyword and not a token count, keyed by that keyword."""

    @cached_property
    def score(self) -> float | None:
        if self.summary.metric_spec.is_corpus_level:
            return compute_optional_mean(result.arm_score.score for result in self.cells.values())
        scores = _average_over_cells(self._get_scores([result.arm for result in self.cells.values()]))
        return float(scores.mean()) if len(scores) else None

    @cached_property
    def differences(self) -> FloatArray:
        """For each distinct query, the mean over the cells of its score difference from the baseline."""
        return _average_over_cells(self._cell_differences[:, self._tested_columns]).round(12)

    @property
    def difference(self) -> float | None:
        if not len(self.differences):
            return None
        if self.summary.metric_spec.is_corpus_level:
            return compute_optional_mean(result.comparison.difference for result in self.cells.values())
        return float(self.differences.mean())

    @property
    def interval(self) -> intervals.Interval | None:
        if self.summary.metric_spec.is_corpus_level and len(self.differences):
            return intervals.compute_percentile_interval(self._resampled_differences)
        return intervals.compute_t_interval(self.differences)

    @property
    def p(self) -> float:
        if not self.summary.is_final:
            return compute_anytime_p(self.differences)
        if not self.summary.metric_spec.is_corpus_level:
            return compute_permutation_p(self.differences)
        flips_by_cell = [
            arm_codes.predicted != baseline_codes.predicted
            for arm_codes, baseline_codes in batched(self._paired_codes, 2, strict=True)
        ]
        flipped_count = int(np.any(flips_by_cell, 0).sum())
        return compute_bootstrap_p(self._resampled_differences, flipped_count)

    @property
    def is_stable(self) -> bool:
        return all(
            self.summary.is_stable(result.arm) and self.summary.is_stable(result.baseline)
            for result in self.cells.values()
        )

    @property
    def is_better(self) -> bool:
        if self.summary.is_final:
            return (self.difference or 0) > 0
        return bool(np.sign(self.differences).sum() > 0)

    @cached_property
    def _arm_pairs(self) -> list[tuple[Arm, Arm]]:
        """The arm and the baseline of each cell. Empty if this map is the baseline."""
        if self.name == self.baseline:
            return []
        return [(result.arm, result.baseline) for result in self.cells.values()]

    @cached_property
    def _cell_differences(self) -> FloatArray:
        arm_scores = self._get_scores([arm for arm, _ in self._arm_pairs])
        baseline_scores = self._get_scores([baseline for _, baseline in self._arm_pairs])
        return arm_scores - baseline_scores

    @cached_property
    def _tested_columns(self) -> IntArray:
        is_scored = ~np.isnan(self._cell_differences).all(0)
        return self.summary.outcome_matrix.drop_repeats(np.flatnonzero(is_scored))

    @cached_property
    def _paired_codes(self) -> list[AnswerCodes]:
        """For each cell, the codes of its arm and then of its baseline, on the queries that both scored."""
        masks = ~np.isnan(self._cell_differences[:, self._tested_columns])
        paired_codes = []
        for arm_pair, is_paired in zip(self._arm_pairs, masks, strict=True):
            if not is_paired.any():
                continue
            for arm in arm_pair:
                codes = self.summary.outcome_matrix.get_answer_codes(
                    self.summary.arm_indices[arm], self._tested_columns
                )
                gold = np.where(is_paired, codes.gold, UNSCORED_CODE)
                predicted = np.where(is_paired, codes.predicted, UNSCORED_CODE)
                paired_codes.append(AnswerCodes(gold, predicted))
        return paired_codes

    @cached_property
    def _resampled_differences(self) -> FloatArray:
        """The corpus-level score difference, averaged over the cells. All cells share each resample of the queries."""
        answers = self.summary.outcome_matrix.answers
        scores = np.array(bootstrap_corpus_scores(self.summary.metric_spec, self._paired_codes, answers))
        differences: FloatArray = (scores[::2] - scores[1::2]).mean(0)
        return differences

    def _get_scores(self, arms: list[Arm]) -> FloatArray:
        arm_indices = [self.summary.arm_indices[arm] for arm in arms]
        return self.summary.outcome_matrix.scores[arm_indices, : self.summary.query_count]


def build_depth_maps(summary: Summary) -> list[DepthMap]:
    """Empty unless the run compares `length` or `depth`."""
    maps: dict[str, DepthMap] = {}
    for result in summary.arm_results:
        arm = result.arm
        length = arm.settings.length
        if length is None or set(MAP_AXES).isdisjoint(arm.axis_values):
            continue
        name = format_name_excluding(arm, MAP_AXES)
        depth_map = maps.setdefault(name, DepthMap(summary, name, format_name_excluding(result.baseline, MAP_AXES)))
        if isinstance(length, int):
            depth_map.cells[length, arm.settings.depth] = result
        else:
            depth_map.reference_results.setdefault(length, result)
    apply_holm_correction(
        [depth_map for depth_map in maps.values() if depth_map.is_stable and len(depth_map.differences)]
    )
    return [depth_map for depth_map in maps.values() if depth_map.cells]


def _average_over_cells(values: FloatArray) -> FloatArray:
    """The mean of each column of `values`, ignoring NaN. Columns that are entirely NaN are dropped."""
    value_counts = (~np.isnan(values)).sum(0)
    has_value = value_counts > 0
    means: FloatArray = np.nansum(values, 0)[has_value] / value_counts[has_value]
    return means
