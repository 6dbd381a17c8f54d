"""Statistics over several models and sessions, as in Cobbina and Zhou (2025).

The unit of each test is the model. Scores are averaged over seeds first.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from workbench.config.arms import Arm, format_name_excluding
from workbench.stats.significance import apply_benjamini_hochberg, compute_wilcoxon_p
from workbench.stats.summary import ArmResult, Summary

MIN_MODELS = 6  # with 5 models, the smallest two-sided p-value exceeds 0.05
ZERO_SHOT = "zero-shot"
TIE_DECIMALS = 9
TIE_TOLERANCE = 1e-9


class SurveyCell(NamedTuple):
    session: str
    model: str
    arm: str
    score: float | None
    zero_shot_difference: float | None
    """The score minus that of the zero-shot arm."""
    flip_rate: float | None
    """The flip rate against the arm's baseline."""


@dataclass
class CrossModelTest:
    session: str
    arm: str
    baseline: str
    differences: list[float]
    """The score difference for each model."""
    p: float | None = None
    p_adjusted: float | None = None


def iter_survey_cells(session: str, summary: Summary) -> Iterator[SurveyCell]:
    groups: dict[tuple[str, str], list[ArmResult]] = defaultdict(list)
    for result in summary.arm_results:
        if result.arm.shows_demos:
            groups[result.arm.settings.model, _format_cell_name(result.arm)].append(result)
    for (model, name), results in groups.items():
        score = compute_optional_mean(result.arm_score.score for result in results)
        zero_shot_difference = compute_optional_mean(result.zero_shot_difference for result in results)
        flip_rate = compute_optional_mean(result.comparison.flip_rate for result in results if not result.is_baseline)
        yield SurveyCell(session, model, name, score, zero_shot_difference, flip_rate)


def compute_optional_mean(values: Iterable[float | None]) -> float | None:
    """The mean of the `values` that are not None, or None if there are none."""
    non_null_values = [value for value in values if value is not None]
    return fmean(non_null_values) if non_null_values else None


def count_wins_ties_losses(cells: Iterable[SurveyCell]) -> tuple[int, int, int]:
    """Count the `cells` whose `zero_shot_difference` is positive, zero and negative, within `TIE_TOLERANCE`."""
    zero_shot_differences = [cell.zero_shot_difference for cell in cells if cell.zero_shot_difference is not None]
    win_count = sum(difference > TIE_TOLERANCE for difference in zero_shot_differences)
    tie_count = sum(abs(difference) <= TIE_TOLERANCE for difference in zero_shot_differences)
    loss_count = sum(difference < -TIE_TOLERANCE for difference in zero_shot_differences)
    return win_count, tie_count, loss_count


def run_cross_model_tests(cells: Sequence[SurveyCell]) -> list[CrossModelTest]:
    """Test each arm against zero-shot (one-sided) and against every other arm. Each session is one test family."""
    tests = []
    for session in dict.fromkeys(cell.session for cell in cells):
        session_tests = _create_session_tests(session, cells)
        _assign_p_values([test for test in session_tests if len(test.differences) >= MIN_MODELS])
        tests += [test for test in session_tests if test.differences]
    return tests


def _format_cell_name(arm: Arm) -> str:
    if not arm.axis_values:
        return arm.name
    return format_name_excluding(arm, ["model", "seed"]) or arm.settings.position


def _create_session_tests(session: str, cells: Sequence[SurveyCell]) -> list[CrossModelTest]:
    cells_by_arm: dict[str, dict[str, SurveyCell]] = defaultdict(dict)
    for cell in cells:
        if cell.session == session and cell.score is not None:
            cells_by_arm[cell.arm][cell.model] = cell
    tests = []
    for arm, cells_by_model in cells_by_arm.items():
        zero_shot_differences = [
            cell.zero_shot_difference for cell in cells_by_model.values() if cell.zero_shot_difference is not None
        ]
        tests.append(CrossModelTest(session, arm, ZERO_SHOT, zero_shot_differences))
    for (arm, arm_cells), (other_arm, other_cells) in combinations(cells_by_arm.items(), 2):
        differences = [
            (cell.score or 0) - (other_cells[model].score or 0)
            for model, cell in arm_cells.items()
            if model in other_cells
        ]
        tests.append(CrossModelTest(session, arm, other_arm, differences))
    return tests


def _assign_p_values(family: Sequence[CrossModelTest]) -> None:
    # The differences are rounded so that equal ones rank as ties.
    p_values = [
        compute_wilcoxon_p(np.round(test.differences, TIE_DECIMALS), is_one_sided=test.baseline == ZERO_SHOT)
        for test in family
    ]
    for test, p, p_adjusted in zip(family, p_values, apply_benjamini_hochberg(p_values), strict=True):
        test.p = p
        test.p_adjusted = p_adjusted
