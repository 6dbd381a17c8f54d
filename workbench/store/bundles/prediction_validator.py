"""Validating a bundle's fragments and predictions. They stay packed, so no prompt is built in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import FailFast, Field, NonNegativeInt, TypeAdapter

from workbench.config.metrics import METRIC_SPECS
from workbench.prompt.layout import BlockKind
from workbench.stats.outcome_matrix import Outcome
from workbench.store.bundles.header import MAX_MAGNITUDE, MAX_RECORD_CHARACTERS, BundleHeader, require_condition
from workbench.store.bundles.line_reader import UnsupportedBundleError
from workbench.store.records.fields import FieldReader
from workbench.store.records.outcome import decode_outcome
from workbench.utils.hashing import compute_digest

# Calls refer to fragments by index, so a short line can expand to a prompt of any size.
MAX_PREDICTION_BYTES = 250_000_000
MAX_MEASURE_COUNT = 64  # a report allocates an array of arms × queries for each measure
BYTES_PER_INTEGER = 8
MAX_INTEGER = 2**63 - 1  # SQLite's limit

type FailFastList[T] = Annotated[list[T], FailFast()]
Integer = Annotated[int, Field(strict=True, ge=0, le=MAX_INTEGER)]
Logprob = Annotated[float, Field(le=MAX_MAGNITUDE)]  # allows -inf, but neither +inf nor NaN
FragmentKind = Literal["text", "integers", "labels"]


class PackedCall(TypedDict):
    """The format that `pack_call` returns. Every integer is the index of a fragment."""

    blocks: FailFastList[tuple[BlockKind, NonNegativeInt]]
    ids: FailFastList[NonNegativeInt]
    output: str
    labels: NonNegativeInt
    logprobs: FailFastList[Logprob]
    purpose: str
    chart: Annotated[FailFastList[NonNegativeInt], Field(min_length=4, max_length=4)] | None
    demos: NotRequired[NonNegativeInt]
    scores: NotRequired[dict[str, Logprob]]
    bias: NotRequired[dict[str, float | None]]


class Fragment(NamedTuple):
    content: Any


class PackedPrediction(NamedTuple):
    outcome: Outcome
    calls: list[PackedCall]


class FragmentSummary(NamedTuple):
    kind: FragmentKind | None
    """None for an empty list, which is valid as integers and as labels."""
    length: int
    byte_count: int
    max_value: int = -1


CALLS_ADAPTER = TypeAdapter[list[PackedCall]](Annotated[list[PackedCall], Field(min_length=1, fail_fast=True)])
INTEGERS_ADAPTER = TypeAdapter[list[int]](FailFastList[Integer])
LABELS_ADAPTER = TypeAdapter[list[tuple[str, list[int]]]](FailFastList[tuple[str, FailFastList[Integer]]])


class PredictionValidator:
    def __init__(self, header: BundleHeader) -> None:
        self.run = header.run
        self.experiment = header.experiment
        self.query_indices = set(header.experiment.query_order[: header.run.query_count])
        self.seen_cells: set[tuple[int, int]] = set()
        self.fragment_summaries: list[FragmentSummary] = []
        self.fragment_digests: set[str] = set()
        self.measure_names: set[str] = set()
        self.pool_sizes: dict[int, int] = {}
        self.unreferenced_bytes = 0
        """The size of the fragments since the last prediction line, which no prediction has referenced yet."""

    def validate_lines(self, lines: Iterable[dict[str, Any]]) -> Iterator[Fragment | PackedPrediction]:
        for line in lines:
            yield self._parse_fragment(line["piece"]) if "piece" in line else self._parse_prediction(line)
        expected_count = self.run.arm_count * self.run.query_count
        require_condition(
            self.run.status != "done" or len(self.seen_cells) == expected_count,
            f"the run is done, but the file ends after {len(self.seen_cells):,} of its {expected_count:,} predictions",
        )

    def _parse_fragment(self, content: Any) -> Fragment:
        summary = _summarize_fragment(content)
        self.unreferenced_bytes += summary.byte_count
        _check_prediction_size(self.unreferenced_bytes)
        digest = compute_digest(content)
        require_condition(digest not in self.fragment_digests, "this fragment duplicates an earlier one")
        self.fragment_digests.add(digest)
        self.fragment_summaries.append(summary)
        return Fragment(content)

    def _parse_prediction(self, line: dict[str, Any]) -> PackedPrediction:
        outcome = _parse_outcome(line)
        cell = outcome.arm_index, outcome.query_index
        require_condition(0 <= outcome.arm_index < self.run.arm_count, "'arm' is not one of the run's arms")
        require_condition(outcome.query_index in self.query_indices, "'query' is not one of the run's queries")
        require_condition(cell not in self.seen_cells, "this arm and query already have a prediction")
        self.seen_cells.add(cell)
        self.measure_names.update(outcome.measures)
        require_condition(
            len(self.measure_names) <= MAX_MEASURE_COUNT, f"the run has over {MAX_MEASURE_COUNT} measures"
        )
        calls = CALLS_ADAPTER.validate_python(line["calls"])
        _check_prediction_size(sum(self._check_call(call, outcome.arm_index) for call in calls))
        self.unreferenced_bytes = 0
        return PackedPrediction(outcome, calls)

    def _check_call(self, call: PackedCall, arm_index: int) -> int:
        """Return the unpacked size of `call` in bytes."""
        labels = self._get_fragment(call["labels"], "labels")
        require_condition(len(call["logprobs"]) in (0, labels.length), "'logprobs' is not one value for each label")
        text_fragments = [self._get_fragment(index, "text") for _, index in call["blocks"]]
        token_fragments = [self._get_fragment(index, "integers") for index in call["ids"]]
        layout_fragments = [self._get_fragment(index, "integers") for index in call["chart"] or ()]
        require_condition(
            all(fragment.max_value <= layout_fragments[0].length for fragment in layout_fragments[1:]),
            "a page number in 'chart' is out of range",
        )
        demo_fragments = [self._get_fragment(call["demos"], "integers")] if "demos" in call else []
        require_condition(
            all(fragment.max_value < self._get_pool_size(arm_index) for fragment in demo_fragments),
            "an index in 'demos' exceeds the demo pool",
        )
        return sum(
            fragment.byte_count
            for fragment in (labels, *text_fragments, *token_fragments, *layout_fragments, *demo_fragments)
        )

    def _get_fragment(self, index: int, kind: FragmentKind) -> FragmentSummary:
        require_condition(
            index < len(self.fragment_summaries), "a call refers to a fragment that no earlier line defines"
        )
        fragment = self.fragment_summaries[index]
        is_valid_empty_list = fragment.kind is None and kind != "text"
        if fragment.kind != kind and not is_valid_empty_list:
            raise ValueError(f"fragment {index}: expected type {kind}")
        return fragment

    def _get_pool_size(self, arm_index: int) -> int:
        if arm_index not in self.pool_sizes:
            settings = self.experiment.arms[arm_index].settings
            # Indices into a corpus are never dereferenced, so they need no bound.
            is_corpus = settings.selector_spec.uses_unlabelled_text
            self.pool_sizes[arm_index] = MAX_INTEGER if is_corpus else len(self.experiment.get_demo_pool(settings).rows)
        return self.pool_sizes[arm_index]


def renumber_fragments(call: PackedCall, get_fragment_id: Callable[[int], int]) -> dict[str, object]:
    renumbered_fields: dict[str, object] = {
        "blocks": [(kind, get_fragment_id(index)) for kind, index in call["blocks"]],
        "ids": [*map(get_fragment_id, call["ids"])],
        "labels": get_fragment_id(call["labels"]),
        "chart": call["chart"] and [*map(get_fragment_id, call["chart"])],
    }
    if "demos" in call:
        renumbered_fields["demos"] = get_fragment_id(call["demos"])
    return {**call, **renumbered_fields}


def _summarize_fragment(content: Any) -> FragmentSummary:
    if isinstance(content, str):
        return FragmentSummary("text", len(content), len(content))
    require_condition(isinstance(content, list), "a fragment must be a string or a list")
    if not content:
        return FragmentSummary(None, 0, 0)
    if isinstance(content[0], list):
        labels = dict(LABELS_ADAPTER.validate_python(content))
        require_condition(len(labels) == len(content), "a fragment has a duplicate label")
        byte_count = sum(len(label) + BYTES_PER_INTEGER * len(token_ids) for label, token_ids in labels.items())
        return FragmentSummary("labels", len(labels), byte_count)
    return FragmentSummary(
        "integers", len(content), BYTES_PER_INTEGER * len(content), max(INTEGERS_ADAPTER.validate_python(content))
    )


def _parse_outcome(line: dict[str, Any]) -> Outcome:
    outcome = decode_outcome(FieldReader(line["outcome"]))
    text_length = len(outcome.prediction or "") + len(outcome.gold or "")
    require_condition(text_length <= MAX_RECORD_CHARACTERS, f"'outcome' exceeds {MAX_RECORD_CHARACTERS:,} characters")
    require_condition(outcome.state != "pending", "'state' is pending")
    require_condition(0 <= outcome.fingerprint <= MAX_INTEGER, "'fingerprint' is out of range")
    require_condition(
        outcome.score is None or 0 <= outcome.score <= 1, f"'score' is {outcome.score}, not between 0 and 1"
    )
    for name, value in outcome.measures.items():
        limit = 1 if name in METRIC_SPECS else MAX_MAGNITUDE
        is_valid = name == "margin" or 0 <= value <= limit  # a margin over a label at -inf is infinite
        require_condition(is_valid, f"the measure {name!r:.40} is {value}, not between 0 and {limit:g}")
    return replace(outcome, state="refused") if line.get("refused") else outcome


def _check_prediction_size(byte_count: int) -> None:
    if byte_count > MAX_PREDICTION_BYTES:
        raise UnsupportedBundleError(
            f"has a prediction whose prompts exceed the limit of {MAX_PREDICTION_BYTES // 10**6} MB"
        )
