"""Reasoning markers and the thinking switch, as templates define them."""

import copy
from dataclasses import replace

import pytest

from tests.support.prompts import make_chat, replace_chat_template
from tests.support.thinking_templates import REPLY_DELIMITERS, TEMPLATES
from workbench.prompt.renderer import Renderer

SUFFIXES_WITHOUT_THINKING = {
    "qwen3": "<think></think>",
    "deepseek_r1": "<think>\n</think>\n\n",
    "gemma4": "<|channel>thought\n<channel|>",
    "command_r7b": "<|START_THINKING|><|END_THINKING|>",
    "cohere2_moe": "<|START_THINKING|><|END_THINKING|><|START_TEXT|>",
    "granite": "",
    "apriel": "My reasoning:\n\n[BEGIN FINAL RESPONSE]\n",
    "gpt_oss": "<|channel|>final<|message|>",
    "ministral": "",
    "seed_oss": "<seed:think>No budget.</seed:think>",
    "solar": "<|content|>",
    "unknown_rendered": "",
    "unknown_switched": "<|plan|><|act|>",
    "unknown_opened": "<x:thought></x:thought>",
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_reasoning_block_of_each_template_is_stripped(renderer, name):
    start, separator, end = REPLY_DELIMITERS[name]
    thinking_renderer = replace_chat_template(renderer, TEMPLATES[name])
    prompt = thinking_renderer.render(make_chat(thinking=True))
    assert thinking_renderer.supports_thinking
    assert prompt.strip_reasoning(f"{start}Is it login? No.{separator}billing{end}") == "billing"
    assert prompt.strip_reasoning(f"{start}Is it login?") is None


@pytest.mark.parametrize("name", TEMPLATES)
def test_labels_are_scored_outside_the_reasoning_block(renderer, name):
    prompt = replace_chat_template(renderer, TEMPLATES[name]).render(make_chat())
    assert prompt.text.endswith(f"<|im_start|>assistant:{SUFFIXES_WITHOUT_THINKING[name]}Team:")
    assert prompt.strip_reasoning(" billing") == "billing"


@pytest.mark.parametrize("name", TEMPLATES)
def test_thinking_changes_the_prompt(renderer, name):
    thinking_renderer = replace_chat_template(renderer, TEMPLATES[name])
    chat = make_chat(cue_in="user")
    assert thinking_renderer.render(replace(chat, thinking=True)).text != thinking_renderer.render(chat).text


@pytest.mark.parametrize(("name", "instruction"), [("granite", "Use <think>"), ("ministral", "Reason between")])
def test_default_system_prompt_is_kept_if_it_enables_thinking(renderer, name, instruction):
    thinking_renderer = replace_chat_template(renderer, TEMPLATES[name])
    prompt = thinking_renderer.render(make_chat(thinking=True, instructions="Route it."))
    assert instruction in prompt.text
    assert "user:Route it." in prompt.text
    assert "system:Route it." in thinking_renderer.render(make_chat(instructions="Route it.")).text


def test_markers_in_the_query_do_not_open_a_reasoning_block(renderer):
    prompt = replace_chat_template(renderer, TEMPLATES["granite"]).render(make_chat("What does <think> mean?"))
    assert prompt.strip_reasoning("A tag.") == "A tag."


def test_generation_does_not_stop_at_a_token_that_ends_the_reasoning(renderer):
    tokenizer = copy.copy(renderer.tokenizer)
    tokenizer.stop_token_ids = frozenset([0])
    tokenizer.chat_template = TEMPLATES["solar"]
    assert Renderer(tokenizer).stop_token_ids == {0}
