"""`workbench compare --fail-on-regression`."""

import pytest
from typer.testing import CliRunner

from tests.support.stored_runs import make_rows, store_run
from workbench.cli import app
from workbench.errors import InputError, WorkbenchError
from workbench.store.database import Store

ROWS = make_rows("A" * 40)
CORRECT_ANSWERS = "A" * 40


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def invoke_cli(store, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--db", str(store.path)])


def get_gate_failure(store, first_id, second_id):
    """The error message if the gate fails with exit status 1, or None if it passes."""
    result = invoke_cli(store, "compare", first_id, second_id, "--fail-on-regression")
    if result.exception is None:
        return None
    assert type(result.exception) is WorkbenchError
    return str(result.exception)


@pytest.mark.parametrize("answers", [CORRECT_ANSWERS, "B" + CORRECT_ANSWERS[1:]])
def test_equal_run_and_insignificant_drop_pass(store, answers):
    first_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS, "esp": CORRECT_ANSWERS})
    second_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS, "esp": answers})
    assert get_gate_failure(store, first_id, second_id) is None


def test_added_queries_and_removed_arm_pass(store):
    first_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS, "esp": CORRECT_ANSWERS})
    second_id = store_run(store, make_rows("A" * 45), {"sum": "A" * 45})
    assert get_gate_failure(store, first_id, second_id) is None


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({"esp": "B" * 40}, "run 2 esp regressed: 0 fixed, 40 broken"),
        ({"esp": "-" * 40}, "run 2 esp lost 40 of 40 shared queries: 40 too long for run 2 esp"),
        ({"esp": "-" + CORRECT_ANSWERS[1:]}, "run 2 esp lost 1 of 40 shared queries: 1 too long for run 2 esp"),
        ({"esp": "?" * 40}, "run 2 esp answered nothing: none of its 40 replies could be parsed"),
        ({"esp": " " * 40}, "among the 40 and 0 that they have finished"),
        ({"esp": "A" * 39 + " "}, "Run 2 is unfinished"),
        ({"eum": CORRECT_ANSWERS}, "Run 1 has no arm named eum"),
    ],
)
def test_one_failing_arm_fails_the_gate_with_its_reason(store, answers, expected):
    first_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS, "esp": CORRECT_ANSWERS})
    second_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS} | answers)
    failure = get_gate_failure(store, first_id, second_id)
    assert expected in failure
    assert "no gold" not in failure


@pytest.mark.parametrize(
    ("first_golds", "second_golds", "expected"),
    [
        ("A" * 100, "AAA", "Run 2 lacks 97 of the 100 queries of run 1"),
        ("A" * 40, "A" * 39 + "B", "Run 2 lacks 1 of the 40 queries of run 1, or has another gold"),
        ("A" * 20, "A" * 100, "Only 20 of the 100 queries of run 2 are in run 1"),
        ("AAA", "AAA", "on 3 distinct queries with gold"),
        ("A" * 40, "B" * 40, "no query in common"),
        (" " * 40, " " * 40, "there are no gold answers"),
    ],
)
def test_untestable_queries_fail_the_gate_with_their_counts(store, first_golds, second_golds, expected):
    first_id = store_run(store, make_rows(first_golds), {"sum": "A" * len(first_golds)})
    second_id = store_run(store, make_rows(second_golds), {"sum": "A" * len(second_golds)})
    assert expected in get_gate_failure(store, first_id, second_id)


def test_gate_fails_if_most_baseline_prompts_exceeded_the_context(store):
    first_id = store_run(store, ROWS, {"sum": "-" * 30 + "A" * 10})
    second_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS})
    assert "most queries: 30 too long for run 1 sum" in get_gate_failure(store, first_id, second_id)


def test_different_grading_versions_are_reported_and_fail_the_gate(store):
    first_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS}, grading=None)
    second_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS})
    assert "The grading differs (version 1 ▸ 2)" in invoke_cli(store, "compare", first_id, second_id).stdout
    assert "graded their replies by different rules" in get_gate_failure(store, first_id, second_id)
    assert type(invoke_cli(store, "survey", first_id, second_id).exception) is InputError


def test_grading_version_does_not_fail_runs_that_parsed_no_reply(store):
    first_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS}, grading=None, measures={"margin": 1})
    second_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS}, measures={"margin": 1})
    assert get_gate_failure(store, first_id, second_id) is None


def test_missing_metric_is_not_replaced_by_another(store):
    short_answer_settings = {"task__kind": "short", "task__labels": None}
    first_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS}, **short_answer_settings)
    second_id = store_run(store, ROWS, {"sum": CORRECT_ANSWERS}, task__metric="exact", **short_answer_settings)
    assert "no scores for the metric 'exact'" in str(invoke_cli(store, "compare", first_id, second_id).exception)
