"""Z-ICL (Lyu et al., 2023): the sentences adjacent to the query's nearest neighbours, with random labels."""

from collections.abc import Iterable, Sequence

from workbench.config.schema import Settings
from workbench.data.input_template import get_template_columns
from workbench.data.sample import Sample
from workbench.data.targets import normalize_label
from workbench.experiment.experiment import Experiment
from workbench.methods.demos import corpus
from workbench.methods.demos.selectors.nearest import EmbeddingSelector
from workbench.methods.prompt_builder import FewShotExample
from workbench.utils.sampling import choose_item, create_rng


class ZIclSelector(EmbeddingSelector):
    @staticmethod
    def load_samples(experiment: Experiment, settings: Settings) -> Sequence[Sample]:
        if not settings.demos.corpus:
            return experiment.get_demo_samples(settings)
        (column,) = get_template_columns(settings.task.input)
        sentences = corpus.split_sentences(experiment.load_document(settings.demos.corpus))
        return [Sample(settings.task, {column: sentence}) for sentence in sentences]

    def rank_for_query(self, query: Sample) -> Iterable[int]:
        ranking = super().rank_for_query(query)
        # Adjacent sentences of a corpus are related, but adjacent rows of a demo table are not.
        return get_adjacent_sentences(ranking, len(self.pool.samples)) if self.settings.demos.corpus else ranking

    def build_example(self, pool_index: int) -> FewShotExample:
        label = choose_item(self.prompt_builder.task_labels, create_rng(self.settings.seed, "label", pool_index))
        return FewShotExample(pool_index, self.pool.samples[pool_index], self._get_synonym(label))

    def _get_synonym(self, label: str) -> str:
        for name, synonym in self.settings.demos.synonyms.items():
            if normalize_label(name) == normalize_label(label):
                return synonym
        return label


def get_adjacent_sentences(ranking: Iterable[int], sentence_count: int) -> list[int]:
    """Replace each index in `ranking` by its predecessor, so that the model cannot copy the label of a near-duplicate.

    Index 0 has no predecessor, and is replaced by 1.
    """
    adjacent_indices = (index - 1 if index > 0 else min(1, sentence_count - 1) for index in ranking)
    return list(dict.fromkeys(adjacent_indices))
