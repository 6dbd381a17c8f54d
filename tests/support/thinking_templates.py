"""Minimal chat templates, each of which reproduces the thinking mode of one model family."""


def make_template(*, preamble="", reasoning="", answer="{{ m.content }}", generation=""):
    """`reasoning` is rendered before the answer of an assistant message that has `m.reasoning_content`."""
    assistant = "{% if m.reasoning_content %}" + reasoning + "{% endif %}" + answer
    body = "{% if m.role == 'assistant' %}" + assistant + "{% else %}{{ m.content }}{% endif %}"
    turns = "{% for m in messages %}<|im_start|>{{ m.role }}:" + body + "<|im_end|>{% endfor %}"
    return preamble + turns + "{% if add_generation_prompt %}<|im_start|>assistant:" + generation + "{% endif %}"


def make_default_system_template(text):
    return "{% if messages[0].role != 'system' %}<|im_start|>system:" + text + "<|im_end|>{% endif %}"


REASONING = "{{ m.reasoning_content }}"
TEMPLATES = {
    "qwen3": make_template(
        reasoning=f"<think>{REASONING}</think>",
        generation="{% if not enable_thinking %}<think></think>{% endif %}",
    ),
    "deepseek_r1": make_template(answer="{{ m.content.split('</think>')[-1] }}", generation="<think>"),
    "gemma4": make_template(
        preamble="{% if enable_thinking %}<|think|>{% endif %}",
        generation="{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}",
    ),
    "command_r7b": make_template(
        answer="<|START_RESPONSE|>{{ m.content }}<|END_RESPONSE|>",
        generation="{% if not enable_thinking %}<|START_THINKING|><|END_THINKING|>{% endif %}",
    ),
    "cohere2_moe": make_template(
        reasoning=f"<|START_THINKING|>{REASONING}<|END_THINKING|>",
        answer="<|START_TEXT|>{{ m.content }}<|END_TEXT|>",
        generation="<|START_THINKING|>",
    ),
    "granite": make_template(
        preamble=make_default_system_template(
            "{% if thinking %}Use <think></think> and <response></response>.{% endif %}"
        )
    ),
    "apriel": make_template(reasoning=f"{REASONING}\n[BEGIN FINAL RESPONSE]\n", generation="My reasoning:\n"),
    "gpt_oss": make_template(
        reasoning=f"<|channel|>analysis<|message|>{REASONING}<|end|><|im_start|>assistant:",
        answer="<|channel|>final<|message|>{{ m.content }}",
    ),
    "ministral": make_template(preamble=make_default_system_template("Reason between [THINK] and [/THINK].")),
    "seed_oss": make_template(
        reasoning=f"<seed:think>{REASONING}</seed:think>",
        generation="{% if thinking_budget == 0 %}<seed:think>No budget.</seed:think>{% endif %}",
    ),
    "solar": make_template(
        reasoning=f"<|think|>{REASONING}<|im_end|><|im_start|>assistant:", answer="<|content|>{{ m.content }}"
    ),
    "unknown_rendered": make_template(reasoning=f"<|plan|>{REASONING}<|act|>"),
    "unknown_switched": make_template(generation="{% if not enable_thinking %}<|plan|><|act|>{% endif %}"),
    "unknown_opened": make_template(answer="{{ m.content.split('</x:thought>')[-1] }}", generation="<x:thought>"),
}
# For each template: the generated text before the reasoning, between the reasoning and the answer, and after it.
REPLY_DELIMITERS = {
    "qwen3": ("<think>\n", "\n</think>\n\n", ""),
    "deepseek_r1": ("", "\n</think>\n\n", ""),
    "gemma4": ("<|channel>thought\n", "<channel|>", ""),
    "command_r7b": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "cohere2_moe": ("", "<|END_THINKING|><|START_TEXT|>", "<|END_TEXT|>"),
    "granite": ("<think>", "</think><response>", "</response>"),
    "apriel": ("", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]"),
    "gpt_oss": ("<|channel|>analysis<|message|>", "<|end|><|im_start|>assistant:<|channel|>final<|message|>", ""),
    "ministral": ("[THINK]", "[/THINK]", ""),
    "seed_oss": ("<seed:think>", "</seed:think>", ""),
    "solar": ("<|think|>", "<|im_end|><|im_start|>assistant:<|content|>", "<|im_end|>"),
    "unknown_rendered": ("", "<|act|>", ""),
    "unknown_switched": ("<|plan|>", "<|act|>", ""),
    "unknown_opened": ("", "</x:thought>", ""),
}
