"""Evaluation and paired bootstrap of corpus-level metrics, which are not a mean over queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.config.metrics import MetricSpec
from workbench.utils.arrays import FloatArray, IntArray
from workbench.utils.imports import resolve_attribute

BOOTSTRAP_RESAMPLE_COUNT = 4000
UNSCORED_CODE = -1
"""The value of `AnswerCodes.gold` and `AnswerCodes.predicted` for a query that is excluded from an arm's score."""


class AnswerCodes(NamedTuple):
    """One arm's gold answer and prediction for each query, as indices into `OutcomeMatrix.answers`."""

    gold: IntArray
    predicted: IntArray


@dataclass(frozen=True)
class Corpus:
    """The scored queries of one arm. Queries with the same answers may be merged into one weighted case."""

    gold: IntArray
    """For each case, an index into `answers`."""
    predicted: IntArray
    """For each case, an index into `answers`."""
    weights: FloatArray
    """The number of queries, with a row for each resample and a column for each case. A row can sum to 0."""
    answers: Sequence[str | None]
    """The distinct gold answers and predictions. None is the prediction of an unparsed reply."""


type CorpusMetricFunction = Callable[[Corpus], FloatArray]
"""Returns a score from 0 to 1 for each row of `Corpus.weights`."""


def compute_corpus_score(metric: MetricSpec, codes: AnswerCodes, answers: Sequence[str | None]) -> float:
    cases, query_counts = np.unique([codes.gold, codes.predicted], axis=1, return_counts=True)
    return float(_evaluate_metric(metric, AnswerCodes(*cases), query_counts[None], answers)[0])


def bootstrap_corpus_scores(
    metric: MetricSpec,
    arms: Sequence[AnswerCodes],
    answers: Sequence[str | None],
    effective_size: float | None = None,
) -> list[FloatArray]:
    """The scores of each item of `arms` on the same resamples of the queries."""
    # Queries with equal answers in all arms are interchangeable, so the cost does not grow with their number.
    rows = np.vstack([row for codes in arms for row in codes])
    cases, query_counts = np.unique(rows, axis=1, return_counts=True)
    sample_size = round(effective_size or query_counts.sum())
    probabilities = query_counts / query_counts.sum()
    weights = np.random.default_rng(0).multinomial(sample_size, probabilities, BOOTSTRAP_RESAMPLE_COUNT)
    return [
        _evaluate_metric(metric, AnswerCodes(gold, predicted), weights, answers)
        for gold, predicted in zip(cases[::2], cases[1::2], strict=True)
    ]


def compute_bootstrap_p(resampled_differences: FloatArray, flipped_count: int) -> float:
    """The two-sided p-value.

    The bootstrap underestimates it if `flipped_count` is small, so the sign test's minimum p-value is a lower bound.
    """
    tail_count = int(min((resampled_differences <= 0).sum(), (resampled_differences >= 0).sum()))
    bootstrap_p = 2 * (tail_count + 1) / (len(resampled_differences) + 1)
    min_sign_test_p = 2.0 ** (1 - flipped_count)
    return min(1.0, max(min_sign_test_p, bootstrap_p))


def _evaluate_metric(
    metric: MetricSpec, cases: AnswerCodes, weights: IntArray, answers: Sequence[str | None]
) -> FloatArray:
    compute_metric: CorpusMetricFunction = resolve_attribute(metric.function)
    is_scored = cases.gold != UNSCORED_CODE
    corpus = Corpus(cases.gold[is_scored], cases.predicted[is_scored], weights[:, is_scored].astype(float), answers)
    return compute_metric(corpus)
