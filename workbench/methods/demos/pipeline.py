"""An arm's demos for each query: selected, then ordered, then ablated."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from workbench.data.sample import Sample
from workbench.grading.logprobs import LabelLogprobs
from workbench.methods.demos.ablation import DemoAblation
from workbench.methods.demos.component import DemoContext, Probe
from workbench.methods.demos.orders.base import DemoOrder
from workbench.methods.demos.pool import DemoPool
from workbench.methods.demos.selectors.base import DemoSelector
from workbench.methods.labels.scorer import LabelScorer
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder
from workbench.methods.protocol import EmbeddingGenerator, Purpose, RequestGenerator


def rank_demo_pool(pool: DemoPool) -> list[int]:
    """The ranking of the configured selector before it uses a query, an encoder or the model."""
    selector_class: type[DemoSelector] = pool.settings.selector_spec.load_implementation()
    return selector_class.get_initial_ranking(pool)


class DemoPipeline:
    def __init__(self, prompt_builder: PromptBuilder, scorer: LabelScorer) -> None:
        settings = prompt_builder.settings
        experiment = prompt_builder.experiment
        selector_class: type[DemoSelector] = settings.selector_spec.load_implementation()
        pool = DemoPool(experiment, settings, selector_class.load_samples(experiment, settings))
        self.shot_count = settings.requested_shot_count if settings.shows_demos and pool.samples else 0
        self._settings = settings
        self._scorer = scorer
        self._context = DemoContext(prompt_builder, pool, self.shot_count)
        self._selector = selector_class(self._context)
        self._order: DemoOrder = settings.order_spec.load_implementation()(self._context)
        self._ablation: DemoAblation = settings.ablation_spec.load_implementation()(self._context)

    @property
    def is_fixed(self) -> bool:
        specs = (self._settings.selector_spec, self._settings.order_spec, self._settings.ablation_spec)
        return not self.shot_count or not any(spec.is_per_query for spec in specs)

    def embed_texts(self, queries: Sequence[Sample]) -> EmbeddingGenerator[None]:
        settings = self._settings
        if not self.shot_count or not settings.uses_encoder:
            return
        prompt_builder = self._context.prompt_builder
        # The retriever at `retriever_path` was trained on demo texts that include the gold answer.
        get_demo_text = (
            prompt_builder.get_retrieval_text_with_gold
            if settings.retriever_path
            else prompt_builder.get_retrieval_text
        )
        pool_texts = [get_demo_text(sample) for sample in self._context.pool.samples]
        query_texts = []
        if any(spec.uses_encoder and spec.is_per_query for spec in (settings.selector_spec, settings.order_spec)):
            query_texts = [prompt_builder.get_retrieval_text(query) for query in queries]
        yield from self._context.embedding_index.embed_texts(pool_texts, query_texts)
        self._selector.process_embeddings()

    def probe_model(self) -> RequestGenerator[None]:
        if not self.shot_count:
            return
        yield from self._selector.probe_model(self._score_probes)
        if self._settings.order_spec.probes_model:
            yield from self._order.probe_model(self._select_fixed_demos(), self._score_probes)

    def get_fixed_indices(self) -> list[int]:
        """The pool indices of the demos that all queries share. Requires `is_fixed`."""
        return self._order.sort_demos(self._select_fixed_demos()) if self.shot_count else []

    def build_fixed_examples(self, pool_indices: Sequence[int]) -> list[FewShotExample]:
        return self._ablation.ablate_examples([self._selector.build_example(index) for index in pool_indices])

    def get_candidate_examples(self, query: Sample) -> list[list[FewShotExample]]:
        if not self.shot_count:
            return [[]]
        candidates = self._order.list_candidates(query, partial(self._select_demos, query))
        return [self._build_examples(query, pool_indices) for pool_indices in candidates]

    def choose_candidate(self, scores_by_candidate: Sequence[LabelLogprobs]) -> int:
        return self._order.choose_candidate(scores_by_candidate)

    def would_leak_query(self, query: Sample) -> bool:
        """Whether the leakage filter removed one of the top-ranked demos for `query`."""
        pool = self._context.pool
        if not self.shot_count:
            return False
        if self._settings.selects_per_query and not pool.leaks_query(query):
            return False  # avoids ranking the pool a second time
        top_indices = list(islice(self._selector.rank_for_query(query), self.shot_count))
        return list(pool.filter_leaks([query], top_indices)) != top_indices

    def _select_fixed_demos(self) -> list[int]:
        ranking = self._selector.ranking
        return self._apply_leave_out(ranking[: self.shot_count], ranking)

    def _select_demos(self, query: Sample, count: int) -> list[int]:
        pool_indices = self._selector.select_demos(query, count)
        if not self._settings.selects_per_query:
            # `leave_out` is a position in the unfiltered `ranking`, so the leakage filter does not shift it.
            return self._apply_leave_out(pool_indices, self._selector.ranking)
        reversed_indices = pool_indices[::-1]
        return self._apply_leave_out(reversed_indices, reversed_indices[-self.shot_count :])

    def _apply_leave_out(self, pool_indices: list[int], numbered_indices: list[int]) -> list[int]:
        """Remove the demo at the 1-based position `leave_out` of `numbered_indices`."""
        position = self._settings.leave_out
        if not 1 <= position <= len(numbered_indices):
            return pool_indices
        return [index for index in pool_indices if index != numbered_indices[position - 1]]

    def _build_examples(self, query: Sample, pool_indices: Sequence[int]) -> list[FewShotExample]:
        examples = [self._selector.build_example(index) for index in pool_indices]
        return self._ablation.ablate_for_query(examples, query) if examples else []

    def _score_probes(self, probes: Sequence[Probe], purpose: Purpose) -> RequestGenerator[list[LabelLogprobs]]:
        cases = [(sample, self._build_examples(sample, pool_indices)) for sample, pool_indices in probes]
        return self._scorer.score_cases(cases, purpose)
