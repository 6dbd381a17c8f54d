"""Depth maps as text, with a row for each length and a column for each depth. Each cell shows its score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched

from rich.color import Color, blend_rgb
from rich.text import Text

from workbench.report.formatting import Palette, format_percent, truncate_to_line
from workbench.stats.summary import ArmResult
from workbench.stats.sweeps.depth_map import DepthMap

LABEL_WIDTH = 7
CELL_WIDTH = 6
HEATMAP_GAP = 3
REFERENCE_LABELS = {"none": "no document", "gold": "gold only"}


@dataclass
class HeatmapRendering:
    lines: list[Text] = field(default_factory=list)
    cells: dict[tuple[int, int], ArmResult] = field(default_factory=dict)
    """The arm of each cell, by the line index and the column at which the cell starts."""


def render_heatmaps(
    depth_maps: Sequence[DepthMap], width: int, palette: Palette, selected_result: ArmResult | None = None
) -> HeatmapRendering:
    """Arrange the heatmaps in a grid, with as many in each row as fit in `width`."""
    heatmaps = [_render_heatmap(depth_map, palette, selected_result) for depth_map in depth_maps]
    stride = max((line.cell_len for heatmap in heatmaps for line in heatmap.lines), default=0) + HEATMAP_GAP
    heatmaps_per_row = _choose_row_size(len(heatmaps), max(1, (width + HEATMAP_GAP) // stride))
    grid = HeatmapRendering()
    for row in batched(heatmaps, heatmaps_per_row, strict=False):
        if grid.lines:
            grid.lines.append(Text())
        y_offset = len(grid.lines)
        grid.lines += [Text() for _ in range(max(len(heatmap.lines) for heatmap in row))]
        for index, heatmap in enumerate(row):
            x_offset = index * stride
            for (line_index, column), result in heatmap.cells.items():
                grid.cells[y_offset + line_index, x_offset + column] = result
            for grid_line, heatmap_line in zip(grid.lines[y_offset:], heatmap.lines, strict=False):
                grid_line.append(" " * (x_offset - grid_line.cell_len))
                grid_line.append(heatmap_line)
    return grid


def _choose_row_size(heatmap_count: int, max_row_size: int) -> int:
    """Prefer an even row size for an even count that needs several rows: 2 + 2 heatmaps rather than 3 + 1."""
    needs_several_rows = heatmap_count > max_row_size > 1
    if needs_several_rows and heatmap_count % 2 == 0 and max_row_size % 2 == 1:
        return max_row_size - 1
    return max_row_size


def _render_heatmap(depth_map: DepthMap, palette: Palette, selected_result: ArmResult | None) -> HeatmapRendering:
    lengths = sorted({length for length, _ in depth_map.cells})
    depths = sorted({depth for _, depth in depth_map.cells})
    depth_headers = "".join(f"{depth:>{CELL_WIDTH - 1}g} " for depth in depths)
    header = Text(f"{'depth':>{LABEL_WIDTH - 1}} {depth_headers}", palette["muted"])
    heatmap = HeatmapRendering([_render_title(depth_map, palette), header])

    def add_row(label: str, label_width: int, results: Sequence[ArmResult]) -> None:
        for index, result in enumerate(results):
            heatmap.cells[len(heatmap.lines), label_width + CELL_WIDTH * index] = result
        cells = [_render_cell(result, palette, is_selected=result is selected_result) for result in results]
        heatmap.lines.append(Text.assemble((f"{label:>{label_width - 1}} ", palette["muted"]), *cells))

    for length in lengths:
        add_row(f"{length:,}", LABEL_WIDTH, [depth_map.cells[length, depth] for depth in depths])
    if depth_map.reference_results:
        # The reference arms have no depth, so a blank line separates them from the depth columns.
        heatmap.lines.append(Text())
    for kind, result in depth_map.reference_results.items():
        add_row(REFERENCE_LABELS[kind], LABEL_WIDTH + CELL_WIDTH, [result])
    return heatmap


def _render_title(depth_map: DepthMap, palette: Palette) -> Text:
    name = truncate_to_line(depth_map.name, 40) or "all cells"
    title = Text.assemble((name, "bold"), f"  {format_percent(depth_map.score)}")
    if depth_map.is_significant and depth_map.is_better:
        title.append(" ▲", palette["good"])
    elif depth_map.is_significant:
        title.append(" ▼", palette["bad"])
    return title


def _render_cell(result: ArmResult, palette: Palette, *, is_selected: bool) -> Text:
    score = result.arm_score.score
    is_too_long = result.arm_score.too_long_count and not result.arm_score.sample_size
    label = "long" if is_too_long else format_percent(score)
    text = f"[{label:>{CELL_WIDTH - 2}}]" if is_selected else f"{label:>{CELL_WIDTH - 1}} "
    if score is None:
        return Text(text, "bold" if is_selected else palette["muted"])
    low_color = Color.parse(palette["cold"]).get_truecolor()
    high_color = Color.parse(palette["hot"]).get_truecolor()
    style = f"{palette['heat']} on {blend_rgb(low_color, high_color, score).hex}"
    return Text(text, f"bold {style}" if is_selected else style)
