"""Load the session of a stored run into Compose."""

from collections.abc import Callable
from functools import partial

from workbench.config.dotted_keys import set_dotted_keys
from workbench.experiment.experiment import Experiment
from workbench.experiment.holdout_digests import get_holdout_settings
from workbench.session.restore import is_unchanged_on_disk, restore_session
from workbench.store.records.run import Run
from workbench.store.runs import load_experiment
from workbench.tui.actions.runs import get_restored_path
from workbench.tui.actions.session_files import switch_session
from workbench.tui.state.app_state import AppState


def restore_run(state: AppState, run: Run) -> None:
    def start_restore(experiment: Experiment) -> None:
        state.run_in_background(f"Restoring run {run.id}", partial(prepare_files, experiment), finish_restore)

    def prepare_files(experiment: Experiment) -> Callable[[], object]:
        """Return the callback that updates the draft on the app's thread."""
        if experiment.path == state.draft.path and is_unchanged_on_disk(experiment):
            config = set_dotted_keys(experiment.session.to_raw_config(), get_holdout_settings(experiment))
            return partial(state.apply_edit, partial(state.draft.replace_config, config))
        # The run is of another session, or its data files have changed, so its snapshot is written to disk.
        path = get_restored_path(run)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            restore_session(experiment, path)
        return partial(switch_session, state, path, run.id)

    def finish_restore(update_draft: Callable[[], object]) -> None:
        state.show_screen("compose")
        update_draft()

    state.store_worker.submit_job(lambda store: load_experiment(store, run), start_restore)
