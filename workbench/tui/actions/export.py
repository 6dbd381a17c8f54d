"""Export a run to a file, or copy an arm's chat messages to the clipboard."""

from functools import partial
from pathlib import Path

from workbench.errors import InputError
from workbench.report.export import chat_messages, formats
from workbench.report.formatting import escape_control_characters
from workbench.report.report import Report
from workbench.store.database import Store
from workbench.store.protected_files import check_output_path
from workbench.store.records.run import RunOptions
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.path_completion import confirm_overwrite
from workbench.tui.dialogs.picker import Picker, Suggestion
from workbench.tui.state.app_state import AppState
from workbench.utils.paths import expand_user_path


def export_run(state: AppState, report: Report, arm_name: str) -> None:
    export_formats = formats.list_menu_formats()
    format_names_by_suffix = {export_format.suffix: name for name, export_format in export_formats.items()}

    def submit_path(path_text: str) -> None:
        path = expand_user_path(path_text)
        if path.suffix.lower() not in format_names_by_suffix:
            raise InputError(f"The file name must end in one of {', '.join(format_names_by_suffix)}.")
        check_output_path(path, state.store_path, [report.experiment, state.experiment])
        confirm_overwrite(state, path, partial(write_file, path))

    def write_file(path: Path) -> None:
        format_name = format_names_by_suffix[path.suffix.lower()]
        state.run_long_store_task(
            f"Writing {path}",
            lambda store: formats.export_to_file(path, store, report, format_name, arm_name),
            lambda _: state.app.notify(escape_control_characters(f"Wrote {path.resolve()}"), markup=False),
        )

    suggestions = {}
    for export_format in export_formats.values():
        file_name = f"run-{report.run.id}{export_format.suffix}"
        suggestions[file_name] = Suggestion(file_name, export_format.description)
    description = f"Pick one, or type a name. In {escape_control_characters(str(Path.cwd()))}"
    state.app.push_screen(Picker("Export", description, "", lambda _: suggestions, submit_path))


def copy_messages(state: AppState, report: Report, arm_name: str) -> None:
    arm = chat_messages.select_arm(report, arm_name)

    def read_messages(store: Store) -> tuple[str, list[str]]:
        messages_json = chat_messages.format_messages_json(store, report, arm_name)
        return messages_json, chat_messages.list_score_dependencies(store, report, arm)

    def start_generation_check() -> None:
        experiment = chat_messages.create_generation_check(report, arm)
        state.start_run(experiment, RunOptions(report.run.query_count, device=state.device))

    def copy_to_clipboard(messages_json: str, score_dependencies: list[str]) -> None:
        state.app.copy_to_clipboard(messages_json)
        lines = [
            f"The messages of {arm_name} were sent to the clipboard. If your terminal forbids that, export them.",
            "\nIts score also depended on:",
            *(f"• {dependency}" for dependency in score_dependencies),
        ]
        choices = {"Check them by plain generation": partial(state.apply_edit, start_generation_check)}
        state.app.push_screen(ConfirmDialog("Copied", "\n".join(lines), choices, "Close"))

    state.store_worker.submit_job(read_messages, lambda result: copy_to_clipboard(*result))
