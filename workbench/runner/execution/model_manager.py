"""The runner's models. Several can be open (tokenizer only), and one can have its weights loaded."""

import gc
import time
from dataclasses import dataclass
from functools import cached_property, partial

from workbench.config.schema import Settings
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.method_checks import adapt_to_chat_endpoint
from workbench.inference.encoder import Encoder
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.hf.hub_kernels import forbid_hub_kernels
from workbench.inference.model import Model, ModelIdentity, ModelSpec, ProgressCallback, Scheduler
from workbench.inference.registry import get_backend, get_backend_for_identity, open_model
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import TokenCounter
from workbench.prompt.renderer import Renderer
from workbench.runner.execution.coroutines import BackgroundTask, StepGenerator, StepStatus
from workbench.store.records.activity import Activity, Phase

MAX_OPEN_MODELS = 8
REMOTE_HANDLE_TTL_SECONDS = 60
WAITING_FOR_OTHER_MODEL = StepStatus(Activity(Phase.QUEUED, "Waiting for a run on another model"), is_blocked=True)


@dataclass(frozen=True)
class ModelHandle:
    model: Model
    renderer: Renderer
    spec: ModelSpec

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def is_chat_only(self) -> bool:
        return get_backend_for_identity(self.model.identity).is_chat_only

    @cached_property
    def remote_scheduler(self) -> Scheduler | None:
        return self.model.create_scheduler(self.renderer) if self.model.create_scheduler else None

    def create_solver(self, experiment: Experiment, settings: Settings) -> ArmSolver:
        if self.is_chat_only:
            settings = adapt_to_chat_endpoint(settings)
        elif settings.thinking and not self.renderer.supports_thinking:
            raise InputError(f"{self.name} has no chat template with a thinking mode. Unset 'thinking'.")
        return ArmSolver(experiment, settings, self.create_token_counter(settings))

    def create_token_counter(self, settings: Settings) -> TokenCounter:
        limits = [limit for limit in (settings.context, self.model.tokenizer.context_length) if limit]
        return TokenCounter(self.renderer.count_tokens, min(limits, default=None), not self.is_chat_only)


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    load_task: BackgroundTask[LocalScheduler]

    @property
    def is_unusable(self) -> bool:
        if not self.load_task.is_done:
            return False
        return self.load_task.has_failed or self.load_task.get_result().fatal_error is not None


@dataclass(frozen=True)
class LoadedEncoder:
    encoder: Encoder
    load_task: BackgroundTask[object]


class ModelManager:
    def __init__(self, device: str) -> None:
        forbid_hub_kernels()
        self.device = device
        self.loaded_model_description = ""
        self._open_tasks: dict[ModelSpec, BackgroundTask[ModelHandle]] = {}  # least recently used first
        self._loaded_model: LoadedModel | None = None
        self._open_encoder: Encoder | None = None
        self._loaded_encoder: LoadedEncoder | None = None
        self._reserved_identity: ModelIdentity | None = None

    def open_model(self, model_spec: ModelSpec, *, is_for_run: bool = False) -> StepGenerator[ModelHandle]:
        """A server's weights can change, so it is reopened for each run, and after `REMOTE_HANDLE_TTL_SECONDS`."""
        task = self._open_tasks.pop(model_spec, None)
        if task and get_backend(model_spec.name).is_remote:
            is_expired = time.monotonic() - task.start_time > REMOTE_HANDLE_TTL_SECONDS
            if is_for_run or is_expired:
                task = None
        if not task or task.has_failed:
            task = BackgroundTask(partial(_open_handle, model_spec))
        self._open_tasks[model_spec] = task
        if len(self._open_tasks) > MAX_OPEN_MODELS:
            del self._open_tasks[next(iter(self._open_tasks))]
        return (yield from task.wait_for_result())

    def open_encoder(self, encoder_spec: ModelSpec) -> StepGenerator[Encoder]:
        if not self._open_encoder or self._open_encoder.spec != encoder_spec:
            self._open_encoder = yield from BackgroundTask(partial(Encoder, encoder_spec)).wait_for_result()
        return self._open_encoder

    def load_encoder(self, encoder: Encoder) -> StepGenerator[None]:
        # Importing transformers and building a model with it are not thread-safe, so loads never overlap.
        while self._loaded_model and not self._loaded_model.load_task.is_done:
            yield self._loaded_model.load_task.blocked_status
        loaded_encoder = self._loaded_encoder
        if not loaded_encoder or loaded_encoder.encoder is not encoder or loaded_encoder.load_task.has_failed:
            loaded_encoder = LoadedEncoder(encoder, BackgroundTask(encoder.load_model))
            self._loaded_encoder = loaded_encoder
        yield from loaded_encoder.load_task.wait_for_result()

    def reserve_model(self, model_handle: ModelHandle) -> None:
        """Prevent previews from replacing the weights that a run uses, until `release_reservation`."""
        self._reserved_identity = None if model_handle.remote_scheduler else model_handle.model.identity

    def release_reservation(self) -> None:
        self._reserved_identity = None

    def load_scheduler(self, model_handle: ModelHandle) -> StepGenerator[Scheduler]:
        return model_handle.remote_scheduler or (yield from self.load_weights(model_handle))

    def load_weights(self, model_handle: ModelHandle) -> StepGenerator[LocalScheduler]:
        # No local variable may refer to `_loaded_model`: it would keep the weights in memory after `unload_model`.
        identity = model_handle.model.identity
        if self._loaded_model and self._loaded_model.is_unusable:
            self.unload_model()
        while True:
            if self._reserved_identity not in (None, identity):
                yield WAITING_FOR_OTHER_MODEL
            elif self._loaded_encoder and not self._loaded_encoder.load_task.is_done:
                yield self._loaded_encoder.load_task.blocked_status
            elif not self._loaded_model or self._loaded_model.model.identity != identity:
                self.unload_model()
                self._start_loading(model_handle)
            elif self._loaded_model.load_task.is_done:
                return self._loaded_model.load_task.get_result()
            else:
                yield self._loaded_model.load_task.blocked_status

    def unload_model(self) -> None:
        if not self._loaded_model:
            return
        model = self._loaded_model.model
        self._loaded_model.load_task.request_cancellation()
        self._loaded_model = None
        gc.collect()
        model.release_memory()

    def _start_loading(self, model_handle: ModelHandle) -> None:
        identity = model_handle.model.identity
        self.loaded_model_description = f"{model_handle.name} ({identity.dtype}, {identity.device})"
        self._loaded_model = LoadedModel(model_handle.model, BackgroundTask(partial(_create_scheduler, model_handle)))


def _open_handle(model_spec: ModelSpec, on_progress: ProgressCallback) -> ModelHandle:
    model = open_model(model_spec, on_progress)
    return ModelHandle(model, Renderer(model.tokenizer), model_spec)


def _create_scheduler(model_handle: ModelHandle, on_progress: ProgressCallback) -> LocalScheduler:
    assert model_handle.model.load_engine
    return LocalScheduler(model_handle.model.load_engine(on_progress), model_handle.renderer)
