r"""Compiled passes over a long list of candidates: their means, and their distances from a truth.

With r the log of a candidate's density over the truth's, and E the truth's expectation,

.. math:: \mathrm{KL} = E[e^r - 1 - r] + (1 - E e^r), \qquad
   1 - E e^{r/2} = \tfrac12 E[(e^{r/2} - 1)^2] + \tfrac12 (1 - E e^r).

In each formula, the first term is a sum of non-negative numbers, and the second comes from the
candidate's mass outside the truth's support. So a partial sum is a lower bound, and a distant
candidate can be dropped early.
"""

import numpy as np

from bandit_pp.compiled.arrays import copy
from bandit_pp.compiled.compiler import internal, kernel
from bandit_pp.compiled.laws import Laws, rewind_one
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector
from bandit_pp.families.declared import means
from bandit_pp.families.declared.means import DeclaredLikelihood
from bandit_pp.families.declared.program import Program

MARGIN = 1.2  # Candidates within this factor of the nearest are never dropped by their sum.
_NO_WEIGHT = 1e-12  # A zero density on less of the truth's mass than this is underflow.


class Nodes(Struct):
    """Observations that stand for the truth's law: a quadrature rule, or a simulated path."""

    values: Vector
    weights: Vector
    log_densities: Vector  # The truth's log-density at each value.
    arms: Ints  # The arm of each observation. A candidate has a row for each of ``rows`` arms.
    rows: int
    exact: int  # 1 for a quadrature rule. A path is too noisy to show the mass outside the support.
    sums: Vector  # The present candidate's sum up to each observation,
    leading: Vector  # and that of the nearest candidate so far.


@internal
def _distance(laws: Laws, nodes: Nodes, candidate: int, halfway: int, least: float) -> float:
    """A candidate's distance, unless it is dropped early for being far beyond ``least``.

    Along a path, a sum that has grown to several times the nearest candidate's also counts as far.
    """
    total = excess = 0.0
    rewind_one(laws, candidate)
    for k in range(len(nodes.values)):
        row, weight = candidate * nodes.rows + nodes.arms[k], nodes.weights[k]
        ratio = laws.log_density(row, nodes.values[k]) - nodes.log_densities[k]
        if not ratio > -np.inf:
            ratio = -np.inf if weight > _NO_WEIGHT else 0.0
        change = np.expm1(0.5 * min(ratio, 50.0))
        total += weight * (
            0.5 * change**2 if halfway else change * (change + 2.0) - min(ratio, 50.0)
        )
        excess += weight * change * (change + 2.0)
        nodes.sums[k], lags = (
            total,
            not nodes.exact and total > 3.0 * nodes.leading[k] + 0.02 * least,
        )
        if lags or total > MARGIN * least or total == np.inf:
            return max(total, MARGIN * least)
    if nodes.exact and excess < -1e-9:
        total -= 0.5 * excess if halfway else excess
    return -np.log1p(-min(total, 1.0)) if halfway else total


@kernel
def screen(laws: Laws, nodes: Nodes, among: Ints, halfway: int, factor: float, out: Vector) -> None:
    """Find rough distances. Any above ``factor`` times the least may be only lower bounds."""
    least = np.inf
    for i in range(len(among)):
        out[i] = _distance(laws, nodes, among[i], halfway, factor * least)
        if out[i] < least:
            least = max(out[i], 1e-300)
            copy(nodes.sums, nodes.leading)


@internal
def _no_formula(likelihood: DeclaredLikelihood, row: Vector) -> float:
    return np.nan


@internal
def _stored_landmarks(likelihood: DeclaredLikelihood, row: Vector, out: Vector) -> None:
    copy(row[len(row) - len(out) :], out)


def integrator(law: Program, centre: float, spread: float) -> DeclaredLikelihood:
    """What :func:`integrate_means` needs, for rewards of about this centre and spread."""
    landmarks = len(law.breakpoints.marks) + len(law.breakpoints.atoms)
    return DeclaredLikelihood(
        **means.workspace(law, landmarks),
        discrete=law.graph.discrete,
        atoms=len(law.breakpoints.atoms),
        centre=centre,
        spread=spread,
        careful=1,
        formula=_no_formula,
        edges=_stored_landmarks,
    )


@kernel
def integrate_means(likelihood: DeclaredLikelihood, table: Matrix, out: Matrix) -> None:
    """Find each row's mean, NaN unless its mass is 1, and the rough spread of its rewards.

    A row of the table is a member's row, followed by its landmarks.
    """
    for i in range(len(table)):
        mean = out[0, i] = means.mean_of(likelihood, table[i])
        if likelihood.discrete:
            out[1, i] = 2.0 * abs(mean) + 0.05
        elif abs(mean) < np.inf:
            below = means.scale_from(likelihood, mean, -1.0, np.inf)
            out[1, i] = max(below, means.scale_from(likelihood, mean, 1.0, np.inf))
        if abs(mean) < np.inf:  # The next candidate is probably a neighbour.
            likelihood.centre, likelihood.spread = mean, out[1, i]
