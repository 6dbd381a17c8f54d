"""Query identity: which texts count as the same query."""

import pytest

from tests.support.factories import make_experiment
from tests.support.scripted_model import POOL
from workbench.experiment import search_split
from workbench.experiment.query_keys import normalize_query_text

SAME_TEXTS = [
    ("Where is my parcel", "where is my parcel?!"),
    ("I can’t sign-in…", "i can't  sign in"),
    ("it 's good , really", "It's good, really."),
    ("请给我退款。", "请给我退款！"),
    ("ＯＫ\u200b", '"ok"'),
    ("café", "cafe\u0301"),
]
DIFFERENT_TEXTS = [
    ("2 + 3", "2 - 3"),
    ("3.5", "35"),
    (".5", "5"),
    ("1 2", "12"),
    ("-5", "5"),
    ("(a+b)*c", "a+(b*c)"),
    ("C++", "C#"),
    ("fine :)", "fine :("),
    ("fine 😀", "fine 😡"),
    ("?", "!"),
]


def make_repeats(rows, repeat_count):
    suffixes = ["", "!", ".", " ?", "…", "!!"][:repeat_count]
    return [row | {"text": row["text"].title() + suffix} for suffix in suffixes for row in rows]


@pytest.mark.parametrize(("first", "second"), SAME_TEXTS)
def test_normalization_ignores_case_spacing_and_punctuation(first, second):
    assert normalize_query_text(first) == normalize_query_text(second)


@pytest.mark.parametrize(("first", "second"), DIFFERENT_TEXTS)
def test_normalization_preserves_signs_and_numbers(first, second):
    assert normalize_query_text(first) != normalize_query_text(second)


def test_search_drops_repeats_that_differ_in_punctuation():
    experiment = search_split.create_search_experiment(make_experiment(queries__rows=make_repeats(POOL, 2)))
    assert len(experiment.queries.rows) == len(POOL)
