"""Grading of one model output: its prediction, its score and its other measures."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.config.metrics import METRIC_SPECS
from workbench.config.schema import Task
from workbench.grading.logprobs import rank_labels
from workbench.grading.metrics.base import Answer, QueryMetricFunction
from workbench.utils.imports import resolve_attribute

# These keys of `Grade.measures` are stored in the database, so they must not change.
MARGIN_MEASURE = "margin"
UNFINISHED_MEASURE = "unfinished"


@dataclass(frozen=True)
class Grade:
    prediction: str | None = None
    """None if the reply could not be parsed."""
    score: float | None = None
    """None if the query has no gold answer."""
    measures: dict[str, float] = field(default_factory=dict)


type TextGrader = Callable[[Grader, str | None, bool], Grade]
"""The function that `TaskKindSpec.grader` names. It receives the `Grader`, `text` and `is_truncated`."""


@dataclass(frozen=True)
class Grader:
    """Grades the outputs for one query, with the functions that `TASK_KINDS` and `METRIC_SPECS` name."""

    task: Task
    gold: Sequence[str]
    candidates: Sequence[str] = ()
    """The task's labels, or the texts of the query's options."""
    label_mapping: Mapping[str, str] = field(default_factory=dict)
    """Maps a generated label to the label that is scored. A label that is not a key maps to itself."""

    def grade_logprobs(self, logprobs: Mapping[str, float]) -> Grade:
        top_label, second_label, *_ = rank_labels(logprobs)
        if logprobs[top_label] == -math.inf:  # every label has probability zero
            return self.grade_value(None, {})
        return self.grade_value(top_label, {MARGIN_MEASURE: logprobs[top_label] - logprobs[second_label]})

    def grade_text(self, text: str | None, *, is_truncated: bool = False) -> Grade:
        """`text` is the reply without its reasoning block, or None if that block never ended."""
        grade_reply: TextGrader = resolve_attribute(self.task.kind_spec.grader)
        return grade_reply(self, text, is_truncated)

    def grade_value(self, prediction: str | None, measures: dict[str, float]) -> Grade:
        """Grade a label, an option's letter or a canonical number. A `prediction` of None scores 0 by every metric."""
        if not self.gold:
            return Grade(prediction, None, measures)
        if prediction is None:
            scores = dict.fromkeys(self._get_metric_functions(), 0.0)
        else:
            answer = Answer(prediction, [prediction])
            scores = self._compute_scores([(answer, Answer(gold, [gold])) for gold in self.gold])
        score = scores.pop(self._get_score_key(scores))
        return Grade(prediction, score, scores | measures)

    def grade_tokens(
        self, tokens: list[str], answer_reference_pairs: Sequence[tuple[Answer, Answer]], measures: dict[str, float]
    ) -> Grade:
        """Grade free text. `answer_reference_pairs` contains one (answer, reference) tuple for each item of `gold`.

        Unlike in `grade_value`, the metric of `Grade.score` is also a key of `Grade.measures`.
        """
        prediction = " ".join(tokens) or None
        if not answer_reference_pairs:
            return Grade(prediction, None, measures)
        scores = self._compute_scores(answer_reference_pairs)
        return Grade(prediction, scores[self._get_score_key(scores)], scores | measures)

    def _get_metric_functions(self) -> dict[str, QueryMetricFunction]:
        """The per-query metrics of the task's kind, with the default first."""
        kind = self.task.kind
        return {
            name: resolve_attribute(spec.function)
            for name, spec in METRIC_SPECS.items()
            if kind in spec.task_kinds and not spec.is_corpus_level
        }

    def _compute_scores(self, answer_reference_pairs: Sequence[tuple[Answer, Answer]]) -> dict[str, float]:
        """The value of each per-query metric: its maximum over the references."""
        return {
            name: max([compute_metric(answer, reference) for answer, reference in answer_reference_pairs])
            for name, compute_metric in self._get_metric_functions().items()
        }

    def _get_score_key(self, scores: dict[str, float]) -> str:
        """`task.metric`, or the default metric if `task.metric` is unset or corpus-level."""
        metric = self.task.metric
        return metric if metric is not None and metric in scores else next(iter(scores))
