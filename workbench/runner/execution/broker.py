"""Resolving the requests of model calls: from the cache, from an identical request in flight, or from the model."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from workbench.errors import WorkbenchError
from workbench.inference.engine.scheduler import MIN_QUEUE_DEPTH, EngineError, LocalScheduler
from workbench.inference.model import Scheduler
from workbench.inference.requests import ModelOutput, Request
from workbench.runner.execution.coroutines import RUNNABLE, StepGenerator
from workbench.runner.execution.model_call import ModelCall
from workbench.runner.execution.model_manager import ModelHandle, ModelManager
from workbench.store import response_cache, throughput
from workbench.store.database import Store
from workbench.store.records.prediction import Prediction
from workbench.utils.serialization import replace_surrogates

MIN_THROUGHPUT_TOKENS = 256
MAX_RETRIES = 2
BATCH_SIZE_DIVISOR = 8  # each retry divides `max_num_batched_tokens` by this value again

type RequestBatch = dict[str, Request]
"""Requests by cache key. The scheduler receives them together, to size its KV cache for their shared prefixes."""


@dataclass
class ModelUsage:
    evaluated_tokens: int = 0
    model_seconds: float = 0.0
    load_seconds: float = 0.0


class Broker:
    def __init__(
        self,
        store: Store,
        model_manager: ModelManager,
        model_handle: ModelHandle,
        *,
        is_high_priority: bool = False,
        use_cache: bool = True,
    ) -> None:
        """With `use_cache=False`, outputs are still written to the cache, but none is read from it."""
        self.store = store
        self.model_manager = model_manager
        self.model_handle = model_handle
        self.is_high_priority = is_high_priority
        self.use_cache = use_cache
        self.usage = ModelUsage()
        """The usage since the last `collect_usage`."""
        self._total_evaluated_tokens = 0
        self._total_model_seconds = 0.0
        self._scheduler: Scheduler | None = None
        self._retry_count = 0
        self._queued_batches: list[RequestBatch] = []
        self._submitted_batches: list[RequestBatch] = []  # excludes the requests that have an output
        self._waiters_by_key: dict[str, list[ModelCall[Any]]] = defaultdict(list)
        self._outputs_by_call: dict[ModelCall[Any], dict[str, ModelOutput]] = {}
        self._undelivered_outputs: dict[str, ModelOutput] = {}
        self._unsaved_outputs: dict[str, ModelOutput] = {}
        self._finished_predictions: list[Prediction] = []

    @property
    def pending_request_count(self) -> int:
        return len(self._waiters_by_key)

    @property
    def has_capacity(self) -> bool:
        target_queue_depth = self._scheduler.target_queue_depth if self._scheduler else MIN_QUEUE_DEPTH
        return self.pending_request_count < target_queue_depth

    @property
    def has_unflushed_results(self) -> bool:
        return bool(self._finished_predictions or self._unsaved_outputs)

    def run_batches(self, batches: Iterable[Iterable[ModelCall[Any]]]) -> StepGenerator[None]:
        """Execute all calls. The next batch is taken from `batches` only when the scheduler has capacity."""
        for calls in batches:
            self.submit_calls(calls)
            yield RUNNABLE
            while not self.has_capacity:
                yield from self.run_step()
                yield RUNNABLE
        while self.pending_request_count:
            yield from self.run_step()
            yield RUNNABLE

    def submit_calls(self, calls: Iterable[ModelCall[Any]]) -> None:
        """Queue one batch: the calls of one query, whose prefixes the next query is likely to reuse."""
        batch: RequestBatch = {}
        for call in calls:
            self._enqueue_requests(call, batch)
        if batch:
            self._queued_batches.append(batch)

    def run_step(self) -> StepGenerator[None]:
        """Run one scheduler step. The model is loaded here, so work that is fully cached never loads it."""
        if not self._scheduler:
            start_time = time.perf_counter()
            self._scheduler = yield from self.model_manager.load_scheduler(self.model_handle)
            self.usage.load_seconds += time.perf_counter() - start_time
        self._submit_queued_batches(self._scheduler)
        try:
            self._step_scheduler(self._scheduler)
        except EngineError as error:
            self._schedule_retry(error)
            return
        self._record_usage(self._scheduler)
        self._deliver_outputs()

    def flush_results(self) -> list[Prediction]:
        """Cache the new outputs and return the predictions finished since the last call. Call it in a transaction."""
        has_measurement = self._total_evaluated_tokens >= MIN_THROUGHPUT_TOKENS and self._total_model_seconds > 0
        if self._unsaved_outputs and has_measurement:
            tokens_per_second = self._total_evaluated_tokens / self._total_model_seconds
            throughput.record_throughput(
                self.store, self.model_handle.spec, tokens_per_second, is_lower_bound=self.is_high_priority
            )
        self.save_results()
        finished_predictions = self._finished_predictions
        self._finished_predictions = []
        return finished_predictions

    def save_results(self) -> None:
        """Write the new outputs to the cache."""
        if self._unsaved_outputs:
            response_cache.put_outputs(self.store, self.model_handle.name, self._unsaved_outputs)
            self._unsaved_outputs = {}

    def save_after_each_step[T](self, steps: StepGenerator[T]) -> StepGenerator[T]:
        """Run `steps` and cache each step's outputs, so that they are not lost if the job is cancelled."""
        with closing(steps):
            while True:
                try:
                    status = next(steps)
                except StopIteration as stop:
                    result: T = stop.value
                    return result
                self.save_results()
                yield status

    def collect_usage(self) -> ModelUsage:
        """Return `usage`, and reset it."""
        usage = self.usage
        self.usage = ModelUsage()
        return usage

    def close(self) -> None:
        if self._scheduler and not self._scheduler.fatal_error:
            self._scheduler.cancel_requests(is_high_priority=self.is_high_priority)
        self._scheduler = None

    def _submit_queued_batches(self, scheduler: Scheduler) -> None:
        for batch in self._queued_batches:
            scheduler.reserve_capacity(list(batch.values()))
            for key, request in batch.items():
                on_output = partial(self._undelivered_outputs.__setitem__, key)
                scheduler.submit_request(request, on_output, is_high_priority=self.is_high_priority)
        self._submitted_batches += self._queued_batches
        self._queued_batches = []

    def _step_scheduler(self, scheduler: Scheduler) -> None:
        """After a retry, reduce the batch size during this step only, since other jobs share the loaded model."""
        if not self._retry_count or not isinstance(scheduler, LocalScheduler):
            scheduler.run_step()
            return
        full_batch_size = scheduler.engine.max_num_batched_tokens
        scheduler.engine.max_num_batched_tokens = max(1, full_batch_size // BATCH_SIZE_DIVISOR**self._retry_count)
        try:
            scheduler.run_step()
        finally:
            scheduler.engine.max_num_batched_tokens = full_batch_size

    def _record_usage(self, scheduler: Scheduler) -> None:
        counter = scheduler.high_priority_usage if self.is_high_priority else scheduler.normal_priority_usage
        self.usage.evaluated_tokens += counter.evaluated_token_count
        self.usage.model_seconds += counter.seconds
        self._total_evaluated_tokens += counter.evaluated_token_count
        self._total_model_seconds += counter.seconds
        counter.evaluated_token_count = 0
        counter.seconds = 0.0

    def _schedule_retry(self, error: EngineError) -> None:
        """An engine error is never scored: the next step reloads the model and resubmits the unanswered requests."""
        if self._retry_count == MAX_RETRIES:
            hint = "Free memory and resume, or use shorter prompts, 'quantization' or a smaller model."
            raise WorkbenchError(f"{error} Retries with smaller batches failed. {hint}") from error
        self._retry_count += 1
        self._scheduler = None
        self._deliver_outputs()
        self._queued_batches = self._submitted_batches + self._queued_batches
        self._submitted_batches = []

    def _find_cached_output(self, key: str) -> ModelOutput | None:
        if output := self._unsaved_outputs.get(key):
            return output
        if not self.use_cache:
            return None
        return response_cache.get_output(self.store, key, is_chat_only=self.model_handle.is_chat_only)

    def _enqueue_requests(self, call: ModelCall[Any], batch: RequestBatch) -> None:
        """Advance `call` as far as cached outputs allow, and add its remaining requests to `batch`."""
        if call.abort_if_too_long():
            self._collect_prediction(call)
            return
        self._outputs_by_call[call] = {}
        for key, request in call.build_requests_by_key().items():
            if output := self._find_cached_output(key):
                self._outputs_by_call[call][key] = output
                continue
            if key not in self._waiters_by_key:
                batch[key] = request
            self._waiters_by_key[key].append(call)
        if self._resume_if_ready(call):
            self._enqueue_requests(call, batch)

    def _deliver_outputs(self) -> None:
        self._remove_answered_requests()
        calls_with_new_requests = []
        for key, raw_output in self._undelivered_outputs.items():
            output = replace(raw_output, text=replace_surrogates(raw_output.text))
            if not output.is_refused:
                self._unsaved_outputs[key] = output
            for call in self._waiters_by_key.pop(key):
                self._outputs_by_call[call][key] = output
                if self._resume_if_ready(call):
                    calls_with_new_requests.append(call)
        self._undelivered_outputs.clear()
        self.submit_calls(calls_with_new_requests)

    def _remove_answered_requests(self) -> None:
        unanswered_batches = (
            {key: request for key, request in batch.items() if key not in self._undelivered_outputs}
            for batch in self._submitted_batches
        )
        self._submitted_batches = [batch for batch in unanswered_batches if batch]

    def _resume_if_ready(self, call: ModelCall[Any]) -> bool:
        """Pass `call` its outputs if all have arrived. Return True if it then makes new requests."""
        if len(self._outputs_by_call[call]) < call.distinct_key_count:
            return False
        call.receive_outputs(self._outputs_by_call.pop(call))
        self._collect_prediction(call)
        return call.is_pending

    def _collect_prediction(self, call: ModelCall[Any]) -> None:
        if call.prediction:
            self._finished_predictions.append(call.prediction)
