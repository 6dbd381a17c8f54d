"""Rendering of a chat to the exact text and token ids that the model receives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from workbench.errors import InputError
from workbench.prompt.chat_template import ChatTemplate
from workbench.prompt.layout import Block, Chat, Message, join_blocks
from workbench.prompt.reasoning import is_reasoning_open, list_formats, strip_reasoning
from workbench.prompt.thinking_mode import ThinkingMode
from workbench.prompt.tokenizer import TokenIds, Tokenizer

ESCAPE_CHARACTER = "\udfff"
"""Inserted into each control token in user text so that it is not parsed. Valid text has no lone surrogates."""
LABEL_CONTEXT_LENGTH = 16
"""The number of trailing prompt characters that are tokenized together with a label."""
THINKING_SWITCHES = ("/think", "/no_think")


@dataclass(frozen=True)
class Prompt:
    renderer: Renderer
    messages: tuple[Message, ...]
    escaped_blocks: tuple[Block, ...]
    """`blocks`, with `ESCAPE_CHARACTER` in the control tokens of user text."""
    answer_separator: str
    """The text between the prompt and an answer: a space, or nothing."""
    ends_in_reasoning: bool
    """Whether the prompt ends inside a reasoning block."""

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(Block(kind, text.replace(ESCAPE_CHARACTER, "")) for kind, text in self.escaped_blocks)

    @cached_property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks)

    @cached_property
    def token_ids(self) -> TokenIds:
        return self.renderer.encode("".join(block.text for block in self.escaped_blocks))

    def strip_reasoning(self, output: str) -> str | None:
        """The text of `output` after its reasoning block, or None if that block never ended."""
        return strip_reasoning(output, self.renderer.reasoning_format, starts_in_reasoning=self.ends_in_reasoning)

    def get_label_ids(self, labels: tuple[str, ...]) -> tuple[TokenIds, ...]:
        return self.renderer.get_label_ids(self.text[-LABEL_CONTEXT_LENGTH:], self.answer_separator, labels)


class Renderer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        source = tokenizer.chat_template
        self.template = ChatTemplate(source, tokenizer.template_variables) if source else None
        self.merges_system_message = self.template is not None and not self.template.supports_system_message()
        """Whether the system message is always merged into the first user message."""
        self.replaces_empty_system_message = bool(
            self.template and not self.merges_system_message and self.template.replaces_empty_system_message()
        )

        thinking_mode = (
            ThinkingMode(self.template, has_system_turn=not self.merges_system_message) if self.template else None
        )
        self.supports_thinking = bool(thinking_mode and thinking_mode.is_supported)
        self.merges_system_message_for_thinking = bool(thinking_mode and thinking_mode.needs_default_system)
        self.reasoning_format = thinking_mode.format if thinking_mode else None
        self._reasoning_prefill = thinking_mode.reasoning_prefill if thinking_mode else ""
        self._answer_prefill = thinking_mode.answer_prefill if thinking_mode else ""

        self._control_pattern = _compile_control_pattern(tokenizer.control_tokens)
        turn_end_tokens = self._control_pattern.findall(self.template.render_reply_suffix()) if self.template else []
        self.answer_end_ids = (
            tokenizer.encode(turn_end_tokens[0]) if turn_end_tokens else self._encode_continuation("a", "\n")
        )
        self.stop_token_ids = tokenizer.stop_token_ids | self._get_turn_stop_ids(turn_end_tokens)
        markers = "\n".join(marker for candidate in list_formats(self.reasoning_format) for marker in candidate)
        self.reasoning_tokens = sorted(set(self._control_pattern.findall(markers)))
        """The control tokens that a backend must keep in generated text."""

        self.count_tokens = lru_cache(maxsize=65_536)(lambda text: len(tokenizer.encode(text, is_plain_text=True)))
        self.encode_continuation = lru_cache(maxsize=65_536)(self._encode_continuation)
        self.get_label_ids = lru_cache(maxsize=256)(self._encode_labels)

    def render(self, chat: Chat) -> Prompt:
        messages = _merge_system_message(chat) if self._should_merge_system_message(chat) else chat.messages
        escaped_messages = [self._escape_message(message) for message in messages]
        cue_blocks = [Block("cue", self._escape_text(chat.assistant_prefill))] if chat.assistant_prefill else []
        if self.template:
            role_content_pairs = [(message.role, message.content) for message in escaped_messages]
            text = self.template.render(role_content_pairs, thinking=chat.thinking) + self._get_template_prefill(chat)
            rendered_blocks = tuple(_split_into_blocks(text, escaped_messages))
            blocks = (*rendered_blocks, *cue_blocks)
            assistant_turn = rendered_blocks[-1].text + chat.assistant_prefill
        else:
            message_blocks = join_blocks(chat.separator, [message.blocks for message in escaped_messages])
            blocks = join_blocks("\n", [message_blocks, cue_blocks])
            assistant_turn = chat.assistant_prefill
        needs_space = cue_blocks or not self.template or self._answer_prefill.endswith(" ")
        answer_separator = " " if needs_space else ""
        return Prompt(
            self, messages, blocks, answer_separator, is_reasoning_open(assistant_turn, self.reasoning_format)
        )

    def encode(self, escaped_text: str) -> TokenIds:
        """The BOS token is added only without a template, since a template renders it if the model needs one."""
        token_ids = [] if self.template else list(self.tokenizer.bos_token_ids)
        if ESCAPE_CHARACTER not in escaped_text:
            return (*token_ids, *self.tokenizer.encode(escaped_text))
        for index, segment in enumerate(self._control_pattern.split(escaped_text)):
            is_control_token = index % 2 == 1
            token_ids += self.tokenizer.encode(segment) if is_control_token else self._encode_escaped_text(segment)
        return tuple(token_ids)

    def _get_turn_stop_ids(self, turn_end_tokens: list[str]) -> frozenset[int]:
        # A token that also ends the reasoning block would stop generation before the answer.
        reasoning_end = self.reasoning_format.end if self.reasoning_format else ""
        stop_token = next((token for token in turn_end_tokens if token not in reasoning_end), "")
        return frozenset(self.tokenizer.encode(stop_token) if stop_token else ())

    def _should_merge_system_message(self, chat: Chat) -> bool:
        if self.merges_system_message or (chat.thinking and self.merges_system_message_for_thinking):
            return True
        # Without merging, only the arms whose system message is empty would receive the default system prompt.
        has_instructions = any(block.kind == "instructions" for block in chat.messages[0].blocks)
        return self.replaces_empty_system_message and not has_instructions

    def _get_template_prefill(self, chat: Chat) -> str:
        """The text between the template's generation prompt and `chat.assistant_prefill`."""
        if chat.thinking:
            return self._reasoning_prefill
        # A space is part of the token that follows it, so a prompt must not end with one.
        return self._answer_prefill if chat.assistant_prefill else self._answer_prefill.rstrip(" ")

    def _escape_message(self, message: Message) -> Message:
        return Message(message.role, tuple(Block(kind, self._escape_text(text)) for kind, text in message.blocks))

    def _escape_text(self, text: str) -> str:
        return self._control_pattern.sub(lambda match: match[0][0] + ESCAPE_CHARACTER + match[0][1:], text)

    def _encode_escaped_text(self, escaped_text: str) -> TokenIds:
        """Tokenizers match some added tokens, such as `<think>`, even in plain text. Those are encoded in two parts."""
        text = escaped_text.replace(ESCAPE_CHARACTER, "")
        token_ids = self.tokenizer.encode(text, is_plain_text=True)
        control_ids = {self.tokenizer.encode(token)[-1] for token in self._control_pattern.findall(text)}
        if control_ids.isdisjoint(token_ids):
            return token_ids
        first_segment, *other_segments = escaped_text.split(ESCAPE_CHARACTER)
        first_ids = self.tokenizer.encode(first_segment, is_plain_text=True)
        other_ids = [token_id for segment in other_segments for token_id in self._encode_continuation("\n", segment)]
        return (*first_ids, *other_ids)

    def _encode_labels(self, context: str, separator: str, labels: tuple[str, ...]) -> tuple[TokenIds, ...]:
        label_ids = [self._encode_continuation(context, separator + label) for label in labels]
        adjacent_pairs = list(pairwise(sorted(zip(label_ids, labels, strict=True))))
        for (token_ids, label), (next_ids, next_label) in adjacent_pairs:
            if token_ids == next_ids or not token_ids:
                raise InputError(
                    f"The tokenizer encodes the labels '{label}' and '{next_label}' to indistinguishable token ids."
                )
        # Without an end token, a label is always at least as probable as a longer label that starts with it.
        has_prefix_label = any(
            longer_ids[: len(shorter_ids)] == shorter_ids for (shorter_ids, _), (longer_ids, _) in adjacent_pairs
        )
        suffix_ids = self.answer_end_ids if has_prefix_label else ()
        return tuple(token_ids + suffix_ids for token_ids in label_ids)

    def _encode_continuation(self, context: str, text: str) -> TokenIds:
        """The tokens that `text` adds after `context`. If a token would span the boundary, `text` is encoded alone."""
        context_ids = self.tokenizer.encode(context, is_plain_text=True)
        combined_ids = self.tokenizer.encode(context + text, is_plain_text=True)
        if combined_ids[: len(context_ids)] == context_ids:
            return combined_ids[len(context_ids) :]
        return self.tokenizer.encode(text, is_plain_text=True)


def _compile_control_pattern(control_tokens: Sequence[str]) -> re.Pattern[str]:
    """A pattern with one group that matches any control token of two or more characters, the longest first."""
    tokens = sorted((token for token in control_tokens if len(token) > 1), key=len, reverse=True)
    alternatives = "|".join(map(re.escape, tokens)) or "(?!)"
    return re.compile(f"({alternatives})")


def _merge_system_message(chat: Chat) -> tuple[Message, ...]:
    system_message, first_user_message, *other_messages = chat.messages
    blocks = join_blocks(chat.separator, [system_message.blocks, first_user_message.blocks])
    return (Message("user", blocks), *other_messages)


def _split_into_blocks(text: str, messages: Sequence[Message]) -> Iterator[Block]:
    """Split the rendered `text` into template blocks and the blocks of `messages`."""
    spans: list[tuple[int, Sequence[Block]]] = []
    cursor = 0
    for message in messages:
        start, blocks = _find_message(text, message, cursor)
        spans.append((start, blocks))
        cursor = start + sum(len(block.text) for block in blocks)
    cursor = 0
    for start, message_blocks in sorted(spans, key=lambda span: span[0]):
        if start >= cursor:
            yield Block("template", text[cursor:start])
            yield from message_blocks
            cursor = start + sum(len(block.text) for block in message_blocks)
    yield Block("template", text[cursor:])


def _find_message(text: str, message: Message, cursor: int) -> tuple[int, tuple[Block, ...]]:
    """The offset of `message` in `text`, and its blocks as rendered. Raises `InputError` if a word is missing."""
    content = message.content
    # A template may reorder messages, so the text before `cursor` is searched too.
    for search_start in (cursor, 0):
        if (start := text.find(content, search_start)) >= 0:
            return start, message.blocks
    # Some templates change whitespace, or remove a thinking switch.
    words = [re.escape(word) for word in content.split() if word not in THINKING_SWITCHES]
    if not (match := re.search(r"\s*".join(words), text)):
        raise InputError(f"The model's chat template dropped or rewrote the {message.role} message.")
    return match.start(), (Block(message.blocks[-1].kind, match[0]),)
