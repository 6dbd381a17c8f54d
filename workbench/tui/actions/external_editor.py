"""Open the focused text or the session file in $VISUAL or $EDITOR."""

import os
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from textual.app import SuspendNotSupported
from textual.widgets import Input

from workbench.errors import InputError
from workbench.tui.actions import session_files
from workbench.tui.state.app_state import AppState
from workbench.tui.widgets.editor import Editor
from workbench.tui.widgets.text_view import TextView
from workbench.utils.file_io import read_text

COMMAND_NOT_FOUND_STATUS = 127


def edit_focused_text(state: AppState) -> None:
    match widget := state.app.focused:
        case Editor():
            if (text := _edit_text(state, widget.value)) is not None:
                widget.replace(text, widget.document.start, widget.document.end)
        case Input():
            if (text := _edit_text(state, widget.value)) is not None:
                widget.value = " ".join(text.splitlines())
        case TextView():
            if _edit_text(state, widget.text) is not None:
                state.app.notify("That was a copy. To change the prompt, edit its blocks.")
        case _:
            state.app.notify("Focus a text field first. In a list, Enter opens a row's fields.")


def edit_session(state: AppState) -> None:
    """Save the session file and open it in the editor. `AutosaveManager` merges the edits as an external change."""
    open_editor = partial(_run_editor, state, state.draft.path)
    session_files.save_session(state, partial(state.apply_edit, open_editor))


def _edit_text(state: AppState, text: str) -> str | None:
    """Return the edited text, or None if it is unchanged or the editor failed."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "text.txt"
        path.write_text(f"{text}\n", "utf-8")
        try:
            original_text = read_text(path)
            _run_editor(state, path)
            edited_text = read_text(path)
        except InputError as error:
            state.show_error(str(error))
            return None
    return None if edited_text == original_text else edited_text.removesuffix("\n")


def _run_editor(state: AppState, path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with state.app.suspend():
            # `editor` may include arguments, so it is run by a shell, as git does.
            exit_status = subprocess.call(f"{editor} {shlex.quote(str(path))}", shell=True)
    except SuspendNotSupported as error:
        raise InputError("This terminal cannot suspend the app to run $EDITOR.") from error
    if exit_status == COMMAND_NOT_FOUND_STATUS:
        raise InputError(f"The editor '{editor}' was not found. Set $VISUAL or $EDITOR.")
    if exit_status:
        raise InputError(f"The editor '{editor}' exited with status {exit_status}.")
