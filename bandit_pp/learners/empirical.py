r"""Learn a nonparametric law, stored as weighted values below a known top value.

With top value :math:`b`, K to a mean :math:`m` is the largest :math:`E \log(1 - (X - m) u)` over
:math:`0 \le u \le 1/(b - m)` (Honda and Takemura 2010). A top value of weight 0 still counts: a
rival may put mass there.

Rewards from an interval are not stored one by one. They are binned by their distance from the top,
which halves from bin to bin, and each bin is replaced by two points that match its first three
moments. The logarithm is so smooth over a bin that K changes by under 1%, while memory and the time
per pull stay constant.
"""

import math
from collections.abc import Collection

import numpy as np

from bandit_pp.compiled import random, special
from bandit_pp.compiled.arrays import fill, position
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.structs import Floats, Matrix, Vector, zeros
from bandit_pp.learners.belief import Belief, make_belief
from bandit_pp.learners.effects import EFFECTS, FLOOR, add_term, around
from bandit_pp.learners.exponential import excess
from bandit_pp.learners.gauss import gauss_rule

_BINS = 48
_STAKES = -np.expm1(-EFFECTS)
_SERIES = 0.03  # Up to this tilt of the weights, three terms give a bound to about 1 in 100,000.

# The columns of a bin: the index of its two points in ``table``, its first value, its range, and
# the weighted sums of powers 0 to 3 of the distances from that first value.
_PLACE, _ORIGIN, _LOW, _HIGH, _MASS, _ONE, _TWO, _THREE, _COLUMNS = range(9)


class Empirical(Belief):
    """A belief about a nonparametric law.

    ``table`` holds the values and ends with the top one. ``memory`` holds their weights.
    """

    first: int  # The entries before this one are not in use.
    bins: Matrix  # For rewards from an interval, whose width is ``shape``.


@internal
def dual(values: Vector, weights: Vector, mean: float, gap: float, u: float) -> tuple[float, float]:
    """Maximise the dual form of K to ``mean + gap``, by Newton's method from ``u``.

    Returns K times the total weight, and the maximising multiplier.
    """
    limit = 1.0 / (values[len(values) - 1] - mean - gap)
    low, high = 0.0, limit
    for step in range(200):
        slope = curvature = 0.0
        for i in range(len(values)):
            if weights[i] > 0.0:
                distance = values[i] - mean - gap
                ratio = distance / (1.0 - distance * u)
                slope += weights[i] * (gap - ratio * distance * u)
                curvature += weights[i] * ratio * ratio
        low, high = (u, high) if slope > 0.0 else (low, u)
        move = slope / curvature
        if abs(move) <= 1e-14 * min(u, limit - u) or high - low <= 1e-15 * high:
            break
        u += move
        if step == 0 and weights[len(values) - 1] == 0.0:
            u = limit  # Often the answer when the top value has no weight.
        elif not low < u < high:
            u = 0.5 * (low + high)
    total = 0.0
    for i in range(len(values)):
        if weights[i] > 0.0:
            change = (mean + gap - values[i]) * u
            total += weights[i] * (gap * u - excess(1.0, 1.0 + change, change))
    return total, u


@internal
def _divergence(belief: Empirical, mean: float) -> float:
    values, counts = belief.table[belief.first :], belief.memory[belief.first :]
    if mean <= belief.mean:
        return 0.0
    if mean >= values[len(values) - 1]:
        return np.inf
    return dual(values, counts, belief.mean, mean - belief.mean, 0.0)[0]


@internal
def _evidence(belief: Empirical, mean: float) -> float:
    """A betting martingale: each round stakes a fixed part of the wealth on a low reward."""
    values, counts = belief.table[belief.first :], belief.memory[belief.first :]
    room, top, total = values[len(values) - 1] - mean, FLOOR, 1.0
    if not mean > belief.mean:
        return FLOOR
    if room <= 0.0:
        return np.inf
    gap = mean - belief.mean
    guess = min(gap / (belief.squares / belief.pulls + gap * gap), 0.5 / room)
    best = dual(values, counts, belief.mean, gap, guess)[1]
    first, stop = around(-np.log1p(-min(best * room, 1.0)), 5)
    for index in range(first, stop):
        log_ratio, stake = 0.0, _STAKES[index] / room
        for i in range(len(values)):
            log_ratio += counts[i] * np.log1p(stake * (mean - values[i])) if counts[i] else 0.0
        log_ratio -= 0.01 * abs(log_ratio) if len(belief.bins) else 0.0  # The error of the bins.
        top, total = add_term(top, total, index, log_ratio)
    return top + np.log(total)


@internal
def _upper(belief: Empirical, level: float) -> float:
    """The least of v - exp(E log(v - X) - radius) over v >= top (Filippi et al. 2010)."""
    values, counts = belief.table[belief.first :], belief.memory[belief.first :]
    radius = level / belief.pulls
    top, last = values[len(values) - 1], len(values) - 1
    if radius <= 0.0 or counts[last] == belief.pulls:
        return belief.mean
    scale = top - belief.mean
    cubes = fourths = 0.0
    farthest = scale
    for i in range(len(values)):
        distance = values[i] - belief.mean
        cube = counts[i] * distance * distance * distance
        cubes, fourths, farthest = cubes + cube, fourths + cube * distance, max(farthest, -distance)
    guess = -scale
    if belief.squares:
        spread, step = np.sqrt(belief.squares / belief.pulls), np.sqrt(2.0 * radius)
        skewness, kurtosis = cubes / belief.squares / spread, fourths / belief.squares / spread**2
        if len(belief.bins) and step * farthest < _SERIES * spread:
            third = kurtosis / 4.0 - 2.0 * skewness**2 / 9.0 - 0.5
            return belief.mean + spread * step * (1.0 + step * (skewness / 3.0 + step * third))
        guess += spread * (1.0 / step + 2.0 * skewness / 3.0)  # The pole, to two terms in the step.
    beyond = 0.0 if counts[last] == 0.0 else max(guess, 0.1 * scale)
    low, high, logs = 0.0, np.inf, 0.0
    for _ in range(200):
        logs = first = second = 0.0
        for i in range(len(values)):
            if counts[i] > 0.0:
                change = (belief.mean - values[i]) / (scale + beyond)
                ratio = (top - values[i] + beyond) / (scale + beyond)
                weight = counts[i] / belief.pulls
                logs -= weight * excess(1.0, ratio, change)
                first += weight * change * change / ratio
                second += weight * (change / ratio) ** 2
        reached = logs + np.log1p(first)
        low, high = (beyond, high) if reached > radius else (low, beyond)
        if high == 0.0 or beyond > 0.0 and high - low < 1e-9 * low + 1e-17 * scale:
            break
        slope = (second - first * first) / (1.0 + first) * beyond / (scale + beyond)
        move = 2.0 * (reached - np.sqrt(reached * radius)) / slope  # In log distance from the top.
        if abs(move) < 1e-4:  # The bound is least there, so its error is about the square.
            break
        after = beyond * np.exp(min(max(move, -8.0), 8.0))
        if not low < after < high:
            after = 0.5 * (low + high) if high < np.inf else max(2.0 * low, guess, 0.1 * scale)
        beyond = after
    return min(belief.mean - (scale + beyond) * np.expm1(logs - radius), top)


@internal
def _draw(belief: Empirical, stream: random.Stream) -> float:
    total = weighted = 0.0
    for i in range(belief.first, len(belief.table)):
        shape = belief.memory[i] + belief.prior[i]
        weight = random.gamma(stream, shape) if shape > 0.0 else 0.0
        total += weight
        weighted += weight * belief.table[i]
    return weighted / total


@inline
def _tilted(belief: Empirical, centre: float, total: float, pole: float) -> tuple[float, float]:
    """The tilted mean, with weights divided by 1 - pole (x - centre), and its normal score."""
    mass = first = second = logs = 0.0
    for i in range(belief.first, len(belief.table)):
        shape, distance = belief.memory[i] + belief.prior[i], belief.table[i] - centre
        if shape > 0.0:
            ratio = 1.0 / (1.0 - pole * distance)
            mass, first = mass + shape * ratio, first + shape * ratio * distance
            logs += shape * np.log1p(-pole * distance)
    shift = first / mass
    for i in range(belief.first, len(belief.table)):
        shape, distance = belief.memory[i] + belief.prior[i], belief.table[i] - centre
        if shape > 0.0:
            second += shape * ((distance - shift) / (1.0 - pole * distance)) ** 2
    root = np.sqrt(2.0 * (logs - total * np.log1p(-pole * shift)))
    return centre + shift, np.sign(pole) * (
        root + np.log(abs(pole) * np.sqrt(second) / root) / root
    )


@internal
def _quantile(belief: Empirical, chance: float) -> float:
    """A posterior quantile, by bisection on a saddlepoint formula (Barndorff-Nielsen 1986)."""
    total = centre = 0.0
    least, most, score = np.inf, -np.inf, special.ndtri(chance, 0)
    for i in range(belief.first, len(belief.table)):
        shape, value = belief.memory[i] + belief.prior[i], belief.table[i]
        if shape > 0.0:
            total, centre = total + shape, centre + shape * value
            least, most = min(least, value), max(most, value)
    centre /= total
    if least == most or not abs(score) < np.inf:
        return most if score > 0.0 else least if score <= 0.0 else np.nan
    low, high, mean = -1.0 / (centre - least), 1.0 / (most - centre), centre
    # No pole may be closer to 0 than this, or digits are lost.
    nearest = 1e-3 / np.sqrt(total * (centre - least) * (most - centre))
    for _ in range(30):
        pole = 0.5 * (low + high)
        mean, found = _tilted(belief, centre, total, pole if abs(pole) > nearest else nearest)
        low, high = (pole, high) if found < score else (low, pole)
    return mean


_METHODS = {
    "upper": _upper,
    "divergence": _divergence,
    "evidence": _evidence,
    "draw": _draw,
    "quantile": _quantile,
}


@internal
def _count(belief: Empirical, observation: float) -> None:
    belief.memory[position(belief.table, belief.sign * observation)] += 1.0


def listed_belief(values: Floats, prior: Floats, needs: Collection[str]) -> Empirical:
    """A belief about a law on sorted values, with a Dirichlet prior."""
    fields = {"table": values, "memory": zeros(len(values)), "prior": prior}
    return make_belief(Empirical, needs, _METHODS, learn=_count, **fields)


@internal
def _empty_bins(belief: Empirical) -> None:
    belief.first = len(belief.table) - 1
    for index in range(len(belief.bins)):
        fill(belief.bins[index], 0.0)


@inline
def _add(belief: Empirical, x: float, weight: float) -> None:
    values, counts, last = belief.table, belief.memory, len(belief.table) - 1
    if x >= values[last]:
        counts[last] += weight
        return
    halvings = -math.frexp((values[last] - x) / belief.shape)[1]
    bin = belief.bins[min(max(halvings, 0), _BINS - 1)]
    if not bin[_MASS]:
        belief.first -= 2
        bin[_PLACE], bin[_ORIGIN], bin[_LOW], bin[_HIGH] = belief.first, x, x, x
    place, distance = int(bin[_PLACE]), (x - bin[_ORIGIN]) / belief.shape
    bin[_LOW], bin[_HIGH] = min(bin[_LOW], x), max(bin[_HIGH], x)
    for column in range(_MASS, _COLUMNS):
        bin[column] += weight
        weight *= distance
    lower, higher, part = gauss_rule(bin[_MASS], bin[_ONE], bin[_TWO], bin[_THREE])
    values[place] = max(bin[_ORIGIN] + belief.shape * lower, bin[_LOW])
    values[place + 1] = min(bin[_ORIGIN] + belief.shape * higher, bin[_HIGH])
    counts[place], counts[place + 1] = bin[_MASS] - part, part


@internal
def _bin(belief: Empirical, observation: float) -> None:
    _add(belief, belief.sign * observation, 1.0)


def interval_belief(top: float, width: float, needs: Collection[str]) -> Empirical:
    """A belief about any law on an interval.

    A draw has Dirichlet weights on the observations and on the top (Riou and Honda 2020).
    """
    table, memory, prior = (zeros(2 * _BINS + 1) for _ in range(3))
    table[-1], prior[-1] = top, 1.0
    fields = {"table": table, "memory": memory, "prior": prior, "bins": zeros(_BINS, _COLUMNS)}
    return make_belief(
        Empirical, needs, _METHODS, learn=_bin, reset=_empty_bins, shape=width, **fields
    )


@kernel
def _add_each(belief: Empirical, values: Vector, weights: Vector) -> None:
    _empty_bins(belief)
    for i in range(len(values)):
        if weights[i] > 0.0:
            _add(belief, values[i], weights[i])


def condense(values: Floats, weights: Floats, top: float, width: float) -> tuple[Floats, Floats]:
    """Replace weighted values by a few points and their weights. The last point is the top."""
    belief = interval_belief(top, width, ())
    _add_each(belief, np.array(values, float), np.array(weights, float))
    return belief.table[belief.first :].copy(), belief.memory[belief.first :].copy()
