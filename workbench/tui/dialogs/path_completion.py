"""Path suggestions and overwrite confirmation for file pickers."""

import os
from collections.abc import Callable
from pathlib import Path

from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.picker import Suggester, Suggestion, Suggestions, filter_suggestions
from workbench.tui.state.app_state import AppState
from workbench.utils.paths import expand_user_path

MAX_PATH_SUGGESTIONS = 200


def create_path_suggester(suffixes: tuple[str, ...], fixed_suggestions: Suggestions | None = None) -> Suggester:
    """Suggest the matching `fixed_suggestions`, then the files with one of `suffixes`, then the directories."""

    def suggest_paths(input_text: str) -> Suggestions:
        parent, separator, prefix = input_text.rpartition("/")
        directory = parent + separator
        names = [name for name in _list_entry_names(directory, prefix) if name.lower().endswith((*suffixes, "/"))]
        names.sort(key=lambda name: (name.endswith("/"), name))
        path_suggestions = {directory + name: Suggestion(name) for name in names[:MAX_PATH_SUGGESTIONS]}
        return filter_suggestions(fixed_suggestions or {}, input_text) | path_suggestions

    return suggest_paths


def _list_entry_names(directory: str, prefix: str) -> list[str]:
    """A directory's name ends in a slash. Hidden entries are listed only if `prefix` starts with a dot."""
    try:
        with os.scandir(expand_user_path(directory)) as entries:
            return [
                f"{entry.name}/" if entry.is_dir() else entry.name
                for entry in entries
                if entry.name.startswith(prefix) and (prefix or not entry.name.startswith("."))
            ]
    except OSError, ValueError:
        return []


def confirm_overwrite(state: AppState, path: Path, write_file: Callable[[], object]) -> None:
    if path.exists():
        dialog = ConfirmDialog("Replace a file", f"{path} exists.", {"Replace it": write_file})
        state.app.call_later(state.app.push_screen, dialog)
    else:
        state.app.call_later(write_file)
