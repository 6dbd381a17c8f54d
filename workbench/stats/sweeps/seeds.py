"""Significance tests across seeds. Each seed contributes one difference; queries are never pooled across seeds."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from workbench.config.arms import format_name_excluding
from workbench.stats import intervals
from workbench.stats.comparison import PairedComparison
from workbench.stats.significance import ALPHA, HolmCorrectedTest, apply_holm_correction, compute_t_test_p
from workbench.stats.summary import ArmResult, Summary
from workbench.utils.arrays import FloatArray

MIN_SEEDS = 5


@dataclass(eq=False)
class SeedEffect(HolmCorrectedTest):
    name: str
    baseline: str
    draws: list[PairedComparison]
    """One comparison for each distinct draw. If neither arm depends on the seed, the test is over the queries."""

    @property
    def is_testable(self) -> bool:
        return len(self.draws) <= 1 or len(self.draws) >= MIN_SEEDS

    @property
    def differences(self) -> FloatArray:
        return np.array([draw.difference for draw in self.draws])

    @property
    def p(self) -> float:
        """The t-test over the draws. If their differences are equal, the largest of their per-query p-values."""
        t_test_p = compute_t_test_p(self.differences)
        if t_test_p is not None:
            return t_test_p
        return max(1.0 if draw.p is None else draw.p for draw in self.draws)

    @property
    def mean(self) -> float:
        return float(self.differences.mean())

    @property
    def interval(self) -> intervals.Interval | None:
        return intervals.compute_t_interval(self.differences) if len(self.draws) > 1 else self.draws[0].interval


class BestSetting(NamedTuple):
    name: str
    not_outperformed_names: list[str]
    """The settings that `name` does not significantly outperform. If this is empty, `name` is the best."""


def compute_seed_effects(summary: Summary) -> list[SeedEffect]:
    """Empty unless the run compares seeds in addition to `summary.axis`. Only a finished run is tested."""
    if summary.axis == "seed":
        return []
    groups: dict[tuple[str, str], dict[object, PairedComparison]] = defaultdict(dict)
    for result in summary.arm_results:
        if "seed" in result.arm.axis_values and not result.is_baseline and result.comparison.difference is not None:
            name = format_name_excluding(result.arm, ["seed"])
            baseline_name = format_name_excluding(result.baseline, ["seed"])
            draw_key = (summary.get_draw_key(result.arm), summary.get_draw_key(result.baseline))
            groups[name, baseline_name][draw_key] = result.comparison
    effects = [SeedEffect(name, baseline_name, list(draws.values())) for (name, baseline_name), draws in groups.items()]
    if not any(len(effect.draws) > 1 for effect in effects):
        return []
    if summary.is_final:
        apply_holm_correction([effect for effect in effects if effect.is_testable])
    return effects


def find_best_setting(summary: Summary) -> BestSetting | None:
    """The setting with the highest mean over the seeds, tested against each other one with Bonferroni correction."""
    if not summary.is_final:
        return None
    groups = _group_by_setting(summary)
    seed_counts = {len(group) for group in groups.values()}
    if len(groups) < 2 or len(seed_counts) > 1:
        return None
    best_name = max(groups, key=lambda name: fmean(result.arm_score.score or 0 for result in groups[name]))
    corrected_alpha = ALPHA / (len(groups) - 1)

    def is_outperformed(name: str) -> bool:
        effect = SeedEffect(best_name, name, _compare_draws(summary, groups[best_name], groups[name]))
        return bool(effect.draws) and effect.is_testable and effect.mean > 0 and effect.p <= corrected_alpha

    return BestSetting(best_name, [name for name in groups if name != best_name and not is_outperformed(name)])


def _group_by_setting(summary: Summary) -> dict[str, list[ArmResult]]:
    """The scored arms by their name without the seed. Of groups with identical configurations, the first is kept."""
    groups: dict[str, list[ArmResult]] = defaultdict(list)
    for result in summary.arm_results:
        if "seed" in result.arm.axis_values and result.arm_score.score is not None:
            groups[format_name_excluding(result.arm, ["seed"])].append(result)
    name_by_hashes: dict[tuple[str, ...], str] = {}
    for name, group in groups.items():
        name_by_hashes.setdefault(tuple(result.arm.config_hash for result in group), name)
    return {name: groups[name] for name in name_by_hashes.values()}


def _compare_draws(summary: Summary, group: list[ArmResult], other_group: list[ArmResult]) -> list[PairedComparison]:
    """Compare the two groups seed by seed, once for each distinct pair of draws."""
    comparisons = {}
    for result, other_result in zip(group, other_group, strict=True):
        draw_key = (summary.get_draw_key(result.arm), summary.get_draw_key(other_result.arm))
        comparisons[draw_key] = summary.compare_arms(result.arm, other_result.arm)
    return [comparison for comparison in comparisons.values() if comparison.difference is not None]
