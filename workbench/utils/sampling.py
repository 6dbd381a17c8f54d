"""Seeded sampling. It calls only `Random.random`, the one method whose output is stable across Python versions."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from workbench.utils.hashing import compute_digest


def shuffle_items[T](items: Iterable[T], rng: random.Random) -> list[T]:
    return sorted(items, key=lambda _: rng.random())


def choose_item[T](items: Sequence[T], rng: random.Random) -> T:
    return items[int(rng.random() * len(items))]


def create_rng(*seed_parts: object) -> random.Random:
    """An independent generator for the JSON values `seed_parts`, so that no draw depends on earlier draws."""
    return random.Random(compute_digest(seed_parts))


def order_stratified(labels: Sequence[str], seed: int) -> list[int]:
    """All indices of `labels`, shuffled and interleaved by label, so that every prefix is balanced."""
    return list(_iter_stratified(labels, seed))


def _iter_stratified(labels: Sequence[str], seed: int) -> Iterator[int]:
    rng = random.Random(seed)
    indices_by_label = defaultdict(list)
    for index in shuffle_items(range(len(labels)), rng):
        indices_by_label[labels[index]].append(index)
    for round_indices in zip_longest(*indices_by_label.values()):
        yield from shuffle_items((index for index in round_indices if index is not None), rng)


def sample_holdout(labels: Sequence[str], count: int, seed: int) -> list[int]:
    """Up to `count` sorted indices, balanced over `labels`. At most half of each label's rows are selected."""
    remaining_quota = {label: row_count // 2 for label, row_count in Counter(labels).items()}
    selected_indices: list[int] = []
    for index in _iter_stratified(labels, seed):
        if len(selected_indices) == count:
            break
        if remaining_quota[labels[index]]:
            remaining_quota[labels[index]] -= 1
            selected_indices.append(index)
    return sorted(selected_indices)
