"""The identity of a served model, from what the server reports and from its responses to probes.

An identity is `NAME@DIGEST`, followed by any `+field=value` parts. The cache requires the whole string to be equal.
Replicas and resumed runs require only `is_same_model`, since rounding depends on the hardware.
"""

import json
import uuid
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from workbench.inference.memo import read_memo, write_memo
from workbench.prompt.tokenizer import TokenIds
from workbench.utils.hashing import compute_digest

PROBE_TEXT = (
    "Seven violet anchors argued about taxes, so the librarian knitted a map of Tuesday for her reluctant volcano."
)
PROBE_TOLERANCE = 0.08  # the largest mean absolute difference of log-probabilities that is attributed to rounding
EXACT_LOGPROB_DIGITS = 4
# The prompts are open-ended, so that different weights are unlikely to produce the same greedy response.
CHAT_PROBES = (
    f"Continue this story: {PROBE_TEXT}",
    "Invent six words that do not exist, separated by commas.",
    "Describe an imaginary tool in one unusual sentence.",
)
MEMO_CATEGORY = "servers"


class ProbeResponse(NamedTuple):
    text: str = ""
    reported_model: str | None = None
    system_fingerprint: str | None = None


def identify_by_logprobs(model_id: str, source: str, probe_tokens: TokenIds, logprobs: Sequence[float]) -> str:
    """`logprobs` are those of `probe_tokens`, without the first token."""
    rounded_logprobs = [round(logprob, 1) for logprob in logprobs]
    memo_key = compute_digest([model_id, source, probe_tokens])
    recorded_probes: list[list[float]] = json.loads(read_memo(MEMO_CATEGORY, memo_key) or "[]")
    reference_logprobs = next((probe for probe in recorded_probes if _is_within_tolerance(probe, logprobs)), None)
    if not reference_logprobs:
        reference_logprobs = rounded_logprobs
        write_memo(MEMO_CATEGORY, memo_key, json.dumps([*recorded_probes, reference_logprobs]))
    base_identity = f"{source}@{_compute_short_digest([model_id, reference_logprobs])}"

    # Only the first recorded `exact_digest` maps to `base_identity`. Any other digest is cached under a suffix.
    exact_digest = _compute_short_digest([round(logprob, EXACT_LOGPROB_DIGITS) for logprob in logprobs])
    exact_memo_key = compute_digest(base_identity)
    if reference_logprobs == rounded_logprobs and read_memo(MEMO_CATEGORY, exact_memo_key) is None:
        write_memo(MEMO_CATEGORY, exact_memo_key, exact_digest)
    if read_memo(MEMO_CATEGORY, exact_memo_key) == exact_digest:
        return base_identity
    return f"{base_identity}+scores={exact_digest}"


def identify_by_responses(
    model_id: str, source: str, metadata: object, addresses: Sequence[str], send_probe: Callable[[str], ProbeResponse]
) -> str:
    """If the responses are empty or not repeatable, the identity is random, so that no cached result matches it."""
    identity = f"{model_id}@{_compute_short_digest(sorted(addresses))}"
    responses = [send_probe(text) for text in CHAT_PROBES]
    first_response = responses[0]
    if first_response.reported_model:
        identity += f"+reported={_compute_short_digest([first_response.reported_model, source])}"
    has_nonempty_responses = all(response.text for response in responses)
    if not has_nonempty_responses or send_probe(CHAT_PROBES[0]).text != first_response.text:
        return f"{identity}+unverified={uuid.uuid4().hex[:12]}"
    text_digests = ".".join(compute_digest([index, response.text])[:6] for index, response in enumerate(responses))
    build_digest = _compute_short_digest([first_response.system_fingerprint, metadata])
    return f"{identity}+replies={text_digests}+build={build_digest}"


def merge_identities(identities: Sequence[str]) -> str:
    """If the replicas' identities differ, the result equals none of them, so it shares no cached results."""
    distinct_identities = sorted(set(identities))
    if len(distinct_identities) == 1:
        return distinct_identities[0]
    return f"{distinct_identities[0]}+replicas={_compute_short_digest(distinct_identities)}"


def is_same_model(first_identity: str, second_identity: str) -> bool:
    """Whether two identities agree in the fields that both have. One equal probe response is sufficient."""
    first_base, first_fields = _parse_identity(first_identity)
    second_base, second_fields = _parse_identity(second_identity)
    shared_fields = first_fields.keys() & second_fields.keys() & {"reported", "replies"}
    return first_base == second_base and all(
        set(first_fields[name].split(".")) & set(second_fields[name].split(".")) for name in shared_fields
    )


def is_unverified(identity: str) -> bool:
    _, fields = _parse_identity(identity)
    return "unverified" in fields


def _parse_identity(identity: str) -> tuple[str, dict[str, str]]:
    name, _, suffix = identity.rpartition("@")
    suffix_segments = suffix.split("+")
    base = "+".join([name, *(segment for segment in suffix_segments if "=" not in segment)])
    return base, dict(segment.split("=", 1) for segment in suffix_segments if "=" in segment)


def _is_within_tolerance(recorded_logprobs: Sequence[float], logprobs: Sequence[float]) -> bool:
    pairs = zip(recorded_logprobs, logprobs, strict=True)
    return (
        fmean(abs(recorded_logprob - current_logprob) for recorded_logprob, current_logprob in pairs) <= PROBE_TOLERANCE
    )


def _compute_short_digest(value: object) -> str:
    return compute_digest(value)[:8]
