"""The scheduler on a fake engine whose output depends on exactly the tokens that are in its cache."""

import zlib
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reference import count_prefixes, execute_requests
from workbench.errors import WorkbenchError
from workbench.inference.engine.base import LogprobResult
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.requests import GenerateRequest, LoglikelihoodRequest, ModelOutput, Request

TOKEN_TEXTS = ("a", " ", "\n")
STOP_TOKEN = 3
VOCABULARY_SIZE = 4


def decode_tokens(tokens):
    return "".join(TOKEN_TEXTS[token] for token in tokens)


RENDERER = SimpleNamespace(stop_token_ids={STOP_TOKEN}, tokenizer=SimpleNamespace(decode=decode_tokens))


def compute_logprob(context, token):
    return -float(zlib.crc32(bytes([*context, token])) % 1000)


def compute_top_token(context):
    return max(range(VOCABULARY_SIZE), key=partial(compute_logprob, context))


@dataclass(eq=False)
class FakeKVHandle:
    context: list[int]
    slot_count: int = 0


class FakeEngine:
    """Asserts that the scheduler stays within its limits."""

    def __init__(self, supports_packed_batches=True, max_tokens=10_000, max_nodes=256, max_num_batched_tokens=7):
        self.supports_packed_batches = supports_packed_batches
        self.max_tokens = max_tokens
        self.max_nodes = max_nodes
        self.max_num_batched_tokens = max_num_batched_tokens
        self.allocated_handles = set()
        self.clears_cache_on_reserve = False

    def reserve_cache(self, token_count, max_sequence_length):
        if self.clears_cache_on_reserve:
            self.allocated_handles.clear()
        return self.clears_cache_on_reserve

    def forward(self, spans, queries):
        assert self.supports_packed_batches or len(spans) == 1
        assert sum(span.length for span in spans) <= self.max_num_batched_tokens
        contexts = []
        for span in spans:
            node = span.node
            if node.kv_handle is None:
                parent_handle = node.parent.kv_handle
                node.kv_handle = self._allocate_handle(parent_handle.context if parent_handle else [])
            for token, position in zip(span.tokens, span.positions, strict=True):
                assert position == len(node.kv_handle.context)
                node.kv_handle.context.append(token)
                node.kv_handle.slot_count += 1
                contexts.append(list(node.kv_handle.context))
        assert sum(handle.slot_count for handle in self.allocated_handles) <= self.max_tokens
        results = []
        for query in queries:
            context = contexts[query.batch_index]
            logprobs = [compute_logprob(context, token) for token in query.target_ids]
            results.append(LogprobResult(logprobs, compute_top_token(context)))
        return results

    def split_node(self, parent, child):
        assert self.supports_packed_batches
        parent.kv_handle = self._allocate_handle(child.kv_handle.context[: parent.end])
        parent.kv_handle.slot_count = parent.num_computed_tokens
        child.kv_handle.slot_count -= parent.num_computed_tokens

    def free_node(self, node):
        self.allocated_handles.remove(node.kv_handle)

    def _allocate_handle(self, context):
        handle = FakeKVHandle(list(context))
        self.allocated_handles.add(handle)
        assert len(self.allocated_handles) <= self.max_nodes
        return handle


def assert_matches_reference(request: Request, output: ModelOutput):
    if isinstance(request, LoglikelihoodRequest):
        assert list(output.logprobs) == [
            sum(compute_logprob([*request.prompt, *tokens[:index]], token) for index, token in enumerate(tokens))
            for tokens in request.continuations
        ]
        return
    expected_tokens = []
    while len(expected_tokens) < request.max_new_tokens:
        token = compute_top_token([*request.prompt, *expected_tokens])
        if token == STOP_TOKEN:
            break
        expected_tokens.append(token)
    assert output.text == decode_tokens(expected_tokens)
    assert output.is_truncated == (len(expected_tokens) == request.max_new_tokens)


def step_until_idle(scheduler):
    while scheduler.run_step():
        pass


def make_tokens_strategy(max_length):
    return st.lists(st.integers(0, 1), min_size=1, max_size=max_length).map(tuple)


PROMPTS = make_tokens_strategy(12)
CONTINUATIONS = st.lists(make_tokens_strategy(4), min_size=1, max_size=7).map(tuple)
DISABLE_CACHE_FLAGS = st.sampled_from([False, False, False, True])
REQUESTS = st.one_of(
    st.builds(LoglikelihoodRequest, PROMPTS, CONTINUATIONS, DISABLE_CACHE_FLAGS),
    st.builds(GenerateRequest, PROMPTS, st.integers(1, 6), st.just(()), DISABLE_CACHE_FLAGS),
)
ACTIONS = st.one_of(
    st.tuples(st.sampled_from(["normal priority", "normal priority", "high priority"]), REQUESTS),
    st.tuples(st.sampled_from(["step", "step", "step", "cancel", "clear cache"]), st.none()),
)
ENGINES = st.builds(FakeEngine, st.booleans(), st.integers(40, 120), st.integers(8, 40), st.integers(1, 20))


@settings(max_examples=400)
@given(ENGINES, st.lists(ACTIONS, max_size=60))
def test_any_interleaving_matches_the_reference_within_the_engine_limits(engine, actions):
    scheduler = LocalScheduler(engine, RENDERER)
    pending_actions = {}

    def check_output(action_index, request, output):
        assert_matches_reference(request, output)
        del pending_actions[action_index]

    for action_index, (action, request) in enumerate(actions):
        if request:
            pending_actions[action_index] = action
            scheduler.submit_request(
                request, partial(check_output, action_index, request), is_high_priority=action == "high priority"
            )
        elif action == "cancel":
            scheduler.cancel_requests(is_high_priority=True)
            pending_actions = {index: name for index, name in pending_actions.items() if name != "high priority"}
        elif action == "clear cache":
            engine.clears_cache_on_reserve = True
            scheduler.reserve_capacity([GenerateRequest((0,), 1)])
        else:
            scheduler.run_step()
    step_until_idle(scheduler)
    assert not pending_actions
    scheduler.cache.evict_nodes(max_evictable_count=0)
    assert not engine.allocated_handles
    assert not scheduler.cache.root.children


@given(st.lists(st.builds(LoglikelihoodRequest, PROMPTS, CONTINUATIONS), min_size=1, max_size=8))
def test_each_distinct_prefix_is_evaluated_once(requests):
    _, token_count = execute_requests(LocalScheduler(FakeEngine(max_nodes=1000), RENDERER), requests)
    inputs = [request.prompt + tokens[:-1] for request in requests for tokens in request.continuations]
    assert token_count == count_prefixes(inputs)


def test_prefix_is_reused_by_later_requests_unless_the_prefix_cache_is_disabled():
    scheduler = LocalScheduler(FakeEngine(), RENDERER)
    prefix = (0, 1) * 50
    execute_requests(scheduler, [LoglikelihoodRequest((*prefix, 0, 0), ((1,),))])
    _, token_count = execute_requests(scheduler, [LoglikelihoodRequest((*prefix, 1, 1), ((1,),))])
    assert token_count == 2
    _, token_count = execute_requests(
        scheduler, [LoglikelihoodRequest((*prefix, 1, 1), ((1,),), disable_prefix_cache=True)]
    )
    assert token_count == 102


def test_high_priority_request_finishes_before_queued_requests():
    scheduler = LocalScheduler(FakeEngine(), RENDERER)
    completion_order = []
    for index in range(20):
        request = LoglikelihoodRequest((0, index, *[1] * 30), ((1,),))
        scheduler.submit_request(request, lambda _: completion_order.append("normal"))
    scheduler.run_step()
    scheduler.submit_request(
        LoglikelihoodRequest((1,) * 20, ((1,),)), lambda _: completion_order.append("high"), is_high_priority=True
    )
    step_until_idle(scheduler)
    assert completion_order == ["high"] + ["normal"] * 20


@given(PROMPTS)
def test_stop_string_in_leading_whitespace_is_ignored(prompt):
    requests = [GenerateRequest(prompt, 9), GenerateRequest(prompt, 9, ("\n",))]
    (full_output, stopped_output), _ = execute_requests(LocalScheduler(FakeEngine(), RENDERER), requests)
    assert stopped_output.text.lstrip() == full_output.text.lstrip().partition("\n")[0]


def test_prompt_larger_than_the_cache_is_rejected():
    scheduler = LocalScheduler(FakeEngine(max_tokens=10), RENDERER)
    with pytest.raises(WorkbenchError, match="KV cache capacity is 10 tokens"):
        execute_requests(scheduler, [LoglikelihoodRequest((0,) * 11, ((1,),))])


def test_nan_logprob_raises_an_error():
    engine = FakeEngine()
    engine.forward = lambda spans, queries: [LogprobResult([float("nan")], 0)]
    with pytest.raises(WorkbenchError, match="returned NaN"):
        execute_requests(LocalScheduler(engine, RENDERER), [LoglikelihoodRequest((0,), ((1,),))])


def test_output_seconds_include_the_time_of_shared_tokens(monkeypatch):
    class TimedEngine(FakeEngine):
        """Takes one second per token."""

        elapsed_seconds = 0

        def forward(self, spans, queries):
            self.elapsed_seconds += sum(span.length for span in spans)
            return super().forward(spans, queries)

    engine = TimedEngine()
    fake_time = SimpleNamespace(perf_counter=lambda: engine.elapsed_seconds)
    monkeypatch.setattr("workbench.inference.engine.scheduler.time", fake_time)
    scheduler = LocalScheduler(engine, RENDERER)
    for prompts in ([(0,) * 20, (0,) * 12 + (1,) * 3], [(0,) * 5 + (2,)]):
        outputs, _ = execute_requests(scheduler, [LoglikelihoodRequest(prompt, ((1,), (2,))) for prompt in prompts])
        assert [output.seconds for output in outputs] == pytest.approx([len(prompt) for prompt in prompts])
