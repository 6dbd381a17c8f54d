"""A retrieval's recall of gold pages, and the recall of random and BM25 baselines with the same page count."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from workbench.methods.bm25 import Bm25Index
from workbench.prompt.pages import Page


def compute_recall_measures(
    pages: Sequence[Page], retrieved_pages: Sequence[Page], question: str, max_page_count: int
) -> dict[str, float]:
    """If `retrieved_pages` is empty, the two baselines retrieve `max_page_count` pages."""
    gold_count = _count_gold_pages(pages)
    if not gold_count:
        return {}
    page_count = len(retrieved_pages) or min(max_page_count, len(pages))
    bm25_index = _build_bm25_index(tuple(page.text for page in pages))
    bm25_pages = [pages[index] for index in bm25_index.rank_documents(question)[:page_count]]
    return {
        "recall": _count_gold_pages(retrieved_pages) / gold_count,
        "recall_by_chance": page_count / len(pages),
        "recall_by_bm25": _count_gold_pages(bm25_pages) / gold_count,
    }


def _count_gold_pages(pages: Iterable[Page]) -> int:
    return sum(1 for page in pages if page.is_gold)


@lru_cache(maxsize=4)
def _build_bm25_index(page_texts: tuple[str, ...]) -> Bm25Index:
    return Bm25Index(page_texts)
