"""Label effects and cross-model tests, against values computed on small examples."""

import numpy as np
from pytest import approx

from workbench.stats import significance
from workbench.stats.sweeps import label_effects


def test_label_sensitivity_is_a_least_squares_fit():
    fit = label_effects.fit_line([0, 0.25, 0.5, 0.75, 1], [0.4, 0.5, 0.55, 0.65, 0.7])
    assert fit == approx((0.3, 0.41, 0.9868), 1e-4)


def test_gler_is_unclipped_and_undefined_without_a_gain():
    assert label_effects.LabelEffect("", None, 0.7, 0.55, 0.45).gler == approx(0.6)
    assert label_effects.LabelEffect("", None, 0.7, 0.3, 0.5).gler == approx(2)
    assert label_effects.LabelEffect("", None, 0.45, 0.4, 0.45).gler is None


def test_wilcoxon_p_values_match_reference_values():
    differences = np.array([0.05, 0.10, 0.15, 0.20, 0.25, -0.02])
    assert significance.compute_wilcoxon_p(differences, is_one_sided=True) == approx(0.03125)
    assert significance.compute_wilcoxon_p(differences, is_one_sided=False) == approx(0.0625)


def test_benjamini_hochberg_matches_reference_values():
    adjusted_p_values = significance.apply_benjamini_hochberg([0.01, 0.04, 0.03, 0.2])
    assert adjusted_p_values == approx([0.04, 0.05333, 0.05333, 0.2], abs=1e-5)
