"""The base classes of the calibrators, which estimate a prompt's label bias."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from workbench.config.schema import Row
from workbench.data.input_template import get_template_columns
from workbench.data.sample import Sample
from workbench.data.table import split_cell_values
from workbench.grading.logprobs import LabelLogprobs, compute_log_softmax
from workbench.methods.labels.scorer import LabelScorer
from workbench.methods.prompt_builder import FewShotExample
from workbench.methods.protocol import Purpose, RequestGenerator

MIN_LOGPROB = -100.0  # replaces the log-probability -inf, so that every bias is finite

type BiasKey = tuple[int, tuple[tuple[int, str], ...]]
"""The query's option count, and each demo's pool index and answer."""


class Calibrator:
    """The base class estimates no bias."""

    def __init__(self, scorer: LabelScorer) -> None:
        self.scorer = scorer

    def precompute_biases(
        self, queries: Sequence[Sample], examples: Sequence[FewShotExample]
    ) -> RequestGenerator[None]:
        """Called before the first query if all `queries` share the demos `examples`."""
        yield from ()

    def estimate_bias(self, query: Sample, examples: Sequence[FewShotExample]) -> RequestGenerator[LabelLogprobs]:
        yield from ()
        return {}


class ContentFreeCalibrator(Calibrator, ABC):
    """Estimates the bias from the label probabilities for content-free inputs, such as "N/A"."""

    def __init__(self, scorer: LabelScorer) -> None:
        super().__init__(scorer)
        self.task = scorer.prompt_builder.task
        self._biases: dict[BiasKey, LabelLogprobs] = {}

    @abstractmethod
    def build_content_free_rows(self, columns: Sequence[str]) -> list[Row]: ...

    def precompute_biases(
        self, queries: Sequence[Sample], examples: Sequence[FewShotExample]
    ) -> RequestGenerator[None]:
        queries_by_option_count = {len(query.options): query for query in queries}
        for query in queries_by_option_count.values():
            self._biases[_get_bias_key(query, examples)] = yield from self.estimate_bias(query, examples)

    def estimate_bias(self, query: Sample, examples: Sequence[FewShotExample]) -> RequestGenerator[LabelLogprobs]:
        if bias := self._biases.get(_get_bias_key(query, examples)):
            return bias
        cases = [(self._build_sample(row, len(query.options)), examples) for row in self._content_free_rows]
        scores = yield from self.scorer.score_cases(cases, Purpose.CALIBRATION)
        return compute_prior(scores)

    @cached_property
    def _content_free_rows(self) -> list[Row]:
        columns = [*get_template_columns(self.task.input), *split_cell_values(self.task.document)]
        return self.build_content_free_rows(columns)

    def _build_sample(self, row: Row, option_count: int) -> Sample:
        """Add `option_count` identical options to `row`."""
        first_column = get_template_columns(self.task.input)[0]
        option_text = row[first_column] or "-"  # an empty option would be dropped
        choices = self.task.choices
        if isinstance(choices, str):
            return Sample(self.task, row | {choices: [option_text] * option_count})
        option_columns = (choices or [])[:option_count]
        return Sample(self.task, row | dict.fromkeys(option_columns, option_text))


def _get_bias_key(query: Sample, examples: Sequence[FewShotExample]) -> BiasKey:
    return len(query.options), tuple((example.pool_index, example.answer) for example in examples)


def compute_prior(content_free_scores: Sequence[LabelLogprobs]) -> LabelLogprobs:
    """Average the raw probabilities and then normalize them. Working in log space prevents underflow."""
    log_totals = {
        label: float(np.logaddexp.reduce([scores[label] for scores in content_free_scores]))
        for label in content_free_scores[0]
    }
    prior = compute_log_softmax(log_totals)
    # Subtracting a bias of -inf would produce a score of +inf or NaN.
    return {label: MIN_LOGPROB if logprob == -np.inf else logprob for label, logprob in prior.items()}
