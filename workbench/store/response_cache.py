"""The `results` table: model outputs by model identity and request, and embeddings by encoder weights and text."""

import json
from collections.abc import Iterable, Mapping

import numpy as np

from workbench.inference.model import ModelIdentity
from workbench.inference.requests import Embeddings, ModelOutput, Request
from workbench.store.database import Store
from workbench.store.records.inference import (
    decode_output,
    encode_identity,
    encode_output,
    encode_request,
    is_possible_refusal,
)
from workbench.utils.hashing import compute_digest
from workbench.utils.serialization import format_compact_json

SELECT_RESULT = "SELECT reply FROM results WHERE key = ?"
INSERT_RESULT = "INSERT OR REPLACE INTO results (key, model, reply) VALUES (?, ?, ?)"
EMBEDDING_DTYPE = "<f4"


def compute_cache_key(identity: ModelIdentity, request: Request) -> str:
    return compute_digest([encode_identity(identity), encode_request(request)])


def get_output(store: Store, cache_key: str, *, is_chat_only: bool = False) -> ModelOutput | None:
    row = store.execute(SELECT_RESULT, [cache_key]).fetchone()
    if not row:
        return None
    fields = json.loads(row[0])
    if is_chat_only and is_possible_refusal(fields):
        return None
    return decode_output(fields)


def put_outputs(store: Store, model_name: str, outputs_by_key: Mapping[str, ModelOutput]) -> None:
    rows = ((key, model_name, format_compact_json(encode_output(output))) for key, output in outputs_by_key.items())
    store.execute_many(INSERT_RESULT, rows)


def get_embeddings(store: Store, encoder_weights_id: str, texts: Iterable[str]) -> dict[str, Embeddings]:
    """Texts that are not cached are omitted from the result."""
    embeddings: dict[str, Embeddings] = {}
    for text in texts:
        if row := store.execute(SELECT_RESULT, [_compute_embedding_key(encoder_weights_id, text)]).fetchone():
            embeddings[text] = np.frombuffer(row[0], EMBEDDING_DTYPE)
    return embeddings


def put_embeddings(
    store: Store, encoder_name: str, encoder_weights_id: str, embeddings: Mapping[str, Embeddings]
) -> None:
    rows = (
        (_compute_embedding_key(encoder_weights_id, text), encoder_name, embedding.astype(EMBEDDING_DTYPE).tobytes())
        for text, embedding in embeddings.items()
    )
    store.execute_many(INSERT_RESULT, rows)


def _compute_embedding_key(encoder_weights_id: str, text: str) -> str:
    return compute_digest([encoder_weights_id, text])
