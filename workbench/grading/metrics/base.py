"""The signature of a per-query metric. That of a corpus-level metric is in `stats.corpus_metrics`."""

from collections.abc import Callable
from typing import NamedTuple


class Answer(NamedTuple):
    """A parsed reply or a gold answer."""

    text: str
    tokens: list[str]
    """The normalized words of free text. A label, an option's letter or a number is a single token."""


type QueryMetricFunction = Callable[[Answer, Answer], float]
"""Scores an answer against one reference, from 0 to 1. The grader takes the maximum over the references."""
