"""Direct scoring: one request scores every label as a continuation of the query."""

from collections.abc import Sequence

from workbench.data.sample import Sample
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder
from workbench.methods.protocol import PromptRequest


def build_direct_requests(
    prompt_builder: PromptBuilder, query: Sample, examples: Sequence[FewShotExample], labels: Sequence[str]
) -> list[PromptRequest]:
    """`labels` is unused: no label is part of the prompt, and `build_request` decides whether to score or generate."""
    return [prompt_builder.build_request(query, examples)]
