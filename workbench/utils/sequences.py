"""Shared prefixes of sequences."""

from collections.abc import Iterable, Sequence
from itertools import compress, count, pairwise
from operator import ne


def get_common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    # The iterators compare in C, which matters for prompts of many thousand tokens.
    mismatch_indices = compress(count(), map(ne, first, second, strict=False))
    return next(mismatch_indices, min(len(first), len(second)))


def count_distinct_prefixes(sequences: Iterable[tuple[int, ...]]) -> int:
    """The number of distinct non-empty prefixes, which equals the number of tokens in a trie of `sequences`."""
    adjacent_pairs = pairwise([(), *sorted(sequences)])
    return sum(
        len(current_sequence) - get_common_prefix_length(previous_sequence, current_sequence)
        for previous_sequence, current_sequence in adjacent_pairs
    )
