"""The queries on which an arm and its baseline disagree."""

from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from workbench.report.charts.renderables import STATE_LABELS, render_graded_answer
from workbench.report.formatting import TERMINAL_PALETTE, Palette, truncate_to_line
from workbench.report.report import Report
from workbench.stats.comparison import Transition
from workbench.stats.numerical_noise import is_near_tie
from workbench.stats.summary import ArmResult

FLIP_KINDS = ("all", "fixed", "broken", "other")
FLIP_KIND_BY_TRANSITION: dict[int, str] = {Transition.FIXED: "fixed", Transition.BROKEN: "broken"}
WIDTH_SAMPLE_SIZE = 50  # the number of distinct answers that determine the width of an answer column


class Flip(NamedTuple):
    query_index: int
    column_index: int
    """The query's column in the outcome matrix."""
    kind: str


def list_flips(report: Report, result: ArmResult) -> list[Flip]:
    """The flips in evaluation order, so that a run in progress only appends to the list."""
    comparison = result.comparison
    query_order = report.summary.outcome_matrix.query_order
    flipped_indices = np.flatnonzero(comparison.is_flipped)
    column_indices = comparison.columns[flipped_indices].tolist()
    transitions = comparison.transitions[flipped_indices].tolist()
    return [
        Flip(query_order[column], column, FLIP_KIND_BY_TRANSITION.get(transition, "other"))
        for column, transition in zip(column_indices, transitions, strict=True)
    ]


def is_near_tie_flip(report: Report, result: ArmResult, flip: Flip) -> bool:
    margins = report.summary.outcome_matrix.measures.get("margin")
    if margins is None:
        return False
    noise = report.run.progress.noise
    return any(
        is_near_tie(margins[arm_index, flip.column_index], noise) for arm_index in _get_arm_indices(report, result)
    )


def format_flip_line(report: Report, result: ArmResult, flip: Flip, width: int, palette: Palette) -> Text:
    matrix = report.summary.outcome_matrix
    max_answer_width = max(
        cell_len(answer or STATE_LABELS["unparsed"]) for answer in matrix.answers[:WIDTH_SAMPLE_SIZE]
    )
    column_width = min(max_answer_width + 2, width // 4)

    def render_prediction(arm_index: int) -> Text:
        answer = matrix.answers[matrix.predictions[arm_index, flip.column_index]]
        text = render_graded_answer(answer, matrix.scores[arm_index, flip.column_index], palette)
        text.truncate(column_width, overflow="ellipsis", pad=True)
        return text

    baseline_answer, arm_answer = map(render_prediction, _get_arm_indices(report, result))
    tie_marker = "near-tie " if is_near_tie_flip(report, result, flip) else ""
    return Text.assemble(
        baseline_answer,
        (" ▸ ", palette["muted"]),
        arm_answer,
        " ",
        (tie_marker, palette["notice"]),
        _format_query_preview(report, result, flip),
    )


def format_flip_cells(report: Report, result: ArmResult, flip: Flip) -> list[str]:
    """The query, the baseline's answer and the arm's answer, as plain text."""
    cells = [_format_query_preview(report, result, flip)]
    for arm_index in _get_arm_indices(report, result):
        outcome = report.summary.outcome_matrix.get_outcome(arm_index, flip.column_index)
        cells.append(render_graded_answer(outcome.prediction, outcome.score, TERMINAL_PALETTE).plain)
    return cells


def _get_arm_indices(report: Report, result: ArmResult) -> tuple[int, int]:
    """The index of the baseline, then the index of the arm."""
    return report.summary.arm_indices[result.baseline], result.index


def _format_query_preview(report: Report, result: ArmResult, flip: Flip) -> str:
    return truncate_to_line(report.experiment.get_query_sample(result.arm.settings, flip.query_index).preview)
