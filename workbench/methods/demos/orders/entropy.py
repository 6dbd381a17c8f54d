"""GlobalE and LocalE (Lu et al., 2022): the demo order with the least label bias on a set of probe samples."""

import math
import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import batched
from statistics import fmean

from workbench.config.schema import MIN_PROBE_ROWS
from workbench.data.sample import Sample
from workbench.grading.logprobs import LabelLogprobs, compute_entropy, compute_label_entropy, get_top_label
from workbench.methods.demos.component import DemoContext, ProbeScorer
from workbench.methods.demos.orders.base import DemoOrder
from workbench.methods.protocol import Purpose, RequestGenerator
from workbench.utils.sampling import create_rng, shuffle_items

MAX_PERMUTATIONS = 12
MAX_PROBE_SAMPLES = 24


class EntropyOrder(DemoOrder, ABC):
    def __init__(self, context: DemoContext) -> None:
        super().__init__(context)
        self._positions_by_index: dict[int, int] = {}

    @staticmethod
    @abstractmethod
    def compute_criterion(probe_scores: Sequence[LabelLogprobs]) -> float:
        """Score one demo order from its `probe_scores`. The order with the highest score is selected."""

    def sort_demos(self, pool_indices: list[int]) -> list[int]:
        """Sort `pool_indices` in the best probed order. Unprobed demos, which replace leaking ones, are sorted last."""
        positions = self._positions_by_index
        return sorted(pool_indices, key=lambda index: positions.get(index, len(positions)))

    def probe_model(self, pool_indices: list[int], score_probes: ProbeScorer) -> RequestGenerator[None]:
        rng = create_rng(self.settings.seed, "orders")
        permutations = sample_permutations(len(pool_indices), MAX_PERMUTATIONS, rng)
        if len(permutations) < 2:
            return
        orders = [[pool_indices[position] for position in permutation] for permutation in permutations]
        samples = shuffle_items(self._list_probe_samples(pool_indices), rng)[:MAX_PROBE_SAMPLES]
        scores = yield from score_probes([(sample, order) for order in orders for sample in samples], Purpose.ORDER)
        criteria = [self.compute_criterion(order_scores) for order_scores in batched(scores, len(samples), strict=True)]
        best_order = orders[criteria.index(max(criteria))]
        self._positions_by_index = {index: position for position, index in enumerate(best_order)}

    def _list_probe_samples(self, pool_indices: Sequence[int]) -> list[Sample]:
        """The samples that are not in `pool_indices`, plus queries if there are fewer than `MIN_PROBE_ROWS`.

        The paper generates its probe samples, but a chat model answers instead of continuing a list of examples.
        """
        demos = [self.pool.samples[index] for index in pool_indices]
        samples = [sample for sample in self.experiment.get_unpinned_samples(self.settings) if sample not in demos]
        if len(samples) < MIN_PROBE_ROWS:
            # A prompt search holds out the first half of the queries, so only the second half is used.
            queries = self.experiment.get_ordered_samples(self.settings)
            samples += queries[len(queries) // 2 :]
        return samples


class GlobalEntropyOrder(EntropyOrder):
    @staticmethod
    def compute_criterion(probe_scores: Sequence[LabelLogprobs]) -> float:
        """The entropy of the distribution of predicted labels."""
        prediction_counts = Counter(get_top_label(scores) for scores in probe_scores)
        return compute_entropy(count / len(probe_scores) for count in sorted(prediction_counts.values()))


class LocalEntropyOrder(EntropyOrder):
    @staticmethod
    def compute_criterion(probe_scores: Sequence[LabelLogprobs]) -> float:
        """The mean entropy of each probe's label distribution."""
        return fmean(compute_label_entropy(scores) for scores in probe_scores)


def sample_permutations(length: int, max_count: int, rng: random.Random) -> list[tuple[int, ...]]:
    """Distinct permutations of `range(length)`. The first is the identity."""
    count = min(max_count, math.factorial(min(length, max_count)))
    permutations = [tuple(range(length))]
    while len(permutations) < count:
        permutation = tuple(shuffle_items(range(length), rng))
        if permutation not in permutations:
            permutations.append(permutation)
    return permutations
