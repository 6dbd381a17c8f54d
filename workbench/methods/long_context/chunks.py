"""Splits a document into chunks of whole pages with nearly equal token counts."""

from collections.abc import Sequence
from itertools import pairwise

from workbench.prompt.pages import Page

CHUNK_TOLERANCE = 0.1  # a last chunk below this fraction of `chunk_tokens` is merged into the previous one


def count_page_tokens(pages: Sequence[Page]) -> int:
    return sum(page.token_count for page in pages)


def split_into_chunks(pages: Sequence[Page], chunk_tokens: int) -> list[list[Page]]:
    chunks: list[list[Page]] = []
    last_chunk_tokens = 0
    for page in pages:
        if not chunks or last_chunk_tokens >= chunk_tokens:
            chunks.append([])
            last_chunk_tokens = 0
        chunks[-1].append(page)
        last_chunk_tokens += page.token_count
    if len(chunks) > 1 and last_chunk_tokens < CHUNK_TOLERANCE * chunk_tokens:
        last_chunk = chunks.pop()
        chunks[-1] += last_chunk
    has_changed = True
    while has_changed:
        has_changed = False
        for left_chunk, right_chunk in pairwise(chunks):
            has_changed |= _balance_chunks(left_chunk, right_chunk)
    return chunks


def _balance_chunks(left_chunk: list[Page], right_chunk: list[Page]) -> bool:
    """Move pages across the boundary while that reduces the difference in tokens. Return whether any page moved."""
    initial_page_count = len(left_chunk)
    token_difference = count_page_tokens(left_chunk) - count_page_tokens(right_chunk)
    while token_difference > left_chunk[-1].token_count:
        token_difference -= 2 * left_chunk[-1].token_count
        right_chunk.insert(0, left_chunk.pop())
    while -token_difference > right_chunk[0].token_count:
        token_difference += 2 * right_chunk[0].token_count
        left_chunk.append(right_chunk.pop(0))
    return len(left_chunk) != initial_page_count
