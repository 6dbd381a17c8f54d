"""A model before its weights are loaded, which is sufficient to build prompts and to look up cached results."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Protocol

from workbench.inference.engine.base import Engine
from workbench.inference.requests import ModelOutput, Request
from workbench.inference.usage import UsageCounter
from workbench.prompt.renderer import Renderer
from workbench.prompt.tokenizer import Tokenizer

SHARD_INDEX_PATTERN = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")


class ProgressCallback(Protocol):
    def __call__(self, title: str, detail: str = "", /) -> None:
        """`title` names an operation, such as "Downloading org/model". `detail` is its state, such as "1 of 2 MB"."""


@dataclass(frozen=True)
class ModelSpec:
    """The settings that select a model and its load options."""

    name: str
    revision: str | None
    dtype: str
    quantization: str
    gpu_layers: int
    device: str
    local_path: Path | None
    metadata_digest: str
    """A digest that changes when the local files, or the server's configuration, change."""


@dataclass(frozen=True)
class ModelIdentity:
    """Everything other than the request that can change a model's output. It is part of every cache key."""

    weights_id: str
    """A content hash, or NAME@COMMIT for a hub model."""
    backend: str
    dtype: str
    device: str

    @property
    def commit(self) -> str:
        """The commit hash in `weights_id`. It is meaningful only for a hub model."""
        return self.weights_id.rpartition("@")[2]


class Scheduler(Protocol):
    """Executes requests: `LocalScheduler` on an engine in this process, or `RemoteScheduler` on a server."""

    @property
    def target_queue_depth(self) -> int:
        """The number of pending requests that the scheduler needs for full throughput."""

    @property
    def fatal_error(self) -> Exception | None:
        """The error that made the scheduler unusable, or None."""

    @property
    def high_priority_usage(self) -> UsageCounter: ...

    @property
    def normal_priority_usage(self) -> UsageCounter: ...

    def reserve_capacity(self, requests: Sequence[Request]) -> None:
        """Size the KV cache for `requests`. Call it for each batch, before the requests are submitted."""

    def submit_request(
        self, request: Request, on_output: Callable[[ModelOutput], None], *, is_high_priority: bool = False
    ) -> None:
        """Enqueue `request`. A later `run_step` calls `on_output`."""

    def cancel_requests(self, *, is_high_priority: bool) -> None:
        """Discard all pending requests whose priority matches `is_high_priority`."""

    def run_step(self) -> int:
        """Run one scheduling step, deliver the finished outputs, and return the number of evaluated tokens."""


@dataclass(frozen=True)
class Model:
    """A local model has `load_engine`, and a remote model has `create_scheduler`."""

    identity: ModelIdentity
    tokenizer: Tokenizer
    load_engine: Callable[[ProgressCallback], Engine] | None = None
    parameter_count: int | None = None
    create_scheduler: Callable[[Renderer], Scheduler] | None = None
    release_memory: Callable[[], None] = lambda: None
    """Called after the engine is deleted, to free the memory that the backend's allocator still reserves."""


def is_path_like(name: str) -> bool:
    """Whether `name` can only be a path, and not a hub id."""
    return name.startswith((".", "/", "~"))


def get_shard_pattern(file: str) -> str:
    """A glob pattern that matches `file`, or all shards if `file` is a shard of a split GGUF model."""
    return SHARD_INDEX_PATTERN.sub("-" + "[0-9]" * 5, escape(file))
