"""Storing and reading predictions."""

import random

from workbench.prompt.layout import Block
from workbench.stats.outcome_matrix import Outcome
from workbench.store import predictions
from workbench.store.database import Store
from workbench.store.records.prediction import Call, Prediction


def make_prediction(query_index, shared_text, shared_token_ids):
    blocks = (Block("query", f"{query_index}"), Block("demos", shared_text))
    token_ids = (query_index,) * query_index + shared_token_ids
    call = Call(blocks, token_ids, label_ids={"0": (5,)}, logprobs={"0": -1.5})
    return Prediction(Outcome(0, query_index, "answered", "0", "0", 1.0, query_index, {"margin": 0.5}), (call,))


def test_predictions_round_trip_and_shared_content_is_stored_once(tmp_path):
    store = Store(tmp_path / "store.db")
    rng = random.Random(0)
    shared_text = "word " * 20_000
    shared_token_ids = tuple(rng.randrange(50_000) for _ in range(20_000))
    expected = [make_prediction(query_index, shared_text, shared_token_ids) for query_index in range(50)]
    predictions.put_predictions(store, 1, expected)
    assert list(predictions.iter_predictions(store, 1, page_size=7)) == expected
    assert predictions.get_prediction(store, 1, 0, 3) == expected[3]
    assert store.path.stat().st_size < 600_000
