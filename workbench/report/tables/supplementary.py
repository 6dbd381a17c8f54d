"""The optional tables of a run: results across seeds, costs, and results across models."""

from workbench.report.formatting import (
    MISSING_VALUE,
    format_interval,
    format_p_value,
    format_percent,
    format_percentage_points,
)
from workbench.report.tables.cross_model import Survey
from workbench.report.tables.layout import Column, Table, create_text_column, drop_empty_columns
from workbench.report.tables.run_tables import COST_TABLE_TITLE, build_cost_columns
from workbench.stats.summary import Summary
from workbench.stats.sweeps.replicates import Replicates, compute_replicates
from workbench.stats.sweeps.seeds import compute_seed_effects
from workbench.store.records.run import Run


def build_supplementary_tables(run: Run, summary: Summary) -> list[Table]:
    tables = [Table("Across seeds", _build_seed_columns(summary)), Table(COST_TABLE_TITLE, build_cost_columns(summary))]
    models = {result.arm.settings.model for result in summary.arm_results}
    if len(models) > 1 and summary.is_final and summary.axis != "model":
        tables += Survey.from_results([(run, summary)]).build_tables()
    return [table for table in tables if table.columns]


def _build_seed_columns(summary: Summary) -> list[Column]:
    rows = compute_replicates(summary)
    effects_by_name = {effect.name: effect for effect in compute_seed_effects(summary)}
    effects = [effects_by_name.get(row.name) for row in rows]
    difference_cells = [format_percentage_points(effect.mean) if effect else "" for effect in effects]
    p_values = [format_p_value(effect.p_adjusted) if effect else "" for effect in effects]
    flip_header = "diverges" if summary.kind_spec.is_long_text else "flips"
    columns = [
        create_text_column("arm", (row.name for row in rows), is_numeric=False),
        create_text_column("draws", (str(row.draw_count) for row in rows), 3),
        create_text_column(summary.metric_spec.display_name, (format_percent(row.mean, 1) for row in rows)),
        create_text_column("sd", map(_format_standard_deviation, rows)),
        create_text_column("range", map(_format_score_range, rows), 2),
        create_text_column(f"redraw {flip_header}", (format_percent(row.flip_rate_across_seeds) for row in rows)),
        create_text_column(f"setting {flip_header}", (format_percent(row.flip_rate_against_baseline) for row in rows)),
        create_text_column("change", difference_cells, 1),
        create_text_column("p", p_values, 1),
    ]
    return drop_empty_columns(columns)


def _format_standard_deviation(replicates: Replicates) -> str:
    return MISSING_VALUE if replicates.standard_deviation is None else f"{100 * replicates.standard_deviation:.1f}"


def _format_score_range(replicates: Replicates) -> str:
    if not replicates.standard_deviation:
        return MISSING_VALUE
    return format_interval((min(replicates.scores), max(replicates.scores)))
