"""Select the session to open, configure the process, and run the app."""

import asyncio
import gc
import multiprocessing
import os
import sys
from pathlib import Path

from workbench.errors import InputError
from workbench.session.draft import Draft
from workbench.session.paths import resolve_session_path
from workbench.store.database import Store
from workbench.tui.app import WorkbenchApp
from workbench.utils.file_io import read_text
from workbench.utils.paths import copy_example, get_writable_data_directory

DEFAULT_EXAMPLE = "support-triage"


def launch_app(session_path: Path | None, store_path: Path | None, device: str) -> None:
    last_session_file = get_writable_data_directory() / "last-session"
    draft, startup_error = _open_initial_draft(session_path, last_session_file)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The app needs a terminal. In a script, use: workbench run SESSION")
    app = WorkbenchApp(
        draft, Store(store_path).path, device, startup_error=startup_error, last_session_file=last_session_file
    )
    set_fork_start_method()
    gc.freeze()  # modules and data stay referenced, and scanning them in each collection delays rendering
    gc.enable()
    with asyncio.Runner() as runner:
        app.run(loop=runner.get_loop())
        if app.state.background_task_count:
            # A thread worker cannot be interrupted, and a normal exit would wait for it, such as for a hub request.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(app.return_code or 0)
    sys.exit(app.return_code)


def set_fork_start_method() -> None:
    """With any other start method, tqdm's lock spawns a resource tracker that needs the descriptor of `sys.stderr`.

    Textual replaces `sys.stderr` with an object that has no descriptor.
    """
    multiprocessing.set_start_method("fork", force=True)


def _open_initial_draft(session_path: Path | None, last_session_file: Path) -> tuple[Draft, str | None]:
    """Return the draft, and an error message if the default example replaces a last session that failed to load."""
    if session_path:
        return Draft(resolve_session_path(session_path)), None
    if not last_session_file.exists():
        return Draft(copy_example(DEFAULT_EXAMPLE)), None
    try:
        return Draft(resolve_session_path(Path(read_text(last_session_file)))), None
    except InputError as error:
        return Draft(copy_example(DEFAULT_EXAMPLE)), f"The last session failed to load. {error}"
