"""The confusion matrix of one arm."""

from collections import Counter

import numpy as np

from workbench.stats.outcome_matrix import OutcomeMatrix


class ConfusionMatrix:
    def __init__(self, matrix: OutcomeMatrix, arm_index: int, query_count: int) -> None:
        scored_columns = np.flatnonzero(~np.isnan(matrix.scores[arm_index, :query_count]))
        codes = matrix.get_answer_codes(arm_index, scored_columns)
        pair_counts = Counter(zip(codes.gold.tolist(), codes.predicted.tolist(), strict=True))
        counts: dict[str, Counter[str | None]] = {}
        for (gold_code, predicted_code), count in pair_counts.items():
            row = counts.setdefault(matrix.answers[gold_code] or "", Counter())
            row[matrix.answers[predicted_code]] = count
        self.counts = {label: counts[label] for label in sorted(counts)}
        """The query counts, keyed by gold label and then by prediction, which is None for an unparsed reply."""

    @property
    def predicted_labels(self) -> list[str | None]:
        """The gold labels, followed by the predictions that are not gold labels."""
        other_labels = {label for row in self.counts.values() for label in row} - set(self.counts)
        return [*self.counts, *sorted(other_labels, key=lambda label: (label is None, label))]

    @property
    def recall(self) -> dict[str, float]:
        return {label: row[label] / row.total() for label, row in self.counts.items()}
