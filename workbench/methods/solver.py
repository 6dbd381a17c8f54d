"""The runner's interface to the methods of one arm."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from workbench.config.schema import Settings
from workbench.data.sample import Sample
from workbench.experiment.experiment import Experiment
from workbench.grading.grader import Grader
from workbench.methods.demos.pipeline import DemoPipeline
from workbench.methods.labels.calibration import Calibrator
from workbench.methods.labels.scorer import LabelScorer
from workbench.methods.long_context.recall import compute_recall_measures
from workbench.methods.long_context.retrieval import PROMPT_OVERHEAD_TOKENS, InContextRetrieval
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder, build_document_layout
from workbench.methods.protocol import (
    EmbeddingGenerator,
    PromptRequest,
    RequestGenerator,
    SolverGenerator,
    SolverResult,
)
from workbench.prompt.pages import DocumentLayout, Page, TokenCounter

MESSAGE_OVERHEAD_TOKENS = 8


class ArmSolver:
    """Run `embed_texts` and then `run_preparation` to completion, then `solve_query` for each query.

    A caller that only needs a query's first requests can skip both if `needs_preparation` is false.
    """

    def __init__(self, experiment: Experiment, settings: Settings, token_counter: TokenCounter) -> None:
        self.experiment = experiment
        self.token_counter = token_counter
        self._prompt_builder = PromptBuilder(experiment, settings, token_counter)
        self.settings = self._prompt_builder.settings
        self._scorer = LabelScorer(self._prompt_builder)
        self._demo_pipeline = DemoPipeline(self._prompt_builder, self._scorer)
        self._calibrator: Calibrator = self.settings.calibration_spec.load_implementation()(self._scorer)

    @property
    def needs_preparation(self) -> bool:
        """Whether the demos depend on embeddings or on probing the model."""
        return self.shot_count > 0 and (self.settings.uses_encoder or self.settings.probes_model)

    @property
    def has_fixed_demos(self) -> bool:
        """Whether all queries have the same demos, except where a demo would leak the query."""
        return self._demo_pipeline.is_fixed

    @property
    def shot_count(self) -> int:
        return self._demo_pipeline.shot_count

    def embed_texts(self, query_indices: Sequence[int]) -> EmbeddingGenerator[None]:
        yield from self._demo_pipeline.embed_texts(self._get_queries(query_indices))

    def run_preparation(self, query_indices: Sequence[int]) -> RequestGenerator[None]:
        """Send the requests that all queries depend on. It can be restarted after an engine error."""
        yield from self._demo_pipeline.probe_model()
        if self.has_fixed_demos:
            yield from self._calibrator.precompute_biases(self._get_queries(query_indices), self.build_fixed_examples())

    def solve_query(self, query: Sample) -> SolverGenerator:
        candidates = self.get_candidate_examples(query)
        examples = candidates[0]
        if pages := self._get_retrieval_pages(query):
            result = yield from self._solve_with_retrieval(query, examples, pages)
        else:
            result = yield from self._solve_with_candidates(query, candidates)
        measures = self._get_query_flags(query) | result.measures
        if self.settings.ablation_spec.varies_label_correctness and examples:
            measures["correct_demos"] = fmean(example.answer in self.get_gold(example.sample) for example in examples)
        return replace(result, measures=measures)

    def get_query(self, query_index: int) -> Sample:
        return self.experiment.get_query_sample(self.settings, query_index)

    def get_gold(self, query: Sample) -> list[str]:
        return self._prompt_builder.get_gold(query)

    def get_labels(self, query: Sample) -> tuple[str, ...]:
        return self._prompt_builder.get_labels(query)

    def get_label_mapping(self, query: Sample) -> dict[str, str]:
        return self._scorer.get_label_mapping(query)

    def format_question(self, query: Sample) -> str:
        return self._prompt_builder.format_question(query)

    def create_grader(self, query: Sample) -> Grader:
        candidates = query.options or self.get_labels(query)
        return Grader(self.settings.task, self.get_gold(query), candidates, self.get_label_mapping(query))

    def get_candidate_examples(self, query: Sample) -> list[list[FewShotExample]]:
        """The demo lists that `solve_query` scores. There is one, unless the order compares several."""
        return self._demo_pipeline.get_candidate_examples(query)

    def build_fixed_examples(self, pool_indices: Sequence[int] | None = None) -> list[FewShotExample]:
        """Requires `has_fixed_demos`. Pass the `pool_indices` of a stored call to avoid the need for preparation."""
        if pool_indices is None:
            pool_indices = self._demo_pipeline.get_fixed_indices()
        return self._demo_pipeline.build_fixed_examples(pool_indices)

    def build_template_request(self, query: Sample, examples: Sequence[FewShotExample]) -> PromptRequest:
        """Build one request. If the scoring mode puts each label in a prompt, the label is `{label}`."""
        (request,) = self._scorer.build_requests(query, examples, ["{label}"])
        return request

    def get_longest_followup_requests(self, query: Sample) -> list[PromptRequest]:
        """The longest requests that can follow a retrieval, so that their length can be checked before a run."""
        if not self.settings.icr or not self._prompt_builder.document_builder:
            return []
        pages_by_size = sorted(self._get_retrieval_pages(query), key=lambda page: -page.token_count)
        largest_pages = sorted(pages_by_size[: self.settings.icr_pages])
        examples = self.get_candidate_examples(query)[0]
        return [self._prompt_builder.build_request_with_pages(query, examples, largest_pages, None)]

    def estimate_shared_document_tokens(self, threshold: int) -> int | None:
        """None unless there is a shared document of more than `threshold` tokens."""
        document_builder = self._prompt_builder.document_builder
        return document_builder.estimate_shared_tokens(threshold) if document_builder else None

    def _get_queries(self, query_indices: Sequence[int]) -> list[Sample]:
        return [self.get_query(index) for index in query_indices]

    def _get_retrieval_pages(self, query: Sample) -> list[Page]:
        """The pages to retrieve from. Empty unless the arm uses in-context retrieval."""
        document_builder = self._prompt_builder.document_builder
        return document_builder.build_pages(query) if self.settings.icr and document_builder else []

    def _solve_with_candidates(self, query: Sample, candidates: Sequence[Sequence[FewShotExample]]) -> SolverGenerator:
        results = yield from self._scorer.solve_cases([(query, examples) for examples in candidates])
        best_index = self._demo_pipeline.choose_candidate([result.scores for result in results])
        result = results[best_index]
        bias = yield from self._calibrator.estimate_bias(query, candidates[best_index])
        layout = result.request.document_layout if result.request else None
        return replace(result, bias=bias, measures=self._get_document_flags(layout))

    def _solve_with_retrieval(
        self, query: Sample, examples: Sequence[FewShotExample], pages: Sequence[Page]
    ) -> SolverGenerator:
        def fits_context(selected_pages: Sequence[Page]) -> bool:
            return self._fits_context(
                self._prompt_builder.build_request_with_pages(query, examples, selected_pages, None)
            )

        retrieval = InContextRetrieval(
            self.settings, self.token_counter, self.format_question(query), pages, build_document_layout(pages)
        )
        retrieved_pages = yield from retrieval.retrieve_pages(fits_context)
        measures = compute_recall_measures(pages, retrieved_pages, query.joined_inputs, self.settings.icr_pages)
        measures |= self._get_document_flags(retrieval.document_layout)
        if not retrieved_pages:
            return SolverResult(None, measures | {"retrieval_failed": 1})
        layout = retrieval.document_layout._replace(retrieved_pages=tuple(page.number for page in retrieved_pages))
        requests = [self._prompt_builder.build_request_with_pages(query, examples, retrieved_pages, layout)]
        outputs = yield requests
        return replace(self._scorer.build_result(query, requests, outputs), measures=measures)

    def _get_query_flags(self, query: Sample) -> dict[str, float]:
        flags: dict[str, float] = {}
        if self._demo_pipeline.would_leak_query(query):
            flags["is_demo"] = 1
        if not query.joined_inputs.strip(" ·"):
            flags["empty"] = 1
        return flags

    def _get_document_flags(self, layout: DocumentLayout | None) -> dict[str, float]:
        flags: dict[str, float] = {}
        if layout is None:
            return flags
        needs_gold_page = self.settings.icr or self.settings.reminder_style == "before_gold"
        if needs_gold_page and not layout.gold_pages:
            flags["no_gold_page"] = 1
        if isinstance(self.settings.length, int) and len(layout.gold_pages) == len(layout.page_token_counts):
            flags["all_gold"] = 1
        return flags

    def _fits_context(self, request: PromptRequest) -> bool:
        context_length = self.token_counter.context_length
        if not context_length:
            return True
        prompt_length = sum(
            self.token_counter.count_tokens(message.content) + MESSAGE_OVERHEAD_TOKENS
            for message in request.chat.messages
        )
        return prompt_length + request.max_new_tokens + PROMPT_OVERHEAD_TOKENS <= context_length
