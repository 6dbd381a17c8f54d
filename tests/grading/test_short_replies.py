"""Replies to a short-answer task. The examples are synthetic, and labelled by a language model."""

import pytest

from workbench.config.schema import Task
from workbench.grading.grader import Grader

EQUAL_PAIRS = [
    ("(x + 1)^2", "(x+1)^2"),
    ("Iron Gate", "the Iron Gate"),
    ("pear", "a pear"),
    ("vitamin a", "Vitamin A"),
    ("Vitamin A deficiency", "vitamin a deficiency"),
    ("once upon a time", "Once Upon A Time"),
    ("AB−", "AB-"),
    ("F♯", "F#"),
    ("x \\le 3", "x ≤ 3"),
    ("x <= 3", "x≤3"),
    ("x - 1", "x-1"),
    ("x²", "x^2"),
    ("\\boxed{x^{2}+1}", "x^2 + 1"),
    ("3–1", "3-1"),
    ("5/9", "\\frac{5}{9}"),
    ("$\\dfrac59$", "\\frac{5}{9}"),
    ("2½", "2 1/2"),
    ("March", "\\text{March}"),
    ("(1,2)", "(1, 2)"),
    ("5 $", "$5"),
    ("50 percent", "50%"),
    ("50", "50%"),
    ("30°C", "30 °C"),
    ("10 km", "10km"),
    ("UAE", "U.A.E."),
    ("T.S. Eliot", "T. S. Eliot"),
    ("T S Eliot", "T.S. Eliot"),
    ("John F Kennedy", "John F. Kennedy"),
    ("PhD", "Ph.D."),
    ("5 p.m.", "5 pm"),
    ("12.0", "12"),
    (".5", "0.50"),
    ("1,200.00", "1200"),
    ("COVID-19", "covid 19"),
    ("H₂O", "H2O"),
    ("Mother's Day", "Mother’s Day"),
    ("snake\\_case", "snake_case"),
    (") ]", ")]"),
    ("+.", "+"),
    ("**Oslo**", "Oslo"),
    ("Answer: Oslo", "Oslo"),
    ("The answer is Oslo.", "Oslo"),
    ("Bergen is smaller.\nFinal answer: Oslo", "Oslo"),
    ('{"answer": "Oslo", "rejected": "Bergen"}', "Oslo"),
    ("答案是北京。", "北京"),
    ("정답은 서울입니다.", "서울"),
    ("[0,1)", "[0, 1)"),
    ("1, 2", "(1, 2)"),
]
CONTAINING_PAIRS = [
    ("They won 3-1.", "3-1"),
    ("1914 to 1918", "1914–1918"),
    ("May 18, 2018", "18 May 2018"),
    ("5 dollars", "$5"),
    ("The sign is +", "+"),
    ("It is in A major", "A major"),
    ("東京です", "東京"),
    ("1 + 2 = 3", "3"),
    ("Oslo, not Bergen", "Oslo"),
    ("Answer: the capital is:\nOslo", "Oslo"),
    ("The answer is Mt. Kenya. It is in Africa.", "Mt. Kenya"),
    ("The answer is: Stop here. Turn left.", "Stop here. Turn left."),
]
DIFFERENT_PAIRS = [
    ("(x+1)^2", "x+1^2"),
    ("2x+1", "2(x+1)"),
    ("|x|", "x"),
    ("x", "|x|"),
    ("f'(x)", "f(x)"),
    ("Vitamin C is a nutrient", "Vitamin A"),
    ("Vitamin", "Vitamin A"),
    ("vitamin c deficiency", "vitamin a deficiency"),
    ("B major", "A major"),
    ("It is a B", "A"),
    ("A+", "A"),
    ("O-", "O+"),
    ("O", "O-"),
    ("Na+", "Na"),
    ("x < 3", "x > 3"),
    ("x - y", "y - x"),
    ("x + y", "x - y"),
    ("-x", "x"),
    ("5", "-5"),
    ("1-3", "3-1"),
    ("3-2, then 4-1", "3-1"),
    ("1:3", "3:1"),
    ("(1, 2)", "(2, 1)"),
    ("\\frac{9}{5}", "\\frac{5}{9}"),
    ("1/2", "2"),
    ("$5", "€5"),
    ("$5", "5%"),
    ("30°F", "30°C"),
    ("7.05", "7.5"),
    ("70", "7"),
    ("not guilty", "guilty"),
    ("It isn't Oslo", "Oslo"),
    ("Not in Oslo", "Oslo"),
    ("Oslo is wrong.", "Oslo"),
    ("不是北京", "北京"),
    ("東京ではありません", "東京"),
    ("\\sqrt{7}", "7"),
    ("7^2", "7"),
    ("x < 7", "7"),
    ("7\\pi", "7"),
    ("7 million", "7"),
    ("-\\infty", "\\infty"),
    ("[0, 1)", "(0, 1]"),
    ("[0, 1]", "(0, 1)"),
    ("The answer is Oslo. Bergen is second.", "Bergen"),
    ("Answer: Oslo\nBergen is second.", "Bergen"),
    (") ]", "] )"),
    ("👍", "👎"),
    ('{"answer": "Oslo", "rejected": "Bergen"}', "Bergen"),
]


def grade_short_answer(reply, gold, rationale=None):
    return Grader(Task(kind="short", rationale=rationale), [gold]).grade_text(reply)


@pytest.mark.parametrize(("reply", "gold"), [*EQUAL_PAIRS, *((gold, reply) for reply, gold in EQUAL_PAIRS)])
def test_equivalent_notations_of_an_answer_match_by_every_metric(reply, gold):
    assert grade_short_answer(reply, gold).measures == {"fuzzy": 1, "exact": 1, "token_f1": 1}


@pytest.mark.parametrize(("reply", "gold"), CONTAINING_PAIRS)
def test_reply_that_contains_the_gold_is_a_fuzzy_match(reply, gold):
    assert grade_short_answer(reply, gold).score == 1


@pytest.mark.parametrize(("reply", "gold"), DIFFERENT_PAIRS)
def test_signs_symbols_and_order_distinguish_answers(reply, gold):
    assert grade_short_answer(reply, gold).score == 0


@pytest.mark.parametrize("reply", [reply for reply, _ in (*EQUAL_PAIRS, *CONTAINING_PAIRS, *DIFFERENT_PAIRS)])
def test_reply_scores_one_if_its_prediction_is_the_gold_answer(reply):
    prediction = grade_short_answer(reply, "other").prediction
    assert grade_short_answer(reply, prediction).score == 1


def test_only_the_marked_answer_is_graded_after_reasoning():
    reply = "Bergen is on the coast.\nThe answer is Oslo.\nThe other answer is Bergen."
    assert grade_short_answer(reply, "Oslo", "reasoning").measures["exact"] == 1
    assert grade_short_answer(reply, "Bergen", "reasoning").score == 0
