"""Ranks candidate demos by the language model's probability of a sample's gold answer in a one-shot prompt."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench.errors import InputError
from workbench.grading.logprobs import compute_log_softmax
from workbench.methods.prompt_builder import PromptBuilder
from workbench.methods.protocol import RequestGenerator
from workbench.runner.execution.method_call import MethodCall
from workbench.runner.execution.model_manager import ModelHandle
from workbench.runner.in_process import InProcessRunner
from workbench.training.datasets import MIN_SAMPLE_COUNT, TrainingTask
from workbench.training.output_directory import create_progress_bar

Candidates = Mapping[int, Sequence[int]]
"""Maps the sample index of a query to the sample indices of its candidate demos."""


def rank_candidates(
    task: TrainingTask, candidates: Candidates, runner: InProcessRunner, model_handle: ModelHandle
) -> Candidates:
    """Sort each query's demos, best first.

    A pair that exceeds the context length is omitted, and so is a query with fewer than two remaining demos.
    """
    token_counter = model_handle.create_token_counter(task.experiment.session)
    prompt_builder = task.create_prompt_builder(token_counter)
    # Sorted by demo, because the demo precedes the query and is therefore the shared prefix.
    pairs = sorted(
        (demo_index, query_index) for query_index, demo_indices in candidates.items() for demo_index in demo_indices
    )
    calls = (
        MethodCall(_score_pair(task, prompt_builder, *pair), model_handle, token_counter.context_length)
        for pair in pairs
    )
    with create_progress_bar(f"Scoring the demos of {task.experiment.path.stem}", len(pairs)) as progress_bar:
        results = runner.execute_calls(model_handle, calls, progress_bar.update)
    scores_by_pair = dict(zip(pairs, results, strict=True))

    rankings = {}
    for query_index, demo_indices in candidates.items():
        scores_by_demo = {
            demo_index: score
            for demo_index in demo_indices
            if (score := scores_by_pair[demo_index, query_index]) is not None
        }
        if len(scores_by_demo) >= 2:
            rankings[query_index] = sorted(scores_by_demo, key=scores_by_demo.__getitem__, reverse=True)
    if len(rankings) < MIN_SAMPLE_COUNT // 2:
        raise InputError(
            f"The demos of {task.experiment.path.name} are too long for {model_handle.name} to score in pairs."
        )
    return rankings


def _score_pair(
    task: TrainingTask, prompt_builder: PromptBuilder, demo_index: int, query_index: int
) -> RequestGenerator[float]:
    """The gold label's probability, normalized over the labels. Without labels, the answer's mean token logprob."""
    query = task.samples[query_index]
    request = prompt_builder.build_request(query, [task.build_example(prompt_builder, demo_index)])
    if not request.labels:
        answer = task.format_answer(prompt_builder, query_index)
        (output,) = yield [replace(request, labels=(answer,), normalize_by_length=True)]
        return output.logprobs[0]
    (output,) = yield [request]
    label_logprobs = compute_log_softmax(dict(zip(request.labels, output.logprobs, strict=True)))
    return sum(math.exp(label_logprobs[label]) for label in prompt_builder.get_gold(query))
