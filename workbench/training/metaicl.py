"""MetaICL episodes (Min et al., 2022): a few-shot prompt and its answer, with the loss on the answer only."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from workbench.config.schema import DEFAULT_SHOTS, MAIN_POSITIONS
from workbench.errors import InputError
from workbench.methods.prompt_builder import PromptBuilder
from workbench.prompt.renderer import Renderer
from workbench.prompt.tokenizer import TokenIds
from workbench.runner.execution.model_manager import ModelHandle
from workbench.training.datasets import TrainingTask
from workbench.utils.sampling import choose_item, create_rng

MAX_EPISODE_TOKENS = 2048
MAX_CONSECUTIVE_OVERFLOWS = 50


class Episode(NamedTuple):
    tokens: TokenIds
    target_length: int
    """The number of final tokens on which the loss is computed."""


def build_episodes(
    tasks: Sequence[TrainingTask], model_handle: ModelHandle, episode_count: int, seed: int, *, randomize_position: bool
) -> list[Episode]:
    """Take episodes from the tasks in round-robin order."""
    iterators = [
        _iter_episodes(task, model_handle, create_rng([seed, task_index], "episodes"), randomize_position)
        for task_index, task in enumerate(tasks)
    ]
    return [next(iterator) for iterator in islice(cycle(iterators), episode_count)]


def _iter_episodes(
    task: TrainingTask, model_handle: ModelHandle, rng: Random, randomize_position: bool
) -> Iterator[Episode]:
    session = task.experiment.session
    token_counter = model_handle.create_token_counter(session)
    if randomize_position:
        prompt_builders = [task.create_prompt_builder(token_counter, position=position) for position in MAIN_POSITIONS]
    else:
        prompt_builders = [task.create_prompt_builder(token_counter)]
    sample_count = len(task.samples)
    # Unlike `requested_shot_count`, `shot_count` is never 0, and ignores pinned demos, which training does not use.
    shot_count = min(session.shots or DEFAULT_SHOTS, sample_count - 1)
    max_length = min(MAX_EPISODE_TOKENS, token_counter.context_length or MAX_EPISODE_TOKENS)
    overflow_count = 0
    for query_index in cycle(range(sample_count)):
        prompt_builder = choose_item(prompt_builders, rng)
        demo_indices = _draw_demo_indices(sample_count, shot_count, query_index, rng)
        episode = _build_episode(task, prompt_builder, model_handle.renderer, query_index, demo_indices)
        if len(episode.tokens) <= max_length:
            overflow_count = 0
            yield episode
            continue
        overflow_count += 1
        if overflow_count > MAX_CONSECUTIVE_OVERFLOWS:
            raise InputError(f"The prompts of {task.experiment.path.name} exceed {max_length:,} tokens. Lower 'shots'.")


def _draw_demo_indices(sample_count: int, shot_count: int, query_index: int, rng: Random) -> list[int]:
    demo_indices: list[int] = []
    while len(demo_indices) < shot_count:
        demo_index = choose_item(range(sample_count), rng)
        if demo_index != query_index and demo_index not in demo_indices:
            demo_indices.append(demo_index)
    return demo_indices


def _build_episode(
    task: TrainingTask, prompt_builder: PromptBuilder, renderer: Renderer, query_index: int, demo_indices: Sequence[int]
) -> Episode:
    examples = [task.build_example(prompt_builder, demo_index) for demo_index in demo_indices]
    request = prompt_builder.build_request(task.samples[query_index], examples)
    prompt = renderer.render(request.chat)
    answer = task.format_answer(prompt_builder, query_index)
    if request.labels:
        target_ids = prompt.get_label_ids(request.labels)[request.labels.index(answer)]
    else:
        target_ids = prompt.get_label_ids((answer,))[0] + renderer.answer_end_ids
    return Episode(prompt.token_ids + target_ids, len(target_ids))
