"""Sentence encoders. An encoder's identity, which keys its cached embeddings, is known without loading it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
lazy import transformers
lazy from sentence_transformers import SentenceTransformer
lazy from sentence_transformers.base.modules import Transformer

from workbench.errors import InputError
from workbench.inference.fingerprints import compute_content_hash
from workbench.inference.hf import checkpoints
from workbench.inference.hf.lora import find_local_base
from workbench.inference.model import ModelSpec, ProgressCallback, is_path_like
from workbench.inference.requests import Embeddings
lazy from workbench.inference import hub

CONFIG_FILES = ["config.json", "modules.json"]
AUXILIARY_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model", "[0-9]_*/model.safetensors"]
RESERVED_TOKEN_COUNT = 4  # subtracted from `max_seq_length`, for the special tokens added to each chunk


class Encoder:
    def __init__(self, spec: ModelSpec, on_progress: ProgressCallback) -> None:
        self.spec = spec
        if spec.local_path:
            self.directory = spec.local_path
            self.weights_id = compute_content_hash(self.directory, on_progress)
        elif is_path_like(spec.name):
            raise InputError(
                f"There is no encoder at {spec.name}. A relative path starts at the session file's directory."
            )
        else:
            self.directory = hub.fetch_files(spec.name, spec.revision, CONFIG_FILES, on_progress)
            self.weights_id = f"{spec.name}@{self.directory.name}"
        if base_directory := find_local_base(self.directory):
            self.weights_id = f"{compute_content_hash(base_directory, on_progress)}+{self.weights_id}"

    @property
    def is_verified(self) -> bool:
        return checkpoints.is_verified(["encoder", self.weights_id])

    def load_model(self, on_progress: ProgressCallback) -> Any:
        if not self.spec.local_path:
            commit = self.directory.name
            hub.fetch_files(self.spec.name, commit, ["tokenizer_config.json", *AUXILIARY_FILES], on_progress)
            hub.fetch_weights(self.spec.name, commit, on_progress)
        on_progress("Loading the encoder")
        return self.model

    @cached_property
    def model(self) -> Any:
        transformers.logging.disable_progress_bar()
        device = None if self.spec.device == "auto" else self.spec.device
        model = load_sentence_transformer(self.directory, self.spec.name, device)
        checkpoints.mark_verified(["encoder", self.weights_id])
        return model

    def embed_texts(self, texts: Sequence[str]) -> Embeddings:
        """A text longer than `max_seq_length` is split into chunks, whose embeddings are averaged by token count."""
        tokenized_chunks = self.model.tokenizer(
            list(texts),
            add_special_tokens=False,
            max_length=self.model.max_seq_length - RESERVED_TOKEN_COUNT,
            truncation=True,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        text_indices = tokenized_chunks["overflow_to_sample_mapping"]
        chunk_offsets = tokenized_chunks["offset_mapping"]
        chunks = [
            texts[text_index][offsets[0][0] : offsets[-1][1]] if offsets else ""
            for text_index, offsets in zip(text_indices, chunk_offsets, strict=True)
        ]
        chunk_embeddings = self.model.encode(chunks, normalize_embeddings=True, show_progress_bar=False)
        chunk_weights = np.array([[len(offsets) or 1] for offsets in chunk_offsets], np.float32)
        weighted_sums = np.zeros((len(texts), chunk_embeddings.shape[1]), np.float32)
        np.add.at(weighted_sums, text_indices, chunk_embeddings * chunk_weights)
        embeddings: Embeddings = weighted_sums / np.linalg.norm(weighted_sums, axis=1, keepdims=True)
        return embeddings


def load_sentence_transformer(directory: Path, name: str, device: str | None) -> Any:
    with checkpoints.guard_loading(directory, f"{name} cannot be loaded as a sentence encoder"):
        options = {"ignore_mismatched_sizes": True}  # so that `require_loaded_parameters` can name the tensors
        model = SentenceTransformer(str(directory), device=device, local_files_only=True, model_kwargs=options)
    for module in model.modules():
        if isinstance(module, Transformer):
            checkpoints.require_loaded_parameters(directory, module.auto_model)
    return model
