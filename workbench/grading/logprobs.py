"""Softmax, entropy and argmax over the log scores of labels."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

LabelLogprobs = dict[str, float]
"""A log-probability for each label."""


def compute_log_softmax(scores: Mapping[str, float]) -> LabelLogprobs:
    log_total = float(np.logaddexp.reduce(list(scores.values())))
    if log_total == -math.inf:  # every label has probability zero, so the distribution is uniform
        return dict.fromkeys(scores, -math.log(len(scores)))
    return {label: score - log_total for label, score in scores.items()}


def compute_probabilities(logprobs: Mapping[str, float]) -> dict[str, float]:
    """The softmax of `logprobs`, most probable label first."""
    max_logprob = max(logprobs.values())
    # If `max_logprob` is -inf, `logprob - max_logprob` is NaN, so equality is tested first.
    weights = {
        label: 1.0 if logprob == max_logprob else math.exp(logprob - max_logprob) for label, logprob in logprobs.items()
    }
    total_weight = sum(weights.values())
    return {label: weights[label] / total_weight for label in rank_labels(weights)}


def rank_labels(scores: Mapping[str, float]) -> list[str]:
    """The labels by descending score. Ties are broken by name, so that the order of `scores` has no effect."""
    return sorted(scores, key=lambda label: (-scores[label], label))


def compute_entropy(probabilities: Iterable[float]) -> float:
    return -sum(probability * math.log(probability) for probability in probabilities if probability > 0)


def compute_label_entropy(scores: Mapping[str, float]) -> float:
    return compute_entropy(map(math.exp, compute_log_softmax(scores).values()))


def get_top_label(scores: Mapping[str, float]) -> str:
    return rank_labels(scores)[0]
