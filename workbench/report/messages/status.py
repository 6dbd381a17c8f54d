"""Descriptions of runner processes and of the response cache."""

from collections.abc import Sequence

from workbench.report.formatting import format_count, format_list
from workbench.store.pruning import CacheUsage
from workbench.store.runners import RunnerRecord

PRUNING_DESCRIPTION = "Pruning drops cached results, and what deleted runs left behind. Runs keep their predictions."


def describe_runner(runner: RunnerRecord) -> str:
    return f"Process {runner.pid} on {runner.hostname} ({runner.device}) holds {runner.model or 'no model'}"


def describe_freed_runners(stopped_runners: Sequence[RunnerRecord]) -> str:
    if not stopped_runners:
        return "No idle process holds a model. One that is busy with a run keeps it until the run is stopped."
    names = [runner.model or f"process {runner.pid}" for runner in stopped_runners]
    return f"Freed {format_list(names)}."


def describe_cache_usage(usage: CacheUsage) -> str:
    results = format_count(usage.result_count, "result")
    return f"{usage.model}: {results}, {usage.size_bytes / 1e6:.1f} MB, the newest from {usage.newest_date}"
