"""A model's Jinja chat template, rendered identically for every backend."""

import json
from collections.abc import Sequence
from datetime import date
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from workbench.errors import InputError

# Some templates print the current date, which would change the prompt from day to day.
FIXED_DATE = date(2025, 1, 1)
SYSTEM_PROBE = "<system text>"
REPLY_PROBE = "<reply>"


class GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training. This extension renders its body unchanged."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class ChatTemplate:
    def __init__(self, source: str, variables: dict[str, str]) -> None:
        self.source = source
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols]
        )
        environment.filters["tojson"] = _dump_json
        environment.globals |= {
            "raise_exception": _raise_template_error,
            "strftime_now": FIXED_DATE.strftime,
            **variables,
        }
        try:
            self.template = environment.from_string(source)
        except TemplateError as error:
            raise InputError(f"The model's chat template cannot be compiled: {error}") from error

    def render(
        self, messages: Sequence[tuple[str, str]], *, add_generation_prompt: bool = True, thinking: bool = False
    ) -> str:
        message_dicts = [{"role": role, "content": content} for role, content in messages]
        return self.render_messages(message_dicts, add_generation_prompt=add_generation_prompt, thinking=thinking)

    def render_messages(
        self, messages: Sequence[dict[str, Any]], *, add_generation_prompt: bool, thinking: bool
    ) -> str:
        # Seed-OSS has no boolean switch, and skips reasoning only if `thinking_budget` is 0.
        budget_options = {} if thinking else {"thinking_budget": 0}
        try:
            return self.template.render(
                messages=messages,
                add_generation_prompt=add_generation_prompt,
                enable_thinking=thinking,
                thinking=thinking,
                tools=None,
                documents=None,
                **budget_options,
            )
        except Exception as error:  # template code can raise any exception
            raise InputError(f"The model's chat template failed to render the prompt: {error}") from error

    def supports_system_message(self) -> bool:
        """False if the template raises an error on a system message, or silently drops it."""
        try:
            return SYSTEM_PROBE in self.render([("system", SYSTEM_PROBE), ("user", "?")])
        except InputError:
            return False

    def replaces_empty_system_message(self) -> bool:
        """Whether the template replaces an empty system message with its default system prompt."""
        empty_system_prompt = self.render([("system", ""), ("user", "?")])
        probe_system_prompt = self.render([("system", SYSTEM_PROBE), ("user", "?")])
        return len(empty_system_prompt) > len(probe_system_prompt) - len(SYSTEM_PROBE)

    def render_reply_suffix(self) -> str:
        """The text that the template appends after the content of an assistant message."""
        text = self.render([("user", "?"), ("assistant", REPLY_PROBE)], add_generation_prompt=False)
        return text.partition(REPLY_PROBE)[2]


def _raise_template_error(reason: str) -> NoReturn:
    raise TemplateError(reason)


def _dump_json(value: Any, **options: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False, **options})
