"""The Ctrl+P menu. Unlike Textual's `CommandPalette`, it shows each command and its key on one line."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from workbench.tui.commands import Command
from workbench.tui.dialogs.picker import Menu, Suggestion


class CommandPalette(Menu):
    def __init__(
        self,
        commands: Iterable[Command],
        screen_id: str | None,
        keys_by_command: Mapping[str, Sequence[str]],
        run_action: Callable[[str], object],
    ) -> None:
        """The commands of the screen `screen_id` are listed first."""
        entries = {}
        for command in sorted(commands, key=lambda command: command.screen_id != screen_id):
            keys = keys_by_command[command.name]
            entries[command.action] = Suggestion(command.title, keys[0] if keys else command.screen_key)
        super().__init__("Commands", entries, run_action)
