"""Parsing of a label or an option from a reply. An ambiguous reply has the value None."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from workbench.data.markup import normalize_markup
from workbench.data.targets import LETTERS, normalize_label
from workbench.grading.parsing.base import ParsedAnswer
from workbench.grading.parsing.mentions import (
    CONTRAST_PATTERN,
    Mention,
    find_mentions,
    is_list_pair,
    is_qualified,
    is_subordinate,
    normalize_name,
)
from workbench.grading.parsing.syntax import (
    ABSTENTION_PATTERN,
    CONCLUSION_PATTERN,
    DECORATION_CHARACTERS,
    MAX_STATEMENT_LENGTH,
    REASON_PATTERN,
    SENTENCE_END_PATTERN,
    strip_emphasis,
)

PREFIX_PATTERN = re.compile(
    r"(?:is )?[\s_\"'(\[<{>#「【:,-]*(?:(?:most likely|likely|probably|clearly|definitely|therefore|actually|"
    r"option|choice|letter|选项|选)[ :,(]*){0,3}",
    re.IGNORECASE,
)
CLAUSE_BREAK_PATTERN = re.compile(r"[_\"'\]>}」】]*(?:[.,:;!)。、\n]| [-–—(]|—|$)")
# Matches a clause that begins without punctuation, such as "it is not" in "No it is not".
NEW_CLAUSE_PATTERN = re.compile(r" (?:it|i|he|she|they|we|this|that|there|the)\b", re.IGNORECASE)
UNKNOWN_LETTER_PATTERN = re.compile(r"(?:is )?\(?[A-Z](?:[.)](?!\w)|$)")
CONCLUSION_START_PATTERN = re.compile(rf"{CONCLUSION_PATTERN.pattern}|\bbut(?= it(?:'s| is)\b)", re.IGNORECASE)
STATEMENT_END_PATTERN = re.compile(rf"{SENTENCE_END_PATTERN.pattern}|{REASON_PATTERN.pattern}|\b(?:as|while|despite)\b")
CORRECTNESS_ASSERTION_PATTERN = re.compile(
    r"[\"')\]]?(?: (?:is|seems|would be|must be) (?:the |clearly )?(?:most )?(?:correct|right|best|answer|better)\b"
    r"| fits best|(?: [-–—(]|:) ?(?:correct|right)\b| ?[✓✔✅]|(?:选项|项)?是?正确|が正解|が正しい)",
    re.IGNORECASE,
)
ASSERTION_PATTERN = re.compile(
    r"(?:\b(?:is|it's|be|as|with|leaves)|^|[,:是为]) ?(?:(?:an?|option|clearly|mostly) )?[\"'(]?$", re.I
)
SUBJECT_PATTERN = re.compile(
    r"(?:\b(?:(?:it|this|that|review|text|message|statement|sentence|tone) is|it's) (?:\w+ly )?|: )[\"'(]?$",
    re.IGNORECASE,
)
ENUMERATION_INTRO_PATTERN = re.compile(
    r"\b(?:(?:each|every) (?:option|choice)|the (?:options|choices))\b", re.IGNORECASE
)


class LabelParser:
    is_label_parser = True

    def __init__(self, text_value_pairs: Iterable[tuple[str, str]], letters: Mapping[str, str]) -> None:
        """`text_value_pairs` has a (text, value) tuple for each candidate. `letters` maps capital letters to values."""
        text_value_pairs = [(text, value) for text, value in text_value_pairs if text]
        plain_text_pairs = [(strip_emphasis(normalize_markup(text)) or text, value) for text, value in text_value_pairs]
        self.values_by_letter = letters
        # Cached because several methods are called with the same reply.
        self._find_mentions = lru_cache(maxsize=2)(lambda text: find_mentions(text, self.values_by_name, letters))
        self.values_by_text = _build_index(text_value_pairs)
        self.values_by_label_key = _build_index((normalize_label(text), value) for text, value in plain_text_pairs)
        names = _build_index((normalize_name(_strip_decoration(text)), value) for text, value in plain_text_pairs)
        # `find_mentions` requires the longest names first.
        self.values_by_name = {
            name: names[name] for name in sorted(names, key=len, reverse=True) if name.upper() not in letters
        }

    def parse_verbatim(self, text: str) -> ParsedAnswer | None:
        text = text.strip()
        if text in self.values_by_letter:
            return ParsedAnswer(self.values_by_letter[text])
        return ParsedAnswer(self.values_by_text[text]) if text in self.values_by_text else None

    def parse_exact(self, text: str) -> ParsedAnswer | None:
        stripped_text = _strip_decoration(text)
        if stripped_text.upper() in self.values_by_letter:
            return ParsedAnswer(self.values_by_letter[stripped_text.upper()])
        if len(text) > MAX_STATEMENT_LENGTH:
            return None
        for index, key in (
            (self.values_by_label_key, normalize_label(text)),
            (self.values_by_label_key, normalize_label(stripped_text)),
            (self.values_by_name, normalize_name(stripped_text)),
        ):
            if key in index:
                return ParsedAnswer(index[key])
        return None

    def parse_marked(self, text: str) -> ParsedAnswer | None:
        text = text[:MAX_STATEMENT_LENGTH]
        line = text.partition("\n")[0]
        if exact_answer := self.parse_exact(line.removeprefix("is ")):
            return exact_answer
        mentions = self._find_mentions(line)
        if not mentions or not PREFIX_PATTERN.fullmatch(line, 0, mentions[0].start):
            return ParsedAnswer(None) if self.values_by_letter and UNKNOWN_LETTER_PATTERN.match(line) else None
        if mentions[0].is_negated:
            return None
        if len(mentions) > 1 and is_list_pair(line, *mentions[:2]) and not mentions[1].is_negated:
            return _get_unique_value(mentions[:2])
        if CLAUSE_BREAK_PATTERN.match(line, mentions[0].end) and not CONTRAST_PATTERN.match(line, mentions[0].end):
            return ParsedAnswer(mentions[0].value)
        end_match = STATEMENT_END_PATTERN.search(line, mentions[0].end)
        statement_end = end_match.start() if end_match else len(line)
        parsed_answer = _get_unique_value([mention for mention in mentions if mention.start < statement_end])
        return parsed_answer if parsed_answer and parsed_answer.value else None

    def parse_leading(self, text: str) -> ParsedAnswer | None:
        mentions = self._find_mentions(text)
        if not mentions or mentions[0].is_negated or not PREFIX_PATTERN.fullmatch(text, 0, mentions[0].start):
            return None
        first_mention = mentions[0]
        is_clause = any(
            pattern.match(text, first_mention.end) for pattern in (CLAUSE_BREAK_PATTERN, NEW_CLAUSE_PATTERN)
        )
        if not is_clause and not REASON_PATTERN.match(text, first_mention.end + 1):
            return None
        other_mentions = [mention for mention in mentions if mention.value != first_mention.value]
        if not other_mentions:
            return None if ABSTENTION_PATTERN.search(text) else ParsedAnswer(first_mention.value)
        if (
            is_list_pair(text, first_mention, other_mentions[0])
            or CONTRAST_PATTERN.match(text, first_mention.end)
            or text.startswith(":", first_mention.end)
        ):
            return None
        # A reply that enumerates the candidates, one per line, also starts with a candidate.
        first_line, _, remainder = text.partition("\n")
        next_line_start = len(text) - len(remainder.lstrip())
        is_enumeration = any(
            remainder and _starts_line(text, next_line_start, other_mention) for other_mention in other_mentions
        )
        conclusion = None if self.parse_exact(first_line) else _parse_conclusion(text, mentions)
        if is_enumeration or (conclusion and conclusion.value != first_mention.value):
            return None
        return ParsedAnswer(first_mention.value)

    def parse_prose(self, text: str) -> ParsedAnswer | None:
        mentions = [mention for mention in self._find_mentions(text) if not mention.is_negated]
        if not mentions:
            return None
        if ABSTENTION_PATTERN.search(text) and not CONCLUSION_PATTERN.search(text) and not re.search(r"\bbut\b", text):
            return ParsedAnswer(None)
        *earlier_lines, last_line = [line for line in text[-MAX_STATEMENT_LENGTH:].split("\n") if line]
        if earlier_lines and not self.parse_exact(earlier_lines[-1]) and (exact_answer := self.parse_exact(last_line)):
            return exact_answer
        if conclusion := _parse_conclusion(text, mentions):
            return conclusion
        if (
            ENUMERATION_INTRO_PATTERN.search(text, 0, mentions[0].start)
            and "\n" in text[max(0, mentions[0].start - 10) : mentions[0].start]
        ):
            return ParsedAnswer(None)
        predicated_answer = _get_unique_value([mention for mention in mentions if _is_predicated(text, mention)])
        if predicated_answer and predicated_answer.value:
            return predicated_answer
        mentions = [mention for mention in mentions if not is_subordinate(text, mention)] or mentions
        mentions = [mention for mention in mentions if not is_qualified(text, mention)]
        # Letters take precedence over option texts, which also occur in reasoning. `A:` may abbreviate "Answer:".
        letter_mentions = [mention for mention in mentions if mention.is_letter]
        has_plain_letter = any(not text.startswith(":", mention.end) for mention in letter_mentions)
        return _get_unique_value(letter_mentions if has_plain_letter else mentions)


@lru_cache(maxsize=64)
def create_label_parser(labels: tuple[str, ...]) -> LabelParser:
    """A label such as `(B)` is parsed like an option's letter."""
    letters = _build_index((_strip_decoration(label).upper(), label) for label in labels)
    unique_letters = {letter: label for letter, label in letters.items() if label and letter in LETTERS}
    return LabelParser(((label, label) for label in labels), unique_letters)


@lru_cache(maxsize=64)
def create_choice_parser(options: tuple[str, ...]) -> LabelParser:
    letters = LETTERS[: len(options)]
    return LabelParser(zip(options, letters, strict=False), {letter: letter for letter in letters})


def _build_index(key_value_pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    """Convert `key_value_pairs` to a dict, in which a key with several distinct values maps to None."""
    index: dict[str, str | None] = {}
    for key, value in key_value_pairs:
        index[key] = value if index.get(key, value) == value else None
    return index


def _strip_decoration(text: str) -> str:
    """Strip `DECORATION_CHARACTERS` from `text`, except a trailing `#`, as in `C#`, and a leading `.`, as in `.5`."""
    return text.lstrip(DECORATION_CHARACTERS.replace(".", "")).rstrip(DECORATION_CHARACTERS.replace("#", "")) or text


def _get_unique_value(mentions: Sequence[Mention]) -> ParsedAnswer | None:
    """None if all `mentions` are negated. `ParsedAnswer.value` is None if the non-negated ones differ in value."""
    distinct_values = {mention.value for mention in mentions if not mention.is_negated}
    if not distinct_values:
        return None
    return ParsedAnswer(distinct_values.pop() if len(distinct_values) == 1 else None)


def _starts_line(text: str, line_start: int, mention: Mention) -> bool:
    if not 0 <= mention.start - line_start <= 10:
        return False
    is_letter_with_text = mention.is_letter and mention.end > mention.start + 1
    is_clause = PREFIX_PATTERN.fullmatch(text, line_start, mention.start) and CLAUSE_BREAK_PATTERN.match(
        text, mention.end
    )
    return is_letter_with_text or bool(is_clause)


def _is_predicated(text: str, mention: Mention) -> bool:
    """Whether `mention` completes a sentence about the query, as in "The review is negative." or "Tone: negative"."""
    ends_sentence = re.match(r"[\"')]?(?:[.!\n]|$)", text[mention.end : mention.end + 2])
    return bool(ends_sentence and SUBJECT_PATTERN.search(text[max(0, mention.start - 40) : mention.start]))


def _parse_conclusion(text: str, mentions: Sequence[Mention]) -> ParsedAnswer | None:
    """The candidate that `text` declares correct, or else the one after the last `CONCLUSION_START_PATTERN` match."""
    asserted_mentions = [mention for mention in mentions if not mention.is_negated]
    declared_correct_mentions = [
        mention for mention in asserted_mentions if CORRECTNESS_ASSERTION_PATTERN.match(text, mention.end)
    ]
    if declared_correct_answer := _get_unique_value(declared_correct_mentions):
        return declared_correct_answer
    start = max((match.end() for match in CONCLUSION_START_PATTERN.finditer(text)), default=len(text))
    reason_match = REASON_PATTERN.search(text, start)
    end = reason_match.start() if reason_match else len(text)
    concluding_mentions = [mention for mention in asserted_mentions if start <= mention.start < end]
    if not concluding_mentions:
        return None
    prefix = text[start : concluding_mentions[0].start]
    if len(prefix) < 100 and ASSERTION_PATTERN.search(prefix):
        return _get_unique_value(concluding_mentions)
    return None
