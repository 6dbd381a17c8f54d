"""The pool of candidate demos, and the leakage filter that excludes a query from its own demos."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from workbench.config.schema import Settings
from workbench.data.sample import Sample
from workbench.data.targets import normalize_label
from workbench.experiment.experiment import Experiment
from workbench.experiment.query_keys import QueryKey, get_leakage_keys


class DemoPool:
    def __init__(self, experiment: Experiment, settings: Settings, samples: Sequence[Sample] | None = None) -> None:
        self.experiment = experiment
        self.settings = settings
        self.samples = experiment.get_demo_samples(settings) if samples is None else samples
        self.indices = range(len(self.samples))
        self._leakage_keys_by_index: dict[int, set[QueryKey]] = {}

    def get_stratum(self, index: int) -> str:
        """The sample's normalized gold label. Empty if it has none, or if the task has no candidate answers."""
        gold = self.samples[index].gold if self.settings.task.kind_spec.has_candidates else []
        return normalize_label(gold[0]) if gold else ""

    def leaks_query(self, query: Sample) -> bool:
        return not self._all_leakage_keys.isdisjoint(get_leakage_keys(query))

    def filter_leaks(self, queries: Iterable[Sample], indices: Iterable[int]) -> Iterator[int]:
        """Lazily drop the `indices` whose sample contains the question or a gold passage of any of `queries`."""
        query_keys = {key for query in queries for key in get_leakage_keys(query)}
        return (index for index in indices if query_keys.isdisjoint(self._get_leakage_keys(index)))

    def exclude_queries(self, indices: Iterable[int]) -> list[int]:
        """Drop the `indices` that leak any query of the experiment."""
        return list(self.filter_leaks(self.experiment.get_ordered_samples(self.settings), indices))

    def _get_leakage_keys(self, index: int) -> set[QueryKey]:
        if index not in self._leakage_keys_by_index:
            self._leakage_keys_by_index[index] = get_leakage_keys(self.samples[index])
        return self._leakage_keys_by_index[index]

    @cached_property
    def _all_leakage_keys(self) -> set[QueryKey]:
        return {key for index in self.indices for key in self._get_leakage_keys(index)}
