"""Grading of replies for each task kind."""

import math

import numpy as np
import pytest

from workbench.config.metrics import METRIC_SPECS
from workbench.config.schema import Task
from workbench.data.numbers import parse_gold_number
from workbench.data.targets import get_gold
from workbench.grading.grader import Grader
from workbench.grading.logprobs import compute_probabilities
from workbench.stats.corpus_metrics import AnswerCodes, compute_corpus_score


def grade_short_answer(output, gold, metric):
    return Grader(Task(kind="short", metric=metric), gold).grade_text(output)


def grade_labels(logprobs, gold):
    return Grader(Task(), gold).grade_logprobs(logprobs)


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("Paris, France", "Paris", 1),
        ("Lovelace, Ada", "Ada Lovelace", 1),
        ("London or Paris", "Paris", 1),
        ("Obama", "Barack Obama", 0),
        ("London", "Paris", 0),
        ("n/a", "Paris", 0),
        ("well known", "well-known", 1),
        ("", "Paris", 0),
        ("北京", "上海", 0),
        ("Paris", "北京", 0),
        ("1", "1912", 0),
        ("unknown", "no", 0),
        ("the", "The Hague", 0),
        ("3.5", "35", 0),
        ("N/A.", "China", 0),
        ("N/A.", "A", 0),
        ("N/A.", "n/a", 1),
        ("在北京。", "北京", 1),
        ("STRASSE", "Straße", 1),
        ("It cost 1,200.", "1200", 1),
        ("It was -40 degrees", "40", 0),
        ("from 1914-1918", "1918", 1),
        ("anything", "+", 0),
        ("二十", "十二", 0),
        ("C#", "C++", 0),
        ("Paris. The answer is based on page 3.", "Paris", 1),
    ],
)
def test_fuzzy_match_requires_every_reference_token(answer, reference, expected):
    assert grade_short_answer(answer, [reference], "fuzzy").score == expected


def test_each_metric_is_the_maximum_over_references():
    grade = grade_short_answer("The Eiffel Tower, Paris", ["London", "eiffel tower"], "token_f1")
    assert grade.measures == {"fuzzy": 1, "exact": 0, "token_f1": 0.8}
    assert grade.score == 0.8


def test_empty_reply_is_unparsed_and_scores_zero():
    grade = grade_short_answer(" \n", ["x"], "fuzzy")
    assert grade.prediction is None
    assert grade.score == 0


def test_grade_logprobs_returns_top_label_and_margin_with_ties_broken_by_name():
    logprobs = {"a": math.log(0.1), "b": math.log(0.3)}
    grade = grade_labels(logprobs, ["b"])
    assert grade.prediction == "b"
    assert grade.score == 1
    assert grade.measures == pytest.approx({"margin": math.log(3)})
    assert compute_probabilities(logprobs) == pytest.approx({"b": 0.75, "a": 0.25})
    assert grade_labels(logprobs, []).score is None
    assert grade_labels({"b": -1, "a": -1}, []).prediction == grade_labels({"a": -1, "b": -1}, []).prediction


def test_macro_f1_matches_hand_computed_value():
    codes = AnswerCodes(gold=np.array([0, 0, 1, 1]), predicted=np.array([0, 0, 0, 1]))
    assert compute_corpus_score(METRIC_SPECS["macro_f1"], codes, ["a", "b"]) == pytest.approx(0.7333, abs=1e-4)


LABELS = ["billing", "billing_dispute", "safe", "unsafe", "1", "10", "C", "C++", "体育", "not sure"]


@pytest.mark.parametrize(
    ("output", "label"),
    [
        (" Billing.", "billing"),
        ("billing dispute", "billing_dispute"),
        ("This is a **billing_dispute** case", "billing_dispute"),
        ("It looks unsafe to me", "unsafe"),
        ("It is not safe", None),
        ("Not billing, but safe", "safe"),
        ("I am not sure", "not sure"),
        ("billing or safe", None),
        ("billings", None),
        ("I give it 10", "10"),
        ("about 1.5", None),
        ("written in C++", "C++"),
        ("这是体育新闻", "体育"),
        ('```json\n{"reason": "safe", "Label": "billing"}\n```', "billing"),
        ("It mentions billing.\nTeam: safe", "safe"),
        ("safe\nBecause billing is fine", "safe"),
        ("", None),
    ],
)
def test_label_is_parsed_from_generated_text(output, label):
    assert Grader(Task(cue="Team:"), ["safe"], LABELS).grade_text(output).prediction == label


@pytest.mark.parametrize(
    ("output", "letter"),
    [
        *((f"ANSWER: {form}", "B") for form in ("$B$", "**B**", "(B)", "b", "B.", "Venus", "B. Venus")),
        ("**B**", "B"),
        ("(B) Venus, unlike A", "B"),
        ('{"Answer": "B) Venus"}', "B"),
        ("A planet that is hot is Venus", "B"),
        ("A is right", "A"),
        ("A and C are cold, so the answer is B.", "B"),
        ("So \\boxed{\\text{D}}", "D"),
        ("I Don't know", None),
        ("ANSWER: Don't know", None),
        ("It is a planet", None),
        ("A or B", None),
        ("B\nThe answer is not A.", "B"),
        ("Vitamin C", "D"),
        ("I think it is Vitamin C", "D"),
        ("A. Mars is wrong.\nB. Venus is right.", "B"),
        ("E", None),
    ],
)
def test_option_letter_is_parsed_from_generated_text(output, letter):
    grader = Grader(Task(kind="choice"), ["B"], ["Mars", "Venus", "Pluto", "Vitamin C"])
    assert grader.grade_text(output).prediction == letter


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("$1,200.00", "1200"),
        (" 12 apples in 3 bags", "12"),
        (" 3 + 4 = 7", "7"),
        ("He had 5, lost 2 and so has 3.", "3"),
        ("2 * 3 = 6\n#### 6\nThat took 2 steps", "6"),
        ("The answer is -$0.50, not 7", "-0.5"),
        ("pages 10-12", None),
        ("\\boxed{\\frac{1}{2}}", "0.5"),
        ('{"answer": 4.0, "steps": 9}', "4"),
        ("72\n\nShe sold 48 in April and 24 in May.", "72"),
        ("So the answer is 72, since 72 / 3 = 24.", "72"),
        ("Answer: She sold 48, then 24,\nwhich makes 72.", "72"),
        ("#### Step 1: add\n48 + 24 = 72", "72"),
        ("\\boxed{70{,}000}", "70000"),
        ("Thus the answer is $\\frac{1}{2}$", "0.5"),
        ("Adding up.\n**Final Answer:**\n\\[\n72\n\\]", "72"),
        ("\\boxed{2\\sqrt{3}}", "2 \\sqrt{3}"),
        ("2 1/2", "2.5"),
        ("It is 2^10", "1024"),
        ("I cannot tell", None),
    ],
)
def test_number_is_parsed_from_generated_text(output, number):
    assert Grader(Task(kind="number"), ["7"]).grade_text(output).prediction == number


@pytest.mark.parametrize(
    ("output", "label"),
    [
        ("Yes, there is no doubt.", "yes"),
        ("No. Some say yes.", "no"),
        ("I have no idea.", None),
        ("I don't think that it is yes", None),
        ("yes, no", None),
        ("4 out of 5", "4"),
    ],
)
def test_label_that_is_also_a_common_word_is_disambiguated(output, label):
    assert Grader(Task(), [], ["yes", "no", "4", "5"]).grade_text(output).prediction == label


@pytest.mark.parametrize(
    "cell",
    [
        [{"text": "a", "answer_start": "17"}, {"text": "b"}],
        {"value": "a", "aliases": ["b"]},
        "{'text': ['a', 'b'], 'answer_start': [0, 1]}",
        "['a' 'b']",
        '["a", "b"]',
    ],
)
def test_multiple_references_are_parsed_from_each_cell_format(cell):
    assert get_gold(Task(kind="short", gold="g"), {"g": cell}) == ["a", "b"]


def test_gold_numbers_are_canonicalized():
    cells = ["3 + 4 = 7\n#### 1,007", "$5.50", "007", "1/3", "1,5", "3 or 4"]
    assert [*map(parse_gold_number, cells)] == ["1007", "5.5", "7", "1/3", None, None]


@pytest.mark.parametrize(("output", "is_truncated"), [(None, False), ("First, 3 + 4 is 7 and", True)])
def test_unfinished_reasoning_scores_zero_and_sets_the_unfinished_measure(output, is_truncated):
    grade = Grader(Task(kind="number"), ["7"]).grade_text(output, is_truncated=is_truncated)
    assert grade.prediction is None
    assert grade.score == 0
    assert grade.measures == {"unfinished": 1}


def test_rouge_supports_non_latin_scripts():
    grade = Grader(Task(kind="summary"), ["nothing alike", "The cat sat on the mat."]).grade_text("On the mat, the cat")
    expected = {"rouge_1": 10 / 11, "rouge_2": 6 / 9, "rouge_l": 6 / 11, "rouge_lsum": 6 / 11}
    assert grade.measures == pytest.approx(expected)
    assert Grader(Task(kind="summary"), ["北京下雨"]).grade_text("上海下雨").score == 0.5
    assert Grader(Task(kind="summary"), ["Москва"]).grade_text("Париж").score == 0
