"""Builds a document of `length` tokens with the gold passages at the relative position `depth`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from workbench.errors import InputError


class Passage(NamedTuple):
    page_texts: tuple[str, ...]
    token_count: int
    is_gold: bool = False


def arrange_passages(
    gold_passages: Sequence[Passage], distractors: Iterable[Passage], length: int, depth: float
) -> list[Passage]:
    """Use the same `distractors` in the same order at every `depth`. Several `gold_passages` are evenly spaced."""
    passages = _take_distractors(iter(distractors), length - _count_tokens(gold_passages), length)
    boundary_offsets = list(accumulate((passage.token_count for passage in passages), initial=0))
    # Inserting from the end keeps the earlier boundaries valid.
    for gold_index in reversed(range(len(gold_passages))):
        target_offset = boundary_offsets[-1] * (gold_index + depth) / len(gold_passages)
        distances = [abs(offset - target_offset) for offset in boundary_offsets]
        passages.insert(distances.index(min(distances)), gold_passages[gold_index])
    return passages


def arrange_passages_as_published(
    gold_passages: Sequence[Passage], distractors: Iterable[Passage], length: int, depth: float
) -> list[Passage]:
    """Follow the R&R study: a single gold passage is never first, and at depth 1 it follows one extra distractor."""
    if len(gold_passages) == 1:
        target_offsets = [max(1, round(depth * length))]
    else:
        spacing = length // len(gold_passages)
        target_offsets = [spacing * index for index in range(len(gold_passages))]
    remaining_distractors = iter(distractors)
    passages: list[Passage] = []
    for target_offset, gold_passage in zip(target_offsets, gold_passages, strict=True):
        passages += _take_distractors(remaining_distractors, target_offset - _count_tokens(passages), length)
        passages.append(gold_passage)
    return passages + _take_distractors(remaining_distractors, length - _count_tokens(passages), length)


DEPTH_RULES = {"fixed": arrange_passages, "paper": arrange_passages_as_published}


def _count_tokens(passages: Iterable[Passage]) -> int:
    return sum(passage.token_count for passage in passages)


def _take_distractors(distractors: Iterator[Passage], missing_token_count: int, length: int) -> list[Passage]:
    """Consume `distractors` until `missing_token_count` is reached. `length` is used only in the error message."""
    passages = []
    while missing_token_count > 0:
        passage = next(distractors, None)
        if passage is None:
            raise InputError(
                f"Too few distractors for 'length' = {length:,}: {missing_token_count:,} more tokens are required. "
                "Add passages to 'documents.files', or decrease 'length'."
            )
        passages.append(passage)
        missing_token_count -= passage.token_count
    return passages
