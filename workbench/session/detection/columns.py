"""Detects the columns that contain the input, the options and the passages."""

import re
from collections.abc import Sequence
from itertools import takewhile

from workbench.data import targets
from workbench.data.cells import find_matches, find_object, get_cell, has_shared_field, list_paths
from workbench.data.column_names import (
    CHOICE_NAMES,
    COMMENT_WORDS,
    DISTRACTORS_NAME_PATTERN,
    EVIDENCE_NAME_PATTERN,
    INPUT_NAMES,
    SUBJECT_NAMES,
    TITLE_WORDS,
    TRAILING_COMMENT_WORDS,
    is_gold_name,
)
from workbench.data.readers.grid import UNNAMED_COLUMN_PATTERN
from workbench.errors import InputError
from workbench.experiment.field_checks import has_passage_metadata
from workbench.session.detection.column_profile import ColumnProfile

OPTION_NAME_PATTERN = re.compile(r"[A-J]|(option|choice|sol|ending)[ _]?[a-j\d]|(op|answer[ _]?)[a-e]", re.IGNORECASE)
PAIR_SUFFIXES = ("a", "b", "one", "two", "left", "right")
MIN_PROSE_WORDS = 3


def infer_input_columns(
    profile: ColumnProfile, columns: Sequence[str], gold: str, *, is_label_task: bool
) -> tuple[str, ...]:
    """The columns with a known input name, or else the longest. Any other column might leak the answer."""
    candidates = [
        column
        for column in columns
        if profile.get_name_words(column) not in (["id"], ["idx"]) and not _has_gold(profile, column, gold)
    ]
    text_columns = [column for column in candidates if not find_object(get_cell(profile.rows[0], column))]
    if not text_columns:
        raise InputError("The data has no column left to show the model. Name one with --input.")
    inputs = [column for name in INPUT_NAMES for column in _find_columns_by_name(profile, text_columns, name)]
    # The texts in a list of objects are often spans or replies that leak the answer.
    inputs = [column for column in inputs if not _is_in_list(profile, column)] or inputs
    inputs = [column for column in inputs if not _is_filled_template(profile, column, inputs, gold)]
    headings = [column for column in inputs if profile.get_name_words(column) == ["subject"]]
    if any(profile.get_name_words(column) in (["question"], ["problem"]) for column in inputs):
        # With a message, `subject` is its heading. With a question, `subject` is its academic field and `query` is the
        # SQL that answers it.
        inputs = [column for column in inputs if profile.get_name_words(column) not in (["subject"], ["query"])]
    elif inputs == headings:
        inputs += _find_longest_columns(profile, text_columns, gold)
    if is_label_task:
        subjects = _find_subjects(profile, candidates, gold)
        inputs += [column for column in subjects if not _is_excerpt(profile, column, inputs)]
    return tuple(dict.fromkeys(inputs))


def _is_excerpt(profile: ColumnProfile, column: str, inputs: Sequence[str]) -> bool:
    return is_prose(profile, column) and any(
        is_substring_column(profile, column, other_column) for other_column in inputs
    )


def infer_choice_columns(profile: ColumnProfile) -> str | list[str] | None:
    # Inside a list, as in an annotation's result, `choices` contains the selected answer and not the options.
    columns = [column for column in profile.names if not _is_in_list(profile, column)]
    for column in columns:
        if profile.names[column].casefold() in CHOICE_NAMES:
            return column
    option_columns = [column for column in columns if OPTION_NAME_PATTERN.fullmatch(profile.names[column])]
    if len(option_columns) > 1 and (
        len(option_columns) > 2 or len(option_columns[0]) > 1 or option_columns == ["A", "B"]
    ):
        return option_columns
    # A headerless table can have the columns: question, options, letter of the correct option.
    letters = targets.LETTERS[: max(0, len(columns) - 2)]
    is_headerless = len(letters) > 1 and all(map(UNNAMED_COLUMN_PATTERN.fullmatch, columns))
    keys = set(filter(None, profile.get_texts(columns[-1]))) if is_headerless else set()
    return columns[1:-1] if keys and keys.issubset(letters) else None


def infer_passage_columns(profile: ColumnProfile, columns: Sequence[str]) -> dict[str, str]:
    """The `evidence` and `distractors` columns, if the table has both."""
    passage_columns = {}
    for key, pattern in (("evidence", EVIDENCE_NAME_PATTERN), ("distractors", DISTRACTORS_NAME_PATTERN)):
        column = next((name for name in columns if pattern.fullmatch(" ".join(profile.get_name_words(name)))), None)
        if column is None:
            return {}
        has_metadata = any(has_passage_metadata(get_cell(row, column)) for row in profile.rows)
        passage_columns[key] = f"{column}.text" if has_metadata else column
    return passage_columns


def _get_base_name(profile: ColumnProfile, column: str) -> str:
    """The name without a pair suffix or digits. Equal for `text_a` and `text_b`, or `#1 String` and `#2 String`."""
    words = profile.get_name_words(column)
    return " ".join(words[:-1] if words[1:] and words[-1] in PAIR_SUFFIXES else words)


def _find_columns_by_name(profile: ColumnProfile, columns: Sequence[str], name: str) -> list[str]:
    """The columns whose base name is `name`. A top-level `text` takes precedence over `reply.text`."""
    matches = [column for column in columns if _get_base_name(profile, column) == name]
    top_level_matches = [column for column in matches if profile.names[column] == column]
    return top_level_matches or matches


def _find_longest_columns(profile: ColumnProfile, columns: Sequence[str], gold: str) -> list[str]:
    """The column with the greatest mean length, and any column with the same base name."""
    non_gold_columns = [column for column in columns if not is_gold_name(profile.names[column])]
    candidates = [column for column in non_gold_columns if not is_comment_column(profile, column, gold)] or columns
    # A prose column after the gold column is usually an explanation, so `leading_columns` are preferred.
    prose_columns = [column for column in candidates if is_prose(profile, column)]
    leading_columns = [
        column
        for column in prose_columns
        if profile.is_before(column, gold) and set(profile.get_name_words(column)).isdisjoint(TITLE_WORDS)
    ]
    longest_column = max(leading_columns or prose_columns or candidates, key=profile.get_mean_length)
    if not UNNAMED_COLUMN_PATTERN.fullmatch(longest_column):
        pair = [
            column
            for column in candidates
            if _get_base_name(profile, column) == _get_base_name(profile, longest_column)
        ]
        return [
            column
            for column in pair
            if column == longest_column or not is_substring_column(profile, column, longest_column)
        ]
    # In a headerless table, the inputs are the prose columns on the same side of `gold` as `longest_column`.
    same_side_columns = [
        column for column in candidates if profile.is_before(column, gold) == profile.is_before(longest_column, gold)
    ]
    return [
        column
        for column in candidates
        if column == longest_column or (column in same_side_columns and is_prose(profile, column))
    ]


def _find_subjects(profile: ColumnProfile, columns: Sequence[str], gold: str) -> list[str]:
    """The columns that contain the subject of a label: a word or claim or, for a binary label, a response."""
    names = list(SUBJECT_NAMES)
    if len(set(profile.get_texts(gold))) == 2:
        names += ["response", "answer"]
    subjects = [column for name in names for column in _find_columns_by_name(profile, columns, name)]
    subjects = [column for column in subjects if not _has_nested_lists(profile, column)]
    paths = list_paths([{column: get_cell(profile.rows[0], column) for column in subjects}])
    is_offset = {path: path not in subjects and all(map(str.isdecimal, profile.get_texts(path))) for path in paths}
    return [path for path in paths if not is_offset[path] and not is_gold_synonym(profile, path, gold)]


def is_substring_column(profile: ColumnProfile, column: str, superstring_column: str) -> bool:
    text_pairs = zip(profile.get_texts(column), profile.get_texts(superstring_column), strict=True)
    return all(substring.casefold() in superstring.casefold() for substring, superstring in text_pairs)


def is_comment_column(profile: ColumnProfile, column: str, gold: str) -> bool:
    words = set(profile.get_name_words(column))
    if not words.isdisjoint(COMMENT_WORDS):
        return True
    leading_columns = takewhile(lambda name: name != gold, profile.names)
    is_trailing = not words.isdisjoint(TRAILING_COMMENT_WORDS) and not profile.is_before(column, gold)
    return is_trailing and any(is_prose(profile, other_column) for other_column in leading_columns)


def _has_nested_lists(profile: ColumnProfile, column: str) -> bool:
    """Whether `column` contains nested lists, which are unnamed records such as evidence ids and offsets."""
    cells = (get_cell(row, column) for row in profile.rows)
    return any(isinstance(item, list) for cell in cells if isinstance(cell, list) for item in cell)


def is_prose(profile: ColumnProfile, column: str) -> bool:
    return profile.get_mean_word_count(column) >= MIN_PROSE_WORDS


def _is_in_list(profile: ColumnProfile, column: str) -> bool:
    is_nested = profile.names[column] != column
    return is_nested and any(match.is_list_item for row in profile.rows for match in find_matches(row, column))


def _has_gold(profile: ColumnProfile, column: str, gold: str) -> bool:
    """Whether `column` is the `gold` field, contains it, or is a copy of it."""
    if not gold:
        return False
    return profile.get_texts(column) == profile.get_texts(gold) or has_shared_field(profile.rows[0], column, gold)


def is_gold_synonym(profile: ColumnProfile, column: str, gold: str) -> bool:
    """Whether each value of `gold` determines the value of `column`, as a label code determines its name."""
    golds = profile.get_texts(gold)
    return len(set(zip(profile.get_texts(column), golds, strict=True))) == len(set(golds)) < len(golds)


def _is_filled_template(profile: ColumnProfile, column: str, inputs: Sequence[str], gold: str) -> bool:
    """Whether `column` is one of `inputs` followed by `gold`, as `text` is in many fine-tuning datasets."""

    def has_gold_after(other_column: str) -> bool:
        row_texts = zip(
            profile.get_texts(column), profile.get_texts(other_column), profile.get_texts(gold), strict=True
        )
        matches = [
            answer in text.partition(input_text)[2] for text, input_text, answer in row_texts if input_text and answer
        ]
        return 2 * matches.count(True) > len(matches)

    return bool(gold) and any(has_gold_after(other_column) for other_column in inputs if other_column != column)
