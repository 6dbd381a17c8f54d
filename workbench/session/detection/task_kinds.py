"""Infers the task kind from the gold column, and the settings that its values need."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import mean

from workbench.config.dotted_keys import RawConfig, validate_section
from workbench.config.schema import MAX_LABELS, Row, Task
from workbench.data import targets
from workbench.data.column_names import LABEL_NAMES, SCORE_WORDS, is_gold_name
from workbench.data.decimals import DECIMAL_SEPARATOR_KEY, infer_decimal_separator, normalize_number
from workbench.data.numbers import parse_gold_number
from workbench.data.sample import Sample
from workbench.data.table import Table
from workbench.experiment.gold_checks import find_joined_labels
from workbench.session.detection.column_profile import ColumnProfile, has_repeats
from workbench.session.detection.dataset_spec import DatasetSpec
from workbench.session.detection.missing_values import find_missing_markers, is_possible_marker

MAX_SHORT_BYTES = 80
MAX_NUMERIC_LABELS = 10
MAX_MARKER_LENGTH = 4
FRACTION_PATTERN = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")
LONG_FRACTION_PATTERN = re.compile(r",(\d{3}|0\d)|\.")
SUMMARY_NAMES = ("summary", "highlights")
ANSWER_NAMES = ("answer", "answers", "ideal", "aliases", "reference", "references")


def infer_task_kind(profile: ColumnProfile, gold: str, markers: Collection[str]) -> str:
    """The task kind for the column `gold`. Never `choice`, which `infer_dataset_spec` selects from the options."""
    cells = [cell for row in profile.rows if (cell := targets.get_raw_gold(row, gold))]
    answers = list_answers(profile, gold, markers)
    name_words = set(profile.get_name_words(gold))
    if not answers:
        return "label" if cells else "short"
    distinct_answers = set(answers)
    has_label_name = not name_words.isdisjoint(LABEL_NAMES)
    has_question = _has_question(profile)
    # A multi-label column is classified as `label`, so that validation rejects it.
    if any(len(cell) > 1 for cell in cells):
        is_categorical = has_label_name or (
            has_repeats(answers) and not has_question and name_words.isdisjoint(ANSWER_NAMES)
        )
    else:
        is_categorical = has_label_name or has_repeats([answer for cell in cells for answer in cell])
    if all(map(is_number, distinct_answers)):
        has_many_values = len(distinct_answers) > MAX_NUMERIC_LABELS
        if can_be_label_codes(profile, gold, distinct_answers) and find_joined_labels(distinct_answers):
            return "label"
        has_fraction = any(map(FRACTION_PATTERN.fullmatch, distinct_answers))
        if has_label_name:
            is_quantity = has_fraction and has_many_values
        else:
            is_quantity = has_fraction or (has_question and has_many_values)
        return "label" if is_categorical and not is_quantity and len(distinct_answers) <= MAX_LABELS else "number"
    if is_categorical and len(distinct_answers) <= MAX_LABELS:
        return "label"
    max_bytes = MAX_SHORT_BYTES if name_words.isdisjoint(SUMMARY_NAMES) else MAX_SHORT_BYTES / 2
    is_long = mean(len(answer.encode()) for answer in answers) > max_bytes
    return "summary" if is_long and not needs_exact_match(profile, gold) else "short"


def list_answers(profile: ColumnProfile, gold: str, markers: Collection[str]) -> list[str]:
    """The gold values, except the user's missing-value `markers` and the values that are usually such markers."""
    gold_values = (value for row in profile.rows for value in targets.get_raw_gold(row, gold))
    return [value for value in gold_values if value not in markers and not is_possible_marker(value)]


def is_number(value: str) -> bool:
    return any(parse_gold_number(normalize_number(value, separator)) for separator in ".,")


def can_be_label_codes(profile: ColumnProfile, gold: str, gold_values: Collection[str]) -> bool:
    """Whether a value such as `0,2` can list two label codes. False for scores, questions and `1,250`-like values."""
    is_quantity = _has_question(profile) or not set(profile.get_name_words(gold)).isdisjoint(SCORE_WORDS)
    return not is_quantity and not any(map(LONG_FRACTION_PATTERN.search, gold_values))


def needs_exact_match(profile: ColumnProfile, gold: str) -> bool:
    """Whether most answers are symbols, or are the words of another column in a new order."""
    golds = profile.get_texts(gold)
    filled_count = len([text for text in golds if text])
    symbolic_golds = [
        text for text in golds if text and 2 * len(re.findall(r"[^\w\s]", text)) >= len(text.replace(" ", ""))
    ]
    other_columns = (column for column in profile.names if column != gold and not is_gold_name(profile.names[column]))
    reordered_counts = (
        sum(map(_is_reordering, golds, profile.get_texts(column), strict=True)) for column in other_columns
    )
    return 2 * max(len(symbolic_golds), *reordered_counts, 0) > filled_count


def infer_gold_settings(spec: DatasetSpec, profile: ColumnProfile, choices: str | list[str] | None) -> RawConfig:
    """Settings by dotted key for the result of `infer_dataset_spec`. None means the default."""
    table = spec.load_table()
    kind = spec.kind_spec
    gold = spec.gold or ""
    query_counts = _count_golds(table.rows, gold)
    demo_counts = _count_golds(spec.load_table("demos").rows, gold) if spec.demos else Counter()
    markers = spec.settings.get("task.missing")
    if markers is None:
        declared_labels = [*(spec.settings.get("task.labels") or ()), *(spec.settings.get("task.names") or ())]
        if choices:
            declared_labels += _list_gold_options(table, gold, choices)
        detected_markers = find_missing_markers(kind, query_counts, demo_counts)
        markers = [marker for marker in detected_markers if marker not in declared_labels]
    gold_values = [value for value in query_counts + demo_counts if value not in markers]
    settings: RawConfig = {"task.missing": markers}
    if DECIMAL_SEPARATOR_KEY not in spec.settings and _has_quantities(spec, profile, gold_values):
        settings[DECIMAL_SEPARATOR_KEY] = infer_decimal_separator(gold_values, table.layout.delimiter)
    if kind.is_numeric and any("####" in value for value in gold_values):
        settings["task.rationale"] = gold
    if kind.has_options and choices:
        letter_task = validate_section(Task, {"kind": spec.kind, "gold": gold, "choices": choices, "missing": markers})
        settings["task.names"] = _get_letter_names(table, letter_task)
    if kind.is_short_text and gold_values and needs_exact_match(profile, gold):
        # The byte length is an upper bound on the token count.
        max_tokens = max(len(value.encode()) for value in gold_values)
        settings["task.metric"] = "exact"
        settings["max_new_tokens"] = max_tokens if max_tokens > kind.default_max_new_tokens else None
    return settings


def _has_question(profile: ColumnProfile) -> bool:
    return any(profile.get_name_words(column) in (["question"], ["problem"]) for column in profile.names)


def _is_reordering(answer: str, text: str) -> bool:
    """Whether consecutive words of `text` are those of `answer` in another order."""
    if len(text) > 4 * len(answer) + MAX_SHORT_BYTES:
        return False
    answer_words = re.findall(r"\w+", answer.casefold())
    text_words = re.findall(r"\w+", text.casefold())
    if len(answer_words) < 3 or Counter(answer_words) - Counter(text_words):
        return False
    windows = (text_words[start : start + len(answer_words)] for start in range(len(text_words)))
    sorted_answer_words = sorted(answer_words)
    return any(window != answer_words and sorted(window) == sorted_answer_words for window in windows)


def _count_golds(rows: Sequence[Row], gold: str) -> Counter[str]:
    return Counter(value for row in rows for value in targets.get_raw_gold(row, gold))


def _has_quantities(spec: DatasetSpec, profile: ColumnProfile, gold_values: list[str]) -> bool:
    """Whether `gold_values` are numbers. Labels such as `3.1` and `3.10` are distinct, unless the column is a score."""
    if not spec.kind_spec.has_labels:
        return spec.kind_spec.is_numeric
    if not set(profile.get_name_words(spec.gold or "")).isdisjoint(SCORE_WORDS):
        return True
    return all(re.fullmatch(r"-?(0|[1-9]\d*)([.,]0{1,2}|\.0+)?", value) for value in gold_values)


def _list_gold_options(table: Table, gold: str, choices: str | list[str]) -> list[str]:
    """The short gold values, such as `None`, that are the text of one of their row's options."""
    task = validate_section(Task, {"choices": choices})
    gold_values = []
    for row in table.rows:
        sample = Sample(task, row)
        short_values = (value for value in targets.get_raw_gold(row, gold) if len(value) <= MAX_MARKER_LENGTH)
        gold_values += [value for value in short_values if value in sample.options]
    return gold_values


def _get_letter_names(table: Table, task: Task) -> dict[str, str] | None:
    """`task.names` for a gold column that contains zero-based or one-based option numbers. Otherwise None."""
    codes = set(_count_golds(table.rows, task.gold or "")).difference(task.missing)
    if not all(map(str.isdecimal, codes)):
        return None
    samples = [Sample(task, row) for row in table.rows]
    if all(answer in targets.LETTERS for sample in samples for answer in sample.gold):
        return None  # the numbers are the options' texts or names
    option_count = max(len(sample.options) for sample in samples)
    if "0" not in codes and str(option_count) not in codes:
        return None  # both numberings are possible; validation asks the user to choose
    first_code = 0 if "0" in codes else 1
    return {str(code): letter for code, letter in enumerate(targets.LETTERS[:option_count], first_code)}
