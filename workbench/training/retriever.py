"""Fine-tunes a sentence encoder to retrieve demos, with EPR's contrastive loss or UDR's ranking loss and re-mining."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from torch import Tensor, nn

from workbench.experiment.experiment import Experiment
from workbench.inference.encoder import load_sentence_transformer
from workbench.inference.hf.cpu_tuning import keep_freed_memory
from workbench.inference.registry import resolve_encoder_spec, resolve_model_spec
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.runner.execution.model_manager import ModelHandle
from workbench.runner.in_process import InProcessRunner
from workbench.training import losses, retriever_data
from workbench.training.candidate_scoring import Candidates, rank_candidates
from workbench.training.datasets import TrainingTask, build_training_tasks
from workbench.training.output_directory import TrainingDirectory, run_trainer
from workbench.utils.file_io import write_bytes

SIMILARITY_SCALE = 20  # the inverse temperature: the range of cosine similarities is too narrow for a softmax
BATCH_SIZE = 16
LEARNING_RATE = 5e-5


@dataclass(frozen=True)
class RetrieverObjective:
    round_count: int
    """The first round mines candidates with BM25, and each later round with the encoder of the previous one."""
    ranking_loss_weight: float
    """The weight of the ranking loss. The contrastive loss has the weight `1 - ranking_loss_weight`."""
    sample_demos: retriever_data.DemoSampler


OBJECTIVES = {
    "epr": RetrieverObjective(
        round_count=1, ranking_loss_weight=0, sample_demos=retriever_data.sample_contrastive_pair
    ),
    "udr": RetrieverObjective(round_count=2, ranking_loss_weight=0.8, sample_demos=retriever_data.sample_ranked_list),
}


class RetrieverLoss(nn.Module):
    def __init__(self, model: SentenceTransformer, ranking_loss_weight: float) -> None:
        super().__init__()
        self.model = model
        self.ranking_loss_weight = ranking_loss_weight

    def forward(self, columns: Iterable[dict[str, Tensor]], labels: None) -> Tensor:
        """`columns` is a batch of queries, followed by a batch of demos for each rank, best first."""
        query_embeddings, *demo_embeddings = map(self._embed_column, columns)
        batch_size = len(query_embeddings)
        device = query_embeddings.device
        with torch.autocast(device.type, enabled=False):
            similarities = SIMILARITY_SCALE * query_embeddings @ torch.cat(demo_embeddings).T
        # The diagonal of each rank's block pairs a query with its own candidate.
        candidate_similarities = torch.stack([block.diagonal() for block in similarities.split(batch_size, 1)], 1)
        contrastive_loss = losses.compute_contrastive_loss(similarities, torch.arange(batch_size, device=device))
        ranking_loss = losses.compute_ranking_loss(candidate_similarities)
        return self.ranking_loss_weight * ranking_loss + (1 - self.ranking_loss_weight) * contrastive_loss

    def _embed_column(self, features: dict[str, Tensor]) -> Tensor:
        return nn.functional.normalize(self.model(features)["sentence_embedding"].float())


def train_retriever(
    experiments: Sequence[Experiment],
    output_directory: Path,
    runner: InProcessRunner,
    loss_name: str,
    max_query_count: int,
    epoch_count: int,
    seed: int,
) -> None:
    objective = OBJECTIVES[loss_name]
    tasks = build_training_tasks(experiments, [], seed)
    device = runner.model_manager.device
    encoder_spec = resolve_encoder_spec(experiments[0].session.encoder, experiments[0].path.parent, device)
    encoder = runner.run_to_completion(runner.model_manager.open_encoder(encoder_spec))
    scoring_models = [
        runner.open_model(resolve_model_spec(experiment.session, experiment.path.parent, device))
        for experiment in experiments
    ]
    task_inputs = [_list_task_inputs(task, model) for task, model in zip(tasks, scoring_models, strict=True)]
    inputs = [task_inputs, encoder.weights_id, loss_name, max_query_count, epoch_count]
    directory = TrainingDirectory(output_directory, inputs, seed, device)
    runner.run_to_completion(runner.model_manager.load_encoder(encoder))
    keep_freed_memory()

    model = encoder.model
    task_texts = [retriever_data.build_retrieval_texts(task) for task in tasks]
    for round_number in range(1, objective.round_count + 1):
        result_directory = directory.prepare_work_path(f"encoder-{round_number}")
        if result_directory.exists():
            model = load_sentence_transformer(result_directory, str(result_directory), str(model.device))
            continue
        if round_number == 1:
            candidates = [retriever_data.mine_with_bm25(task, max_query_count) for task in tasks]
        else:
            candidates = [retriever_data.mine_with_encoder(model, texts, max_query_count) for texts in task_texts]
        rankings_path = directory.prepare_work_path(f"verdicts-{round_number}.json")
        rankings = _load_or_compute_rankings(rankings_path, tasks, candidates, runner, scoring_models)
        datasets = retriever_data.build_datasets(
            rankings, task_texts, objective.sample_demos, epoch_count / objective.round_count, [seed, round_number]
        )
        arguments = directory.build_trainer_arguments(
            f"round-{round_number}", per_device_train_batch_size=BATCH_SIZE, learning_rate=LEARNING_RATE
        )
        loss = RetrieverLoss(model, objective.ranking_loss_weight)
        trainer = SentenceTransformerTrainer(
            model, SentenceTransformerTrainingArguments(**arguments), datasets, loss=loss
        )
        run_trainer(trainer, f"Training, round {round_number} of {objective.round_count}")
        staging_directory = directory.prepare_work_path("saving")
        model.save(str(staging_directory), create_model_card=False)  # a model card would quote the training data
        staging_directory.rename(result_directory)
    directory.publish_result(result_directory)


def _list_task_inputs(task: TrainingTask, scoring_model: ModelHandle) -> list[object]:
    """The values of `task` in the digest that identifies a resumable training."""
    rows = [sample.row for sample in task.samples]
    settings = task.create_prompt_builder(APPROXIMATE_TOKEN_COUNTER).settings
    return [rows, settings.to_raw_config(), scoring_model.model.identity.weights_id]


def _load_or_compute_rankings(
    path: Path,
    tasks: Sequence[TrainingTask],
    task_candidates: Sequence[Candidates],
    runner: InProcessRunner,
    scoring_models: Sequence[ModelHandle],
) -> list[Candidates]:
    """The rankings are saved to `path`, so that a resumed round has the same examples even after cache pruning."""
    if not path.exists():
        task_rankings = [
            rank_candidates(task, candidates, runner, scoring_model)
            for task, candidates, scoring_model in zip(tasks, task_candidates, scoring_models, strict=True)
        ]
        write_bytes(path, json.dumps([list(rankings.items()) for rankings in task_rankings]).encode())
        runner.model_manager.unload_model()
    return [dict(ranking_pairs) for ranking_pairs in json.loads(path.read_bytes())]
