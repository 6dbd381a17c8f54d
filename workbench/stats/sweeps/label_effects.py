"""The effect of correct demo labels (Yoo et al., 2022): label-correctness sensitivity, and GLER."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from workbench.config.arms import Arm, format_name_excluding
from workbench.config.method_specs import DEFAULT_ABLATION
from workbench.stats.summary import ArmResult, Summary


class LinearFit(NamedTuple):
    slope: float
    intercept: float
    r_squared: float | None
    """None for fewer than three points, or for a constant score."""


@dataclass(frozen=True)
class LabelEffect:
    name: str
    fit: LinearFit | None
    """The regression of the score on the fraction of demos with a correct label."""
    gold_score: float
    random_score: float | None
    zero_shot_score: float | None
    is_gain_significant: bool = False
    """Whether every arm with gold labels is significantly better than the zero-shot arm."""

    @property
    def gler(self) -> float | None:
        """The fraction of the gain over zero-shot that is due to correct labels, unclipped. None without a gain."""
        if self.random_score is None or self.zero_shot_score is None or self.gold_score <= self.zero_shot_score:
            return None
        return (self.gold_score - self.random_score) / (self.gold_score - self.zero_shot_score)


def fit_line(correct_fractions: Sequence[float], scores: Sequence[float]) -> LinearFit | None:
    if len(set(correct_fractions)) < 2:
        return None
    slope, intercept = map(float, np.polyfit(correct_fractions, scores, 1))
    if len(scores) < 3 or not np.ptp(scores):
        return LinearFit(slope, intercept, None)
    return LinearFit(slope, intercept, float(np.corrcoef(correct_fractions, scores)[0, 1] ** 2))


def compute_label_effects(summary: Summary) -> list[LabelEffect]:
    """One effect for each group of arms that differ only in `ablation` and `seed`."""
    scored_results = [result for result in summary.arm_results if result.arm_score.score is not None]
    if not any(result.arm.settings.ablation_spec.varies_label_correctness for result in scored_results):
        return []
    groups: dict[str, list[ArmResult]] = defaultdict(list)
    zero_shot_results: dict[str, ArmResult] = {}
    for result in scored_results:
        if result.arm.shows_demos:
            shared_settings = result.arm.settings.model_copy(update={"ablation": DEFAULT_ABLATION, "seed": 0})
            groups[Arm("", shared_settings, {}).config_hash].append(result)
        else:
            zero_shot_results[result.arm.zero_shot_hash] = result
    effects = (
        _compute_group_effect(summary, group, zero_shot_results.get(group[0].arm.zero_shot_hash))
        for group in groups.values()
    )
    return [effect for effect in effects if effect]


def _compute_group_effect(
    summary: Summary, group: list[ArmResult], zero_shot_result: ArmResult | None
) -> LabelEffect | None:
    gold_results = []
    partly_correct_results = []
    random_results = []
    for result in {result.arm.config_hash: result for result in group}.values():
        ablation = result.arm.settings.ablation_spec
        if ablation.is_identity:
            gold_results.append(result)
        elif ablation.varies_label_correctness and ablation.uses_correct_share:
            partly_correct_results.append(result)
        elif ablation.varies_label_correctness:
            random_results.append(result)
    relabelled_results = [*partly_correct_results, *random_results]
    if not relabelled_results or not gold_results:
        return None

    correct_fractions = [1.0] * len(gold_results)
    correct_fractions += [summary.compute_measure_mean("correct_demos", result) or 0 for result in relabelled_results]
    comparisons = []
    if zero_shot_result:
        comparisons = [summary.compare_arms(result.arm, zero_shot_result.arm) for result in gold_results]
    is_gain_significant = all(comparison.is_significant and comparison.is_better for comparison in comparisons)
    return LabelEffect(
        name=format_name_excluding(gold_results[0].arm, ["ablation", "correct_share", "labels", "seed"]),
        fit=fit_line(correct_fractions, _list_scores([*gold_results, *relabelled_results])),
        gold_score=fmean(_list_scores(gold_results)),
        random_score=fmean(_list_scores(random_results)) if random_results else None,
        zero_shot_score=zero_shot_result.arm_score.score if zero_shot_result else None,
        is_gain_significant=bool(comparisons) and is_gain_significant,
    )


def _list_scores(results: list[ArmResult]) -> list[float]:
    return [result.arm_score.score or 0 for result in results]
