"""The base class of the demo selectors."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from workbench.config.schema import Settings
from workbench.data.sample import Sample
from workbench.experiment.experiment import Experiment
from workbench.methods.demos.component import DemoComponent, ProbeScorer
from workbench.methods.demos.pool import DemoPool
from workbench.methods.prompt_builder import FewShotExample
from workbench.methods.protocol import RequestGenerator
from workbench.utils.sampling import order_stratified


class DemoSelector(DemoComponent):
    """Ranks the pool, best first. The demos are the top-ranked samples that do not leak the query.

    To add a selector, subclass this and add an entry to `config.method_specs.SELECTORS`. Override `rank_pool` for one
    ranking that all queries share, or `rank_for_query` if the entry has `is_per_query`.
    """

    @staticmethod
    def load_samples(experiment: Experiment, settings: Settings) -> Sequence[Sample]:
        return experiment.get_demo_samples(settings)

    @staticmethod
    def rank_pool(pool: DemoPool) -> list[int]:
        """By default, a seeded order that is balanced over the labels."""
        return order_stratified([pool.get_stratum(index) for index in pool.indices], pool.settings.seed)

    @classmethod
    def get_initial_ranking(cls, pool: DemoPool) -> list[int]:
        """The file order if `demos.pinned` is set or `shots` covers the whole `pool`. Otherwise, `rank_pool`."""
        settings = pool.settings
        if settings.demos.pinned is not None or settings.requested_shot_count >= len(pool.samples):
            return list(pool.indices)
        return cls.rank_pool(pool)

    @cached_property
    def ranking(self) -> list[int]:
        """The ranking that all queries share. The samples after the first `shot_count` replace leaking demos."""
        return self.get_initial_ranking(self.pool)

    def move_to_front(self, pool_indices: Iterable[int]) -> None:
        """Set `ranking` to `pool_indices`, followed by the rest of the initial ranking."""
        self.ranking = list(dict.fromkeys([*pool_indices, *self.get_initial_ranking(self.pool)]))

    def rank_for_query(self, query: Sample) -> Iterable[int]:
        return self.ranking

    def select_demos(self, query: Sample, count: int) -> list[int]:
        return list(islice(self.pool.filter_leaks([query], self.rank_for_query(query)), count))

    def build_example(self, pool_index: int) -> FewShotExample:
        sample = self.pool.samples[pool_index]
        return FewShotExample(pool_index, sample, self.prompt_builder.get_gold(sample)[0])

    def process_embeddings(self) -> None:
        """Called when `embedding_index` has been populated."""

    def probe_model(self, score_probes: ProbeScorer) -> RequestGenerator[None]:
        """Called before the first query, and again after an engine error."""
        yield from ()
