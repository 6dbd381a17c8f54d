"""Templates and reasoning markers on a real llama-server, compared with the same file in this process."""

from contextlib import contextmanager

import pytest

from tests.inference.helpers import load_engine, open_test_model
from tests.inference.remote.helpers import SERVER_MODEL, execute_remote_requests
from tests.support.llama_server import requires_llama_server, run_llama_server
from tests.support.prompts import make_chat
from tests.support.reference import execute_requests
from tests.support.scripted_gguf import write_scripted_gguf
from tests.support.thinking_templates import TEMPLATES
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.remote import config
from workbench.inference.requests import GenerateRequest
from workbench.prompt.renderer import Renderer

pytestmark = [requires_llama_server, pytest.mark.model, pytest.mark.usefixtures("isolated_servers")]


@contextmanager
def open_served_model(path):
    with run_llama_server(path, "--threads", 1, "--parallel", 1) as server:
        config.register_server_options([f"box={server.address}"])
        yield open_test_model(SERVER_MODEL)


def test_gguf_without_a_template_renders_plain_text(tmp_path):
    path = write_scripted_gguf(tmp_path / "base.gguf")
    expected_prompt = Renderer(open_test_model(path).tokenizer).render(make_chat())
    with open_served_model(path) as model:
        prompt = Renderer(model.tokenizer).render(make_chat())
        assert "<|im_start|>" not in prompt.text
        assert prompt.token_ids == expected_prompt.token_ids
        assert open_test_model(SERVER_MODEL).identity == model.identity


def test_reasoning_markers_are_preserved_in_generated_text(tmp_path):
    tokens = ("<|channel>", "thought", "▁login", "<channel|>", "billing")
    path = write_scripted_gguf(tmp_path / "reasoning.gguf", tokens, TEMPLATES["gemma4"])
    local_model = open_test_model(path)
    renderer = Renderer(local_model.tokenizer)
    prompt = renderer.render(make_chat(thinking=True))
    request = GenerateRequest(prompt.token_ids, 20)
    (local_output,), _ = execute_requests(LocalScheduler(load_engine(local_model), renderer), [request])
    with open_served_model(path) as served_model:
        (served_output,) = execute_remote_requests(served_model, [request])
    assert local_output.text == "<|channel>thought login<channel|>billing"
    assert served_output.text == local_output.text
    assert prompt.strip_reasoning(served_output.text) == "billing"
