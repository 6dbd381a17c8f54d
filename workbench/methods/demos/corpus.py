"""Sentences and words from unlabelled text."""

import re
from functools import lru_cache
from importlib.resources import files

from workbench.data.documents import Document
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER, split_into_pages

MAX_SENTENCE_TOKENS = 200


@lru_cache(maxsize=4)
def split_sentences(document: Document) -> tuple[str, ...]:
    passages = document if isinstance(document, tuple) else (document,)
    count_tokens = APPROXIMATE_TOKEN_COUNTER.count_tokens
    sentences: list[str] = []
    for passage in passages:
        sentences += split_into_pages(passage, "sentence", MAX_SENTENCE_TOKENS, count_tokens)
    return tuple(sentences)


def load_builtin_sentences() -> tuple[str, ...]:
    """Sentences of many lengths on general subjects, written by a language model for this project."""
    return tuple(files(__package__).joinpath("outside.txt").read_text("utf-8").splitlines())


def load_english_words() -> list[str]:
    """The distinct lower-case words of at least 5 letters in the built-in sentences."""
    words = re.findall(r"\b[a-z]{5,}\b", " ".join(load_builtin_sentences()))
    return sorted(set(words))
