"""PICL-style episodes (Gu et al., 2023): a paragraph after its nearest neighbours, if joining them lowers the loss."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np

from workbench.data.documents import Document
from workbench.errors import InputError
from workbench.grading.tokenization import tokenize_words
from workbench.inference.requests import Embeddings, LoglikelihoodRequest
from workbench.prompt.pages import CountTokens, split_into_pages
from workbench.prompt.tokenizer import TokenIds, Tokenizer
from workbench.runner.execution.method_call import TokenScoringCall
from workbench.runner.execution.model_manager import ModelHandle
from workbench.runner.in_process import InProcessRunner
from workbench.training.metaicl import Episode
from workbench.training.output_directory import create_progress_bar
from workbench.utils.sampling import create_rng, shuffle_items

MAX_PARAGRAPH_TOKENS = 128
MAX_SEQUENCE_TOKENS = 384
NEIGHBOUR_COUNT = 16
MIN_PARAGRAPHS = 20
MAX_PARAGRAPHS = 20_000
QUERY_PREFIX_WORDS = 5  # a shorter query can occur in any text by chance, so it is matched only as a whole paragraph
MAX_ATTEMPTS_PER_SEQUENCE = 3
FILTER_BATCH_SIZE = 16
UNLIMITED_PAGE_SIZE = 10**9


class QueryMatcher:
    """Finds queries in a text, through an index of their first words."""

    def __init__(self, query_phrases: Iterable[str]) -> None:
        self.phrases_by_prefix: dict[str, list[str]] = defaultdict(list)
        for phrase in query_phrases:
            self.phrases_by_prefix[" ".join(phrase.split()[:QUERY_PREFIX_WORDS])].append(phrase)

    def contains_query(self, text: str) -> bool:
        words = tokenize_words(text)
        for start in range(max(1, len(words) - QUERY_PREFIX_WORDS + 1)):
            prefix = " ".join(words[start : start + QUERY_PREFIX_WORDS])
            for phrase in self.phrases_by_prefix.get(prefix, ()):
                if f" {phrase} " in f" {' '.join(words)} ":
                    return True
        return False


class SequenceBuilder:
    """Joins paragraphs into token sequences that fit after `start_tokens`."""

    def __init__(self, paragraphs: Sequence[str], embeddings: Embeddings, tokenizer: Tokenizer) -> None:
        self.paragraphs = paragraphs
        self.embeddings = embeddings
        self.tokenizer = tokenizer
        self.start_tokens = tokenizer.bos_token_ids or tokenizer.encode("\n", is_plain_text=True)
        context_length = tokenizer.context_length or MAX_SEQUENCE_TOKENS
        self.max_length = min(MAX_SEQUENCE_TOKENS, context_length - len(self.start_tokens))

    def encode_with_neighbours(self, anchor_index: int) -> list[TokenIds]:
        """The anchor paragraph, followed by its nearest neighbours."""
        similarities = self.embeddings @ self.embeddings[anchor_index]
        nearest_indices = np.argsort(-similarities, kind="stable")[: NEIGHBOUR_COUNT + 1].tolist()
        return self._encode_within_limit(dict.fromkeys([anchor_index, *nearest_indices]))

    def encode_with_successors(self, anchor_index: int) -> list[TokenIds]:
        """The anchor paragraph, followed by the next paragraphs of the text."""
        return self._encode_within_limit(range(anchor_index, len(self.paragraphs)))

    def _encode_within_limit(self, paragraph_indices: Iterable[int]) -> list[TokenIds]:
        """Encode the first paragraph, and then further ones until the next would exceed `max_length`."""
        segments: list[TokenIds] = []
        token_count = 0
        for index in paragraph_indices:
            segment = self.tokenizer.encode(f"{self.paragraphs[index]}\n\n", is_plain_text=True)
            token_count += len(segment)
            if segments and token_count > self.max_length:
                break
            segments.append(segment)
        return segments


def has_higher_joint_logprob(joined_logprob: float, separate_logprobs: Sequence[float]) -> bool:
    """Both arguments cover the same tokens, so comparing the sums is equivalent to comparing the means."""
    return joined_logprob > sum(separate_logprobs)


def extract_paragraphs(documents: Sequence[Document], count_tokens: CountTokens, query_phrases: set[str]) -> list[str]:
    """The distinct paragraphs that contain no query, in document order. Long ones are split, and short ones merged."""
    matcher = QueryMatcher(query_phrases)
    # Queries are matched before long paragraphs are split, so that a query that spans a split is still found.
    unsplit_paragraphs = chain.from_iterable(
        split_into_pages(document, "paragraph", UNLIMITED_PAGE_SIZE, len) for document in documents
    )
    query_free_paragraphs = tuple(
        islice((text for text in unsplit_paragraphs if not matcher.contains_query(text)), MAX_PARAGRAPHS)
    )
    paragraphs: list[str] = []
    for text in split_into_pages(query_free_paragraphs, "paragraph", MAX_PARAGRAPH_TOKENS, count_tokens)[
        :MAX_PARAGRAPHS
    ]:
        if paragraphs and count_tokens(paragraphs[-1]) + count_tokens(text) <= MAX_PARAGRAPH_TOKENS // 2:
            paragraphs[-1] += f" {text}"
        else:
            paragraphs.append(text)
    distinct_paragraphs = list(dict.fromkeys(paragraphs))
    if len(distinct_paragraphs) < MIN_PARAGRAPHS:
        raise InputError(f"--text contains {len(distinct_paragraphs)} paragraphs, and training needs {MIN_PARAGRAPHS}.")
    return distinct_paragraphs


def build_episodes(
    paragraphs: Sequence[str],
    embeddings: Embeddings,
    runner: InProcessRunner,
    model_handle: ModelHandle,
    episode_count: int,
    seed: int,
) -> list[Episode]:
    """Alternate filtered sequences with contiguous text, so that the loss weights the two equally."""
    builder = SequenceBuilder(paragraphs, embeddings, model_handle.model.tokenizer)
    sequences_by_anchor = _select_sequences(builder, runner, model_handle, (episode_count + 1) // 2, seed)
    if not sequences_by_anchor:
        raise InputError(
            "No paragraph of this text has a lower loss after its neighbours, so there is nothing to train on."
        )
    episodes = []
    for anchor_index, sequence in sequences_by_anchor.items():
        contiguous_sequence = _join_segments(builder.encode_with_successors(anchor_index))
        for tokens in (sequence, contiguous_sequence):
            episodes.append(Episode(builder.start_tokens + tokens, len(tokens)))
    return episodes


def _select_sequences(
    builder: SequenceBuilder, runner: InProcessRunner, model_handle: ModelHandle, sequence_count: int, seed: int
) -> dict[int, TokenIds]:
    """Up to `sequence_count` sequences that pass `has_higher_joint_logprob`, keyed by anchor paragraph index."""
    rng = create_rng(seed, "paragraphs")
    shuffled_indices = shuffle_items(range(len(builder.paragraphs)), rng)
    anchor_indices = iter(shuffled_indices[: MAX_ATTEMPTS_PER_SEQUENCE * sequence_count])
    sequences_by_anchor: dict[int, TokenIds] = {}
    with create_progress_bar("Filtering sequences", sequence_count) as progress_bar:
        while batch := list(islice(anchor_indices, min(FILTER_BATCH_SIZE, sequence_count - len(sequences_by_anchor)))):
            segment_lists = []
            for anchor_index in batch:
                anchor, *neighbours = builder.encode_with_neighbours(anchor_index)
                segment_lists.append([*shuffle_items(neighbours, rng), anchor])
            calls = (_create_scoring_call(builder.start_tokens, segments, model_handle) for segments in segment_lists)
            results = runner.execute_calls(model_handle, calls)
            for anchor_index, segments, logprobs in zip(batch, segment_lists, results, strict=True):
                if len(segments) > 1 and logprobs and has_higher_joint_logprob(logprobs[0], logprobs[1:]):
                    sequences_by_anchor[anchor_index] = _join_segments(segments)
                    progress_bar.update()
    return sequences_by_anchor


def _create_scoring_call(
    start_tokens: TokenIds, segments: Sequence[TokenIds], model_handle: ModelHandle
) -> TokenScoringCall:
    """The call's result is the log-probability of the joined segments, followed by that of each segment."""
    continuations = [_join_segments(segments), *segments]
    return TokenScoringCall([LoglikelihoodRequest(start_tokens, (tokens,)) for tokens in continuations], model_handle)


def _join_segments(segments: Sequence[TokenIds]) -> TokenIds:
    return tuple(chain.from_iterable(segments))
