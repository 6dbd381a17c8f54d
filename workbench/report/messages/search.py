"""The headline, findings and notices of a prompt search. Its arms are the user's prompt and the best candidate."""

from workbench.report.formatting import (
    format_change_interval,
    format_count,
    format_elapsed,
    format_list,
    format_p_value,
    format_percent,
    format_percentage_points,
    format_query_count,
)
from workbench.session.apply_arm import list_setting_changes
from workbench.stats.comparison import PairedComparison
from workbench.stats.summary import Summary
from workbench.store.records.progress import SearchRecord


def has_gain(summary: Summary) -> bool:
    """Whether the best candidate is significantly better than the user's prompt on all the held-out queries."""
    comparison = _compare_candidate(summary)
    return summary.is_final and comparison.is_significant and comparison.is_better


def format_search_headline(search_record: SearchRecord, summary: Summary) -> str:
    if not summary.is_final:
        return "No verdict until the best prompt found has answered all the held-out queries"
    comparison = _compare_candidate(summary)
    if comparison.difference is None:
        return "No verdict: no held-out query was answered by both your prompt and the one found"
    verdict = "A better prompt was found" if has_gain(summary) else "No better than yours beyond chance"
    difference_text = format_percentage_points(comparison.difference)
    queries_description = "queries that are no longer fresh" if search_record.stale_query_count else "held-out queries"
    return (
        f"{verdict}: {difference_text} points ({format_change_interval(comparison.interval)}) on {queries_description}"
    )


def list_search_findings(search_record: SearchRecord, summary: Summary) -> list[str]:
    original_result, candidate_result = summary.arm_results
    changes = ", ".join(list_setting_changes(original_result.arm.settings, candidate_result.arm.settings))
    search_finding = (
        f"The search tried {format_count(search_record.candidate_count, 'prompt')} "
        f"in {format_elapsed(search_record.elapsed_seconds)}, "
        f"the finalists on {format_query_count(search_record.query_count)}. "
        f"Its best differs from yours in: {changes}."
    )
    if not summary.is_final:
        return [search_finding]
    comparison = _compare_candidate(summary)
    holdout_finding = (
        f"On {format_query_count(len(comparison.differences))} that this search never saw, "
        f"its {summary.metric_spec.display_name} is {format_percent(candidate_result.arm_score.score, 1)} "
        f"against your {format_percent(original_result.arm_score.score, 1)}; p {format_p_value(comparison.p)}."
    )
    return [f"{format_search_headline(search_record, summary)}.", search_finding, holdout_finding]


def list_staleness_notices(search_record: SearchRecord | None) -> list[str]:
    """One notice if earlier searches used any of the held-out queries, and otherwise none."""
    if search_record is None or not search_record.stale_query_count:
        return []
    run_ids = [str(run_id) for run_id in search_record.stale_run_ids]
    earlier_runs = f"{'runs' if len(run_ids) > 1 else 'run'} {format_list(run_ids)}"
    return [
        f"{search_record.stale_query_count:,} of the held-out queries are no longer fresh: "
        f"the search in {earlier_runs} used them. "
        "With each try a gain is likelier to be luck, so confirm it on new queries."
    ]


def _compare_candidate(summary: Summary) -> PairedComparison:
    original_result, candidate_result = summary.arm_results
    return summary.compare_arms(candidate_result.arm, original_result.arm)
