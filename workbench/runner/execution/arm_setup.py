"""Setting up arms before their first query: building solvers, embedding texts, probing the model and calibrating."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

import numpy as np

from workbench.config.schema import Settings
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.inference.registry import resolve_encoder_spec
from workbench.inference.requests import Embeddings, ModelOutput
from workbench.methods.protocol import Purpose
from workbench.methods.solver import ArmSolver
from workbench.runner.execution.broker import Broker
from workbench.runner.execution.coroutines import StepGenerator, StepStatus
from workbench.runner.execution.method_call import MethodCall
from workbench.runner.execution.model_manager import ModelHandle, ModelManager
from workbench.store import response_cache
from workbench.store.database import Store
from workbench.store.records.activity import Activity, Phase

EMBEDDING_BATCH_SIZE = 64
TITLES_BY_PURPOSE: dict[str, str] = {
    Purpose.SELECTION: "Choosing demos",
    Purpose.ORDER: "Trying orders",
    Purpose.CALIBRATION: "Calibrating",
}


class Embedder:
    def __init__(
        self, store: Store, model_manager: ModelManager, session_directory: Path, *, use_cache: bool = True
    ) -> None:
        self.store = store
        self.model_manager = model_manager
        self.session_directory = session_directory
        self.use_cache = use_cache
        self.encoder_identities: dict[str, str] = {}
        """The `weights_id` of each encoder that was used, by encoder name."""
        self._embeddings_by_weights: dict[str, dict[str, Embeddings]] = {}

    def embed_for_solver(self, solver: ArmSolver, query_indices: Sequence[int]) -> StepGenerator[None]:
        method = solver.embed_texts(query_indices)
        with suppress(StopIteration):
            texts = next(method)
            while True:
                embeddings = yield from self.get_embeddings(solver.settings.encoder, texts)
                texts = method.send(embeddings)

    def get_embeddings(self, encoder_name: str, texts: Sequence[str]) -> StepGenerator[Embeddings]:
        encoder_spec = resolve_encoder_spec(encoder_name, self.session_directory, self.model_manager.device)
        encoder = yield from self.model_manager.open_encoder(encoder_spec)
        if not encoder.is_verified:
            yield from self.model_manager.load_encoder(encoder)
        self.encoder_identities[encoder_name] = encoder.weights_id
        embeddings = self._embeddings_by_weights.setdefault(encoder.weights_id, {})
        # Sorting by length minimizes the padding in each batch.
        new_texts = sorted(set(texts) - embeddings.keys(), key=lambda text: (len(text), text))
        for batch_index, batch in enumerate(batched(new_texts, EMBEDDING_BATCH_SIZE, strict=False)):
            if self.use_cache:
                embeddings |= response_cache.get_embeddings(self.store, encoder.weights_id, batch)
            if missing_texts := [text for text in batch if text not in embeddings]:
                yield from self.model_manager.load_encoder(encoder)
                detail = f"{batch_index * EMBEDDING_BATCH_SIZE:,} of {len(new_texts):,} texts"
                yield StepStatus(Activity(Phase.EMBEDDING, "Embedding", detail))
                new_embeddings = dict(zip(missing_texts, encoder.embed_texts(missing_texts), strict=True))
                response_cache.put_embeddings(self.store, encoder_name, encoder.weights_id, new_embeddings)
                embeddings |= new_embeddings
        return np.stack([embeddings[text] for text in texts])


class PreparationCall(MethodCall[None]):
    def __init__(self, solver: ArmSolver, model_handle: ModelHandle, query_indices: Sequence[int]) -> None:
        super().__init__(solver.run_preparation(query_indices), model_handle, solver.token_counter.context_length)
        self.prompt_token_count = 0

    @property
    def pending_purpose(self) -> str:
        return self.pending_requests[0].request.purpose

    def _handle_overflow(self, overflow_length: int) -> None:
        if self.pending_purpose == Purpose.CALIBRATION:
            return  # each query repeats the calibration, and is then marked as too long
        raise InputError(
            f"{TITLES_BY_PURPOSE[self.pending_purpose]} requires prompts of {overflow_length:,} tokens, "
            f"and the limit is {self.context_length:,}. Try fewer shots, or shorter demos."
        )

    def _record_outputs(self, outputs: Sequence[ModelOutput]) -> None:
        self.prompt_token_count += sum(len(prompt.token_ids) for _, prompt in self.pending_requests)


def prepare_arms(
    broker: Broker,
    embedder: Embedder,
    experiment: Experiment,
    arm_settings: Sequence[Settings],
    query_indices: Sequence[int],
    *,
    defer_calibration: bool = False,
) -> StepGenerator[list[ArmSolver]]:
    """Return a solver for each of `arm_settings`, ready for a `QueryEvaluation` of any of `query_indices`.

    With `defer_calibration`, a solver that does not probe the model is not prepared: it calibrates after its query.
    A run calls `build_solvers` and `prepare_solvers` separately, to call `run_preflight` between them.
    """
    arms = [(settings, broker.model_handle) for settings in arm_settings]
    solvers = yield from build_solvers(embedder, experiment, arms, query_indices)
    solvers_to_prepare = [solver for solver in solvers if solver.settings.probes_model or not defer_calibration]
    yield from prepare_solvers(broker, solvers_to_prepare, query_indices)
    return solvers


def build_solvers(
    embedder: Embedder,
    experiment: Experiment,
    arms: Iterable[tuple[Settings, ModelHandle]],
    query_indices: Sequence[int],
) -> StepGenerator[list[ArmSolver]]:
    """The part of `prepare_arms` that does not need the model's weights."""
    solvers = [model_handle.create_solver(experiment, settings) for settings, model_handle in arms]
    for solver in solvers:
        yield from embedder.embed_for_solver(solver, query_indices)
    return solvers


def prepare_solvers(broker: Broker, solvers: Sequence[ArmSolver], query_indices: Sequence[int]) -> StepGenerator[int]:
    """Prepare all solvers concurrently, so identical requests are shared. Return the number of prompt tokens."""
    calls = [PreparationCall(solver, broker.model_handle, query_indices) for solver in solvers]
    for status in broker.run_batches([call] for call in calls if call.is_pending):
        yield status.apply_default_activity(_describe_preparation(calls, broker.pending_request_count))
    return sum(call.prompt_token_count for call in calls)


def _describe_preparation(calls: Sequence[PreparationCall], pending_request_count: int) -> Activity | None:
    pending_call = next((call for call in calls if call.is_pending), None)
    if not pending_call or not pending_request_count:
        return None
    title = TITLES_BY_PURPOSE[pending_call.pending_purpose]
    return Activity(Phase.PREPARING, title, f"{pending_request_count:,} calls to go in this round")
