"""Sends requests to a server's replicas concurrently, in an order that favours hits in their prefix caches."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue

from workbench.inference.remote.clients.base import RequestContext, ServerClient
from workbench.inference.remote.replica_pool import ReplicaPool
from workbench.inference.remote.thread_pool import DaemonThreadPool
from workbench.inference.requests import ModelOutput, Request
from workbench.inference.usage import UsageCounter
from workbench.prompt.renderer import Renderer
from workbench.prompt.tokenizer import TokenIds
from workbench.utils.sequences import get_common_prefix_length

STEP_TIMEOUT_SECONDS = 0.05
LOOKAHEAD_COUNT = 128  # the number of waiting requests that are compared with a slot's last prompt
MIN_QUEUE_DEPTH = 64


@dataclass(eq=False)
class RemoteRequest:
    request: Request
    on_output: Callable[[ModelOutput], None]
    is_high_priority: bool
    context: RequestContext
    result: ModelOutput | Exception | None = None


@dataclass(eq=False)
class ConnectionSlot:
    """Capacity for one concurrent request to one replica."""

    replica_index: int
    last_prompt: TokenIds = ()
    current_request: RemoteRequest | None = None


class RemoteScheduler:
    fatal_error = None
    """Always None: an error affects only the requests of one priority, and `cancel_requests` clears it."""

    def __init__(self, replica_pool: ReplicaPool, renderer: Renderer) -> None:
        self.replica_pool = replica_pool
        self.renderer = renderer
        default_concurrency = min(client.concurrency for client in replica_pool.initial_clients)
        slots_per_replica = replica_pool.config.concurrency or default_concurrency
        replica_indices = range(len(replica_pool.replicas))
        self.slots = [ConnectionSlot(index) for _ in range(slots_per_replica) for index in replica_indices]
        self.target_queue_depth = max(MIN_QUEUE_DEPTH, 4 * len(self.slots))
        self.high_priority_usage = UsageCounter()
        self.normal_priority_usage = UsageCounter()
        self.waiting_requests: list[RemoteRequest] = []
        self.pending_requests: set[RemoteRequest] = set()
        """The requests that are waiting or in flight. A cancelled one is removed, so that its result is discarded."""
        self.errors_by_priority: dict[bool, Exception] = {}
        """The error that `run_step` raises for each value of `is_high_priority`."""
        self.finished_slots: SimpleQueue[ConnectionSlot] = SimpleQueue()
        self.thread_pool = DaemonThreadPool()
        self.last_step_time = time.perf_counter()

    def reserve_capacity(self, requests: Sequence[Request]) -> None:
        """Does nothing, because the server sizes its cache."""

    def submit_request(
        self, request: Request, on_output: Callable[[ModelOutput], None], *, is_high_priority: bool = False
    ) -> None:
        if not self.pending_requests:
            self.last_step_time = time.perf_counter()
        context = RequestContext(
            disable_prefix_cache=request.disable_prefix_cache,
            stop_token_ids=sorted(self.renderer.stop_token_ids),
            reasoning_tokens=self.renderer.reasoning_tokens,
        )
        remote_request = RemoteRequest(request, on_output, is_high_priority, context)
        self.waiting_requests.insert(0 if is_high_priority else len(self.waiting_requests), remote_request)
        self.pending_requests.add(remote_request)

    def cancel_requests(self, *, is_high_priority: bool) -> None:
        self.waiting_requests = [
            request for request in self.waiting_requests if request.is_high_priority != is_high_priority
        ]
        self.pending_requests = {
            request for request in self.pending_requests if request.is_high_priority != is_high_priority
        }
        self.errors_by_priority.pop(is_high_priority, None)

    def run_step(self) -> int:
        """Deliver the outputs that arrive within `STEP_TIMEOUT_SECONDS`, and return the number of evaluated tokens.

        While high-priority requests are pending or have failed, only their error is raised: their caller runs first.
        """
        has_high_priority_request = any(request.is_high_priority for request in self.pending_requests)
        is_high_priority = has_high_priority_request or True in self.errors_by_priority
        self._dispatch_requests()
        token_count = 0
        with suppress(Empty):
            token_count += self._collect_result(self.finished_slots.get(timeout=STEP_TIMEOUT_SECONDS))
            while True:
                token_count += self._collect_result(self.finished_slots.get_nowait())
        self._dispatch_requests()
        now = time.perf_counter()
        self._get_usage(is_high_priority).seconds += now - self.last_step_time
        self.last_step_time = now
        if error := self.errors_by_priority.get(is_high_priority):
            raise error
        return token_count

    def _get_usage(self, is_high_priority: bool) -> UsageCounter:
        return self.high_priority_usage if is_high_priority else self.normal_priority_usage

    def _dispatch_requests(self) -> None:
        for slot in self.slots:
            if not self.waiting_requests:
                return
            if not slot.current_request:
                remote_request = self._select_request(slot.last_prompt)
                self.waiting_requests.remove(remote_request)
                slot.current_request = remote_request
                slot.last_prompt = remote_request.request.prompt
                self.thread_pool.submit_task(partial(self._execute_request, slot, remote_request))

    def _select_request(self, last_prompt: TokenIds) -> RemoteRequest:
        """The earliest highest-priority waiting request that shares the longest prefix with `last_prompt`."""
        is_high_priority = self.waiting_requests[0].is_high_priority
        candidates = [
            request
            for request in self.waiting_requests[:LOOKAHEAD_COUNT]
            if request.is_high_priority == is_high_priority
        ]
        return max(candidates, key=lambda candidate: get_common_prefix_length(candidate.request.prompt, last_prompt))

    def _execute_request(self, slot: ConnectionSlot, remote_request: RemoteRequest) -> None:
        """Runs in `thread_pool`. Sets `remote_request.result`, and then adds `slot` to `finished_slots`."""

        def send_request(client: ServerClient) -> ModelOutput:
            return client.execute_request(remote_request.request, self.renderer, remote_request.context)

        start_time = time.perf_counter()
        try:
            output = self.replica_pool.call_with_failover(send_request, slot.replica_index)
            amortized_seconds = (time.perf_counter() - start_time) / len(self.slots)
            remote_request.result = replace(output, seconds=round(amortized_seconds, 5))
        except Exception as error:  # `run_step` raises it in the caller's thread
            remote_request.result = error
        self.finished_slots.put(slot)

    def _collect_result(self, slot: ConnectionSlot) -> int:
        remote_request = slot.current_request
        slot.current_request = None
        if not remote_request or remote_request not in self.pending_requests:
            return 0
        self.pending_requests.remove(remote_request)
        token_count = remote_request.context.evaluated_token_count
        self._get_usage(remote_request.is_high_priority).evaluated_token_count += token_count
        if isinstance(remote_request.result, Exception):
            self.errors_by_priority[remote_request.is_high_priority] = remote_request.result
        elif remote_request.result:
            remote_request.on_output(remote_request.result)
        return token_count
