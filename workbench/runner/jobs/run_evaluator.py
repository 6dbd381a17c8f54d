"""Evaluating all arms of a run, query by query, so that a partial run can already be compared."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Literal

from workbench.experiment.query_keys import RepeatIndex
from workbench.inference.model import ModelSpec
from workbench.inference.registry import resolve_model_spec
from workbench.methods.solver import ArmSolver
from workbench.runner.execution.arm_setup import Embedder, build_solvers, prepare_solvers
from workbench.runner.execution.broker import Broker, ModelUsage
from workbench.runner.execution.coroutines import StepGenerator
from workbench.runner.execution.model_manager import ModelHandle, ModelManager
from workbench.runner.execution.query_evaluation import QueryEvaluation
from workbench.runner.jobs import preflight, provenance
from workbench.runner.jobs.batch_calibration import BatchCalibrator
from workbench.runner.jobs.eta import EtaEstimator
from workbench.runner.jobs.noise_check import measure_noise, select_noise_sample
from workbench.stats.early_stopping import is_decided
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.stats.summary import Summary
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.records.notice import Notice, NoticeKind
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import Run


class RunEvaluator:
    def __init__(
        self,
        store: Store,
        model_manager: ModelManager,
        run: Run,
        progress: RunProgress,
        save_progress: Callable[[], None],
    ) -> None:
        """`progress` is updated in place. `save_progress` stores it, after calling `store_new_predictions`."""
        self.store = store
        self.model_manager = model_manager
        self.run = run
        self.progress = progress
        self._save_progress = save_progress
        self._experiment = runs.load_experiment(store, run)
        self._query_indices = self._experiment.query_order[: run.query_count]
        self._outcome_matrix = OutcomeMatrix(
            run.arm_count, self._query_indices, RepeatIndex(self._experiment).compute_key
        )
        self._solvers: list[ArmSolver] = []
        self._calibrator = BatchCalibrator({})
        self._eta_estimator = EtaEstimator()
        self._broker: Broker | None = None  # set while a model's predictions are being computed

    @property
    def is_complete(self) -> bool:
        return self._outcome_matrix.completed_query_count == self.run.query_count

    def iter_steps(self) -> StepGenerator[None]:
        self._load_stored_outcomes()
        arm_indices_by_model = yield from self._set_up_arms()
        # One model at a time, so that each is loaded once.
        for model_handle, arm_indices in arm_indices_by_model:
            self.model_manager.reserve_model(model_handle)
            yield from self._evaluate_arms(model_handle, arm_indices)
            if model_handle.model.identity.dtype != "float32":
                yield from self._check_noise(model_handle, arm_indices)

    def store_new_predictions(self, *, should_update_eta: bool) -> None:
        """Must be called in the transaction that stores `progress`, so that its counts match the predictions."""
        if not self._broker:
            return
        new_predictions = self._calibrator.calibrate_provisionally(self._broker.flush_results())
        predictions.put_predictions(self.store, self.run.id, new_predictions)
        self._outcome_matrix.add_outcomes(prediction.outcome for prediction in new_predictions)
        self.progress.prediction_count += len(new_predictions)
        for prediction in new_predictions:
            self.progress.token_counts["prompt"] += sum(len(call.prompt_ids) for call in prediction.calls)
        usage = self._broker.collect_usage()
        add_usage(self.progress, usage, "evaluated")
        if should_update_eta and usage.evaluated_tokens and self.progress.prediction_count >= self.run.arm_count:
            self.progress.seconds_left = self._eta_estimator.estimate_seconds_left(
                self.progress.prediction_count, self.run.arm_count * len(self._query_indices)
            )

    def check_early_stopping(self) -> None:
        if self._broker and self.run.options.until_decided and not self.progress.is_decided:
            self.progress.is_decided = is_decided(Summary(self._experiment, self._outcome_matrix, is_final=False))

    def finalize_calibration(self) -> None:
        self._calibrator.finalize_run(self.store, self.run.id)

    def reset_eta(self) -> None:
        self._eta_estimator = EtaEstimator()

    def _load_stored_outcomes(self) -> None:
        stored_outcomes, _ = predictions.read_outcomes(self.store, self.run.id)
        # Refused queries are requested again.
        final_outcomes = [outcome for outcome in stored_outcomes if outcome.state != "refused"]
        self._outcome_matrix.add_outcomes(final_outcomes)
        self.progress.prediction_count = len(final_outcomes)
        # The prompt tokens are recounted, since `_evaluate_arms` adds `preparation_tokens` in every invocation.
        self.progress.token_counts["prompt"] = predictions.count_prompt_tokens(self.store, self.run.id)

    def _set_up_arms(self) -> StepGenerator[list[tuple[ModelHandle, list[int]]]]:
        """Open and record the models, build the solvers and run the preflight. Return each model's arm indices."""
        arms = self._experiment.arms
        directory = self._experiment.path.parent
        arm_specs = [resolve_model_spec(arm.settings, directory, self.model_manager.device) for arm in arms]
        handles_by_spec = yield from self._open_models(arm_specs)
        notices = provenance.record_models(self.store, self.progress, handles_by_spec)
        arm_handles = [handles_by_spec[model_spec] for model_spec in arm_specs]

        embedder = Embedder(self.store, self.model_manager, directory, use_cache=self.run.options.use_cache)
        settings_and_handles = zip([arm.settings for arm in arms], arm_handles, strict=True)
        self._solvers = yield from build_solvers(embedder, self._experiment, settings_and_handles, self._query_indices)
        self._calibrator = BatchCalibrator(dict(enumerate(self._solvers)))
        provenance.record_encoders(self.progress, embedder.encoder_identities)

        preflight_arms = list(zip(arms, self._solvers, arm_handles, strict=True))
        preflight_texts = yield from preflight.run_preflight(preflight_arms, self._query_indices)
        notices += [Notice(NoticeKind.PREFLIGHT, text) for text in preflight_texts]
        self.progress.notice_records = list(dict.fromkeys(notices))
        self._save_progress()
        return [
            (model_handle, [index for index, arm_handle in enumerate(arm_handles) if arm_handle is model_handle])
            for model_handle in handles_by_spec.values()
        ]

    def _open_models(self, model_specs: Sequence[ModelSpec]) -> StepGenerator[dict[ModelSpec, ModelHandle]]:
        start_time = time.perf_counter()
        handles_by_spec = {}
        for model_spec in dict.fromkeys(model_specs):
            pinned_spec = provenance.pin_revision(model_spec, self.progress)
            handles_by_spec[model_spec] = yield from self.model_manager.open_model(pinned_spec, is_for_run=True)
        self.progress.elapsed_seconds["load"] += time.perf_counter() - start_time
        return handles_by_spec

    def _evaluate_arms(self, model_handle: ModelHandle, arm_indices: Sequence[int]) -> StepGenerator[None]:
        self._broker = self._create_broker(model_handle)
        with closing(self._broker):
            try:
                solvers = [self._solvers[arm_index] for arm_index in arm_indices]
                preparation_tokens = yield from prepare_solvers(self._broker, solvers, self._query_indices)
                self.progress.token_counts["prompt"] += preparation_tokens
                for arm_index in arm_indices:
                    provenance.check_demos(self.store, self.run.id, arm_index, self._solvers[arm_index])
                for status in self._broker.run_batches(self._iter_batches(model_handle, arm_indices)):
                    yield status
                    if self.progress.is_decided:
                        break
            finally:
                self._save_progress()
        self._broker = None

    def _iter_batches(self, model_handle: ModelHandle, arm_indices: Sequence[int]) -> Iterator[list[QueryEvaluation]]:
        """Yield, for each query, the evaluations of the arms that have no prediction for it yet."""

        def create_evaluation(arm_index: int, column: int) -> QueryEvaluation:
            return QueryEvaluation(self._solvers[arm_index], model_handle, arm_index, self._query_indices[column])

        previous_evaluations: dict[int, QueryEvaluation] = {}
        for column in range(len(self._query_indices)):
            evaluations = {
                arm_index: create_evaluation(arm_index, column)
                for arm_index in arm_indices
                if not self._outcome_matrix.is_finished[arm_index, column]
            }
            if column > 0:
                for arm_index, evaluation in evaluations.items():
                    # After a resume, the previous query's prompt has not been built in this process.
                    previous_evaluation = previous_evaluations.get(arm_index) or create_evaluation(
                        arm_index, column - 1
                    )
                    evaluation.measure_prefix_reuse(previous_evaluation)
            previous_evaluations = evaluations
            yield list(evaluations.values())

    def _check_noise(self, model_handle: ModelHandle, arm_indices: Sequence[int]) -> StepGenerator[None]:
        sample = [
            (arm_index, self._query_indices[column])
            for arm_index, column in select_noise_sample(self._outcome_matrix, arm_indices)
        ]
        batches = (
            [QueryEvaluation(self._solvers[arm_index], model_handle, arm_index, query_index, disable_prefix_cache=True)]
            for arm_index, query_index in sample
        )
        self.progress.seconds_left = None
        with closing(self._create_broker(model_handle)) as broker:
            yield from broker.run_batches(batches)
            with self.store.write_transaction():
                recomputed_predictions = broker.flush_results()
        stored_predictions = [
            predictions.get_prediction(
                self.store, self.run.id, prediction.outcome.arm_index, prediction.outcome.query_index
            )
            for prediction in recomputed_predictions
        ]
        # The stored and the recomputed predictions use the same bias, so that they differ only by rounding.
        self.progress.noise = measure_noise(
            [self._calibrator.apply_bias(prediction) for prediction in stored_predictions],
            [self._calibrator.apply_bias(prediction) for prediction in recomputed_predictions],
            self.progress.noise,
        )
        add_usage(self.progress, broker.collect_usage(), "check")

    def _create_broker(self, model_handle: ModelHandle) -> Broker:
        return Broker(self.store, self.model_manager, model_handle, use_cache=self.run.options.use_cache)


def add_usage(progress: RunProgress, usage: ModelUsage, token_key: Literal["evaluated", "check"]) -> None:
    progress.token_counts[token_key] += usage.evaluated_tokens
    progress.elapsed_seconds["model"] += usage.model_seconds
    progress.elapsed_seconds["load"] += usage.load_seconds
