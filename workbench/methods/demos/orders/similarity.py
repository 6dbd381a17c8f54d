"""Orders by embedding similarity to the query."""

from collections.abc import Sequence

from workbench.data.sample import Sample
from workbench.methods.demos.orders.base import DemoOrder, SelectDemos


class SimilarFirstOrder(DemoOrder):
    def list_candidates(self, query: Sample, select_demos: SelectDemos) -> Sequence[Sequence[int]]:
        query_text = self.prompt_builder.get_retrieval_text(query)
        return [self.embedding_index.rank_by_similarity(query_text, select_demos(self.shot_count))]


class SimilarLastOrder(SimilarFirstOrder):
    def list_candidates(self, query: Sample, select_demos: SelectDemos) -> Sequence[Sequence[int]]:
        (ranked_indices,) = super().list_candidates(query, select_demos)
        return [ranked_indices[::-1]]
