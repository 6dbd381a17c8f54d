"""Descriptions of a run's estimated size and duration."""

from workbench.report.formatting import format_count, format_duration, format_query_count
from workbench.runner.cost_estimate import CostEstimate


def describe_cost_estimate(estimate: CostEstimate) -> str:
    run_size = f"{format_count(estimate.arm_count, 'arm')} × {format_query_count(estimate.query_count)}"
    workload = f"about {_format_rounded(estimate.call_count)} calls and {_format_rounded(estimate.token_count)} tokens"
    if estimate.seconds is None:
        return f"{run_size}: {workload}, less what is cached. The time is known once the model has run here."
    duration = format_duration(estimate.seconds)
    return f"{run_size}: {workload}, or {duration} at this machine's last pace, less what is cached."


def describe_sample_option(estimate: CostEstimate, limit: int | None) -> str:
    """The label of the option to run `limit` queries, or all if it is None. It includes the duration if known."""
    label = f"{limit:,} queries" if limit else f"All {estimate.query_count:,}"
    if not estimate.seconds:
        return label
    query_count = limit or estimate.query_count
    return f"{label}: {format_duration(estimate.seconds * query_count / estimate.query_count)}"


def _format_rounded(count: int) -> str:
    """`count` rounded to two significant digits."""
    rounded_count = int(float(f"{count:.2g}"))
    return f"{rounded_count:,}"
