"""Significance tests and confidence intervals, checked against hand-computed values, scipy and simulations."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import special, stats

from tests.support.factories import make_experiment
from workbench.stats import intervals, significance
from workbench.stats.numerical_noise import NumericalNoise, is_near_tie
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.stats.sequential import compute_anytime_p, compute_log_e_values
from workbench.stats.summary import Summary

FIVE_ARM_EXPERIMENT = make_experiment()
BASELINE_INDEX = 3


def make_differences(*, fixed_count, broken_count):
    return np.array([1.0] * fixed_count + [-1.0] * broken_count)


def compute_final_e_value(differences):
    return np.exp(compute_log_e_values(differences)[-1])


def is_ever_significant(scores):
    """Whether a live summary of `scores`, an array of arms by queries, has a significant result after any query."""
    arm_count, query_count = scores.shape
    matrix = OutcomeMatrix(arm_count, range(query_count))
    matrix.is_answered[:] = True
    matrix.scores[:] = scores
    # Significance requires an e-value of at least 20, so only those prefixes need a full summary.
    prefix_lengths = set()
    for differences in scores - scores[BASELINE_INDEX]:
        has_large_e_value = compute_log_e_values(differences) > np.log(19)
        prefix_lengths |= set(np.flatnonzero(differences)[has_large_e_value] + 1)
    for prefix_length in prefix_lengths:
        matrix.completed_query_count = prefix_length
        summary = Summary(FIVE_ARM_EXPERIMENT, matrix, is_final=False)
        if summary.best_result or any(result.is_significant for result in summary.arm_results):
            return True
    return False


def test_p_values_match_hand_computed_values():
    differences = [0.05, 0.10, 0.15, 0.20, 0.25, -0.02]
    assert significance.compute_mcnemar_p(10, 2) == approx(158 / 4096)
    assert significance.compute_wilcoxon_p(np.array(differences)) == approx(0.0625)
    assert significance.compute_permutation_p(np.array([*differences, 0])) == approx(4 / 64)
    assert significance.apply_holm([0.01, 0.04, 0.03, 0.20]) == approx([0.04, 0.09, 0.09, 0.20])


def test_e_values_match_hand_computed_values():
    assert compute_final_e_value(make_differences(fixed_count=10, broken_count=2)[::-1]) == approx(4.7739, abs=1e-4)
    assert compute_final_e_value(make_differences(fixed_count=21, broken_count=3)[::-1]) == approx(331.57, abs=1e-2)


@given(st.integers(0, 60), st.integers(1, 60))
def test_closed_forms_match_scipy(fixed_count, broken_count):
    binomial_test = stats.binomtest(fixed_count, fixed_count + broken_count)
    differences = make_differences(fixed_count=fixed_count, broken_count=broken_count)
    expected_interval = tuple(binomial_test.proportion_ci(method="wilson"))
    expected_e_value = 2 ** len(differences) * special.beta(fixed_count + 1, broken_count + 1)
    assert significance.compute_mcnemar_p(fixed_count, broken_count) == approx(binomial_test.pvalue)
    assert intervals.compute_wilson_interval(differences > 0) == approx(expected_interval, abs=1e-9)
    assert compute_final_e_value(differences) == approx(expected_e_value)


def test_anytime_p_uses_only_e_values_with_the_final_cumulative_sign():
    assert compute_anytime_p(make_differences(fixed_count=10, broken_count=3)) == approx(11 / 1024)
    assert compute_anytime_p(make_differences(fixed_count=10, broken_count=11)) == 1


def test_bonett_price_interval_has_nominal_coverage():
    samples = np.random.default_rng(0).choice([1, 0, -1], (2000, 40), p=[0.15, 0.8, 0.05])
    bounds = map(intervals.compute_bonett_price_interval, samples)
    assert np.mean([lower <= 0.1 <= upper for lower, upper in bounds]) >= 0.94


def test_sequential_false_positive_rate_is_at_most_five_percent():
    rng = np.random.default_rng(0)
    query_count = 1000
    false_positives = []
    for _ in range(600):
        is_correct = rng.random((5, query_count)) < rng.beta(2, 2, query_count)
        false_positives.append(is_ever_significant(is_correct.astype(float)))
    assert 0 < np.mean(false_positives) <= 0.05


def test_near_tie_is_a_margin_below_twice_the_drift():
    noise = NumericalNoise(20, 1, 0.3)
    assert is_near_tie(0.5, noise)
    assert not is_near_tie(0.7, noise)
    assert not is_near_tie(0.01, None)
