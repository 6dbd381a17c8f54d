"""The base class and the shared context of an arm's selector, order and ablation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from workbench.data.sample import Sample
from workbench.grading.logprobs import LabelLogprobs
from workbench.methods.demos.embedding_index import EmbeddingIndex
from workbench.methods.demos.pool import DemoPool
from workbench.methods.prompt_builder import PromptBuilder
from workbench.methods.protocol import Purpose, RequestGenerator

Probe = tuple[Sample, Sequence[int]]
"""A sample to answer, and the pool indices of the demos to show with it."""
ProbeScorer = Callable[[Sequence[Probe], Purpose], RequestGenerator[list[LabelLogprobs]]]


@dataclass(frozen=True)
class DemoContext:
    prompt_builder: PromptBuilder
    pool: DemoPool
    shot_count: int
    embedding_index: EmbeddingIndex = field(default_factory=EmbeddingIndex)
    """Populated before the first query if the selector or the order has `uses_encoder`."""


class DemoComponent:
    def __init__(self, context: DemoContext) -> None:
        self.prompt_builder = context.prompt_builder
        self.experiment = context.prompt_builder.experiment
        self.settings = context.prompt_builder.settings
        self.pool = context.pool
        self.shot_count = context.shot_count
        self.embedding_index = context.embedding_index
