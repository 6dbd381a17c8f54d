"""Selection of the part of a reply that states its answer. An `AnswerParser` converts that part to a value."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.data.markup import normalize_markup, unwrap_boxes
from workbench.grading.parsing.base import AnswerParser, ParsedAnswer
from workbench.grading.parsing.corrections import find_correction
from workbench.grading.parsing.json_reply import find_json_values
from workbench.grading.parsing.markers import MAX_MARKERS, Marker, find_markers
from workbench.grading.parsing.syntax import (
    ABSTENTION_PATTERN,
    CONCLUSION_PATTERN,
    DECORATION_CHARACTERS,
    MAX_STATEMENT_LENGTH,
    SENTENCE_END_PATTERN,
    get_first_clause,
    is_negated,
    split_sentences,
    strip_emphasis,
)

BULLET_PATTERN = re.compile(r"(?:(?<=\n)|\A(?=[^\n]*\n[-*•] |- \d+ [a-z]{4}))[-*•] ")
NEXT_QUESTION_PATTERN = re.compile(r"\n[*# ]{0,6}(?:Q|Question|Problem|问题)\*{0,2}:")
BOLD_PATTERN = re.compile(r"\*\*([^*\n]{1,80})\*\*")
SHORT_PHRASE_PATTERN = re.compile(r"[^\W\d]+(?: [^\W\d]+){0,2}")
NO_ANSWER_PATTERN = re.compile(r"\W*(?:none|neither|unknown|unclear|undefined|impossible|n/a)\b", re.IGNORECASE)


def parse_reply(text: str, parser: AnswerParser, cue: str) -> ParsedAnswer:
    if parsed_answer := parser.parse_verbatim(text) or _parse_json(text, parser, cue):
        return replace(parsed_answer, is_marked=True)
    text = BULLET_PATTERN.sub("", normalize_markup(text))
    if parsed_answer := parser.parse_exact(text):
        return replace(parsed_answer, is_marked=True)
    # A model may generate a further question and its answer, which must not be parsed.
    if next_question := NEXT_QUESTION_PATTERN.search(text):
        parsed_answer = _parse_text(text[: next_question.start()], parser, cue)
        if parsed_answer and parsed_answer.is_marked:
            return parsed_answer
    return _parse_correction(text, parser, cue) or _parse_text(text, parser, cue) or ParsedAnswer(None)


def _parse_json(text: str, parser: AnswerParser, cue: str) -> ParsedAnswer | None:
    """None if `text` has no JSON object, or if the object is embedded in prose and contains no answer."""
    if (field_values := find_json_values(text, cue)) is None:
        return None
    if len(field_values) == 1:
        parsed_answers = [
            parser.parse_verbatim(field_values[0]) or _parse_text(normalize_markup(field_values[0]), parser, cue)
        ]
    else:
        parsed_answers = [parser.parse_exact(normalize_markup(field)) for field in field_values]
    distinct_values = {parsed_answer.value for parsed_answer in parsed_answers if parsed_answer}
    if not distinct_values and not text.lstrip().removeprefix("```json").lstrip("` \n").startswith("{"):
        return None
    return ParsedAnswer(distinct_values.pop() if len(distinct_values) == 1 else None)


def _parse_correction(text: str, parser: AnswerParser, cue: str) -> ParsedAnswer | None:
    """The corrected answer, or None if `text` contains no self-correction that replaces the earlier answer."""
    if not (correction := find_correction(text)):
        return None
    parsed_answer = _parse_text(correction.text, parser, cue)
    if parsed_answer and parsed_answer.is_marked:
        return parsed_answer
    restatement = strip_emphasis(correction.restatement)
    clause = get_first_clause(restatement)
    if (exact_answer := parser.parse_exact(clause)) and not is_negated(restatement, 0, len(clause)):
        return replace(exact_answer, is_marked=True)
    if correction.text_after_retraction is not None:
        return _parse_text(correction.text_after_retraction, parser, cue) or ParsedAnswer(None)
    return parsed_answer if correction.states_conclusion else None


def _parse_text(text: str, parser: AnswerParser, cue: str) -> ParsedAnswer | None:
    markers = find_markers(text, cue, is_label_task=parser.is_label_parser)
    if markers and markers[0].repeats_cue:
        text = text[markers[0].end :].lstrip(" \n:").removeprefix("**").lstrip()
        # The text after the cue may be reasoning, whose first number is not the answer.
        if len(markers) > 1 or len(split_sentences(text[:MAX_STATEMENT_LENGTH])) > 1:
            markers = markers[1:]
    plain_text = strip_emphasis(text)
    for parsed_answer in _iter_marked_answers(
        plain_text, [marker for marker in markers if not marker.is_hedged], parser
    ):
        if parsed_answer:
            return replace(parsed_answer, is_marked=True)
    return _parse_bold(text, parser) or parser.parse_prose(plain_text)


def _iter_marked_answers(plain_text: str, markers: list[Marker], parser: AnswerParser) -> Iterator[ParsedAnswer | None]:
    """Candidate answers by precedence. At equal precedence, later `markers` override earlier ones."""
    first_line, _, remainder = plain_text.partition("\n")
    if parser.is_label_parser:
        first_line_answer = parser.parse_exact(first_line)
    else:
        first_line_answer = parser.parse_verbatim(first_line.strip(" $%."))
    leading_answer = parser.parse_leading(plain_text) if remainder and first_line_answer else None
    # After a first line that is only an answer, or after "final answer", non-final markers are ignored as comments.
    final_starts = [marker.start for marker in markers if marker.is_final and not marker.is_enclosed]
    comment_start = -1 if leading_answer else max(final_starts, default=math.inf)
    markers = [marker for marker in markers if marker.is_final or marker.start < comment_start]
    for marker in reversed(markers):
        yield _parse_marker(marker, parser)
    yield leading_answer
    for marker in reversed(markers):
        if marker.is_enclosed or marker.repeats_cue or marker.has_ambiguous_noun:
            continue
        paragraph = strip_emphasis(marker.text).partition("\n\n")[0]
        if marker.is_final or marker.is_field:
            yield parser.parse_prose(paragraph)
        else:
            yield parser.parse_prose(SENTENCE_END_PATTERN.split(paragraph, maxsplit=1)[0])
    if markers and _is_abstention(markers[-1]):
        yield ParsedAnswer(None)
    yield parser.parse_leading(plain_text)


def _parse_marker(marker: Marker, parser: AnswerParser) -> ParsedAnswer | None:
    text = strip_emphasis(marker.text)
    if parser.is_label_parser:
        # The prefix "is" indicates to `parser` that the `A` of "The answer is A ..." is not an article.
        return parser.parse_marked(text if marker.is_field or marker.is_enclosed else f"is {text}")
    if marker.is_enclosed and re.search(r"\d!", text):  # a factorial
        return ParsedAnswer(None)
    return parser.parse_marked(text) or (parser.parse_prose(text) if marker.is_enclosed else None)


def _is_abstention(marker: Marker) -> bool:
    """Whether `marker` has no value but is still the reply's answer, so that no other text may be parsed."""
    line = strip_emphasis(marker.text).partition("\n")[0].strip(DECORATION_CHARACTERS)
    if NO_ANSWER_PATTERN.match(line) or ABSTENTION_PATTERN.search(line):
        return True
    return bool(SHORT_PHRASE_PATTERN.fullmatch(line)) and not marker.has_ambiguous_noun and not marker.repeats_cue


def _parse_bold(text: str, parser: AnswerParser) -> ParsedAnswer | None:
    """The answer that `text` sets in bold, unless a later conclusion supersedes it.

    Of several distinct bold numbers, the last is used, unless a later sentence contains a number.
    """
    parsed_answers = []
    for match in [*BOLD_PATTERN.finditer(text)][-MAX_MARKERS:]:
        is_heading = match[1].endswith(":") or text.startswith(":", match.end())
        if not is_heading and parser.parse_exact(unwrap_boxes(match[1])) and not is_negated(text, *match.span()):
            text_with_suffix = text[match.start() : match.end() + 40]
            parsed_answers.append((match, parser.parse_marked(strip_emphasis(text_with_suffix))))
    distinct_values = {parsed_answer.value for _, parsed_answer in parsed_answers if parsed_answer}
    if not distinct_values:
        return None
    match, parsed_answer = parsed_answers[-1]
    remainder = strip_emphasis(text[match.end() :])
    if len(distinct_values) > 1:
        later_sentences = SENTENCE_END_PATTERN.split(text[match.end() :], maxsplit=1)[1:]
        is_ambiguous = parser.is_label_parser or parser.parse_prose("".join(later_sentences))
        return None if is_ambiguous else parsed_answer
    conclusion = CONCLUSION_PATTERN.search(remainder) or re.search(r"\btotal\b", remainder, re.IGNORECASE)
    is_superseded = conclusion and parser.parse_prose(remainder[conclusion.start() :])
    return None if is_superseded else parsed_answer
