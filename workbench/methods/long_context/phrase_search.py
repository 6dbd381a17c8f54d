"""Finds a phrase in a sequence of pages by whole words, ignoring case and punctuation."""

from bisect import bisect
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from workbench.grading.tokenization import tokenize_words


@lru_cache(maxsize=4096)
def normalize_phrase(text: str) -> str:
    """The words of `text` with a space before and after each, so that a substring match is a match of whole words."""
    return f" {' '.join(tokenize_words(text))} "


def find_page_spans(page_texts: tuple[str, ...], text: str) -> Iterator[range]:
    """For each occurrence of `text`, yield the indices of the pages that it spans."""
    joined_pages, end_offsets = _join_pages(page_texts)
    phrase = normalize_phrase(text)
    start = joined_pages.find(phrase)
    while start >= 0:
        last_character_offset = start + len(phrase) - 2  # excludes the trailing space of `phrase`
        yield range(bisect(end_offsets, start), bisect(end_offsets, last_character_offset) + 1)
        start = joined_pages.find(phrase, start + 1)


@lru_cache(maxsize=8)
def _join_pages(page_texts: tuple[str, ...]) -> tuple[str, list[int]]:
    """Return the pages as one normalized phrase, and the offset in it at which each page ends."""
    phrases = [normalize_phrase(text).removesuffix(" ") for text in page_texts]
    end_offsets = list(accumulate(len(phrase) for phrase in phrases))
    return "".join(phrases) + " ", end_offsets
