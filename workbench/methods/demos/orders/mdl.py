"""Self-adaptive ICL (Wu et al., 2023): for each query, the demo list with the lowest label entropy."""

import random
from collections.abc import Sequence

from workbench.data.sample import Sample
from workbench.grading.logprobs import LabelLogprobs, compute_label_entropy
from workbench.methods.demos.orders.base import DemoOrder, SelectDemos
from workbench.utils.sampling import create_rng, shuffle_items

CANDIDATE_COUNT = 5
NEIGHBOURS_PER_SHOT = 4


class MdlOrder(DemoOrder):
    def list_candidates(self, query: Sample, select_demos: SelectDemos) -> Sequence[Sequence[int]]:
        selected_indices = select_demos(self.shot_count)
        neighbour_indices = selected_indices
        if self.settings.selects_per_query:
            neighbour_indices = select_demos(NEIGHBOURS_PER_SHOT * self.shot_count)
        # The seed omits the query, so queries with the same demos have the same orders and share cached prefixes.
        return sample_candidate_lists(
            selected_indices, neighbour_indices, create_rng(self.settings.seed, neighbour_indices)
        )

    def choose_candidate(self, scores_by_candidate: Sequence[LabelLogprobs]) -> int:
        return find_lowest_entropy(scores_by_candidate)


def sample_candidate_lists(
    selected_indices: Sequence[int], neighbour_indices: Sequence[int], rng: random.Random
) -> list[tuple[int, ...]]:
    """Return `selected_indices`, and distinct random lists of the same length from `neighbour_indices`."""
    candidates = [tuple(selected_indices)]
    for _ in range(CANDIDATE_COUNT - 1):
        candidates.append(tuple(shuffle_items(neighbour_indices, rng)[: len(selected_indices)]))
    return list(dict.fromkeys(candidates))


def find_lowest_entropy(scores_by_candidate: Sequence[LabelLogprobs]) -> int:
    """The index of the candidate whose label has the shortest expected code length."""
    if len(scores_by_candidate) == 1:
        return 0
    entropies = [compute_label_entropy(scores) for scores in scores_by_candidate]
    return entropies.index(min(entropies))
