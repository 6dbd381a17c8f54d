"""Fixed-sample-size tests and multiple-test corrections. scipy is imported lazily, since live runs do not need it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy import stats
lazy from scipy.special import bdtr

from workbench.stats.intervals import has_variance
from workbench.utils.arrays import FloatArray

ALPHA = 0.05
PERMUTATION_COUNT = 9999


def compute_mcnemar_p(fixed_count: int, broken_count: int) -> float:
    """The exact two-sided p-value."""
    return min(1.0, 2 * float(bdtr(min(fixed_count, broken_count), fixed_count + broken_count, 0.5)))


def compute_permutation_p(differences: FloatArray) -> float:
    """The two-sided p-value of the mean difference, from random swaps of the two scores within each pair."""
    nonzero_differences = differences[differences != 0]
    if len(nonzero_differences) < 2:
        return 1.0
    test_options = {"permutation_type": "samples", "n_resamples": PERMUTATION_COUNT, "batch": 200, "rng": 0}
    return float(stats.permutation_test((nonzero_differences,), np.mean, **test_options).pvalue)


def compute_wilcoxon_p(differences: FloatArray, *, is_one_sided: bool = False) -> float:
    nonzero_differences = differences[differences != 0]
    alternative = "greater" if is_one_sided else "two-sided"
    return (
        float(stats.wilcoxon(nonzero_differences, alternative=alternative).pvalue) if len(nonzero_differences) else 1.0
    )


def apply_benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    if not p_values:
        return []
    return [*map(float, stats.false_discovery_control(p_values))]


def compute_t_test_p(differences: FloatArray) -> float | None:
    """None if `differences` has no variance, since any nonzero mean would then be significant."""
    return float(stats.ttest_1samp(differences, 0).pvalue) if has_variance(differences) else None


def apply_holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    multipliers = np.arange(len(order), 0, -1)
    adjusted_p_values = np.empty(len(order))
    adjusted_p_values[order] = np.maximum.accumulate(np.sort(p_values) * multipliers)
    return [min(1.0, p) for p in adjusted_p_values.tolist()]


@dataclass(eq=False, kw_only=True)
class HolmCorrectedTest(ABC):
    """One test of a family. `apply_holm_correction` sets `p_adjusted`."""

    p_adjusted: float | None = None

    @property
    @abstractmethod
    def p(self) -> float | None:
        """The uncorrected p-value, or None if no test applies."""

    @property
    def is_significant(self) -> bool:
        return self.p_adjusted is not None and self.p_adjusted <= ALPHA


def apply_holm_correction[Test: HolmCorrectedTest](
    family: Sequence[Test], get_key: Callable[[Test], Hashable] = id
) -> None:
    """Set `p_adjusted` on each test of `family` that has a p-value. Tests with equal keys count as one."""
    p_by_key = {get_key(test): p for test in family if (p := test.p) is not None}
    adjusted_by_key = dict(zip(p_by_key, apply_holm(list(p_by_key.values())), strict=True))
    for test in family:
        test.p_adjusted = adjusted_by_key.get(get_key(test))
