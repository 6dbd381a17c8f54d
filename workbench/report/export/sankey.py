"""The geometry of the HTML report's Sankey diagram."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workbench.stats.comparison import PairedComparison, Transition

DIAGRAM_HEIGHT = 150
NODE_GAP = 10


class LinkSpec(NamedTuple):
    source: str
    target: str
    kind: str
    """The link's CSS class, also shown in its tooltip."""


LINK_SPECS = {
    Transition.STILL_CORRECT: LinkSpec("right", "right", "kept"),
    Transition.BROKEN: LinkSpec("right", "wrong, changed", "broken"),
    Transition.FIXED: LinkSpec("wrong", "right", "fixed"),
    Transition.INCORRECT_CHANGED: LinkSpec("wrong", "wrong, changed", "other"),
    Transition.INCORRECT_UNCHANGED: LinkSpec("wrong", "wrong, unchanged", "kept"),
}


@dataclass(frozen=True)
class SankeyLink:
    source_top: float
    target_top: float
    height: float
    kind: str
    query_count: int


@dataclass(frozen=True)
class SankeyNode:
    top: float
    height: float
    name: str
    query_count: int


@dataclass(frozen=True)
class SankeyDiagram:
    source_nodes: list[SankeyNode]
    """The baseline's outcomes."""
    target_nodes: list[SankeyNode]
    """The arm's outcomes."""
    links: list[SankeyLink]


def build_sankey(comparison: PairedComparison) -> SankeyDiagram:
    link_counts = {spec: comparison.transition_counts[transition] for transition, spec in LINK_SPECS.items()}
    pixels_per_query = (DIAGRAM_HEIGHT - 2 * NODE_GAP) / max(1, sum(link_counts.values()))
    source_nodes = _stack_nodes(link_counts, lambda spec: spec.source, pixels_per_query)
    target_nodes = _stack_nodes(link_counts, lambda spec: spec.target, pixels_per_query)
    source_y_offsets = {node.name: node.top for node in source_nodes}
    target_y_offsets = {node.name: node.top for node in target_nodes}
    links = []
    for spec, query_count in link_counts.items():
        if not query_count:
            continue
        height = query_count * pixels_per_query
        links.append(
            SankeyLink(source_y_offsets[spec.source], target_y_offsets[spec.target], height, spec.kind, query_count)
        )
        source_y_offsets[spec.source] += height
        target_y_offsets[spec.target] += height
    return SankeyDiagram(source_nodes, target_nodes, links)


def _stack_nodes(
    link_counts: Mapping[LinkSpec, int], get_node_name: Callable[[LinkSpec], str], pixels_per_query: float
) -> list[SankeyNode]:
    """The non-empty nodes of one side, from top to bottom."""
    node_counts = dict.fromkeys(map(get_node_name, link_counts), 0)
    for spec, query_count in link_counts.items():
        node_counts[get_node_name(spec)] += query_count
    nodes = []
    top = 0.0
    for name, query_count in node_counts.items():
        if query_count:
            height = query_count * pixels_per_query
            nodes.append(SankeyNode(top, height, name, query_count))
            top += height + NODE_GAP
    return nodes
