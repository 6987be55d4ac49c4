"""Nodes and weights for expectations under a law known only by its log-density.

Marks are the points where a density may jump, bend or peak. From each mark we integrate in the
logarithm of the distance, where power-law poles and tails become plain exponentials and no scale
is special. Whole numbers near a mark are summed one by one; far from it their sum is an integral.
"""

import numpy as np

from bandit_pp.compiled.compiler import allocating, inline, internal, kernel
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Matrix, Struct, Vector

MOST_NODES = 200_000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_NEGLIGIBLE = 45.0  # In logarithms.
_NEAREST, _FARTHEST = 1e-290, 1e150
_SUMMED = 2048


class Rule(Struct):
    """A quadrature rule for one law, adapted to its mean or, if ``rival``, to KL to ``other``."""

    laws: Laws
    other: Laws
    discrete: int
    rival: int
    centre: float
    top_mass: float  # The largest logarithm of each integrand.
    top_moment: float
    nodes: Vector
    weights: Vector
    count: int  # Beyond the arrays' length if they overflowed.
    diverges_up: int
    diverges_down: int
    stack: Matrix


@inline
def _log_density(laws: Laws, x: float) -> float:
    value = laws.log_density(0, x)
    return value if value == value else -np.inf


@inline
def _nearest(rule: Rule, mark: float) -> float:
    return 1.0 if rule.discrete else max(abs(mark) * 2.0**-44, _NEAREST)


@internal
def _integrands(rule: Rule, mark: float, x: float) -> tuple[float, float]:
    """The logarithms of the mass and of the moment, per unit of log distance."""
    own = _log_density(rule.laws, x)
    mass = own + np.log(abs(x - mark))
    if not mass > -740.0:
        return mass, -np.inf
    size = abs(own - _log_density(rule.other, x)) if rule.rival else abs(x - rule.centre)
    return mass, mass + np.log(min(size, 1e300))


@inline
def _matters(rule: Rule, mass: float, moment: float) -> bool:
    return mass > rule.top_mass - _NEGLIGIBLE or moment > rule.top_moment - _NEGLIGIBLE


@inline
def _push(rule: Rule, x: float, weight: float) -> None:
    if weight != 0.0:
        if rule.count < len(rule.nodes):
            rule.nodes[rule.count], rule.weights[rule.count] = x, weight
        rule.count += 1


@inline
def _reach(marks: Vector, i: int, side: int) -> float:
    return abs(marks[i + side] - marks[i]) / 2 if 0 <= i + side < len(marks) else _FARTHEST


@internal
def _height(rule: Rule, mark: float, x: float) -> float:
    x = np.rint(x) if rule.discrete else x
    return _log_density(rule.laws, x) + np.log(abs(x - mark))


@internal
def _climb(rule: Rule, mark: float, low: float, middle: float, high: float) -> float:
    """Golden-section search for the peak that three points bracket."""
    top = _height(rule, mark, middle)
    for _ in range(160):
        wide = high if abs(high - middle) > abs(low - middle) else low
        x = middle + 0.382 * (wide - middle)
        if x == middle or (rule.discrete and abs(high - low) < 1.0):
            break
        value = _height(rule, mark, x)
        if abs(value - top) < 1e-3 and not rule.discrete:
            break
        if value > top:
            low, middle, high, top = middle, x, wide, value
        else:
            low, high = (low if wide == high else high), x
    return np.rint(middle) if rule.discrete else middle


@kernel
def find_peaks(rule: Rule, marks: Vector, peaks: Vector) -> int:
    """Look between the marks for peaks too narrow to integrate from them; return how many."""
    count = 0
    for i in range(len(marks)):
        for side in (-1, 1):
            mark, reach = marks[i], min(1.999 * _reach(marks, i, side), _FARTHEST)
            distance = _nearest(rule, mark)
            x0 = x1 = mark + side * distance
            before, current = -np.inf, _height(rule, mark, x1)
            while distance < reach:
                distance = min(distance * 256.0, reach)
                x2 = mark + side * distance
                after = _height(rule, mark, x2)
                last = distance == reach and reach < _FARTHEST and after > current
                if (last or (current > before and current >= after)) and count < len(peaks):
                    peak = _climb(rule, mark, x1 if last else x0, x2 if last else x1, x2)
                    top, aside = _height(rule, mark, peak), mark + 0.8 * (peak - mark)
                    if top > -_NEGLIGIBLE and (
                        rule.discrete or _height(rule, mark, aside) < top - 0.2
                    ):
                        peaks[count] = peak
                        count += 1
                x0, x1, before, current = x1, x2, current, after
    return count


@internal
def _panel(rule: Rule, mark: float, side: int, low: float, high: float) -> tuple[float, float]:
    mass = moment = 0.0
    for k in range(len(_NODES)):
        x = mark + side * np.exp(0.5 * (low + high + (high - low) * _NODES[k]))
        log_mass, log_moment = _integrands(rule, mark, x)
        weight = 0.5 * (high - low) * _WEIGHTS[k]
        _push(rule, x, weight * np.exp(log_mass))
        mass += weight * np.exp(log_mass - rule.top_mass)
        moment += weight * np.exp(log_moment - rule.top_moment)
    return mass, moment


@internal
def _refine(rule: Rule, mark: float, side: int, low: float, high: float) -> None:
    """Halve a panel until its halves agree with it, or until only rounding noise is left."""
    stack, start, size = rule.stack, rule.count, 1
    mass, moment = _panel(rule, mark, side, low, high)
    rule.count = start
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], stack[0, 4] = low, high, mass, moment, 1.0
    while size and rule.count < len(rule.nodes):
        size -= 1
        low, high, before = stack[size, 0], stack[size, 1], stack[size, 4]
        middle, start = 0.5 * (low + high), rule.count
        left, right = _panel(rule, mark, side, low, middle), _panel(rule, mark, side, middle, high)
        mass, moment = left[0] + right[0], left[1] + right[1]
        error = abs(mass - stack[size, 2]) + abs(moment - stack[size, 3])
        relative = error / (mass + moment)
        slight = error < 1e-10 or relative < max(1e-5, 1e-15 * abs(mark) * np.exp(-low))
        noise = slight and relative > before / 4
        if error > 1e-12 and not noise and high - low > 1e-9:
            rule.count = start
            for ends, sums in (((low, middle), left), ((middle, high), right)):
                stack[size, 0], stack[size, 1], stack[size, 4] = ends[0], ends[1], relative
                stack[size, 2], stack[size, 3] = sums
                size += 1


@internal
def _close(rule: Rule, mark: float, side: int, edge: float, inner: float) -> None:
    """Add what lies beyond the distance ``edge``, as the power law that leads up to it."""
    x, y = mark + side * edge, mark + side * inner
    (mass, moment), (mass_in, moment_in) = _integrands(rule, mark, x), _integrands(rule, mark, y)
    if not _matters(rule, mass, moment):
        return
    span = abs(np.log(abs(x - mark) / abs(y - mark)))
    outward = edge > inner
    decay = (moment_in - moment if outward else mass_in - mass) / span
    if not decay > 1e-4:
        rule.diverges_up |= outward and side > 0
        rule.diverges_down |= outward and side < 0
        return
    tail = np.exp(mass) / decay * (abs(x - mark) / edge) ** (0.0 if outward else -decay)
    lean = 0.0 if outward else 1.0 / (decay * span)  # Exact for integrands linear in log distance.
    _push(rule, x, tail * (1.0 + lean))
    _push(rule, y, -tail * lean)


@internal
def _sum(rule: Rule, mark: float, side: int, count: int, continued: bool) -> None:
    before, empty = np.inf, 0
    for k in range(1, count + 1):
        x = mark + side * k
        mass, moment = _integrands(rule, mark, x)
        _push(rule, x, np.exp(mass) / k)
        empty = empty + 1 if mass == -np.inf else 0
        if empty > 256 or (
            -np.inf < mass < before < np.inf and not _matters(rule, mass + 10, moment + 10)
        ):
            return
        before = mass
    if continued:  # The Euler-Maclaurin correction that joins a sum to an integral.
        for k, sign in ((count, -1.0), (count + 1, 1.0)):
            _push(
                rule, mark + side * k, sign * np.exp(_log_density(rule.laws, mark + side * k)) / 24
            )


@allocating
def build(rule: Rule, marks: Vector) -> None:
    """Fill the rule's nodes and weights, given sorted marks that include the peaks."""
    scans = np.empty((len(marks), 2, 260, 3))  # Log distance, mass and moment.
    lengths = np.zeros((len(marks), 2), np.int64)
    rule.count = rule.diverges_up = rule.diverges_down = 0
    rule.top_mass = rule.top_moment = -700.0
    for i in range(len(marks)):
        mark = marks[i]
        if rule.discrete:
            rule.top_mass = max(rule.top_mass, _log_density(rule.laws, mark))
        for j, side in enumerate((-1, 1)):
            reach = _reach(marks, i, side)
            s = np.log(min(_nearest(rule, mark), reach))
            while True:
                x = mark + side * np.exp(s)
                mass, moment = _integrands(rule, mark, np.rint(x) if rule.discrete else x)
                scan = scans[i, j, lengths[i, j]]
                scan[0], scan[1], scan[2] = s, mass, moment
                lengths[i, j] += 1
                rule.top_mass = max(rule.top_mass, mass)
                rule.top_moment = max(rule.top_moment, moment)
                if s >= np.log(reach):
                    break
                s = min(s + 4.0, np.log(reach))
    if rule.rival:  # A log-ratio near 0 is mostly rounding, which no refinement removes.
        rule.top_moment = max(rule.top_moment, rule.top_mass - 5.0)
    for i in range(len(marks)):
        mark = marks[i]
        if rule.discrete:
            _push(rule, mark, np.exp(_log_density(rule.laws, mark)))
        for j, side in enumerate((-1, 1)):
            reach, start = _reach(marks, i, side), -np.inf
            if rule.discrete and reach <= 2 * _SUMMED:
                _sum(rule, mark, side, int(reach if side > 0 else reach - 0.5), False)
                continue
            if rule.discrete:
                _sum(rule, mark, side, _SUMMED, True)
                start = np.log(_SUMMED + 0.5)
            else:
                nearest = min(_nearest(rule, mark), reach)
                _close(rule, mark, side, nearest, 1.9 * nearest)
            for k in range(lengths[i, j] - 1):
                low, high = scans[i, j, k], scans[i, j, k + 1]
                if high[0] > start and _matters(rule, max(low[1], high[1]), max(low[2], high[2])):
                    _refine(rule, mark, side, max(low[0], start), high[0])
            if reach == _FARTHEST:
                _close(rule, mark, side, reach, reach / 1e6)
