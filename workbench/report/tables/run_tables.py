"""The table of a run's arms, the table of its costs, and the list of runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.text import Text

from workbench.config.arms import format_contrasting_names
from workbench.config.metrics import METRIC_SPECS, list_metrics
from workbench.report.charts.heatmap import REFERENCE_LABELS
from workbench.report.formatting import (
    MISSING_VALUE,
    Palette,
    format_elapsed,
    format_interval,
    format_p_value,
    format_percent,
    format_percentage_points,
    shorten_model_name,
    truncate_to_line,
)
from workbench.report.tables.layout import Column, create_text_column, drop_empty_columns
from workbench.stats.summary import ArmResult, Summary
from workbench.stats.sweeps.depth_map import DepthMap, build_depth_maps
from workbench.store.records.run import Run

COST_TABLE_TITLE = "Cost for each query"
STATUS_STYLES = {"done": "good", "failed": "bad", "interrupted": "bad", "stopped": "notice", "running": "bar"}

type CellFormatter = Callable[[ArmResult], str]


class CostRow(NamedTuple):
    name: str
    score: float | None
    results: list[ArmResult]
    """The arms that the row averages over."""


def build_arm_columns(summary: Summary, palette: Palette) -> list[Column]:
    results = summary.distinct_results.values()

    def build_column(header: str, format_cell: CellFormatter, hide_priority: int = 0) -> Column:
        return Column(header, [Text(format_cell(result)) for result in results], hide_priority)

    def build_paired_column(header: str, format_cell: CellFormatter, hide_priority: int = 0) -> Column:
        """A column that compares an arm with its baseline, and so is blank for a baseline."""
        return build_column(header, lambda result: "" if result.is_baseline else format_cell(result), hide_priority)

    def build_secondary_metric_column(metric: str) -> Column:
        # With imbalanced labels, accuracy and macro-F1 can rank the arms differently, so a label task uses a lower
        # `hide_priority`, which keeps this column visible in a narrower terminal.
        hide_priority = 3 if summary.kind_spec.has_labels else 6
        header = METRIC_SPECS[metric].display_name
        return build_column(
            header, lambda result: format_percent(summary.get_metric_scores(result)[metric], 1), hide_priority
        )

    interval_header = "95%" if summary.is_final else "~95%"
    fixed_header = "better" if summary.metric_spec.is_continuous else "fixed"
    broken_header = "worse" if summary.metric_spec.is_continuous else "broken"
    columns = [
        Column("arm", [Text(truncate_to_line(name), "bold") for name in summary.distinct_results], is_numeric=False),
        build_column("n", lambda result: f"{result.arm_score.sample_size:,}", 2),
        build_column(summary.metric_spec.display_name, lambda result: format_percent(result.arm_score.score, 1)),
        build_column(interval_header, lambda result: format_interval(result.arm_score.interval), 4),
        *(
            build_secondary_metric_column(metric)
            for metric in list_metrics(summary.task_kind)
            if metric != summary.metric
        ),
        build_column("vs none", lambda result: format_percentage_points(result.zero_shot_difference), 5),
        _build_control_column(summary),
        build_paired_column("flips", lambda result: format_percent(result.comparison.flip_rate)),
        build_paired_column("divergence", lambda result: format_percent(result.comparison.divergence)),
        build_paired_column(
            fixed_header, lambda result: _format_tested_count(result, result.comparison.fixed_count), 1
        ),
        build_paired_column(
            broken_header, lambda result: _format_tested_count(result, result.comparison.broken_count), 1
        ),
        build_paired_column("change", lambda result: format_percentage_points(result.comparison.difference), 7),
        build_paired_column(interval_header, lambda result: format_interval(result.comparison.interval, "+"), 8),
        build_column("unparsed", lambda result: str(result.arm_score.unparsed_count or ""), 3),
        build_column("too long", lambda result: str(result.arm_score.too_long_count or ""), 2),
        build_column("refused", lambda result: str(result.arm_score.refused_count or ""), 2),
        build_paired_column("p", lambda result: format_p_value(result.p_adjusted), 1),
        build_paired_column("Wilcoxon", lambda result: format_p_value(result.comparison.p_wilcoxon), 9),
        Column("", [_render_significance(result, palette) for result in results], is_numeric=False),
    ]
    return drop_empty_columns(columns)


def _build_control_column(summary: Summary) -> Column:
    """Each arm's baseline. The column is empty unless ablations are compared with separate control arms."""
    results = summary.distinct_results.values()
    baseline_ablation = summary.baseline.settings.ablation
    has_controls = any(result.baseline.settings.ablation != baseline_ablation for result in results)
    is_ablation_axis = len(summary.baseline.axis_values) == 1 or summary.axis in ("ablation", "labels")

    def format_control_name(result: ArmResult) -> str:
        if result.is_baseline or not (has_controls and is_ablation_axis):
            return ""
        control_name, _ = format_contrasting_names(result.baseline, result.arm)
        return control_name

    return create_text_column("against", map(format_control_name, results), is_numeric=False)


def _format_tested_count(result: ArmResult, count: int) -> str:
    return MISSING_VALUE if result.p is None else str(count)


def _render_significance(result: ArmResult, palette: Palette) -> Text:
    if result.is_baseline:
        return Text("baseline", palette["muted"])
    if not result.is_significant:
        return Text("" if result.p is None else "unclear", palette["muted"])
    return Text("▲ better", palette["good"]) if result.comparison.is_better else Text("▼ worse", palette["bad"])


def build_cost_columns(summary: Summary) -> list[Column]:
    """The mean cost per query and the retrieval recall of each arm or depth map. Empty if no arm has a document."""
    if not any(result.arm.settings.has_document for result in summary.arm_results):
        return []
    rows = _list_cost_rows(summary)

    def build_measure_column(header: str, measure: str, format_spec: str) -> Column:
        means = [summary.compute_measure_mean(measure, *row.results) for row in rows]
        return Column(header, [Text("" if mean is None else format(mean, format_spec)) for mean in means])

    columns = [
        Column("arm", [Text(truncate_to_line(row.name), "bold") for row in rows], is_numeric=False),
        Column(summary.metric_spec.display_name, [Text(format_percent(row.score, 1)) for row in rows]),
        build_measure_column("calls", "calls", ".3g"),
        build_measure_column("tokens", "tokens", ",.0f"),
        build_measure_column("reusable", "reusable", ",.0f"),
        build_measure_column("seconds", "seconds", ".2f"),
        build_measure_column("recall", "recall", ".0%"),
        build_measure_column("chance", "recall_by_chance", ".0%"),
        build_measure_column("BM25", "recall_by_bm25", ".0%"),
    ]
    return drop_empty_columns(columns)


def _list_cost_rows(summary: Summary) -> list[CostRow]:
    depth_maps = build_depth_maps(summary)
    rows = [
        CostRow(depth_map.name or "all cells", depth_map.score, list(depth_map.cells.values()))
        for depth_map in depth_maps
    ]
    single_results = _get_reference_results(depth_maps) if depth_maps else summary.distinct_results
    return rows + [CostRow(name, result.arm_score.score, [result]) for name, result in single_results.items()]


def _get_reference_results(depth_maps: Sequence[DepthMap]) -> dict[str, ArmResult]:
    """The reference arms by row name. A name includes the map's name only if the maps have different references."""
    references_by_hash = {
        result.arm.config_hash: (REFERENCE_LABELS[kind], depth_map.name, result)
        for depth_map in depth_maps
        for kind, result in depth_map.reference_results.items()
    }
    are_shared = len(references_by_hash) <= len(depth_maps[0].reference_results)
    return {
        label if are_shared else f"{label}, {map_name}": result
        for label, map_name, result in references_by_hash.values()
    }


def build_run_columns(runs: Sequence[Run], palette: Palette) -> list[Column]:
    start_times = (f"{run.created_at.astimezone():%Y-%m-%d %H:%M}" for run in runs)
    return [
        create_text_column("run", (str(run.id) for run in runs)),
        create_text_column("started", start_times, 1, is_numeric=False),
        create_text_column("name", (run.title for run in runs), is_numeric=False),
        create_text_column("model", (shorten_model_name(run.model) for run in runs), 2, is_numeric=False),
        create_text_column("arms", (str(run.arm_count) for run in runs), 4),
        create_text_column("queries", (f"{run.query_count:,}" for run in runs), 3),
        create_text_column("time", (format_elapsed(run.progress.elapsed_seconds["total"]) for run in runs), 5),
        Column("status", [Text(run.status, palette[STATUS_STYLES[run.status]]) for run in runs], is_numeric=False),
    ]
