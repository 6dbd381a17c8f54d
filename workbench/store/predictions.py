"""The `predictions` table, and the `pieces` table, which stores each prompt fragment (a text or token chunk) once."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from workbench.errors import InputError
from workbench.stats.outcome_matrix import Outcome
from workbench.store.database import Store
from workbench.store.records.outcome import drop_undefined
from workbench.store.records.prediction import Prediction, pack_call, unpack_call
from workbench.utils.hashing import compute_digest
from workbench.utils.serialization import format_compact_json

OUTCOME_COLUMNS = "arm, query, state, prediction, gold, score, fingerprint, measures"
PAGE_SIZE = 500
FRAGMENT_CACHE_SIZE = 4096


def put_predictions(store: Store, run_id: int, predictions: Iterable[Prediction]) -> None:
    """A prediction that replaces another receives a new row id, so `read_outcomes` returns it again."""
    with store.write_transaction():
        for _ in put_predictions_stepwise(store, run_id, predictions):
            pass


def put_predictions_stepwise(store: Store, run_id: int, predictions: Iterable[Prediction]) -> Iterator[None]:
    """Yield after each prediction, for `Store.write_in_batches`."""
    get_fragment_id = lru_cache(maxsize=FRAGMENT_CACHE_SIZE)(partial(put_fragment, store))
    for prediction in predictions:
        packed_calls = [pack_call(call, get_fragment_id) for call in prediction.calls]
        put_packed_prediction(store, run_id, prediction.outcome, packed_calls)
        yield


def put_fragment(store: Store, content: object) -> int:
    digest = compute_digest(content)
    if row := store.execute("SELECT id FROM pieces WHERE digest = ?", [digest]).fetchone():
        return int(row[0])
    statement = "INSERT INTO pieces (digest, json) VALUES (?, ?)"
    return store.execute(statement, [digest, format_compact_json(content)]).lastrowid or 0


def put_packed_prediction(store: Store, run_id: int, outcome: Outcome, packed_calls: Sequence[object]) -> None:
    store.execute(
        f"INSERT OR REPLACE INTO predictions (run, {OUTCOME_COLUMNS}, calls) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [run_id, *_encode_outcome_columns(outcome), format_compact_json(packed_calls)],
    )


def has_refusals(store: Store, run_id: int) -> bool:
    return bool(store.execute("SELECT 1 FROM predictions WHERE run = ? AND state = 'refused'", [run_id]).fetchone())


def count_predicted_queries(store: Store, run_id: int) -> int:
    """Count the queries that have a prediction in at least one arm."""
    return int(store.execute("SELECT count(DISTINCT query) FROM predictions WHERE run = ?", [run_id]).fetchone()[0])


def count_prompt_tokens(store: Store, run_id: int) -> int:
    """Sum the prompt lengths of the run's predictions, excluding refused ones."""
    statement = """
        SELECT max(page.id), total(json_array_length(pieces.json))
        FROM (SELECT id, calls FROM predictions WHERE run = ? AND id > ? AND state != 'refused' ORDER BY id LIMIT ?)
            AS page, json_each(page.calls) AS call
        LEFT JOIN json_each(call.value, '$.ids') AS chunk
        LEFT JOIN pieces ON pieces.id = chunk.value
    """
    token_count = 0
    last_id = 0
    while last_id is not None:
        last_id, page_token_count = store.execute(statement, [run_id, last_id, PAGE_SIZE]).fetchone()
        token_count += int(page_token_count)
    return token_count


def read_outcomes(store: Store, run_id: int, after_id: int = 0) -> tuple[list[Outcome], int]:
    """Return the outcomes stored after the row id `after_id`, and the row id to pass to the next call."""
    statement = f"SELECT id, {OUTCOME_COLUMNS} FROM predictions WHERE run = ? AND id > ? ORDER BY id"
    rows = store.execute(statement, [run_id, after_id]).fetchall()
    last_id = rows[-1][0] if rows else after_id
    return [_decode_outcome_columns(row[1:]) for row in rows], last_id


def find_prediction(store: Store, run_id: int, arm_index: int, query_index: int) -> Prediction | None:
    prediction = next(iter_predictions(store, run_id, after=(arm_index, query_index - 1), page_size=1), None)
    if prediction and (prediction.outcome.arm_index, prediction.outcome.query_index) == (arm_index, query_index):
        return prediction
    return None


def get_prediction(store: Store, run_id: int, arm_index: int, query_index: int) -> Prediction:
    prediction = find_prediction(store, run_id, arm_index, query_index)
    if not prediction:
        raise InputError(f"Run {run_id} no longer has this prediction.")
    return prediction


def iter_predictions(
    store: Store, run_id: int, after: tuple[int, int] = (-1, -1), page_size: int = PAGE_SIZE
) -> Iterator[Prediction]:
    """Iterate in order of (arm index, query index), starting after `after`.

    Rows are fetched one page at a time, so a slow consumer holds no lock that would block the runner.
    """

    @lru_cache(maxsize=FRAGMENT_CACHE_SIZE)
    def get_fragment(fragment_id: int) -> Any:
        return json.loads(store.execute("SELECT json FROM pieces WHERE id = ?", [fragment_id]).fetchone()[0])

    statement = f"""
        SELECT {OUTCOME_COLUMNS}, calls FROM predictions
        WHERE run = ? AND (arm, query) > (?, ?) ORDER BY arm, query LIMIT ?
    """
    while rows := store.execute(statement, [run_id, *after, page_size]).fetchall():
        for *outcome_columns, calls_json in rows:
            outcome = _decode_outcome_columns(outcome_columns)
            calls = tuple(unpack_call(packed_call, get_fragment) for packed_call in json.loads(calls_json))
            yield Prediction(outcome=outcome, calls=calls)
            after = (outcome.arm_index, outcome.query_index)


def iter_arm_predictions(store: Store, run_id: int, arm_index: int, page_size: int = PAGE_SIZE) -> Iterator[Prediction]:
    for prediction in iter_predictions(store, run_id, after=(arm_index, -1), page_size=page_size):
        if prediction.outcome.arm_index != arm_index:
            return
        yield prediction


def _encode_outcome_columns(outcome: Outcome) -> tuple[object, ...]:
    """The values of `OUTCOME_COLUMNS`."""
    return (
        outcome.arm_index,
        outcome.query_index,
        outcome.state,
        outcome.prediction,
        outcome.gold,
        outcome.score,
        outcome.fingerprint,
        format_compact_json(outcome.measures),
    )


def _decode_outcome_columns(columns: Sequence[Any]) -> Outcome:
    arm_index, query_index, state, prediction, gold, score, fingerprint, measures_json = columns
    return Outcome(
        arm_index=arm_index,
        query_index=query_index,
        state=state,
        prediction=prediction,
        gold=gold,
        score=score,
        fingerprint=fingerprint,
        measures=drop_undefined(json.loads(measures_json)),
    )
