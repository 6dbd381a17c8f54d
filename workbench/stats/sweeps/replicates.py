"""The variation of each arm across seeds, that is, when only its demos are resampled."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, islice
from statistics import fmean, stdev

from workbench.config.arms import format_name_excluding
from workbench.stats.comparison import PairedComparison
from workbench.stats.summary import ArmResult, Summary

MAX_DRAW_PAIRS = 45


@dataclass(frozen=True)
class Replicates:
    name: str
    scores: list[float]
    """The score of each distinct sample of demos (draw). An arm that does not depend on `seed` has one draw."""
    draw_count: int
    flip_rate_across_seeds: float | None
    """The mean flip rate between two draws."""
    flip_rate_against_baseline: float | None
    """The mean flip rate against the baseline with the same seed."""

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def standard_deviation(self) -> float | None:
        return stdev(self.scores) if len(self.scores) > 1 else None


def compute_replicates(summary: Summary) -> list[Replicates]:
    if not summary.query_count:
        return []
    groups: dict[str, list[ArmResult]] = defaultdict(list)
    for result in summary.arm_results:
        if "seed" in result.arm.axis_values:
            groups[format_name_excluding(result.arm, ["seed"])].append(result)
    return [_summarize_group(summary, name, group) for name, group in groups.items() if len(group) > 1]


def _summarize_group(summary: Summary, name: str, group: list[ArmResult]) -> Replicates:
    draws = list({summary.get_draw_key(result.arm): result for result in group}.values())
    draw_pairs = islice(combinations(draws, 2), MAX_DRAW_PAIRS)
    draw_comparisons = [summary.compare_arms(first.arm, second.arm) for first, second in draw_pairs]
    baseline_comparisons = [result.comparison for result in group if not result.is_baseline and summary.axis != "seed"]
    return Replicates(
        name=name or "all seeds",
        scores=[result.arm_score.score for result in draws if result.arm_score.score is not None],
        draw_count=len(draws),
        flip_rate_across_seeds=_compute_mean_flip_rate(draw_comparisons),
        flip_rate_against_baseline=_compute_mean_flip_rate(baseline_comparisons),
    )


def _compute_mean_flip_rate(comparisons: list[PairedComparison]) -> float | None:
    """The mean `flip_rate` of `comparisons`, or for long text their mean `divergence`."""
    rates = [
        rate for comparison in comparisons for rate in (comparison.flip_rate, comparison.divergence) if rate is not None
    ]
    return fmean(rates) if rates else None
