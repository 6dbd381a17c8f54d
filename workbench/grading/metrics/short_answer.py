"""Metrics for short answers: fuzzy match, exact match and token F1."""

from collections.abc import Callable
from itertools import groupby

import regex

from workbench.grading.metrics.base import Answer
from workbench.grading.metrics.rouge import compute_overlap_f1
from workbench.grading.tokenization import UNSPACED_CHARACTER_PATTERN

ABSTENTION_TOKEN = "n/a"
FORMULA_TOKEN_PATTERN = regex.compile(r"-?(?:[\d.,/]+|[\p{Latin}\p{Greek}])|\W")
# The patterns below match next to an occurrence of the reference in the answer's tokens, joined by spaces.
OPERATOR_REGEX = r"[-+×÷^π<>≤≥≠∥]"
OPERATOR_BEFORE_PATTERN = regex.compile(rf"(?<=(?:{OPERATOR_REGEX}|√) )")
OPERATOR_AFTER_PATTERN = regex.compile(rf" (?:{OPERATOR_REGEX}|√|thousand|[mb]illion|万|亿) ")
NEGATION_BEFORE_PATTERN = regex.compile(r"(?<=(?: not| never|n t| 不 是)(?: in| from)? )")
NEGATION_AFTER_PATTERN = regex.compile(r" (?:is (?:wrong|incorrect)|で は (?:な|あ り ま)) ")


def compute_fuzzy_match(answer: Answer, reference: Answer) -> float:
    """1 if every token of `reference` occurs in `answer`. Formulas and unspaced scripts must also keep their order."""
    if answer.tokens == reference.tokens:
        return 1.0
    if not reference.tokens or answer.tokens == [ABSTENTION_TOKEN]:
        return 0.0
    is_match = (
        set(reference.tokens) <= set(answer.tokens)
        and _has_standalone_occurrence(answer.tokens, reference.tokens)
        and _preserves_order(answer.tokens, reference.tokens, UNSPACED_CHARACTER_PATTERN.match)
        and _preserves_order(answer.tokens, reference.tokens, FORMULA_TOKEN_PATTERN.fullmatch)
    )
    return float(is_match)


def compute_exact_match(answer: Answer, reference: Answer) -> float:
    return float(answer.tokens == reference.tokens)


def compute_token_f1(answer: Answer, reference: Answer) -> float:
    return compute_overlap_f1(answer.tokens, reference.tokens)


def _preserves_order(answer: list[str], reference: list[str], is_order_sensitive: Callable[[str], object]) -> bool:
    """Whether each run of ordered tokens in `reference` is contiguous among the ordered tokens of `answer`."""
    ordered_text = f" {' '.join(filter(is_order_sensitive, answer))} "
    runs = (
        run
        for is_ordered_run, run in groupby(reference, lambda token: bool(is_order_sensitive(token)))
        if is_ordered_run
    )
    return all(f" {' '.join(run)} " in ordered_text for run in runs)


def _has_standalone_occurrence(answer: list[str], reference: list[str]) -> bool:
    """False if `reference` occurs only negated, as in "not guilty", or only as an operand, as 2 does in `2^3`."""
    text = f" {' '.join(answer)} "
    phrase = " ".join(reference)
    start_offsets = [match.end() for match in regex.finditer(f" (?={regex.escape(phrase)} )", text)]
    # `start_offsets` is empty if the tokens of `reference` occur in another order.
    return not start_offsets or any(
        not NEGATION_BEFORE_PATTERN.match(text, start)
        and not NEGATION_AFTER_PATTERN.match(text, start + len(phrase))
        and not (FORMULA_TOKEN_PATTERN.fullmatch(reference[0]) and OPERATOR_BEFORE_PATTERN.match(text, start))
        and not (
            FORMULA_TOKEN_PATTERN.fullmatch(reference[-1]) and OPERATOR_AFTER_PATTERN.match(text, start + len(phrase))
        )
        for start in start_offsets
    )
