"""Validation of the fields that a prompt shows."""

import pytest

from tests.support.data_files import (
    build_manual_experiment,
)
from workbench.errors import InputError


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"input": "{item}"}, "contains an object. Name the field to show by its path: item.text, item.key"),
        ({"input": "{pair}", "gold": "pair.1"}, "shows 'pair', which has the gold 'pair.1'"),
        ({"input": "{pair.-1}", "gold": "pair.1"}, "which has the gold"),
        ({"input": "{item.txt}"}, r"names the column 'item.txt', but .* item.text"),
        ({"input": "{item.text}", "document": "hits"}, "by its path: hits.text, hits.has_answer"),
    ],
)
def test_object_or_gold_in_prompt_is_rejected(tmp_path, task, message):
    row = {"item": {"text": "t", "key": "k"}, "pair": ["q", "a"], "hits": [{"text": "p", "has_answer": True}]}
    with pytest.raises(InputError, match=message):
        build_manual_experiment(tmp_path, "data.jsonl", [row], {"kind": "short"} | task)
