"""Statistics across seeds, label ablations and models."""

import pytest
from pytest import approx
from scipy import stats

from tests.support.factories import make_experiment
from tests.support.summaries import summarize_scores, summarize_seed_sweep
from workbench.experiment.studies import apply_study
from workbench.stats.early_stopping import is_decided
from workbench.stats.sweeps import cross_model
from workbench.stats.sweeps.label_effects import compute_label_effects
from workbench.stats.sweeps.replicates import compute_replicates
from workbench.stats.sweeps.seeds import compute_seed_effects, find_best_setting

FIVE_SEEDS = [0, 1, 2, 3, 4]
SUM_GAIN_BY_MODEL = {"a": 3, "b": 5, "c": 7, "d": 9, "e": 11, "f": -1}


def list_survey_cells():
    """`sum` differs from zero-shot by `SUM_GAIN_BY_MODEL` points, and `eum` equals zero-shot."""

    def is_correct(arm, query_index):
        gain = SUM_GAIN_BY_MODEL[arm.settings.model] if arm.settings.position == "sum" else 0
        return query_index < 20 + gain

    experiment = make_experiment(compare={"model": list(SUM_GAIN_BY_MODEL), "position": ["none", "sum", "eum"]})
    return list(cross_model.iter_survey_cells("tickets", summarize_scores(experiment, is_correct, query_count=100)))


def test_sensitivity_uses_the_measured_fraction_of_correct_labels():
    def get_correct_fraction(arm):
        return {"gold": 1, "random_labels": 0.5}.get(arm.settings.ablation, arm.settings.correct_share)

    def is_correct(arm, query_index):
        return query_index < (8 + 8 * get_correct_fraction(arm) if arm.shows_demos else 6)

    study = apply_study(make_experiment(shots=4), "labels")
    summary = summarize_scores(study, is_correct, get_measures=lambda arm: {"correct_demos": get_correct_fraction(arm)})
    (effect,) = compute_label_effects(summary)
    assert effect.fit == approx((0.4, 0.4, 1))
    assert effect.gler == approx(0.4)


def test_replicates_report_flip_rates_across_seeds_and_against_the_baseline():
    summary = summarize_seed_sweep({"sum": [50, 60, 70], "ssp": [75, 85, 95]})
    sum_replicates, ssp_replicates = compute_replicates(summary)
    assert sum_replicates.mean == approx(0.6)
    assert sum_replicates.standard_deviation == approx(0.1)
    assert sum_replicates.flip_rate_against_baseline is None
    assert ssp_replicates.flip_rate_across_seeds == approx(8 / 60)
    assert ssp_replicates.flip_rate_against_baseline == approx(0.25)


def test_seed_effect_is_a_t_test_of_per_seed_differences():
    (effect,) = compute_seed_effects(summarize_seed_sweep({"sum": [50] * 5, "esp": [55, 56, 54, 57, 55]}))
    assert effect.p_adjusted == approx(stats.ttest_1samp([5, 6, 4, 7, 5], 0).pvalue)


@pytest.mark.parametrize(("seed_count", "is_final"), [(4, True), (5, False)])
def test_seed_effect_requires_five_seeds_and_a_finished_run(seed_count, is_final):
    correct_counts = {"sum": [50] * seed_count, "esp": [55, 56, 54, 57, 55][:seed_count]}
    (effect,) = compute_seed_effects(summarize_seed_sweep(correct_counts, is_final=is_final))
    assert not effect.is_significant


def test_seed_sweep_does_not_stop_early():
    assert not is_decided(summarize_seed_sweep({"sum": [50] * 5, "esp": [95, 40, 90, 35, 60]}, is_final=False))


def test_seed_independent_arms_are_tested_over_queries():
    experiment = make_experiment(compare={"selection": ["listed", "bm25", "random"], "seed": [0, 1, 2]})
    summary = summarize_scores(experiment, lambda arm, query_index: arm.settings.selection != "listed")
    bm25_effect, random_effect = compute_seed_effects(summary)
    assert bm25_effect.is_significant
    assert len(bm25_effect.draws) == 1
    assert random_effect.p_adjusted is None


@pytest.mark.parametrize(("fixed_count", "expected_p"), [(0, 1), (2, 0.5), (10, 2 / 1024)])
def test_difference_that_is_constant_across_seeds_is_tested_over_queries(fixed_count, expected_p):
    (effect,) = compute_seed_effects(summarize_seed_sweep({"sum": [0] * 5, "esp": [fixed_count] * 5}))
    assert len(effect.draws) == 5
    assert effect.p_adjusted == approx(expected_p)


@pytest.mark.parametrize(
    ("esp_counts", "is_final", "expected"),
    [
        ([40, 45, 40, 45, 45], True, ("ssp", [])),
        ([100, 45, 95, 60, 90], True, ("ssp", ["esp"])),
        ([40, 45, 40, 45, 45], False, None),
    ],
)
def test_best_setting_must_outperform_every_other_across_seeds(esp_counts, is_final, expected):
    correct_counts = {"sum": [20, 25, 20, 25, 20], "ssp": [80, 90, 85, 80, 90], "esp": esp_counts}
    assert find_best_setting(summarize_seed_sweep(correct_counts, is_final=is_final)) == expected


def test_best_setting_is_not_compared_with_an_identical_configuration():
    def is_correct(arm, query_index):
        return query_index < (arm.settings.seed % 2 if arm.shows_demos else 18)

    experiment = make_experiment(compare={"shots": [0, 2], "position": ["sum", "esp"], "seed": FIVE_SEEDS})
    assert find_best_setting(summarize_scores(experiment, is_correct)).not_outperformed_names == []


def test_survey_cells_contain_wins_ties_losses_and_flip_rates():
    cells = list_survey_cells()
    assert cross_model.count_wins_ties_losses(cell for cell in cells if cell.arm == "sum") == (5, 0, 1)
    assert cross_model.count_wins_ties_losses(cell for cell in cells if cell.arm == "eum") == (0, 6, 0)
    assert [cell.flip_rate for cell in cells if cell.model == "b"] == [None, approx(0.05)]


def test_cross_model_p_values_are_corrected_by_benjamini_hochberg():
    tests = cross_model.run_cross_model_tests(list_survey_cells())
    p_values = {(test.arm, test.baseline): (test.p, test.p_adjusted) for test in tests}
    assert p_values["sum", "zero-shot"] == approx((0.03125, 0.09375))
    assert p_values["sum", "eum"] == approx((0.0625, 0.09375))


def test_cross_model_tests_require_six_models():
    cells = [cell for cell in list_survey_cells() if cell.model != "a"]
    assert {test.p for test in cross_model.run_cross_model_tests(cells)} == {None}
