"""The editable lists of demos and queries."""

from rich.text import Text
from textual.binding import Binding

from workbench.config.schema import Row
from workbench.report.formatting import truncate_to_line
from workbench.tui.dialogs.row_form import RowForm
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.state.row_editors import DemoEditor, QueryEditor
from workbench.tui.widgets.borders import format_border_title
from workbench.tui.widgets.row_list import RowList


class EditableRowList[EditorT: DemoEditor | QueryEditor](RowList):
    BINDINGS = [
        Binding("a", "add_row", show=False),
        Binding("d,delete", "delete_row", show=False),
        Binding("shift+up,K", "move_row(-1)", show=False),
        Binding("shift+down,J", "move_row(1)", show=False),
    ]
    KEY_HINTS = "⏎ edit  a add  d delete  shift+↑↓ reorder"

    def __init__(self, id: str | None = None, *, always_show_cursor: bool = False) -> None:
        super().__init__(id=id, always_show_cursor=always_show_cursor)
        self.state = get_app_state(self)
        self.editor = self._create_editor()

    def _create_editor(self) -> EditorT:
        raise NotImplementedError

    def _get_empty_message(self) -> str:
        return f"Press a to add a {self.editor.row_type_name}."

    def on_mount(self) -> None:
        subscribe_to_signals(self, self.update_rows, self.state.draft_signal)

    def update_rows(self) -> None:
        self.editor = self._create_editor()
        self.show_rows(len(self.editor.rows), self._render_row, self._get_empty_message())

    def _render_row(self, index: int, width: int) -> Text:
        gold = self._render_gold(index)
        gold.truncate(width // 3, overflow="ellipsis")
        text = Text(truncate_to_line(self.editor.get_sample(index).preview))
        text.truncate(width - gold.cell_len - 2, overflow="ellipsis", pad=True)
        return Text.assemble(text, " ", gold)

    def _render_gold(self, index: int) -> Text:
        return Text(truncate_to_line(" | ".join(self.editor.get_sample(index).gold)), self.state.palette["muted"])

    def action_select_row(self) -> None:
        if not self.row_count:
            self.action_add_row()
            return
        index = self.cursor_index

        def replace_row(row: Row) -> None:
            if row != self.editor.rows[index]:
                self.editor.replace_row(index, row)
                self._finish_edit(index)

        heading = f"Edit {self.editor.row_type_name} {index + 1}"
        self.app.push_screen(RowForm(heading, self.editor.rows[index], replace_row))

    def action_add_row(self) -> None:
        index = min(self.cursor_index + 1, self.row_count)

        def insert_row(row: Row) -> None:
            self.editor.insert_row(index, row)
            self._finish_edit(index)

        self.app.push_screen(RowForm(f"New {self.editor.row_type_name}", {}, insert_row))

    def action_delete_row(self) -> None:
        if self.row_count and self.state.apply_edit(lambda: self.editor.remove_row(self.cursor_index)):
            self.notify(f"Deleted a {self.editor.row_type_name}. Ctrl+Z restores it.", timeout=3)

    def action_move_row(self, step: int) -> None:
        target_index = self.cursor_index + step
        if not 0 <= target_index < self.row_count:
            return
        if self.state.apply_edit(lambda: self.editor.move_row(self.cursor_index, target_index)):
            self._finish_edit(target_index)

    def _finish_edit(self, edited_index: int) -> None:
        self.state.notify_changed()
        self.action_step_cursor(edited_index - self.cursor_index)


class DemoList(EditableRowList[DemoEditor]):
    @property
    def demo_count(self) -> int:
        """`row_count`, or `editor.shot_count` while a selection method has not yet returned its demos."""
        if not self.row_count and self.editor.is_method_selected:
            return self.editor.shot_count
        return self.row_count

    def on_mount(self) -> None:
        self.state.preview_signal.subscribe(self, lambda _: self._update_selected_demos(), immediate=True)

    def _update_selected_demos(self) -> None:
        if self.editor.is_method_selected:
            self.update_rows()

    def _create_editor(self) -> DemoEditor:
        prediction = self.state.get_preview_prediction(self.state.experiment.session.position)
        return DemoEditor(self.state.draft, prediction.calls[-1].demo_indices if prediction else ())

    def _get_empty_message(self) -> str:
        if self.state.experiment.session.selector_spec.uses_unlabelled_text:
            return "Made for each query: see the prompt."
        return "Choosing…" if self.editor.is_method_selected else super()._get_empty_message()


class QueryList(EditableRowList[QueryEditor]):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, always_show_cursor=True)

    def _create_editor(self) -> QueryEditor:
        return QueryEditor(self.state.draft)

    def _render_gold(self, index: int) -> Text:
        if index in self.editor.experiment.holdout_rows:
            return Text("demo, not scored", self.state.palette["demos"])
        return super()._render_gold(index)

    def update_rows(self) -> None:
        super().update_rows()
        self.move_cursor(self.state.query_index)
        holdout_count = len(self.state.experiment.holdout_rows)
        holdout_label = f"and {holdout_count:,} demos" if holdout_count else ""
        self.border_title = format_border_title("Queries", f"{self.row_count - holdout_count:,}", holdout_label)

    def action_step_cursor(self, step: int) -> None:
        super().action_step_cursor(step)
        self.state.select_query(self.cursor_index)

    def on_focus(self) -> None:
        self.border_subtitle = self.KEY_HINTS

    def on_blur(self) -> None:
        self.border_subtitle = ""
