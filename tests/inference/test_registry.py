"""The registries of backends and dialects."""

from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.inference.helpers import load_engine, open_test_model
from tests.support.factories import make_experiment
from tests.support.reference import execute_requests
from tests.support.toy_backend import TOY_MODEL, compute_next_logprobs, register_toy_backend
from workbench.errors import InputError
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.model import ModelIdentity
from workbench.inference.registry import (
    BACKENDS,
    check_nonlocal_name,
    get_backend,
    get_backend_for_identity,
    resolve_model_spec,
)
from workbench.inference.remote.clients.base import ServerClient
from workbench.inference.remote.dialects import DIALECTS
from workbench.inference.requests import GenerateRequest, LoglikelihoodRequest
from workbench.prompt.renderer import Renderer


def test_registered_backend_scores_and_generates(monkeypatch):
    register_toy_backend(monkeypatch)
    model = open_test_model(TOY_MODEL)
    assert get_backend_for_identity(model.identity) is BACKENDS["toy"]
    scheduler = LocalScheduler(load_engine(model), Renderer(model.tokenizer))
    prompt = model.tokenizer.encode("abc abc a")
    labels = (model.tokenizer.encode("bc"), model.tokenizer.encode("x"))
    requests = [LoglikelihoodRequest(prompt, labels), GenerateRequest(prompt, 4)]
    (scoring_output, generation_output), _ = execute_requests(scheduler, requests)
    expected_logprobs = [
        sum(compute_next_logprobs(prompt + label[:index])[token] for index, token in enumerate(label))
        for label in labels
    ]
    assert scoring_output.logprobs == pytest.approx(expected_logprobs)
    assert generation_output.text == "bc a"


@pytest.mark.parametrize("name", BACKENDS)
def test_backend_entry_resolves(name):
    backend = BACKENDS[name]
    assert callable(resolve_name(backend.loader))
    if backend.download_size_function:
        assert callable(resolve_name(backend.download_size_function))


@pytest.mark.parametrize("name", DIALECTS)
def test_dialect_entry_resolves(name):
    assert issubclass(resolve_name(DIALECTS[name].client_class), ServerClient)


@pytest.mark.parametrize(
    ("model_name", "backend_name"),
    [
        ("org/model", "transformers"),
        ("./model", "transformers"),
        ("model.GGUF", "llamacpp"),
        ("org/repository/model.gguf", "llamacpp"),
        ("server:box", "server"),
        ("server:box.gguf", "server"),
    ],
)
def test_backend_is_selected_by_model_name(model_name, backend_name):
    assert get_backend(model_name) is BACKENDS[backend_name]


@pytest.mark.parametrize(
    ("stored_backend", "label", "is_chat_only"),
    [
        ("transformers 5.27.1", "transformers", False),
        ("llama-cpp-python 0.3.38", "GGUF", False),
        ("llama-server b9222-abc", "server", False),
        ("vLLM", "server", False),
        ("SGLang", "server", False),
        ("chat endpoint", "server", True),
        ("a later backend", "transformers", False),
    ],
)
def test_backend_is_selected_by_stored_identity(stored_backend, label, is_chat_only):
    backend = get_backend_for_identity(ModelIdentity("weights", stored_backend, "float32", "cpu"))
    assert backend.label == label
    assert backend.is_chat_only == is_chat_only


@pytest.mark.parametrize("model_name", ["./absent", "/absent", "~/absent", "absent.gguf", "models/absent.gguf"])
def test_missing_path_is_not_treated_as_a_hub_id(model_name):
    with pytest.raises(InputError, match="There is no model at"):
        check_nonlocal_name(model_name)


@pytest.mark.parametrize("setting", [{"dtype": "float32"}, {"quantization": "8bit"}, {"revision": "main"}])
def test_server_rejects_settings_of_weights(setting):
    settings = make_experiment(model="server:box", **setting).session
    with pytest.raises(InputError, match="do not set 'dtype', 'quantization' and 'revision'"):
        resolve_model_spec(settings, Path(), "cpu")
