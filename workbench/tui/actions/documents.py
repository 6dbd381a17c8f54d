"""Edit or load the document, toggle the long-context settings, and start the studies that need a document."""

from collections.abc import Callable
from functools import partial

from workbench.data.cells import get_cell, list_paths
from workbench.data.input_template import get_template_columns, remove_template_column
from workbench.data.table import format_cell
from workbench.experiment.studies import STUDIES
from workbench.tui.actions import runs, session_files
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.document_form import DocumentForm
from workbench.tui.dialogs.path_completion import create_path_suggester
from workbench.tui.dialogs.picker import Menu, Picker, Suggestion
from workbench.tui.state.app_state import AppState
from workbench.utils.paths import EXAMPLE_PREFIX, expand_user_path

DOCUMENT_EXAMPLE = "long-manual"
DEPTH_EXAMPLE = "depth-map"
DEPTH_STUDY = "depth"


def edit_document(state: AppState) -> None:
    state.app.push_screen(DocumentForm(partial(load_document, state)))


def load_document(state: AppState) -> None:
    def set_document_file(path_text: str) -> None:
        path = expand_user_path(path_text).resolve()
        session_directory = state.draft.path.parent
        if path.is_relative_to(session_directory):
            path = path.relative_to(session_directory)
        state.draft.set_values({"documents.files": [str(path)], "documents.text": None})
        state.notify_changed()

    description = "Text, Markdown or PDF, shared by all queries."
    suggester = create_path_suggester((".txt", ".md", ".pdf"))
    state.app.push_screen(Picker("Load a document", description, "", suggester, set_document_file))


def toggle_setting(state: AppState, key: str) -> None:
    """Enable or disable the setting `key`, which is "reminders", "icr" or "icr_chunk"."""
    session = state.experiment.session
    if not session.has_document:
        _prompt_for_document(state)
    elif key == "icr_chunk" and not session.icr:
        state.set_values({"icr": True, key: "auto"})
    elif getattr(session, key):
        state.set_values({key: None})
    else:
        state.set_values({key: True if key == "icr" else "auto"})


def start_study(state: AppState, study_name: str) -> None:
    """If the session lacks the gold passages or the document that the study needs, prompt for them instead."""
    session = state.experiment.session
    is_depth_study = study_name == DEPTH_STUDY
    if is_depth_study and not (session.task.evidence or session.task.document):
        _prompt_for_evidence_column(state)
    elif not is_depth_study and STUDIES[study_name].needs_document and not session.has_document:
        _prompt_for_document(state)
    else:
        runs.start_run(state, study_name=study_name)


def _prompt_for_evidence_column(state: AppState) -> None:
    task = state.experiment.session.task
    queries = state.experiment.queries

    def set_evidence_column(column: str) -> None:
        if column == EXAMPLE_PREFIX:
            session_files.open_example(state, DEPTH_EXAMPLE)
            return
        # The column is removed from the query text, because it becomes part of the document.
        changes = {"task.evidence": column, "task.input": remove_template_column(task.input, column), "length": "gold"}
        if state.set_values(changes):
            runs.start_run(state, study_name=DEPTH_STUDY)

    first_row_texts = {
        column: format_cell(get_cell(queries.rows[0], column))
        for column in [*queries.columns, *list_paths(queries.rows[:1])]
        if column != task.gold and get_template_columns(task.input) != [column]
    }
    columns = sorted(first_row_texts, key=lambda column: -len(first_row_texts[column]))
    entries = {column: Suggestion(column, first_row_texts[column]) for column in columns}
    entries[EXAMPLE_PREFIX] = Suggestion("No column", "open the depth-map example instead")
    state.app.push_screen(Menu("Which column holds each query's gold passage?", entries, set_evidence_column))


def _prompt_for_document(state: AppState) -> None:
    choices: dict[str, Callable[[], object]] = {
        "Open the long-manual example": partial(session_files.open_example, state, DOCUMENT_EXAMPLE),
        "Add a document": partial(edit_document, state),
    }
    message = "Reminders and ICR need a document, and this session has none."
    state.app.push_screen(ConfirmDialog("No document", message, choices))
