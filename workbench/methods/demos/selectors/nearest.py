"""Selectors that retrieve the samples most similar to the query."""

from collections.abc import Iterable
from functools import cached_property

from workbench.data.sample import Sample
from workbench.methods.bm25 import Bm25Index
from workbench.methods.demos.selectors.base import DemoSelector


class Bm25Selector(DemoSelector):
    @cached_property
    def bm25_index(self) -> Bm25Index:
        return Bm25Index([self.prompt_builder.get_retrieval_text(sample) for sample in self.pool.samples])

    def rank_for_query(self, query: Sample) -> Iterable[int]:
        return self.bm25_index.rank_documents(self.prompt_builder.get_retrieval_text(query))


class EmbeddingSelector(DemoSelector):
    """KATE (Liu et al., 2021), with a general sentence encoder or a trained retriever."""

    def rank_for_query(self, query: Sample) -> Iterable[int]:
        return self.embedding_index.rank_by_similarity(self.prompt_builder.get_retrieval_text(query))
