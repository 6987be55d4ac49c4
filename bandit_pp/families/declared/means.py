"""A member's mean in compiled code, by the cheapest method that passes its own check.

A formula comes first. Then comes a short sum or a double-exponential rule, which must find a
total probability of 1. The adaptive rule of ``quadrature`` takes whatever is left.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp.compiled.arrays import copy, insert_sorted
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Matrix, Vector, zeros
from bandit_pp.families.declared.program import Program
from bandit_pp.families.declared.quadrature import Rule, build, find_peaks
from bandit_pp.learners.general.likelihood import Likelihood

_LONGEST_SUM = 600
_FAR = 1e3
_MOST_NODES = 6000  # A mean that needs more nodes is treated as undefined.


class DeclaredLikelihood(Likelihood):
    """A likelihood, with the methods and working memory for computing means."""

    has_formula: int
    doubts_formula: int  # 1 if a user's formula may give nonsense where there is no mean.
    careful: int  # 1 if two rules in a row must pass. One alone is sometimes off by 1e-5.
    landmarks: Vector  # What ``edges`` writes when it has room: the edges, other marks, the atoms.
    atoms: int
    marks: Vector
    peaks: Vector
    pieces: Matrix
    rule: Rule
    complete: Callable[[Vector], float]  # Fills in a row from its parameters; returns the prior.
    formula: Callable[[Vector], float]  # NaN where there is none.

    # For a process.
    pays_error: int
    may_skip: int  # 1 if the density is smooth in the previous count, so that a grid may skip some.
    states: Matrix  # The grid's states: rows of values, widths and stationary probabilities.
    flows: Matrix
    predict: Callable[[Vector, float], float]


def workspace(program: Program, landmarks: int) -> dict[str, Any]:
    """The fields that a ``DeclaredLikelihood`` uses as working memory for integration."""
    laws = Laws(
        rows=zeros(1, program.size + len(program.slots)),
        histories=zeros(1, program.history_size),
        log_density=program.kernels[1],
    )
    rule = Rule(
        laws=laws,
        discrete=program.graph.discrete,
        nodes=np.empty(_MOST_NODES),
        weights=np.empty(_MOST_NODES),
        stack=zeros(64, 5),
    )
    return {
        "laws": laws,
        "rule": rule,
        "landmarks": zeros(landmarks),
        "marks": zeros(landmarks + 48),
        "peaks": zeros(32),
        "pieces": zeros(2 * landmarks + 4, 3),
    }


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
def scale_from(likelihood: DeclaredLikelihood, mark: float, side: float, limit: float) -> float:
    """About how far from a mark the mass on one side of it lies, up to a limit; 0 for none."""
    laws, factor = likelihood.laws, 4.0
    distance = min(likelihood.spread or abs(likelihood.centre) or 1.0, limit)
    here = laws.log_density(0, mark + side * distance) + np.log(distance)
    for turn in range(120):
        other = min(distance * factor, limit)
        there = laws.log_density(0, mark + side * other) + np.log(other)
        if there > here:
            distance, here = other, there
            factor = factor * factor if here < -1e4 and 1e-4 < factor < 1e4 else factor
        elif not 0.2 < factor < 5.0:
            factor = 0.25 if factor < 1.0 else 4.0
        elif turn:
            break
        else:
            factor = 0.25
    return distance if here > -30.0 else 0.0


@internal
def _piece(
    likelihood: DeclaredLikelihood, piece: Vector, step: float, first: bool
) -> tuple[float, float]:
    """Mass and moment at the nodes that a step adds to a double-exponential rule.

    A piece is a mark, a signed scale and a signed length. With no scale, the rule spans the length.
    """
    mass = moment = 0.0
    mark, scale, length = piece[0], piece[1], piece[2]
    for side in (-1.0, 1.0):
        t, before = 0.0 if first and side > 0.0 else side * step, np.inf
        while True:
            shrunk = np.exp(-t)
            if scale:
                distance = scale * np.exp(t - shrunk)
                width = distance * (1.0 + shrunk)
            else:
                odds = np.exp(0.5 * np.pi * (shrunk - 1.0 / shrunk))
                distance = length / (1.0 + odds)
                width = distance * 0.5 * np.pi * (shrunk + 1.0 / shrunk) / (1.0 + 1.0 / odds)
            x = mark + distance
            inside = x != mark and abs(distance) < abs(length) and x != mark + length
            weight = abs(width) * _density(likelihood, x) if inside else 0.0
            mass, moment = mass + weight, moment + weight * (x - likelihood.centre)
            size = weight * (1.0 + distance / (scale or length))
            if size < 1e-10 and size <= before and abs(t) >= 1.0:
                break
            if abs(t) > 30.0:
                return np.nan, np.nan
            t, before = t + side * step * (1.0 if first else 2.0), size
    return mass, moment


@internal
def _list_pieces(likelihood: DeclaredLikelihood, size: int) -> int:
    marks, pieces, count = likelihood.marks, likelihood.pieces, 0
    for i in range(size + 1):
        low, high = marks[i - 1] if i else -np.inf, marks[i] if i < size else np.inf
        half = 0.5 * (high - low)
        up = scale_from(likelihood, low, 1.0, half) if i else 0.0
        down = scale_from(likelihood, high, -1.0, half) if i < size else 0.0
        whole = 20.0 * max(up, down) > half
        for side in range(2):
            if not side if whole else down if side else up:
                pieces[count, 0] = high if side else low
                pieces[count, 1] = 0.0 if whole else -down if side else up
                pieces[count, 2] = 2.0 * half if whole else -half if side else half
                count += 1
    return count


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
def _integrate(likelihood: DeclaredLikelihood, size: int, with_centre: bool) -> float:
    if with_centre or not size:
        size = insert_sorted(likelihood.marks, size, likelihood.centre)
    mass, moment, step, count = 0.0, 0.0, 0.5, _list_pieces(likelihood, size)
    passes = 0
    for level in range(4 + likelihood.careful):
        for i in range(count):
            more = _piece(likelihood, likelihood.pieces[i], step, level == 0)
            mass, moment = mass + more[0], moment + more[1]
        mean = _with_atoms(likelihood, step * mass, step * moment, 3e-8)
        passes = passes + 1 if level and mean == mean else 0
        if passes > likelihood.careful or mass != mass:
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
    for i in range(min(rule.count, len(rule.nodes))):
        mass, moment = (
            mass + rule.weights[i],
            moment + rule.weights[i] * (rule.nodes[i] - rule.centre),
        )
    mean = _with_atoms(likelihood, mass, moment, 1e-5) if rule.count < len(rule.nodes) else np.nan
    if mean != mean and abs(moment) > _FAR * max(likelihood.spread, abs(likelihood.centre), 1.0):
        mean = np.inf * moment  # The density loses its digits in a tail that outweighs all data.
    if rule.diverges_up or rule.diverges_down:
        return (
            np.nan if rule.diverges_up == rule.diverges_down else np.inf * (rule.diverges_up - 0.5)
        )
    return mean


@inline
def _has_heavy_tail(likelihood: DeclaredLikelihood, side: float) -> bool:
    """Whether the density on one side falls no faster than 1 / x^2, far beyond any data."""
    near, far = (
        likelihood.laws.log_density(0, side * 1e60),
        likelihood.laws.log_density(0, side * 1e70),
    )
    return -300.0 < near < -130.0 and near - 2.0 * np.log(1e10) <= far < near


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
    if _has_heavy_tail(likelihood, 1.0):
        return np.nan if _has_heavy_tail(likelihood, -1.0) else np.inf
    size = list_marks(likelihood, row)
    mean = _sum(likelihood) if likelihood.discrete else _integrate(likelihood, size, False)
    if mean != mean and not likelihood.discrete:  # The peak may be far from every mark.
        mean = _integrate(likelihood, size, True)
        if likelihood.has_formula:  # Where the formula is imprecise, so is the density.
            return mean
    return mean if mean == mean else _adapt(likelihood, list_marks(likelihood, row))
