"""Detects the values of a gold column that mark a missing answer."""

import re
from collections import Counter

lazy from rapidfuzz.distance import OSA

from workbench.config.schema import MAX_LABELS
from workbench.config.task_kinds import TaskKindSpec
from workbench.data.targets import normalize_label

MARKER_PATTERN = re.compile(
    r"[-–—]+|\?+|#?n/a|n\.a\.|null|nan|<na>|#(div/0|value|ref|num|null)!|#name\?|\\n"
    r"|tbd|(un|not )label?led|no label|[(\[<](blank|empty|missing|none|null)[)\]>]",
    re.IGNORECASE,
)
# `NA` and `none` can be valid labels (a region, a severity), so they are markers only among numbers or options.
WORD_MARKER_PATTERN = re.compile(r"na|none", re.IGNORECASE)
INTEGER_CODE_PATTERN = re.compile(r"[1-9]\d*|-1|0")
HIDDEN_LABEL = "-1"
MIN_TYPO_LENGTH = 5
MIN_LABEL_COUNT = 3


def is_possible_marker(value: str) -> bool:
    return bool(MARKER_PATTERN.fullmatch(value) or WORD_MARKER_PATTERN.fullmatch(value))


def find_missing_markers(kind: TaskKindSpec, query_counts: Counter[str], demo_counts: Counter[str]) -> list[str]:
    """`query_counts` and `demo_counts` count gold values. `demo_counts` is empty without a separate demo file."""
    counts = query_counts + demo_counts
    non_marker_values = [value for value in counts if not is_possible_marker(value)]
    # If all other values are symbols, such as `+`, then `-` is a label and not a marker.
    if non_marker_values and not any(map(str.isalnum, "".join(non_marker_values))):
        return []
    has_integer_codes = len(non_marker_values) > 1 and all(map(INTEGER_CODE_PATTERN.fullmatch, non_marker_values))
    markers = [value for value in counts if MARKER_PATTERN.fullmatch(value)]
    if kind.is_numeric or kind.has_options or has_integer_codes:
        word_markers = filter(WORD_MARKER_PATTERN.fullmatch, counts)
        markers += [value for value in word_markers if kind.is_numeric or _is_rare(value, counts)]
    if kind.has_candidates and _is_hidden_label(counts, demo_counts, non_marker_values):
        markers.append(HIDDEN_LABEL)
    if counts.keys() == {"accept", "reject", "ignore"}:  # the three decisions in a Prodigy export
        markers.append("ignore")
    if kind.has_labels and len(non_marker_values) <= MAX_LABELS:
        markers += _find_typos(counts)
    return markers


def _is_rare(value: str, counts: Counter[str]) -> bool:
    """Whether `value` has under a quarter of the other values' mean count, or occurs once while they repeat."""
    mean_count = (counts.total() - counts[value]) / max(1, len(counts) - 1)
    return counts[value] < mean_count / 4 or (counts[value] == 1 and mean_count >= MIN_LABEL_COUNT)


def _is_hidden_label(counts: Counter[str], demo_counts: Counter[str], non_marker_values: list[str]) -> bool:
    """Whether `HIDDEN_LABEL` marks a withheld gold value, instead of being a label on a scale such as -1, 0, 1."""
    if HIDDEN_LABEL not in counts:
        return False
    other_labels = {value for value in non_marker_values if value != HIDDEN_LABEL}
    if not other_labels or (demo_counts and HIDDEN_LABEL not in demo_counts):
        return True
    if len(other_labels) < 2 or any(value.startswith("-") for value in other_labels):
        return False
    if other_labels <= {"0", "1", "+1"}:
        return not demo_counts and _is_rare(HIDDEN_LABEL, counts)
    return not demo_counts or _is_rare(HIDDEN_LABEL, demo_counts)


def _find_typos(counts: Counter[str]) -> list[str]:
    """Values that occur once and are one edit from a frequent label."""
    key_counts = Counter[str]()
    for value, count in counts.items():
        key_counts[normalize_label(value)] += count
    frequent_labels = [key for key, count in key_counts.items() if count >= MIN_LABEL_COUNT]
    singletons = [value for value in counts if key_counts[normalize_label(value)] == 1]
    return [value for value in singletons if any(_is_typo(normalize_label(value), label) for label in frequent_labels)]


def _is_typo(value: str, label: str) -> bool:
    """`class b` is not a typo of `class a`, nor `level10` of `level1`, nor `atypical` of `typical`."""
    if OSA.distance(value, label, score_cutoff=1) != 1 or value == f"a{label}" or label == f"a{value}":
        return False
    changed_words = set(re.split(r"[ _-]", value)) ^ set(re.split(r"[ _-]", label))
    return (
        all(map(str.isalpha, changed_words))
        and max(map(len, changed_words), default=MIN_TYPO_LENGTH) >= MIN_TYPO_LENGTH
    )
