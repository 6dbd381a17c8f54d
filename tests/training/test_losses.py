"""The losses and PICL's filter, on worked examples."""

import torch
from pytest import approx

from workbench.training import losses, picl


def test_contrastive_loss_matches_the_worked_example():
    loss = losses.compute_contrastive_loss(torch.tensor([[2.0, 1, 0, 0]]), torch.tensor([0]))
    assert loss.item() == approx(0.4938, abs=1e-4)


def test_ranking_loss_matches_the_worked_example():
    assert losses.compute_ranking_loss(torch.tensor([[1.0, 2, 0]])).item() == approx(0.8866, abs=1e-4)


def test_suffix_loss_averages_only_the_last_tokens():
    target_probabilities = torch.tensor([-4.0, -2, -3, -1, -2, -9]).exp()
    logits = torch.stack([target_probabilities, 1 - target_probabilities], 1).log()
    tokens = torch.zeros(6, dtype=torch.long)
    assert losses.compute_suffix_loss(logits, tokens, 2).item() == approx(1.5)
    assert losses.compute_suffix_loss(logits, tokens, 5).item() == approx(2.4)


def test_picl_filter_accepts_only_a_higher_joined_logprob():
    separate_logprobs = [-3.2 * 60, -3.2 * 40]
    assert picl.has_higher_joint_logprob(-2.9 * 100, separate_logprobs)
    assert not picl.has_higher_joint_logprob(-3.3 * 100, separate_logprobs)
