"""The F1 dialog: the active screen's description and keys, the glossary, and the global keys."""

from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from workbench.report.charts.renderables import render_glossary
from workbench.tui.commands import COMMANDS
from workbench.tui.dialogs.base import Dialog
from workbench.tui.dialogs.help_texts import GLOSSARY_SECTIONS, SCREEN_HELP


class HelpDialog(Dialog):
    BINDINGS = [Binding("f1,q", "close_dialog", show=False)]

    def __init__(self, screen_id: str, keys_by_command: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        self.screen_id = screen_id
        self.keys_by_command = keys_by_command

    def compose(self) -> ComposeResult:
        screen_help = SCREEN_HELP[self.screen_id]
        sections = {
            "Keys here": screen_help.descriptions_by_key | self._describe_screen_keys(),
            **{heading: GLOSSARY_SECTIONS[heading] for heading in screen_help.leading_sections},
            **GLOSSARY_SECTIONS,
            "Keys anywhere": self._describe_global_keys(),
        }
        with self.compose_frame(f"Help · {self.screen_id.title()}", "↑↓ scroll  esc close"), VerticalScroll():
            yield Static(screen_help.description, classes="paragraph")
            for heading, entries in sections.items():
                yield Static(heading, classes="field-name")
                yield Static(render_glossary(entries), classes="paragraph")

    def _describe_screen_keys(self) -> dict[str, str]:
        return {
            command.screen_key: command.title
            for command in COMMANDS
            if command.screen_key and command.screen_id == self.screen_id
        }

    def _describe_global_keys(self) -> dict[str, str]:
        descriptions = {"ctrl+p": "Every command, by name", "tab": "Next field"}
        for command in COMMANDS:
            if keys := self.keys_by_command[command.name]:
                descriptions.setdefault(", ".join(keys), command.title)
        return descriptions
