"""An anytime-valid sign test, for runs that are unfinished or were stopped early."""

import numpy as np

from workbench.utils.arrays import FloatArray


def compute_log_e_values(differences: FloatArray) -> FloatArray:
    """log(2^(f+b) · Beta(f+1, b+1)) after each nonzero difference, with f positive and b negative ones so far."""
    is_positive = differences[differences != 0] > 0
    observation_counts = np.arange(1, len(is_positive) + 1)
    same_sign_counts = np.where(is_positive, np.cumsum(is_positive), np.cumsum(~is_positive))
    return np.cumsum(np.log(2 * same_sign_counts / (observation_counts + 1)))


def compute_anytime_p(differences: FloatArray) -> float:
    """The reciprocal of the largest e-value among the steps whose cumulative sign equals the final one."""
    cumulative_signs = np.sign(np.cumsum(np.sign(differences[differences != 0])))
    if not len(cumulative_signs):
        return 1.0
    log_e_values = compute_log_e_values(differences)[cumulative_signs == cumulative_signs[-1]]
    return float(np.exp(-log_e_values.max(initial=0)))
