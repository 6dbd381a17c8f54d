"""The interface between a method and the runner."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from workbench.grading.logprobs import LabelLogprobs
from workbench.inference.requests import Embeddings, ModelOutput
from workbench.prompt.layout import Chat
from workbench.prompt.pages import DocumentLayout


class Purpose(StrEnum):
    """Why a request is sent. The values are stored with each call."""

    ANSWER = "answer"
    CHANNEL = "channel"
    CALIBRATION = "calibration"
    SELECTION = "selection"
    ORDER = "order"
    RETRIEVAL = "retrieval"


@dataclass(frozen=True)
class PromptRequest:
    """A request to score `labels` as continuations of `chat`, or to generate a reply if `labels` is empty."""

    chat: Chat
    labels: tuple[str, ...] = ()
    max_new_tokens: int = 0
    stop: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """If set, the reply is limited to at most `max_options` of these strings, and `max_new_tokens` is ignored."""
    max_options: int = 0
    purpose: str = Purpose.ANSWER
    document_layout: DocumentLayout | None = None
    normalize_by_length: bool = False
    """Whether to return each label's mean token log-probability instead of the sum."""
    demo_indices: tuple[int, ...] = ()
    """The pool indices of the demos in `chat`."""


@dataclass(frozen=True)
class SolverResult:
    reply: ModelOutput | None
    """None if the method failed before it sent the question."""
    measures: dict[str, float] = field(default_factory=dict)
    request: PromptRequest | None = None
    """The request that determined the prediction."""
    scores: LabelLogprobs = field(default_factory=dict)
    bias: LabelLogprobs = field(default_factory=dict)
    """The label bias that calibration subtracts from `scores`."""


type RequestGenerator[T] = Generator[Sequence[PromptRequest], Sequence[ModelOutput], T]
"""Yields a batch of requests, and is sent one output for each."""
type EmbeddingGenerator[T] = Generator[Sequence[str], Embeddings, T]
"""Yields a batch of texts, and is sent one embedding for each."""
SolverGenerator = RequestGenerator[SolverResult]
