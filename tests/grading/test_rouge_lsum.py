import pytest

from workbench.config.schema import Task
from workbench.grading.grader import Grader


def compute_rouge_lsum_score(summary, *references):
    return Grader(Task(kind="summary"), references).grade_text(summary).measures["rouge_lsum"]


# The expected values are those of rouge-score 0.1.2, with `use_stemmer=True`.
@pytest.mark.parametrize(
    ("summary", "reference", "expected"),
    [
        (
            "The dogs were running home.\nPolice closed the roads.",
            "Police are closing a road.\nThe dog runs home quickly.",
            14 / 19,
        ),
        ("b a\na b", "a b a", 6 / 7),
        ("skies dying generously", "sky dies generous", 1),
        ("the cat the cat", "the cat\nthe cat sat\nthe cat", 8 / 11),
    ],
)
def test_values_equal_those_of_the_rouge_score_package(summary, reference, expected):
    assert compute_rouge_lsum_score(summary, reference) == pytest.approx(expected)


def test_sentences_on_one_line_match_in_any_order():
    assert compute_rouge_lsum_score("Dr. Ames resigned. Prices rose.", "Prices rose\nDr. Ames resigned") == 1


def test_score_is_the_maximum_over_references_in_any_script():
    assert compute_rouge_lsum_score("上海下雨。", "Москва", "北京下雨。") == 0.5


def test_rouge_lsum_can_be_the_main_metric():
    grader = Grader(Task(kind="summary", metric="rouge_lsum"), ["Dogs bark. Cats sleep."])
    assert grader.grade_text("Cat sleeping. Dog barks.").score == 1
