from contextlib import contextmanager
from functools import partial

from tests.inference.helpers import open_test_model
from tests.support import mock_servers
from workbench.inference.model import Model, Scheduler
from workbench.inference.remote import config
from workbench.inference.remote.clients.chat_tokenizer import ChatMessageTokenizer
from workbench.inference.requests import ModelOutput
from workbench.prompt.layout import Block, Chat, Message
from workbench.prompt.renderer import Renderer

SERVER_MODEL = "server:box"


@contextmanager
def open_mock_model(mock, options=""):
    """Serve `mock` as `SERVER_MODEL`, and yield the opened model. `options` is appended to the `--server` value."""
    with mock_servers.serve_mock(mock) as address:
        config.register_server_options([f"box={address}{options}"])
        yield open_test_model(SERVER_MODEL)


def create_remote_scheduler(model: Model) -> Scheduler:
    assert model.create_scheduler
    return model.create_scheduler(Renderer(model.tokenizer))


def execute_remote_requests(model, requests) -> list[ModelOutput]:
    scheduler = create_remote_scheduler(model)
    outputs = {}
    for index, request in enumerate(requests):
        scheduler.submit_request(request, partial(outputs.__setitem__, index))
    while len(outputs) < len(requests):
        scheduler.run_step()
    return [outputs[index] for index in range(len(requests))]


def encode_chat_prompt(*message_texts):
    """`message_texts` contains the system message, followed by alternating user and assistant messages."""
    roles = ["system", *["user", "assistant"] * len(message_texts)]
    messages = tuple(Message(role, (Block("query", text),)) for role, text in zip(roles, message_texts, strict=False))
    return Renderer(ChatMessageTokenizer()).render(Chat(messages, "", "\n")).token_ids
