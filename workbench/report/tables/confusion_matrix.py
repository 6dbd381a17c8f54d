"""A confusion matrix with each label's recall, as table columns."""

from collections.abc import Sequence

from rich.text import Text

from workbench.report.formatting import Palette, format_percent, truncate_to_line
from workbench.report.tables.layout import COLUMN_GAP, Column
from workbench.stats.confusion import ConfusionMatrix

MAX_GRID_COLUMNS = 15
MIN_LABEL_WIDTH = 24
MAX_LISTED_ERRORS = 3


def build_confusion_columns(confusion: ConfusionMatrix, palette: Palette, width: int) -> list[Column]:
    """Use the first layout that fits in `width`.

    The layouts are a grid with labels as headers, a grid with row numbers as headers, and a list of each label's most
    frequent errors.
    """
    label_cells = [
        Text.assemble((f"{row_number:>2} ", palette["muted"]), truncate_to_line(label))
        for row_number, label in enumerate(confusion.counts, 1)
    ]
    label_column = Column("   gold", label_cells, is_numeric=False)
    summary_columns = [
        Column("n", [Text(f"{counts.total():,}") for counts in confusion.counts.values()]),
        Column("recall", [Text(format_percent(recall), "bold") for recall in confusion.recall.values()]),
    ]
    available_width = width - min(label_column.width, MIN_LABEL_WIDTH)
    for headers in _list_header_options(confusion):
        columns = summary_columns + _build_grid_columns(confusion, headers, palette)
        if sum(column.width + COLUMN_GAP for column in columns) <= available_width:
            return [label_column, *columns]
    error_cells = [_render_frequent_errors(confusion, gold) for gold in confusion.counts]
    return [label_column, *summary_columns, Column("most often taken for", error_cells, is_numeric=False)]


def _list_header_options(confusion: ConfusionMatrix) -> list[list[str]]:
    """The grid's headers as labels, and then as row numbers. Empty if there are too many labels for a grid."""
    labels = confusion.predicted_labels
    if len(labels) > MAX_GRID_COLUMNS:
        return []
    label_headers = [label or "none" for label in labels]
    number_headers = [
        str(row_number) if label in confusion.counts else truncate_to_line(label or "none", 10)
        for row_number, label in enumerate(labels, 1)
    ]
    return [label_headers, number_headers]


def _build_grid_columns(confusion: ConfusionMatrix, headers: Sequence[str], palette: Palette) -> list[Column]:
    def render_cell(gold: str, prediction: str | None) -> Text:
        count = confusion.counts[gold][prediction]
        if not count:
            return Text("·", palette["muted"])
        return Text(f"{count:,}", palette["good" if gold == prediction else "bad"])

    return [
        Column(truncate_to_line(header), [render_cell(gold, prediction) for gold in confusion.counts])
        for header, prediction in zip(headers, confusion.predicted_labels, strict=True)
    ]


def _render_frequent_errors(confusion: ConfusionMatrix, gold: str) -> Text:
    errors = [(prediction, count) for prediction, count in confusion.counts[gold].most_common() if prediction != gold]
    entries = [
        f"{truncate_to_line(prediction or 'no answer', 40)} {count}" for prediction, count in errors[:MAX_LISTED_ERRORS]
    ]
    return Text(", ".join(entries))
