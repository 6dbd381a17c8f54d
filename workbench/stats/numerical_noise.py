"""The effect of floating-point rounding on answers, measured by recomputing a sample without batching or caching."""

from dataclasses import dataclass

DEFAULT_FLOAT32_DRIFT = 0.0005


@dataclass(frozen=True)
class NumericalNoise:
    checked_count: int
    flipped_count: int
    max_drift: float | None
    """The largest change of a label's log-probability. None for generated answers."""


def compute_drift(first_logprob: float, second_logprob: float) -> float:
    """The absolute difference. It is 0 if both are -inf, where subtraction would return NaN."""
    return 0.0 if first_logprob == second_logprob else abs(first_logprob - second_logprob)


def is_near_tie(margin: float, noise: NumericalNoise | None) -> bool:
    """Whether rounding could reverse the order of two labels whose log-probabilities differ by `margin`."""
    drift = noise.max_drift if noise and noise.max_drift is not None else DEFAULT_FLOAT32_DRIFT
    return margin < 2 * drift
