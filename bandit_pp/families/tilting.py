"""K for laws on given values, where a rival may reweigh them freely.

The values are rewards times the family's ``sign``, so higher is better, and the last is the top.
K is a concave program in one variable (Honda and Takemura 2010). cvxpy solves it, and Newton's
method goes on from that solution to full precision.
"""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.structs import Floats, Matrix, Vector
from bandit_pp.families.arm import Arm
from bandit_pp.families.members import EPSILON
from bandit_pp.families.results import UNREACHABLE, Infimum
from bandit_pp.learners.empirical import dual


@kernel
def _duals(values: Vector, weights: Matrix, means: Vector, gaps: Vector, out: Matrix) -> None:
    for i in range(len(out)):
        law = i % len(weights)
        out[i, 0], out[i, 1] = dual(values, weights[law], means[law], gaps[i], out[i, 1])


def solve_duals(values: Floats, chances: Floats, gaps: Floats, start: Any = 0.0) -> Floats:
    """For each gap that can be closed, K and its multiplier, which is sought from ``start``."""
    weights = np.array(chances, order="C", ndmin=2)
    shifted, out = values - values.min(), np.full((len(gaps), 2), start)
    _duals(shifted, weights, weights @ shifted, np.array(gaps), out)
    return out


def can_close(
    values: Floats, chances: Floats, gaps: Floats | float, slack: Floats | float
) -> Floats:
    """Whether the mean plus each gap stays below the top."""
    return chances @ (values[-1] - values) - gaps > slack + EPSILON * abs(values[-1])


def tilted_infima(values: Floats, chances: Floats, gaps: Floats, slack: Floats) -> Floats:
    """K for one law or a batch; infinite where the gap cannot be closed."""
    reachable = can_close(values, chances, gaps, slack)
    found = solve_duals(values, chances, np.where(reachable, gaps, 0.0))[:, 0]
    return np.where(reachable, np.where(gaps > 0, found, 0.0), np.inf)


def _tilt(values: Floats, chances: Floats, gap: float, multiplier: float) -> Floats:
    """The chances of the closest law whose mean is higher by the gap."""
    below = values[-1] - values
    rest = chances[:-1] / (1 + (below[:-1] - chances @ below + gap) * multiplier)
    return np.append(rest, max(1 - rest.sum(), 0.0))


def _solve_in_cvxpy(laws: Sequence[tuple[Floats, Floats, float]]) -> list[tuple[Any, float]]:
    """Each K and its multiplier, from one program. Where that fails they are None and 0."""
    import cvxpy as cp

    rooms = np.array([chances @ (values[-1] - values) - gap for values, chances, gap in laws])
    owners = np.repeat(np.arange(len(laws)), [np.count_nonzero(law[1]) for law in laws])
    below = np.concatenate([(values[-1] - values)[chances > 0] for values, chances, _ in laws])
    weights = np.concatenate([chances[chances > 0] for _, chances, _ in laws])
    parts = cp.Variable(len(laws), bounds=[0, 1])  # Of the largest multiplier, 1 / room.
    logs = cp.log(1 + cp.multiply(parts[owners], below / rooms[owners] - 1))
    with warnings.catch_warnings(), contextlib.suppress(cp.SolverError):
        warnings.simplefilter("ignore")
        cp.Problem(cp.Maximize(weights @ logs)).solve(solver=cp.CLARABEL)
        if parts.value is not None:
            infima = np.bincount(owners, weights * logs.value).tolist()
            return list(zip(infima, parts.value.clip(0, 1 - 1e-9) / rooms, strict=True))
    return [(None, 0.0)] * len(laws)


def solve_infima(cases: Sequence[Any]) -> list[Infimum]:
    """K for cases of (family, member, gap, slack).

    The family must have three methods. ``by_gain`` gives a member's sorted values and chances,
    ``few_points`` approximates those for cvxpy, and ``reweighed`` gives the member with other
    chances.
    """
    found, todo = [], []
    for family, parameters, gap, slack in cases:
        law: tuple[Floats, Floats] = family.by_gain(parameters)
        if not (family.unknown and can_close(*law, gap, slack)):
            found.append(UNREACHABLE)
            continue
        todo += [(len(found), law)] * bool(gap > 0)
        found.append(Infimum(0.0, Arm(family, parameters), "the truth itself"))
    rough = todo and _solve_in_cvxpy(
        [(*cases[i][0].few_points(*law), cases[i][2]) for i, law in todo]
    )
    for (i, law), (solver_value, start) in zip(todo, rough, strict=True):
        family, parameters, gap, _ = cases[i]
        value, multiplier = solve_duals(*law, np.array([gap]), start)[0]
        closest = Arm(family, family.reweighed(parameters, _tilt(*law, gap, multiplier)))
        method = "Newton's method" if solver_value is None else "cvxpy, polished"
        found[i] = Infimum(float(value), closest, method, solver_value)
    return found
