"""The base class of the demo orders."""

from collections.abc import Callable, Sequence

from workbench.data.sample import Sample
from workbench.grading.logprobs import LabelLogprobs
from workbench.methods.demos.component import DemoComponent, ProbeScorer
from workbench.methods.protocol import RequestGenerator

SelectDemos = Callable[[int], list[int]]
"""Takes a count, and returns the pool indices of that many demos for the current query."""


class DemoOrder(DemoComponent):
    """The base class keeps the selector's order."""

    def sort_demos(self, pool_indices: list[int]) -> list[int]:
        """Override this method to reorder `pool_indices` independently of the query."""
        return pool_indices

    def list_candidates(self, query: Sample, select_demos: SelectDemos) -> Sequence[Sequence[int]]:
        """The demo lists to score for `query`. Override this if the order's registry entry has `is_per_query`."""
        return [self.sort_demos(select_demos(self.shot_count))]

    def choose_candidate(self, scores_by_candidate: Sequence[LabelLogprobs]) -> int:
        """The index of the demo list whose scores determine the prediction."""
        return 0

    def probe_model(self, pool_indices: list[int], score_probes: ProbeScorer) -> RequestGenerator[None]:
        """Called before the first query for an order with `probes_model`, and again after an engine error."""
        yield from ()
