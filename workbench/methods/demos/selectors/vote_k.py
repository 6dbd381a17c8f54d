"""Fast vote-k (Su et al., 2022): samples that are similar to many others, and dissimilar to each other."""

import numpy as np
from numpy.typing import NDArray

from workbench.inference.requests import Embeddings
from workbench.methods.demos.selectors.base import DemoSelector
from workbench.utils.sampling import create_rng, shuffle_items

MAX_VOTERS = 3000
MAX_VOTES_PER_VOTER = 150
VOTE_DISCOUNT = 10


class VoteKSelector(DemoSelector):
    def process_embeddings(self) -> None:
        voters = sorted(shuffle_items(self.pool.indices, create_rng())[:MAX_VOTERS])
        votes = compute_votes(self.embedding_index.pool_embeddings[voters])
        # One more than `shot_count` is selected, as the replacement for a demo that leaks the query.
        self.move_to_front(voters[position] for position in select_by_votes(votes, self.shot_count + 1))


def compute_votes(embeddings: Embeddings) -> NDArray[np.intp]:
    """The indices of each sample's nearest neighbours.

    A small pool uses fewer than the paper's `MAX_VOTES_PER_VOTER`, or every sample would vote for all others.
    """
    centred_embeddings = embeddings - embeddings.mean(0)
    centred_embeddings /= np.maximum(np.linalg.norm(centred_embeddings, axis=1, keepdims=True), 1e-9)
    similarities = centred_embeddings @ centred_embeddings.T
    np.fill_diagonal(similarities, -np.inf)
    vote_count = min(MAX_VOTES_PER_VOTER, max(2, len(embeddings) // 20), len(embeddings) - 1)
    return np.argsort(-similarities, axis=1, kind="stable")[:, :vote_count]


def select_by_votes(votes: NDArray[np.intp], count: int) -> list[int]:
    """Select greedily. A voter's weight is divided by `VOTE_DISCOUNT` for each selected sample that it voted for."""
    voter_count, votes_per_voter = votes.shape
    weights = np.ones(voter_count)
    selected_indices: list[int] = []
    while len(selected_indices) < min(count, voter_count):
        scores = np.bincount(votes.ravel(), weights.repeat(votes_per_voter), voter_count).astype(float)
        scores[selected_indices] = -1
        best_index = int(scores.argmax())
        selected_indices.append(best_index)
        weights[(votes == best_index).any(1)] /= VOTE_DISCOUNT
        weights[best_index] = 0
    return selected_indices
