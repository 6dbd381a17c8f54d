"""ROUGE-Lsum with stemming: the union of the longest common subsequences of each pair of sentences."""

from collections import Counter
from functools import cache, lru_cache
from itertools import chain

import regex
lazy from nltk.stem.porter import PorterStemmer

from workbench.grading.metrics.base import Answer
from workbench.grading.tokenization import LETTER_REGEX, UNSPACED_SCRIPTS

# On ASCII text these are the tokens of the rouge-score package, which drops every other character.
TOKEN_PATTERN = regex.compile(rf"[{UNSPACED_SCRIPTS}]|(?:{LETTER_REGEX})+")
ABBREVIATION_REGEX = r"\b(?:\p{L}|Mrs?|Ms|Dr|Prof|St|Jr|Sr|Sen|Rep|Gov|Gen|Lt|Col|Sgt|Capt|Inc|Corp|Co|No|vs)"
SENTENCE_END_PATTERN = regex.compile(rf"[\n。！？]|(?:(?<!{ABBREVIATION_REGEX})\.|[!?])[\"'”’)]? ")
MIN_STEMMED_LENGTH = 4

Sentences = list[list[str]]


def compute_rouge_lsum(answer: Answer, reference: Answer) -> float:
    answer_sentences = _tokenize_sentences(answer.text)
    reference_sentences = _tokenize_sentences(reference.text)
    matched_tokens = Counter(
        sentence[index] for sentence in reference_sentences for index in _find_union_indices(sentence, answer_sentences)
    )
    # A token of `answer` counts at most once, even if it matches several sentences of `reference`.
    match_count = (matched_tokens & Counter(chain.from_iterable(answer_sentences))).total()
    token_count = sum(map(len, chain(answer_sentences, reference_sentences)))
    return 2 * match_count / max(1, token_count)


@lru_cache(maxsize=2)  # one answer is compared with several references in turn
def _tokenize_sentences(text: str) -> Sentences:
    """The stemmed tokens of each sentence. If `text` has no letter or digit, it is split at whitespace instead."""
    sentences = (
        [_stem_word(word) for word in TOKEN_PATTERN.findall(sentence_text)]
        for sentence_text in map(str.lower, SENTENCE_END_PATTERN.split(text))
    )
    return [sentence for sentence in sentences if sentence] or [text.split()]


def _find_union_indices(sentence: list[str], candidates: Sentences) -> set[int]:
    """The indices of `sentence` that are in its longest common subsequence with any of `candidates`."""
    position_masks: dict[str, int] = {}
    for index, token in enumerate(sentence):
        position_masks[token] = position_masks.get(token, 0) | 1 << index
    all_bits = (1 << len(sentence)) - 1
    indices = set()
    for candidate in candidates:
        # A bit-parallel LCS table: bit i of columns[j] is 0 if sentence[i] lengthens the LCS with candidate[: j + 1].
        columns = []
        column = all_bits
        for token in candidate:
            matches = column & position_masks.get(token, 0)
            column = ((column + matches) | (column - matches)) & all_bits
            columns.append(column)
        # Ties are broken as in rouge-score, since the union depends on which LCS is selected.
        sentence_index = len(sentence) - 1
        candidate_index = len(candidate) - 1
        while sentence_index >= 0 and candidate_index >= 0:
            if sentence[sentence_index] == candidate[candidate_index]:
                indices.add(sentence_index)
                sentence_index -= 1
                candidate_index -= 1
            elif columns[candidate_index] >> sentence_index & 1:
                sentence_index -= 1
            else:
                candidate_index -= 1
    return indices


@lru_cache(maxsize=65536)
def _stem_word(word: str) -> str:
    return str(_get_stemmer().stem(word)) if len(word) >= MIN_STEMMED_LENGTH and word.isascii() else word


@cache
def _get_stemmer() -> PorterStemmer:
    return PorterStemmer()
