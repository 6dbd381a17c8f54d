"""Prompt layout. Every demo position uses the same blocks and separator, and changes only their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.config.schema import Settings

BlockKind = Literal["template", "instructions", "demos", "query", "cue", "document", "reminder"]
"""These strings are stored with predictions and are keys of theme files, so they must not change."""
Role = Literal["system", "user", "assistant"]


class Block(NamedTuple):
    kind: BlockKind
    text: str


class Demo(NamedTuple):
    input: str
    answer: str


@dataclass(frozen=True)
class Message:
    role: Role
    blocks: tuple[Block, ...]
    """The entire content, including separators."""

    @property
    def content(self) -> str:
        return "".join(block.text for block in self.blocks)


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    assistant_prefill: str
    """The text that the assistant's reply is forced to start with."""
    separator: str
    thinking: bool = False


def join_blocks(separator: str, block_groups: Sequence[Sequence[Block]]) -> tuple[Block, ...]:
    """Concatenate the non-empty `block_groups`, with a `separator` block between them."""
    blocks: list[Block] = []
    for block_group in block_groups:
        if not any(block.text for block in block_group):
            continue
        if blocks:
            blocks.append(Block("template", separator))
        blocks += block_group
    return tuple(blocks)


def build_chat(
    settings: Settings, demos: Sequence[Demo], query: Sequence[Block], system_suffix: Sequence[Block] = ()
) -> Chat:
    """`system_suffix` follows the instructions in the system message."""
    cue = settings.task.cue.strip()
    cue_in = settings.cue_in or settings.resolve_defaults().cue_in

    def build_message(role: Role, *block_groups: Sequence[Block]) -> Message:
        return Message(role, join_blocks(settings.separator, block_groups))

    def format_answer(demo: Demo) -> str:
        return f"{cue} {demo.answer}".lstrip() if demo.answer else ""

    def build_demo_blocks(position: str) -> list[Block]:
        if position != settings.position or not demos:
            return []
        demo_texts = [settings.demo_header.strip(), *(f"{demo.input}\n{format_answer(demo)}".strip() for demo in demos)]
        return [Block("demos", settings.separator.join(filter(None, demo_texts)))]

    instructions = [Block("instructions", settings.instructions.strip())]
    user_cue = [Block("cue", cue)] if cue_in == "user" else []
    # An empty system message is kept. Otherwise, only some arms would receive the template's default system prompt.
    messages = [
        build_message("system", build_demo_blocks("ssp"), instructions, system_suffix, build_demo_blocks("esp"))
    ]
    if settings.position == "turns":
        for demo in demos:
            answer = demo.answer if user_cue else format_answer(demo)
            messages.append(build_message("user", [Block("demos", demo.input)], user_cue))
            messages.append(build_message("assistant", [Block("demos", answer)]))
    messages.append(build_message("user", build_demo_blocks("sum"), query, build_demo_blocks("eum"), user_cue))
    assistant_prefill = cue if cue_in == "reply" else ""
    return Chat(tuple(messages), assistant_prefill, settings.separator, settings.thinking)
