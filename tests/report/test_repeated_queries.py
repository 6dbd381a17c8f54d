"""Reports count repeats of a query as one observation."""

import pytest

from tests.experiment.test_query_keys import make_repeats
from tests.support.stored_runs import make_rows, store_run
from workbench.report.analysis.run_comparison import compare_runs
from workbench.report.report import ReportReader
from workbench.store.database import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_repeats_do_not_change_p_values_or_intervals(store, metric):
    rows = make_rows("AAAABBBB")
    answers = {"sum": "BBBBAAAA", "esp": "AAAABBBA"}
    single_report = ReportReader(store, store_run(store, rows, answers, task__metric=metric)).read_report()
    repeated_answers = {arm: text * 6 for arm, text in answers.items()}
    repeated_report = ReportReader(
        store, store_run(store, make_repeats(rows, 6), repeated_answers, task__metric=metric)
    ).read_report()
    expected = single_report.summary.arm_results[1]
    actual = repeated_report.summary.arm_results[1]
    assert actual.arm_score.sample_size == 48
    assert actual.comparison.fixed_count == 7
    assert actual.p == expected.p == 2 / 2**7
    assert actual.comparison.interval == expected.comparison.interval
    assert actual.arm_score.interval == pytest.approx(expected.arm_score.interval)
    assert any(notice.startswith("40 queries repeat another") for notice in repeated_report.notices)


def test_sequential_test_and_run_comparison_count_repeats_once(store):
    rows = make_repeats(make_rows("A" * 4), 6)
    running_report = ReportReader(store, store_run(store, rows, {"sum": "B" * 24, "esp": "A" * 23 + " "})).read_report()
    assert not running_report.summary.arm_results[1].is_significant
    first_report = ReportReader(store, store_run(store, rows, {"sum": "A" * 24})).read_report()
    second_report = ReportReader(store, store_run(store, rows[::-1], {"sum": "B" * 24})).read_report()
    (pair,) = compare_runs(first_report, second_report)
    assert pair.shared_count == 24
    assert pair.comparison.p == 2 / 2**4


def test_same_input_with_different_gold_is_not_a_repeat(store):
    rows = [{"text": "It is", "team": "A"}, {"text": "it is", "team": "B"}]
    report = ReportReader(store, store_run(store, rows, {"sum": "BA", "esp": "AB"})).read_report()
    assert report.summary.arm_results[1].comparison.fixed_count == 2
