"""Builds the requests that score a query's labels, and maps the outputs back to the labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.data.sample import Sample
from workbench.grading.logprobs import LabelLogprobs, get_top_label
from workbench.inference.requests import ModelOutput
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder
from workbench.methods.protocol import PromptRequest, Purpose, RequestGenerator, SolverResult

Case = tuple[Sample, Sequence[FewShotExample]]
"""A query and the demos to show with it."""
RequestBuilder = Callable[[PromptBuilder, Sample, Sequence[FewShotExample], Sequence[str]], list[PromptRequest]]
"""A scoring mode. It takes a query, its demos and its labels. Its requests return one score per label, in order."""


def build_label_permutation(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to the next one, and the last to the first."""
    return dict(zip(labels, [*labels[1:], *labels[:1]], strict=True))


class LabelScorer:
    def __init__(self, prompt_builder: PromptBuilder) -> None:
        self.prompt_builder = prompt_builder
        settings = prompt_builder.settings
        self._build_requests: RequestBuilder = settings.scoring_spec.load_implementation()
        self._is_permuted = settings.ablation_spec.permutes_labels and settings.shows_demos

    def get_label_mapping(self, query: Sample) -> dict[str, str]:
        """Map each label that the model outputs to the true label. Empty unless the demos' labels are permuted."""
        if not self._is_permuted:
            return {}
        permutation = build_label_permutation(self.prompt_builder.get_labels(query))
        return {shown_label: true_label for true_label, shown_label in permutation.items()}

    def build_requests(
        self, query: Sample, examples: Sequence[FewShotExample], labels: Sequence[str] | None = None
    ) -> list[PromptRequest]:
        if labels is None:
            labels = self.prompt_builder.get_labels(query)
        return self._build_requests(self.prompt_builder, query, examples, labels)

    def build_result(
        self, query: Sample, requests: Sequence[PromptRequest], outputs: Sequence[ModelOutput]
    ) -> SolverResult:
        logprobs = [logprob for output in outputs for logprob in output.logprobs]
        label_mapping = self.get_label_mapping(query)
        labels = [label_mapping.get(label, label) for label in self.prompt_builder.get_labels(query)]
        scores = dict(zip(labels, logprobs, strict=False))
        top_label_index = labels.index(get_top_label(scores)) if len(requests) > 1 else 0
        return SolverResult(outputs[top_label_index], request=requests[top_label_index], scores=scores)

    def solve_cases(
        self, cases: Sequence[Case], purpose: Purpose | None = None
    ) -> RequestGenerator[list[SolverResult]]:
        """Send the requests of all `cases` as one batch. `purpose`, if set, overrides `PromptRequest.purpose`."""
        requests_by_case = [self.build_requests(query, examples) for query, examples in cases]
        batch = [request for requests in requests_by_case for request in requests]
        if purpose:
            batch = [replace(request, purpose=purpose) for request in batch]
        outputs = iter((yield batch))
        results = []
        for (query, _), requests in zip(cases, requests_by_case, strict=True):
            case_outputs = [next(outputs) for _ in requests]
            results.append(self.build_result(query, requests, case_outputs))
        return results

    def score_cases(self, cases: Sequence[Case], purpose: Purpose) -> RequestGenerator[list[LabelLogprobs]]:
        results = yield from self.solve_cases(cases, purpose)
        return [result.scores for result in results]
