"""A blocking driver for commands that use a model in their own process. It shares the runner's cache."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

from workbench.config.schema import Settings
from workbench.experiment.experiment import Experiment
from workbench.inference.model import ModelSpec
from workbench.inference.registry import resolve_model_spec
from workbench.runner.execution.arm_setup import Embedder, prepare_arms
from workbench.runner.execution.broker import Broker
from workbench.runner.execution.coroutines import StepGenerator, StepStatus, run_to_completion
from workbench.runner.execution.model_call import ModelCall
from workbench.runner.execution.model_manager import ModelHandle, ModelManager
from workbench.runner.execution.query_evaluation import QueryEvaluation
from workbench.store.database import Store
from workbench.store.records.activity import Activity, Phase

POLL_SECONDS = 0.02


class InProcessRunner:
    def __init__(self, store_path: Path | None, device: str, on_activity: Callable[[Activity], object]) -> None:
        self.store_path = store_path
        self.model_manager = ModelManager(device)
        self.on_activity = on_activity

    @cached_property
    def store(self) -> Store:
        return Store(self.store_path)

    def report_progress(self, title: str, detail: str = "") -> None:
        self.on_activity(Activity(Phase.OTHER, title, detail))

    def run_to_completion[T](self, steps: StepGenerator[T]) -> T:
        return run_to_completion(steps, self._handle_status)

    def open_model(self, model_spec: ModelSpec) -> ModelHandle:
        return self.run_to_completion(self.model_manager.open_model(model_spec))

    def evaluate_prompt(self, experiment: Experiment, settings: Settings, query_index: int) -> QueryEvaluation:
        """Advance one query's evaluation until its prompt is known. The store is opened only if necessary."""
        directory = experiment.path.parent
        model_handle = self.open_model(resolve_model_spec(settings, directory, self.model_manager.device))
        solver = model_handle.create_solver(experiment, settings)
        prompt_depends_on_outputs = settings.order_spec.scores_candidate_lists
        if not solver.needs_preparation and not prompt_depends_on_outputs:
            return QueryEvaluation(solver, model_handle, 0, query_index)
        broker = Broker(self.store, self.model_manager, model_handle)
        embedder = Embedder(self.store, self.model_manager, directory)
        (solver,) = self.run_to_completion(
            prepare_arms(broker, embedder, experiment, [settings], [query_index], defer_calibration=True)
        )
        evaluation = QueryEvaluation(solver, model_handle, 0, query_index)
        if prompt_depends_on_outputs and not evaluation.get_overflow_length():
            self.run_to_completion(broker.run_batches([[evaluation]]))
        broker.save_results()
        return evaluation

    def execute_calls[T](
        self, model_handle: ModelHandle, calls: Iterable[ModelCall[T]], on_result: Callable[[], object] = lambda: None
    ) -> list[T | None]:
        """Return the results in the order of `calls`, with None for a call that exceeds the context length."""
        started_calls: deque[ModelCall[T]] = deque()
        results: list[T | None] = []

        def iter_batches() -> Iterator[list[ModelCall[T]]]:
            for call in calls:
                started_calls.append(call)
                yield [call] if call.is_pending else []

        with closing(Broker(self.store, self.model_manager, model_handle)) as broker:
            for status in broker.run_batches(iter_batches()):
                broker.save_results()
                while started_calls and not started_calls[0].is_pending:
                    results.append(started_calls.popleft().result)
                    on_result()
                self._handle_status(status)
        return results

    def _handle_status(self, status: StepStatus) -> None:
        if status.activity:
            self.on_activity(status.activity)
        if status.is_blocked:
            time.sleep(POLL_SECONDS)
