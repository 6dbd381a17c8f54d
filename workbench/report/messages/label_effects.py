"""Findings on the effect of the demos' labels: label-correctness sensitivity and GLER."""

from collections.abc import Iterator

from workbench.report.formatting import format_percentage_points
from workbench.stats.summary import Summary
from workbench.stats.sweeps.label_effects import LabelEffect, compute_label_effects


def list_label_findings(summary: Summary) -> list[str]:
    return [finding for effect in compute_label_effects(summary) for finding in _describe_label_effect(effect)]


def _describe_label_effect(effect: LabelEffect) -> Iterator[str]:
    scope = f" for {effect.name}" if effect.name else ""
    if effect.fit:
        slope, _, r_squared = effect.fit
        fit_quality = "" if r_squared is None else f", R² {r_squared:.2f}"
        yield (
            f"Label-correctness sensitivity{scope} is {slope:.2f}{fit_quality}: on the fitted line, going from no "
            f"right labels to all changes the score by {format_percentage_points(slope)} points. "
            "This describes, and is not a test."
        )
    if effect.gler is not None:
        gain_text = format_percentage_points(effect.gold_score - (effect.zero_shot_score or 0))
        warning_text = "" if effect.is_gain_significant else " That benefit is not shown, so the ratio may be noise."
        yield (
            f"GLER{scope} is {effect.gler:.2f}: that share of the demos' benefit of {gain_text} points "
            f"is lost with random labels.{warning_text}"
        )
    elif effect.random_score is not None and effect.zero_shot_score is not None:
        yield f"GLER{scope} is undefined, since gold demos do not beat zero-shot."
