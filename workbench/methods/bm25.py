"""Lexical similarity by BM25."""

from collections.abc import Sequence

import numpy as np
lazy import bm25s

from workbench.grading.tokenization import tokenize_words
from workbench.utils.arrays import FloatArray


class Bm25Index:
    def __init__(self, texts: Sequence[str]) -> None:
        self.document_tokens = [tokenize_words(text) for text in texts]
        self._index = bm25s.BM25()
        self._index.index([tokens or [""] for tokens in self.document_tokens], show_progress=False)

    def compute_scores(self, text: str) -> FloatArray:
        token_ids = self._index.get_tokens_ids(tokenize_words(text))
        return np.asarray(self._index.get_scores_from_ids(token_ids), float)

    def rank_documents(self, text: str) -> list[int]:
        """Document indices by descending score."""
        ranking: list[int] = np.argsort(-self.compute_scores(text), kind="stable").tolist()
        return ranking
