"""95% confidence intervals. The result is None at zero variance, since a zero-width interval implies certainty."""

import math
from statistics import NormalDist

import numpy as np
lazy from scipy.special import stdtrit

from workbench.utils.arrays import FloatArray

Interval = tuple[float, float]
Z_CRITICAL = NormalDist().inv_cdf(0.975)


def compute_wilson_interval(scores: FloatArray, effective_size: float | None = None) -> Interval:
    """The interval of a proportion. `effective_size` replaces `len(scores)` if the scores are not independent."""
    sample_size = effective_size or len(scores)
    proportion = float(scores.mean())
    center = proportion + Z_CRITICAL**2 / (2 * sample_size)
    half_width = Z_CRITICAL * math.sqrt(
        proportion * (1 - proportion) / sample_size + Z_CRITICAL**2 / (4 * sample_size**2)
    )
    denominator = 1 + Z_CRITICAL**2 / sample_size
    return max(0.0, (center - half_width) / denominator), min(1.0, (center + half_width) / denominator)


def compute_bonett_price_interval(differences: FloatArray) -> Interval:
    """The interval of a difference of paired proportions: Wald's, with one fixed and one broken query added."""
    padded_differences = np.append(differences, [1, -1])
    center = float(padded_differences.mean())
    half_width = Z_CRITICAL * float(padded_differences.std()) / math.sqrt(len(padded_differences))
    return max(-1.0, center - half_width), min(1.0, center + half_width)


def compute_t_interval(
    values: FloatArray, lower_limit: float = -1, effective_size: float | None = None
) -> Interval | None:
    """The interval of the mean of continuous scores or of their differences, clipped to [`lower_limit`, 1]."""
    sample_size = effective_size or len(values)
    if sample_size < 2 or not has_variance(values):
        return None
    center = float(values.mean())
    half_width = float(stdtrit(sample_size - 1, 0.975) * values.std()) / math.sqrt(sample_size - 1)
    return max(lower_limit, center - half_width), min(1.0, center + half_width)


def compute_percentile_interval(resampled_values: FloatArray) -> Interval | None:
    bounds = np.quantile(resampled_values, [0.025, 0.975])
    return (float(bounds[0]), float(bounds[1])) if has_variance(bounds) else None


def has_variance(values: FloatArray) -> bool:
    return bool(np.ptp(values) > 1e-12)
