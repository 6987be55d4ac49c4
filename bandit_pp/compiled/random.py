"""Random streams that cost nanoseconds to start, keyed by seed, run, purpose and arm.

A stream is NumPy's SFC64 generator. Most distributions are numba's ports of NumPy's own, and
draw what ``numpy.random.Generator(SFC64)`` draws from the same state.
"""

from typing import Any

import numpy as np
from numba.extending import overload
from numba.np.random import distributions, generator_core

from bandit_pp.compiled.compiler import allocating, inline, kernel
from bandit_pp.compiled.structs import Struct, Vector

REWARDS, CHOICES = 0, 1  # Purposes.

_U = np.uint64


class Stream(Struct):
    """The state of one random stream."""

    a: np.uint64
    b: np.uint64
    c: np.uint64
    counter: np.uint64


@inline
def _bits(stream: Stream) -> np.uint64:
    b, c = stream.b, stream.c
    result = stream.a + b + stream.counter
    stream.counter += _U(1)
    stream.a = b ^ (b >> _U(11))
    stream.b = c + (c << _U(3))
    stream.c = ((c << _U(24)) | (c >> _U(40))) + result
    return result


@inline
def _scramble(word: np.uint64) -> np.uint64:
    """SplitMix64's bijection."""
    word += _U(0x9E3779B97F4A7C15)
    word = (word ^ (word >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> _U(27))) * _U(0x94D049BB133111EB)
    return word ^ (word >> _U(31))


@kernel
def start(stream: Stream, seed: int, run: int, purpose: int, arm: int) -> None:
    """Move to the beginning of a keyed stream. Distinct keys give distinct states."""
    stream.a = _scramble(_U(seed))
    stream.b = _scramble(stream.a ^ _U(run))
    stream.c = _scramble(stream.b ^ _U(2 * arm + purpose))
    stream.counter = _U(1)
    for _ in range(12):
        _bits(stream)


@inline
def uniform(stream: Stream) -> float:
    """Draw from [0, 1)."""
    return np.int64(_bits(stream) >> _U(11)) * 2.0**-53  # type: ignore[return-value]


@overload(generator_core.next_uint64, jit_options={"forceinline": True})
def _next_uint64(bitgen):  # type: ignore[no-untyped-def]
    return (lambda bitgen: _bits(bitgen)) if bitgen == Stream._numba_type_ else None


@overload(generator_core.next_double, jit_options={"forceinline": True})
def _next_double(bitgen):  # type: ignore[no-untyped-def]
    return (lambda bitgen: uniform(bitgen)) if bitgen == Stream._numba_type_ else None


normal: Any = distributions.random_standard_normal
exponential: Any = distributions.random_standard_exponential
binomial: Any = distributions.random_binomial


@inline
def gamma(stream: Stream, shape: float) -> float:
    """Draw from a gamma law."""
    return prepared_gamma(stream, shape, gamma_constant(shape))


@inline
def gamma_constant(shape: float) -> float:
    """What :func:`prepared_gamma` needs, for callers that draw often at one shape."""
    return 1.0 / np.sqrt(9.0 * shape - 3.0)


@inline
def prepared_gamma(stream: Stream, shape: float, c: float) -> float:
    """Draw from a gamma law (Marsaglia and Tsang 2000).

    The logarithm of their acceptance ratio is at least -1.5 d y^4 for y > -1/2. That squeeze
    tightens as the shape grows, so Thompson sampling almost never needs a logarithm.
    """
    if shape <= 1.0:
        return distributions.random_standard_gamma(stream, shape)
    d = shape - 1 / 3
    while True:
        x = normal(stream)
        y, u = c * x, uniform(stream)
        v = (1.0 + y) ** 3
        if (y > -0.5) & (u < 1.0 - 1.5 * d * (y * y) ** 2):
            return d * v
        if v > 0.0 and np.log(u) < 0.5 * x * x + d * (1.0 - v + np.log(v)):
            return d * v


@inline
def beta(stream: Stream, a: float, b: float) -> float:
    """Draw from a beta law. numba's own sampler hangs at small shapes, and logarithms do not."""
    log_odds = np.log(gamma(stream, b + 1.0) / gamma(stream, a + 1.0))
    return 1.0 / (1.0 + np.exp(log_odds + exponential(stream) / a - exponential(stream) / b))


@inline
def wald(stream: Stream, mean: float, shape: float) -> float:
    """Draw from an inverse Gaussian law (Michael, Schucany and Haas 1976)."""
    half = 0.5 * mean * normal(stream) ** 2 / shape
    root = 1.0 + half + np.sqrt(half * (2.0 + half))
    return mean / root if uniform(stream) * (1.0 + root) <= root else mean * root


@allocating
def poisson(stream: Stream, mean: float) -> float:
    """Draw a Poisson count, or NaN for a mean that has none."""
    return float(distributions.random_poisson(stream, mean)) if 0 <= mean < 1e18 else np.nan


@inline
def below(stream: Stream, count: int) -> int:
    """Draw a whole number from 0 to ``count - 1``."""
    return int(uniform(stream) * count)


@inline
def pick(stream: Stream, cumulative: Vector) -> int:
    """Draw an index from cumulative weights. An entry of weight 0 is never drawn."""
    target = uniform(stream) * cumulative[len(cumulative) - 1]
    low, size = 0, len(cumulative)
    while size > 1:  # Without a branch, which no processor could predict.
        half = size >> 1
        low += half * (cumulative[low + half - 1] <= target)
        size -= half
    return low
