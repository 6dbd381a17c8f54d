"""Answering the query that an app displays, in every demo position, with priority over runs."""

from collections.abc import Sequence
from contextlib import closing

from workbench.config.arms import Arm, create_position_arms
from workbench.config.schema import Session
from workbench.inference.registry import resolve_model_spec
from workbench.runner.execution.arm_setup import Embedder, prepare_arms
from workbench.runner.execution.broker import Broker
from workbench.runner.execution.coroutines import RUNNABLE, StepGenerator
from workbench.runner.execution.model_manager import ModelManager
from workbench.runner.execution.query_evaluation import QueryEvaluation
from workbench.runner.jobs import preflight
from workbench.store import previews
from workbench.store.database import Store
from workbench.store.records.activity import Activity, Phase

ANSWERING = Activity(Phase.ANSWERING, "Answering")
UNCALIBRATED_NOTICE = "Batch calibration needs a run's queries, so this answer is not calibrated."


class PreviewJob:
    def __init__(self, store: Store, model_manager: ModelManager, key: previews.PreviewKey) -> None:
        self.store = store
        self.model_manager = model_manager
        self.key = key
        self.preview = previews.Preview()

    def iter_steps(self) -> StepGenerator[None]:
        for status in self._execute_request():
            activity = status.activity or ANSWERING
            if activity != self.preview.activity:
                self._save_preview(activity)
            yield status
        self.finish_job()

    def finish_job(self, error: str | None = None) -> None:
        self.preview.error = error
        self._save_preview(activity=None)

    def _execute_request(self) -> StepGenerator[None]:
        request = previews.load_request(self.store, self.key)
        if not request:
            return
        experiment, query_index = request
        session = experiment.session
        model_spec = resolve_model_spec(session, experiment.path.parent, self.model_manager.device)
        model_handle = yield from self.model_manager.open_model(model_spec)
        self.preview.model_identity = model_handle.model.identity
        self.preview.context_length = model_handle.create_token_counter(session).context_length
        arms = _list_preview_arms(session)
        embedder = Embedder(self.store, self.model_manager, experiment.path.parent)
        with closing(Broker(self.store, self.model_manager, model_handle, is_high_priority=True)) as broker:
            arm_settings = [arm.settings for arm in arms]
            solvers = yield from broker.save_after_each_step(
                prepare_arms(broker, embedder, experiment, arm_settings, [query_index], defer_calibration=True)
            )
            evaluations = [
                QueryEvaluation(solver, model_handle, arm_index, query_index)
                for arm_index, solver in enumerate(solvers)
            ]
            self.preview.notices = preflight.list_prompt_notices(evaluations[0])
            if session.calibration_spec.uses_all_queries:
                self.preview.notices.append(UNCALIBRATED_NOTICE)
            yield from self._evaluate_arms(broker, arms, evaluations)

    def _evaluate_arms(
        self, broker: Broker, arms: Sequence[Arm], evaluations: Sequence[QueryEvaluation]
    ) -> StepGenerator[None]:
        # The first prompt is published before the others are tokenized, which is slow with a long document.
        self.preview.predictions_by_position = {arms[0].name: evaluations[0].build_unanswered_prediction("pending")}
        self._save_preview(ANSWERING)
        broker.submit_calls(evaluations)
        self._save_predictions(broker, arms, evaluations)
        while broker.pending_request_count:
            yield from broker.run_step()
            if broker.has_unflushed_results:
                self._save_predictions(broker, arms, evaluations)
            yield RUNNABLE

    def _save_predictions(self, broker: Broker, arms: Sequence[Arm], evaluations: Sequence[QueryEvaluation]) -> None:
        with self.store.write_transaction():
            for prediction in broker.flush_results():
                self.preview.predictions_by_position[arms[prediction.outcome.arm_index].name] = prediction
            for arm, evaluation in zip(arms, evaluations, strict=True):
                if not evaluation.prediction:
                    self.preview.predictions_by_position[arm.name] = evaluation.build_unanswered_prediction("pending")
            self._save_preview(ANSWERING)

    def _save_preview(self, activity: Activity | None) -> None:
        self.preview.activity = activity
        previews.update_preview(self.store, self.key, self.preview)


def _list_preview_arms(session: Session) -> list[Arm]:
    """`session.position` is the first arm. With `probes_model`, which takes hundreds of calls, it is the only arm."""
    arms = sorted(create_position_arms(session), key=lambda arm: arm.name != session.position)
    return arms[:1] if session.probes_model else arms
