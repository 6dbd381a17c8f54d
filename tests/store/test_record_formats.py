"""The literal keys of every stored record.

Each example sets every field to a value other than its default, so a field that its format omits fails a test here.
"""

import hashlib
import json
from dataclasses import MISSING, fields, is_dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from workbench.inference.model import ModelIdentity
from workbench.inference.requests import ChoiceListConstraint, GenerateRequest, LoglikelihoodRequest, ModelOutput
from workbench.prompt.layout import Block
from workbench.prompt.pages import DocumentLayout
from workbench.stats.numerical_noise import NumericalNoise
from workbench.stats.outcome_matrix import Outcome
from workbench.store import predictions
from workbench.store.database import Store
from workbench.store.previews import Preview, decode_preview, encode_preview
from workbench.store.records.activity import Activity, Phase
from workbench.store.records.fields import FieldReader
from workbench.store.records.inference import decode_output, encode_identity, encode_output, encode_request
from workbench.store.records.notice import Notice, NoticeKind
from workbench.store.records.prediction import Call, Prediction
from workbench.store.records.progress import ModelRecord, RunProgress, SearchRecord, decode_progress
from workbench.store.records.run import Run, RunOptions, decode_run, encode_run
from workbench.store.response_cache import compute_cache_key

UNSTORED_FIELDS = {"stall_reason"}

IDENTITY = ModelIdentity("sha256:00ff", "transformers 5", "bfloat16", "cuda")
IDENTITY_JSON = {"weights": "sha256:00ff", "backend": "transformers 5", "dtype": "bfloat16", "device": "cuda"}

LOGLIKELIHOOD_REQUEST = LoglikelihoodRequest((1, 2), ((3,), (4, 5)), True)
LOGLIKELIHOOD_REQUEST_JSON = {"prompt": [1, 2], "continuations": [[3], [4, 5]], "alone": True}

CONSTRAINT = ChoiceListConstraint(((6,), (7,)), 2, 8, (9,))
GENERATE_REQUEST = GenerateRequest((1, 2), 16, ("\n",), True, CONSTRAINT)
GENERATE_REQUEST_JSON = {
    "prompt": [1, 2],
    "max_new_tokens": 16,
    "stop": ["\n"],
    "alone": True,
    "listing": {"options": [[6], [7]], "most": 2, "separator": 8, "ends": [9]},
}

OUTPUT = ModelOutput((-1.5,), "text", 3, True, 0.25, True)
OUTPUT_JSON = {"logprobs": [-1.5], "text": "text", "new_tokens": 3, "cut_off": True, "seconds": 0.25, "refused": True}

ACTIVITY = Activity(Phase.EMBEDDING, "Embedding", "1 of 2 texts")
ACTIVITY_JSON = {
    "phase": "Embedding: 1 of 2 texts",
    "activity": {"phase": "embedding", "title": "Embedding", "detail": "1 of 2 texts"},
}

PROGRESS = RunProgress(
    activity=ACTIVITY,
    prediction_count=5,
    seconds_left=1.5,
    is_decided=True,
    error="failure",
    exit_status=2,
    notice_records=[Notice(NoticeKind.RESUME, "notice")],
    models=[ModelRecord("model", "main", "abc", IDENTITY, "digest", 135)],
    versions={"python": "3.15"},
    noise=NumericalNoise(4, 1, 0.5),
    search=SearchRecord(9, 8, 7.5, 6, [1]),
    token_counts={"prompt": 3, "evaluated": 2, "check": 1},
    elapsed_seconds={"load": 1.0, "model": 2.0, "total": 3.0},
)
PROGRESS_JSON = {
    **ACTIVITY_JSON,
    "predictions": 5,
    "seconds_left": 1.5,
    "decided": True,
    "error": "failure",
    "exit_status": 2,
    "notices": ["notice"],
    "notice_kinds": ["resume"],
    "models": [
        {
            "name": "model",
            "revision": "main",
            "commit": "abc",
            "setup": IDENTITY_JSON,
            "template": "digest",
            "parameters": 135,
        }
    ],
    "versions": {"python": "3.15"},
    "noise": {"checked": 4, "flipped": 1, "drift": 0.5},
    "search": {"candidates": 9, "queries": 8, "seconds": 7.5, "stale": 6, "stale_in": [1]},
    "tokens": {"prompt": 3, "evaluated": 2, "check": 1},
    "seconds": {"load": 1.0, "model": 2.0, "total": 3.0},
}

RUN = Run(
    id=7,
    created_at=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
    name="name",
    note="note",
    session_path=Path("session.toml"),
    model="model",
    arm_count=2,
    query_count=3,
    snapshot_digest="digest",
    options=RunOptions(3, True, False, "cpu", 6, 60.0),
    runner_id=4,
    status="failed",
    is_stop_requested=True,
    progress=PROGRESS,
)
RUN_JSON = {
    "id": 7,
    "created": "2026-01-02T03:04:05Z",
    "name": "name",
    "note": "note",
    "session_path": "session.toml",
    "model": "model",
    "arms": 2,
    "queries": 3,
    "experiment": "digest",
    "options": {"limit": 3, "until_decided": True, "cache": False, "device": "cpu", "replay_of": 6, "search": 60.0},
    "runner": 4,
    "status": "failed",
    "stop_requested": True,
    "log": PROGRESS_JSON,
}

OUTCOME = Outcome(1, 2, "unparsed", "A", "B", 0.5, 99, {"margin": 0.25})
OUTCOME_JSON = {
    "arm": 1,
    "query": 2,
    "state": "unparsed",
    "prediction": "A",
    "gold": "B",
    "score": 0.5,
    "fingerprint": 99,
    "measures": {"margin": 0.25},
}
CALL = Call(
    blocks=(Block("query", "text"),),
    prompt_ids=(10, 11),
    output="output",
    label_ids={"A": (12,)},
    logprobs={"A": -1.0},
    purpose="retrieval",
    document_layout=DocumentLayout((20, 30, 40), (1,), (2,), (3,)),
    demo_indices=(5, 6),
    scores={"A": -2.0},
    bias={"A": -3.0},
)
CALL_JSON = {
    "blocks": [["query", "text"]],
    "ids": [10, 11],
    "output": "output",
    "label_ids": {"A": [12]},
    "logprobs": {"A": -1.0},
    "purpose": "retrieval",
    "chart": [[20, 30, 40], [1], [2], [3]],
    "demos": [5, 6],
    "scores": {"A": -2.0},
    "bias": {"A": -3.0},
}
PACKED_CALL_JSON = {
    "blocks": [["query", 1]],
    "ids": [2],
    "output": "output",
    "labels": 3,
    "logprobs": [-1.0],
    "purpose": "retrieval",
    "chart": [4, 5, 6, 7],
    "demos": 8,
    "scores": {"A": -2.0},
    "bias": {"A": -3.0},
}
FRAGMENTS_JSON = ["text", [10, 11], [["A", [12]]], [20, 30, 40], [1], [2], [3], [5, 6]]
PREDICTION = Prediction(OUTCOME, (CALL,))

PREVIEW = Preview(ACTIVITY, "failure", IDENTITY, 2048, ["notice"], {"sum": PREDICTION})
PREVIEW_JSON = {
    **ACTIVITY_JSON,
    "error": "failure",
    "setup": IDENTITY_JSON,
    "window": 2048,
    "notices": ["notice"],
    "positions": {"sum": {"outcome": OUTCOME_JSON, "calls": [CALL_JSON]}},
}


def get_defaults(record):
    if not is_dataclass(record):
        return getattr(record, "_field_defaults", {})
    return {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(record)
    }


def list_children(value):
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list | tuple) else []


def iter_fields_at_default(value):
    """Yield the names of the fields, in `value` and in the records that it contains, that equal their defaults."""
    for name, default in get_defaults(value).items():
        if getattr(value, name) == default:
            yield name
    for child in list_children(value):
        yield from iter_fields_at_default(child)


@pytest.mark.parametrize("example", [RUN, PREVIEW, OUTPUT], ids=["run", "preview", "output"])
def test_example_sets_every_stored_field(example):
    assert set(iter_fields_at_default(example)) <= UNSTORED_FIELDS


@pytest.mark.parametrize(
    ("record", "expected", "encode_record", "decode_record"),
    [(RUN, RUN_JSON, encode_run, decode_run), (PREVIEW, PREVIEW_JSON, encode_preview, decode_preview)],
    ids=["run", "preview"],
)
def test_record_round_trips_through_its_literal_keys(record, expected, encode_record, decode_record):
    assert json.loads(json.dumps(encode_record(record))) == expected
    assert decode_record(FieldReader(expected)) == record


def test_model_output_round_trips_through_its_literal_keys():
    assert json.loads(json.dumps(encode_output(OUTPUT))) == OUTPUT_JSON
    assert decode_output(OUTPUT_JSON) == OUTPUT


def test_prediction_round_trips_through_its_literal_columns(tmp_path):
    store = Store(tmp_path / "store.db")
    predictions.put_predictions(store, 1, [PREDICTION])
    *scalar_values, measures_json, calls_json = store.execute(
        "SELECT arm, query, state, prediction, gold, score, fingerprint, measures, calls FROM predictions"
    ).fetchone()
    assert [*scalar_values, json.loads(measures_json)] == list(OUTCOME_JSON.values())
    assert json.loads(calls_json) == [PACKED_CALL_JSON]
    assert [
        json.loads(fragment) for (fragment,) in store.execute("SELECT json FROM pieces ORDER BY id")
    ] == FRAGMENTS_JSON
    assert list(predictions.iter_predictions(store, 1)) == [PREDICTION]


@pytest.mark.parametrize(
    ("model_request", "request_json"),
    [(LOGLIKELIHOOD_REQUEST, LOGLIKELIHOOD_REQUEST_JSON), (GENERATE_REQUEST, GENERATE_REQUEST_JSON)],
    ids=["loglikelihood", "generate"],
)
def test_cache_key_is_the_digest_of_literal_keys_in_order(model_request, request_json):
    hashed_text = json.dumps([IDENTITY_JSON, request_json], separators=(",", ":"))
    assert compute_cache_key(IDENTITY, model_request) == hashlib.sha256(hashed_text.encode()).hexdigest()[:32]


def test_cache_key_covers_every_field():
    assert len(encode_identity(IDENTITY)) == len(fields(ModelIdentity))
    assert len(encode_request(LOGLIKELIHOOD_REQUEST)) == len(fields(LoglikelihoodRequest))
    assert len(encode_request(GENERATE_REQUEST)) == len(fields(GenerateRequest))
    assert len(encode_request(GENERATE_REQUEST)["listing"]) == len(fields(ChoiceListConstraint))


def test_missing_keys_decode_to_the_field_defaults():
    run = decode_run(FieldReader(RUN_JSON | {"options": {}, "log": {}}))
    assert run == replace(RUN, options=RunOptions(), progress=RunProgress())
    assert decode_preview(FieldReader({})) == Preview()


@pytest.mark.parametrize("text", ["", "Starting", "Embedding: 1 of 2 texts"])
def test_phase_of_version_0_1_keeps_its_display_text(text):
    assert decode_progress(FieldReader({"phase": text})).activity_text == text


def test_notices_of_version_0_1_have_inferred_kinds():
    progress = decode_progress(FieldReader({"notices": ["Resumed on a.", "Search: b.", "No prompt of c fits."]}))
    kinds = [notice.kind for notice in progress.notice_records]
    assert kinds == [NoticeKind.RESUME, NoticeKind.SEARCH, NoticeKind.PREFLIGHT]


def test_unknown_phase_and_notice_kind_keep_their_display_text():
    activity_json = {"phase": "unknown", "title": "Title", "detail": ""}
    progress = decode_progress(FieldReader({"activity": activity_json, "notices": ["a"], "notice_kinds": ["unknown"]}))
    assert progress.activity == Activity(Phase.OTHER, "Title")
    assert progress.notice_texts == ["a"]
