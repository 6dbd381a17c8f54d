"""The HTML export.

`page.html` receives only dicts with literal keys, lists and scalars, because mypy cannot check a template.
An undefined key raises an error.
"""

from collections.abc import Sequence
from heapq import nlargest
from importlib.resources import files
from typing import Any, BinaryIO

from jinja2 import Environment, StrictUndefined

from workbench.config.metrics import METRIC_SPECS
from workbench.report.analysis.flips import format_flip_cells, list_flips
from workbench.report.charts.heatmap import REFERENCE_LABELS
from workbench.report.export.sankey import SankeyNode, build_sankey
from workbench.report.export.source import ExportSource
from workbench.report.formatting import TERMINAL_PALETTE, escape_control_characters, format_interval, format_percent
from workbench.report.provenance import format_provenance
from workbench.report.report import Report
from workbench.report.tables.layout import Column
from workbench.report.tables.run_tables import build_arm_columns
from workbench.stats.summary import ArmResult, Summary
from workbench.stats.sweeps.depth_map import DepthMap

MAX_COMPARISONS = 12
MAX_FLIPS_PER_COMPARISON = 100

type View = dict[str, Any]


def write_html(source: ExportSource, stream: BinaryIO) -> None:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        _build_page_view(source.report), format_percent=format_percent, format_interval=format_interval
    )
    stream.write(escape_control_characters(page).encode())


def _build_page_view(report: Report) -> View:
    summary = report.summary
    metric_spec = METRIC_SPECS[summary.metric]
    compared_results = _select_most_flipped(summary)
    # A continuous metric has no correct or incorrect outcomes, so it has no transitions for a Sankey diagram.
    sankey_results = [
        result for result in compared_results if len(result.comparison.differences) and not metric_spec.is_continuous
    ]
    flip_lists = [_build_flip_list_view(report, result) for result in compared_results]
    return {
        "heading": report.heading,
        "headline": report.headline,
        "note": report.run.note,
        "findings": report.findings,
        "notices": report.notices,
        "depth_maps": [_build_depth_map_view(depth_map) for depth_map in report.depth_maps],
        "supplementary_tables": [
            {"title": title, "columns": _build_column_views(columns)} for title, columns in report.supplementary_tables
        ],
        "metric": metric_spec.display_name,
        "arms": [_build_arm_view(name, result) for name, result in summary.distinct_results.items()],
        "sankey_diagrams": [_build_sankey_view(result) for result in sankey_results],
        "arm_columns": _build_column_views(build_arm_columns(summary, TERMINAL_PALETTE)),
        "flip_lists": [flip_list for flip_list in flip_lists if flip_list["flip_count"]],
        "instructions": list(dict.fromkeys(arm.settings.instructions for arm in report.experiment.arms)),
        "provenance": format_provenance(report.run, report.experiment),
    }


def _select_most_flipped(summary: Summary) -> list[ArmResult]:
    """The `MAX_COMPARISONS` arms with the most flips, in table order."""
    results = [result for result in summary.distinct_results.values() if not result.is_baseline]
    most_flipped_results = nlargest(MAX_COMPARISONS, results, key=lambda result: result.comparison.is_flipped.sum())
    return sorted(most_flipped_results, key=results.index)


def _build_column_views(columns: Sequence[Column]) -> list[View]:
    return [
        {"header": column.header, "is_numeric": column.is_numeric, "cells": [cell.plain for cell in column.cells]}
        for column in columns
    ]


def _build_depth_map_view(depth_map: DepthMap) -> View:
    lengths = sorted({length for length, _ in depth_map.cells})
    depths = sorted({depth for _, depth in depth_map.cells})
    return {
        "name": depth_map.name,
        "score": depth_map.score,
        "depths": depths,
        "rows": [
            {"length": length, "scores": [depth_map.cells[length, depth].arm_score.score for depth in depths]}
            for length in lengths
        ],
        "references": [
            {"label": REFERENCE_LABELS[kind], "score": result.arm_score.score}
            for kind, result in depth_map.reference_results.items()
        ],
    }


def _build_arm_view(name: str, result: ArmResult) -> View:
    comparison = result.comparison
    return {
        "name": name,
        "score": result.arm_score.score,
        "interval": result.arm_score.interval,
        "is_baseline": result.is_baseline,
        "compared_count": len(comparison.columns),
        "fixed_count": comparison.fixed_count,
        "broken_count": comparison.broken_count,
        "other_count": comparison.other_flip_count,
    }


def _build_sankey_view(result: ArmResult) -> View:
    diagram = build_sankey(result.comparison)
    return {
        "baseline": result.baseline.name,
        "arm": result.arm.name,
        "fixed_count": result.comparison.fixed_count,
        "broken_count": result.comparison.broken_count,
        "source_nodes": [_build_node_view(node) for node in diagram.source_nodes],
        "target_nodes": [_build_node_view(node) for node in diagram.target_nodes],
        "links": [
            {
                "source_top": link.source_top,
                "target_top": link.target_top,
                "height": link.height,
                "kind": link.kind,
                "query_count": link.query_count,
            }
            for link in diagram.links
        ],
    }


def _build_node_view(node: SankeyNode) -> View:
    return {"name": node.name, "top": node.top, "height": node.height, "query_count": node.query_count}


def _build_flip_list_view(report: Report, result: ArmResult) -> View:
    flips = list_flips(report, result)
    return {
        "baseline": result.baseline.name,
        "arm": result.arm.name,
        "flip_count": len(flips),
        "rows": [format_flip_cells(report, result, flip) for flip in flips[:MAX_FLIPS_PER_COMPARISON]],
    }
