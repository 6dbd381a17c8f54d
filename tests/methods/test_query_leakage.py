"""Selectors exclude a demo that repeats the query."""

import pytest

from tests.support.scripted_model import POOL, get_shown_examples


@pytest.mark.parametrize("selection", ["listed", "bm25", "kate", "coverage"])
def test_demo_that_differs_from_query_only_in_punctuation_is_excluded(selection):
    query = POOL[0] | {"text": f"{POOL[0]['text'].upper()}!"}
    assert POOL[0] not in [example.sample.row for example in get_shown_examples(query, selection=selection)]
