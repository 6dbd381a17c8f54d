"""The registry of export formats. A writer is imported on first use, so that the command line starts quickly."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO

from workbench.utils.paths import BUNDLE_SUFFIX
lazy from workbench.report.export.source import ExportSource
lazy from workbench.report.report import Report
lazy from workbench.store.database import Store
lazy from workbench.store.protected_files import check_output_path
lazy from workbench.utils.file_io import open_atomic_writer


@dataclass(frozen=True, kw_only=True)
class ExportFormat:
    writer: str
    """`package.module:function`. The function takes an `ExportSource` and a binary stream."""
    suffix: str
    description: str
    menu_index: int = 100
    """The sort key in the app's export menu. `--help` lists the formats in registry order."""
    is_binary: bool = False
    """If True, the `export` command does not write the output to a terminal."""
    is_arm_prompt: bool = False
    """If True, the output is one arm's prompt, and the `export` command also prints `list_score_dependencies`."""


EXPORT_FORMATS = {
    "jsonl": ExportFormat(
        writer="workbench.report.export.prediction_records:write_jsonl",
        suffix=".jsonl",
        description="predictions with their prompts",
        menu_index=3,
    ),
    "csv": ExportFormat(
        writer="workbench.report.export.csv_rows:write_csv",
        suffix=".csv",
        description="predictions, for a spreadsheet",
        menu_index=2,
    ),
    "md": ExportFormat(
        writer="workbench.report.export.markdown:write_markdown",
        suffix=".md",
        description="a summary",
        menu_index=1,
    ),
    "html": ExportFormat(
        writer="workbench.report.export.html:write_html",
        suffix=".html",
        description="a report with charts",
        menu_index=0,
    ),
    "bundle": ExportFormat(
        writer="workbench.report.export.bundle:write_bundle",
        suffix=BUNDLE_SUFFIX,
        description="the whole run, to open or resume elsewhere",
        menu_index=5,
        is_binary=True,
    ),
    "messages": ExportFormat(
        writer="workbench.report.export.chat_messages:write_messages",
        suffix=".json",
        description="the selected arm's prompt as chat messages",
        menu_index=4,
        is_arm_prompt=True,
    ),
}
DEFAULT_EXPORT_FORMAT = "jsonl"


def list_menu_formats() -> dict[str, ExportFormat]:
    """`EXPORT_FORMATS` sorted by `menu_index`."""
    return dict(sorted(EXPORT_FORMATS.items(), key=lambda item: item[1].menu_index))


def export_run(store: Store, report: Report, format_name: str, stream: BinaryIO, arm_name: str | None = None) -> None:
    write_export = resolve_name(EXPORT_FORMATS[format_name].writer)
    write_export(ExportSource(store, report, arm_name), stream)


def export_to_file(path: Path, store: Store, report: Report, format_name: str, arm_name: str | None = None) -> None:
    """Replace `path` atomically, so that a failure leaves an earlier export intact."""
    check_output_path(path, store.path, [report.experiment])
    with open_atomic_writer(path) as stream:
        export_run(store, report, format_name, stream, arm_name)
