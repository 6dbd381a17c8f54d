"""Detects the gold column."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import digits

from workbench.data import targets
from workbench.data.cells import find_object, get_cell
from workbench.data.column_names import (
    EXACT_GOLD_NAMES,
    GOLD_QUALIFIERS,
    GOLD_WORDS,
    INPUT_NAMES,
    LABEL_NAMES,
    METADATA_WORDS,
    PREDICTION_WORDS,
    SCORE_WORDS,
    SENTIMENT_NAMES,
    SUBJECT_NAMES,
    is_gold_name,
)
from workbench.session.detection.column_profile import ColumnProfile
from workbench.session.detection.columns import is_prose

ID_CODE_PATTERN = re.compile(r"[a-z]{1,3}\d{2,}", re.IGNORECASE)
MIN_FILLED_SHARES = (0.9, 0.6)  # thresholds for a gold column's non-empty share, tried in this order
MAX_SPARSE_COLUMN_SHARE = 0.1


def infer_gold_column(profile: ColumnProfile, columns: Sequence[str], *, has_choices: bool) -> str:
    gold = next(iter(list_gold_candidates(profile, columns, has_choices=has_choices)), "")
    # An object with capitalised keys is not read as an answer and its aliases.
    return f"{gold}.Aliases" if "Aliases" in (find_object(get_cell(profile.rows[0], gold)) or ()) else gold


def list_gold_candidates(profile: ColumnProfile, columns: Sequence[str], *, has_choices: bool) -> list[str]:
    """The column whose name identifies it as the gold. Otherwise all possible columns, the most likely first."""
    eligible_columns = _list_eligible_columns(profile, columns)
    prediction_columns = [
        column for column in eligible_columns if not set(profile.get_name_words(column)).isdisjoint(PREDICTION_WORDS)
    ]
    eligible_columns = [column for column in eligible_columns if column not in prediction_columns]
    if prediction_columns:  # `correct` then indicates whether the prediction was correct
        eligible_columns = [
            column for column in eligible_columns if profile.get_name_words(column) != ["correct"]
        ] or eligible_columns
    if named_candidates := _list_candidates_by_name(profile, eligible_columns, has_choices=has_choices):
        return named_candidates
    reply_columns = [column for column in _find_replies(profile, columns) if column in eligible_columns]
    gold_predictions = [column for column in prediction_columns if is_gold_name(profile.names[column])]
    return list(
        dict.fromkeys(
            [*_list_candidates_by_values(profile, columns, eligible_columns), *reply_columns[:1], *gold_predictions]
        )
    )


def _list_eligible_columns(profile: ColumnProfile, columns: Sequence[str]) -> list[str]:
    """`columns` without metadata, sparse annotation columns and the subject of a sentiment label."""
    excluded_words = {*METADATA_WORDS, *GOLD_QUALIFIERS}
    eligible_columns = [column for column in columns if excluded_words.isdisjoint(profile.get_name_words(column))]
    eligible_columns = [
        column for column in eligible_columns if not _is_sparse_annotation_column(profile, column, eligible_columns)
    ]
    sentiment_columns = (
        column for column in eligible_columns if " ".join(profile.get_name_words(column)) in SENTIMENT_NAMES
    )
    if any(map(profile.has_repeats, sentiment_columns)):
        return [column for column in eligible_columns if not _is_subject(profile, column)]
    return eligible_columns


def _list_candidates_by_name(profile: ColumnProfile, columns: Sequence[str], *, has_choices: bool) -> list[str]:
    """The column with the best name, followed by its numbered siblings, such as `label_2` after `label_1`."""
    words_by_column = {column: profile.get_name_words(column) for column in columns}
    candidates = [column for column in columns if words_by_column[column] == ["best", "answer"]]
    # `label_score` is not a label if its values are all distinct.
    candidate_columns = [
        column
        for column in columns
        if "label" not in words_by_column[column]
        or words_by_column[column][-1] == "label"
        or profile.has_repeats(column)
    ]
    for word in GOLD_WORDS:
        if matches := [column for column in candidate_columns if word in words_by_column[column]]:
            candidates.append(min(matches, key=len))  # `answer`, not `long_answer`
    if has_choices:
        candidates += [column for column in reversed(columns) if _has_option_keys(profile, column)]
    candidates += [
        column for name in EXACT_GOLD_NAMES for column in columns if " ".join(words_by_column[column]) == name
    ]
    if not candidates:
        return []
    # A constant column such as `multi_label` is a setting, unless no other name matches.
    gold = next((column for column in candidates if len(set(profile.get_texts(column))) > 1), candidates[0])
    siblings = [
        column for column in columns if words_by_column[column] == words_by_column[gold] and gold[-1].isdecimal()
    ]
    return list(dict.fromkeys([gold, *siblings]))


def _list_candidates_by_values(
    profile: ColumnProfile, columns: Sequence[str], eligible_columns: Sequence[str]
) -> list[str]:
    """A categorical column with a label word in its name, or a final score, or else all categorical columns."""
    longest_column = max(columns, key=profile.get_mean_length, default="")
    categorical_columns = [
        column for column in reversed(eligible_columns) if column != longest_column and profile.has_repeats(column)
    ]
    label_columns = [
        column for word in LABEL_NAMES for column in categorical_columns if word in profile.get_name_words(column)
    ]
    if label_columns:
        return label_columns[:1]
    if eligible_columns and not set(profile.get_name_words(eligible_columns[-1])[-1:]).isdisjoint(SCORE_WORDS):
        return [eligible_columns[-1]]
    # A column below `MIN_FILLED_SHARES` is a comment column, unless the table has only 2 columns.
    for min_share in (*MIN_FILLED_SHARES, 0) if len(columns) == 2 else MIN_FILLED_SHARES:
        if filled_columns := [
            column for column in categorical_columns if profile.get_filled_share(column) >= min_share
        ]:
            # Codes such as `b07` are more often ids than labels.
            other_columns = [
                column
                for column in filled_columns[1:]
                if not all(map(ID_CODE_PATTERN.fullmatch, profile.get_texts(column)))
            ]
            return [filled_columns[0], *other_columns]
    return []


def _find_replies(profile: ColumnProfile, columns: Sequence[str]) -> list[str]:
    """The columns that follow a column of questions, or the second of two columns of words, as in a glossary."""

    def has_questions(column: str) -> bool:
        return all(text.endswith(("?", "？")) for text in profile.get_texts(column))

    def has_unique_terms(column: str) -> bool:
        is_id = profile.get_name_words(column) == ["id"] or all(map(str.isdecimal, profile.get_texts(column)))
        return not (is_id or is_prose(profile, column) or profile.has_repeats(column))

    reply_columns = [
        next_column
        for previous_column, next_column in pairwise(columns)
        if has_questions(previous_column) and not has_questions(next_column)
    ]
    if len(columns) == 2 and all(map(has_unique_terms, columns)):
        reply_columns = [columns[1]]
    return [column for column in reply_columns if " ".join(profile.get_name_words(column)) not in INPUT_NAMES]


def _has_option_keys(profile: ColumnProfile, column: str) -> bool:
    distinct_values = set(filter(None, profile.get_texts(column)))
    return distinct_values.issubset(targets.LETTERS) or (
        distinct_values.issubset(digits) and profile.has_repeats(column)
    )


def _is_subject(profile: ColumnProfile, column: str) -> bool:
    """Whether `column` has a name in `SUBJECT_NAMES`, and contains text instead of numeric codes."""
    return " ".join(profile.get_name_words(column)) in SUBJECT_NAMES and not all(
        map(str.isdecimal, profile.get_texts(column))
    )


def _is_sparse_annotation_column(profile: ColumnProfile, column: str, columns: Sequence[str]) -> bool:
    """Whether `column` is sparse and its name starts with a filled column's name, as with `tone_gold` and `tone`."""
    if profile.get_filled_share(column) > MAX_SPARSE_COLUMN_SHARE:
        return False
    return any(column.startswith(other) and profile.get_filled_share(other) > MIN_FILLED_SHARES[0] for other in columns)
