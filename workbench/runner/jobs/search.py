"""The prompt search that precedes a run's evaluation. It never evaluates the held-out queries, which the run uses."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.config.arms import Arm, create_arm
from workbench.config.dotted_keys import RawConfig
from workbench.config.method_specs import CALIBRATIONS
from workbench.errors import InputError, WorkbenchError
from workbench.experiment import search_split
from workbench.experiment.experiment import Experiment
from workbench.experiment.method_checks import find_method_errors
from workbench.methods.prompt_search import SuccessiveHalving, get_required_changes, iter_mutations
from workbench.methods.solver import ArmSolver
from workbench.runner.execution.arm_setup import Embedder, prepare_arms
from workbench.runner.execution.broker import Broker
from workbench.runner.execution.coroutines import StepGenerator
from workbench.runner.execution.query_evaluation import QueryEvaluation
from workbench.runner.jobs.batch_calibration import BatchCalibrator
from workbench.stats.comparison import ArmScore
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.store import runs, searches
from workbench.store.records.activity import Activity, Phase
from workbench.store.records.notice import Notice, NoticeKind
from workbench.store.records.prediction import Prediction
from workbench.store.records.progress import RunProgress, SearchRecord
from workbench.store.records.run import Run

ENCODER_UNAVAILABLE_NOTICE = Notice(
    NoticeKind.SEARCH, "Search: the sentence encoder could not be had, so nothing was tried with it."
)


@dataclass(eq=False)
class Candidate:
    """A layout combined with a calibration."""

    arm_index: int
    overrides: RawConfig
    solver: ArmSolver
    evaluated_query_count: int = 0
    predictions_by_query: dict[int, Prediction] = field(default_factory=dict)
    scores_by_query_count: dict[int, float] = field(default_factory=dict)


class SearchJob:
    def __init__(self, broker: Broker, experiment: Experiment, run: Run, progress: RunProgress) -> None:
        self.broker = broker
        self.store = broker.store
        self.experiment = experiment
        self.run_id = run.id
        self.progress = progress
        self.budget_seconds = run.options.search_seconds or 0
        self._original_arm = experiment.arms[0]
        self._held_out_indices, self._query_indices = search_split.split_queries(experiment)
        self._embedder = Embedder(self.store, broker.model_manager, experiment.path.parent)
        self._halving = SuccessiveHalving(self._evaluate_layouts, self._score_layout, self._get_budget_fraction_used)
        self._candidates_by_hash: dict[str, Candidate] = {}
        self._candidates_by_layout: dict[str, list[Candidate]] = {}
        self._final_candidates: list[Candidate] = []
        self._max_query_count = 0
        self._start_time = time.perf_counter()

    @property
    def elapsed_seconds(self) -> float:
        """Loading the model does not count against the budget."""
        return time.perf_counter() - self._start_time - self.broker.usage.load_seconds

    @property
    def activity(self) -> Activity:
        seconds_left = max(0, self.budget_seconds - self.elapsed_seconds)
        candidate_count = len(self._candidates_by_hash)
        detail = f"{candidate_count} prompts tried on up to {self._max_query_count} queries, {seconds_left:.0f} s left"
        return Activity(Phase.SEARCHING, "Searching", detail)

    def iter_steps(self) -> StepGenerator[None]:
        session = self.experiment.session
        original_layout = {key: value for key, value in session.arms[0].items() if key != "name"}
        default_layout = get_required_changes(session, len(self.experiment.get_demo_pool(session).rows))
        mutations = iter_mutations(session, can_resample_demos=session.demos.pinned is None)
        layouts = yield from self._halving.search_layouts(
            original_layout, default_layout, mutations, len(self._query_indices)
        )
        self._final_candidates = [candidate for layout in layouts for candidate in self._get_candidates(layout)]

    def record_best_candidate(self) -> None:
        """Add the best candidate to the run as its second arm, and record the queries that the search used."""
        experiment = search_split.add_best_candidate_arm(self.experiment, self._select_best_candidate().overrides)
        query_count = self._halving.query_count
        held_out_keys = [search_split.compute_search_keys(experiment, index) for index in self._held_out_indices]
        used_keys = [search_split.compute_search_keys(experiment, index) for index in self._query_indices[:query_count]]
        with self.store.write_transaction():
            stale_count, stale_run_ids = searches.find_earlier_uses(self.store, held_out_keys)
            self.progress.search = SearchRecord(
                candidate_count=len(self._candidates_by_hash),
                query_count=query_count,
                elapsed_seconds=self.elapsed_seconds,
                stale_query_count=stale_count,
                stale_run_ids=stale_run_ids,
            )
            searches.record_used_queries(self.store, self.run_id, (key for key, _ in (*held_out_keys, *used_keys)))
            runs.add_arm(self.store, self.run_id, experiment, self.progress)

    def _select_best_candidate(self) -> Candidate:
        """If the user's prompt is the only one of `_final_candidates`, select the best eliminated candidate."""
        original_candidate = self._candidates_by_hash.get(self._original_arm.config_hash)
        alternative_candidates = [
            candidate for candidate in self._final_candidates if candidate is not original_candidate
        ]
        if not alternative_candidates:
            alternative_candidates = [
                candidate for candidate in self._candidates_by_hash.values() if candidate is not original_candidate
            ]
        if not alternative_candidates:
            raise InputError("The search has no candidate settings for this prompt.")
        return max(
            alternative_candidates,
            key=lambda candidate: self._score_candidate(candidate, candidate.evaluated_query_count),
        )

    def _get_budget_fraction_used(self) -> float:
        return self.elapsed_seconds / (self.budget_seconds or 1)

    def _get_candidates(self, layout: RawConfig) -> list[Candidate]:
        return self._candidates_by_layout[repr(layout)]

    def _evaluate_layouts(self, layouts: Sequence[RawConfig], query_count: int) -> StepGenerator[None]:
        """Evaluate the candidates of `layouts` on the first `query_count` queries, skipping evaluated queries."""
        self._max_query_count = max(self._max_query_count, query_count)
        for layout in layouts:
            if repr(layout) not in self._candidates_by_layout:
                self._candidates_by_layout[repr(layout)] = yield from self._create_candidates(layout)
        candidates = {
            candidate.arm_index: candidate for layout in layouts for candidate in self._get_candidates(layout)
        }
        batches = [
            [
                QueryEvaluation(candidate.solver, self.broker.model_handle, candidate.arm_index, query_index)
                for candidate in candidates.values()
                if column >= candidate.evaluated_query_count
            ]
            for column, query_index in enumerate(self._query_indices[:query_count])
        ]
        yield from self.broker.run_batches(batches)
        with self.store.write_transaction():
            for prediction in self.broker.flush_results():
                candidates[prediction.outcome.arm_index].predictions_by_query[prediction.outcome.query_index] = (
                    prediction
                )
        for candidate in candidates.values():
            candidate.evaluated_query_count = max(candidate.evaluated_query_count, query_count)

    def _create_candidates(self, layout: RawConfig) -> StepGenerator[list[Candidate]]:
        variants = self._list_calibration_variants(layout)
        try:
            for overrides, arm in variants:
                if arm.config_hash not in self._candidates_by_hash:
                    yield from self._add_candidate(overrides, arm)
        except WorkbenchError:
            # A failure is tolerated only if this layout introduces the encoder, which may be unavailable.
            _, first_arm = variants[0]
            if not first_arm.settings.uses_encoder or self._original_arm.settings.uses_encoder:
                raise
            self.progress.notice_records.append(ENCODER_UNAVAILABLE_NOTICE)
            return []
        return [self._candidates_by_hash[arm.config_hash] for _, arm in variants]

    def _list_calibration_variants(self, layout: RawConfig) -> list[tuple[RawConfig, Arm]]:
        """Combine `layout` with each searched calibration that the task and the model support."""
        variants = []
        for name, spec in CALIBRATIONS.items():
            if not spec.is_searched or (spec.needs_likelihood and self.broker.model_handle.is_chat_only):
                continue
            overrides = {key: value for key, value in (layout | {"calibration": name}).items() if value is not None}
            arm = create_arm(self.experiment.session, "", overrides)
            if not any(find_method_errors(self.experiment, arm.settings)):
                variants.append((overrides, arm))
        return variants

    def _add_candidate(self, overrides: RawConfig, arm: Arm) -> StepGenerator[None]:
        (solver,) = yield from prepare_arms(
            self.broker, self._embedder, self.experiment, [arm.settings], self._query_indices
        )
        self._candidates_by_hash[arm.config_hash] = Candidate(len(self._candidates_by_hash), overrides, solver)

    def _score_layout(self, layout: RawConfig, query_count: int) -> float:
        scores = (self._score_candidate(candidate, query_count) for candidate in self._get_candidates(layout))
        return max(scores, default=-1)

    def _score_candidate(self, candidate: Candidate, query_count: int) -> float:
        if query_count not in candidate.scores_by_query_count:
            candidate.scores_by_query_count[query_count] = self._compute_score(candidate, query_count)
        return candidate.scores_by_query_count[query_count]

    def _compute_score(self, candidate: Candidate, query_count: int) -> float:
        """A query that is too long scores 0. Otherwise a long prompt could rank first on short queries alone."""
        query_indices = self._query_indices[:query_count]
        raw_predictions = [candidate.predictions_by_query[query_index] for query_index in query_indices]
        calibrator = BatchCalibrator({candidate.arm_index: candidate.solver})
        matrix = OutcomeMatrix(len(self._candidates_by_hash), query_indices)
        matrix.add_outcomes(prediction.outcome for prediction in calibrator.calibrate_provisionally(raw_predictions))
        matrix.completed_query_count = query_count
        arm_score = ArmScore(matrix, self.experiment.metric, candidate.arm_index)
        return (arm_score.score or 0) * arm_score.answered_count / query_count
