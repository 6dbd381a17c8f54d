"""The format of an outcome in bundles and previews."""

import math

from workbench.stats.outcome_matrix import Outcome, OutcomeState
from workbench.store.records.fields import FieldReader, JsonObject


def encode_outcome(outcome: Outcome) -> JsonObject:
    return {
        "arm": outcome.arm_index,
        "query": outcome.query_index,
        "state": outcome.state,
        "prediction": outcome.prediction,
        "gold": outcome.gold,
        "score": outcome.score,
        "fingerprint": outcome.fingerprint,
        "measures": outcome.measures,
    }


def decode_outcome(fields: FieldReader) -> Outcome:
    return Outcome(
        arm_index=fields.read_value("arm", int),
        query_index=fields.read_value("query", int),
        state=fields.read_value("state", OutcomeState, "answered"),
        prediction=fields.read_value("prediction", str | None, None),
        gold=fields.read_value("gold", str | None, None),
        score=fields.read_value("score", float | None, None),
        fingerprint=fields.read_value("fingerprint", int, 0),
        measures=drop_undefined(fields.read_value("measures", dict[str, float | None], {})),
    )


def drop_undefined(values_by_name: dict[str, float | None]) -> dict[str, float]:
    """Remove NaN, which is stored as null. Earlier releases produced it by subtracting infinities."""
    return {name: value for name, value in values_by_name.items() if value is not None and not math.isnan(value)}
