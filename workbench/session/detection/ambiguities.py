"""Rejects an inferred gold column, input column or task kind that is ambiguous."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from workbench.data.cells import get_cell, has_shared_field
from workbench.data.column_names import (
    INPUT_NAMES,
    LABEL_NAMES,
    METADATA_WORDS,
    OUTPUT_WORDS,
    TITLE_WORDS,
    is_gold_name,
)
from workbench.data.decimals import DECIMAL_SEPARATOR_KEY
from workbench.data.targets import get_raw_gold
from workbench.errors import InputError
from workbench.session.detection.column_profile import ColumnProfile
from workbench.session.detection.columns import is_comment_column, is_gold_synonym, is_prose, is_substring_column
from workbench.session.detection.dataset_spec import DatasetSpec
from workbench.session.detection.gold_column import list_gold_candidates
from workbench.session.detection.task_kinds import can_be_label_codes, is_number, list_answers

MIN_PASSAGE_WORDS = 4
# A column after the gold is a possible input if its mean length exceeds that of the known inputs by this factor.
PASSAGE_LENGTH_FACTOR = 2
MIN_CONFLICT_SHARE = 0.25
MIN_NUMBER_SHARE = 0.75
MAX_LISTED_VALUES = 5
MAX_LISTED_MARKERS = 20
LETTER_PATTERN = re.compile(r"[^\W\d_]")
REPLY_PATTERN = re.compile(
    r"(?:\b(?:assistant|response|answer|label)\s*:|\[/INST\]|<\|im_start\|>assistant)\s*(\w.*)", re.I
)
TRAILING_LABEL_PATTERN = re.compile(r"(?:[@|\t]| - |::|=>)\s*(\w+)$")


def check_inferred_spec(
    requested_spec: DatasetSpec, spec: DatasetSpec, profile: ColumnProfile, other_columns: Sequence[str]
) -> None:
    """`spec` is the result of `infer_dataset_spec(requested)`. `other_columns` are its option and passage columns."""
    used_columns = [*spec.inputs, *filter(None, [spec.gold]), *other_columns]
    unused_columns = [
        column
        for column in profile.names
        if not any(has_shared_field(profile.rows[0], column, other) or column == other for other in used_columns)
        and set(profile.get_name_words(column)).isdisjoint(METADATA_WORDS)
    ]
    error_messages: list[str] = []
    if requested_spec.gold is None:
        error_messages += _find_parallel_lists(profile)
        error_messages += (
            _find_alternative_golds(spec, profile) if spec.gold else _find_unnamed_gold(spec, profile, unused_columns)
        )
    if spec.has_inferred_inputs:
        error_messages += _find_omitted_inputs(spec, profile, unused_columns)
    if not requested_spec.inputs and requested_spec.gold != "":
        error_messages += _find_embedded_answers(spec, profile)
    if requested_spec.kind is None and spec.gold:
        error_messages += _find_kind_errors(spec, profile)
    if error_messages:
        raise InputError(error_messages[0])


def _format_options(option: str, columns: Sequence[str], separator: str = " ") -> str:
    return separator.join(f"{option} {shlex.quote(column)}" for column in columns)


def _quote_names(names: Sequence[str]) -> str:
    return ", ".join(f"'{name:.40}'" for name in names[:MAX_LISTED_VALUES])


def _find_parallel_lists(profile: ColumnProfile) -> Iterator[str]:
    questions = profile.rows[0].get("questions")
    answers = profile.rows[0].get("answers")
    if isinstance(questions, list) and isinstance(answers, list) and len(questions) == len(answers):
        yield (
            "Each row lists several 'questions' and their 'answers', but a query is one question. "
            "Write one row for each question."
        )


def _find_alternative_golds(spec: DatasetSpec, profile: ColumnProfile) -> Iterator[str]:
    if not spec.gold or spec.kind_spec.has_options:
        return
    candidates = list_gold_candidates(profile, list(profile.names), has_choices=False)
    alternatives = [
        column
        for column in candidates
        if column not in (spec.gold, *spec.inputs) and not is_gold_synonym(profile, column, spec.gold)
    ]
    if alternatives and spec.gold in candidates:
        yield f"Several columns could be the gold answer. {_format_gold_hint([spec.gold, *alternatives])}"


def _find_unnamed_gold(spec: DatasetSpec, profile: ColumnProfile, unused_columns: list[str]) -> Iterator[str]:
    """Report the `unused_columns` that could be the gold column, for a `spec` without one."""
    has_text = any(is_prose(profile, column) for column in spec.inputs)
    candidates = [
        column
        for column in unused_columns
        if isinstance(get_cell(profile.rows[0], column), list)
        or (_is_passage(profile, column) and not _is_title(spec, profile, column))
        or (not has_text and not _is_row_number_column(profile, column))
    ]
    if candidates and spec.has_inferred_inputs:
        yield f"No column is named like a gold answer. {_format_gold_hint(candidates)}"


def _format_gold_hint(columns: Sequence[str]) -> str:
    options = _format_options("--gold", columns[:MAX_LISTED_VALUES], " or ")
    return f"Name it with {options}. If there is none, use --gold ''."


def _find_omitted_inputs(spec: DatasetSpec, profile: ColumnProfile, unused_columns: list[str]) -> Iterator[str]:
    gold = spec.gold or ""
    if comment_columns := [column for column in spec.inputs if is_comment_column(profile, column, gold)]:
        yield f"{_quote_names(comment_columns)} could leak the answer. Name the columns to show with --input."
    unused_columns = [column for column in unused_columns if not is_gold_synonym(profile, column, gold)]
    if any(is_prose(profile, column) or _has_input_name(profile, column) for column in spec.inputs):
        unused_columns = [column for column in unused_columns if not is_comment_column(profile, column, gold)]
        omitted_columns = [column for column in unused_columns if _is_possible_input(spec, profile, column)]
        omitted_columns = omitted_columns or _find_distinguishing_columns(spec, profile, unused_columns)
    else:  # a table of features
        varying_columns = [
            column
            for column in unused_columns
            if len(set(profile.get_texts(column))) > 1 and not _is_row_number_column(profile, column)
        ]
        omitted_columns = [
            column
            for column in varying_columns
            if profile.is_before(column, gold) or not is_comment_column(profile, column, gold)
        ]
    if omitted_columns:
        inputs = [column for column in profile.names if column in (*spec.inputs, *omitted_columns)]
        yield (
            f"{_quote_names(omitted_columns)} could be input that the answer depends on, or could leak the answer. "
            f"Name the columns to show, with some or all of: {_format_options('--input', inputs)}."
        )


def _is_passage(profile: ColumnProfile, column: str) -> bool:
    distinct_texts = set(filter(None, profile.get_texts(column)))
    return (
        len(distinct_texts) > 1
        and any(map(LETTER_PATTERN.search, distinct_texts))
        and profile.get_mean_word_count(column) >= MIN_PASSAGE_WORDS
    )


def _is_row_number_column(profile: ColumnProfile, column: str) -> bool:
    numbers = [int(text) for text in profile.get_texts(column) if re.fullmatch("[0-9]{1,18}", text)]
    is_first = column == next(iter(profile.names))
    return is_first and len(numbers) == len(profile.rows) and numbers == sorted(set(numbers))


def _has_input_name(profile: ColumnProfile, column: str) -> bool:
    return not set(profile.get_name_words(column)).isdisjoint(INPUT_NAMES)


def _is_title(spec: DatasetSpec, profile: ColumnProfile, column: str) -> bool:
    """Whether `column` is the heading of a longer input."""
    is_shorter = profile.get_mean_length(column) < max(map(profile.get_mean_length, spec.inputs))
    return is_shorter and not set(profile.get_name_words(column)).isdisjoint(TITLE_WORDS)


def _is_possible_input(spec: DatasetSpec, profile: ColumnProfile, column: str) -> bool:
    """Whether `column` is text on the same side of the gold as the inputs, or is much longer than they are."""
    words = set(profile.get_name_words(column))
    if not _is_passage(profile, column) or _is_title(spec, profile, column) or not words.isdisjoint(LABEL_NAMES):
        return False
    if not spec.kind_spec.has_labels and (is_gold_name(profile.names[column]) or not words.isdisjoint(OUTPUT_WORDS)):
        return False
    if any(
        is_substring_column(profile, column, input_column) or is_substring_column(profile, input_column, column)
        for input_column in spec.inputs
    ):
        return False
    sides = {profile.is_before(input_column, spec.gold or "") for input_column in spec.inputs}
    factor = PASSAGE_LENGTH_FACTOR if any(_has_input_name(profile, input_column) for input_column in spec.inputs) else 1
    is_longest = profile.get_mean_length(column) > factor * max(map(profile.get_mean_length, spec.inputs))
    return profile.is_before(column, spec.gold or "") in sides or is_longest


def _find_distinguishing_columns(spec: DatasetSpec, profile: ColumnProfile, unused_columns: list[str]) -> list[str]:
    """If rows with equal inputs often have different golds, the text columns that distinguish those rows."""

    def count_conflicts(columns: Sequence[str]) -> int:
        input_keys = list(zip(*map(profile.get_texts, columns), strict=True))
        input_gold_pairs = set(zip(input_keys, profile.get_texts(spec.gold or ""), strict=True))
        gold_counts = Counter(key for key, gold in input_gold_pairs if gold)
        return len([key for key in input_keys if gold_counts[key] > 1])

    conflict_count = count_conflicts(spec.inputs)
    if spec.kind_spec.has_options or conflict_count < MIN_CONFLICT_SHARE * len(profile.rows):
        return []
    text_columns = [column for column in unused_columns if any(map(LETTER_PATTERN.search, profile.get_texts(column)))]
    return [column for column in text_columns if 2 * count_conflicts([*spec.inputs, column]) < conflict_count]


def _find_embedded_answers(spec: DatasetSpec, profile: ColumnProfile) -> Iterator[str]:
    """Report an input column that includes the answer, as in fine-tuning datasets."""
    golds = profile.get_texts(spec.gold or "")
    for column in spec.inputs:
        cell_texts = profile.get_texts(column)
        replies = ["".join(REPLY_PATTERN.findall(text)[-1:]) for text in cell_texts]
        if spec.gold:
            matches = [gold for gold, reply in zip(golds, replies, strict=True) if gold and reply.strip(" .") == gold]
            labelled_count = len([gold for gold in golds if gold])
            is_embedded = labelled_count > 1 and len(matches) == labelled_count
        else:
            labels = [match[1] for text in cell_texts if (match := TRAILING_LABEL_PATTERN.search(text[-100:]))]
            has_labels = len(labels) == len(cell_texts) and 1 < len(set(labels)) <= len(labels) / 2
            is_embedded = has_labels or (all(replies) and len(set(replies)) > 1)
        if is_embedded:
            yield (
                f"The text in '{column}' seems to include the answer, as in {cell_texts[0][-60:]!r}. Move the "
                f"answers to a separate column, or keep the text with {_format_options('--input', spec.inputs)}."
            )


def _find_kind_errors(spec: DatasetSpec, profile: ColumnProfile) -> Iterator[str]:
    gold = spec.gold or ""
    gold_values = list_answers(profile, gold, spec.settings.get("task.missing") or ())
    non_numeric_values = [value for value in gold_values if not is_number(value)]
    has_outliers = spec.kind_spec.is_short_text or (
        spec.kind_spec.has_labels and len(set(non_numeric_values)) == len(non_numeric_values)
    )
    has_aliases = any(len(get_raw_gold(row, gold)) > 1 for row in profile.rows)
    if (
        non_numeric_values
        and has_outliers
        and not has_aliases
        and len(non_numeric_values) <= (1 - MIN_NUMBER_SHARE) * len(gold_values)
    ):
        all_values = (value for row in spec.load_table().rows for value in get_raw_gold(row, gold))
        non_numbers = [value for value in dict.fromkeys(all_values) if not is_number(value)][:MAX_LISTED_MARKERS]
        markers = shlex.quote(f"task.missing={json.dumps(non_numbers, ensure_ascii=False)}")
        yield (
            f"'{gold}' contains numbers, except for {_quote_names(non_numeric_values)}. Correct those cells, "
            f"leave their rows unscored with --set {markers}, or compare all answers as text with --kind {spec.kind}."
        )
    comma_values = [value for value in gold_values if "," in value]
    is_coded = (
        can_be_label_codes(profile, gold, gold_values)
        and profile.has_repeats(gold)
        and 2 * len(comma_values) < len(gold_values)
    )
    if spec.kind_spec.is_numeric and comma_values and is_coded and DECIMAL_SEPARATOR_KEY not in spec.settings:
        yield (
            f"'{comma_values[0]}' in '{gold}' could be one number or several labels, and multi-label tasks are not "
            "supported. If it is one number, use --kind number."
        )
