"""The confusion matrix of one arm."""

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.report.tables.confusion_matrix import build_confusion_columns
from workbench.stats.confusion import ConfusionMatrix
from workbench.tui.dialogs.base import DIALOG_GUTTER_WIDTH, WIDE_DIALOG_WIDTH, Dialog
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.row_list import TableList


class ConfusionMatrixDialog(Dialog):
    BINDINGS = [Binding("m,q", "close_dialog", show=False)]

    def __init__(self, arm_name: str, matrix: ConfusionMatrix) -> None:
        super().__init__()
        self.arm_name = arm_name
        self.matrix = matrix

    def compose(self) -> ComposeResult:
        with self.compose_frame(f"What each label was taken for · {self.arm_name}", "esc close"):
            yield TableList()

    def on_resize(self) -> None:
        width = min(WIDE_DIALOG_WIDTH, self.size.width) - DIALOG_GUTTER_WIDTH
        columns = build_confusion_columns(self.matrix, get_app_state(self).palette, width)
        self.query_one(TableList).show_table(columns)
