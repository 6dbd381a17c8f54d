"""Contextual calibration (Zhao et al., 2021): the label bias is estimated on fixed content-free inputs."""

from collections.abc import Sequence

from workbench.config.schema import Row
from workbench.methods.labels.calibration import ContentFreeCalibrator

CONTENT_FREE_INPUTS = ("N/A", "", "[MASK]")


class ContextualCalibrator(ContentFreeCalibrator):
    def build_content_free_rows(self, columns: Sequence[str]) -> list[Row]:
        return [dict.fromkeys(columns, text) for text in CONTENT_FREE_INPUTS]
