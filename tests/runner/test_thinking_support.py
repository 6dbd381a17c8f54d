"""Checks of `thinking = true` against the model's chat template."""

import pytest

from tests.support.factories import make_experiment
from tests.support.prompts import make_chat, make_model_handle, replace_chat_template
from tests.support.thinking_templates import REPLY_DELIMITERS, TEMPLATES, make_template
from workbench.errors import InputError
from workbench.inference.remote.clients.chat_tokenizer import ChatMessageTokenizer
from workbench.inference.remote.dialects import DIALECTS
from workbench.prompt.renderer import Renderer
from workbench.runner.jobs import preflight


@pytest.mark.parametrize("name", ["granite", "ministral"])
def test_notice_reports_system_message_merged_for_thinking(renderer, name):
    model_handle = make_model_handle(replace_chat_template(renderer, TEMPLATES[name]))
    notices = preflight.list_template_notices(model_handle, make_experiment(thinking=True).session)
    assert notices == [preflight.THINKING_WITHOUT_SYSTEM_NOTICE]


@pytest.mark.parametrize(
    "template",
    [None, make_template(), make_template(generation="<think></think>")],
    ids=["base model", "no thinking mode", "always closed"],
)
def test_thinking_is_rejected_if_the_template_does_not_support_it(renderer, template):
    experiment = make_experiment(thinking=True)
    model_handle = make_model_handle(replace_chat_template(renderer, template))
    with pytest.raises(InputError, match="tiny has no chat template with a thinking mode"):
        model_handle.create_solver(experiment, experiment.session)


@pytest.mark.parametrize("name", ["qwen3", "gemma4", "command_r7b", "granite", "apriel", "ministral", "seed_oss"])
def test_chat_endpoint_accepts_thinking_and_strips_known_markers(name):
    model_handle = make_model_handle(Renderer(ChatMessageTokenizer()), DIALECTS["chat"].backend_name)
    experiment = make_experiment(thinking=True)
    start, separator, end = REPLY_DELIMITERS[name]
    prompt = model_handle.renderer.render(make_chat(thinking=True))
    assert model_handle.create_solver(experiment, experiment.session).settings.thinking
    assert prompt.strip_reasoning(f"{start}Is it login?{separator}billing{end}") == "billing"
    assert prompt.strip_reasoning("billing") == "billing"
