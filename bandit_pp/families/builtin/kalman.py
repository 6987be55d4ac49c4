r"""The Kalman filter of a Gaussian ARMA process, started from its stationary law.

The state has :math:`r = \max(p, q + 1)` entries, and the observation is the first. One step is
:math:`a_i \leftarrow \phi_i a_1 + a_{i+1} + \theta_i e`, with :math:`\theta_1 = 1`.
"""

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import allocating, inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Matrix, Vector

# A row is mu, sigma, r, the log-density's constant, phi, theta, and the stationary covariance
# for sigma = 1. A history is a stage, the predicted state, and its covariance.
FRESH, SETTLING, STEADY = 0.0, 1.0, 2.0


@inline
def _variance(row: Vector, history: Vector) -> float:
    """The variance of the next prediction error, over sigma squared."""
    r = int(row[2])
    if history[0] == FRESH:
        history[0] = SETTLING
        for k in range(r * r):
            history[1 + r + k] = row[4 + 2 * r + k]
    return history[1 + r]


@inline
def _advance(row: Vector, history: Vector, error: float) -> None:
    r = int(row[2])
    phi, theta = row[4 : 4 + r], row[4 + r : 4 + 2 * r]
    state, covariance = history[1 : 1 + r], history[1 + r :]
    seen, steady = state[0] + error, history[0] == STEADY
    for i in range(r - 1):
        gain = theta[i + 1] if steady else covariance[i + 1] / covariance[0]
        state[i] = phi[i] * seen + state[i + 1] + gain * error
    state[r - 1] = phi[r - 1] * seen
    if steady:
        return
    # The first entry is now known exactly, so the rest of the covariance just shifts up.
    first, left = history[1 + r + r * r :], 0.0
    for i in range(r):
        first[i] = covariance[i]
    for i in range(r):
        for k in range(r):
            rest = 0.0
            if i < r - 1 and k < r - 1:
                rest = covariance[(i + 1) * r + k + 1] - first[i + 1] * first[k + 1] / first[0]
            covariance[i * r + k] = rest + theta[i] * theta[k]
            left = max(left, abs(rest))
    if left < 1e-15:
        history[0] = STEADY


@internal
def sample(laws: Laws, member: int) -> float:
    """Draw the next observation. The recorded error is scaled to have variance sigma squared."""
    row, history = laws.rows[member], laws.histories[member]
    laws.error = row[1] * random.normal(laws.stream)
    error = laws.error * np.sqrt(_variance(row, history))
    observation = row[0] + history[1] + error
    _advance(row, history, error)
    return observation


@internal
def log_density(laws: Laws, member: int, x: float) -> float:
    """The log-density of the next observation."""
    row, history = laws.rows[member], laws.histories[member]
    variance = _variance(row, history)
    error = x - row[0] - history[1]
    value = row[3] - 0.5 * (error / row[1]) ** 2 / variance
    if history[0] != STEADY:
        value -= 0.5 * np.log(variance)
    _advance(row, history, error)
    return value


@allocating
def blended_filter(
    step: Matrix, noise: Matrix, covariance: Matrix, second: int, n: int
) -> tuple[complex, complex]:
    """The log-determinant of S, and 1' S^-1 1, for the covariance S of n sums of two processes.

    The two states are stacked, and entries 0 and ``second`` are observed. The weights of the
    blend are already in ``noise`` and ``covariance``, and may be complex.
    """
    size = len(step)
    covariance, moved = covariance.copy(), np.empty_like(covariance)
    state, cross = np.zeros(size, np.complex128), np.empty(size, np.complex128)
    log_determinant = form = last_log = last_form = 0j
    calm = 0
    for t in range(n):
        for i in range(size):
            cross[i] = covariance[i, 0] + covariance[i, second]
        variance = cross[0] + cross[second]
        error = 1.0 - state[0] - state[second]
        this_log, this_form = np.log(variance), error * error / variance
        log_determinant += this_log
        form += this_form
        still = abs(this_log - last_log) < 1e-15 and abs(this_form - last_form) <= 1e-15 * abs(
            this_form
        )
        calm = calm + 1 if still else 0
        if calm > size:
            return log_determinant + (n - 1 - t) * this_log, form + (n - 1 - t) * this_form
        last_log, last_form = this_log, this_form
        for i in range(size):
            state[i] += cross[i] * error / variance
            for k in range(size):
                covariance[i, k] -= cross[i] * cross[k] / variance
        for i in range(size):
            cross[i] = 0.0
            for k in range(size):
                cross[i] += step[i, k] * state[k]
                moved[i, k] = 0.0
                for j in range(size):
                    moved[i, k] += step[i, j] * covariance[j, k]
        for i in range(size):
            state[i] = cross[i]
            for k in range(size):
                covariance[i, k] = noise[i, k]
                for j in range(size):
                    covariance[i, k] += moved[i, j] * step[k, j]
    return log_determinant, form
