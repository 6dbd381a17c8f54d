"""The registry of server APIs. A new dialect needs a `ServerClient` subclass and an entry in `DIALECTS`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    client_class: str
    """The `ServerClient` subclass, as "module:attribute"."""
    backend_name: str
    """The prefix of `ModelIdentity.backend`. It is stored, and is part of every cache key."""
    owned_by: tuple[str, ...] = ()
    """The values of `owned_by` in `/v1/models` that select this dialect if the configuration names none."""
    is_chat_only: bool = False


DIALECTS: dict[str, Dialect] = {
    "llama": Dialect(
        client_class="workbench.inference.remote.clients.llama_server:LlamaServerClient",
        backend_name="llama-server",
        owned_by=("llama", "llamacpp"),
    ),
    "vllm": Dialect(
        client_class="workbench.inference.remote.clients.vllm:VllmClient",
        backend_name="vLLM",
        owned_by=("vllm",),
    ),
    "sglang": Dialect(
        client_class="workbench.inference.remote.clients.sglang:SglangClient",
        backend_name="SGLang",
        owned_by=("sglang",),
    ),
    "chat": Dialect(
        client_class="workbench.inference.remote.clients.openai_chat:OpenAIChatClient",
        backend_name="chat endpoint",
        is_chat_only=True,
    ),
}
DEFAULT_DIALECT = "chat"


def select_dialect(configured_name: str | None, owned_by: object) -> Dialect:
    """The configured dialect, else the one that matches the model card's `owned_by`, else the default."""
    if configured_name:
        return DIALECTS[configured_name]
    for dialect in DIALECTS.values():
        if owned_by in dialect.owned_by:
            return dialect
    return DIALECTS[DEFAULT_DIALECT]
