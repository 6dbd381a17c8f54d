"""`compare --fail-on-regression`: the reasons why a regression is significant, or cannot be ruled out."""

from collections.abc import Iterator, Sequence

from workbench.report.analysis.run_comparison import RunComparison
from workbench.report.formatting import format_count, format_list, format_query_count
from workbench.report.provenance import get_grading_version
from workbench.report.report import Report
from workbench.stats.significance import ALPHA, compute_mcnemar_p
from workbench.store.untrusted import UNTRUSTED_MESSAGE, is_untrusted

MIN_SHARED_FRACTION = 0.5


def find_gate_failures(
    first: Report, second: Report, pairs: Sequence[RunComparison], *, requires_all_arms: bool
) -> list[str]:
    """Empty if `second` passes. With `requires_all_arms`, each of its arms must be in one of `pairs`."""
    failures = [*_check_runs(first, second), *_check_shared_queries(first, second, pairs[0].shared_count)]
    for pair in pairs:
        failures += [f"{pair.names[1]} {reason}." for reason in _check_pair(pair, len(pairs))]
    tested_hashes = {pair.arms[1].config_hash for pair in pairs}
    untested_names = [arm.name for arm in second.experiment.arms if arm.config_hash not in tested_hashes]
    if requires_all_arms and untested_names:
        failures.append(
            f"Run {first.run.id} has no arm named {format_list(untested_names)}, "
            f"so {format_count(len(untested_names), 'arm')} of run {second.run.id} cannot be tested. "
            "Name a pair of arms as RUN:ARM."
        )
    return failures


def _check_runs(first: Report, second: Report) -> Iterator[str]:
    for report in (first, second):
        if is_untrusted(report.run.progress):
            yield f"Run {report.run.id}: {UNTRUSTED_MESSAGE}"
        if not report.summary.is_final:
            count_text = f"{report.summary.query_count:,} of {format_query_count(report.run.query_count)}"
            yield f"Run {report.run.id} is unfinished ({count_text}). 'workbench resume {report.run.id}' finishes it."
    has_same_grading = get_grading_version(first.run) == get_grading_version(second.run)
    if not has_same_grading and (first.summary.has_parsed_replies or second.summary.has_parsed_replies):
        yield (
            f"Runs {first.run.id} and {second.run.id} graded their replies by different rules. "
            "Run the older one's session again, which grades its cached replies by the current rules."
        )


def _check_shared_queries(first: Report, second: Report, shared_count: int) -> Iterator[str]:
    if not (first.summary.is_final and second.summary.is_final):
        return
    if missing_count := first.run.query_count - shared_count:
        yield (
            f"Run {second.run.id} lacks {missing_count:,} of the {first.run.query_count:,} queries "
            f"of run {first.run.id}, or has another gold for them. They share {shared_count:,}."
        )
    elif shared_count < MIN_SHARED_FRACTION * second.run.query_count:
        yield (
            f"Only {shared_count:,} of the {second.run.query_count:,} queries of run {second.run.id} are in run "
            f"{first.run.id}, so most cannot be tested."
        )


def _check_pair(pair: RunComparison, pair_count: int) -> Iterator[str]:
    comparison = pair.comparison
    second_score = pair.arm_scores[1]
    tested_count = len(comparison.differences)
    if pair.is_regression:
        yield f"regressed: {comparison.fixed_count:,} fixed, {comparison.broken_count:,} broken"
    if pair.first_only_count:
        yield f"lost {pair.first_only_count:,} of {pair.shared_count:,} shared queries: {pair.describe_unanswered()}"
    elif not tested_count:
        yield f"cannot be tested: {pair.explain_missing_test()}"
    elif second_score.unparsed_count == second_score.answered_count:
        reply_count_text = format_count(second_score.unparsed_count, "reply", "replies")
        yield f"answered nothing: none of its {reply_count_text} could be parsed"
    elif len(comparison.columns) < MIN_SHARED_FRACTION * pair.shared_count:
        yield f"cannot be tested on most queries: {pair.describe_unanswered()}"
    elif pair_count * compute_mcnemar_p(0, tested_count) > ALPHA:
        query_count_text = format_count(tested_count, "distinct query", "distinct queries")
        yield f"cannot be tested: on {query_count_text} with gold, not even breaking all of them would be significant"
