"""Batches requests into forward passes of a local engine, so that each shared prefix is computed once."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from workbench.errors import WorkbenchError, get_first_line
from workbench.inference.engine.base import Engine, LogprobCallback, LogprobQuery, LogprobResult, RadixNode, Span
from workbench.inference.engine.radix_cache import RadixCache
from workbench.inference.engine.sequences import GenerationState, LoglikelihoodState, SequenceState
from workbench.inference.requests import GenerateRequest, ModelOutput, Request
from workbench.inference.usage import UsageCounter
from workbench.prompt.renderer import Renderer
from workbench.prompt.tokenizer import TokenIds
from workbench.utils.sequences import count_distinct_prefixes

TARGET_STEP_SECONDS = 0.7  # the target duration of a forward pass, which bounds a high-priority request's wait
MIN_TOKEN_BUDGET = 128  # the lower bound of `token_budget`, because smaller batches take longer per token
MIN_QUEUE_DEPTH = 64  # the lower bound of `target_queue_depth`, so that generation requests are decoded in batches
MAX_LOGPROB_QUERIES = 256  # per batch, because each `LogprobQuery` allocates one logit per vocabulary token
MIN_EVICTABLE_NODE_LIMIT = 32
NORMAL_PRIORITY_CACHE_FRACTION = 0.75  # the rest of the KV cache is reserved for high-priority requests


class EngineError(WorkbenchError):
    """A forward pass failed, for example with an out-of-memory error. The scheduler cannot be used afterwards."""


@dataclass(eq=False)
class RequestGroup:
    """The sequences that one request was split into."""

    sequences: list[SequenceState]
    on_output: Callable[[ModelOutput], None]


class RequestQueue:
    """The sequences of one priority, in FIFO order."""

    def __init__(self, usage: UsageCounter, cache_fraction: float) -> None:
        self.usage = usage
        self.cache_fraction = cache_fraction
        self.waiting: deque[SequenceState] = deque()
        self.running: list[SequenceState] = []
        self.groups_by_sequence: dict[SequenceState, RequestGroup] = {}


class LocalScheduler:
    def __init__(self, engine: Engine, renderer: Renderer) -> None:
        self.engine = engine
        self.renderer = renderer
        self.cache = RadixCache(engine)
        self.high_priority_usage = UsageCounter()
        self.normal_priority_usage = UsageCounter()
        self.high_priority_queue = RequestQueue(self.high_priority_usage, cache_fraction=1)
        self.normal_priority_queue = RequestQueue(self.normal_priority_usage, NORMAL_PRIORITY_CACHE_FRACTION)
        self.token_budget = 2 * MIN_TOKEN_BUDGET
        self.max_evictable_count = MIN_EVICTABLE_NODE_LIMIT
        self.previous_prompts: list[TokenIds] = []
        self.fatal_error: WorkbenchError | None = None

    @property
    def target_queue_depth(self) -> int:
        return max(MIN_QUEUE_DEPTH, self.token_budget // 16)

    def reserve_capacity(self, requests: Sequence[Request]) -> None:
        """Size the KV cache so that the prefixes of `requests` are still cached for the next batch of requests."""
        prompts = sorted(request.prompt for request in requests)
        max_sequence_length = max(request.length for request in requests)
        # By inclusion-exclusion, the number of prefix tokens that `prompts` shares with `previous_prompts`.
        shared_token_count = (
            count_distinct_prefixes(prompts)
            + count_distinct_prefixes(self.previous_prompts)
            - count_distinct_prefixes(prompts + self.previous_prompts)
        )
        self.max_evictable_count = max(self.max_evictable_count, 4 * len(requests))
        self.previous_prompts = prompts
        if self.engine.reserve_cache(2 * shared_token_count + 4 * max_sequence_length, max_sequence_length):
            self.cache.reset_cache()

    def submit_request(
        self, request: Request, on_output: Callable[[ModelOutput], None], *, is_high_priority: bool = False
    ) -> None:
        sequences = self._create_sequences(request)
        queue = self.high_priority_queue if is_high_priority else self.normal_priority_queue
        queue.waiting += sequences
        queue.groups_by_sequence |= dict.fromkeys(sequences, RequestGroup(sequences, on_output))

    def cancel_requests(self, *, is_high_priority: bool) -> None:
        queue = self.high_priority_queue if is_high_priority else self.normal_priority_queue
        while queue.running:
            queue.running.pop().remove_from_cache(self.cache)
        queue.waiting.clear()
        queue.groups_by_sequence.clear()

    def run_step(self) -> int:
        """Run one forward pass, deliver the outputs that it completes, and return the number of evaluated tokens."""
        if self.fatal_error:
            raise self.fatal_error
        self._admit_sequences(self.high_priority_queue)
        if not self.high_priority_queue.waiting and not self.high_priority_queue.running:
            self._admit_sequences(self.normal_priority_queue)
        queue = self.high_priority_queue if self.high_priority_queue.running else self.normal_priority_queue
        spans = self._schedule_spans(queue.running)
        if not spans:
            return 0

        start_time = time.perf_counter()
        try:
            self._run_batch(spans)
        except WorkbenchError as error:
            self.fatal_error = error
            raise
        except (RuntimeError, MemoryError) as error:
            self.fatal_error = EngineError(f"The model failed: {get_first_line(error) or 'out of memory'}")
            raise self.fatal_error from error
        seconds = time.perf_counter() - start_time

        token_count = sum(span.length for span in spans)
        queue.usage.evaluated_token_count += token_count
        queue.usage.seconds += seconds
        for span in spans:
            span.node.seconds += seconds * span.length / token_count
        if token_count == self.token_budget:
            self._adjust_token_budget(seconds)
        self._deliver_outputs(self.high_priority_queue)
        self._deliver_outputs(self.normal_priority_queue)
        return token_count

    def _create_sequences(self, request: Request) -> list[SequenceState]:
        if isinstance(request, GenerateRequest):
            return [GenerationState(request, self.renderer)]
        # Each continuation needs up to two nodes, so `continuations` is chunked to stay within `engine.max_nodes`.
        chunk_size = max(1, self.engine.max_nodes // 3)
        continuations = request.continuations
        return [
            LoglikelihoodState(replace(request, continuations=continuations[start : start + chunk_size]))
            for start in range(0, len(continuations), chunk_size)
        ]

    def _admit_sequences(self, queue: RequestQueue) -> None:
        """Move sequences from `queue.waiting` to `queue.running` while the KV cache has capacity for their outputs."""
        while queue.waiting:
            sequence = queue.waiting[0]
            if queue.running and (sequence.disable_prefix_cache or queue.running[0].disable_prefix_cache):
                return
            has_running_sequences = bool(self.high_priority_queue.running or self.normal_priority_queue.running)
            if self._try_add_to_cache(sequence, queue.cache_fraction if has_running_sequences else 1):
                queue.running.append(queue.waiting.popleft())
            elif has_running_sequences:
                return
            elif self.cache.evictable_nodes:
                self.cache.evict_nodes(max_evictable_count=0)
            else:
                raise WorkbenchError(
                    f"The KV cache capacity is {self.engine.max_tokens:,} tokens, less than a prompt of "
                    f"{len(sequence.prompt):,} tokens and its output. Shorten the prompt, or use a smaller model."
                )

    def _try_add_to_cache(self, sequence: SequenceState, cache_fraction: float) -> bool:
        if not self.cache.has_capacity(cache_fraction):
            return False
        sequence.add_to_cache(self.cache)
        has_capacity = self.cache.has_capacity(cache_fraction)
        if not has_capacity:
            sequence.remove_from_cache(self.cache)
        self.cache.evict_nodes(self.max_evictable_count)
        return has_capacity

    def _schedule_spans(self, sequences: Sequence[SequenceState]) -> list[Span]:
        """The uncomputed tokens of `sequences` that fit in one batch, with parents before children."""
        spans: dict[RadixNode, Span] = {}
        remaining_budget = min(self.token_budget, self.engine.max_num_batched_tokens)
        query_count = 0
        leaves = (leaf for sequence in sequences for leaf in sequence.locked_leaves)
        for leaf in leaves:
            pending_nodes = [
                node
                for node in leaf.iter_ancestors()
                if node.num_computed_tokens < len(node.tokens) and node not in spans
            ]
            for node in reversed(pending_nodes):
                length = min(len(node.tokens) - node.num_computed_tokens, remaining_budget)
                spans[node] = Span(node, length)
                remaining_budget -= length
                query_count += len(node.callbacks_by_position)
                is_batch_full = not remaining_budget or query_count >= MAX_LOGPROB_QUERIES
                if is_batch_full or not self.engine.supports_packed_batches:
                    return list(spans.values())
        return list(spans.values())

    def _run_batch(self, spans: Sequence[Span]) -> None:
        queries, callbacks_by_query = _pop_callbacks(spans)
        results = self.engine.forward(spans, queries)
        for span in spans:
            span.node.num_computed_tokens += span.length
        for callbacks, result in zip(callbacks_by_query, results, strict=True):
            logprobs = iter(result.logprobs)
            for callback in callbacks:
                callback_logprobs = list(islice(logprobs, len(callback.target_ids)))
                callback.on_result(LogprobResult(callback_logprobs, result.top_token))

    def _adjust_token_budget(self, step_seconds: float) -> None:
        if step_seconds < TARGET_STEP_SECONDS / 2.5:
            self.token_budget = min(2 * self.token_budget, self.engine.max_num_batched_tokens)
        elif step_seconds > TARGET_STEP_SECONDS and self.token_budget > MIN_TOKEN_BUDGET:
            self.token_budget //= 2

    def _deliver_outputs(self, queue: RequestQueue) -> None:
        finished_sequences = [sequence for sequence in queue.running if sequence.output]
        queue.running = [sequence for sequence in queue.running if not sequence.output]
        for sequence in finished_sequences:
            sequence.remove_from_cache(self.cache)
        for sequence in finished_sequences:
            group = queue.groups_by_sequence.pop(sequence)
            if not any(sibling in queue.groups_by_sequence for sibling in group.sequences):
                group.on_output(_merge_outputs(group.sequences))


def _pop_callbacks(spans: Sequence[Span]) -> tuple[list[LogprobQuery], list[list[LogprobCallback]]]:
    """Remove the callbacks at the positions of `spans`. Return one query for each position, and its callbacks."""
    queries = []
    callbacks_by_query = []
    span_offset = 0
    for span in spans:
        callbacks_by_position = span.node.callbacks_by_position
        positions = span.positions
        for position in sorted(callbacks_by_position):
            if position in positions:
                callbacks = callbacks_by_position.pop(position)
                target_ids = tuple(token for callback in callbacks for token in callback.target_ids)
                queries.append(LogprobQuery(span_offset + position - positions.start, target_ids))
                callbacks_by_query.append(callbacks)
        span_offset += span.length
    return queries, callbacks_by_query


def _merge_outputs(sequences: Sequence[SequenceState]) -> ModelOutput:
    outputs = [sequence.output for sequence in sequences if sequence.output]
    logprobs = tuple(logprob for output in outputs for logprob in output.logprobs)
    seconds = round(max(sequence.seconds for sequence in sequences), 5)
    return replace(outputs[0], logprobs=logprobs, seconds=seconds)
