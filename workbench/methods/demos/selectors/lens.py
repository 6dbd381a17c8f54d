"""LENS (Li and Qiu, 2023): filter the demos by their individual gain, then beam-search for a diverse list of them."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from workbench.config.schema import MIN_PROBE_ROWS
from workbench.errors import InputError
from workbench.grading.logprobs import compute_log_softmax, get_top_label
from workbench.methods.demos.component import ProbeScorer
from workbench.methods.demos.selectors.base import DemoSelector
from workbench.methods.protocol import Purpose, RequestGenerator
from workbench.utils.arrays import FloatArray
from workbench.utils.sampling import choose_item, create_rng, shuffle_items

MIN_FILTERED_CANDIDATES = 16
MAX_SCORE_SAMPLES = 8
MAX_VALIDATION_SAMPLES = 24
BEAM_WIDTH = 2
SEARCH_ROUNDS = 3
SUBSTITUTIONS_PER_PARENT = 2
DIVERSITY_WEIGHT = 1.0

type DemoList = tuple[int, ...]
type Gains = Mapping[int, FloatArray]
"""For each candidate demo, the increase in the gold label's probability on each score sample."""


class ProbeResults(NamedTuple):
    """Each array has one row per demo list and one column per sample."""

    gold_probability: FloatArray
    is_correct: FloatArray


class LensSelector(DemoSelector):
    def probe_model(self, score_probes: ProbeScorer) -> RequestGenerator[None]:
        # The initial ranking is a random order, so its slices are random samples.
        indices = self.pool.exclude_queries(self.get_initial_ranking(self.pool))
        remaining_count = len(indices) - self.shot_count
        if remaining_count < MIN_PROBE_ROWS:
            raise InputError(
                f"With 'shots' = {self.shot_count}, selection '{self.settings.selection}' requires at least "
                f"{self.shot_count + MIN_PROBE_ROWS} demos that are not also queries, and there are {len(indices)}."
            )
        validation_end = min(MAX_VALIDATION_SAMPLES, remaining_count // 2)
        score_end = validation_end + min(MAX_SCORE_SAMPLES, remaining_count // 4)
        gains = yield from self._filter_candidates(indices[score_end:], indices[validation_end:score_end], score_probes)
        best_list = yield from self._search_demo_lists(gains, indices[:validation_end], score_probes)
        self.move_to_front(best_list)

    def _filter_candidates(
        self, candidates: Sequence[int], score_indices: Sequence[int], score_probes: ProbeScorer
    ) -> RequestGenerator[Gains]:
        """Halve `candidates` twice, each time scoring them on half of `score_indices`. The result is in rank order."""
        final_count = max(MIN_FILTERED_CANDIDATES, 2 * self.shot_count)
        gains = {candidate: np.empty(0) for candidate in candidates[: 4 * final_count]}
        middle_index = len(score_indices) // 2
        stages = [(score_indices[:middle_index], 2 * final_count), (score_indices[middle_index:], final_count)]
        for sample_indices, keep_count in stages:
            demo_lists: list[DemoList] = [(), *((candidate,) for candidate in gains)]
            results = yield from self._evaluate_demo_lists(demo_lists, sample_indices, score_probes)
            zero_shot_probability = results.gold_probability[0]
            for candidate, probability in zip(gains, results.gold_probability[1:], strict=True):
                gains[candidate] = np.append(gains[candidate], probability - zero_shot_probability)
            gains = {candidate: gains[candidate] for candidate in self._rank_candidates(gains)[:keep_count]}
        return gains

    def _rank_candidates(self, gains: Gains) -> list[int]:
        """Rank the keys of `gains` by total gain, round-robin over the labels, as in the authors' implementation.

        A single demo biases the model towards its label, so a ranking by gain alone could keep only one label.
        """
        candidates_by_label = defaultdict(list)
        for candidate in sorted(gains, key=lambda candidate: -gains[candidate].sum()):
            candidates_by_label[self.pool.get_stratum(candidate)].append(candidate)
        rounds = zip_longest(*candidates_by_label.values())
        return [candidate for candidates in rounds for candidate in candidates if candidate is not None]

    def _search_demo_lists(
        self, gains: Gains, validation_indices: Sequence[int], score_probes: ProbeScorer
    ) -> RequestGenerator[DemoList]:
        """Beam search by validation accuracy. The mean gold probability breaks ties."""
        rng = create_rng(self.settings.seed, "lens")
        beam = [tuple(gains)[: self.shot_count], tuple(shuffle_items(gains, rng)[: self.shot_count])]
        scores: dict[DemoList, tuple[float, float]] = {}
        for round_index in range(SEARCH_ROUNDS + 1):
            demo_lists = beam
            if round_index > 0:
                demo_lists = [child for parent in beam for child in _mutate_demo_list(parent, gains, rng)]
            new_lists = [demo_list for demo_list in dict.fromkeys(demo_lists) if demo_list not in scores]
            if new_lists:
                results = yield from self._evaluate_demo_lists(new_lists, validation_indices, score_probes)
                new_scores = zip(results.is_correct.mean(1), results.gold_probability.mean(1), strict=True)
                scores.update(zip(new_lists, new_scores, strict=True))
            beam = sorted(scores, key=scores.__getitem__, reverse=True)[:BEAM_WIDTH]
        return beam[0]

    def _evaluate_demo_lists(
        self, demo_lists: Sequence[DemoList], sample_indices: Sequence[int], score_probes: ProbeScorer
    ) -> RequestGenerator[ProbeResults]:
        probes = [(self.pool.samples[index], demo_list) for demo_list in demo_lists for index in sample_indices]
        scores_by_probe = yield from score_probes(probes, Purpose.SELECTION)
        outcomes = []
        for (sample, _), scores in zip(probes, scores_by_probe, strict=True):
            gold = self.prompt_builder.get_gold(sample)
            logprobs = compute_log_softmax(scores)
            outcomes.append((sum(math.exp(logprobs[label]) for label in gold), get_top_label(scores) in gold))
        return ProbeResults(*np.array(outcomes, float).T.reshape(2, len(demo_lists), len(sample_indices)))


def compute_substitution_score(candidate: int, other_demos: Sequence[int], gains: Gains) -> float:
    """The candidate's InfoScore, minus the cosine similarity of its gains to those of each of `other_demos`."""
    redundancy = sum(_compute_cosine(gains[candidate], gains[demo]) for demo in other_demos)
    return float(gains[candidate].sum() - DIVERSITY_WEIGHT * redundancy)


def _compute_cosine(first_vector: FloatArray, second_vector: FloatArray) -> float:
    norm_product = float(np.linalg.norm(first_vector) * np.linalg.norm(second_vector))
    cosine: float = first_vector @ second_vector / max(norm_product, 1e-12)
    return cosine


def _mutate_demo_list(parent: DemoList, gains: Gains, rng: random.Random) -> list[DemoList]:
    """Return one shuffled copy of `parent`, and copies in which one demo is replaced."""
    children = [tuple(shuffle_items(parent, rng))]
    unused_candidates = [candidate for candidate in gains if candidate not in parent]
    if not unused_candidates:
        return children
    for _ in range(SUBSTITUTIONS_PER_PARENT):
        removed_demo = choose_item(parent, rng)
        other_demos = [demo for demo in parent if demo != removed_demo]
        scores = {
            candidate: compute_substitution_score(candidate, other_demos, gains) for candidate in unused_candidates
        }
        substitute = max(scores, key=scores.__getitem__)
        children.append(tuple(substitute if demo == removed_demo else demo for demo in parent))
    return children
