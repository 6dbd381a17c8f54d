"""`new` rejects ambiguous data, and the option that its error message suggests resolves the ambiguity."""

import re

import pytest

from tests.support.data_files import (
    CODES,
    LABELS,
    PAIRS,
    TEXTS,
    UNIQUE_WORDS,
    create_session,
    format_table,
    get_golds,
    get_query_blocks,
    make_column_rows,
)
from workbench.config.dotted_keys import parse_override
from workbench.data.input_template import get_template_columns
from workbench.errors import InputError
from workbench.session.loader import load_session

QUESTIONS = [f"How many towels does suite {number} have?" for number in range(12)]
COUNTS = [str(20 + number) for number in range(12)]
COUNT_ROWS = list(zip(QUESTIONS, COUNTS, strict=True))
LONG_TEXTS = [f"Stay {number} was rated this way because of the guest's tone throughout" for number in range(12)]
LEVELS = ["low", "mid", "high"] * 4


def get_suggested_setting(error):
    return dict([parse_override(re.search(r"--set '([^']+)'", str(error))[1])])


@pytest.mark.parametrize(
    "rows",
    [
        [*COUNT_ROWS, ("Total", 306)],
        [*COUNT_ROWS, ("", 306)],
        [*COUNT_ROWS[:6], ("Subtotal", 135), *COUNT_ROWS[6:], ("Grand total:", 306)],
        [*COUNT_ROWS, ("Exported by the front desk", "")],
        [("", "[towels]"), *COUNT_ROWS],
        [("free text", "pieces"), *COUNT_ROWS],
        [('{"ImportId":"a"}', '{"ImportId":"b"}'), *COUNT_ROWS],
    ],
)
def test_non_data_rows_are_rejected_and_suggested_ranges_skip_them(tmp_path, rows):
    content = format_table([("question", "answer"), *rows], "\t")
    with pytest.raises(InputError, match="not an example") as error_info:
        create_session(tmp_path, "data.tsv", content)
    experiment = create_session(tmp_path, "data.tsv", content, settings=get_suggested_setting(error_info.value))
    assert experiment.session.task.kind == "number"
    assert get_golds(experiment) == [[count] for count in COUNTS]


def test_explicit_range_keeps_total_row(tmp_path):
    content = format_table([("question", "answer"), *COUNT_ROWS, ("Total", 306)])
    experiment = create_session(tmp_path, "data.csv", content, settings={"queries.rows": ["0-"]})
    assert len(experiment.queries.rows) == len(COUNT_ROWS) + 1


def test_row_appended_after_skipping_a_total_is_not_dropped_silently(tmp_path):
    content = format_table([("question", "answer"), *COUNT_ROWS, ("Total", 306)])
    create_session(tmp_path, "data.csv", content, settings={"queries.rows": ["0-11"]})
    (tmp_path / "data.csv").write_text(content + "And the attic?,3\n")
    with pytest.raises(InputError, match="has changed"):
        load_session(tmp_path / "session.toml")


@pytest.mark.parametrize("last_row", [("total disaster", 0), ("Average", "complaint")])
def test_short_text_with_a_label_is_not_a_total(tmp_path, last_row):
    rows = zip(TEXTS, CODES if last_row[1] == 0 else LABELS, strict=True)
    experiment = create_session(tmp_path, "data.csv", format_table([("text", "label"), *rows, last_row]))
    assert len(experiment.queries.rows) == len(TEXTS) + 1


def test_text_among_numeric_golds_is_rejected_until_declared_missing(tmp_path):
    rows = make_column_rows({"question": QUESTIONS, "answer": [*COUNTS[:10], "N/A", "roughly 9"]})
    with pytest.raises(InputError, match="except for 'roughly 9'") as error_info:
        create_session(tmp_path, "data.jsonl", rows)
    experiment = create_session(tmp_path, "data.jsonl", rows, settings=get_suggested_setting(error_info.value))
    assert experiment.session.task.kind == "number"
    assert get_golds(experiment)[9:] == [["29"], [], []]


@pytest.mark.parametrize(
    ("columns", "message", "spec_fields"),
    [
        ({"text": TEXTS, "tone": LABELS, "urgency": LEVELS}, "--gold urgency or --gold tone", {"gold": "tone"}),
        ({"text": TEXTS, "label_1": LABELS, "label_2": LEVELS}, "--gold label_2", {"gold": "label_2"}),
        ({"text": TEXTS, "mine": LABELS, "llm_label": LEVELS}, "--gold mine or --gold llm_label", {"gold": "mine"}),
        ({"vraag": QUESTIONS, "antwoord": UNIQUE_WORDS, "niveau": LEVELS}, "--gold antwoord", {"gold": "antwoord"}),
        ({"text": TEXTS, "rewrite": LONG_TEXTS}, "--gold rewrite", {"gold": "rewrite"}),
        ({"text": TEXTS, "rewrite": LONG_TEXTS}, "--gold ''", {"gold": "", "inputs": ("text",)}),
        (
            {"query": UNIQUE_WORDS, "snippet": TEXTS, "label": CODES},
            "--input snippet",
            {"inputs": ("query", "snippet")},
        ),
        ({"Bericht": TEXTS, "label": LABELS, "Uitleg": LONG_TEXTS}, "'Uitleg' could", {"inputs": ("Bericht",)}),
        (
            {"text": TEXTS[:6] * 2, "about": UNIQUE_WORDS, "label": sorted(LABELS)},
            "'about'",
            {"inputs": ("text", "about")},
        ),
        ({"town": UNIQUE_WORDS, "size": COUNTS[::-1], "label": CODES}, "--input size", {"inputs": ("town", "size")}),
        ({"text": [f"{text} Assistant: {gold}" for text, gold in PAIRS]}, "include the answer", {"inputs": ("text",)}),
        ({"text": [f"{text}@{gold}" for text, gold in PAIRS]}, "include the answer", {"inputs": ("text",)}),
        ({"text": TEXTS, "label": [*COUNTS[:11], "lots"]}, "--kind label", {"kind": "label"}),
    ],
)
def test_ambiguous_inference_requires_explicit_option(tmp_path, columns, message, spec_fields):
    rows = make_column_rows(columns)
    with pytest.raises(InputError, match=re.escape(message)):
        create_session(tmp_path, "data.jsonl", rows)
    task = create_session(tmp_path, "data.jsonl", rows, **spec_fields).session.task
    actual = {"gold": task.gold or "", "inputs": tuple(get_template_columns(task.input)), "kind": task.kind}
    assert {key: actual[key] for key in spec_fields} == spec_fields


@pytest.mark.parametrize(
    ("columns", "inputs", "gold"),
    [
        ({"Guest said": TEXTS, "Team": LABELS, "Why": LONG_TEXTS}, ["Guest said"], "Team"),
        ({"Guest said": TEXTS, "Team": LABELS, "Agent notes": LONG_TEXTS}, ["Guest said"], "Team"),
        ({"case": UNIQUE_WORDS, "nurse note": TEXTS, "label": LABELS}, ["nurse note"], "label"),
        ({"userText": TEXTS, "expectedTeam": LABELS, "predictedTeam": LEVELS}, ["userText"], "expectedTeam"),
        ({"question": QUESTIONS, "answer": TEXTS, "ground_truth": UNIQUE_WORDS}, ["question"], "ground_truth"),
        (
            {"question": QUESTIONS, "answer": UNIQUE_WORDS, "prediction": COUNTS, "correct": CODES},
            ["question"],
            "answer",
        ),
        ({"question": QUESTIONS, "model_answer": UNIQUE_WORDS}, ["question"], "model_answer"),
        ({"text": TEXTS, "target": LEVELS, "stance": LABELS}, ["text", "target"], "stance"),
        ({"text": TEXTS, "annotation": LABELS, "multi_label": [False] * 12}, ["text"], "annotation"),
        ({"text": TEXTS, "sentiment": LABELS, "sentiment_gold": ["praise"] + [""] * 11}, ["text"], "sentiment"),
        ({"claim": TEXTS, "evidence": [[[7, word]] for word in UNIQUE_WORDS], "label": LABELS}, ["claim"], "label"),
        ({"tongue": LEVELS, "input": TEXTS, "__expected": UNIQUE_WORDS}, ["tongue", "input"], "__expected"),
        ({"Dutch": UNIQUE_WORDS, "Welsh": UNIQUE_WORDS[::-1]}, ["Dutch"], "Welsh"),
        ({"id": CODES, "author": UNIQUE_WORDS, "text": TEXTS}, ["text"], None),
    ],
)
def test_unambiguous_columns_are_detected(tmp_path, columns, inputs, gold):
    task = create_session(tmp_path, "data.jsonl", make_column_rows(columns)).session.task
    assert get_template_columns(task.input) == inputs
    assert task.gold == gold


@pytest.mark.parametrize("marker", ["TBD", "Unlabeled", "(blank)"])
def test_placeholder_is_missing_gold(tmp_path, marker):
    experiment = create_session(
        tmp_path, "data.jsonl", make_column_rows({"text": TEXTS, "label": [marker, *LABELS[1:]]})
    )
    assert experiment.session.task.missing == [marker]


def test_hidden_labels_are_missing_gold_once_labels_are_listed(tmp_path):
    rows = make_column_rows({"text": TEXTS, "label": [-1] * 12})
    experiment = create_session(tmp_path, "data.jsonl", rows, settings={"task.labels": ["0", "1"]})
    assert get_golds(experiment) == [[]] * 12


def test_scored_options_produce_a_choice_task_with_the_files_instructions(tmp_path):
    examples = [
        {"input": text, "target_scores": {"a.m.": 1 - code, "p.m.": code}}
        for text, code in zip(TEXTS, CODES, strict=True)
    ]
    experiment = create_session(tmp_path, "task.json", {"task_prefix": "Guess the time.", "examples": examples})
    assert get_query_blocks(experiment)[0] == f"Input: {TEXTS[0]}\nA. a.m.\nB. p.m."
    assert get_golds(experiment)[:2] == [["A"], ["B"]]
    assert experiment.session.instructions.startswith("Guess the time.\n")


def test_binary_flag_list_selects_the_correct_option(tmp_path):
    rows = [{"question": text, "choices": ["x", "y", "z"], "labels": [0, 0, 1]} for text in QUESTIONS]
    assert get_golds(create_session(tmp_path, "data.jsonl", rows)) == [["C"]] * 12


def test_several_questions_in_a_row_are_rejected(tmp_path):
    rows = [{"article": text, "questions": QUESTIONS[:2], "answers": UNIQUE_WORDS[:2]} for text in TEXTS]
    with pytest.raises(InputError, match="one row for each question"):
        create_session(tmp_path, "data.jsonl", rows)


def test_questions_nested_under_id_keys_become_rows(tmp_path):
    pairs = make_column_rows({"question": QUESTIONS, "answer": COUNTS})
    document = {"first": {"passage": TEXTS[0], "qa": pairs[:6]}, "second": {"passage": TEXTS[1], "qa": pairs[6:]}}
    blocks = get_query_blocks(create_session(tmp_path, "data.json", document))
    assert blocks[6] == f"Passage: {TEXTS[1]}\nQuestion: {QUESTIONS[6]}"


def test_turns_in_parts_may_follow_a_plain_system_turn(tmp_path):
    def make_turns(text, label):
        dialogue = [
            {"role": role, "content": [{"type": "text", "text": part}]}
            for role, part in (("user", text), ("assistant", label))
        ]
        return [{"role": "system", "content": "Sort it."}, *dialogue]

    experiment = create_session(tmp_path, "data.jsonl", [{"messages": make_turns(*pair)} for pair in PAIRS])
    assert get_query_blocks(experiment) == TEXTS
