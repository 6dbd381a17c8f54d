"""Detection of nested formats: conversations, annotation exports and `rows_key`."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.data_files import (
    LABELS,
    PAIRS,
    TEXTS,
    create_session,
    get_golds,
    get_query_blocks,
    write_data,
)
from workbench.errors import AmbiguousDataError, InputError
from workbench.session.loader import load_session

GOLDS = [[label] for label in LABELS]


def make_turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def make_annotation(label, from_name="tone", *, was_cancelled=False):
    result = {"from_name": from_name, "type": "choices", "value": {"choices": [label]}}
    return {"was_cancelled": was_cancelled, "result": [result]}


@pytest.mark.parametrize("chat_format", ["messages", "sharegpt", "parts", "csv"])
def test_chat_provides_instructions_input_and_gold(tmp_path, chat_format):
    chats = [make_turns(("system", "Rate it."), ("user", text), ("assistant", label)) for text, label in PAIRS]
    if chat_format == "sharegpt":
        roles = {"system": "system", "user": "human", "assistant": "gpt"}
        chats = [[{"from": roles[turn["role"]], "value": turn["content"]} for turn in chat] for chat in chats]
    if chat_format == "parts":
        chats = [[turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in chat] for chat in chats]
    if chat_format == "csv":
        output = io.StringIO()
        csv.writer(output).writerows([["messages"], *([json.dumps(chat)] for chat in chats)])
        experiment = create_session(tmp_path, "data.csv", output.getvalue())
    else:
        experiment = create_session(tmp_path, "data.jsonl", [{"messages": chat} for chat in chats])
    assert experiment.session.instructions == "Rate it."
    assert get_query_blocks(experiment) == TEXTS
    assert get_golds(experiment) == GOLDS


def test_chat_inside_request_body_is_recognised(tmp_path):
    rows = [{"body": {"messages": make_turns(("user", text), ("assistant", label))}} for text, label in PAIRS]
    experiment = create_session(tmp_path, "data.jsonl", [row | {"system": "Rate it."} for row in rows])
    assert experiment.session.instructions == "Rate it."
    assert get_query_blocks(experiment) == TEXTS
    assert get_golds(experiment) == GOLDS


def test_system_turn_that_varies_is_input(tmp_path):
    chats = [make_turns(("user", text), ("assistant", label)) for text, label in PAIRS]
    chats[1].insert(0, {"role": "system", "content": "Be strict."})
    experiment = create_session(tmp_path, "data.jsonl", [{"messages": chat} for chat in chats])
    assert get_query_blocks(experiment)[:2] == [TEXTS[0], f"Be strict.\n{TEXTS[1]}"]


def test_last_of_several_turns_is_gold(tmp_path):
    chats = [make_turns(("system", "Rate it."), ("user", text), ("assistant", label)) for text, label in PAIRS]
    chats[0][1:1] = make_turns(("user", "Hello"), ("assistant", "Go on"))
    experiment = create_session(tmp_path, "data.jsonl", [{"messages": chat} for chat in chats])
    assert experiment.session.instructions == "Rate it."
    assert get_query_blocks(experiment) == [f"Hello\nGo on\n{TEXTS[0]}", *TEXTS[1:]]
    assert get_golds(experiment) == GOLDS


@pytest.mark.parametrize("gold_key", ["ideal", "completion"])
def test_chat_without_reply_takes_gold_from_another_column(tmp_path, gold_key):
    golds = LABELS if gold_key == "ideal" else [make_turns(("assistant", label)) for label in LABELS]
    rows = [{"prompt": make_turns(("user", text)), gold_key: gold} for text, gold in zip(TEXTS, golds, strict=True)]
    experiment = create_session(tmp_path, "data.jsonl", rows)
    assert get_query_blocks(experiment) == TEXTS
    assert get_golds(experiment) == GOLDS


@pytest.mark.parametrize("names", ["AB", "12"])
def test_options_nested_in_question_are_detected(tmp_path, names):
    choices = [{"label": name, "text": text} for name, text in zip(names, ["oak", "tin"], strict=True)]
    row = {"question": {"stem": "Which is a metal?", "choices": choices}, "answerKey": names[1]}
    experiment = create_session(tmp_path, "data.jsonl", [row])
    assert get_query_blocks(experiment) == ["Question: Which is a metal?\nA. oak\nB. tin"]
    assert get_golds(experiment) == [["B"]]


@pytest.mark.parametrize("name", ["data.json", "data.jsonl"])
def test_questions_nested_under_passages_become_rows(tmp_path, name):
    questions = [
        {"question": f"Who has key {index}?", "answers": [{"text": f"P{index}", "answer_start": 7}]}
        for index in range(2)
    ]
    passages = [{"context": context, "qas": questions} for context in ("One.", "Two.")]
    content = {"version": 2, "data": [{"title": "t", "paragraphs": passages}]} if name == "data.json" else passages
    experiment = create_session(tmp_path, name, content)
    assert experiment.session.queries.rows_key == ("data.paragraphs.qas" if name == "data.json" else "qas")
    assert get_query_blocks(experiment)[2] == "Context: Two.\nQuestion: Who has key 0?"
    assert get_golds(experiment) == [["P0"], ["P1"]] * 2


def test_annotation_export_ignores_predictions_and_cancelled_annotations(tmp_path):
    rows = [
        {
            "annotations": [make_annotation("spam", was_cancelled=True), make_annotation(label)],
            "predictions": [make_annotation("guess")],
            "data": {"remark": text},
        }
        for text, label in PAIRS
    ]
    rows[0]["annotations"] = []
    experiment = create_session(tmp_path, "data.json", rows)
    assert get_query_blocks(experiment) == [f"Remark: {text}" for text in TEXTS]
    assert get_golds(experiment) == [[], *GOLDS[1:]]


def test_annotation_export_with_two_questions_needs_gold(tmp_path):
    rows = [
        {"annotations": [make_annotation(label), make_annotation("low", "urgency")], "data": {"text": text}}
        for text, label in PAIRS
    ]
    with pytest.raises(AmbiguousDataError, match="--gold") as error:
        create_session(tmp_path, "data.json", rows)
    assert get_golds(create_session(tmp_path, "data.json", rows, gold=next(iter(error.value.candidates)))) == GOLDS


@pytest.mark.parametrize(
    "content",
    [
        [{"text": text, "accept": [label], "answer": "accept"} for text, label in PAIRS],
        [{"fields": {"text": text}, "responses": {"label": [{"value": label}]}} for text, label in PAIRS],
        {
            "Examples of misuse": [{"text": "x"}],
            "Instances": [{"text": text, "output": [label]} for text, label in PAIRS],
        },
        {"result": {"items": [{"text": text, "label": label} for text, label in PAIRS]}},
        {f"id{index}": {"text": text, "label": label} for index, (text, label) in enumerate(PAIRS)},
        {"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))},
        {"columns": ["text", "label"], "data": PAIRS},
        [["text", "label"], *PAIRS],
        PAIRS,
    ],
    ids=range(9),
)
def test_json_layouts_produce_the_same_queries(tmp_path, content):
    experiment = create_session(tmp_path, "data.json", content)
    assert get_query_blocks(experiment) == [f"Text: {text}" for text in TEXTS]
    assert get_golds(experiment) == GOLDS


def test_one_file_contains_demos_and_queries_under_two_keys(tmp_path):
    content = {"train": PAIRS[:6], "test": PAIRS[6:]}
    with pytest.raises(AmbiguousDataError, match=r"queries\.rows_key=test"):
        create_session(tmp_path, "data.json", content)
    demos = f"{tmp_path}/data.json#train"
    experiment = create_session(tmp_path, "data.json", content, demos=demos, settings={"queries.rows_key": "test"})
    assert [row["column1"] for row in experiment.queries.rows] == TEXTS[6:]
    assert [row["column1"] for row in experiment.get_demo_pool(experiment.session).rows] == TEXTS[:6]
    with pytest.raises(InputError, match="'tset' is missing from an item that has: train, test"):
        load_session(experiment.path, ["queries.rows_key=tset"])


def test_rows_key_applies_to_another_file_only_if_it_has_the_key(tmp_path):
    rows = [{"text": text, "label": label} for text, label in PAIRS]
    experiment = create_session(tmp_path, "data.json", {"notes": rows[:1], "data": rows})
    for name, content in (("same.json", {"notes": rows[:1], "data": rows[:8]}), ("flat.jsonl", rows[:8])):
        overrides = [f"queries.file={write_data(tmp_path, name, content)}"]
        assert load_session(experiment.path, overrides).queries.rows == rows[:8]


KEYS = st.sampled_from(
    ["text", "question", "context", "input", "data", "meta", "label", "answer", "output", "choices", "word", "x", "x.y"]
)
SCHEMAS = st.recursive(
    st.sampled_from(["prose", "category", "list", "chat"]),
    lambda children: st.dictionaries(KEYS, children, min_size=1, max_size=3) | st.tuples(children),
    max_leaves=6,
)


def generate_value(schema, location, row_index):
    """Each string contains its `location`, so that a test can identify its field in a prompt."""
    if isinstance(schema, dict):
        return {key: generate_value(child, f"{location}/{key}", row_index) for key, child in schema.items()}
    if isinstance(schema, tuple):
        return [generate_value(schema[0], f"{location}/item", row_index)]
    if schema == "chat":
        roles = ["user", "assistant"] * (1 + row_index % 2 * (len(location) % 2))
        return make_turns(*((role, f"<{location}/{index} {row_index}>") for index, role in enumerate(roles)))
    if schema == "list":
        return [f"<{location}/{index} {row_index}>" for index in range(2)]
    return f"<{location} {row_index % 2}>" if schema == "category" else f"<{location} {row_index} in a few words>"


@given(st.dictionaries(KEYS, SCHEMAS, min_size=2, max_size=4), st.sampled_from(["data.jsonl", "data.json", "data.csv"]))
def test_new_never_includes_gold_field_in_query_block(tmp_path_factory, schema, name):
    content = [generate_value(schema, "", index) for index in range(8)]
    if name == "data.csv":
        output = io.StringIO()
        lines = ([cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()] for row in content)
        csv.writer(output).writerows([list(schema), *lines])
        content = output.getvalue()
    try:
        experiment = create_session(tmp_path_factory.mktemp("generated"), name, content)
    except InputError:
        return  # no session was written
    for block, golds in zip(get_query_blocks(experiment), get_golds(experiment), strict=True):
        assert [gold for gold in golds if gold in block] == []
