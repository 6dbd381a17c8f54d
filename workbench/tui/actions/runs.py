"""Start a run, a study or a search, and copy an arm's settings into the session."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.config.arms import Arm
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.search_split import create_search_experiment
from workbench.experiment.studies import DEPTH_AXES, apply_study
from workbench.report.formatting import escape_control_characters
from workbench.report.messages.cost_estimate import describe_cost_estimate, describe_sample_option
from workbench.report.report import Report
from workbench.runner.cost_estimate import CostEstimate
from workbench.session.apply_arm import describe_adoption, get_arm_changes
from workbench.store.records.run import Run, RunOptions
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.state.app_state import AppState
from workbench.utils.paths import get_writable_data_directory

SAMPLE_SIZES = (300, 50, 10, 3)
MAX_SAMPLE_OPTIONS = 3
SEARCH_BUDGET_MINUTES = (2, 5, 15, 60)


def start_run(
    state: AppState, *, until_decided: bool = False, study_name: str | None = None, base_report: Report | None = None
) -> None:
    """Run the draft, or a study of the draft or of `base_report`'s run. A large run needs confirmation."""
    base_limit = base_report.run.options.limit if base_report else None
    options = RunOptions(base_limit, until_decided, device=state.device)

    def request_estimate() -> None:
        state.draft.reload_data()
        experiment = state.experiment
        if study_name:
            experiment = apply_study(base_report.experiment if base_report else experiment, study_name)
        state.estimate_run_cost(experiment, options, partial(confirm_cost, experiment))

    def confirm_cost(experiment: Experiment, estimate: CostEstimate) -> None:
        if not estimate.is_large:
            submit_run(experiment, None)
            return
        sample_sizes = [size for size in SAMPLE_SIZES if 2 * size <= estimate.query_count][:MAX_SAMPLE_OPTIONS]
        choices = {
            describe_sample_option(estimate, limit): partial(submit_run, experiment, limit)
            for limit in (None, *sample_sizes)
        }
        message = describe_cost_estimate(estimate)
        if sample_sizes:
            message += " A sample is random, and a later run reuses its answers."
        state.app.push_screen(ConfirmDialog("A large run", message, choices))

    def submit_run(experiment: Experiment, limit: int | None) -> None:
        state.start_run(experiment, replace(options, limit=limit or base_limit))
        # The Compose screen shows only position scores, so a depth map or a study opens its own screen.
        if any(key in DEPTH_AXES for key in experiment.arms[0].axis_values):
            state.show_screen("depth")
        elif study_name:
            state.show_screen("compare")

    if not state.is_starting_run:
        state.apply_edit(request_estimate)


def start_search(state: AppState) -> None:
    if not state.apply_edit(state.draft.reload_data):
        return
    experiment = state.experiment
    # `create_search_experiment` validates the session here, before the user selects a time budget.
    if not state.apply_edit(partial(create_search_experiment, experiment)):
        return

    def submit_search(budget_minutes: int) -> None:
        state.start_search(experiment, 60 * budget_minutes)
        state.show_screen("compare")

    message = (
        "Tries positions, demos, orders and calibrations on half of your queries, dropping losers early. "
        "The best is then checked against your prompt on the other half.\n\nHow long may it search?"
    )
    choices = {f"{minutes} min": partial(submit_search, minutes) for minutes in SEARCH_BUDGET_MINUTES}
    state.app.push_screen(ConfirmDialog("Find my best prompt", message, choices))


def show_search_result(state: AppState, report: Report) -> None:
    best_arm = report.experiment.arms[1]
    choices = {"Adopt it": partial(adopt_arm, state, report, best_arm)} if report.has_search_gain else {}
    message = "\n\n".join([*report.findings, *report.staleness_notices])
    state.app.push_screen(ConfirmDialog("Find my best prompt", message, choices, "Keep mine"))


def get_restored_path(run: Run) -> Path:
    """The path that a run's session snapshot is restored to if the original files have changed or moved."""
    return (get_writable_data_directory() / "restored" / run.snapshot_digest[:8] / f"run-{run.id}.toml").resolve()


def adopt_arm(state: AppState, report: Report, arm: Arm) -> None:
    previous_session = state.experiment.session

    def apply_arm_settings() -> None:
        if state.draft.path not in (report.experiment.path, get_restored_path(report.run)):
            raise InputError(
                f"Run {report.run.id} belongs to {report.experiment.path.name}. "
                "Open that session first: press e on the run in History."
            )
        state.draft.set_values(get_arm_changes(report.experiment, arm, previous_session))

    if state.apply_edit(apply_arm_settings):
        description = describe_adoption(previous_session, state.experiment.session, arm)
        state.app.notify(f"{escape_control_characters(description)} Ctrl+Z undoes it.", markup=False)
