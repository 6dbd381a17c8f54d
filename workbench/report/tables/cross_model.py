"""Results across models and sessions, in the three tables of Cobbina and Zhou (2025)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

from workbench.errors import InputError
from workbench.report.formatting import (
    MISSING_VALUE,
    format_p_value,
    format_percent,
    format_percentage_points,
    shorten_model_name,
)
from workbench.report.provenance import get_grading_version
from workbench.report.tables.layout import Column, Table, create_text_column, drop_empty_columns
from workbench.stats.summary import Summary
from workbench.stats.sweeps import cross_model
from workbench.store.records.run import Run

type RunResult = tuple[Run, Summary]


@dataclass(frozen=True)
class Survey:
    cells: list[cross_model.SurveyCell]
    parameter_counts: dict[str, int | None]
    """Each model's parameter count by model name, in ascending order of the count."""

    @classmethod
    def from_results(cls, results: Sequence[RunResult]) -> Survey:
        cells = _collect_cells(results)
        recorded_counts = {model.name: model.parameter_count for run, _ in results for model in run.progress.models}
        models = sorted(dict.fromkeys(cell.model for cell in cells), key=lambda model: recorded_counts.get(model) or 0)
        return cls(cells, {model: recorded_counts.get(model) for model in models})

    @cached_property
    def tests(self) -> list[cross_model.CrossModelTest]:
        return cross_model.run_cross_model_tests(self.cells)

    @property
    def models(self) -> list[str]:
        return list(self.parameter_counts)

    @property
    def arm_names(self) -> list[str]:
        return list(dict.fromkeys(cell.arm for cell in self.cells))

    def count_wins_ties_losses(self, model: str, arm_name: str) -> tuple[int, int, int]:
        """The number of sessions in which the arm scores above, equal to and below zero-shot."""
        return cross_model.count_wins_ties_losses(self._select_cells(model, arm_name))

    def compute_flip_rate(self, model: str, arm_name: str) -> float | None:
        """The mean flip rate of `arm_name` on `model` over the sessions."""
        return cross_model.compute_optional_mean(cell.flip_rate for cell in self._select_cells(model, arm_name))

    def build_tables(self) -> list[Table]:
        if not self.cells:
            return []
        tables = [self._build_flip_table(), self._build_test_table()]
        has_zero_shot = any(cell.zero_shot_difference is not None for cell in self.cells)
        if has_zero_shot:
            tables.insert(0, self._build_win_table())
        return [table for table in tables if table.columns[0].cells]

    def _select_cells(self, model: str, arm_name: str) -> list[cross_model.SurveyCell]:
        return [cell for cell in self.cells if cell.model == model and cell.arm == arm_name]

    def _build_win_table(self) -> Table:
        def format_counts(model: str, arm_name: str) -> str:
            counts = self.count_wins_ties_losses(model, arm_name)
            return "/".join(map(str, counts)) if any(counts) else MISSING_VALUE

        columns = [self._build_model_column(), *self._build_arm_columns(format_counts)]
        return Table("Sessions won/tied/lost against zero-shot", columns)

    def _build_flip_table(self) -> Table:
        columns = [
            self._build_model_column(),
            create_text_column("size", map(_format_parameter_count, self.parameter_counts.values())),
            *self._build_arm_columns(lambda model, arm_name: format_percent(self.compute_flip_rate(model, arm_name))),
        ]
        return Table("Flips against the baseline, by model size", columns)

    def _build_model_column(self) -> Column:
        short_names = [shorten_model_name(model) for model in self.models]
        are_unique = len(set(short_names)) == len(short_names)
        return create_text_column("model", short_names if are_unique else self.models, is_numeric=False)

    def _build_arm_columns(self, format_cell: Callable[[str, str], str]) -> list[Column]:
        """`format_cell` takes a model name and an arm name."""
        # `hide_priority` is the index, so a narrow terminal hides the later arms before it truncates model names.
        return drop_empty_columns(
            create_text_column(arm_name, [format_cell(model, arm_name) for model in self.models], hide_priority=index)
            for index, arm_name in enumerate(self.arm_names)
        )

    def _build_test_table(self) -> Table:
        has_p_values = any(test.p is not None for test in self.tests)
        tests = [test for test in self.tests if has_p_values or test.baseline == cross_model.ZERO_SHOT]
        columns = [
            create_text_column("session", (test.session for test in tests), is_numeric=False),
            create_text_column("arm", (test.arm for test in tests), is_numeric=False),
            create_text_column("against", (test.baseline for test in tests), is_numeric=False),
            create_text_column("models", (str(len(test.differences)) for test in tests)),
            create_text_column("change", (format_percentage_points(fmean(test.differences)) for test in tests)),
        ]
        if not has_p_values:
            return Table(f"Mean change over models; Wilcoxon's test needs {cross_model.MIN_MODELS}", columns)
        columns.append(create_text_column("p", (format_p_value(test.p) for test in tests)))
        columns.append(create_text_column("q", (format_p_value(test.p_adjusted) for test in tests)))
        return Table("Wilcoxon over models; q is corrected for false discovery", columns)


def _collect_cells(results: Sequence[RunResult]) -> list[cross_model.SurveyCell]:
    """Raise InputError if a run is unfinished, or if two runs cover the same session and model."""
    session_paths = {run.session_path for run, _ in results}
    has_unique_stems = len({path.stem for path in session_paths}) == len(session_paths)
    first_result_by_path: dict[Path, RunResult] = {}
    run_id_by_session_and_model: dict[tuple[str, str], int] = {}
    cells = []
    for run, summary in results:
        first_result = first_result_by_path.setdefault(run.session_path, (run, summary))
        _check_same_scoring(first_result, (run, summary))
        if not summary.is_final:
            raise InputError(f"Run {run.id} is unfinished. 'workbench resume {run.id}' finishes it.")
        session_name = run.session_path.stem if has_unique_stems else str(run.session_path)
        for cell in cross_model.iter_survey_cells(session_name, summary):
            first_run_id = run_id_by_session_and_model.setdefault((cell.session, cell.model), run.id)
            if first_run_id != run.id:
                raise InputError(f"Runs {first_run_id} and {run.id} are both of {cell.session} on {cell.model}.")
            cells.append(cell)
    return cells


def _check_same_scoring(first: RunResult, second: RunResult) -> None:
    """The runs of one session are pooled in one test, so they must have the same metric and grading version."""
    first_run, first_summary = first
    second_run, second_summary = second
    subject = f"Runs {first_run.id} and {second_run.id} of {first_run.session_path.name}"
    if first_summary.metric != second_summary.metric:
        raise InputError(f"{subject} have different metrics: {first_summary.metric} and {second_summary.metric}.")
    if get_grading_version(first_run) != get_grading_version(second_run) and first_summary.has_parsed_replies:
        raise InputError(f"{subject} graded their replies by different rules. Run the older one's session again.")


def _format_parameter_count(parameter_count: int | None) -> str:
    if not parameter_count:
        return MISSING_VALUE
    return f"{parameter_count / 1e9:.1f}B" if parameter_count >= 1e9 else f"{parameter_count / 1e6:.0f}M"
