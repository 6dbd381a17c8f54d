"""Builds the request for a query and its demos."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.config.schema import Settings
from workbench.data.sample import Sample
from workbench.data.targets import LETTERS, normalize_label
from workbench.experiment.experiment import Experiment
from workbench.methods.long_context.document_builder import DocumentBuilder
from workbench.methods.long_context.reminders import get_reminder_positions
from workbench.methods.protocol import PromptRequest
from workbench.prompt.document_layout import build_document_chat, format_demo_input
from workbench.prompt.layout import Block, Demo, build_chat
from workbench.prompt.pages import DocumentLayout, Page, TokenCounter


class FewShotExample(NamedTuple):
    """A demo in a prompt. An ablation can replace or remove its input or its answer."""

    pool_index: int
    sample: Sample
    answer: str
    shows_input: bool = True


class PromptBuilder:
    def __init__(self, experiment: Experiment, settings: Settings, token_counter: TokenCounter) -> None:
        self.experiment = experiment
        self.settings = settings.resolve_defaults()
        self.task = settings.task
        self.document_builder = (
            DocumentBuilder(experiment, settings, token_counter.count_tokens) if settings.has_document else None
        )
        self._labels_by_key = experiment.get_labels(settings) if self.task.kind_spec.has_labels else {}
        self.task_labels = tuple(self._labels_by_key.values())

    def get_gold(self, sample: Sample) -> list[str]:
        """The gold answers, with each label in its canonical form."""
        return [self._labels_by_key.get(normalize_label(answer), answer) for answer in sample.gold]

    def get_labels(self, sample: Sample) -> tuple[str, ...]:
        """The letters of the sample's options, or the task's labels. Empty if the task has neither."""
        return LETTERS[: len(sample.options)] or self.task_labels

    def format_question(self, sample: Sample) -> str:
        option_lines = [f"{letter}. {option}" for letter, option in zip(LETTERS, sample.options, strict=False)]
        return "\n".join([sample.input_text, *option_lines]).rstrip()

    def get_retrieval_text(self, sample: Sample) -> str:
        """The text that similarity is computed on: the inputs and options, without the template or the answer."""
        return " ".join([sample.joined_inputs, *sample.options])

    def get_retrieval_text_with_gold(self, sample: Sample) -> str:
        return f"{self.get_retrieval_text(sample)}\n{self.get_gold(sample)[0]}"

    def build_request(self, query: Sample, examples: Sequence[FewShotExample]) -> PromptRequest:
        """Build the request with all the pages of the query's document, if it has one."""
        pages = self.document_builder.build_pages(query) if self.document_builder else []
        layout = None
        if pages:
            reminder_positions = tuple(get_reminder_positions(self.settings, pages))
            layout = build_document_layout(pages)._replace(reminder_pages=reminder_positions)
        return self.build_request_with_pages(query, examples, pages, layout)

    def build_request_with_pages(
        self, query: Sample, examples: Sequence[FewShotExample], pages: Sequence[Page], layout: DocumentLayout | None
    ) -> PromptRequest:
        settings = self.settings
        question = self.format_question(query)
        demos = [self.format_demo(example) for example in examples]
        if self.document_builder:
            # If `layout.retrieved_pages` is set, `layout.reminder_pages` describes the retrieval prompt, not this one.
            reminder_positions = layout.reminder_pages if layout and not layout.retrieved_pages else ()
            chat = build_document_chat(settings, demos, question, pages, reminder_positions)
        else:
            chat = build_chat(settings, demos, [Block("query", question)])
        return PromptRequest(
            chat,
            labels=self.get_labels(query) if settings.answer_by == "likelihood" else (),
            max_new_tokens=settings.max_new_tokens or 0,
            stop=tuple(settings.stop or ()),
            document_layout=layout,
            normalize_by_length=settings.normalizes_by_length,
            demo_indices=tuple(example.pool_index for example in examples),
        )

    def format_demo(self, example: FewShotExample) -> Demo:
        sample = example.sample
        answer = example.answer
        if self.task.rationale and sample.rationale:
            # A gold column of worked solutions already ends with the answer.
            includes_answer = self.task.rationale == self.task.gold
            answer = sample.rationale if includes_answer else f"{sample.rationale}\nThe answer is {answer}."
        if not example.shows_input:
            return Demo("", answer)
        demo_input = self.format_question(sample)
        if self.document_builder:
            demo_input = format_demo_input(self.document_builder.get_demo_passage(sample), demo_input)
        return Demo(demo_input, answer)


def build_document_layout(pages: Sequence[Page]) -> DocumentLayout:
    token_counts = tuple(page.token_count for page in pages)
    gold_page_numbers = tuple(page.number for page in pages if page.is_gold)
    return DocumentLayout(token_counts, gold_page_numbers)
