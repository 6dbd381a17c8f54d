"""The pages that an arm shows with a query: the shared document and the query's, or a document built to `length`."""

import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from workbench.config.schema import Settings
from workbench.data.documents import Document, convert_document_to_text
from workbench.data.sample import Sample
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.methods.long_context.needle_placement import DEPTH_RULES, Passage
from workbench.methods.long_context.phrase_search import find_page_spans, normalize_phrase
from workbench.prompt.document_layout import format_page
from workbench.prompt.pages import CountTokens, Page, split_into_pages, split_long_page
from workbench.utils.hashing import compute_digest
from workbench.utils.sampling import shuffle_items

MAX_DEMO_DOCUMENT_TOKENS = 600
ESTIMATE_STEP_CHARACTERS = 4000
PLACEHOLDER_PAGE_NUMBER = 10  # used to count the tokens of a page's tags before the page is numbered


class DocumentBuilder:
    def __init__(self, experiment: Experiment, settings: Settings, count_tokens: CountTokens) -> None:
        self.experiment = experiment
        self.settings = settings
        self.count_tokens = count_tokens

    def build_pages(self, query: Sample) -> list[Page]:
        if self.settings.length == "none":
            return []
        if self.settings.length:
            passages = self._build_passages(query)
            labelled_texts = [(text, passage.is_gold) for passage in passages for text in passage.page_texts]
        else:
            page_texts = self._shared_page_texts + self._split_document(query.document)
            gold_indices = self._find_gold_pages(page_texts, query)
            labelled_texts = [(text, index in gold_indices) for index, text in enumerate(page_texts)]
        return [
            Page(number, text, self._count_page_tokens(text, number), is_gold)
            for number, (text, is_gold) in enumerate(labelled_texts, 1)
        ]

    def get_demo_passage(self, demo: Sample) -> str:
        """The demo's gold passages or its document.

        A document longer than `MAX_DEMO_DOCUMENT_TOKENS` is reduced to the first page that contains the answer.
        """
        document = demo.evidence_document or demo.document
        text = convert_document_to_text(document)
        if self.settings.task.evidence or self.count_tokens(text) <= MAX_DEMO_DOCUMENT_TOKENS:
            return text
        page_texts = self._split_document(document)
        return page_texts[min(self._find_gold_pages(page_texts, demo), default=0)]

    def estimate_shared_tokens(self, threshold: int) -> int | None:
        """Extrapolate the shared document's token count from its first `threshold` tokens. None if it is shorter."""
        document_texts = [
            convert_document_to_text(document) for document in self.experiment.get_shared_document(self.settings)
        ]
        text = " ".join(" ".join(document_texts).split())
        token_count = 0
        for start in range(0, len(text), ESTIMATE_STEP_CHARACTERS):
            end = min(start + ESTIMATE_STEP_CHARACTERS, len(text))
            token_count += self.count_tokens(text[start:end])
            if token_count > threshold:
                return token_count * len(text) // end
        return None

    @cached_property
    def _shared_page_texts(self) -> tuple[str, ...]:
        documents = self.experiment.get_shared_document(self.settings)
        return tuple(text for document in documents for text in self._split_document(document))

    @cached_property
    def _all_gold_passages(self) -> list[str]:
        queries = self.experiment.get_query_samples(self.settings)
        return shuffle_items((text for query in queries for text in query.gold_passages), random.Random(0))

    def _split_document(self, document: Document) -> tuple[str, ...]:
        document_settings = self.settings.documents
        return split_into_pages(document, document_settings.split, document_settings.page_tokens, self.count_tokens)

    def _count_page_tokens(self, text: str, page_number: int) -> int:
        """The token count of `text` plus that of the `<PAGE>` tags for `page_number`."""
        return self.count_tokens(text) + self.count_tokens(format_page(page_number, ""))

    def _find_gold_pages(self, page_texts: tuple[str, ...], query: Sample) -> set[int]:
        if self.settings.task.evidence:
            first_spans = (next(find_page_spans(page_texts, passage), ()) for passage in query.evidence)
            return set(chain.from_iterable(first_spans))
        # Only the first answer that occurs is used, because later ones are often less specific variants of it.
        for answer in self._list_distinctive_answers(query):
            if spans := list(find_page_spans(page_texts, answer)):
                return set(chain.from_iterable(spans))
        return set()

    def _list_distinctive_answers(self, query: Sample) -> list[str]:
        """The gold answers that identify a page. A label, "yes" or "no" can occur on any page."""
        if not self.settings.task.kind_spec.is_extractive:
            return []
        return [answer for answer in query.gold if normalize_phrase(answer) not in (" yes ", " no ")]

    def _build_passages(self, query: Sample) -> list[Passage]:
        settings = self.settings
        if not query.gold_passages:
            queries = self.experiment.queries
            row_number = queries.rows.index(query.row) + 1
            column = settings.task.evidence or settings.task.document
            raise InputError(f"{queries.name}, row {row_number}: this query has no '{column}'.")
        query_page_texts = self._split_document(query.document) if settings.task.evidence else ()
        gold_passages = [
            self._build_passage(self._expand_to_pages(text, query_page_texts), is_gold=True)
            for text in query.gold_passages
        ]
        if not isinstance(settings.length, int):
            return gold_passages
        gold_texts = [*query.gold_passages, *(text for passage in gold_passages for text in passage.page_texts)]
        distractor_texts = self._iter_distractors(query, gold_texts, query_page_texts)
        distractors = (self._build_passage([text]) for text in distractor_texts)
        arrange_by_depth_rule = DEPTH_RULES[settings.depth_rule]
        return arrange_by_depth_rule(gold_passages, distractors, settings.length, settings.depth)

    def _expand_to_pages(self, evidence: str, query_page_texts: tuple[str, ...]) -> Sequence[str]:
        """If `evidence` is quoted from the query's document or the shared one, return the pages that it spans."""
        for page_texts in (query_page_texts, self._shared_page_texts):
            for span in find_page_spans(page_texts, evidence):
                return page_texts[span.start : span.stop]
        return [evidence]

    def _iter_distractors(
        self, query: Sample, gold_texts: Sequence[str], query_page_texts: Sequence[str]
    ) -> Iterator[str]:
        """Yield the query's distractors and pages, then the shared pages, then other queries' gold passages.

        A text is skipped if it is a duplicate, is part of a gold text, or contains a gold answer.
        """
        offset = int(compute_digest(query.gold_passages), 16)
        answer_phrases = [normalize_phrase(answer) for answer in self._list_distinctive_answers(query)]
        candidates = chain(
            query.distractors,
            query_page_texts,
            _iter_rotated(self._shared_page_texts, offset),
            _iter_rotated(self._all_gold_passages, offset),
        )
        yielded_texts = set()
        for text in candidates:
            if text in yielded_texts or any(text in gold_text for gold_text in gold_texts):
                continue
            if not any(phrase in normalize_phrase(text) for phrase in answer_phrases):
                yielded_texts.add(text)
                yield text

    def _build_passage(self, texts: Sequence[str], *, is_gold: bool = False) -> Passage:
        max_tokens = self.settings.documents.page_tokens
        page_texts = tuple(
            page_text for text in texts for page_text in split_long_page(text, max_tokens, self.count_tokens)
        )
        token_count = sum(self._count_page_tokens(text, PLACEHOLDER_PAGE_NUMBER) for text in page_texts)
        return Passage(page_texts, token_count, is_gold)


def _iter_rotated(texts: Sequence[str], offset: int) -> Iterator[str]:
    return (texts[(offset + index) % len(texts)] for index in range(len(texts)))
