"""Batch calibration (Zhou et al., 2024): a label's bias is its mean log-probability over the queries."""

from collections import Counter, defaultdict

from workbench.grading.logprobs import LabelLogprobs, compute_log_softmax
from workbench.methods.labels.calibration import MIN_LOGPROB


class BatchBias:
    """Keeps one mean per label set, because each option is more probable in a question with fewer options."""

    def __init__(self) -> None:
        self._logprob_sums: dict[frozenset[str], LabelLogprobs] = defaultdict(lambda: defaultdict(float))
        self._query_counts = Counter[frozenset[str]]()

    def add_scores(self, scores: LabelLogprobs) -> None:
        label_set = frozenset(scores)
        self._query_counts[label_set] += 1
        for label, logprob in compute_log_softmax(scores).items():
            self._logprob_sums[label_set][label] += max(logprob, MIN_LOGPROB)

    def get_bias(self, scores: LabelLogprobs) -> LabelLogprobs:
        """Empty for fewer than 2 queries, because the mean of one query would cancel its scores."""
        label_set = frozenset(scores)
        query_count = self._query_counts[label_set]
        if query_count < 2:
            return {}
        return {label: self._logprob_sums[label_set][label] / query_count for label in scores}
