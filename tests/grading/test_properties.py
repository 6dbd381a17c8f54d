"""Property-based and fuzz tests of grading."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.data.test_numbers import formatted_numbers
from tests.support.reply_fuzzer import EXPENSIVE_REPLIES, FRAGMENTS, REPEATED_UNITS
from workbench.config.metrics import list_metrics
from workbench.config.schema import Task
from workbench.data.targets import get_gold
from workbench.grading.grader import Grader

fragment_texts = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)
nonempty_texts = (st.text() | fragment_texts).map(str.strip).filter(bool)
rationales = st.sampled_from([None, "reasoning"])


@pytest.mark.parametrize("kind", ["short", "summary"])
@given(text=nonempty_texts, rationale=rationales)
def test_gold_text_scores_one_against_itself_by_every_metric(kind, text, rationale):
    grade = Grader(Task(kind=kind, rationale=rationale), [text]).grade_text(text)
    assert grade.measures == dict.fromkeys(list_metrics(kind), 1)


@given(st.lists(nonempty_texts, min_size=2, max_size=5, unique=True), rationales)
def test_gold_label_scores_one_against_itself(labels, rationale):
    assert Grader(Task(rationale=rationale), labels[:1], labels).grade_text(labels[0]).score == 1


@given(st.lists(nonempty_texts, min_size=2, max_size=10, unique=True), st.data())
def test_gold_option_scores_one_as_letter_and_as_text(options, data):
    task = Task(kind="choice", gold="gold", choices="options")
    text = data.draw(st.sampled_from(options))
    (letter,) = get_gold(task, {"gold": text, "options": options})
    grader = Grader(task, [letter], options)
    assert grader.grade_text(letter).score == 1
    assert grader.grade_text(text).score == 1


@given(
    formatted_numbers,
    st.sampled_from(["{}", "2 + 3 = 5\n#### {}", "Since 2 + 3 = 5, it is $\\boxed{{{}}}$."]),
    rationales,
)
def test_gold_number_scores_one_in_original_and_canonical_form(number, template, rationale):
    task = Task(kind="number", gold="gold", rationale=rationale)
    gold_cell = template.format(number)
    (canonical_number,) = get_gold(task, {"gold": gold_cell})
    grader = Grader(task, [canonical_number])
    assert grader.grade_text(gold_cell).score == 1
    assert grader.grade_text(f"The answer is {canonical_number}.").score == 1


@given(nonempty_texts, st.sampled_from(["{}", "the {}", "A {}", "{}.", "**{}**", "${}"]), st.booleans())
def test_exact_match_implies_fuzzy_match(text, template, is_swapped):
    variant = template.format(text)
    reply = variant if is_swapped else text
    reference = text if is_swapped else variant
    measures = Grader(Task(kind="short"), [reference]).grade_text(reply).measures
    assume(measures["exact"] == 1)
    assert measures["fuzzy"] == 1


@pytest.mark.subprocess
def test_fuzzed_and_long_replies_are_graded_within_resource_limits():
    command = [sys.executable, "-m", "tests.support.reply_fuzzer", "0", "500"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) == 500 + len(EXPENSIVE_REPLIES) + len(REPEATED_UNITS)
