"""A run's outcomes as arrays, with a row for each arm and a column for each query in evaluation order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from workbench.stats.corpus_metrics import AnswerCodes
from workbench.utils.arrays import FloatArray, IntArray

OutcomeState = Literal["pending", "answered", "unparsed", "too_long", "refused"]
UNANSWERED_STATES = ("pending", "too_long", "refused")


@dataclass(frozen=True)
class Outcome:
    """The graded result of one arm on one query."""

    arm_index: int
    query_index: int
    state: OutcomeState = "answered"
    prediction: str | None = None
    gold: str | None = None
    score: float | None = None
    fingerprint: int = 0
    """Equal for outcomes with the same model, the same requests and the same interpretation of the replies."""
    measures: dict[str, float] = field(default_factory=dict)


class OutcomeMatrix:
    def __init__(
        self, arm_count: int, query_order: Sequence[int], get_repeat_key: Callable[[int], Hashable] = int
    ) -> None:
        """`get_repeat_key` returns equal keys for duplicate queries. By default, all queries are distinct."""
        shape = (arm_count, len(query_order))
        self.query_order = query_order
        self.columns = {query_index: column for column, query_index in enumerate(query_order)}
        self.first_columns = np.arange(len(query_order))
        """For each column below `completed_query_count`, the first column with the same repeat key."""
        self.completed_query_count = 0
        """The length of the longest prefix of `query_order` that every arm has finished: an unbiased sample."""
        self.is_finished = np.zeros(shape, bool)
        self.is_answered = np.zeros(shape, bool)
        self.is_unparsed = np.zeros(shape, bool)
        self.is_refused = np.zeros(shape, bool)
        self.answers: list[str | None] = []
        """The distinct answers. `predictions` and `gold` contain indices into this list, called answer codes."""
        self.predictions = np.zeros(shape, np.int64)
        self.gold = np.zeros(shape, np.int64)
        self.fingerprints = np.zeros(shape, np.int64)
        self.scores = np.full(shape, np.nan)
        self.measures: dict[str, FloatArray] = defaultdict(lambda: np.full(shape, np.nan))
        self._get_repeat_key = get_repeat_key
        self._first_column_by_key: dict[Hashable, int] = {}
        self._code_by_answer: dict[str | None, int] = {}

    def add_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            cell = (outcome.arm_index, self.columns[outcome.query_index])
            self.is_finished[cell] = True
            self.is_answered[cell] = outcome.state not in UNANSWERED_STATES
            self.is_unparsed[cell] = outcome.state == "unparsed"
            self.is_refused[cell] = outcome.state == "refused"
            self.predictions[cell] = self._encode_answer(outcome.prediction)
            self.gold[cell] = self._encode_answer(outcome.gold)
            self.fingerprints[cell] = outcome.fingerprint
            self.scores[cell] = np.nan if outcome.score is None else outcome.score
            for name, value in outcome.measures.items():
                self.measures[name][cell] = value
        self._extend_completed_prefix()

    def drop_repeats(self, columns: IntArray) -> IntArray:
        """The first of `columns` for each distinct query. `columns` must be ascending."""
        _, indices = np.unique(self.first_columns[columns], return_index=True)
        return columns[np.sort(indices)]

    def compute_effective_size(self, columns: IntArray) -> float:
        """Kish's effective sample size of a mean over `columns`, assuming that duplicate queries have equal scores."""
        repeat_counts = np.bincount(self.first_columns[columns])
        return len(columns) ** 2 / float((repeat_counts**2).sum())

    def get_answer_codes(self, arm_index: int, columns: IntArray) -> AnswerCodes:
        return AnswerCodes(self.gold[arm_index, columns], self.predictions[arm_index, columns])

    def get_outcome(self, arm_index: int, column: int) -> Outcome:
        cell = (arm_index, column)
        # `measures` is copied because another thread can add a key during the iteration.
        measure_items = list(self.measures.items())
        return Outcome(
            arm_index=arm_index,
            query_index=self.query_order[column],
            state=self._get_state(cell),
            prediction=self.answers[self.predictions[cell]],
            gold=self.answers[self.gold[cell]],
            score=None if np.isnan(self.scores[cell]) else float(self.scores[cell]),
            fingerprint=int(self.fingerprints[cell]),
            measures={name: float(values[cell]) for name, values in measure_items if not np.isnan(values[cell])},
        )

    def get_measure(self, name: str, arm_index: int) -> FloatArray:
        """The arm's values of the measure `name` on the completed queries, without the missing ones."""
        if name not in self.measures:
            return np.empty(0)
        values = self.measures[name][arm_index, : self.completed_query_count]
        return values[~np.isnan(values)]

    def _get_state(self, cell: tuple[int, int]) -> OutcomeState:
        if self.is_refused[cell]:
            return "refused"
        if not self.is_answered[cell]:
            return "too_long"
        return "unparsed" if self.is_unparsed[cell] else "answered"

    def _extend_completed_prefix(self) -> None:
        for column in range(self.completed_query_count, len(self.query_order)):
            if not self.is_finished[:, column].all():
                break
            repeat_key = self._get_repeat_key(self.query_order[column])
            self.first_columns[column] = self._first_column_by_key.setdefault(repeat_key, column)
            self.completed_query_count = column + 1

    def _encode_answer(self, answer: str | None) -> int:
        if answer not in self._code_by_answer:
            self._code_by_answer[answer] = len(self.answers)
            self.answers.append(answer)
        return self._code_by_answer[answer]
