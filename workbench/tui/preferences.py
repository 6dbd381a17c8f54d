"""The theme and key bindings in the user's `app.toml`. An invalid entry is reported and does not prevent start-up."""

import re
from contextlib import suppress

import tomlkit
from textual.keys import Keys

from workbench.errors import InputError, format_close_match
from workbench.tui.commands import COMMANDS
from workbench.tui.themes import load_themes
from workbench.utils.file_io import read_text, read_toml, write_bytes
from workbench.utils.paths import get_config_directory
from workbench.utils.toml_parser import parse_toml

KEY_NAMES = {key.value for key in Keys}
# Text input needs the unmodified keys. A terminal sends Ctrl+H, I, J and M as Backspace, Tab and Enter.
RESERVED_KEY_PATTERN = re.compile(r"(shift\+)?(?!f\d+$)[^+]+|ctrl\+[cphijm]")
SHARED_KEY_COMMANDS = ("run", "stop")


class Preferences:
    def __init__(self, *, has_16_colors: bool = False) -> None:
        self.path = get_config_directory() / "app.toml"
        self.themes, self.error_messages = load_themes()
        # A terminal with 16 colours shows the dark theme's desaturated colours as grey.
        self.theme = "high-contrast" if has_16_colors else "dark"
        self.keys_by_command = {command.name: command.keys.split(",") if command.keys else [] for command in COMMANDS}
        try:
            self._load_file()
        except InputError as error:
            self.error_messages.append(str(error))

    def save_theme(self, theme: str) -> None:
        if theme == self.theme:
            return
        # A file that cannot be parsed is not modified. Its error was reported at start-up.
        with suppress(tomlkit.exceptions.ParseError, InputError, OSError):
            text = read_text(self.path) if self.path.exists() else ""
            parse_toml(text)  # enforces the size limits, which tomlkit does not
            document = tomlkit.parse(text)
            document["theme"] = theme
            self.theme = theme
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(self.path, tomlkit.dumps(document).encode())

    def _load_file(self) -> None:
        config = read_toml(self.path) if self.path.exists() else {}
        theme = str(config.get("theme", self.theme))
        if theme in self.themes:
            self.theme = theme
        else:
            self.error_messages.append(
                f"{self.path}: there is no theme '{theme}'. {format_close_match(theme, self.themes)}"
            )
        if config.keys() - {"theme", "keys"} or not isinstance(config.get("keys", {}), dict):
            raise InputError(f"{self.path} accepts only the key 'theme' and the table [keys].")
        for command_name, key in config.get("keys", {}).items():
            try:
                self._bind_key(command_name, str(key).lower().replace(" ", ""))
            except InputError as error:
                self.error_messages.append(str(error))

    def _bind_key(self, command_name: str, key: str) -> None:
        """Unbind `key` from all other commands. The command also keeps its default key, which hints may show."""
        if command_name not in self.keys_by_command:
            close_match = format_close_match(command_name, self.keys_by_command)
            raise InputError(f"{self.path}: there is no command '{command_name}'. {close_match}")
        base_key = re.sub(r"^((ctrl|alt|shift)\+)+", "", key)
        if RESERVED_KEY_PATTERN.fullmatch(key) or not (base_key in KEY_NAMES or re.fullmatch("[a-z0-9]", base_key)):
            raise InputError(
                f"{self.path}: '{key}' cannot be the key of '{command_name}'. Use one such as f10 or alt+k."
            )
        for bound_keys in self.keys_by_command.values():
            if key in bound_keys:
                bound_keys.remove(key)
        command_names = SHARED_KEY_COMMANDS if command_name in SHARED_KEY_COMMANDS else (command_name,)
        for name in command_names:
            self.keys_by_command[name].insert(0, key)
