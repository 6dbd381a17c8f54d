"""Training data for a demo retriever: candidate mining, and the examples that each objective samples."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

import numpy as np
from datasets import Dataset, DatasetDict
from sentence_transformers import SentenceTransformer

from workbench.methods.bm25 import Bm25Index
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.training.candidate_scoring import Candidates
from workbench.training.datasets import TrainingTask
from workbench.utils.sampling import choose_item, create_rng, shuffle_items

CANDIDATE_COUNT = 16
EPR_POOL_SIZE = 3  # the number of top-ranked (positive) and bottom-ranked (hard negative) candidates to sample from
UDR_SAMPLE_SIZE = 6

DemoSampler = Callable[[Sequence[int], int, Random], list[int]]
"""Selects demos, best first, from a query's ranking. Its arguments are `(ranking, min_ranking_length, rng)`."""


class RetrievalTexts(NamedTuple):
    """The retrieval text of each sample of a task, formatted as a query and as a demo."""

    queries: list[str]
    demos: list[str]


def build_retrieval_texts(task: TrainingTask) -> RetrievalTexts:
    prompt_builder = task.create_prompt_builder(APPROXIMATE_TOKEN_COUNTER)
    return RetrievalTexts(
        queries=[prompt_builder.get_retrieval_text(sample) for sample in task.samples],
        demos=[prompt_builder.get_retrieval_text_with_gold(sample) for sample in task.samples],
    )


def mine_with_bm25(task: TrainingTask, max_query_count: int) -> Candidates:
    """Match answers, as EPR does. If the answer is only a label or a number, match inputs instead."""
    prompt_builder = task.create_prompt_builder(APPROXIMATE_TOKEN_COUNTER)
    task_config = task.experiment.session.task
    kind_spec = task_config.kind_spec
    if kind_spec.has_candidates or (kind_spec.is_numeric and not task_config.rationale):
        retrieval_texts = [prompt_builder.get_retrieval_text(sample) for sample in task.samples]
    else:
        retrieval_texts = [
            task.format_answer(prompt_builder, sample_index) for sample_index in range(len(task.samples))
        ]
    bm25_index = Bm25Index(retrieval_texts)
    return {
        query_index: _take_candidates(bm25_index.rank_documents(text), query_index)
        for query_index, text in enumerate(retrieval_texts[:max_query_count])
    }


def mine_with_encoder(model: SentenceTransformer, retrieval_texts: RetrievalTexts, max_query_count: int) -> Candidates:
    query_embeddings = np.asarray(model.encode(retrieval_texts.queries[:max_query_count], normalize_embeddings=True))
    demo_embeddings = np.asarray(model.encode(retrieval_texts.demos, normalize_embeddings=True))
    candidates = {}
    for query_index, query_embedding in enumerate(query_embeddings):
        ranking = np.argsort(-(demo_embeddings @ query_embedding), kind="stable").tolist()
        candidates[query_index] = _take_candidates(ranking, query_index)
    return candidates


def sample_contrastive_pair(ranking: Sequence[int], min_ranking_length: int, rng: Random) -> list[int]:
    """EPR's example: one positive and one hard negative."""
    pool_size = max(1, min(EPR_POOL_SIZE, len(ranking) // 2))
    return [choose_item(ranking[:pool_size], rng), choose_item(ranking[-pool_size:], rng)]


def sample_ranked_list(ranking: Sequence[int], min_ranking_length: int, rng: Random) -> list[int]:
    """UDR's example: a random subset in rank order. Its size is the same for all queries of a task."""
    sample_size = min(UDR_SAMPLE_SIZE, min_ranking_length)
    return sorted(shuffle_items(ranking, rng)[:sample_size], key=ranking.index)


def build_datasets(
    task_rankings: Sequence[Candidates],
    task_texts: Sequence[RetrievalTexts],
    sample_demos: DemoSampler,
    epoch_count: float,
    seed: object,
) -> DatasetDict:
    """One dataset for each task, whose size is proportional to the square root of the task's query count."""
    weights = [math.sqrt(len(rankings)) for rankings in task_rankings]
    total_example_count = epoch_count * sum(map(len, task_rankings))
    datasets = DatasetDict()
    for task_index, (rankings, retrieval_texts, weight) in enumerate(
        zip(task_rankings, task_texts, weights, strict=True)
    ):
        example_count = math.ceil(total_example_count * weight / sum(weights))
        examples = _iter_examples(rankings, retrieval_texts, sample_demos, create_rng(seed, "examples"))
        datasets[str(task_index)] = Dataset.from_list(list(islice(examples, example_count)))
    return datasets


def _take_candidates(ranking: Iterable[int], query_index: int) -> list[int]:
    return list(islice((index for index in ranking if index != query_index), CANDIDATE_COUNT))


def _iter_examples(
    rankings: Candidates, retrieval_texts: RetrievalTexts, sample_demos: DemoSampler, rng: Random
) -> Iterator[dict[str, str]]:
    min_ranking_length = min(map(len, rankings.values()))
    for query_index, ranking in cycle(rankings.items()):
        example = {"query": retrieval_texts.queries[query_index]}
        for rank, demo_index in enumerate(sample_demos(ranking, min_ranking_length, rng)):
            example[f"demo {rank}"] = retrieval_texts.demos[demo_index]
        yield example
