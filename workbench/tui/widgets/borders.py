"""The titles and key hints in widget borders, and the bindings that the hints describe."""

from collections.abc import Container

from textual.binding import Binding
from textual.content import Content

from workbench.report.formatting import truncate_to_line
from workbench.tui.commands import SCREEN_COMMANDS, format_screen_action


def format_border_title(*title_segments: str) -> Content:
    """Join the non-empty `title_segments` into a `Content`, because Textual would parse a string as markup."""
    return Content(" · ".join(truncate_to_line(segment) for segment in title_segments if segment))


def create_screen_bindings(screen_id: str) -> list[Binding]:
    return [Binding(command.key, command.action, show=False) for command in SCREEN_COMMANDS[screen_id] if command.key]


def format_key_hints(screen_id: str, excluded_actions: Container[str] = ()) -> str:
    """Return markup in which each hint is a link to its action."""
    return "  ".join(
        f"[@click=app.{format_screen_action(screen_id, command.action)}]{command.key} {command.hint}[/]"
        for command in SCREEN_COMMANDS[screen_id]
        if command.hint and command.action not in excluded_actions
    )
