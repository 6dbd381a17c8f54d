"""Loss functions."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus


def compute_contrastive_loss(similarities: Tensor, positive_indices: Tensor) -> Tensor:
    """The loss of EPR (Rubin, Herzig and Berant, 2022): each query's positive against all candidates in the batch."""
    return cross_entropy(similarities, positive_indices)


def compute_ranking_loss(similarities: Tensor) -> Tensor:
    """The loss of UDR (Li et al., 2023), as its paper states it. Each row's candidates must be sorted best first."""
    reciprocal_ranks = 1 / torch.arange(1, similarities.shape[1] + 1, device=similarities.device)
    pair_weights = (reciprocal_ranks[:, None] - reciprocal_ranks[None, :]).clamp(min=0)
    pair_losses = softplus(similarities[:, None, :] - similarities[:, :, None])
    return (pair_weights * pair_losses).sum((1, 2)).mean()


def compute_suffix_loss(logits: Tensor, tokens: Tensor, suffix_length: int) -> Tensor:
    """The mean cross-entropy of the last `suffix_length` tokens. `logits` is aligned with the end of `tokens`."""
    return cross_entropy(logits[-suffix_length - 1 : -1].float(), tokens[-suffix_length:])
