"""The `previews` table: requests from apps to answer one query in every demo position.

Each app has one row, so a request replaces that app's previous one.
"""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.experiment.experiment import Experiment
from workbench.inference.model import ModelIdentity
from workbench.store import snapshots
from workbench.store.database import Store
from workbench.store.records.activity import Activity, Phase, decode_activity, encode_activity
from workbench.store.records.fields import FieldReader, JsonObject, format_json_column, parse_json_column
from workbench.store.records.inference import decode_identity, encode_identity
from workbench.store.records.prediction import Prediction, decode_prediction, encode_prediction

PREVIEW_STARTING = Activity(Phase.STARTING, "Starting the model's process")


@dataclass
class Preview:
    activity: Activity | None = PREVIEW_STARTING
    """None once the preview is finished."""
    error: str | None = None
    model_identity: ModelIdentity | None = None
    context_length: int | None = None
    notices: list[str] = field(default_factory=list)
    predictions_by_position: dict[str, Prediction] = field(default_factory=dict)

    @property
    def activity_text(self) -> str:
        return self.activity.text if self.activity else ""


class PreviewKey(NamedTuple):
    client_id: str
    serial: int


def request_preview(store: Store, key: PreviewKey, experiment: Experiment, query_index: int, runner_id: int) -> None:
    store.execute(
        "INSERT OR REPLACE INTO previews (client, serial, runner, query, experiment) VALUES (?, ?, ?, ?, ?)",
        [key.client_id, key.serial, runner_id, query_index, json.dumps(snapshots.save_snapshot(store, experiment))],
    )


def cancel_preview(store: Store, client_id: str) -> None:
    store.execute("DELETE FROM previews WHERE client = ?", [client_id])


def list_unfinished_previews(store: Store, runner_id: int) -> list[PreviewKey]:
    statement = "SELECT client, serial FROM previews WHERE runner = ? AND NOT finished ORDER BY rowid"
    rows = store.execute(statement, [runner_id]).fetchall()
    return [PreviewKey(client_id=client, serial=serial) for client, serial in rows]


def load_request(store: Store, key: PreviewKey) -> tuple[Experiment, int] | None:
    """Return the experiment and the query index, or None if the request was replaced or cancelled."""
    statement = "SELECT experiment, query FROM previews WHERE client = ? AND serial = ?"
    row = store.execute(statement, [key.client_id, key.serial]).fetchone()
    if not row:
        return None
    snapshot_json, query_index = row
    return snapshots.load_snapshot(store, json.loads(snapshot_json)), query_index


def update_preview(store: Store, key: PreviewKey, preview: Preview) -> None:
    is_finished = preview.activity is None
    store.execute(
        "UPDATE previews SET preview = ?, finished = ?, version = version + 1 WHERE client = ? AND serial = ?",
        [format_json_column(encode_preview(preview)), is_finished, key.client_id, key.serial],
    )


def read_update(store: Store, key: PreviewKey, known_version: int) -> tuple[Preview, int] | None:
    """Return the preview and its version if that is later than `known_version`."""
    statement = "SELECT preview, version FROM previews WHERE client = ? AND serial = ? AND version > ?"
    row = store.execute(statement, [key.client_id, key.serial, known_version]).fetchone()
    if not row:
        return None
    preview_json, version = row
    return decode_preview(parse_json_column(preview_json)), version


def encode_preview(preview: Preview) -> JsonObject:
    return {
        **encode_activity(preview.activity),
        "error": preview.error,
        "setup": encode_identity(preview.model_identity) if preview.model_identity else None,
        "window": preview.context_length,
        "notices": preview.notices,
        "positions": {
            position: encode_prediction(prediction) for position, prediction in preview.predictions_by_position.items()
        },
    }


def decode_preview(fields: FieldReader) -> Preview:
    positions = fields.read_value("positions", dict[str, object], {})
    return Preview(
        activity=decode_activity(fields, PREVIEW_STARTING),
        error=fields.read_value("error", str | None, None),
        model_identity=fields.read_optional_record("setup", decode_identity),
        context_length=fields.read_value("window", int | None, None),
        notices=fields.read_value("notices", list[str], []),
        predictions_by_position={
            position: decode_prediction(FieldReader(value)) for position, value in positions.items()
        },
    )
