"""Headlines, findings, notices and position scores, from synthetic outcomes."""

from types import SimpleNamespace

import pytest

from tests.support.factories import make_experiment
from tests.support.summaries import make_depth_experiment, summarize_answers, summarize_scores, summarize_seed_sweep
from workbench.experiment.studies import apply_study
from workbench.grading.grader import Grader
from workbench.report.analysis.position_scores import get_position_scores
from workbench.report.messages.conclusions import format_headline, list_findings
from workbench.report.messages.notices import list_notices
from workbench.stats.outcome_matrix import Outcome, OutcomeMatrix
from workbench.stats.summary import Summary
from workbench.store.records.progress import RunProgress


def make_finished_run():
    return SimpleNamespace(progress=RunProgress(), status="done", stall_reason="")


def get_is_current_by_position(run_experiment, current_experiment):
    summary = summarize_scores(run_experiment, lambda arm, query_index: query_index % 2)
    report = SimpleNamespace(experiment=run_experiment, summary=summary)
    scores = get_position_scores(report, current_experiment, None)
    return {position: score.is_current for position, score in scores.items()}


def test_findings_name_no_best_arm_if_two_arms_are_tied():
    gold = "A" * 20
    summary = summarize_answers(gold, {"sum": "B" * 20, "esp": gold, "ssp": "B" + gold[1:]})
    assert format_headline(summary) == "esp beats sum: 20 fixed, 0 broken"
    assert "No arm is shown to be best." in list_findings(summary)


def test_arm_name_none_is_quoted():
    summary = summarize_scores(make_experiment(), lambda arm, query_index: arm.name == "none")
    assert list_findings(summary)[0] == "'none' is best: it beats every other arm."
    assert format_headline(summary).startswith("'none' beats sum")


def test_headline_reports_macro_f1_difference_in_points():
    answers = {"sum": "A" * 100, "esp": "B" * 10 + "A" * 80 + "B" * 10}
    summary = summarize_answers("A" * 90 + "B" * 10, answers, task__metric="macro_f1")
    assert format_headline(summary) == "esp beats sum: +33.0 points of macro-F1"


@pytest.mark.parametrize(
    ("esp_counts", "expected"),
    [
        ([55, 56, 54, 57, 55], "esp beats sum across 5 seeds: +5.4 points"),
        ([95, 40, 90, 35, 60], "No difference is shown across seeds"),
    ],
)
def test_headline_of_seed_sweep_reports_the_test_across_seeds(esp_counts, expected):
    assert format_headline(summarize_seed_sweep({"sum": [50] * 5, "esp": esp_counts})) == expected


@pytest.mark.parametrize(
    ("esp_counts", "expected"),
    [
        ([40, 45, 40, 45, 45], "ssp is best across seeds: it beats every other."),
        ([100, 45, 95, 60, 90], "ssp has the highest mean, but is not shown to beat esp."),
    ],
)
def test_first_finding_of_seed_sweep_names_the_best_setting(esp_counts, expected):
    summary = summarize_seed_sweep({"sum": [20, 25, 20, 25, 20], "ssp": [80, 90, 85, 80, 90], "esp": esp_counts})
    assert list_findings(summary)[0] == expected


def test_headline_of_depth_map_does_not_pool_cells():
    experiment = make_depth_experiment({"depth": [step / 10 for step in range(10)], "icr": [False, True]})
    summary = summarize_answers("AAAA", dict(enumerate(["BBBA", "AAAA"] * 10)), experiment=experiment)
    assert format_headline(summary) == "No method is shown to differ from icr=false"


def test_notices_report_identical_prompts_constant_answers_low_mass_and_unparsed_replies():
    summary = summarize_answers("AB" * 10, {"sum": "A" * 20, "esp": "?B" + "AB" * 9, "ssp": "AB" * 10})
    summary.outcome_matrix.fingerprints[2] = summary.outcome_matrix.fingerprints[1]
    summary.outcome_matrix.measures["mass"][0] = 0.01
    assert list_notices(make_finished_run(), summary) == [
        "esp and ssp render to the same tokens, so their agreement means nothing.",
        "sum answers 'A' to 100% of the queries.",
        "The labels hold little probability in sum (1%): the model would rather say something else.",
        "Replies that could not be parsed count as wrong: 1 in esp.",
    ]


def test_notice_reports_incorrect_answer_with_high_token_f1():
    experiment = make_experiment(task__kind="short", compare={})
    gold = "Barack Obama"
    matrix = OutcomeMatrix(1, range(2))
    for query_index, reply in enumerate(["Obama", "Paris"]):
        grade = Grader(experiment.session.task, [gold]).grade_text(reply)
        outcome = Outcome(0, query_index, "answered", grade.prediction, gold, grade.score, 0, grade.measures)
        matrix.add_outcomes([outcome])
    (notice,) = list_notices(make_finished_run(), Summary(experiment, matrix, is_final=True))
    assert "For 1 query" in notice
    assert "'obama' for 'Barack Obama'" in notice


def test_position_scores_do_not_confuse_calibration_none_with_position_none():
    calibration_study = apply_study(make_experiment(), "calibration")
    assert get_is_current_by_position(calibration_study, make_experiment()) == {"sum": True}


def test_zero_shot_position_score_is_stale_after_instructions_change():
    assert get_is_current_by_position(make_experiment(), make_experiment(instructions="Other."))["none"] is False
