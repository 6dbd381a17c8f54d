"""Tables stacked vertically."""

from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget

from workbench.report.tables.layout import Table, TableLayout


class TableStack(Widget):
    """Titles are rendered only for several tables. The parent's border shows the title of a single table."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: Sequence[Table] = ()

    def show_tables(self, tables: Sequence[Table]) -> None:
        self.tables = tables
        self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._render_tables(width))

    def render(self) -> Text:
        return Text("\n", no_wrap=True).join(self._render_tables(self.size.width))

    def _render_tables(self, width: int) -> list[Text]:
        lines = []
        for index, (title, columns) in enumerate(self.tables):
            if index:
                lines.append(Text())
            if len(self.tables) > 1:
                lines.append(Text(title, "bold"))
            lines += TableLayout(columns, width).render_lines()
        return lines
