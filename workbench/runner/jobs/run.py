"""The life cycle of a run: an optional prompt search, the evaluation, periodic saves and the final status."""

import time
from contextlib import closing

from workbench.inference.registry import resolve_model_spec
from workbench.runner.execution.broker import Broker
from workbench.runner.execution.coroutines import StepGenerator
from workbench.runner.execution.model_manager import ModelManager
from workbench.runner.jobs.run_evaluator import RunEvaluator, add_usage
from workbench.runner.jobs.search import SearchJob
from workbench.store import runs
from workbench.store.database import Store
from workbench.store.records.activity import Activity
from workbench.store.records.run import Run, RunStatus

SAVE_INTERVAL_SECONDS = 0.25


class RunJob:
    def __init__(self, store: Store, model_manager: ModelManager, run: Run) -> None:
        self.store = store
        self.model_manager = model_manager
        self.run = run
        self.progress = run.progress
        self._evaluator: RunEvaluator | None = None  # created after the search, which adds an arm
        self._start_time = time.perf_counter()
        self._last_save_time = self._start_time
        self._previous_invocations_seconds = run.progress.elapsed_seconds["total"]

    def iter_steps(self) -> StepGenerator[None]:
        for status in self._execute_run():
            may_have_changed = not status.activity or status.activity != self.progress.activity
            if may_have_changed and time.perf_counter() - self._last_save_time > SAVE_INTERVAL_SECONDS:
                self.progress.activity = status.activity
                self._save_progress()
            yield status
        if self._evaluator and self._evaluator.is_complete:
            self.progress.is_decided = False
            self.finish_job("done")
        else:
            self.finish_job("stopped")

    def finish_job(self, status: RunStatus, error: str | None = None, exit_status: int = 0) -> None:
        self.progress.activity = None
        self.progress.seconds_left = None
        self.progress.error = error
        self.progress.exit_status = exit_status
        self.model_manager.release_reservation()
        if self._evaluator and self._is_still_assigned():
            self._evaluator.finalize_calibration()
        self._save_progress(status)

    def report_pause(self, activity: Activity) -> None:
        """Store `activity` as the reason for the pause, and reset the ETA, whose measured rate is no longer valid."""
        if self.progress.activity == activity:
            return
        self.progress.activity = activity
        self.progress.seconds_left = None
        self._save_progress()
        if self._evaluator:
            self._evaluator.reset_eta()

    def _execute_run(self) -> StepGenerator[None]:
        if self.run.options.search_seconds and not self.progress.search:
            yield from self._execute_search()
        self._evaluator = RunEvaluator(self.store, self.model_manager, self.run, self.progress, self._save_progress)
        yield from self._evaluator.iter_steps()

    def _execute_search(self) -> StepGenerator[None]:
        """Search for a better prompt, and add the best candidate to the run as its second arm."""
        experiment = runs.load_experiment(self.store, self.run)
        model_spec = resolve_model_spec(experiment.arms[0].settings, experiment.path.parent, self.model_manager.device)
        model_handle = yield from self.model_manager.open_model(model_spec, is_for_run=True)
        self.model_manager.reserve_model(model_handle)
        with closing(Broker(self.store, self.model_manager, model_handle)) as broker:
            search = SearchJob(broker, experiment, self.run, self.progress)
            try:
                for status in search.iter_steps():
                    yield status.apply_default_activity(search.activity)
            finally:
                add_usage(self.progress, broker.collect_usage(), "evaluated")
        search.record_best_candidate()
        self.run = runs.get_run(self.store, self.run.id)

    def _save_progress(self, status: RunStatus = "running") -> None:
        with self.store.write_transaction():
            if not self._is_still_assigned():
                return
            if self._evaluator:
                self._evaluator.store_new_predictions(should_update_eta=status == "running")
            elapsed_seconds = time.perf_counter() - self._start_time
            self.progress.elapsed_seconds["total"] = self._previous_invocations_seconds + elapsed_seconds
            runs.update_progress(self.store, self.run.id, self.progress, status)
        if self._evaluator:
            self._evaluator.check_early_stopping()
        self._last_save_time = time.perf_counter()

    def _is_still_assigned(self) -> bool:
        """False after a forced stop, or after this runner was presumed dead and the run was resumed elsewhere."""
        return runs.get_run(self.store, self.run.id).runner_id == self.run.runner_id
