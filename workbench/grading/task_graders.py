"""The functions that the entries of `config.task_kinds.TASK_KINDS` name. Each is a `TextGrader`."""

from workbench.grading.grader import UNFINISHED_MEASURE, Grade, Grader
from workbench.grading.metrics.base import Answer
from workbench.grading.parsing.answer_extraction import parse_reply
from workbench.grading.parsing.base import AnswerParser
from workbench.grading.parsing.label_parser import create_choice_parser, create_label_parser
from workbench.grading.parsing.number_parser import NumberParser
from workbench.grading.short_answers.extraction import extract_answer, parse_reference
from workbench.grading.short_answers.tokenization import ShortAnswer, select_comparable_tokens
from workbench.grading.tokenization import tokenize_words


def grade_label(grader: Grader, text: str | None, is_truncated: bool) -> Grade:
    parser = create_label_parser(tuple(grader.candidates))
    return _parse_and_grade(grader, parser, text, requires_marker=is_truncated and bool(grader.task.rationale))


def grade_choice(grader: Grader, text: str | None, is_truncated: bool) -> Grade:
    parser = create_choice_parser(tuple(grader.candidates))
    return _parse_and_grade(grader, parser, text, requires_marker=is_truncated and bool(grader.task.rationale))


def grade_number(grader: Grader, text: str | None, is_truncated: bool) -> Grade:
    # A reply can contain a calculation even if the task has no rationale column.
    return _parse_and_grade(grader, NumberParser(), text, requires_marker=is_truncated)


def grade_short_answer(grader: Grader, text: str | None, is_truncated: bool) -> Grade:
    cue = grader.task.cue
    has_rationale = bool(grader.task.rationale)
    extracted_text, is_marked = extract_answer(text or "", cue, has_rationale=has_rationale, gold=grader.gold)
    is_unfinished = text is None or (is_truncated and has_rationale and not is_marked)
    answer = ShortAnswer("" if is_unfinished else extracted_text)
    references = [parse_reference(gold, cue, has_rationale=has_rationale) for gold in grader.gold]
    answer_reference_pairs = [
        (
            Answer(answer.text, select_comparable_tokens(answer, reference)),
            Answer(reference.text, select_comparable_tokens(reference, answer)),
        )
        for reference in references
    ]
    return grader.grade_tokens(answer.tokens, answer_reference_pairs, {UNFINISHED_MEASURE: 1} if is_unfinished else {})


def grade_summary(grader: Grader, text: str | None, is_truncated: bool) -> Grade:
    is_unfinished = text is None or (is_truncated and bool(grader.task.rationale))
    summary = "" if is_unfinished else text or ""
    answer = Answer(summary, tokenize_words(summary))
    answer_reference_pairs = [(answer, Answer(gold, tokenize_words(gold))) for gold in grader.gold]
    return grader.grade_tokens(answer.tokens, answer_reference_pairs, {UNFINISHED_MEASURE: 1} if is_unfinished else {})


def _parse_and_grade(grader: Grader, parser: AnswerParser, text: str | None, *, requires_marker: bool) -> Grade:
    """With `requires_marker`, an unmarked value is rejected: in truncated reasoning, it is an intermediate step."""
    parsed_answer = parse_reply(text or "", parser, grader.task.cue)
    if text is None or (requires_marker and not parsed_answer.is_marked):
        return grader.grade_value(None, {UNFINISHED_MEASURE: 1})
    prediction = parsed_answer.value and grader.label_mapping.get(parsed_answer.value, parsed_answer.value)
    return grader.grade_value(prediction, {})
