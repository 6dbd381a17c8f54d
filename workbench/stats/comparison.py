"""The score of one arm, and the paired comparison of two arms on the queries that both answered."""

from collections import Counter
from enum import IntEnum
from functools import cached_property

import numpy as np
from rapidfuzz.distance import Indel

from workbench.config.metrics import METRIC_SPECS
from workbench.config.task_kinds import TASK_KINDS
from workbench.stats import intervals, significance
from workbench.stats.corpus_metrics import (
    bootstrap_corpus_scores,
    compute_bootstrap_p,
    compute_corpus_score,
)
from workbench.stats.intervals import Interval
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.stats.sequential import compute_anytime_p
from workbench.utils.arrays import FloatArray


class Transition(IntEnum):
    """The change of one answer from the baseline to the arm.

    With a continuous metric, `FIXED` is any increase of the score and `BROKEN` is any decrease.
    """

    STILL_CORRECT = 0
    BROKEN = 1
    FIXED = 2
    INCORRECT_CHANGED = 3
    INCORRECT_UNCHANGED = 4
    UNSCORED = 5


class ArmScore:
    def __init__(self, matrix: OutcomeMatrix, metric: str, arm_index: int) -> None:
        completed_count = matrix.completed_query_count
        answered_columns = np.flatnonzero(matrix.is_answered[arm_index, :completed_count])
        scored_columns = answered_columns[~np.isnan(matrix.scores[arm_index, answered_columns])]
        self.metric = metric
        self.metric_spec = METRIC_SPECS[metric]
        self.scores = matrix.scores[arm_index, scored_columns]
        self.answered_count = len(answered_columns)
        self.sample_size = len(scored_columns) or self.answered_count
        """The number of queries that `score` is computed on, or `answered_count` if no query has a gold answer."""
        self.refused_count = int(matrix.is_refused[arm_index, :completed_count].sum())
        self.too_long_count = completed_count - self.answered_count - self.refused_count
        self.unparsed_count = int(matrix.is_unparsed[arm_index, answered_columns].sum())
        self._matrix = matrix
        self._scored_columns = scored_columns
        self._codes = matrix.get_answer_codes(arm_index, scored_columns)
        self._corpus_scores: dict[str, float] = {}

    @property
    def score(self) -> float | None:
        return self.compute_corpus_score(self.metric) if self.metric_spec.is_corpus_level else self.mean

    @property
    def mean(self) -> float | None:
        return float(self.scores.mean()) if len(self.scores) else None

    def compute_corpus_score(self, metric: str) -> float | None:
        """The value of the corpus-level `metric`, which need not be the main metric."""
        if not len(self.scores):
            return None
        if metric not in self._corpus_scores:
            self._corpus_scores[metric] = compute_corpus_score(METRIC_SPECS[metric], self._codes, self._matrix.answers)
        return self._corpus_scores[metric]

    @cached_property
    def interval(self) -> Interval | None:
        if not len(self.scores):
            return None
        effective_size = self._matrix.compute_effective_size(self._scored_columns)
        if self.metric_spec.is_corpus_level:
            (resampled_scores,) = bootstrap_corpus_scores(
                self.metric_spec, [self._codes], self._matrix.answers, effective_size
            )
            return intervals.compute_percentile_interval(resampled_scores)
        if self.metric_spec.is_continuous:
            return intervals.compute_t_interval(self.scores, lower_limit=0, effective_size=effective_size)
        return intervals.compute_wilson_interval(self.scores, effective_size)


class PairedComparison:
    def __init__(
        self,
        matrix: OutcomeMatrix,
        metric: str,
        arm_index: int,
        baseline_index: int,
        *,
        is_final: bool,
        is_stable: bool = True,
        task_kind: str | None = None,
    ) -> None:
        """`task_kind` defaults to the first kind that `metric` supports."""
        self.metric = metric
        self.metric_spec = METRIC_SPECS[metric]
        self.kind_spec = TASK_KINDS[task_kind or self.metric_spec.task_kinds[0]]
        self.is_final = is_final
        """Whether the sample size was fixed in advance and reached. If not, `p` is from the sequential test."""
        self.is_stable = is_stable
        """False if existing predictions can still change, in which case no test is valid."""

        arm_indices = [arm_index, baseline_index]
        self.columns = np.flatnonzero(matrix.is_answered[arm_indices, : matrix.completed_query_count].all(0))
        self._answers = matrix.answers
        self._arm_predictions, self._baseline_predictions = matrix.predictions[arm_indices][:, self.columns]
        self.is_flipped = self._arm_predictions != self._baseline_predictions

        arm_scores, baseline_scores = matrix.scores[arm_indices][:, self.columns]
        is_scored = ~np.isnan(arm_scores - baseline_scores)
        conditions = {
            Transition.UNSCORED: ~is_scored,
            Transition.FIXED: arm_scores > baseline_scores,
            Transition.BROKEN: arm_scores < baseline_scores,
            Transition.STILL_CORRECT: arm_scores == 1,
            Transition.INCORRECT_CHANGED: self.is_flipped,
        }
        self.transitions = np.select(list(conditions.values()), list(conditions), Transition.INCORRECT_UNCHANGED)
        counts = np.bincount(self.transitions, minlength=len(Transition)).tolist()
        self.transition_counts = Counter(dict(zip(Transition, counts, strict=True)))

        tested_columns = matrix.drop_repeats(self.columns[is_scored])
        self.differences = matrix.scores[arm_index, tested_columns] - matrix.scores[baseline_index, tested_columns]
        """The score difference for each distinct scored query. `is_flipped` and `transitions` include duplicates."""
        self.fixed_count = int((self.differences > 0).sum())
        self.broken_count = int((self.differences < 0).sum())
        # The gold codes can differ: of several correct answers, an outcome records the one that was predicted.
        self._arm_codes = matrix.get_answer_codes(arm_index, tested_columns)
        self._baseline_codes = matrix.get_answer_codes(baseline_index, tested_columns)

    @property
    def flip_rate(self) -> float | None:
        """None for long text, where almost all outputs differ. Use `divergence` for long text."""
        if not len(self.is_flipped) or self.kind_spec.is_long_text:
            return None
        return float(self.is_flipped.mean())

    @property
    def other_flip_count(self) -> int:
        """The number of flips that do not change the score."""
        changes_score = np.isin(self.transitions, (Transition.FIXED, Transition.BROKEN))
        return int((self.is_flipped & ~changes_score).sum())

    @cached_property
    def divergence(self) -> float | None:
        """For long text, the mean of 1 − ROUGE-L between the outputs of the two arms."""
        if not len(self.is_flipped) or not self.kind_spec.is_long_text:
            return None
        distances = [
            Indel.normalized_distance(self._split_answer(arm_code), self._split_answer(baseline_code))
            for arm_code, baseline_code in zip(self._arm_predictions, self._baseline_predictions, strict=True)
        ]
        return float(np.mean(distances))

    @cached_property
    def difference(self) -> float | None:
        if not len(self.differences):
            return None
        if self.metric_spec.is_corpus_level:
            arm_score = compute_corpus_score(self.metric_spec, self._arm_codes, self._answers)
            baseline_score = compute_corpus_score(self.metric_spec, self._baseline_codes, self._answers)
            return arm_score - baseline_score
        return float(self.differences.mean())

    @property
    def is_better(self) -> bool:
        """Whether `difference` is positive if `is_final`, or else whether `fixed_count` exceeds `broken_count`."""
        return (self.difference or 0) > 0 if self.is_final else self.fixed_count > self.broken_count

    @cached_property
    def p(self) -> float | None:
        if not len(self.differences) or not self.is_stable:
            return None
        if not self.is_final:
            return compute_anytime_p(self.differences)
        if self.metric_spec.is_corpus_level:
            flipped_count = int((self._arm_codes.predicted != self._baseline_codes.predicted).sum())
            return compute_bootstrap_p(self._resampled_differences, flipped_count)
        if self.metric_spec.is_continuous:
            return significance.compute_permutation_p(self.differences)
        return significance.compute_mcnemar_p(self.fixed_count, self.broken_count)

    @property
    def is_significant(self) -> bool:
        """Whether `p` is at most `ALPHA`, without a correction for multiple tests."""
        return self.p is not None and self.p <= significance.ALPHA

    @cached_property
    def p_wilcoxon(self) -> float | None:
        if not self.is_final or not self.metric_spec.is_continuous or not len(self.differences):
            return None
        return significance.compute_wilcoxon_p(self.differences)

    @cached_property
    def interval(self) -> Interval | None:
        if not len(self.differences):
            return None
        if self.metric_spec.is_corpus_level:
            return intervals.compute_percentile_interval(self._resampled_differences)
        if self.metric_spec.is_continuous:
            return intervals.compute_t_interval(self.differences)
        return intervals.compute_bonett_price_interval(self.differences)

    @cached_property
    def _resampled_differences(self) -> FloatArray:
        arms = [self._arm_codes, self._baseline_codes]
        arm_scores, baseline_scores = bootstrap_corpus_scores(self.metric_spec, arms, self._answers)
        return arm_scores - baseline_scores

    def _split_answer(self, code: int) -> list[str]:
        return (self._answers[code] or "").split()
