"""Selectors that depend only on the pool and the seed."""

import random

from workbench.methods.demos.pool import DemoPool
from workbench.methods.demos.selectors.base import DemoSelector
from workbench.utils.sampling import shuffle_items


class BalancedSelector(DemoSelector):
    """Uses the default ranking, which takes one random sample per label in each round."""


class RandomSelector(DemoSelector):
    @staticmethod
    def rank_pool(pool: DemoPool) -> list[int]:
        return shuffle_items(pool.indices, random.Random(pool.settings.seed))


class ListedSelector(DemoSelector):
    @staticmethod
    def rank_pool(pool: DemoPool) -> list[int]:
        return list(pool.indices)
