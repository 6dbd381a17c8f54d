"""Factories for chats, renderers and model handles."""

import copy
from pathlib import Path

from tests.support.factories import make_experiment
from workbench.inference.model import Model, ModelIdentity, ModelSpec
from workbench.prompt.layout import Block, Demo, build_chat
from workbench.prompt.renderer import Renderer
from workbench.runner.execution.model_manager import ModelHandle

DEMOS = [Demo("d1", "a1"), Demo("d2", "a2")]
DEMO_BLOCK = "d1\nTeam: a1\n\nd2\nTeam: a2"


def make_chat(query="Q", demos=DEMOS, **settings):
    experiment = make_experiment(**{"instructions": "I"} | settings)
    return build_chat(experiment.session, demos, [Block("query", query)])


def replace_chat_template(renderer, template):
    """A new renderer with the tokenizer of `renderer` and the chat template `template`."""
    tokenizer = copy.copy(renderer.tokenizer)
    tokenizer.chat_template = template
    return Renderer(tokenizer)


def make_model_handle(renderer, backend="transformers"):
    """A handle of a model named "tiny" that has no weights."""
    model = Model(ModelIdentity("weights", backend, "float32", "cpu"), renderer.tokenizer)
    return ModelHandle(model, renderer, ModelSpec("tiny", None, "auto", "none", 0, "cpu", Path(), ""))
