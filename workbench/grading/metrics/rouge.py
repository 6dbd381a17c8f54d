"""ROUGE-1, ROUGE-2 and ROUGE-L F-scores over words, in any script."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from rapidfuzz.distance import Indel

from workbench.grading.metrics.base import Answer


def compute_rouge_1(answer: Answer, reference: Answer) -> float:
    return compute_overlap_f1(answer.tokens, reference.tokens)


def compute_rouge_2(answer: Answer, reference: Answer) -> float:
    return compute_overlap_f1(_get_bigrams(answer.tokens), _get_bigrams(reference.tokens))


def compute_rouge_l(answer: Answer, reference: Answer) -> float:
    # This similarity is twice the length of the longest common subsequence, divided by the sum of both lengths.
    return Indel.normalized_similarity(answer.tokens, reference.tokens)


def compute_overlap_f1(first_tokens: Sequence[object], second_tokens: Sequence[object]) -> float:
    overlap_count = (Counter(first_tokens) & Counter(second_tokens)).total()
    return 2 * overlap_count / max(1, len(first_tokens) + len(second_tokens))


def _get_bigrams(tokens: list[str]) -> Sequence[object]:
    """If `tokens` has one item, that item counts as one bigram, so that identical one-token texts score 1."""
    return [*pairwise(tokens)] or tokens
