"""The registry of metrics. Other modules read a metric's traits and never compare its name."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    display_name: str
    task_kinds: tuple[str, ...]
    function: str
    """The `"module:function"` that computes the metric.

    It is a `grading.metrics.base.QueryMetricFunction`, or a `stats.corpus_metrics.CorpusMetricFunction` if
    `is_corpus_level` is set.
    """
    is_continuous: bool = False
    """A query's score is in [0, 1], not binary. The flag selects the significance test and confidence interval."""
    is_corpus_level: bool = False
    """The score is a function of all predictions, not a mean over queries, so intervals use the bootstrap."""
    default_instructions: str | None = None
    """Replaces the `default_instructions` of the task kind in a new session."""
    requires_exact_match: bool = False
    """A reply that contains any text other than the gold answer scores 0."""
    near_miss_metric: str | None = None
    """A continuous metric whose high value shows that an answer with score 0 is close to the gold answer."""

    @property
    def is_binary(self) -> bool:
        """Whether the score is the share of correct answers, so that fixed and broken counts explain a difference."""
        return not self.is_continuous and not self.is_corpus_level


# The first metric of a task kind is its default, and must be a per-query metric. The keys are stored in `measures`.
METRIC_SPECS = {
    "accuracy": MetricSpec(
        display_name="accuracy",
        task_kinds=("label", "choice", "number"),
        function="workbench.grading.metrics.classification:compute_accuracy",
    ),
    "macro_f1": MetricSpec(
        display_name="macro-F1",
        task_kinds=("label", "choice"),
        function="workbench.grading.metrics.classification:compute_macro_f1",
        is_corpus_level=True,
    ),
    "fuzzy": MetricSpec(
        display_name="fuzzy match",
        task_kinds=("short",),
        function="workbench.grading.metrics.short_answer:compute_fuzzy_match",
        near_miss_metric="token_f1",
    ),
    "exact": MetricSpec(
        display_name="exact match",
        task_kinds=("short",),
        function="workbench.grading.metrics.short_answer:compute_exact_match",
        default_instructions="Give the answer alone.",
        requires_exact_match=True,
        near_miss_metric="token_f1",
    ),
    "token_f1": MetricSpec(
        display_name="token F1",
        task_kinds=("short",),
        function="workbench.grading.metrics.short_answer:compute_token_f1",
        is_continuous=True,
    ),
    "rouge_l": MetricSpec(
        display_name="ROUGE-L",
        task_kinds=("summary",),
        function="workbench.grading.metrics.rouge:compute_rouge_l",
        is_continuous=True,
    ),
    "rouge_1": MetricSpec(
        display_name="ROUGE-1",
        task_kinds=("summary",),
        function="workbench.grading.metrics.rouge:compute_rouge_1",
        is_continuous=True,
    ),
    "rouge_2": MetricSpec(
        display_name="ROUGE-2",
        task_kinds=("summary",),
        function="workbench.grading.metrics.rouge:compute_rouge_2",
        is_continuous=True,
    ),
    "rouge_lsum": MetricSpec(
        display_name="ROUGE-Lsum",
        task_kinds=("summary",),
        function="workbench.grading.metrics.rouge_lsum:compute_rouge_lsum",
        is_continuous=True,
    ),
}


def list_metrics(task_kind: str) -> list[str]:
    return [name for name, spec in METRIC_SPECS.items() if task_kind in spec.task_kinds]


def get_query_metric(task_kind: str, metric: str) -> str:
    """The metric of each query's `score`: `metric`, or the default of `task_kind` if `metric` is corpus-level."""
    return list_metrics(task_kind)[0] if METRIC_SPECS[metric].is_corpus_level else metric
