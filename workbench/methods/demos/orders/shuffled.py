"""A seeded random order."""

from workbench.methods.demos.orders.base import DemoOrder
from workbench.utils.sampling import create_rng


class ShuffledOrder(DemoOrder):
    def sort_demos(self, pool_indices: list[int]) -> list[int]:
        """Each demo's sort key is independent of the others, so replacing one demo does not reorder them."""
        return sorted(pool_indices, key=lambda index: create_rng(self.settings.seed, "order", index).random())
