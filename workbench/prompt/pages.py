"""Splitting a document into numbered pages."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex
lazy from markdown_it import MarkdownIt

from workbench.data.documents import Document

CountTokens = Callable[[str], int]

CLOSING_PUNCTUATION_REGEX = r"""["'”’)\]」』）]*"""
ABBREVIATION_REGEX = r"\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|No|Fig|vs|e\.g|i\.e)"
SENTENCE_END_PATTERN = regex.compile(
    rf"(?:(?<!{ABBREVIATION_REGEX}|^\d+)\.|[!?]){CLOSING_PUNCTUATION_REGEX}\s+(?=[^\p{{Ll}}\s])|[。！？।؟]+{CLOSING_PUNCTUATION_REGEX}",
    regex.M,
)
# In Chinese and Japanese text, a paragraph ends without a blank line.
PARAGRAPH_END_PATTERN = regex.compile(rf"\n\s*\n|[。！？]{CLOSING_PUNCTUATION_REGEX}\n(?!\s*\n)")
LINE_AFTER_SENTENCE_PATTERN = regex.compile(rf"[.!?。！？]{CLOSING_PUNCTUATION_REGEX}\s*\n")
WORD_END_PATTERN = regex.compile(r"\s+|[，、；]")
HEADING_PATTERN = regex.compile(r"#{1,6} [^\n]*")


class TokenCounter(NamedTuple):
    """A model's token-counting function and prompt limits."""

    count_tokens: CountTokens
    context_length: int | None = None
    supports_prefill: bool = True
    """Whether the model's reply can be forced to start with given text."""


APPROXIMATE_TOKEN_COUNTER = TokenCounter(lambda text: len(text.encode()) // 4 + 1)
"""The fallback when no tokenizer is loaded."""


class Page(NamedTuple):
    number: int
    text: str
    token_count: int
    """The token count of `text` plus that of the page's `<PAGE>` tags."""
    is_gold: bool = False


class DocumentLayout(NamedTuple):
    """The structure of a document: the token count of each page. The other fields contain page numbers."""

    page_token_counts: tuple[int, ...]
    gold_pages: tuple[int, ...]
    reminder_pages: tuple[int, ...] = ()
    """The page that each reminder follows; 0 is before the first page."""
    retrieved_pages: tuple[int, ...] = ()


@lru_cache(maxsize=64)
def split_into_pages(document: Document, unit: str, max_tokens: int, count_tokens: CountTokens) -> tuple[str, ...]:
    units = document if isinstance(document, tuple) else _split_into_units(document.replace("\r\n", "\n"), unit)
    return tuple(page for text in units for page in split_long_page(text, max_tokens, count_tokens))


def split_long_page(text: str, max_tokens: int, count_tokens: CountTokens) -> Iterator[str]:
    """Split `text` into segments of similar size and at most `max_tokens`, between sentences or else between words."""
    if not (text := text.strip()):
        return
    if len(text) == 1 or (token_count := count_tokens(text)) <= max_tokens:
        yield text
        return
    segment_count = math.ceil(1.15 * token_count / max_tokens)
    boundaries = (
        _find_boundaries(SENTENCE_END_PATTERN, text)
        or _find_boundaries(WORD_END_PATTERN, text)
        or list(range(1, len(text)))
    )
    split_offsets = set()
    for segment_index in range(1, segment_count):
        target_offset = len(text) * segment_index / segment_count
        next_index = bisect(boundaries, target_offset)
        adjacent_offsets = boundaries[max(0, next_index - 1) : next_index + 1]
        split_offsets.add(min(adjacent_offsets, key=lambda offset: abs(offset - target_offset)))
    for segment in _split_at_offsets(text, sorted(split_offsets)):
        yield from split_long_page(segment, max_tokens, count_tokens)


def _split_into_units(text: str, unit: str) -> list[str]:
    if unit == "section":
        line_offsets = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
        tokens = MarkdownIt().disable("inline").parse(text.replace("\r", " "))
        offsets = [line_offsets[token.map[0]] for token in tokens if token.type == "heading_open" and token.map]
    else:
        # Pasted text often separates paragraphs with a single line break.
        offsets = _find_boundaries(PARAGRAPH_END_PATTERN, text.rstrip()) or _find_boundaries(
            LINE_AFTER_SENTENCE_PATTERN, text
        )
    units = _split_at_offsets(text, offsets)
    if unit == "sentence":
        units = [
            sentence
            for paragraph in units
            for sentence in _split_at_offsets(paragraph, _find_boundaries(SENTENCE_END_PATTERN, paragraph))
        ]
    return _attach_headings(units)


def _attach_headings(units: list[str]) -> list[str]:
    """Prepend each heading to the next unit, so that no page consists of a heading only."""
    merged_units: list[str] = []
    headings = ""
    for segment in units:
        if HEADING_PATTERN.fullmatch(segment.strip()):
            headings += segment
        else:
            merged_units.append(headings + segment)
            headings = ""
    return [*merged_units, headings]


def _find_boundaries(pattern: regex.Pattern[str], text: str) -> list[int]:
    return [match.end() for match in pattern.finditer(text) if match.end() < len(text)]


def _split_at_offsets(text: str, split_offsets: list[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise([0, *split_offsets, len(text)])]
