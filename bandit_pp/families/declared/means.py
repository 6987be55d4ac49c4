"""A member's mean in compiled code, by the cheapest method that passes its own check.

A formula comes first. Then comes a short sum or a double-exponential rule, which must find a
total probability of 1. The adaptive rule of ``quadrature`` takes whatever is left.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.arrays import copy, insert_sorted
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Vector
from bandit_pp.families.declared.quadrature import Rule, build, find_peaks
from bandit_pp.learners.general.likelihood import Likelihood

_LONGEST_SUM = 600


class DeclaredLikelihood(Likelihood):
    """A likelihood with what it takes to find means."""

    doubts_formula: int  # 1 if a user's formula may give nonsense where there is no mean.
    landmarks: Vector  # What ``edges`` writes when it has room: the edges, other marks, the atoms.
    atoms: int
    marks: Vector
    peaks: Vector
    rule: Rule
    formula: Callable[[Vector], float]  # NaN where there is none.

    # For a process.
    pays_error: int
    states: Matrix  # Rows of their values, their widths and their stationary chances.
    flows: Matrix
    predict: Callable[[Vector, float], float]


@inline
def _density(likelihood: DeclaredLikelihood, x: float) -> float:
    value = np.exp(likelihood.laws.log_density(0, x))
    return value if value < np.inf else 0.0


@internal
def _sum(likelihood: DeclaredLikelihood) -> float:
    """Add whole numbers on either side of the data's centre, the likelier first."""
    low = high = centre = np.rint(likelihood.centre)
    below = above = mass = _density(likelihood, centre)
    moment = 0.0
    for k in range(_LONGEST_SUM):
        if mass > 1.0 - 1e-9:
            return centre + moment / mass
        if below > above or (below == above and k % 2) or (k % 8 == 7 and low > 0.0):
            low -= 1.0
            below = _density(likelihood, low)
            mass, moment = mass + below, moment + below * (low - centre)
        else:
            high += 1.0
            above = _density(likelihood, high)
            mass, moment = mass + above, moment + above * (high - centre)
    return np.nan


@internal
def _piece(
    likelihood: DeclaredLikelihood, low: float, high: float, step: float, first: bool
) -> tuple[float, float]:
    """Mass and moment at the nodes that a step adds to a double-exponential rule on an interval."""
    mass = moment = 0.0
    scale = likelihood.spread or abs(likelihood.centre) or 1.0
    for side in (-1.0, 1.0):
        t = 0.0 if first and side > 0.0 else side * step
        while True:
            if high - low < np.inf:
                grown = np.exp(abs(t))
                share = 1.0 / (1.0 + np.exp(0.5 * np.pi * (grown - 1.0 / grown)))
                x = low + (high - low) * share if side < 0.0 else high - (high - low) * share
                width = (high - low) * 0.5 * np.pi * (grown + 1.0 / grown) * share * (1.0 - share)
            else:
                shrunk = np.exp(-t)
                distance = scale * np.exp(t - shrunk)
                x, width = (
                    low + distance if high == np.inf else high - distance,
                    distance * (1 + shrunk),
                )
            weight = width * _density(likelihood, x) if low < x < high else 0.0
            mass, moment = mass + weight, moment + weight * (x - likelihood.centre)
            if weight * (1.0 + abs(x - likelihood.centre) / scale) < 1e-10 and abs(t) >= 1.0:
                break
            if abs(t) > 30.0:
                return np.nan, np.nan
            t += side * step * (1.0 if first else 2.0)
    return mass, moment


@internal
def list_marks(likelihood: DeclaredLikelihood, row: Vector) -> int:
    """Sort a member's landmarks into ``marks``, and return how many there are."""
    likelihood.edges(row, likelihood.landmarks)
    size = 0
    for mark in likelihood.landmarks:
        if abs(mark) < 1e140:
            size = insert_sorted(
                likelihood.marks, size, np.floor(mark) if likelihood.discrete else mark
            )
    return size


@internal
def _with_atoms(
    likelihood: DeclaredLikelihood, mass: float, moment: float, tolerance: float
) -> float:
    """The mean, if the mass is 1 with or without the values that may be atoms; otherwise NaN."""
    atoms = likelihood.landmarks[len(likelihood.landmarks) - likelihood.atoms :]
    for i in range(0 if likelihood.discrete or abs(mass - 1.0) < 1e-10 else len(atoms)):
        fresh = abs(atoms[i]) < np.inf
        for earlier in atoms[:i]:
            fresh &= earlier != atoms[i]
        weight = _density(likelihood, atoms[i]) if fresh else 0.0
        if weight and mass + weight < 1.0 + 1e-3:
            mass, moment = mass + weight, moment + weight * (atoms[i] - likelihood.centre)
    return likelihood.centre + moment / mass if abs(mass - 1.0) < tolerance else np.nan


@internal
def _integrate(likelihood: DeclaredLikelihood, size: int) -> float:
    marks, nearest = likelihood.marks, np.inf
    for mark in marks[:size]:
        nearest = min(nearest, abs(mark - likelihood.centre))
    if not nearest <= 2.0 * likelihood.spread:
        size = insert_sorted(marks, size, likelihood.centre)
    mass, moment, step = 0.0, 0.0, 0.5
    for level in range(5):
        for i in range(size + 1):
            low, high = marks[i - 1] if i else -np.inf, marks[i] if i < size else np.inf
            more = _piece(likelihood, low, high, step, level == 0)
            mass, moment = mass + more[0], moment + more[1]
        mean = _with_atoms(likelihood, step * mass, step * moment, 3e-8)
        if (level and mean == mean) or mass != mass:
            return mean
        step *= 0.5
    return np.nan


@internal
def _adapt(likelihood: DeclaredLikelihood, size: int) -> float:
    rule, marks = likelihood.rule, likelihood.marks
    size = insert_sorted(marks, size, 0.0)
    for peak in likelihood.peaks[: find_peaks(rule, marks[:size], likelihood.peaks)]:
        size = insert_sorted(marks, size, peak)
    rule.centre = likelihood.centre
    build(rule, marks[:size])
    mass = moment = 0.0
    for i in range(rule.count if rule.count < len(rule.nodes) else 0):
        mass, moment = (
            mass + rule.weights[i],
            moment + rule.weights[i] * (rule.nodes[i] - rule.centre),
        )
    mean = _with_atoms(likelihood, mass, moment, 1e-5)
    if rule.diverges_up or rule.diverges_down:
        return (
            np.nan if rule.diverges_up == rule.diverges_down else np.inf * (rule.diverges_up - 0.5)
        )
    return mean


@internal
def mean_of(likelihood: DeclaredLikelihood, row: Vector) -> float:
    """The mean of independent rewards; NaN if they have none."""
    mean = likelihood.formula(row)
    if mean == mean and not likelihood.doubts_formula:
        return mean
    laws = likelihood.laws
    copy(row[: laws.rows.shape[1]], laws.rows[0])
    near = np.ceil(mean) if likelihood.discrete else mean
    if mean == mean and (mean >= 0.0 or laws.log_density(0, near) > -np.inf):
        return mean
    size = list_marks(likelihood, row)
    mean = _sum(likelihood) if likelihood.discrete else _integrate(likelihood, size)
    return mean if mean == mean else _adapt(likelihood, list_marks(likelihood, row))
