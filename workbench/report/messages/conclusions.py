"""The headline and the findings of a run.

The unit of comparison is the seed if seeds are an axis, the depth map if length or depth is, and otherwise the arm.
"""

from workbench.report.formatting import (
    capitalize_first_letter,
    format_change_interval,
    format_list,
    format_p_value,
    format_percent,
    format_percentage_points,
    format_query_count,
    quote_arm_name,
)
from workbench.stats.summary import ArmResult, Summary
from workbench.stats.sweeps.depth_map import DepthMap, build_depth_maps
from workbench.stats.sweeps.seeds import MIN_SEEDS, SeedEffect, compute_seed_effects, find_best_setting


def format_headline(summary: Summary) -> str:
    """One sentence for a status line, without its full stop. Empty if there is no result."""
    if not summary.query_count:
        return ""
    results = [result for result in summary.arm_results if not result.is_baseline]
    if not results:
        score = summary.arm_results[0].arm_score.score
        return "" if score is None else f"{summary.metric_spec.display_name} {format_percent(score)}"
    if all(result.p is None for result in results):
        return _format_flip_headline(results)
    if effects := compute_seed_effects(summary):
        return _format_seed_headline(summary, effects)
    if depth_maps := _list_tested_depth_maps(summary):
        return _format_depth_map_headline(summary, depth_maps)
    return _format_arm_headline(summary, results)


def list_findings(summary: Summary) -> list[str]:
    tested_results = [result for result in summary.distinct_results.values() if result.p is not None]
    if not tested_results:
        headline = format_headline(summary) if len(summary.arm_results) == 1 else ""
        return [f"{capitalize_first_letter(headline)}."] if headline else []
    if effects := compute_seed_effects(summary):
        return _list_seed_findings(summary, effects)
    if depth_maps := _list_tested_depth_maps(summary):
        return [*map(_format_depth_map_finding, depth_maps), _describe_depth_map_test(summary)]
    return _list_arm_findings(summary, tested_results)


def _format_flip_headline(results: list[ArmResult]) -> str:
    """The headline when no test applies: the arm whose answers differ most from those of its baseline."""
    result = max(results, key=lambda result: result.comparison.flip_rate or result.comparison.divergence or 0)
    comparison = result.comparison
    arm_name = quote_arm_name(result.arm.name)
    baseline_name = quote_arm_name(result.baseline.name)
    if comparison.divergence is not None:
        return f"{arm_name} diverges {format_percent(comparison.divergence)} from {baseline_name}"
    if comparison.flip_rate is None:
        return "No query was answered by both an arm and its baseline"
    return f"{arm_name} flips {format_percent(comparison.flip_rate)} of the answers of {baseline_name}"


def _format_arm_headline(summary: Summary, results: list[ArmResult]) -> str:
    significant_results = [result for result in results if result.is_significant]
    if not significant_results:
        baseline_names = list(dict.fromkeys(quote_arm_name(result.baseline.name) for result in results))
        return _mark_if_provisional(summary, f"No arm is shown to differ from {format_list(baseline_names, 2)}")
    better_results = [result for result in significant_results if result.comparison.is_better]
    largest_change = max(
        better_results or significant_results, key=lambda result: abs(result.comparison.difference or 0)
    )
    return _describe_arm_difference(summary, largest_change)


def _list_arm_findings(summary: Summary, results: list[ArmResult]) -> list[str]:
    findings = []
    if len(results) > 1:
        if summary.best_result:
            findings.append(f"{quote_arm_name(summary.best_result.arm.name)} is best: it beats every other arm.")
        else:
            findings.append("No arm is shown to be best.")
    findings += [
        f"{_describe_arm_difference(summary, result)} ({_format_p_statement(result.p_adjusted)})."
        for result in results
        if result.is_significant
    ]
    if inconclusive_names := [quote_arm_name(result.arm.name) for result in results if not result.is_significant]:
        findings.append(
            f"For {format_list(inconclusive_names)}, the gap to the baseline could be chance; more queries may tell."
        )
    if summary.has_demos and summary.axis != "seed":
        findings.append("This speaks of these demos only. The study 'luck' tries five draws.")
    findings.append(_describe_arm_test(summary))
    return findings


def _describe_arm_difference(summary: Summary, result: ArmResult) -> str:
    comparison = result.comparison
    arm_name = quote_arm_name(result.arm.name)
    baseline_name = quote_arm_name(result.baseline.name)
    verb = "beats" if comparison.is_better else "loses to"
    if summary.metric_spec.is_binary:
        return f"{arm_name} {verb} {baseline_name}: {comparison.fixed_count} fixed, {comparison.broken_count} broken"
    if summary.is_final:
        difference_text = format_percentage_points(comparison.difference)
        return f"{arm_name} {verb} {baseline_name}: {difference_text} points of {summary.metric_spec.display_name}"
    direction = "better" if comparison.is_better else "worse"
    count_text = f"{comparison.fixed_count} better, {comparison.broken_count} worse"
    return f"{arm_name} is {direction} than {baseline_name} more often: {count_text}"


def _describe_arm_test(summary: Summary) -> str:
    if not summary.is_final:
        test_name = "a sequential test that stays valid while it is watched; intervals are provisional"
    elif summary.metric_spec.is_corpus_level:
        test_name = "a paired bootstrap"
    elif summary.metric_spec.is_continuous:
        test_name = "a paired permutation test"
    else:
        test_name = "McNemar's exact test"
    tested_count = max(len(result.comparison.differences) for result in summary.arm_results)
    return f"p is Holm-corrected over the arms, on {format_query_count(tested_count)}, from {test_name}."


def _list_tested_depth_maps(summary: Summary) -> list[DepthMap]:
    return [depth_map for depth_map in build_depth_maps(summary) if depth_map.p_adjusted is not None]


def _format_depth_map_headline(summary: Summary, depth_maps: list[DepthMap]) -> str:
    if significant_maps := [depth_map for depth_map in depth_maps if depth_map.is_significant]:
        return _describe_depth_map_difference(max(significant_maps, key=lambda depth_map: depth_map.difference or 0))
    return _mark_if_provisional(summary, f"No method is shown to differ from {quote_arm_name(depth_maps[0].baseline)}")


def _format_depth_map_finding(depth_map: DepthMap) -> str:
    statistics = _format_statistics(depth_map.interval, depth_map.p_adjusted)
    if depth_map.is_significant:
        return f"{_describe_depth_map_difference(depth_map)} {statistics}."
    pair_text = f"{quote_arm_name(depth_map.name)} against {quote_arm_name(depth_map.baseline)}"
    difference_text = format_percentage_points(depth_map.difference)
    return f"{pair_text}: {difference_text} points {statistics}, so no difference is shown."


def _describe_depth_map_difference(depth_map: DepthMap) -> str:
    name = quote_arm_name(depth_map.name)
    baseline_name = quote_arm_name(depth_map.baseline)
    if not depth_map.summary.is_final:
        direction = "better" if depth_map.is_better else "worse"
        return f"{name} is {direction} than {baseline_name} on more questions"
    verb = "beats" if depth_map.is_better else "loses to"
    return f"{name} {verb} {baseline_name} over all cells: {format_percentage_points(depth_map.difference)} points"


def _describe_depth_map_test(summary: Summary) -> str:
    if summary.is_final and summary.metric_spec.is_corpus_level:
        return (
            f"A map's score is the mean {summary.metric_spec.display_name} of its cells; "
            "p is from a paired bootstrap over the questions."
        )
    test_name = "a paired permutation test" if summary.is_final else "a sequential test, with provisional intervals"
    return f"Each question counts once, by its mean over the cells; p is from {test_name}."


def _format_seed_headline(summary: Summary, effects: list[SeedEffect]) -> str:
    if significant_effects := [effect for effect in effects if effect.is_significant]:
        return _describe_seed_effect(max(significant_effects, key=lambda effect: effect.mean))
    return "No difference is shown across seeds" if summary.is_final else "Seeds are compared once the run is done"


def _list_seed_findings(summary: Summary, effects: list[SeedEffect]) -> list[str]:
    findings = []
    if len(effects) > 1 and (best_setting := find_best_setting(summary)):
        name = quote_arm_name(best_setting.name)
        if best_setting.not_outperformed_names:
            not_outperformed_text = format_list([*map(quote_arm_name, best_setting.not_outperformed_names)])
            findings.append(f"{name} has the highest mean, but is not shown to beat {not_outperformed_text}.")
        else:
            findings.append(f"{name} is best across seeds: it beats every other.")
    findings += [_format_seed_finding(effect) for effect in sorted(effects, key=lambda effect: -effect.mean)]
    query_count_text = format_query_count(summary.query_count)
    findings.append(f"Each seed gives one difference to a t-test, which speaks of these {query_count_text} only.")
    if any(len(effect.draws) > 1 and effect.interval is None for effect in effects):
        findings.append("Where all seeds give the same difference, p is the largest from the single draws.")
    findings.append(f"A row of the table speaks of one draw, and its {_describe_arm_test(summary)}")
    return findings


def _format_seed_finding(effect: SeedEffect) -> str:
    statistics = _format_statistics(effect.interval, effect.p_adjusted)
    if effect.is_significant:
        return f"{_describe_seed_effect(effect)} {statistics}."
    pair_text = f"{quote_arm_name(effect.name)} against {quote_arm_name(effect.baseline)}"
    seeds_text = f"over {len(effect.draws)} seeds" if len(effect.draws) > 1 else "whatever the seed"
    difference_sentence = f"{pair_text}: {format_percentage_points(effect.mean)} points {seeds_text}"
    if effect.p_adjusted is None:
        return f"{difference_sentence}. A claim needs a finished run with {MIN_SEEDS} seeds or more."
    return f"{difference_sentence} {statistics}, so no difference is shown."


def _describe_seed_effect(effect: SeedEffect) -> str:
    verb = "beats" if effect.mean > 0 else "loses to"
    seeds_text = f"across {len(effect.draws)} seeds" if len(effect.draws) > 1 else "whatever the seed"
    difference_text = format_percentage_points(effect.mean)
    return (
        f"{quote_arm_name(effect.name)} {verb} {quote_arm_name(effect.baseline)} {seeds_text}: {difference_text} points"
    )


def _mark_if_provisional(summary: Summary, sentence: str) -> str:
    return sentence if summary.is_final else f"{sentence} so far"


def _format_statistics(interval: tuple[float, float] | None, p_value: float | None) -> str:
    return f"({format_change_interval(interval)}; {_format_p_statement(p_value)})"


def _format_p_statement(p_value: float | None) -> str:
    """For example "p = 0.031" or "p < 0.001"."""
    text = format_p_value(p_value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"
