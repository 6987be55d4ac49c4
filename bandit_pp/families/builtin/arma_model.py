r"""The PyMC model of an ARMA process: one step of its Kalman filter.

The observation is :math:`\mu + \sigma \sum_j m_j w_{t-j}` with :math:`m_0 = 1`, where :math:`w` is
the pure autoregression with unit noise (Hamilton 1994, section 13.1). The state is the last
:math:`r = \max(p, q + 1)` values of :math:`\sigma w`. The memory is its predicted mean, and then
the upper triangle of its covariance over :math:`\sigma^2`.

Stable coefficients correspond one to one to partial autocorrelations in (-1, 1), by the
Durbin-Levinson recursion (Barndorff-Nielsen and Schou 1973).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bandit_pp.families.builtin.priors import Priors

Terms = list[Any]  # PyTensor's scalars, or floats.


def _dot(one: Sequence[Any], other: Sequence[Any]) -> Any:
    return sum((a * b for a, b in zip(one, other, strict=False)), np.float64(0))


def _lengthened(terms: Terms, partial: Any) -> Terms:
    """The coefficients of the next order."""
    return [a - partial * b for a, b in zip(terms, terms[::-1], strict=True)] + [partial]


def _partials(terms: Terms) -> Terms:
    """The partial autocorrelations of the autoregression with these coefficients."""
    if not terms:
        return []
    *rest, last = terms
    pairs = zip(rest, rest[::-1], strict=True)
    return [*_partials([(a + last * b) / ((1 - last) * (1 + last)) for a, b in pairs]), last]


def _autocovariances(ar: Terms, count: int) -> Terms:
    """The autocovariances of the autoregression with unit noise, from lag 0."""
    partials, variance = _partials(ar), np.float64(1)
    terms: Terms = []
    for partial in partials:
        variance = variance / ((1 - partial) * (1 + partial))
    found = [variance]
    for lag in range(count - 1):
        terms = _lengthened(terms, partials[lag]) if lag < len(partials) else terms
        found.append(_dot(terms, found[::-1]))
    return found


class Stable(Transform):
    """Maps coefficients, times ``sign``, to the artanh of their partial autocorrelations."""

    name, ndim_supp = "stable", 1

    def __init__(self, size: int, sign: int) -> None:
        self.size, self.sign = size, sign

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arctanh(pt.stack(_partials([self.sign * value[i] for i in range(self.size)])))

    def backward(self, value: Any, *inputs: Any) -> Any:
        terms: Terms = []
        for i in range(self.size):
            terms = _lengthened(terms, pt.tanh(value[i]))
        return self.sign * pt.stack(terms)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Lag k adds (1 - r)^floor(k / 2) (1 + r)^floor((k - 1) / 2), and tanh adds 1 - r^2."""
        lags = np.arange(1, self.size + 1)
        below, above = (np.log(2) - pt.softplus(2 * side * value) for side in (1, -1))
        return pt.sum((lags // 2 + 1) * below + ((lags + 1) // 2) * above, axis=-1)


def _coefficients(prior: Priors, name: str, size: int, sign: int) -> Terms:
    """Declare ``ar`` or ``ma``, and cut its prior to the stable values."""
    if not size:
        pm.Normal(name, shape=0)
        return []
    vector = prior(name, default_transform=Stable(size, sign))
    terms = [vector[i] for i in range(size)]
    partials = pt.stack(_partials([sign * each for each in terms]))
    pm.Potential(f"{name}_is_stable", pt.switch(pt.all(abs(partials) < 1), 0.0, -np.inf))
    return terms


def declare(prior: Priors, order: tuple[int, int]) -> None:
    """Declare the process of these orders."""
    mu = prior("mu")
    ar, ma = _coefficients(prior, "ar", order[0], 1), _coefficients(prior, "ma", order[1], -1)
    sigma, size, weights = prior("sigma"), max(order[0], order[1] + 1), [1.0, *ma]
    lags = range(size)
    pairs = [(i, k) for i in lags for k in lags[i:]]
    start = _autocovariances(ar, size)
    memory = pm.Data("memory", np.zeros(size + len(pairs)))
    pm.Deterministic("first_memory", pt.stack([0.0] * size + [start[k - i] for i, k in pairs]))
    state = [memory[i] for i in lags]
    covariance = [[memory[size + pairs.index((min(i, k), max(i, k)))] for k in lags] for i in lags]

    cross = [_dot(weights, row) for row in covariance]
    variance = _dot(weights, cross)
    prediction = pm.Deterministic("prediction", mu + _dot(weights, state))
    error = pm.Normal("reward", mu=prediction, sigma=sigma * pt.sqrt(variance)) - prediction
    gains = [each / variance for each in cross]
    state = [state[i] + gains[i] * error for i in lags]
    left = [[covariance[i][k] - gains[min(i, k)] * cross[max(i, k)] for k in lags] for i in lags]
    moved = [_dot(ar, row) for row in left]
    upper = [1 + _dot(ar, moved), *moved[:-1], *(left[i - 1][k - 1] for i, k in pairs[size:])]
    pm.Deterministic("next_memory", pt.stack([_dot(ar, state), *state[:-1], *upper]))
    pm.Deterministic("mean", mu)
    pm.Deterministic("squared_error", sigma**2)
