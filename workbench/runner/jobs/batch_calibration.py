"""Batch calibration: the bias is the mean score over a run's queries. A running mean is used until the run ends."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from workbench.methods.labels.batch import BatchBias
from workbench.methods.solver import ArmSolver
from workbench.runner.execution.query_evaluation import select_displayed_gold
from workbench.store import predictions
from workbench.store.database import Store
from workbench.store.records.prediction import Prediction


class BatchCalibrator:
    def __init__(self, solvers_by_arm: Mapping[int, ArmSolver]) -> None:
        self._solvers_by_arm = {
            arm_index: solver
            for arm_index, solver in solvers_by_arm.items()
            if solver.settings.calibration_spec.uses_all_queries
        }
        self._biases_by_arm: dict[int, BatchBias] = defaultdict(BatchBias)

    def calibrate_provisionally(self, new_predictions: Sequence[Prediction]) -> list[Prediction]:
        self._update_biases(new_predictions)
        return [self.apply_bias(prediction) for prediction in new_predictions]

    def finalize_run(self, store: Store, run_id: int) -> None:
        """Grade the stored predictions again with the final bias. The writes span several transactions."""
        self._biases_by_arm.clear()
        for arm_index in self._solvers_by_arm:
            self._update_biases(predictions.iter_arm_predictions(store, run_id, arm_index))
            calibrated_predictions = map(self.apply_bias, predictions.iter_arm_predictions(store, run_id, arm_index))
            store.write_in_batches(predictions.put_predictions_stepwise(store, run_id, calibrated_predictions))

    def apply_bias(self, prediction: Prediction) -> Prediction:
        if not self._is_applicable(prediction):
            return prediction
        outcome = prediction.outcome
        *earlier_calls, last_call = prediction.calls
        bias = self._biases_by_arm[outcome.arm_index].get_bias(last_call.uncalibrated_scores)
        calibrated_call = replace(last_call, bias=bias)
        solver = self._solvers_by_arm[outcome.arm_index]
        grader = solver.create_grader(solver.get_query(outcome.query_index))
        grade = grader.grade_logprobs(calibrated_call.calibrated_scores)
        calibrated_outcome = replace(
            outcome,
            prediction=grade.prediction,
            gold=select_displayed_gold(grade, grader.gold),
            score=grade.score,
            measures=outcome.measures | grade.measures,
        )
        return Prediction(calibrated_outcome, (*earlier_calls, calibrated_call))

    def _update_biases(self, new_predictions: Iterable[Prediction]) -> None:
        for prediction in filter(self._is_applicable, new_predictions):
            self._biases_by_arm[prediction.outcome.arm_index].add_scores(prediction.calls[-1].uncalibrated_scores)

    def _is_applicable(self, prediction: Prediction) -> bool:
        return prediction.outcome.arm_index in self._solvers_by_arm and bool(prediction.calls[-1].logprobs)
