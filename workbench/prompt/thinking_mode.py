"""Detection of a chat template's thinking switch and reasoning markers, by rendering probe messages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.errors import InputError
from workbench.prompt.chat_template import ChatTemplate
from workbench.prompt.reasoning import KNOWN_FORMATS, ReasoningFormat, is_reasoning_open

TAG_PATTERN = re.compile(r"<[^<>\s]{1,60}>|\[[A-Z_/ ]{1,40}\]")
SEGMENT_PATTERN = re.compile(rf"{TAG_PATTERN.pattern}|.", re.DOTALL)
WORD_AND_TAG_PATTERN = re.compile(rf"\w*(?:{TAG_PATTERN.pattern})")
REASONING_TAG_NAME = r"([\w:|]{0,20}(?:think|thinking|thought|reasoning))"
QUERY_PROBE = "QUERY_PROBE"
REASONING_PROBE = "REASONING_PROBE"
ANSWER_PROBE = "ANSWER_PROBE"
USER_TURN = [("user", QUERY_PROBE)]
SYSTEM_AND_USER_TURNS = [("system", "SYSTEM_PROBE"), *USER_TURN]
# Templates read an assistant message's reasoning from one of these fields.
REASONING_MESSAGE_FIELDS: tuple[dict[str, Any], ...] = (
    {"content": ANSWER_PROBE, "reasoning_content": REASONING_PROBE},
    {"content": ANSWER_PROBE, "reasoning": REASONING_PROBE},
    {"content": ANSWER_PROBE, "thinking": REASONING_PROBE},
)


class ThinkingMode:
    def __init__(self, template: ChatTemplate, *, has_system_turn: bool) -> None:
        self.template = template
        self.thinking_turn = _get_last_turn(template.render(USER_TURN, thinking=True))
        self.non_thinking_turn = _get_last_turn(template.render(USER_TURN))
        self.format = next(self._find_formats(), None)
        self.answer_prefill = self._get_answer_prefill()
        """With `thinking=False`, the text after the generation prompt: a space, a channel or a reasoning end marker."""
        self.needs_default_system = has_system_turn and self._needs_default_system()
        """Whether the template requests reasoning only in its default system prompt."""
        self.has_thinking_switch = self._depends_on_thinking(USER_TURN)
        self.reasoning_prefill = self._get_reasoning_prefill()
        """With `thinking=True`, the text after the generation prompt."""

    @property
    def is_supported(self) -> bool:
        if self.has_thinking_switch or not self.format:
            return self.has_thinking_switch
        # A template can close the reasoning block regardless of `thinking`.
        return bool(self.answer_prefill.strip()) or not self.thinking_turn.rstrip().endswith(self.format.end)

    def _depends_on_thinking(self, messages: list[tuple[str, str]]) -> bool:
        return self.template.render(messages, thinking=True) != self.template.render(messages)

    def _needs_default_system(self) -> bool:
        if self._depends_on_thinking(SYSTEM_AND_USER_TURNS):
            return False
        default_prompt = self.template.render(USER_TURN, thinking=True)
        custom_prompt = self.template.render(SYSTEM_AND_USER_TURNS, thinking=True)
        describes_format = (
            self.format is not None and self.format.end in default_prompt and self.format.end not in custom_prompt
        )
        return describes_format or self._depends_on_thinking(USER_TURN)

    def _get_answer_prefill(self) -> str:
        if self.non_thinking_turn.rstrip().endswith("<think>"):
            return "\n</think>\n\n"
        if self.format and is_reasoning_open(self.non_thinking_turn, self.format):
            rendered_separators = (separator for _, separator in self._render_reasoning_delimiters())
            return next(rendered_separators, self.format.end + self.format.answer_start)
        prompt = self.template.render(USER_TURN)
        before_answer = self._render_answered_chat(thinking=False).partition(ANSWER_PROBE)[0]
        return before_answer.removeprefix(prompt) if before_answer.startswith(prompt) else ""

    def _get_reasoning_prefill(self) -> str:
        """If nothing else in the prompt depends on `thinking`, the prompt opens the reasoning block itself."""
        if not self.format or self.has_thinking_switch or self.needs_default_system or self.answer_prefill.strip():
            return ""
        return self.format.start

    def _find_formats(self) -> Iterator[ReasoningFormat]:
        """The candidate formats, in descending order of reliability."""
        yield from self._find_rendered_formats()
        source = self.template.source
        yield from (candidate for candidate in KNOWN_FORMATS if all(marker in source for marker in candidate))
        yield from self._find_switched_formats()
        yield from (candidate for candidate in KNOWN_FORMATS if candidate.end in source and not candidate.answer_end)
        tag_names = [
            *re.findall(f"</{REASONING_TAG_NAME}>", source),
            *re.findall(f"<{REASONING_TAG_NAME}>", self.thinking_turn),
        ]
        yield from (ReasoningFormat(f"<{name}>", f"</{name}>") for name in tag_names)
        yield from (
            candidate for candidate in KNOWN_FORMATS if candidate.start and candidate.start in self.thinking_turn
        )

    def _find_rendered_formats(self) -> Iterator[ReasoningFormat]:
        for before_reasoning, separator in self._render_reasoning_delimiters():
            answered_turn = _get_last_turn(self._render_answered_chat(thinking=True))
            before_answer, _, after_answer = answered_turn.partition(ANSWER_PROBE)
            header = _get_common_prefix(before_reasoning, before_answer)
            start = before_reasoning.removeprefix(header).strip()
            answer_start = before_answer.removeprefix(header).strip()
            end = separator.strip()
            if end in answer_start:  # an answer without reasoning follows an empty block
                start = start or "".join(WORD_AND_TAG_PATTERN.findall(header)[-1:])
                answer_start = ""
            elif (
                TAG_PATTERN.fullmatch(first_tag := end.removesuffix(answer_start).strip())
                and first_tag not in after_answer
            ):
                end = first_tag
            answer_end = TAG_PATTERN.match(after_answer.lstrip())
            yield ReasoningFormat(start, end, answer_start, answer_end[0] if answer_end else "")

    def _find_switched_formats(self) -> Iterator[ReasoningFormat]:
        """With `thinking=False`, many templates end the generation prompt with a reasoning block's end marker."""
        common_prefix = _get_common_prefix(self.thinking_turn, self.non_thinking_turn)
        thinking_suffix = self.thinking_turn.removeprefix(common_prefix).strip()
        non_thinking_suffix = self.non_thinking_turn.removeprefix(common_prefix).strip()
        if (tags := TAG_PATTERN.findall(non_thinking_suffix)) and non_thinking_suffix.endswith(tags[-1]):
            yield ReasoningFormat(thinking_suffix or non_thinking_suffix.removesuffix(tags[-1]).strip(), tags[-1])

    def _render_answered_chat(self, *, thinking: bool) -> str:
        messages = [*USER_TURN, ("assistant", ANSWER_PROBE)]
        return self.template.render(messages, add_generation_prompt=False, thinking=thinking)

    def _render_reasoning_delimiters(self) -> Iterator[tuple[str, str]]:
        """The template's text before an assistant message's reasoning, and between the reasoning and the answer."""
        for fields in REASONING_MESSAGE_FIELDS:
            with suppress(InputError):
                messages = [{"role": "user", "content": QUERY_PROBE}, {"role": "assistant", **fields}]
                text = self.template.render_messages(messages, add_generation_prompt=False, thinking=True)
                before_reasoning, _, remainder = _get_last_turn(text).partition(REASONING_PROBE)
                separator, answer, _ = remainder.partition(ANSWER_PROBE)
                if answer and TAG_PATTERN.search(separator):
                    yield before_reasoning, separator


def _get_last_turn(text: str) -> str:
    return text.rpartition(QUERY_PROBE)[2]


def _get_common_prefix(first_text: str, second_text: str) -> str:
    """The longest common prefix that does not end inside a tag."""
    prefix = ""
    for first_segment, second_segment in zip(
        SEGMENT_PATTERN.findall(first_text), SEGMENT_PATTERN.findall(second_text), strict=False
    ):
        if first_segment != second_segment:
            break
        prefix += first_segment
    return prefix
