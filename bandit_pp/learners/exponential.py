r"""Confidence bounds for one-parameter exponential families, written in terms of the mean.

A family supplies ``kl(mean, other, gap, shape)``. ``gap = other - mean`` is passed separately so
that a small gap keeps its precision. The belief's ``table`` holds :math:`(v_1, v_2, b)`: the
variance at mean :math:`m` is :math:`v_1 m + v_2 m^2`, and :math:`b` is the top of the support.
"""

import functools
from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.structs import Vector
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.effects import EFFECTS, FLOOR, add_term, around

Divergence = Callable[[float, float, float, float], float]
_FACTORS = np.exp(-EFFECTS)


@inline
def excess(mass: float, other: float, gap: float) -> float:
    """``mass * log(mass / other) + gap`` for ``gap = other - mass``, without cancellation."""
    if mass == 0.0:
        return gap
    x = gap / mass
    if abs(x) > 0.03:
        return gap - mass * np.log(other / mass)
    y = x / (2.0 + x)  # log(1 + x) is twice the inverse hyperbolic tangent of y.
    z = y * y
    return mass * y * (x - 2.0 * z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z / 9))))


@functools.cache
def mirrored(kl: Divergence) -> Divergence:
    """Build the divergence between the negatives of rewards."""

    @inline
    def of_negatives(mean: float, other: float, gap: float, shape: float) -> float:
        return kl(0.0 - mean, 0.0 - other, -gap, shape)

    return of_negatives


@functools.cache
def upper_of(kl: Divergence) -> Callable[[Belief, float], float]:
    """Build ``upper``: Halley's method inside a bracket, which mostly takes one step."""

    @internal
    def upper(belief: Belief, level: float) -> float:
        mean, radius = belief.mean, level / belief.pulls
        linear, quadratic, top = belief.table[0], belief.table[1], belief.table[2]
        variance = mean * (linear + quadratic * mean)
        skew = 2 / 3 * radius * (linear + 2.0 * quadratic * mean)
        gap = skew + np.sqrt(skew * skew + 2.0 * radius * variance)
        if radius <= 0.0 or mean >= top:
            return mean
        low, high = 0.0, top - mean
        for _ in range(200):
            if not low < gap < high:
                gap = 0.5 * (low + high) if high < np.inf else 2.0 * low
            other = mean + gap
            spread = other * (linear + quadratic * other)
            bend = 0.5 * (spread - gap * (linear + 2.0 * quadratic * other))
            short = radius - kl(mean, other, gap, belief.shape)
            step = short * gap * spread / (gap * gap + short * bend)
            if abs(step) < 1e-3 * min(gap, top - other) and abs(short) < 0.1 * radius:
                return other + step  # The remaining relative error is about cubed.
            low, high = (gap, high) if short > 0.0 else (low, gap)
            if high - low <= 1e-15 * low:
                break
            gap += step
        return mean + low

    return upper


@functools.cache
def divergence_of(kl: Divergence) -> Callable[[Belief, float], float]:
    """Build ``divergence``."""

    @internal
    def divergence(belief: Belief, mean: float) -> float:
        if mean <= belief.mean:
            return 0.0
        if mean >= belief.table[2]:
            return np.inf
        return belief.pulls * kl(belief.mean, mean, mean - belief.mean, belief.shape)

    return divergence


@functools.cache
def evidence_of(kl: Divergence) -> Callable[[Belief, float], float]:
    """Build ``evidence`` for rewards that are never negative, from their own ``kl``.

    An effect multiplies the mean, or the odds if the support has a top value. Each term of the
    mixture then grows with the mean that is tested.
    """

    @internal
    def evidence(belief: Belief, mean: float) -> float:
        if not mean > belief.mean:
            return FLOOR
        if mean >= belief.table[2]:
            return np.inf
        seen, tested, shape = belief.sign * belief.mean, belief.sign * mean, belief.shape
        over_top = max(-belief.table[1], 0.0)
        odds = tested * (1.0 - over_top * seen) / (seen * (1.0 - over_top * tested))
        whole, top, total = kl(seen, tested, tested - seen, shape), FLOOR, 1.0
        first, stop = around(abs(np.log(odds)), 5)
        for index in range(first, stop):
            factor = _FACTORS[index] if belief.sign > 0.0 else 1.0 / _FACTORS[index]
            other = tested * factor / (1.0 - over_top * tested * (1.0 - factor))
            log_ratio = belief.pulls * (whole - kl(seen, other, other - seen, shape))
            top, total = add_term(top, total, index, log_ratio)
        return top + np.log(total)

    return evidence


@functools.cache
def elementwise(kl: Divergence) -> Callable[..., None]:
    """Build a loop that applies ``kl`` to arrays."""

    @kernel
    def apply(means: Vector, others: Vector, gaps: Vector, shape: float, out: Vector) -> None:
        for i in range(len(out)):
            out[i] = kl(means[i], others[i], gaps[i], shape)

    return apply
