"""A new metric or task kind needs one function and one registry entry."""

import pkgutil

import numpy as np
import pytest
from pytest import approx

from tests.support.factories import make_experiment
from workbench.config.metrics import METRIC_SPECS, MetricSpec, list_metrics
from workbench.config.schema import Task
from workbench.config.task_kinds import TASK_KINDS, TaskKindSpec
from workbench.grading.grader import Grader
from workbench.stats import intervals, significance
from workbench.stats.outcome_matrix import Outcome, OutcomeMatrix
from workbench.stats.summary import Summary

LABELS = ["billing", "delivery", "login"]


def compute_length_ratio(answer, reference):
    shorter_length, longer_length = sorted([len(answer.text), len(reference.text)])
    return shorter_length / longer_length


def compute_length_match(answer, reference):
    return float(len(answer.text) == len(reference.text))


def compute_login_precision(corpus):
    is_predicted = np.array([corpus.answers[code] == "login" for code in corpus.predicted])
    is_correct = corpus.predicted == corpus.gold
    return (corpus.weights @ (is_predicted & is_correct)) / np.maximum(corpus.weights @ is_predicted, 1)


def grade_last_word(grader, text, is_truncated):
    return grader.grade_value(text.split()[-1], {})


def register_metric(monkeypatch, function, *, task_kind="label", **spec_fields):
    spec = MetricSpec(
        display_name="custom", task_kinds=(task_kind,), function=f"{__name__}:{function.__name__}", **spec_fields
    )
    monkeypatch.setitem(METRIC_SPECS, "custom", spec)


def grade_and_summarize(gold_labels, baseline_replies, arm_replies, metric="custom"):
    experiment = make_experiment(compare={"position": ["sum", "esp"]}, task__metric=metric)
    matrix = OutcomeMatrix(2, range(len(gold_labels)))
    for arm_index, replies in enumerate([baseline_replies, arm_replies]):
        for query_index, (gold, reply) in enumerate(zip(gold_labels, replies, strict=True)):
            grade = Grader(experiment.session.task, [gold], LABELS).grade_text(reply)
            outcome = Outcome(
                arm_index, query_index, "answered", grade.prediction, gold, grade.score, 0, grade.measures
            )
            matrix.add_outcomes([outcome])
    return Summary(experiment, matrix, is_final=True)


@pytest.mark.parametrize("metric", METRIC_SPECS)
def test_metric_entry_names_a_function_and_registered_kinds(metric):
    spec = METRIC_SPECS[metric]
    assert callable(pkgutil.resolve_name(spec.function))
    assert set(spec.task_kinds) <= set(TASK_KINDS)


@pytest.mark.parametrize("kind", TASK_KINDS)
def test_task_kind_entry_names_a_grader_and_has_a_per_query_default_metric(kind):
    assert callable(pkgutil.resolve_name(TASK_KINDS[kind].grader))
    assert not METRIC_SPECS[list_metrics(kind)[0]].is_corpus_level


@pytest.mark.parametrize(
    ("kind", "reply", "gold", "expected"),
    [
        ("label", "It is login.", "delivery", 5 / 8),
        ("choice", "B", "A", 1),
        ("number", "The answer is 12.", "1200", 0.5),
        ("short", "The answer is Oslo", "Bergen", 4 / 6),
        ("summary", "Rain.", "Rain today", 0.5),
    ],
)
def test_registered_metric_determines_the_score_for_any_task_kind(monkeypatch, kind, reply, gold, expected):
    register_metric(monkeypatch, compute_length_ratio, task_kind=kind, is_continuous=True)
    grade = Grader(Task(kind=kind, metric="custom"), [gold], LABELS).grade_text(reply)
    assert grade.score == approx(expected)
    assert grade.measures[list_metrics(kind)[0]] < 1


def test_registered_metric_scores_labels_chosen_by_likelihood(monkeypatch):
    register_metric(monkeypatch, compute_length_ratio, is_continuous=True)
    grade = Grader(Task(metric="custom"), ["delivery"]).grade_logprobs({"login": -1, "delivery": -2})
    assert grade.score == 5 / 8
    assert grade.measures == {"accuracy": 0, "margin": 1}


def test_registered_continuous_metric_uses_permutation_test_and_t_interval(monkeypatch):
    register_metric(monkeypatch, compute_length_ratio, is_continuous=True)
    summary = grade_and_summarize(["delivery"] * 6, ["login"] * 6, ["delivery"] * 3 + ["billing"] * 3)
    result = summary.arm_results[1]
    differences = np.array([3 / 8] * 3 + [2 / 8] * 3)
    assert summary.get_metric_scores(result) == approx({"accuracy": 0.5, "macro_f1": 2 / 3, "custom": 15 / 16})
    assert result.p == significance.compute_permutation_p(differences)
    assert result.comparison.p_wilcoxon == significance.compute_wilcoxon_p(differences)
    assert result.comparison.interval == intervals.compute_t_interval(differences)


def test_registered_binary_metric_uses_mcnemar_test_and_bonett_price_interval(monkeypatch):
    register_metric(monkeypatch, compute_length_match)
    result = grade_and_summarize(["login"] * 8, ["billing"] * 7 + ["login"], ["login"] * 7 + ["billing"]).arm_results[1]
    assert result.arm_score.score == 7 / 8
    assert result.p == significance.compute_mcnemar_p(7, 1)
    assert result.comparison.p_wilcoxon is None
    assert result.comparison.interval == intervals.compute_bonett_price_interval(np.array([1] * 7 + [-1]))


def test_registered_corpus_metric_uses_the_bootstrap(monkeypatch):
    register_metric(monkeypatch, compute_login_precision, is_corpus_level=True)
    gold_labels = ["login"] * 20 + ["billing"] * 20
    # Both arms have the same accuracy, so only a test of the corpus-level scores can separate them.
    arm_replies = ["login"] * 20 + ["delivery"] * 20
    baseline_result, result = grade_and_summarize(gold_labels, ["login"] * 40, arm_replies).arm_results
    assert baseline_result.arm_score.score == 0.5
    assert result.arm_score.score == 1
    assert result.arm_score.mean == baseline_result.arm_score.mean
    assert result.comparison.difference == 0.5
    assert result.p == approx(2 / 4001)
    assert result.comparison.interval == approx((0.35, 0.65), abs=0.03)


def test_registered_metric_is_reported_when_it_is_not_the_main_metric(monkeypatch):
    register_metric(monkeypatch, compute_length_ratio, is_continuous=True)
    summary = grade_and_summarize(["delivery"], ["login"], ["delivery"], metric="accuracy")
    assert summary.get_metric_scores(summary.arm_results[0]) == {"accuracy": 0, "macro_f1": 0, "custom": 5 / 8}


def test_registered_task_kind_is_graded_by_its_function(monkeypatch):
    spec = TaskKindSpec(display_name="last word", grader=f"{__name__}:grade_last_word")
    monkeypatch.setitem(TASK_KINDS, "last_word", spec)
    register_metric(monkeypatch, compute_length_match, task_kind="last_word")
    grade = Grader(Task(kind="last_word"), ["Rome"]).grade_text("It is in Oslo")
    assert grade.prediction == "Oslo"
    assert grade.score == 1
