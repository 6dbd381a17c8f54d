"""Trains a LoRA adapter for in-context learning, on MetaICL or PICL episodes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import Trainer, TrainingArguments, set_seed

from workbench.data.documents import convert_table_to_document, describe_empty_pages, read_document
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.inference import hub
from workbench.inference.hf.causal_lm import load_causal_lm
from workbench.inference.hf.cpu_tuning import keep_freed_memory
from workbench.inference.hf.lora import is_adapter
from workbench.inference.model import ModelSpec
from workbench.inference.registry import get_backend, resolve_model_spec
from workbench.runner.execution.arm_setup import Embedder
from workbench.runner.execution.model_manager import ModelHandle
from workbench.runner.in_process import InProcessRunner
from workbench.training import losses, metaicl, picl
from workbench.training.datasets import build_training_tasks, collect_query_phrases
from workbench.training.metaicl import Episode
from workbench.training.output_directory import TrainingDirectory, run_trainer
from workbench.utils.file_io import write_bytes

LORA_RANK = 8
LEARNING_RATE = 5e-4
EPISODES_PER_STEP = 4


class EpisodeTrainer(Trainer):
    """Uses batches of one episode, which need no padding, and computes only the logits that the loss needs."""

    def __init__(self, model: Any, arguments: TrainingArguments, episodes: Sequence[Episode]) -> None:
        super().__init__(model, arguments, _collate_episode, list(episodes))
        self.model_accepts_loss_kwargs = False  # so that the losses of a step's episodes are averaged

    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        input_ids = inputs["input_ids"]
        target_length = inputs["target_length"]
        logits = model(input_ids=input_ids, logits_to_keep=target_length + 1, use_cache=False).logits
        return losses.compute_suffix_loss(logits[0], input_ids[0], target_length)


def warm_up_on_sessions(
    experiments: Sequence[Experiment],
    test_experiment: Experiment,
    output_directory: Path,
    runner: InProcessRunner,
    episode_count: int,
    seed: int,
    *,
    randomize_position: bool,
) -> None:
    tasks = build_training_tasks(experiments, [test_experiment], seed)
    model_handle = _open_base_model(test_experiment, runner)
    episodes = metaicl.build_episodes(tasks, model_handle, episode_count, seed, randomize_position=randomize_position)
    inputs = [model_handle.model.identity.weights_id, _encode_episodes(episodes)]
    directory = TrainingDirectory(output_directory, inputs, seed, runner.model_manager.device)
    _train_adapter(directory, model_handle, episodes)


def warm_up_on_text(
    files: Sequence[Path],
    other_experiments: Sequence[Experiment],
    test_experiment: Experiment,
    output_directory: Path,
    runner: InProcessRunner,
    episode_count: int,
    seed: int,
) -> None:
    """A paragraph that contains a query of `test_experiment` or of `other_experiments` is excluded."""
    tables = [read_document(Path(), str(file)) for file in files]
    for table in tables:
        if notice := describe_empty_pages(table):
            runner.report_progress(notice)
    documents = [convert_table_to_document(table) for table in tables]
    model_handle = _open_base_model(test_experiment, runner)
    query_phrases = collect_query_phrases([*other_experiments, test_experiment])
    paragraphs = picl.extract_paragraphs(documents, model_handle.renderer.count_tokens, query_phrases)
    encoder_name = test_experiment.session.encoder
    inputs = [model_handle.model.identity.weights_id, paragraphs, encoder_name, episode_count]
    directory = TrainingDirectory(output_directory, inputs, seed, runner.model_manager.device)

    # The episodes are saved, so that a resumed training continues with the same ones.
    episodes_path = directory.prepare_work_path("episodes.json")
    if not episodes_path.exists():
        embedder = Embedder(runner.store, runner.model_manager, test_experiment.path.parent)
        embeddings = runner.run_to_completion(embedder.get_embeddings(encoder_name, paragraphs))
        episodes = picl.build_episodes(paragraphs, embeddings, runner, model_handle, episode_count, seed)
        write_bytes(episodes_path, json.dumps(_encode_episodes(episodes)).encode())
        runner.model_manager.unload_model()
    _train_adapter(directory, model_handle, _decode_episodes(json.loads(episodes_path.read_bytes())))


def _encode_episodes(episodes: Sequence[Episode]) -> list[list[Any]]:
    """The format in episodes.json, and in the digest that identifies a resumable training."""
    return [[episode.tokens, episode.target_length] for episode in episodes]


def _decode_episodes(records: Sequence[Sequence[Any]]) -> list[Episode]:
    return [Episode(tokens=tuple(tokens), target_length=target_length) for tokens, target_length in records]


def _open_base_model(experiment: Experiment, runner: InProcessRunner) -> ModelHandle:
    spec = resolve_model_spec(experiment.session, experiment.path.parent, runner.model_manager.device)
    if not get_backend(spec.name).supports_training or (spec.local_path and is_adapter(spec.local_path)):
        raise InputError(f"A warm-up requires a full transformers checkpoint, and {spec.name} is not one.")
    if spec.quantization != "none":
        raise InputError("A warm-up trains on unquantized weights, so do not set 'quantization'.")
    return runner.open_model(spec)


def _fetch_model_directory(spec: ModelSpec, commit: str | None) -> Path:
    """`commit` is None for a local model."""
    directory = spec.local_path or hub.fetch_tokenizer(spec.name, commit, lambda *_: None)
    if commit:
        hub.fetch_weights(spec.name, commit, lambda *_: None)
    return directory


def _train_adapter(directory: TrainingDirectory, model_handle: ModelHandle, episodes: Sequence[Episode]) -> None:
    spec = model_handle.spec
    commit = None if spec.local_path else model_handle.model.identity.commit
    model_directory = _fetch_model_directory(spec, commit)
    set_seed(directory.seed)
    keep_freed_memory()
    base_model = load_causal_lm(model_directory, "bfloat16" if directory.supports_bfloat16 else "float32", None)
    if not directory.is_on_cpu:  # on an accelerator, memory is a tighter limit than time
        base_model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    lora_config = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(base_model, lora_config)

    arguments = TrainingArguments(
        **directory.build_trainer_arguments(
            "adapter",
            learning_rate=LEARNING_RATE,
            remove_unused_columns=False,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=EPISODES_PER_STEP,
        )
    )
    arguments._n_gpu = min(1, arguments.n_gpu)  # a batch of one episode cannot be split across GPUs
    run_trainer(EpisodeTrainer(model, arguments, episodes), "Training")

    adapter_config = model.peft_config["default"]
    adapter_config.base_model_name_or_path = str(spec.local_path or spec.name)
    adapter_config.revision = commit
    result_directory = directory.prepare_work_path("result")
    model.save_pretrained(str(result_directory), save_embedding_layers=False)
    (result_directory / "README.md").unlink(missing_ok=True)  # peft writes an unfilled model card
    directory.publish_result(result_directory)


def _collate_episode(batch: Sequence[Episode]) -> dict[str, Any]:
    (episode,) = batch
    return {"input_ids": torch.tensor([episode.tokens]), "target_length": episode.target_length}
