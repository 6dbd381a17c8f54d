"""Create, open and save sessions. Unsaved edits are discarded only after confirmation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from workbench.data.readers import READERS
from workbench.errors import InputError
from workbench.report.formatting import escape_control_characters, format_count
from workbench.session.detection import DatasetSpec, normalize_source_name
from workbench.session.draft import Draft
from workbench.session.paths import resolve_session_path
from workbench.store.bundles import transfer
from workbench.store.protected_files import check_output_path
from workbench.store.records.run import Run
from workbench.store.runs import list_runs
from workbench.tui.commands import format_screen_action
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.new_session import open_new_session_dialog
from workbench.tui.dialogs.path_completion import confirm_overwrite, create_path_suggester
from workbench.tui.dialogs.picker import Picker, Suggestion
from workbench.tui.state.app_state import AppState, StaleEdit
from workbench.utils.paths import BUNDLE_SUFFIX, EXAMPLE_PREFIX, copy_example, expand_user_path, list_example_names

MAX_RECENT_SESSIONS = 5


def confirm_unsaved_changes(state: AppState, on_confirmed: Callable[[], object]) -> None:
    if not state.draft.is_modified:
        on_confirmed()
        return

    def discard_edits() -> None:
        state.edits_discarded_signal.publish(None)
        on_confirmed()

    choices: dict[str, Callable[[], object]] = {
        "Save": partial(save_session, state, on_confirmed),
        "Discard": discard_edits,
    }
    state.app.push_screen(ConfirmDialog("Unsaved edits", f"Save your edits to {state.draft.path.name}?", choices))


def save_session(state: AppState, on_saved: Callable[[], object] | None = None) -> None:
    write_session = partial(_write_session, state, state.draft.path, on_saved)
    if state.draft.has_changed_on_disk:
        message = f"{state.draft.path.name} was changed by another program since you opened it."
        choices = {"Save as…": partial(save_session_as, state), "Overwrite": write_session}
        state.app.push_screen(ConfirmDialog("Changed on disk", message, choices))
    else:
        write_session()


def save_session_as(state: AppState) -> None:
    def submit_path(path_text: str) -> None:
        path = expand_user_path(path_text.removesuffix(".toml") + ".toml")
        if not path.parent.is_dir():
            raise InputError(f"There is no directory {path.parent}.")
        check_output_path(path, state.store_path, [state.experiment], replaces_session=True)
        confirm_overwrite(state, path, partial(_write_session, state, path))

    description = f"In {escape_control_characters(str(Path.cwd()))}"
    suggester = create_path_suggester((".toml",))
    state.app.push_screen(Picker("Save as", description, state.draft.path.name, suggester, submit_path))


def _write_session(state: AppState, path: Path, on_saved: Callable[[], object] | None = None) -> None:
    def save_draft() -> None:
        state.save_draft(path)
        state.app.notify(escape_control_characters(f"Saved {state.draft.path}"), markup=False, timeout=3)
        if on_saved:
            state.app.call_later(on_saved)

    state.apply_edit(save_draft)


def open_session(state: AppState) -> None:
    def show_picker(runs: list[Run]) -> None:
        suggestions = {EXAMPLE_PREFIX + name: Suggestion(name, "an example") for name in list_example_names()}
        session_paths = dict.fromkeys(run.session_path for run in runs)
        recent_paths = [path for path in session_paths if path.exists() and path.parent != Path.cwd()]
        for path in recent_paths[:MAX_RECENT_SESSIONS]:
            suggestions[str(path)] = Suggestion(path.stem, f"in {path.parent}")
        description = "A session, or the bundle of a run. Type a path, or pick one."
        suggester = create_path_suggester((".toml", BUNDLE_SUFFIX), suggestions)
        state.app.push_screen(Picker("Open", description, "", suggester, submit_path))

    def submit_path(path_text: str) -> None:
        path = expand_user_path(path_text)
        if path.suffix.lower() == BUNDLE_SUFFIX:
            _import_bundle(state, path)
            return
        session_path = resolve_session_path(path)
        Draft(session_path)  # raises any validation error while the dialog is still open
        state.app.call_later(switch_session, state, session_path)

    state.store_worker.submit_job(list_runs, show_picker)


def _import_bundle(state: AppState, path: Path) -> None:
    def show_imported_run(run_id: int) -> None:
        state.store_worker.follow_run(run_id)
        state.app.call_later(state.app.run_action, format_screen_action("history", f"select_run({run_id})"))
        state.app.notify(f"The bundle is now run {run_id}.")

    state.run_long_store_task(
        f"Reading {path.name}", lambda store: transfer.import_bundle(store, path), show_imported_run
    )


def open_example(state: AppState, example_name: str) -> None:
    switch_session(state, copy_example(example_name))


def create_session(state: AppState) -> None:
    def submit_source(source_name: str) -> None:
        spec = DatasetSpec(normalize_source_name(source_name))
        open_new_session_dialog(state, spec, partial(switch_session, state))

    description = "Your data: CSV, TSV, JSON, JSONL, Parquet, xlsx, or a hub data set as org/name#split."
    state.app.push_screen(Picker("New session", description, "", create_path_suggester(tuple(READERS)), submit_source))


def switch_session(state: AppState, path: Path, run_id: int | None = None) -> None:
    """Open the session at `path`, and display the run `run_id`, by default the session's latest."""

    def open_draft() -> None:
        state.open_draft(Draft(path))
        state.show_screen("compose")
        if run_id:
            state.store_worker.follow_run(run_id)

    confirm_unsaved_changes(state, partial(state.apply_edit, open_draft))


def write_back_rows(state: AppState) -> None:
    def confirm_write_back() -> None:
        if state.draft.has_changed_on_disk:
            raise InputError(f"{state.draft.path.name} was changed by another program. Save it first.")
        lines = []
        for rewrite in state.draft.plan_write_back().values():
            check_output_path(rewrite.backup_path, state.store_path, [state.experiment])
            lines.append(
                f"{rewrite.path}: {format_count(rewrite.written_row_count, 'row')} new or changed, "
                f"{rewrite.dropped_row_count:,} of its own replaced or left out. "
                f"The old file is kept as {rewrite.backup_path.name}."
            )
        if not lines:
            raise InputError("No row of a data file has been edited.")
        choices = {"Write, and save the session": partial(state.apply_edit, state.draft.write_back)}
        state.app.push_screen(ConfirmDialog("Write back", "\n".join(lines), choices))

    state.apply_edit(confirm_write_back)


def resolve_stale_rows(state: AppState, stale_edit: StaleEdit) -> None:
    """Prompt whether to keep the row edits of a data file that has changed, and then retry the failed edit."""
    error, edit = stale_edit
    choices = {}
    for keep_edits, (label, _) in error.resolutions.items():
        retry_edit = partial(state.draft.resolve_stale_rows, error.key, edit, keep=keep_edits)
        choices[label] = partial(state.apply_edit, retry_edit)
    state.app.push_screen(ConfirmDialog("Changed on disk", error.cause, choices))
