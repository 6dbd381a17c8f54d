"""The `paces` table: the latest tokens per second of each model on each host, for estimating a run's duration."""

import socket

from workbench.inference.model import ModelSpec
from workbench.store.database import Store
from workbench.utils.hashing import compute_digest


def record_throughput(store: Store, model_spec: ModelSpec, tokens_per_second: float, *, is_lower_bound: bool) -> None:
    """A lower bound, as measured from a few small batches, never replaces a higher stored value."""
    if is_lower_bound:
        tokens_per_second = max(tokens_per_second, get_throughput(store, model_spec) or 0)
    statement = "INSERT OR REPLACE INTO paces (model, tokens_per_second) VALUES (?, ?)"
    store.execute(statement, [_compute_key(model_spec), tokens_per_second])


def get_throughput(store: Store, model_spec: ModelSpec) -> float | None:
    row = store.execute("SELECT tokens_per_second FROM paces WHERE model = ?", [_compute_key(model_spec)]).fetchone()
    return row[0] if row else None


def _compute_key(model_spec: ModelSpec) -> str:
    load_options = [model_spec.dtype, model_spec.quantization, model_spec.gpu_layers, model_spec.device]
    return compute_digest([socket.gethostname(), str(model_spec.local_path or model_spec.name), load_options])
