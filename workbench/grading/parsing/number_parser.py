"""Parsing of a number from a reply: the leading number, or else the one that the conclusion asserts."""

import re

from workbench.data.numbers import MAX_DIGITS, parse_gold_number
from workbench.grading.parsing.base import ParsedAnswer
from workbench.grading.parsing.corrections import VERIFICATION_PATTERN
from workbench.grading.parsing.number_prose import (
    PARENTHESIS_PATTERN,
    RESULT_CUE_PATTERN,
    UNIT_REGEX,
    is_asserted,
    parse_clause,
    parse_quantity,
    parse_sentence,
    split_clauses,
)
from workbench.grading.parsing.quantities import (
    Quantity,
    find_quantities,
    normalize_mixed_numbers,
    starts_with_quantity,
)
from workbench.grading.parsing.syntax import (
    ABSTENTION_PATTERN,
    CONCLUSION_PATTERN,
    MAX_STATEMENT_LENGTH,
    REASON_PATTERN,
    split_sentences,
)

MAX_SENTENCES = 32
MAX_SENTENCE_LENGTH = 1600
PREFIX_PATTERN = re.compile(
    r"[\s_\"'(\[{>:,]*(?:(?:about|approximately|approx\.|around|roughly|exactly|therefore|just|only|equal to|"
    r"[a-z] ?(?==)|[=≈~]|USD|EUR|Rs\.?|约|約|약) ?){0,3}",
    re.IGNORECASE,
)
UNIT_SUFFIX_PATTERN = re.compile(rf"{UNIT_REGEX}[ _\"')\]}}.!。]*")
NOUN_PHRASE_END_PATTERN = re.compile(
    rf"{UNIT_REGEX}[_\"')\]}}]*(?:[.!。\n]|$|,? ?(?i:{REASON_PATTERN.pattern})|"
    r" (?:in|for|per|each|over|after)\b[^.,=\n]{0,30}(?:[.\n]|$))|, (?![\d$]|or |and |then |round)"
)
FIRST_STEP_PATTERN = re.compile(r"1[.)](?: [^\n]*\d|(?s:.*)\n2[.)]| (?:\S+ ){4})")
LIST_MARKER_PATTERN = re.compile(r"^\d\d?[.)] (?=[^\n\w]{0,9}\w)", re.MULTILINE)
TRAILING_EXPLANATION_PATTERN = re.compile(
    r"(?:^|(?<=[.!] ))[#( ]{0,6}(?:(?:explanation|reasoning|check|verification|note|confidence|proof)[:\n]|"
    r"here's (?:why|how)|(?:to|let's|let me|let us) (?:double-)?(?:check|verify)|(?:this is|that's|that is) because|"
    r"解释|解析|验算)",
    re.IGNORECASE | re.MULTILINE,
)
ANSWER_SUBJECT_PATTERN = re.compile(r"(?:it|that)(?:'s| is| would be)\b", re.IGNORECASE)
EXPLANATION_START_PATTERN = re.compile(r"(?:Each|Every|There)\b")


class NumberParser:
    is_label_parser = False

    def parse_verbatim(self, text: str) -> ParsedAnswer | None:
        # `find_markers` handles a full solution, since `parse_gold_number` supports only `\boxed` and `####`.
        if len(text) > MAX_DIGITS or "\\boxed" in text or "####" in text:
            return None
        value = parse_gold_number(text)
        return ParsedAnswer(value) if value else None

    def parse_exact(self, text: str) -> ParsedAnswer | None:
        if len(text) > MAX_STATEMENT_LENGTH or "\n" in text:
            return None
        quantities = _find_leading_quantities(text)
        if len(quantities) != 1 or not UNIT_SUFFIX_PATTERN.fullmatch(text, quantities[0].end):
            return None
        value = quantities[0].get_canonical_value() if is_asserted(text, quantities[0]) else None
        return ParsedAnswer(value) if value else None

    def parse_marked(self, text: str) -> ParsedAnswer | None:
        sentences = split_sentences(normalize_mixed_numbers(text[:MAX_STATEMENT_LENGTH]))
        sentence = sentences[0] if sentences else ""
        quantities = _find_leading_quantities(sentence)
        if not quantities or not is_asserted(sentence, quantities[0]):
            return None
        first_quantity = quantities[0]
        clause = split_clauses(
            sentence[: first_quantity.end] + PARENTHESIS_PATTERN.sub("", sentence[first_quantity.end :])
        )[0]
        clause = clause.partition(" as ")[0]
        if "=" in clause:
            return parse_clause(clause)
        # The result comes later in "3 + 4, which is 7" and in "4 boxes hold 9 each, so 36".
        if not first_quantity.get_canonical_value() or (
            len(find_quantities(clause)) > 1 and CONCLUSION_PATTERN.search(sentence)
        ):
            return parse_sentence(sentence) or ParsedAnswer(None)
        return parse_quantity(sentence, quantities, 0)

    def parse_leading(self, text: str) -> ParsedAnswer | None:
        quantities = _find_leading_quantities(text[:MAX_STATEMENT_LENGTH])
        if not quantities or FIRST_STEP_PATTERN.match(text):
            return None
        first_quantity = quantities[0]
        if (
            not NOUN_PHRASE_END_PATTERN.match(text, first_quantity.end)
            or not is_asserted(text, first_quantity)
            or not first_quantity.get_canonical_value()
        ):
            return None
        # "4 boxes." may also be the first line of a calculation.
        has_unit = re.match(r" [^\W\d]", text[first_quantity.end : first_quantity.end + 2])
        if has_unit and _has_other_result(text[first_quantity.end :], first_quantity.get_canonical_value()):
            return None
        return parse_quantity(text, quantities, 0)

    def parse_prose(self, text: str) -> ParsedAnswer | None:
        text = normalize_mixed_numbers(text)
        if "\n" in text:
            text = LIST_MARKER_PATTERN.sub("", text)
        if explanation_match := TRAILING_EXPLANATION_PATTERN.search(text):
            answer = text[: explanation_match.start()]
            parsed_answer = _parse_conclusion(answer)
            is_concluded = CONCLUSION_PATTERN.search(answer)
            if parsed_answer and (
                is_concluded or not _has_other_result(text[explanation_match.start() :], parsed_answer.value)
            ):
                return parsed_answer
        return _parse_explained_answer(text) or _parse_conclusion(text)


def _parse_explained_answer(text: str) -> ParsedAnswer | None:
    """A first sentence with one number may be the answer, if the other sentences only explain it."""
    first_sentence, *later_sentences = split_sentences(text) or [""]
    if not later_sentences or any(map(RESULT_CUE_PATTERN.search, later_sentences)):
        return None
    if len(find_quantities(first_sentence)) != 1 or not first_sentence.endswith("."):
        return None
    parsed_answer = parse_sentence(first_sentence)
    if ANSWER_SUBJECT_PATTERN.match(first_sentence) or RESULT_CUE_PATTERN.search(first_sentence):
        return parsed_answer
    # An explanation names the operands. A last sentence with one number is more likely the result of a calculation.
    if not EXPLANATION_START_PATTERN.match(later_sentences[-1]) and len(find_quantities(later_sentences[-1])) < 2:
        return None
    is_separate_paragraph = text.startswith("\n\n", len(first_sentence)) and text.count("\n\n") == 1
    if is_separate_paragraph or parsed_answer == _parse_conclusion(text):
        return parsed_answer
    return ParsedAnswer(None)


def _find_leading_quantities(text: str) -> list[Quantity]:
    """The quantities of `text` if it starts with one. All are in the notation of the first: digits or words."""
    prefix = PREFIX_PATTERN.match(text)
    start = prefix.end() if prefix else 0
    if not starts_with_quantity(text, start):
        return []
    candidates = (find_quantities(text, is_spelled_out=is_spelled_out) for is_spelled_out in (False, True))
    return next((quantities for quantities in candidates if quantities and quantities[0].start == start), [])


def _has_other_result(text: str, value: str | None) -> bool:
    """Whether `text` computes a result, and neither states nor verifies `value`."""
    if not RESULT_CUE_PATTERN.search(text):
        return False
    is_verified = value and value in text and VERIFICATION_PATTERN.search(text)
    quantities = find_quantities(text[:MAX_SENTENCE_LENGTH])
    return not is_verified and all(quantity.get_canonical_value() != value for quantity in quantities)


def _parse_conclusion(text: str) -> ParsedAnswer | None:
    """The value of the last sentence of `text` that has one.

    Number words are parsed only in a conclusion, or if `text` has no digits.
    """
    has_digits = re.search(r"\d", text)
    for sentence in reversed(split_sentences(text)[-MAX_SENTENCES:]):
        if ABSTENTION_PATTERN.search(sentence) and not CONCLUSION_PATTERN.search(sentence[1:]):
            return ParsedAnswer(None)
        sentence_suffix = sentence[-MAX_SENTENCE_LENGTH:]
        if parsed_answer := parse_sentence(sentence_suffix):
            return parsed_answer
        if (not has_digits or CONCLUSION_PATTERN.match(sentence_suffix)) and (
            parsed_answer := parse_sentence(sentence_suffix, is_spelled_out=True)
        ):
            return parsed_answer
    return None
