r"""The marginal likelihood of continuous parameters, for the stopping rule.

Under any proper prior, the marginal likelihood over the truth's likelihood is a martingale. A
model's own prior may be flat, or scaled by a potential, so a reference prior is used instead. Its
coordinates are independent, each with density :math:`1 / (2 \pi |z| (1 + \log^2 |z|))`, where z is
the distance from the middle of the model's prior in units of that prior's spread. This is close to
a normal density within two spreads, and its tails are so heavy that the units of a flat prior
hardly matter.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.structs import Floats, Vector


def prior_spreads(log_prior: Callable[[Floats], float], start: Floats) -> Floats:
    """For each coordinate, the rough distance at which the log prior falls by 0.5, or else 1."""
    spreads, middle = np.ones(len(start)), log_prior(start)
    for axis, unit in enumerate(np.eye(len(start))):
        step = 1.0
        for _ in range(12):
            fall = middle - (log_prior(start + step * unit) + log_prior(start - step * unit)) / 2
            if 0.2 < fall < 1.2:
                spreads[axis] = step
                break
            step *= np.clip(np.sqrt(0.5 / fall), 0.1, 30) if fall > 0 else 30
    return spreads


@inline
def log_reference(point: Vector, start: Vector, spreads: Vector) -> float:
    """The reference prior's log-density."""
    total = 0.0
    for axis in range(len(point)):
        distance = max(abs(point[axis] - start[axis]) / spreads[axis], 1e-300)
        total -= np.log(2.0 * np.pi * spreads[axis] * distance * (1.0 + np.log(distance) ** 2))
    return total


@inline
def lower_log_mean(log_weights: Vector) -> float:
    """The log of an importance sample's mean weight, less two standard errors."""
    top, total, squares = -np.inf, 0.0, 0.0
    for value in log_weights:
        top = value if value > top else top
    for value in log_weights:
        weight = np.exp(value - top) if value > -np.inf else 0.0
        total, squares = total + weight, squares + weight * weight
    if not (total > 0.0 and top < np.inf):
        return -np.inf
    error = np.sqrt(max(squares / total**2 - 1.0 / len(log_weights), 0.0))
    return top + np.log(total / len(log_weights) * max(1.0 - 2.0 * error, 0.05))
