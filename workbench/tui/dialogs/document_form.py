"""The editor of the shared document, or of the selected query's document."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Button, Static

from workbench.data.cells import get_cell
from workbench.data.documents import convert_cell_to_document, convert_document_to_text
from workbench.data.table import split_cell_values
from workbench.report.formatting import format_list, truncate_to_line
from workbench.tui.dialogs.base import Dialog
from workbench.tui.state.app_state import get_app_state
from workbench.tui.state.row_editors import QueryEditor
from workbench.tui.widgets.editor import Editor


class DocumentForm(Dialog):
    BINDINGS = [Binding("ctrl+s", "submit_form", show=False), Binding("ctrl+o", "load_file", show=False)]
    AUTO_FOCUS = "Editor"

    def __init__(self, open_file_picker: Callable[[], None]) -> None:
        super().__init__()
        self.open_file_picker = open_file_picker
        self.state = get_app_state(self)
        session = self.state.experiment.session
        self.row = self.state.experiment.queries.rows[self.state.query_index]
        self.column = session.task.evidence if session.length and session.task.evidence else session.task.document
        """The column of `row` that is edited. If it is None, the shared document is edited."""

    def compose(self) -> ComposeResult:
        text = self._get_document_text()
        with self.compose_frame("Document", "^s done  ^o load a file  esc cancel"):
            yield Static(Text(truncate_to_line(self._describe_source())), classes="description")
            # The text is loaded after the editor has its width, so that it is wrapped only once.
            self.call_after_refresh(lambda: self.query_one(Editor).set_value(text))
            yield Editor(placeholder="Type or paste a document, or press Ctrl+O to load text, Markdown or PDF.")
            yield Static(classes="error-message")
            with Horizontal(classes="buttons"):
                yield Button("Done", action="screen.submit_form", compact=True)
                yield Button("Load a file…", action="screen.load_file", compact=True)
                yield Button("Cancel", action="screen.close_dialog", compact=True)

    def action_submit_form(self) -> None:
        self.apply_and_dismiss(self._apply_text)

    def action_load_file(self) -> None:
        def apply_and_open_picker() -> None:
            # The typed text is applied first, so that undo can restore it.
            self._apply_text()
            self.app.call_later(self.open_file_picker)

        self.apply_and_dismiss(apply_and_open_picker)

    def _get_document_text(self) -> str:
        if self.column:
            return convert_document_to_text(convert_cell_to_document(get_cell(self.row, self.column)))
        experiment = self.state.experiment
        return "\n\n".join(map(convert_document_to_text, experiment.get_shared_document(experiment.session)))

    def _describe_source(self) -> str:
        if self.column:
            return f"This query's '{self.column}'."
        if files := self.state.experiment.session.documents.files:
            return f"Shared by all queries. From {format_list(files)}; an edit is kept in the session instead."
        return "Shared by all queries."

    def _apply_text(self) -> None:
        editor = self.query_one(Editor)
        text = editor.value
        if text == editor.original_value:
            return
        draft = self.state.draft
        if self.column:
            is_list_cell = isinstance(get_cell(self.row, self.column), list)
            cell = split_cell_values(text.split("\n\n")) if is_list_cell else text
            QueryEditor(draft).replace_row(self.state.query_index, self.row | {self.column: cell})
        elif text.strip():
            draft.set_values({"documents.text": text, "documents.files": None})
        else:
            draft.set_values(dict.fromkeys(["documents.text", "documents.files", "reminders", "icr"]))
        self.state.notify_changed()
