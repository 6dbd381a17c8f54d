"""Confidence intervals for samples with repeated queries."""

import numpy as np

from workbench.stats import intervals


def test_score_interval_keeps_its_coverage_with_unequal_repeat_counts():
    rng = np.random.default_rng(0)
    repeat_counts = np.array([1] * 30 + [10] * 5)
    effective_size = repeat_counts.sum() ** 2 / (repeat_counts**2).sum()
    samples = (np.repeat(rng.random(35) < 0.7, repeat_counts) for _ in range(1000))
    bounds = [intervals.compute_wilson_interval(sample, effective_size) for sample in samples]
    assert np.mean([low <= 0.7 <= high for low, high in bounds]) >= 0.94
