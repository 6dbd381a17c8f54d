"""Measuring numerical noise. Below float32, batching can change an answer, so a sample is recomputed unbatched."""

from collections.abc import Sequence

import numpy as np

from workbench.stats.numerical_noise import NumericalNoise, compute_drift
from workbench.stats.outcome_matrix import OutcomeMatrix
from workbench.store.records.prediction import Prediction

MAX_CANDIDATE_COLUMNS = 1000
MIN_SAMPLE_SIZE = 5
MAX_SAMPLE_SIZE = 40
PREDICTIONS_PER_SAMPLE = 50
MIN_TOKEN_BUDGET = 1000
TOKEN_BUDGET_FRACTION = 0.01  # the sample's maximum fraction of the run's prompt tokens, most of which are cached


def select_noise_sample(matrix: OutcomeMatrix, arm_indices: Sequence[int]) -> list[tuple[int, int]]:
    """Return (arm index, column) pairs across arms and queries. `token_budget` limits them, as none is cached."""
    answered_cells = []
    for offset in range(len(arm_indices)):
        for column in range(min(len(matrix.query_order), MAX_CANDIDATE_COLUMNS)):
            arm_index = arm_indices[(column + offset) % len(arm_indices)]
            if matrix.is_answered[arm_index, column]:
                answered_cells.append((arm_index, column))
    answered_count = int(matrix.is_answered[list(arm_indices)].sum())
    sample_size = min(MAX_SAMPLE_SIZE, max(MIN_SAMPLE_SIZE, answered_count // PREDICTIONS_PER_SAMPLE))
    cells = answered_cells[:sample_size]
    token_counts = matrix.measures["tokens"]
    token_budget = max(MIN_TOKEN_BUDGET, TOKEN_BUDGET_FRACTION * np.nansum(token_counts[list(arm_indices)]))
    cumulative_tokens = np.cumsum([token_counts[cell] for cell in cells])
    count_within_budget = int(np.count_nonzero(cumulative_tokens <= token_budget))
    return cells[: max(1, count_within_budget)]


def measure_noise(
    batched_predictions: Sequence[Prediction],
    unbatched_predictions: Sequence[Prediction],
    previous_noise: NumericalNoise | None,
) -> NumericalNoise:
    """Compare the predictions pairwise, and add the result to `previous_noise` from the run's other models."""
    noise = previous_noise or NumericalNoise(checked_count=0, flipped_count=0, max_drift=None)
    checked_count = noise.checked_count
    flipped_count = noise.flipped_count
    drifts = [] if noise.max_drift is None else [noise.max_drift]
    for batched_prediction, unbatched_prediction in zip(batched_predictions, unbatched_predictions, strict=True):
        if unbatched_prediction.outcome.state == "refused":
            continue
        checked_count += 1
        if batched_prediction.outcome.prediction != unbatched_prediction.outcome.prediction:
            flipped_count += 1
        unbatched_logprobs = unbatched_prediction.calls[-1].logprobs
        drifts += [
            compute_drift(logprob, unbatched_logprobs[label])
            for label, logprob in batched_prediction.calls[-1].logprobs.items()
            if label in unbatched_logprobs
        ]
    return NumericalNoise(checked_count=checked_count, flipped_count=flipped_count, max_drift=max(drifts, default=None))
