"""The form that edits one demo or query."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.suggester import SuggestFromList
from textual.widgets import Button, Input, Static

from workbench.config.schema import Row, Task
from workbench.data.cells import get_cell
from workbench.data.input_template import get_template_columns
from workbench.data.sample import Sample
from workbench.data.table import format_cell, split_cell_values
from workbench.data.targets import normalize_label
from workbench.errors import InputError, format_close_match
from workbench.report.formatting import format_list, truncate_to_line
from workbench.tui.dialogs.base import Dialog
from workbench.tui.dialogs.gold_text import format_golds, parse_golds
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.editor import Editor

MAX_LISTED_LABELS = 8
GOLD_SYNTAX_HINT = r"separate several right answers with |; \| is a bar"


class RowForm(Dialog):
    BINDINGS = [Binding("ctrl+s", "submit_form", show=False)]
    AUTO_FOCUS = "Editor"

    def __init__(self, heading: str, row: Row, on_submit: Callable[[Row], None]) -> None:
        """`row` is empty for a new row."""
        super().__init__()
        self.heading = heading
        self.row = row
        self.submit_callback = on_submit
        self.state = get_app_state(self)
        self._warned_label = ""
        """The unknown label that was last reported. Submitting it again confirms it."""

    @property
    def task_settings(self) -> Task:
        return self.state.experiment.session.task

    def compose(self) -> ComposeResult:
        task = self.task_settings
        with self.compose_frame(self.heading, "tab next field  ^s done  esc cancel"):
            with VerticalScroll(can_focus=False):
                for column in self._list_text_columns():
                    cell = Sample(task, self.row).options if column == task.choices else get_cell(self.row, column)
                    yield Static(Text(truncate_to_line(column)), classes="field-name")
                    yield Editor(format_cell(cell), name=column)
                if task.gold:
                    yield from self._compose_gold_field(task.gold)
            yield Static(classes="error-message")
            with Horizontal(classes="buttons"):
                yield Button("Done", action="screen.submit_form", compact=True)
                yield Button("Cancel", action="screen.close_dialog", compact=True)

    def _list_text_columns(self) -> list[str]:
        task = self.task_settings
        columns = [
            *get_template_columns(task.input),
            *split_cell_values(task.choices),
            *split_cell_values(task.rationale),
        ]
        # The passages of an existing row are edited in `DocumentForm`.
        if not self.row:
            columns += split_cell_values([task.document, task.evidence])
        return [column for column in dict.fromkeys(columns) if column != task.gold]

    def _compose_gold_field(self, gold_column: str) -> ComposeResult:
        experiment = self.state.experiment
        labels = []
        if self.task_settings.kind_spec.has_labels:
            labels = [format_golds([label]) for label in experiment.get_labels(experiment.session).values()]
        hint = format_list(labels, MAX_LISTED_LABELS) if labels else GOLD_SYNTAX_HINT
        hint_style = f"not bold {self.state.palette['muted']}"
        yield Static(Text.assemble(truncate_to_line(gold_column), (f"  {hint}", hint_style)), classes="field-name")
        gold_text = format_golds(self._get_raw_golds())
        yield Input(gold_text, suggester=SuggestFromList(labels), select_on_focus=bool(labels), compact=True)

    def on_input_submitted(self) -> None:
        self.action_submit_form()

    def action_submit_form(self) -> None:
        self.apply_and_dismiss(self._submit_row)

    def _submit_row(self) -> None:
        row = dict(self.row)
        for editor in self.query(Editor):
            if editor.name and (editor.value != editor.original_value or get_cell(row, editor.name) is None):
                row[editor.name] = editor.value
        if gold_column := self.task_settings.gold:
            original_golds = self._get_raw_golds()
            golds = parse_golds(self.query_one(Input).value, original_golds)
            if golds != original_golds:
                row[gold_column] = golds if len(golds) > 1 else "".join(golds)
        self._check_new_labels(row)
        self.submit_callback(row)

    def _get_raw_golds(self) -> list[str]:
        """Parse the gold cell as a short-answer task, which does not convert label codes, option texts or numbers."""
        return Sample(Task(kind="short", gold=self.task_settings.gold), self.row).gold

    def _check_new_labels(self, row: Row) -> None:
        task = self.task_settings
        if not task.kind_spec.has_labels or task.labels is not None:
            return
        experiment = self.state.experiment
        labels = experiment.get_labels(experiment.session)
        for gold in Sample(task, row).gold:
            if normalize_label(gold) not in labels and gold != self._warned_label:
                self._warned_label = gold
                close_match = format_close_match(gold, labels.values())
                raise InputError(f"'{gold}' would be a new label. {close_match} If not, accept again.")


class GoldForm(RowForm):
    """A `RowForm` that opens with the gold field focused."""

    AUTO_FOCUS = "Input"
