"""A one-step process's long-run mean in compiled code, where no formula gives it.

The process becomes a Markov chain on the nodes of a quadrature rule (Nyström's method). The nodes
are moved and refined until the stationary law loses almost no mass outside them.
"""

import numpy as np

from bandit_pp.compiled.arrays import copy, insert_sorted
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.structs import Vector
from bandit_pp.families.declared.means import DeclaredLikelihood, list_marks
from bandit_pp.families.stationary import stationary_law

MOST_STATES = 160
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_LEAK = 1e-3  # The largest accepted error in the total probability of one step, over the nodes.


@internal
def _step_density(likelihood: DeclaredLikelihood, previous: float, x: float) -> float:
    history = likelihood.laws.histories[0]
    history[0], history[1] = 1.0, previous
    value = np.exp(likelihood.laws.log_density(0, x))
    return value if value < np.inf else 0.0


@internal
def _whole_states(likelihood: DeclaredLikelihood, centre: float, reach: float) -> int:
    stride, size = np.ceil(2.0 * reach / (MOST_STATES - 2)), 0
    if stride > 1.0 and not likelihood.may_skip:
        stride, reach = 1.0, 0.5 * (MOST_STATES - 2)
    x = np.floor(centre - reach)
    while x <= centre + reach and size < MOST_STATES:
        if x >= 0.0 or _step_density(likelihood, np.rint(centre), x):
            likelihood.states[0, size], likelihood.states[1, size] = x, stride
            size += 1
        x += stride
    return size


@internal
def _real_states(
    likelihood: DeclaredLikelihood, row: Vector, centre: float, spread: float, panels: int
) -> int:
    """Gauss's rule on panels that widen away from the centre, and end at the density's edges."""
    marks, states, size = likelihood.marks, likelihood.states, 0
    count = list_marks(likelihood, row)
    for mark in marks[:count]:
        if likelihood.is_atom(row, mark) and size < MOST_STATES:
            states[0, size], states[1, size] = mark, 1.0
            size += 1
    extent = 1.2 + 0.11 * panels
    for k in range(panels + 1):
        count = insert_sorted(
            marks, count, centre + 1.5 * spread * np.sinh(extent * (2.0 * k / panels - 1.0))
        )
    for i in range(count - 1):
        middle, half = 0.5 * (marks[i] + marks[i + 1]), 0.5 * (marks[i + 1] - marks[i])
        possible = _step_density(likelihood, centre, middle) or _step_density(
            likelihood, middle, middle
        )
        for k in range(len(_NODES) if possible and size + len(_NODES) <= MOST_STATES else 0):
            states[0, size], states[1, size] = middle + half * _NODES[k], half * _WEIGHTS[k]
            size += 1
    return size


@internal
def _step_size(likelihood: DeclaredLikelihood, centre: float, spread: float) -> float:
    """About how far the process goes in one step from the centre."""
    best, most = spread, 0.0
    for k in range(-8, 24):
        distance = spread * 2.0**k
        up, down = centre + distance, centre - distance
        mass = distance * (
            _step_density(likelihood, centre, up) + _step_density(likelihood, centre, down)
        )
        best, most = (distance, mass) if mass > most else (best, most)
    return best


@internal
def long_run_mean(likelihood: DeclaredLikelihood, row: Vector) -> float:
    """The mean reward of a process; NaN if it has none, or settles on no grid."""
    mean = likelihood.formula(row)
    if mean == mean or not len(likelihood.flows):
        return mean
    copy(row[: likelihood.laws.rows.shape[1]], likelihood.laws.rows[0])
    centre, spread = likelihood.centre, likelihood.spread or abs(likelihood.centre) or 1.0
    if not likelihood.discrete:  # A few observations say little about the scale.
        stride = _step_size(likelihood, centre, spread)
        spread = min(max(spread, stride), 8.0 * stride)
    values, widths, chances = likelihood.states[0], likelihood.states[1], likelihood.states[2]
    flows, extras = likelihood.flows, likelihood.states[3:]
    for attempt in range(5):
        if likelihood.discrete:
            size = _whole_states(likelihood, centre, (6.0 + 2 * attempt) * spread + 4.0)
        else:
            size = _real_states(likelihood, row, centre, spread, 6 + 6 * attempt)
        for i in range(size):
            mass = errors = 0.0
            forecast = likelihood.predict(row, values[i]) if likelihood.pays_error else 0.0
            for k in range(size):
                flows[i, k] = widths[k] * _step_density(likelihood, values[i], values[k])
                mass, errors = (
                    mass + flows[i, k],
                    errors + flows[i, k] * (values[k] - forecast) ** 2,
                )
            for k in range(size):
                flows[i, k] = flows[i, k] / mass if mass > 1e-200 else 1.0 / size
            extras[0, i], extras[1, i] = abs(mass - 1.0), errors / mass if mass > 1e-200 else 0.0
        if not size:
            break
        stationary_law(flows, chances[:size])
        shift = squares = leak = errors = 0.0
        for i in range(size):
            shift += chances[i] * (values[i] - centre)
            squares += chances[i] * (values[i] - centre) ** 2
            leak, errors = leak + chances[i] * extras[0, i], errors + chances[i] * extras[1, i]
        if leak < (_LEAK if attempt == 4 else 0.03 * _LEAK):
            return -errors if likelihood.pays_error else centre + shift
        if leak > 0.5 - 0.15 * attempt:  # Its mass is far from the data.
            break
        centre, found = centre + shift, np.sqrt(max(squares - shift * shift, 0.0))
        spread = max(found * (2.0 if leak > 0.02 and found > spread else 1.0), 0.1 * spread)
    return np.nan
