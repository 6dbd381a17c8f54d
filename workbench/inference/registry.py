"""The registry of backends: from the `model` setting to a `ModelSpec`, and from that to a `Model`.

A new backend needs a loader, `(ModelSpec, ProgressCallback) -> Model`, and an entry in `BACKENDS`.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from workbench.config.schema import Settings
from workbench.errors import InputError
from workbench.inference.engine.base import Engine
from workbench.inference.hf.lora import compute_metadata_digest_with_base
from workbench.inference.model import Model, ModelIdentity, ModelSpec, ProgressCallback, is_path_like
from workbench.inference.remote.config import SERVER_PREFIX, find_server
from workbench.inference.remote.dialects import DIALECTS
from workbench.inference.weight_files import resolve_model_path
from workbench.utils.hashing import compute_digest
from workbench.utils.paths import expand_user_path
from workbench.utils.text import join_with_conjunction

LLAMA_INSTALL_COMMAND = "pip install 'llama-cpp-python>=0.3.38'"
# `ModelSpec.device` of a remote model. It is part of the key under which throughput is stored.
REMOTE_DEVICE = "server"


@dataclass(frozen=True)
class OptionalDependency:
    package: str
    install_command: str


@dataclass(frozen=True)
class Backend:
    label: str
    """The backend's name in messages, as in "GGUF models need ..."."""
    loader: str
    """The function `(ModelSpec, ProgressCallback) -> Model`, as "module:attribute". It must not load the weights."""
    identity_name: str | None = None
    """`ModelIdentity.backend` of its models, without the version. For a server, its `Dialect` has this name."""
    name_prefix: str | None = None
    name_suffix: str | None = None
    """A lower-case suffix of model names, matched case-insensitively if no backend's `name_prefix` matches."""
    dependency: OptionalDependency | None = None
    is_remote: bool = False
    """Whether the weights are in another process. If so, no local device is used, and the weights can change."""
    is_chat_only: bool = False
    """Whether the backend accepts only chat messages. If so, it has no logprobs, and its token ids are placeholders."""
    supports_training: bool = False
    fixed_settings: tuple[str, ...] = ()
    """Settings that must have their default values, because the server determines them."""
    get_endpoint_config: Callable[[str], object] | None = None
    """For a remote backend: the configuration that a model name refers to. Raises `InputError` if there is none."""
    download_size_function: str | None = None
    """The function from a hub name to its size in bytes, as "module:attribute". None if nothing is downloaded."""
    has_file_in_hub_name: bool = False
    """Whether a hub name has the form ORG/REPOSITORY/FILE."""
    cpu_memory_factor: int = 1
    """The size of the loaded weights on a CPU, divided by the size of their files."""


BACKENDS: dict[str, Backend] = {
    "transformers": Backend(
        label="transformers",
        loader="workbench.inference.hf.loader:open_transformers_model",
        identity_name="transformers",
        supports_training=True,
        download_size_function="workbench.inference.hub:fetch_weights_size",
        cpu_memory_factor=2,  # weights are published in 16 bits, and a CPU computes in 32
    ),
    "llamacpp": Backend(
        label="GGUF",
        loader="workbench.inference.llamacpp.loader:open_gguf_model",
        identity_name="llama-cpp-python",
        name_suffix=".gguf",
        dependency=OptionalDependency("llama-cpp-python", LLAMA_INSTALL_COMMAND),
        download_size_function="workbench.inference.hub:fetch_gguf_size",
        has_file_in_hub_name=True,
    ),
    "server": Backend(
        label="server",
        loader="workbench.inference.remote.loader:open_server_model",
        name_prefix=SERVER_PREFIX,
        is_remote=True,
        fixed_settings=("dtype", "quantization", "revision"),
        get_endpoint_config=find_server,
    ),
}
DEFAULT_BACKEND = "transformers"


def get_backend(model_name: str) -> Backend:
    """A server's dialect is unknown until it is opened, so read `is_chat_only` from `get_backend_for_identity`."""
    for backend in BACKENDS.values():
        if backend.name_prefix and model_name.startswith(backend.name_prefix):
            return backend
    for backend in BACKENDS.values():
        if backend.name_suffix and model_name.lower().endswith(backend.name_suffix):
            return backend
    return BACKENDS[DEFAULT_BACKEND]


def get_backend_for_identity(identity: ModelIdentity) -> Backend:
    """The backend of an opened or stored model. An unknown `identity.backend` maps to the default backend."""
    for backend in BACKENDS.values():
        if backend.identity_name and _has_backend_name(identity, backend.identity_name):
            return backend
    for dialect in DIALECTS.values():
        if _has_backend_name(identity, dialect.backend_name):
            return replace(BACKENDS["server"], is_chat_only=dialect.is_chat_only)
    return BACKENDS[DEFAULT_BACKEND]


def check_nonlocal_name(model_name: str, hint: str = "") -> None:
    """For a name that is not an existing path: raise `InputError` unless it can be a hub model or a known server."""
    backend = get_backend(model_name)
    if backend.get_endpoint_config:
        backend.get_endpoint_config(model_name)
    elif is_path_like(model_name) or (backend.has_file_in_hub_name and model_name.count("/") < 2):
        raise InputError(f"There is no model at {model_name}. {hint}".rstrip())


def resolve_model_spec(settings: Settings, session_directory: Path, device: str) -> ModelSpec:
    backend = get_backend(settings.model)
    _check_fixed_settings(backend, settings)
    if backend.is_remote:
        return _create_remote_spec(backend, settings.model)
    local_path, metadata_digest = _find_local_files(settings.model, session_directory)
    return ModelSpec(
        name=settings.model,
        revision=settings.revision,
        dtype=settings.dtype,
        quantization=settings.quantization,
        gpu_layers=settings.gpu_layers,
        device=device,
        local_path=local_path,
        metadata_digest=metadata_digest,
    )


def resolve_encoder_spec(name: str, session_directory: Path, device: str) -> ModelSpec:
    local_path, metadata_digest = _find_local_files(name, session_directory)
    return ModelSpec(
        name=name,
        revision=None,
        dtype="float32",
        quantization="none",
        gpu_layers=0,
        device=device,
        local_path=local_path,
        metadata_digest=metadata_digest,
    )


def open_model(spec: ModelSpec, on_progress: ProgressCallback) -> Model:
    """Load the tokenizer, downloading its files if necessary. The weights are loaded later."""
    backend = get_backend(spec.name)
    if backend.is_remote:
        on_progress(f"Connecting to {spec.name}")
    else:
        if not spec.local_path:
            check_nonlocal_name(spec.name, "A relative path starts at the session file's directory.")
        on_progress(f"Opening {spec.name}")
    model = _import_loader(backend)(spec, on_progress)
    if model.load_engine:
        return replace(model, load_engine=partial(_load_if_unchanged, model.load_engine, spec))
    return model


def _has_backend_name(identity: ModelIdentity, name: str) -> bool:
    return identity.backend == name or identity.backend.startswith(f"{name} ")


def _check_fixed_settings(backend: Backend, settings: Settings) -> None:
    for key in backend.fixed_settings:
        value = getattr(settings, key)
        if value and value != Settings.model_fields[key].default:
            key_list = join_with_conjunction((f"'{fixed_key}'" for fixed_key in backend.fixed_settings), "and")
            raise InputError(f"A {backend.label} has its own weights, so do not set {key_list}.")


def _create_remote_spec(backend: Backend, model_name: str) -> ModelSpec:
    endpoint_config = backend.get_endpoint_config(model_name) if backend.get_endpoint_config else None
    return ModelSpec(
        name=model_name,
        revision=None,
        dtype="auto",
        quantization="none",
        gpu_layers=0,
        device=REMOTE_DEVICE,
        local_path=None,
        metadata_digest=compute_digest(str(endpoint_config)),
    )


def _find_local_files(name: str, session_directory: Path) -> tuple[Path | None, str]:
    """The path that `name` refers to and its metadata digest, or `(None, "")` if the path does not exist."""
    path = resolve_model_path(session_directory / expand_user_path(name))
    if not os.path.lexists(path):
        return None, ""
    return path, compute_metadata_digest_with_base(path)


def _import_loader(backend: Backend) -> Callable[[ModelSpec, ProgressCallback], Model]:
    try:
        loader: Callable[[ModelSpec, ProgressCallback], Model] = resolve_name(backend.loader)
    except ModuleNotFoundError as error:
        if not (dependency := backend.dependency):
            raise
        raise InputError(
            f"{backend.label} models need {dependency.package}. Install it with: {dependency.install_command}"
        ) from error
    return loader


def _load_if_unchanged(
    load_engine: Callable[[ProgressCallback], Engine], spec: ModelSpec, on_progress: ProgressCallback
) -> Engine:
    """Raise InputError if the files changed between hashing and loading, which happens at the first cache miss."""
    engine = load_engine(on_progress)
    if spec.local_path and compute_metadata_digest_with_base(spec.local_path) != spec.metadata_digest:
        raise InputError(f"The files of {spec.name} changed after the model was opened. Start the run again.")
    return engine
