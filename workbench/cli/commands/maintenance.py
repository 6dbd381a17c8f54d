"""The commands that maintain the store and the runners: label, delete, cache, loaded and free."""

import sys
from typing import Annotated

import typer

from workbench.cli.options import DbOption, JsonFlag, RunIdArgument, app
from workbench.report.formatting import truncate_to_line
lazy from workbench.cli import output
lazy from workbench.report.export import json_records
lazy from workbench.report.messages import status
lazy from workbench.runner import client
lazy from workbench.store import pruning, runners, runs
lazy from workbench.store.database import Store


@app.command("label")
def label_run(
    run_id: RunIdArgument,
    name: Annotated[str | None, typer.Option("--name", metavar="TEXT", help="A searchable name for the run.")] = None,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="A free-text note on the run.")] = None,
    db_path: DbOption = None,
) -> None:
    """Name or annotate a run."""
    annotations = {column: text for column, text in (("name", name), ("note", note)) if text is not None}
    runs.annotate_run(Store(db_path), run_id, **annotations)


@app.command("delete")
def delete_run(
    run_id: RunIdArgument,
    is_confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Skip the confirmation.")] = False,
    db_path: DbOption = None,
) -> None:
    """Delete a run and its predictions permanently. In a terminal, it prompts for confirmation."""
    store = Store(db_path)
    run = runs.get_run(store, run_id)
    is_interactive = sys.stdin.isatty() and sys.stderr.isatty()
    if is_interactive and not is_confirmed:
        title = truncate_to_line(run.title)
        typer.confirm(f"Delete run {run_id} ({title})? This cannot be undone", abort=True, err=True)
    runs.delete_run(store, run_id)


@app.command("cache")
def manage_cache(
    should_prune: Annotated[
        bool, typer.Option("--prune", help="Delete cached results, and the unreferenced data of deleted runs.")
    ] = False,
    model_filter: Annotated[
        str, typer.Option("--model", metavar="TEXT", help="Prune only models whose name contains TEXT.")
    ] = "",
    min_age_days: Annotated[
        int, typer.Option("--older-than", metavar="DAYS", min=0, max=10**6, help="Prune only results older than DAYS.")
    ] = 0,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Show the cached model results, or prune them."""
    store = Store(db_path)
    if should_prune:
        pruned_count = pruning.prune_store(store, model_filter, min_age_days)
        output.print_status(f"Dropped {pruned_count:,} results.")
    cache_usages = pruning.get_cache_usage(store)
    if as_json:
        output.print_json([json_records.build_cache_usage_record(usage) for usage in cache_usages])
    else:
        output.print_line("\n".join(map(status.describe_cache_usage, cache_usages)) or "The cache is empty.")


@app.command("loaded")
def list_loaded_models(as_json: JsonFlag = False, db_path: DbOption = None) -> None:
    """List the runner processes and their loaded models."""
    live_runners = runners.list_live_runners(Store(db_path))
    if as_json:
        output.print_json([json_records.build_runner_record(runner) for runner in live_runners])
    else:
        output.print_line("\n".join(map(status.describe_runner, live_runners)) or "No model is loaded.")


@app.command("free")
def free_models(
    pid: Annotated[
        int | None, typer.Argument(metavar="process", help="A process id from 'workbench loaded'. Default: all.")
    ] = None,
    db_path: DbOption = None,
) -> None:
    """Unload the models of idle runner processes."""
    stopped_runners = client.stop_idle_runners(Store(db_path), pid)
    output.print_line(status.describe_freed_runners(stopped_runners))
