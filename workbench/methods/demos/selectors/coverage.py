"""Word coverage (Levy, Bogin and Berant, 2023): demos that together contain the words of the query."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from workbench.data.sample import Sample
from workbench.grading.tokenization import tokenize_words
from workbench.methods.demos.selectors.nearest import Bm25Selector


class CoverageSelector(Bm25Selector):
    @cached_property
    def _coverage_index(self) -> CoverageIndex:
        return CoverageIndex(self.bm25_index.document_tokens)

    def select_demos(self, query: Sample, count: int) -> list[int]:
        ranking = list(self.pool.filter_leaks([query], self.rank_for_query(query)))
        query_words = tokenize_words(self.prompt_builder.get_retrieval_text(query))
        return self._coverage_index.select_cover(query_words, ranking, count)


class CoverageIndex:
    def __init__(self, words_by_sample: Sequence[Iterable[str]]) -> None:
        self._word_sets = [set(words) for words in words_by_sample]
        self._postings: dict[str, list[int]] = defaultdict(list)
        for index, words in enumerate(self._word_sets):
            for word in words:
                self._postings[word].append(index)

    def select_cover(self, query_words: Iterable[str], ranking: Sequence[int], count: int) -> list[int]:
        """Select `count` indices from `ranking`, and return them in its order.

        The rarest uncovered word is covered first, whereas the paper selects a random word.
        """
        ranks = {index: rank for rank, index in enumerate(ranking)}
        known_words = set(query_words) & self._postings.keys()
        words_by_rarity = sorted(known_words, key=lambda word: (len(self._postings[word]), word))
        selected_indices: list[int] = []
        while len(selected_indices) < min(count, len(ranks)):
            covered_words: set[str] = set()
            for word in words_by_rarity:
                if word in covered_words or len(selected_indices) >= count:
                    continue
                candidates = [
                    index for index in self._postings[word] if index in ranks and index not in selected_indices
                ]
                if candidates:
                    best_index = min(candidates, key=ranks.__getitem__)
                    selected_indices.append(best_index)
                    covered_words |= self._word_sets[best_index]
            if not covered_words:
                selected_indices.append(next(index for index in ranking if index not in selected_indices))
        return sorted(selected_indices, key=ranks.__getitem__)
