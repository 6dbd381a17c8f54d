"""A prediction with the model calls that produced it.

A call has two formats. Previews store it inline. The `predictions` table and bundles store it packed: the texts and
token chunks that calls may share are replaced by fragment ids.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.methods.protocol import Purpose
from workbench.prompt.layout import Block, BlockKind
from workbench.prompt.pages import DocumentLayout
from workbench.prompt.tokenizer import TokenIds
from workbench.stats.outcome_matrix import Outcome
from workbench.store.records.fields import FieldReader, JsonObject
from workbench.store.records.outcome import decode_outcome, drop_undefined, encode_outcome


@dataclass(frozen=True)
class Call:
    """One request to the model, with its output."""

    blocks: tuple[Block, ...]
    prompt_ids: TokenIds
    output: str = ""
    label_ids: dict[str, TokenIds] = field(default_factory=dict)
    logprobs: dict[str, float] = field(default_factory=dict)
    purpose: str = Purpose.ANSWER
    document_layout: DocumentLayout | None = None
    demo_indices: tuple[int, ...] = ()
    """The pool indices of the demos in the prompt."""
    scores: dict[str, float] = field(default_factory=dict)
    """The score of each label. Empty if the scores equal `logprobs`."""
    bias: dict[str, float] = field(default_factory=dict)
    """The amount that calibration subtracts from each label's score."""

    @property
    def uncalibrated_scores(self) -> dict[str, float]:
        return self.scores or self.logprobs

    @property
    def calibrated_scores(self) -> dict[str, float]:
        """A score of -inf stays -inf, even if its stored bias is also -inf."""
        scores = self.uncalibrated_scores.items()
        return {label: score if score == -math.inf else score - self.bias.get(label, 0) for label, score in scores}

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks)


@dataclass(frozen=True)
class Prediction:
    outcome: Outcome
    calls: tuple[Call, ...]
    """The calls in execution order. The last one answers the query, unless the method failed before making it."""


def encode_prediction(prediction: Prediction) -> JsonObject:
    return {"outcome": encode_outcome(prediction.outcome), "calls": [_encode_call(call) for call in prediction.calls]}


def decode_prediction(fields: FieldReader) -> Prediction:
    return Prediction(
        outcome=fields.read_record("outcome", decode_outcome),
        calls=tuple(fields.read_records("calls", _decode_call)),
    )


def pack_call(call: Call, get_fragment_id: Callable[[Any], int]) -> JsonObject:
    """`get_fragment_id` is passed hashable JSON values."""
    packed_call: JsonObject = {
        "blocks": [(block.kind, get_fragment_id(block.text)) for block in call.blocks],
        "ids": [get_fragment_id(chunk) for chunk in _split_into_chunks(call.prompt_ids)],
        "output": call.output,
        "labels": get_fragment_id(tuple(call.label_ids.items())),
        "logprobs": list(call.logprobs.values()),
        "purpose": call.purpose,
        "chart": [get_fragment_id(layout_array) for layout_array in _encode_layout(call.document_layout)]
        if call.document_layout
        else None,
        "demos": get_fragment_id(call.demo_indices),
    }
    if call.scores:
        packed_call["scores"] = call.scores
    if call.bias:
        packed_call["bias"] = call.bias
    return packed_call


def unpack_call(packed_call: JsonObject, get_fragment: Callable[[int], Any]) -> Call:
    label_ids = {label: tuple(token_ids) for label, token_ids in get_fragment(packed_call["labels"])}
    layout_arrays = [get_fragment(fragment_id) for fragment_id in packed_call["chart"] or ()]
    return Call(
        blocks=tuple(Block(kind=kind, text=get_fragment(fragment_id)) for kind, fragment_id in packed_call["blocks"]),
        prompt_ids=tuple(token_id for fragment_id in packed_call["ids"] for token_id in get_fragment(fragment_id)),
        output=packed_call["output"],
        label_ids=label_ids,
        logprobs=dict(zip(label_ids, packed_call["logprobs"], strict=False)),
        purpose=packed_call["purpose"],
        document_layout=_decode_layout(layout_arrays) if layout_arrays else None,
        demo_indices=tuple(get_fragment(packed_call["demos"])) if "demos" in packed_call else (),
        scores=packed_call.get("scores", {}),
        bias=drop_undefined(packed_call.get("bias", {})),
    )


def _encode_call(call: Call) -> JsonObject:
    return {
        "blocks": [(block.kind, block.text) for block in call.blocks],
        "ids": call.prompt_ids,
        "output": call.output,
        "label_ids": call.label_ids,
        "logprobs": call.logprobs,
        "purpose": call.purpose,
        "chart": _encode_layout(call.document_layout) if call.document_layout else None,
        "demos": call.demo_indices,
        "scores": call.scores,
        "bias": call.bias,
    }


def _decode_call(fields: FieldReader) -> Call:
    layout_arrays = fields.read_value("chart", list[list[int]] | None)
    return Call(
        blocks=tuple(
            Block(kind=kind, text=text) for kind, text in fields.read_value("blocks", list[tuple[BlockKind, str]])
        ),
        prompt_ids=fields.read_value("ids", tuple[int, ...]),
        output=fields.read_value("output", str),
        label_ids=fields.read_value("label_ids", dict[str, tuple[int, ...]]),
        logprobs=fields.read_value("logprobs", dict[str, float]),
        purpose=fields.read_value("purpose", str),
        document_layout=_decode_layout(layout_arrays) if layout_arrays else None,
        demo_indices=fields.read_value("demos", tuple[int, ...]),
        scores=fields.read_value("scores", dict[str, float]),
        bias=fields.read_value("bias", dict[str, float]),
    )


def _encode_layout(layout: DocumentLayout) -> list[tuple[int, ...]]:
    return [layout.page_token_counts, layout.gold_pages, layout.reminder_pages, layout.retrieved_pages]


def _decode_layout(layout_arrays: Sequence[Sequence[int]]) -> DocumentLayout:
    page_token_counts, gold_pages, reminder_pages, retrieved_pages = map(tuple, layout_arrays)
    return DocumentLayout(
        page_token_counts=page_token_counts,
        gold_pages=gold_pages,
        reminder_pages=reminder_pages,
        retrieved_pages=retrieved_pages,
    )


def _split_into_chunks(token_ids: TokenIds) -> list[TokenIds]:
    """Content-defined chunking: a boundary depends only on the two adjacent tokens, so shared spans share chunks."""
    tokens = np.array(token_ids)
    pair_hashes = (tokens[:-1] * 31 + tokens[1:]) % 61
    boundaries = np.flatnonzero(pair_hashes == 7) + 1
    return [token_ids[start:end] for start, end in pairwise([0, *boundaries.tolist(), len(token_ids)])]
