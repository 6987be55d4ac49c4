r"""Exact divergences between stationary Gaussian ARMA processes.

:math:`y_t - \mu = \sum_i \phi_i (y_{t-i} - \mu) + e_t + \sum_j \theta_j e_{t-j}`, where the
:math:`e_t` are independent normals with standard deviation :math:`\sigma`.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.builtin.kalman import blended_filter


def _stationary_covariance(phi: Floats, theta: Floats) -> Floats:
    if len(phi) == 1:
        return np.array([[theta[0] ** 2 / ((1 - phi[0]) * (1 + phi[0]))]])
    from scipy.linalg import solve_discrete_lyapunov

    return solve_discrete_lyapunov(_companion(phi), np.outer(theta, theta))


def _companion(phi: Floats) -> Floats:
    step = np.eye(len(phi), k=1)
    step[:, 0] = phi
    return step


def _padded(*parts: Floats | tuple[float, ...]) -> Floats:
    table = np.zeros((len(parts), max(1, *map(len, parts))))
    for row, part in zip(table, parts, strict=True):
        row[: len(part)] = part
    return table


@dataclass(frozen=True)
class Process:
    """One stationary and invertible process."""

    mu: float
    ar: tuple[float, ...]
    ma: tuple[float, ...]
    sigma: float

    @functools.cached_property
    def state_space(self) -> tuple[Floats, Floats, Floats]:
        """The coefficients, padded to the state's size, and its covariance for sigma = 1."""
        phi, theta = _padded(self.ar, (1.0, *self.ma))
        return phi, theta, _stationary_covariance(phi, theta)

    @property
    def variance(self) -> float:
        """The variance of one observation."""
        return self.sigma**2 * self.state_space[2][0, 0]

    @property
    def long_run_variance(self) -> float:
        """The spectral density at frequency 0."""
        return (self.sigma * (1 + sum(self.ma)) / (1 - sum(self.ar))) ** 2

    def _ratio(self, other: "Process") -> Floats:
        """The polynomials of the filter that turns these innovations into ``other``'s errors."""
        return _padded(
            np.convolve((1.0, *self.ma), (1.0, *np.negative(other.ar))),
            np.convolve((1.0, *other.ma), (1.0, *np.negative(self.ar))),
        )

    def kl(self, other: "Process") -> float:
        """The divergence rate to another process."""
        top, bottom = self._ratio(other)
        extra = _stationary_covariance(*_padded(-bottom[1:], (top - bottom)[1:]))[0, 0]
        ratio = (self.sigma / other.sigma) ** 2
        change = (self.sigma - other.sigma) * (self.sigma + other.sigma) / other.sigma**2
        if abs(change) < 1e-4:
            scale = change**2 * (1 / 2 - change / 3 + change**2 / 4)
        else:
            scale = change - (math.log1p(change) if change > -0.5 else math.log(ratio))
        shift = (self.mu - other.mu) ** 2 / other.long_run_variance
        return float(scale + ratio * extra + shift) / 2

    def log_affinity(self, other: "Process", power: float) -> float:
        """The rate of log E L^power.

        The spectral integral is the log innovation variance of a blended spectrum, which its
        roots give exactly (Jensen's formula), however sharp the peaks.
        """
        top, bottom = self._ratio(other)
        ratio = (self.sigma / other.sigma) ** 2
        blend = np.trim_zeros(
            power * ratio * np.convolve(top, top[::-1])
            + (1 - power) * np.convolve(bottom, bottom[::-1])
        )
        outside = np.maximum(abs(polynomial.polyroots(blend)), 1.0)
        spectral = math.log(abs(blend[-1])) + np.log(outside).sum() - power * math.log(ratio)
        blended = power * self.long_run_variance + (1 - power) * other.long_run_variance
        return -float(spectral + power * (1 - power) * (self.mu - other.mu) ** 2 / blended) / 2

    def log_moment(self, other: "Process", power: complex, n: int) -> complex:
        r"""log E L^s for n observations and any complex s = ``power``.

        With :math:`S = s \Sigma_0 + (1 - s) \Sigma_1` and a difference :math:`d` in means, it is
        :math:`[s \log|\Sigma_0| + (1-s) \log|\Sigma_1| - \log|S| - s (1-s) d' S^{-1} d] / 2`.
        """
        step, noise, start, second, own, rival = _pair(self, other, n)
        weights = np.where(np.arange(len(step)) < second, power, 1 - power).astype(complex)[:, None]
        blended, form = blended_filter(step, weights * noise, weights * start, second, n)
        shift = power * (1 - power) * ((self.mu - other.mu) / self.sigma) ** 2 * form
        return (power * own + (1 - power) * rival - blended - shift) / 2


@functools.lru_cache(maxsize=64)
def _pair(
    truth: Process, rival: Process, n: int
) -> tuple[Floats, Floats, Floats, int, float, float]:
    """Stack two state spaces in units of the truth's sigma, and find each log-determinant."""
    second = len(truth.state_space[0])
    size = second + len(rival.state_space[0])
    step, noise, start = np.zeros((3, size, size))
    for process, block in ((truth, slice(0, second)), (rival, slice(second, size))):
        phi, theta, covariance = process.state_space
        variance = (process.sigma / truth.sigma) ** 2
        step[block, block] = _companion(phi)
        noise[block, block] = variance * np.outer(theta, theta)
        start[block, block] = variance * covariance
    first = (np.arange(size) < second).astype(complex)[:, None]
    own, other = (
        blended_filter(step, w * noise, w * start, second, n)[0] for w in (first, 1 - first)
    )
    return step, noise, start, second, own.real, other.real
