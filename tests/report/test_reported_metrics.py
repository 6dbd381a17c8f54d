"""Reported scores and counts are computed with the metric and the queries that their headers name."""

import pytest

from tests.support.factories import DEMOS, make_experiment
from tests.support.stored_runs import make_rows, store_run
from tests.support.summaries import summarize_answers
from workbench.report.export import json_records
from workbench.report.messages.conclusions import list_findings
from workbench.report.report import ReportReader
from workbench.report.tables.run_tables import build_cost_columns
from workbench.stats.sweeps.depth_map import build_depth_maps
from workbench.store.database import Store

GOLD = "A" * 90 + "B" * 10
MAJORITY_ANSWERS = "A" * 100
BALANCED_ANSWERS = "B" * 10 + "A" * 80 + "B" * 10


def summarize_depth_map(answers, is_final=True):
    """`answers` has four strings: without and with ICR at depth 0, then without and with ICR at depth 1."""
    rows = [{"text": "q", "team": "login", "passage": "p"}]
    compare = {"depth": [0, 1], "icr": [False, True]}
    experiment = make_experiment(
        compare=compare, length=100, task__evidence="passage", task__metric="macro_f1", queries__rows=rows
    )
    return summarize_answers(GOLD, dict(enumerate(answers)), is_final=is_final, experiment=experiment)


def test_depth_map_scores_and_tests_macro_f1_where_accuracy_is_equal():
    summary = summarize_depth_map([MAJORITY_ANSWERS, BALANCED_ANSWERS] * 2)
    baseline_map, icr_map = build_depth_maps(summary)
    cell_comparison = summary.arm_results[1].comparison
    assert baseline_map.score == pytest.approx(180 / 190 / 2)
    assert icr_map.score == pytest.approx((160 / 170 + 20 / 30) / 2)
    assert icr_map.difference == pytest.approx(icr_map.score - baseline_map.score)
    assert icr_map.is_better
    assert icr_map.is_significant
    # Identical cells produce the same p-value and interval as a single cell.
    assert icr_map.p == cell_comparison.p
    assert icr_map.interval == pytest.approx(cell_comparison.interval)
    assert [cell.plain for cell in build_cost_columns(summary)[1].cells] == ["47.4%", "80.4%"]
    assert "bootstrap" in list_findings(summary)[-1]


def test_depth_map_macro_f1_excludes_queries_that_exceed_the_context():
    _, icr_map = build_depth_maps(
        summarize_depth_map([MAJORITY_ANSWERS, BALANCED_ANSWERS, MAJORITY_ANSWERS, "-" * 100])
    )
    assert icr_map.difference == pytest.approx((160 / 170 + 20 / 30) / 2 - 180 / 190 / 2)
    assert icr_map.interval[0] < icr_map.difference < icr_map.interval[1]


def test_provisional_depth_map_reports_the_change_in_macro_f1():
    _, icr_map = build_depth_maps(summarize_depth_map([MAJORITY_ANSWERS, BALANCED_ANSWERS] * 2, is_final=False))
    assert icr_map.difference > 0.3
    assert not icr_map.is_significant


@pytest.mark.parametrize(("golds", "expected_count"), [("AA    ", 2), ("      ", 6)])
def test_n_is_the_scored_query_count_or_the_answered_count_without_gold(tmp_path, golds, expected_count):
    store = Store(tmp_path / "store.db")
    report = ReportReader(store, store_run(store, make_rows(golds), {"sum": "A" * 6})).read_report()
    assert json_records.build_report_record(report)["arms"][0]["n"] == expected_count


@pytest.mark.parametrize(("extra_label", "expected_hash_count"), [("refund", 2), ("login", 1)])
def test_zero_shot_arms_differ_if_their_pools_have_different_labels(extra_label, expected_hash_count):
    pools = {"small": DEMOS, "large": [*DEMOS, {"text": "One more.", "team": extra_label}]}
    experiment = make_experiment(position="none", compare={"demos.rows": pools})
    assert len({arm.config_hash for arm in experiment.arms}) == expected_hash_count
