"""Nearest-neighbour search over the demo pool by cosine similarity."""

from collections.abc import Sequence

import numpy as np

from workbench.inference.requests import Embeddings
from workbench.methods.protocol import EmbeddingGenerator


class EmbeddingIndex:
    """Empty until `embed_texts` completes. Embeddings are unit vectors, so a dot product is their cosine."""

    def __init__(self) -> None:
        self.pool_embeddings: Embeddings = np.empty((0, 0), np.float32)
        self._query_embeddings: dict[str, Embeddings] = {}

    def embed_texts(self, pool_texts: Sequence[str], query_texts: Sequence[str]) -> EmbeddingGenerator[None]:
        embeddings = yield [*pool_texts, *query_texts]
        self.pool_embeddings = embeddings[: len(pool_texts)]
        self._query_embeddings = dict(zip(query_texts, embeddings[len(pool_texts) :], strict=True))

    def rank_by_similarity(self, query_text: str, pool_indices: Sequence[int] | None = None) -> list[int]:
        """Sort `pool_indices`, or by default the whole pool, by descending similarity to `query_text`."""
        embeddings = self.pool_embeddings if pool_indices is None else self.pool_embeddings[list(pool_indices)]
        similarities = embeddings @ self._query_embeddings[query_text]
        ranking: list[int] = np.argsort(-similarities, kind="stable").tolist()
        return ranking if pool_indices is None else [pool_indices[index] for index in ranking]
