"""Detection of the input columns, the gold column and the metric."""

import pytest

from tests.support.data_files import (
    CODES,
    LABELS,
    TEXTS,
    UNIQUE_WORDS,
    create_session,
    format_table,
    get_query_blocks,
    make_column_rows,
)
from workbench.data.input_template import get_template_columns

OTHER_TEXTS = [f"Guest {number} liked it" for number in range(12)]


@pytest.mark.parametrize(
    ("columns", "inputs", "gold"),
    [
        ({"text": TEXTS, "label_p": [index / 13 for index in range(12)], "answer_key": LABELS}, ["text"], "answer_key"),
        ({"text": TEXTS, "tone": LABELS, "flag": ["", "", "*", "!"] * 3}, ["text"], "tone"),
        ({"Same": CODES, "Line 1": TEXTS, "Line 2": OTHER_TEXTS}, ["Line 1", "Line 2"], "Same"),
        ({"text_a": TEXTS, "text_b": OTHER_TEXTS, "label": CODES}, ["text_a", "text_b"], "label"),
        ({"sentence": TEXTS, "aspect": UNIQUE_WORDS, "label": LABELS}, ["sentence", "aspect"], "label"),
        ({"prompt": TEXTS, "response": OTHER_TEXTS, "label": CODES}, ["prompt", "response"], "label"),
        ({"text": TEXTS, "answer": LABELS, "label": CODES}, ["text"], "label"),
        ({"question": TEXTS, "Correct Answers": OTHER_TEXTS, "Best Answer": UNIQUE_WORDS}, ["question"], "Best Answer"),
        (
            {"context": [None] * 12, "question": TEXTS, "options": [None] * 12, "answer": UNIQUE_WORDS},
            ["question"],
            "answer",
        ),
        ({"text": TEXTS, "year": CODES, "score": [index / 4 for index in range(12)]}, ["text"], "score"),
        (
            {"text": TEXTS, "target": [{"word": word, "index": 3} for word in UNIQUE_WORDS], "label": CODES},
            ["text", "target.word"],
            "label",
        ),
        ({"note": OTHER_TEXTS, "explanation": TEXTS, "label": LABELS}, ["note"], "label"),
    ],
)
def test_input_and_gold_columns_are_detected(tmp_path, columns, inputs, gold):
    task = create_session(tmp_path, "data.jsonl", make_column_rows(columns)).session.task
    assert get_template_columns(task.input) == inputs
    assert task.gold == gold


def test_pair_without_header_shows_both_texts(tmp_path):
    content = format_table(zip(TEXTS, OTHER_TEXTS, CODES, strict=True), "\t")
    task = create_session(tmp_path, "data.tsv", content).session.task
    assert get_template_columns(task.input) == ["column1", "column2"]


def test_column_with_whole_example_is_not_input(tmp_path):
    examples = [f"### Task: {text} ### Response: {gold}" for text, gold in zip(TEXTS, UNIQUE_WORDS, strict=True)]
    rows = make_column_rows({"instruction": TEXTS, "output": UNIQUE_WORDS, "text": examples})
    assert get_query_blocks(create_session(tmp_path, "data.jsonl", rows))[0] == f"Instruction: {TEXTS[0]}"


def test_gold_given_as_setting_is_not_inferred_as_input(tmp_path):
    rows = make_column_rows({"question": TEXTS, "text": UNIQUE_WORDS})
    experiment = create_session(tmp_path, "data.jsonl", rows, settings={"task.gold": "text"})
    assert get_template_columns(experiment.session.task.input) == ["question"]


def test_reordering_task_uses_exact_match_and_larger_token_limit(tmp_path):
    word_lists = [[f"{letter}word{number}" for letter in "zyxwvutsrqponm"] for number in range(6)]
    rows = [{"input": f"Sort: {' '.join(words)}", "target": " ".join(sorted(words))} for words in word_lists]
    session = create_session(tmp_path, "data.jsonl", rows).session
    assert (session.task.kind, session.task.metric) == ("short", "exact")
    assert session.max_new_tokens == len(rows[0]["target"])


def test_symbolic_answers_use_exact_match(tmp_path):
    rows = [{"input": f"Close: {'( [ ' * depth}", "target": "] ) " * depth} for depth in range(1, 7)]
    assert create_session(tmp_path, "data.jsonl", rows).session.task.metric == "exact"
