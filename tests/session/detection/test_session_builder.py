"""Inferring a session's task from a data file."""

import json

import pytest

from tests.support.data_files import create_session, write_data
from workbench.errors import InputError
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import TokenCounter
from workbench.session.detection import DatasetSpec, build_session_config, infer_dataset_spec, normalize_source_name


def test_input_template_has_only_named_or_longest_columns(tmp_path):
    rows = [
        {"id": index, "question": f"q{index}", "context": "c", "long_answer": "yes " * 50, "label": index % 2}
        for index in range(8)
    ]
    assert create_session(tmp_path, "data.jsonl", rows).session.task.input == "Context: {context}\nQuestion: {question}"
    rows = [{"Nr": index, "What happened": f"a long story {index}", "Queue": "xy"[index % 2]} for index in range(8)]
    task = create_session(tmp_path, "data.jsonl", rows).session.task
    assert (task.input, task.gold, task.kind) == ("What happened: {What happened}", "Queue", "label")


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["x", "y", "z"], "answer": "B"},
        {"choices": ["x", "y", "z"], "answer": "y"},
        {"choices": "['x', 'y', 'z']", "answer": "(b)"},
        {"choices": {"text": ["x", "y", "z"], "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"A": "x", "B": "y", "C": "z", "D": "", "answer": "B"},
    ],
)
def test_every_option_format_produces_the_same_prompt(tmp_path, row):
    experiment = create_session(tmp_path, "data.jsonl", [{"question": "Q?", **row}])
    solver = ArmSolver(experiment, experiment.session, TokenCounter(len))
    (query,) = experiment.query_samples
    (request,) = next(solver.solve_query(query))
    assert request.chat.messages[1].content == "Question: Q?\nA. x\nB. y\nC. z"
    assert (request.labels, solver.get_gold(query)) == (("A", "B", "C"), ["B"])


@pytest.mark.parametrize(
    ("columns", "inputs", "gold"),
    [
        ("instruction input output", ("instruction", "input"), "output"),
        ("question1 question2 is_duplicate", ("question1", "question2"), "is_duplicate"),
        ("question expected_answer category", ("question",), "expected_answer"),
        ("text mood split", ("text",), "mood"),
        ("sentence1 sentence2 gold_label genre", ("sentence1", "sentence2"), "gold_label"),
        ("prompt completion", ("prompt",), "completion"),
    ],
)
def test_columns_are_inferred_by_name(tmp_path, columns, inputs, gold):
    rows = [
        {name: f"some text {index}" if name in inputs else "xy"[index % 2] for name in columns.split()}
        for index in range(8)
    ]
    spec = infer_dataset_spec(DatasetSpec(str(write_data(tmp_path, "data.jsonl", rows))))
    assert (spec.inputs, spec.gold) == (inputs, gold)


def test_gold_matching_both_a_letter_and_another_option_text_is_rejected(tmp_path):
    rows = [
        {"question": f"Q{index}?", "choices": ["O", "A", "AB"], "answer": gold}
        for index, gold in enumerate(["AB", "A"])
    ]
    with pytest.raises(InputError, match="row 2: 'A' could be"):
        create_session(tmp_path, "data.jsonl", rows)


def test_ambiguous_option_numbering_is_rejected(tmp_path):
    with pytest.raises(InputError, match="If it is an option's number"):
        create_session(tmp_path, "data.jsonl", [{"question": "Q?", "choices": ["x", "y", "z"], "answer": 1}])


def test_hub_id_is_distinguished_from_missing_file():
    names = ["org/set", "org/set:main#test~9", "data/absent.csv", "data/book.xlsx#One"]
    assert [*map(normalize_source_name, names)] == ["hf:org/set", "hf:org/set:main#test~9", *names[2:]]


def test_evidence_and_distractor_columns_create_depth_sweep(tmp_path):
    rows = [
        {
            "question": f"Who is {index}?",
            "answer": f"P{index}",
            "gold_passages": [f"{index} is P{index}."],
            "distractors": ["No one."],
        }
        for index in range(8)
    ]
    (tmp_path / "rag.json").write_text(json.dumps(rows))
    raw_config = build_session_config(DatasetSpec(str(tmp_path / "rag.json")), tmp_path / "rag.toml")
    expected = {"kind": "short", "gold": "answer", "evidence": "gold_passages", "distractors": "distractors"}
    assert {key: raw_config["task"][key] for key in expected} == expected
    assert list(raw_config["compare"]) == ["length", "depth", "reminders"]
