"""The formats of model identities, requests and outputs. Key order matters: cache keys are digests of this JSON."""

import math

from workbench.inference.model import ModelIdentity
from workbench.inference.requests import ChoiceListConstraint, LoglikelihoodRequest, ModelOutput, Request
from workbench.store.records.fields import FieldReader, JsonObject


def encode_identity(identity: ModelIdentity) -> JsonObject:
    return {
        "weights": identity.weights_id,
        "backend": identity.backend,
        "dtype": identity.dtype,
        "device": identity.device,
    }


def decode_identity(fields: FieldReader) -> ModelIdentity:
    return ModelIdentity(
        weights_id=fields.read_value("weights", str),
        backend=fields.read_value("backend", str),
        dtype=fields.read_value("dtype", str),
        device=fields.read_value("device", str),
    )


def encode_request(request: Request) -> JsonObject:
    if isinstance(request, LoglikelihoodRequest):
        return {"prompt": request.prompt, "continuations": request.continuations, "alone": request.disable_prefix_cache}
    return {
        "prompt": request.prompt,
        "max_new_tokens": request.max_new_tokens,
        "stop": request.stop_strings,
        "alone": request.disable_prefix_cache,
        "listing": _encode_constraint(request.constraint) if request.constraint else None,
    }


def _encode_constraint(constraint: ChoiceListConstraint) -> JsonObject:
    return {
        "options": constraint.options,
        "most": constraint.max_item_count,
        "separator": constraint.separator_token_id,
        "ends": constraint.stop_token_ids,
    }


def encode_output(output: ModelOutput) -> JsonObject:
    """Empty values are omitted, except the `text` of a generation: see `is_possible_refusal`."""
    fields = {
        "logprobs": output.logprobs,
        "text": output.text,
        "new_tokens": output.new_token_count,
        "cut_off": output.is_truncated,
        "seconds": output.seconds,
        "refused": output.is_refused,
    }
    nonempty_fields = {key: value for key, value in fields.items() if value}
    return nonempty_fields if output.logprobs else nonempty_fields | {"text": output.text}


def decode_output(fields: JsonObject) -> ModelOutput:
    """Not validated, since no bundle writes to the cache. Earlier releases stored a logprob of -inf as null."""
    return ModelOutput(
        logprobs=tuple(-math.inf if logprob is None else logprob for logprob in fields.get("logprobs", ())),
        text=fields.get("text", ""),
        new_token_count=fields.get("new_tokens", 0),
        is_truncated=fields.get("cut_off", False),
        seconds=fields.get("seconds", 0),
        is_refused=fields.get("refused", False),
    )


def is_possible_refusal(fields: JsonObject) -> bool:
    """Earlier releases cached a chat endpoint's refusal, and an empty reply, as an output without `text`."""
    return "text" not in fields and "cut_off" not in fields
