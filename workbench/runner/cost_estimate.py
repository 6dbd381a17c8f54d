"""Estimating a run's cost without a model, by running its solvers on a few queries with placeholder outputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.config.arms import Arm
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.inference.model import ModelSpec
from workbench.inference.registry import resolve_model_spec
from workbench.inference.requests import Embeddings, ModelOutput
from workbench.methods.protocol import PromptRequest, RequestGenerator
from workbench.methods.solver import ArmSolver
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.runner.execution.coroutines import run_to_completion
from workbench.store import throughput
from workbench.store.database import Store
from workbench.utils.sequences import count_distinct_prefixes

MAX_SAMPLED_QUERIES = 6
MAX_SAMPLED_ARMS = 60
BYTES_PER_TOKEN = 4
TOKENS_PER_OPTION = 3
TEMPLATE_TOKENS_PER_TURN = 6
TURN_SEPARATOR = bytes(TEMPLATE_TOKENS_PER_TURN * BYTES_PER_TOKEN)
PLACEHOLDER_EMBEDDING_SIZE = 8
LARGE_RUN_SECONDS = 300
LARGE_RUN_TOKENS = 150_000


@dataclass(frozen=True)
class CostEstimate:
    arm_count: int
    query_count: int
    call_count: int
    token_count: int
    """The number of tokens to evaluate with an empty response cache. Shared prefixes are counted once."""
    seconds: float | None
    """None unless the throughput of every model has been measured on this host."""

    @property
    def is_large(self) -> bool:
        return self.token_count > LARGE_RUN_TOKENS if self.seconds is None else self.seconds > LARGE_RUN_SECONDS


def estimate_cost(store: Store, experiment: Experiment, limit: int | None, device: str) -> CostEstimate:
    query_indices = experiment.query_order[:limit]
    sampled_queries = query_indices[:MAX_SAMPLED_QUERIES]
    distinct_arms = list({arm.config_hash: arm for arm in experiment.arms}.values())
    sampled_arm_indices = np.random.default_rng(0).permutation(len(distinct_arms))[:MAX_SAMPLED_ARMS]
    arms_by_model: dict[ModelSpec, list[Arm]] = defaultdict(list)
    for arm_index in sampled_arm_indices:
        arm = distinct_arms[arm_index]
        arms_by_model[resolve_model_spec(arm.settings, experiment.path.parent, device)].append(arm)

    def extrapolate_total(first_query_total: float, sample_total: float) -> float:
        """Each query after the first is assumed to add the mean marginal cost of `sampled_queries`."""
        query_ratio = (len(query_indices) - 1) / max(1, len(sampled_queries) - 1)
        total = first_query_total + (sample_total - first_query_total) * query_ratio
        return total * len(distinct_arms) / len(sampled_arm_indices)

    total_calls = 0
    total_tokens = 0
    total_seconds: float | None = 0
    for model_spec, arms in arms_by_model.items():
        stages = _collect_requests_by_stage(experiment, arms, sampled_queries)
        first_calls, first_tokens = _count_calls_and_tokens(stages[:2])  # the preparation and the first query
        sample_calls, sample_tokens = _count_calls_and_tokens(stages)
        token_count = extrapolate_total(first_tokens, sample_tokens)
        total_calls += round(extrapolate_total(first_calls, sample_calls))
        total_tokens += round(token_count)
        tokens_per_second = throughput.get_throughput(store, model_spec)
        if tokens_per_second and total_seconds is not None:
            total_seconds += token_count / tokens_per_second
        else:
            total_seconds = None
    return CostEstimate(
        arm_count=len(experiment.arms),
        query_count=len(query_indices),
        call_count=total_calls,
        token_count=total_tokens,
        seconds=total_seconds,
    )


def _collect_requests_by_stage(
    experiment: Experiment, arms: Sequence[Arm], query_indices: Sequence[int]
) -> list[list[PromptRequest]]:
    """The first stage is the preparation of all `arms`. Each further stage is one query in all `arms`."""
    stages: list[list[PromptRequest]] = [[] for _ in range(1 + len(query_indices))]
    for arm in arms:
        with suppress(InputError):  # the runner reports the error, using exact token counts
            solver = ArmSolver(experiment, arm.settings, APPROXIMATE_TOKEN_COUNTER)
            for stage, requests in zip(stages, _simulate_stages(solver, query_indices), strict=True):
                stage.extend(requests)
    return stages


def _simulate_stages(solver: ArmSolver, query_indices: Sequence[int]) -> Iterator[list[PromptRequest]]:
    run_to_completion(solver.embed_texts(query_indices), _create_placeholder_embeddings)
    yield _collect_requests(solver.run_preparation(query_indices))
    for query_index in query_indices:
        yield _collect_requests(solver.solve_query(solver.get_query(query_index)))


def _collect_requests(method: RequestGenerator[Any]) -> list[PromptRequest]:
    all_requests: list[PromptRequest] = []

    def answer_requests(requests: Sequence[PromptRequest]) -> Sequence[ModelOutput]:
        all_requests.extend(requests)
        return [_create_placeholder_output(request) for request in requests]

    run_to_completion(method, answer_requests)
    return all_requests


def _create_placeholder_embeddings(texts: Sequence[str]) -> Embeddings:
    return np.random.default_rng(0).normal(size=(len(texts), PLACEHOLDER_EMBEDDING_SIZE)).astype(np.float32)


def _create_placeholder_output(request: PromptRequest) -> ModelOutput:
    return ModelOutput(logprobs=(-1.0,) * len(request.labels), text=", ".join(request.options[: request.max_options]))


def _count_calls_and_tokens(stages: Sequence[Sequence[PromptRequest]]) -> tuple[int, float]:
    distinct_requests = {(_encode_prompt(request), request.labels): request for stage in stages for request in stage}
    sequences = [prompt + suffix for prompt, labels in distinct_requests for suffix in _list_evaluated_suffixes(labels)]
    input_tokens = count_distinct_prefixes(map(tuple, sequences)) / BYTES_PER_TOKEN
    generated_tokens = sum(
        TOKENS_PER_OPTION * request.max_options or request.max_new_tokens
        for request in distinct_requests.values()
        if not request.labels
    )
    return len(distinct_requests), input_tokens + generated_tokens


@lru_cache(maxsize=16)
def _list_evaluated_suffixes(labels: tuple[str, ...]) -> list[bytes]:
    """The part of each label that is input to the model, which excludes the last scored token.

    If one label is a prefix of another, the last scored token is an end marker, so the whole label is input.
    """
    if not labels:
        return [b""]
    if any(next_label.startswith(label) for label, next_label in pairwise(sorted(labels))):
        return [label.encode() for label in labels]
    return [label.encode()[:-BYTES_PER_TOKEN] for label in labels]


def _encode_prompt(request: PromptRequest) -> bytes:
    turns = [*(message.content for message in request.chat.messages), request.chat.assistant_prefill]
    return TURN_SEPARATOR.join(turn.encode() for turn in turns)
