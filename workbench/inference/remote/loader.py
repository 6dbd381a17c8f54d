"""The loader of the server backend: from `server:NAME` to a model."""

from functools import partial

from workbench.inference.model import Model, ModelIdentity, ModelSpec, ProgressCallback
from workbench.inference.remote.config import find_server
from workbench.inference.remote.replica_pool import ReplicaPool
from workbench.inference.remote.scheduler import RemoteScheduler

# `ModelIdentity.dtype` of a server, which reports no dtype and so is checked for numerical noise. Part of cache keys.
SERVER_DTYPE = "server arithmetic"


def open_server_model(spec: ModelSpec, on_progress: ProgressCallback) -> Model:
    pool = ReplicaPool(spec.name, find_server(spec.name))
    first_client = pool.initial_clients[0]
    tokenizer = first_client.create_tokenizer(pool, on_progress)
    context_lengths = [client.context_length for client in pool.initial_clients if client.context_length]
    tokenizer.context_length = min(context_lengths, default=None)
    identity = ModelIdentity(pool.weights_id, first_client.backend_name, SERVER_DTYPE, "server")
    return Model(
        identity,
        tokenizer,
        parameter_count=first_client.parameter_count,
        create_scheduler=partial(RemoteScheduler, pool),
    )
