"""Channel scoring (Min et al., 2022): the label is in the prompt, and the query is scored as its continuation."""

from collections.abc import Sequence

from workbench.config.schema import Task
from workbench.data.sample import Sample
from workbench.data.targets import LETTERS
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder
from workbench.methods.protocol import PromptRequest, Purpose
from workbench.prompt.layout import Block, Demo, build_chat


def build_channel_requests(
    prompt_builder: PromptBuilder, query: Sample, examples: Sequence[FewShotExample], labels: Sequence[str]
) -> list[PromptRequest]:
    """Build one request per label, with inputs and answers swapped. The prefix of `task.input` becomes the cue."""
    settings = prompt_builder.settings
    task = settings.task
    swapped_settings = settings.model_copy(update={"task": task.model_copy(update={"cue": task.input_prefix})})
    demos = []
    for example in examples:
        continuation = _format_continuation(task, example.sample) if example.shows_input else ""
        demos.append(Demo(_format_condition(task, example.sample, example.answer), continuation))
    return [
        PromptRequest(
            build_chat(swapped_settings, demos, [Block("query", _format_condition(task, query, label))]),
            labels=(_format_continuation(task, query) or "\n",),
            purpose=Purpose.CHANNEL,
            normalize_by_length=settings.normalizes_by_length,
            demo_indices=tuple(example.pool_index for example in examples),
        )
        for label in labels
    ]


def _format_condition(task: Task, sample: Sample, label: str) -> str:
    if not label:
        return ""
    # An option's letter has no meaning before the question, so the option's text replaces it.
    options_by_letter = dict(zip(LETTERS, sample.options, strict=False))
    return f"{task.cue.strip()} {options_by_letter.get(label, label)}".lstrip()


def _format_continuation(task: Task, sample: Sample) -> str:
    return sample.input_text.removeprefix(task.input_prefix).strip()
