"""Validation of gold columns and of the holdout that is drawn from them."""

import json

import pytest

from tests.support.data_files import (
    PAIRS,
    TEXTS,
    build_manual_experiment,
    create_session,
    format_table,
    get_golds,
    get_labels,
    make_gold_rows,
)
from tests.support.factories import make_experiment
from workbench.config.schema import Session
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.validation import validate_experiment
from workbench.utils.sampling import sample_holdout


def test_merged_spellings_do_not_change_holdout_draw(tmp_path):
    spellings = ["4", "4.00", "1"] * 8
    experiment = build_manual_experiment(
        tmp_path, "data.jsonl", make_gold_rows(spellings), {"gold": "label"}, demos={"holdout": 6}
    )
    assert len(get_labels(experiment)) == 2
    assert list(experiment.holdout_rows) == sample_holdout(spellings, 6, 0)


UNGRADABLE_CASES = [
    ("short", [{"city": "Oslo", "year": index} for index in range(4)], "JSON object"),
    ("short", [{"value": index, "unit": "kg"} for index in range(4)], "JSON object"),
    ("short", [json.dumps({"city": "Oslo", "year": index}, indent=1) for index in range(4)], "JSON object"),
    ("short", [json.dumps([{"city": "Oslo", "year": index}]) for index in range(4)], "JSON object"),
    ("short", [f'```json\n{{"year": {index}}}\n```' for index in range(4)], "JSON object"),
    ("label", [["a"], ["b"], ["a", "b"], ["a"], ["b"]], "Multi-label"),
    ("label", ["a", "b", "a; b", "a", "b"], "Multi-label"),
    ("label", ["a", "b", "a b", "a", "b"], "Multi-label"),
    ("label", ["3", "4", "3,4", "3", "4", "3", "4"], "Multi-label"),
    ("label", ["[3]", "[4]", "[3, 4]", "[3]", "[4]"], "Multi-label"),
    ("short", [f"icontains:word{index}" for index in range(4)], "assertions"),
]


@pytest.mark.parametrize(("kind", "golds", "message"), UNGRADABLE_CASES)
def test_ungradable_gold_is_rejected(tmp_path, kind, golds, message):
    rows = make_gold_rows(golds, "expected")
    with pytest.raises(InputError, match=message):
        create_session(tmp_path, "data.jsonl", rows)
    with pytest.raises(InputError, match=message):
        build_manual_experiment(tmp_path, "data.jsonl", rows, {"kind": kind, "gold": "expected"})


def test_select_all_question_is_rejected_unless_any_option_counts(tmp_path):
    rows = [{"question": "Which are metals?", "options": ["tin", "oak", "zinc"], "answer": ["A", "C"]}]
    with pytest.raises(InputError, match="Multi-label"):
        create_session(tmp_path, "data.jsonl", rows)
    accepting_experiment = create_session(tmp_path, "data.jsonl", rows, settings={"task.accept_any_gold": True})
    assert get_golds(accepting_experiment) == [["A", "C"]]


def test_alternative_short_answers_and_labels_with_commas_are_accepted(tmp_path):
    short_answer_experiment = create_session(
        tmp_path, "data.jsonl", make_gold_rows([[f"P{index}", f"Dr P{index}"] for index in range(6)], "answers")
    )
    assert get_golds(short_answer_experiment)[0] == ["P0", "Dr P0"]
    golds = ["Yes", "Yes, always", "No", "No, never"] * 3
    assert len(get_labels(create_session(tmp_path, "data.jsonl", make_gold_rows(golds)))) == 4


@pytest.mark.parametrize(("kind", "golds"), [case[:2] for case in UNGRADABLE_CASES])
def test_stored_run_with_ungradable_gold_passes_checks(tmp_path, kind, golds):
    raw_config = {
        "instructions": "",
        "task": {"kind": kind, "gold": "label"},
        "queries": {"rows": make_gold_rows(golds)},
    }
    snapshot = Experiment(
        tmp_path / "old.toml", Session.model_validate(raw_config | {"demos": {"holdout": 10**30}}), is_snapshot=True
    )
    validate_experiment(snapshot)
    assert len(snapshot.query_order) + len(snapshot.holdout_rows) == len(golds)


@pytest.mark.parametrize("holdout", [10**18, len(TEXTS), list(range(len(TEXTS)))])
def test_holdout_of_every_row_is_rejected(tmp_path, holdout):
    content = format_table([("text", "label"), *PAIRS])
    with pytest.raises(InputError, match=r"'demos\.holdout' asks for every row"):
        build_manual_experiment(tmp_path, "data.csv", content, {"gold": "label"}, demos={"holdout": holdout})


def test_task_names_map_codes_to_labels():
    rows = [{"text": "a", "team": 0}, {"text": "b", "team": "1"}]
    experiment = make_experiment(demos=None, queries__rows=rows, task__names={"0": "bad", "1": "good", "2": "mixed"})
    assert get_golds(experiment) == [["bad"], ["good"]]
    assert list(experiment.get_labels(experiment.session)) == ["bad", "good", "mixed"]
