"""The input of every export writer."""

from dataclasses import dataclass

from workbench.report.report import Report
from workbench.store.database import Store


@dataclass(frozen=True)
class ExportSource:
    store: Store
    report: Report
    arm_name: str | None = None
    """The arm to export if `ExportFormat.is_arm_prompt`. None selects the arm with the highest score."""
