"""In-context retrieval (Agrawal, Gao and Gajek, 2024): the model lists the relevant pages of a document or a chunk."""

from collections.abc import Callable, Sequence

from workbench.config.schema import Settings
from workbench.methods.long_context.chunks import CHUNK_TOLERANCE, split_into_chunks
from workbench.methods.long_context.page_numbers import parse_page_numbers
from workbench.methods.long_context.reminders import get_reminder_positions
from workbench.methods.protocol import PromptRequest, Purpose, RequestGenerator
from workbench.prompt.document_layout import build_document_chat
from workbench.prompt.pages import DocumentLayout, Page, TokenCounter

RETRIEVAL_CUE = "Pages:"
BASE_REPLY_TOKENS = 48
REPLY_TOKENS_PER_PAGE = 4
PROMPT_OVERHEAD_TOKENS = 128  # reserved for the chat template, the tags and the reply
INSTRUCTION_TAG_TOKENS = 32
INSTRUCTION_COPY_COUNT = 3  # in the system prompt, and before and after the document
MAX_AUTO_REMINDERS = 5


class InContextRetrieval:
    def __init__(
        self,
        settings: Settings,
        token_counter: TokenCounter,
        question: str,
        pages: Sequence[Page],
        layout: DocumentLayout,
    ) -> None:
        retrieval_overrides = {
            "instructions": settings.icr_instructions.replace("{k}", str(settings.icr_pages)),
            "task": settings.task.model_copy(update={"cue": RETRIEVAL_CUE}),
            "cue_in": "reply" if token_counter.supports_prefill else "user",
            "thinking": False,
        }
        self._settings = settings.model_copy(update=retrieval_overrides)
        self._token_counter = token_counter
        self._question = question
        self._pages = pages
        self.document_layout = layout._replace(reminder_pages=tuple(self._list_reminder_positions()))

    def retrieve_pages(self, fits_context: Callable[[Sequence[Page]], bool]) -> RequestGenerator[list[Page]]:
        """Return the retrieved pages in document order, or an empty list if retrieval failed."""
        max_page_count = self._settings.icr_pages
        pages = self._pages
        while True:
            chunks = self._split_pages(pages)
            outputs = yield [self._build_request(chunk) for chunk in chunks]
            page_numbers = set()
            for chunk, output in zip(chunks, outputs, strict=True):
                page_numbers.update(parse_page_numbers(output.text, {page.number for page in chunk}, max_page_count))
            retrieved_pages = [page for page in pages if page.number in page_numbers]
            if len(retrieved_pages) <= max_page_count or fits_context(retrieved_pages):
                return retrieved_pages
            if len(retrieved_pages) == len(pages):
                return []
            # The pages from many chunks can exceed the context length. Unlike the paper, retrieve from them again.
            pages = retrieved_pages

    def _build_request(self, pages: Sequence[Page]) -> PromptRequest:
        """The prompt has no demos, because they demonstrate answering and not retrieval."""
        settings = self._settings
        return PromptRequest(
            build_document_chat(settings, [], self._question, pages, get_reminder_positions(settings, pages)),
            max_new_tokens=BASE_REPLY_TOKENS + REPLY_TOKENS_PER_PAGE * settings.icr_pages,
            options=tuple(str(page.number) for page in pages) if settings.icr_constrained else (),
            max_options=settings.icr_pages,
            purpose=Purpose.RETRIEVAL,
            document_layout=self.document_layout,
        )

    def _list_reminder_positions(self) -> list[int]:
        """The reminders of all chunks, as positions in the whole document."""
        positions = []
        for chunk in self._split_pages(self._pages):
            chunk_start = chunk[0].number - 1
            positions += [position or chunk_start for position in get_reminder_positions(self._settings, chunk)]
        return positions

    def _split_pages(self, pages: Sequence[Page]) -> Sequence[Sequence[Page]]:
        chunk_tokens = self._settings.icr_chunk
        if chunk_tokens == "auto":
            chunk_tokens = self._compute_max_chunk_tokens(max(page.token_count for page in pages))
        return split_into_chunks(pages, chunk_tokens) if chunk_tokens else [pages]

    def _compute_max_chunk_tokens(self, max_page_tokens: int) -> int:
        """The largest chunk size whose retrieval prompt fits the context length. 0 if there is no limit."""
        context_length = self._token_counter.context_length
        if not context_length:
            return 0
        interval = self._settings.reminders
        if not interval:
            reminder_count = 0
        elif interval == "auto":
            reminder_count = MAX_AUTO_REMINDERS
        else:
            reminder_count = context_length // max(interval, max_page_tokens // 4) + 1
        instructions = f"{self._settings.instructions}\n{self._question}"
        tokens_per_copy = self._token_counter.count_tokens(instructions) + INSTRUCTION_TAG_TOKENS
        instruction_tokens = (INSTRUCTION_COPY_COUNT + reminder_count) * tokens_per_copy
        available_tokens = context_length - PROMPT_OVERHEAD_TOKENS - instruction_tokens - max_page_tokens
        return max(1, int(available_tokens / (1 + 2 * CHUNK_TOLERANCE)))
