"""Arm scores, paired comparisons, baselines and the stopping rule."""

import pytest
from pytest import approx

from tests.support.factories import make_experiment
from tests.support.summaries import (
    get_baseline_names,
    make_depth_experiment,
    summarize_all_correct,
    summarize_answers,
    summarize_scores,
)
from workbench.config.arms import find_arm
from workbench.experiment.studies import apply_study
from workbench.stats.comparison import Transition
from workbench.stats.early_stopping import is_decided
from workbench.stats.outcome_matrix import Outcome, OutcomeMatrix
from workbench.stats.summary import Summary
from workbench.stats.sweeps.depth_map import build_depth_maps


def test_scores_and_transitions_match_the_example_of_cobbina_and_zhou():
    results = summarize_answers("ABCDA", {"none": "AAABB", "sum": "ABCAB", "eum": "ACCDC"}).arm_results
    _, sum_result, eum_result = results
    assert [result.arm_score.score for result in results] == [0.2, 0.6, 0.6]
    assert sum_result.zero_shot_difference == 0.4
    assert eum_result.zero_shot_difference == 0.4
    assert eum_result.comparison.flip_rate == 3 / 5
    assert dict(eum_result.comparison.transition_counts) == {
        Transition.STILL_CORRECT: 2,
        Transition.BROKEN: 1,
        Transition.FIXED: 1,
        Transition.INCORRECT_UNCHANGED: 0,
        Transition.INCORRECT_CHANGED: 1,
        Transition.UNSCORED: 0,
    }


def test_only_the_prefix_completed_by_every_arm_is_scored():
    summary = summarize_answers("AAAA", {"sum": "AB A", "esp": "AAAA"}, is_final=False)
    assert [result.arm_score.sample_size for result in summary.arm_results] == [2, 2]


def test_too_long_query_is_excluded_and_unparsed_reply_is_scored_as_incorrect():
    sum_result, esp_result = summarize_answers("AAAA", {"sum": "BAAA", "esp": "-?AA"}).arm_results
    assert sum_result.arm_score.sample_size == 4
    assert esp_result.arm_score.sample_size == 3
    assert esp_result.arm_score.too_long_count == 1
    assert esp_result.arm_score.unparsed_count == 1
    assert esp_result.arm_score.score == 2 / 3
    assert esp_result.comparison.fixed_count == 0
    assert esp_result.comparison.broken_count == 1
    assert esp_result.zero_shot_difference is None


def test_best_arm_must_outperform_every_other_arm():
    gold = "A" * 20
    tied_summary = summarize_answers(gold, {"sum": "B" * 20, "esp": gold, "ssp": "B" + gold[1:]})
    assert is_decided(tied_summary)
    assert tied_summary.best_result is None
    assert summarize_answers(gold, {"sum": "B" * 20, "esp": gold, "ssp": "AB" * 10}).best_result.arm.name == "esp"


def test_one_significantly_worse_arm_does_not_stop_the_run():
    summary = summarize_answers("A" * 20, {"sum": "A" * 20, "esp": "A" * 20, "eum": "B" * 20}, is_final=False)
    assert summary.arm_results[2].is_significant
    assert not is_decided(summary)


def test_arms_with_identical_configurations_count_as_one_test():
    experiment = make_experiment(compare={"position": ["none", "sum"], "shots": [0, 2]})
    summary = summarize_answers("A" * 8, dict(enumerate(["B" * 8] * 3 + ["A" * 8])), experiment=experiment)
    assert [result.p_adjusted for result in summary.arm_results] == [None, 2 / 256, None, None]


def test_arms_with_identical_configurations_share_one_row():
    experiment = make_experiment(compare={"shots": [0, 2], "position": ["sum", "esp"]})
    row_names = list(summarize_all_correct(experiment).distinct_results)
    assert row_names == ["shots=0", "shots=2,position=sum", "shots=2,position=esp"]


@pytest.mark.parametrize("axis", ["shots", "position", "calibration"])
def test_name_of_merged_row_resolves_to_its_arm(axis):
    compare = {"shots": [0, 2], "position": ["none", "sum"], "calibration": ["none", "batch"]}
    experiment = make_experiment(compare=compare)
    for name, result in summarize_all_correct(experiment, axis=axis).distinct_results.items():
        assert find_arm(experiment.arms, name).config_hash == result.arm.config_hash


def test_ablation_baseline_is_its_control_arm_unless_one_is_named():
    study = apply_study(make_experiment(), "labels")
    assert {arm: baseline for arm, baseline in get_baseline_names(study).items() if baseline != "gold"} == {
        "ood_inputs": "random_labels",
        "random_words": "random_labels",
        "no_labels": "random_words",
        "labels_only": "ood_inputs",
    }
    assert set(get_baseline_names(study, baseline="gold").values()) == {"gold"}


def test_control_arm_has_the_same_seed():
    experiment = make_experiment(compare={"ablation": ["gold", "random_labels", "labels_only"], "seed": [0, 1]})
    assert get_baseline_names(experiment)["ablation=labels_only,seed=1"] == "ablation=random_labels,seed=1"


@pytest.mark.parametrize(("is_final", "expected"), [(False, ["contextual"]), (True, ["contextual", "batch"])])
def test_batch_calibration_is_tested_only_in_a_finished_run(is_final, expected):
    experiment = make_experiment(compare={"calibration": ["none", "contextual", "batch"]})
    summary = summarize_scores(experiment, lambda arm, query_index: arm.name != "none", is_final=is_final)
    assert [result.arm.name for result in summary.arm_results if result.is_significant] == expected


def test_macro_f1_difference_is_tested_by_bootstrap():
    gold = "A" * 90 + "B" * 10
    answers = {"sum": "A" * 100, "esp": "B" * 10 + "A" * 80 + "B" * 10}
    comparison = summarize_answers(gold, answers, task__metric="macro_f1").arm_results[1].comparison
    assert comparison.difference == approx((160 / 170 + 20 / 30) / 2 - 180 / 190 / 2)
    assert comparison.interval[0] > 0


def test_macro_f1_difference_from_few_flips_is_not_significant():
    answers = {"sum": "AAAA" * 4 + "AAAB", "esp": "AAAB" * 5}
    assert not summarize_answers("AAAB" * 5, answers, task__metric="macro_f1").arm_results[1].is_significant


def test_different_correct_answers_have_equal_macro_f1():
    matrix = OutcomeMatrix(2, range(30))
    matrix.add_outcomes(
        Outcome(arm_index, query_index, "answered", label, label, 1)
        for arm_index, label in enumerate("AB")
        for query_index in range(30)
    )
    experiment = make_experiment(compare={"position": ["sum", "esp"]}, task__metric="macro_f1")
    comparison = Summary(experiment, matrix, is_final=True).arm_results[1].comparison
    assert comparison.difference == 0
    assert comparison.p == 1


@pytest.mark.parametrize("settings", [{"task__kind": "summary"}, {"task__metric": "macro_f1"}])
def test_scores_without_variance_have_no_interval(settings):
    result = summarize_answers("AAA", {"sum": "AAA", "esp": "AAA"}, **settings).arm_results[1]
    assert result.comparison.difference == 0
    assert result.arm_score.interval is None
    assert result.comparison.interval is None


def test_depth_map_counts_each_query_once():
    experiment = make_depth_experiment({"depth": [step / 10 for step in range(10)], "icr": [False, True]})
    # Three queries are fixed in all ten cells. That is thirty flips, but only three independent observations.
    summary = summarize_answers("AAAA", dict(enumerate(["BBBA", "AAAA"] * 10)), experiment=experiment)
    baseline_map, icr_map = build_depth_maps(summary)
    assert baseline_map.score == 0.25
    assert icr_map.score == 1
    assert icr_map.difference == 0.75
    assert icr_map.p_adjusted == 0.25


@pytest.mark.parametrize("is_final", [False, True])
def test_depth_map_with_batch_calibration_is_tested_only_in_a_finished_run(is_final):
    experiment = make_depth_experiment({"depth": [0, 1], "calibration": ["none", "batch"]})
    summary = summarize_scores(
        experiment, lambda arm, query_index: arm.settings.calibration == "batch", is_final=is_final
    )
    assert any(depth_map.is_significant for depth_map in build_depth_maps(summary)) == is_final
    assert is_decided(summary) == is_final
