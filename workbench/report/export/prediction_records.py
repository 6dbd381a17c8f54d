"""The public JSON of each prediction, for the JSONL and CSV exports and the Python API. Every key is a literal."""

from collections.abc import Iterator
from typing import BinaryIO

from workbench.report.export.json_records import Record
from workbench.report.export.source import ExportSource
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.records.prediction import Call, Prediction
from workbench.store.records.run import Run
from workbench.utils.serialization import format_json


def write_jsonl(source: ExportSource, stream: BinaryIO) -> None:
    for record in iter_prediction_records(source.store, source.report.run):
        stream.write(f"{format_json(record)}\n".encode())


def iter_prediction_records(store: Store, run: Run) -> Iterator[Record]:
    arms = runs.load_experiment(store, run).arms
    for prediction in predictions.iter_predictions(store, run.id):
        yield _build_prediction_record(prediction, arms[prediction.outcome.arm_index].name)


def _build_prediction_record(prediction: Prediction, arm_name: str) -> Record:
    outcome = prediction.outcome
    *earlier_calls, call = prediction.calls
    record: Record = {
        "arm": arm_name,
        "query": outcome.query_index,
        "state": outcome.state,
        "prompt": call.text,
        "prompt_ids": call.prompt_ids,
        "output": outcome.prediction if call.logprobs else call.output,
        "prediction": outcome.prediction,
        "gold": outcome.gold,
        "score": outcome.score,
        "measures": outcome.measures,
    }
    if layout := call.document_layout:
        record["pages"] = len(layout.page_token_counts)
        record["gold_pages"] = layout.gold_pages
        record["retrieved_pages"] = layout.retrieved_pages
    if earlier_calls:
        record["earlier_calls"] = [_build_call_record(earlier_call) for earlier_call in earlier_calls]
    record["demos"] = call.demo_indices
    if call.scores or call.bias:
        record["scores"] = call.calibrated_scores
    if call.logprobs:
        record["label_ids"] = call.label_ids
        record["logprobs"] = call.logprobs
    return record


def _build_call_record(call: Call) -> Record:
    return {
        "purpose": call.purpose,
        "prompt": call.text,
        "prompt_ids": call.prompt_ids,
        "output": call.output,
        "logprobs": call.logprobs,
    }
