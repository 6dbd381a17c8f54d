"""The commands that start or stop a run: run, search, stop, resume and replay."""

from typing import Annotated

import typer

from workbench.cli.options import (
    CommandWithStudies,
    DbOption,
    DetachFlag,
    DeviceOption,
    JsonFlag,
    LimitOption,
    OverridesOption,
    QuietFlag,
    RunIdArgument,
    ServersOption,
    SessionArgument,
    StudyOption,
    app,
)
lazy from workbench.cli import output, progress
lazy from workbench.report.export.json_records import build_cost_estimate_record
lazy from workbench.report.messages.cost_estimate import describe_cost_estimate
lazy from workbench.runner import client
lazy from workbench.runner.cost_estimate import estimate_cost
lazy from workbench.session.loader import load_session
lazy from workbench.store.database import Store
lazy from workbench.store.records.run import RunOptions


@app.command("run", cls=CommandWithStudies)
def run_session(
    session_path: SessionArgument,
    overrides: OverridesOption = None,
    study_name: StudyOption = None,
    limit: LimitOption = None,
    should_stop_early: Annotated[
        bool, typer.Option("--until-decided", help="Stop once an arm beats the baseline, or all lose to it.")
    ] = False,
    is_cache_disabled: Annotated[bool, typer.Option("--no-cache", help="Ignore cached results.")] = False,
    is_dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the cost estimate and exit.")] = False,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    is_detached: DetachFlag = False,
    is_quiet: QuietFlag = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Compare all arms over all queries. Ctrl+C stops the run, which keeps its predictions."""
    experiment = load_session(session_path, overrides or (), study_name)
    store = Store(db_path)
    if is_dry_run:
        estimate = estimate_cost(store, experiment, limit, device)
        if as_json:
            output.print_json(build_cost_estimate_record(estimate))
        else:
            output.print_line(describe_cost_estimate(estimate))
        return
    options = RunOptions(limit=limit, until_decided=should_stop_early, use_cache=not is_cache_disabled, device=device)
    run_id = progress.start_run_with_estimate(store, experiment, options)
    progress.follow_run(store, run_id, as_json=as_json, is_detached=is_detached)


@app.command("search")
def search_prompts(
    session_path: SessionArgument,
    budget_minutes: Annotated[
        float, typer.Option("--minutes", metavar="M", min=0.01, help="The search's time limit, excluding validation.")
    ] = 5,
    overrides: OverridesOption = None,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    is_detached: DetachFlag = False,
    is_quiet: QuietFlag = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Search for the best prompt. Half of the queries are held out to validate it."""
    experiment = load_session(session_path, overrides or ())
    store = Store(db_path)
    run_id = client.start_search(store, experiment, 60 * budget_minutes, device)
    progress.follow_run(store, run_id, as_json=as_json, is_detached=is_detached)


@app.command("stop")
def stop_run(
    run_id: RunIdArgument,
    is_forced: Annotated[bool, typer.Option("--force", help="Kill an unresponsive runner.")] = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Stop a run. Its predictions are kept."""
    output.print_report(progress.stop_and_report(db_path, run_id, is_forced=is_forced), as_json)


@app.command("resume")
def resume_run(
    run_id: RunIdArgument,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    is_detached: DetachFlag = False,
    is_quiet: QuietFlag = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Resume an interrupted run, or monitor a running one."""
    store = Store(db_path)
    resumed_run_id = client.resume_run(store, run_id, device)
    progress.follow_run(store, resumed_run_id, as_json=as_json, is_detached=is_detached)


@app.command("replay")
def replay_run(
    run_id: RunIdArgument,
    overrides: OverridesOption = None,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    is_detached: DetachFlag = False,
    is_quiet: QuietFlag = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Recompute a run, and report the changed predictions. It uses the run's snapshot, and bypasses the cache."""
    store = Store(db_path)
    replay_run_id = client.replay_run(store, run_id, device, overrides or ())
    progress.follow_run(store, replay_run_id, as_json=as_json, is_detached=is_detached)
