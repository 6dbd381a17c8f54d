"""Read-only dialogs."""

from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from workbench.report.charts.renderables import render_glossary
from workbench.report.tables.layout import Table
from workbench.tui.dialogs.base import Dialog
from workbench.tui.widgets.tables import TableStack


class TablesDialog(Dialog):
    def __init__(self, heading: str, tables: Sequence[Table]) -> None:
        super().__init__()
        self.heading = heading
        self.tables = tables

    def compose(self) -> ComposeResult:
        with self.compose_frame(self.heading, "esc close"), VerticalScroll():
            yield TableStack()

    def on_mount(self) -> None:
        self.query_one(TableStack).show_tables(self.tables)


class KeyValueDialog(Dialog):
    def __init__(self, heading: str, entries: Mapping[str, str]) -> None:
        super().__init__()
        self.heading = heading
        self.entries = entries

    def compose(self) -> ComposeResult:
        with self.compose_frame(self.heading, "esc close"), VerticalScroll():
            yield Static(render_glossary(self.entries))
