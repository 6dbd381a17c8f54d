"""Theme files: `[interface]` has Textual's colours, and `[palette]` those of prompt blocks, flips and heat maps."""

import re
from pathlib import Path
from typing import Any

from textual.theme import Theme

from workbench.errors import InputError, format_close_match
from workbench.utils.file_io import read_toml
from workbench.utils.paths import get_bundled_directory, get_config_directory

SECTIONS = ("interface", "palette")


def load_themes() -> tuple[dict[str, Theme], list[str]]:
    """Return the bundled and user themes by name, and an error message for each invalid user theme."""
    configs = {path.stem: read_toml(path) for path in sorted(get_bundled_directory("themes").glob("*.toml"))}
    error_messages = []
    for path in sorted((get_config_directory() / "themes").glob("*.toml")):
        try:
            configs[path.stem] = _load_user_theme(path, configs)
        except InputError as error:
            error_messages.append(f"An invalid theme was skipped. {error}")
    themes = {
        name: Theme(name, dark=config["dark"], variables=config["palette"], **config["interface"])
        for name, config in configs.items()
    }
    return themes, error_messages


def _load_user_theme(path: Path, base_configs: dict[str, Any]) -> dict[str, Any]:
    """A colour that the file does not set defaults to that of the "dark" or "light" theme."""
    config = read_toml(path)
    if unknown_keys := config.keys() - {"dark", *SECTIONS}:
        raise InputError(f"{path}: unknown key '{min(unknown_keys)}'. Colours belong under [interface] or [palette].")
    is_dark = config.get("dark", True)
    if not isinstance(is_dark, bool) or not all(isinstance(config.get(section, {}), dict) for section in SECTIONS):
        raise InputError(f"{path}: 'dark' must be true or false, and [interface] and [palette] must be tables.")
    base_config = base_configs["dark" if is_dark else "light"]
    for section in SECTIONS:
        for key, color in config.get(section, {}).items():
            if key not in base_config[section]:
                raise InputError(
                    f"{path}: unknown key '{section}.{key}'. {format_close_match(key, base_config[section])}"
                )
            if not re.fullmatch("#[0-9a-fA-F]{6}", str(color)):
                raise InputError(f"{path}: '{section}.{key}' must be a colour such as \"#7aa2f7\", not {color!r}.")
    return {"dark": is_dark} | {section: base_config[section] | config.get(section, {}) for section in SECTIONS}
