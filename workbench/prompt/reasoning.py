"""The markers around a reply's reasoning block, and the answer that follows it."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class ReasoningFormat(NamedTuple):
    start: str
    """Empty if every reply begins with reasoning."""
    end: str
    answer_start: str = ""
    answer_end: str = ""


# The fallback formats for templates that contain their markers but do not render them, and for chat endpoints,
# which do not expose a template.
KNOWN_FORMATS = (
    ReasoningFormat("<think>", "</think>", "<response>", "</response>"),
    ReasoningFormat("<think>", "</think>"),
    ReasoningFormat("[THINK]", "[/THINK]"),
    ReasoningFormat("<|channel|>analysis", "<|channel|>final<|message|>"),
    ReasoningFormat("<|channel>thought", "<channel|>"),
    ReasoningFormat("<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ReasoningFormat("<|START_THINKING|>", "<|END_THINKING|>", "<|START_TEXT|>", "<|END_TEXT|>"),
    ReasoningFormat("<|START_THINKING|>", "<|END_THINKING|>"),
    ReasoningFormat("<seed:think>", "</seed:think>"),
    ReasoningFormat("<|inner_prefix|>", "<|inner_suffix|>"),
    ReasoningFormat("<|begin_of_thought|>", "<|end_of_thought|>", "<|begin_of_solution|>", "<|end_of_solution|>"),
    ReasoningFormat("◁think▷", "◁/think▷"),
    ReasoningFormat("", "[BEGIN FINAL RESPONSE]", "", "[END FINAL RESPONSE]"),
    ReasoningFormat("", "[BEGIN FINAL RESPONSE]"),
)


def list_formats(template_format: ReasoningFormat | None) -> Sequence[ReasoningFormat]:
    """`template_format`, then `KNOWN_FORMATS`: a model can emit markers that its template does not contain."""
    return (template_format, *KNOWN_FORMATS) if template_format else KNOWN_FORMATS


def is_reasoning_open(turn: str, template_format: ReasoningFormat | None) -> bool:
    """Whether `turn`, the start of an assistant turn, ends inside a reasoning block."""
    for markers in list_formats(template_format):
        if markers.start:
            is_open = markers.start in turn and markers.end not in turn.rpartition(markers.start)[2]
        else:
            is_open = markers is template_format and markers.end not in turn
        if is_open:
            return True
    return False


def strip_reasoning(
    output: str, template_format: ReasoningFormat | None = None, *, starts_in_reasoning: bool = False
) -> str | None:
    """The answer in `output`, or None if the reasoning never ended.

    `starts_in_reasoning` means that the prompt already contains the start marker.
    """
    formats = list_formats(template_format)
    end_pattern = "|".join(re.escape(markers.end) for markers in formats)
    *reasoning_segments, answer = re.split(end_pattern, output)
    if starts_in_reasoning and not reasoning_segments:
        return None
    if any(markers.start and markers.start in answer for markers in formats):
        return None
    answer = answer.strip()
    for markers in formats:
        if markers is template_format or (markers.end in output and answer.startswith(markers.answer_start)):
            answer = answer.removeprefix(markers.answer_start)
            if markers.answer_end:
                answer = answer.partition(markers.answer_end)[0]
    return answer.strip()
