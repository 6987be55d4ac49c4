"""Survey a declared family along its one free parameter, before any data is seen."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from bandit_pp.compiled.laws import weigh_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import Unsupported
from bandit_pp.families.members import Parameters

_MOST_KNOTS = 3000


@dataclass(frozen=True)
class MeanTable:
    """The mean as a cubic spline of the unconstrained parameter."""

    knots: Floats
    spline: Floats
    trend: int  # 1 if the mean rises with the parameter, -1 if it falls, and otherwise 0.
    smooth: bool  # Whether the support stays where it is.
    exponential: bool  # Whether the log-density is linear in one statistic.


def log_densities(family: Any, parameters: Parameters, points: Floats) -> Floats:
    """One member's log-density at many points."""
    out = np.empty(len(points))
    weigh_into(family.densities([parameters]), 0, np.ascontiguousarray(points), out)
    return out


def support_moves(family: Any, *members: Parameters) -> bool:
    """Whether an edge of the support, or another jump in the density, differs between members."""

    def jumps(each: Parameters) -> set[float]:
        edges = np.array(family.program.edges(family.program.pack(each)), dtype=float)
        step = np.maximum(1e-12 * abs(edges), 1e-100) + family.program.graph.discrete
        with np.errstate(invalid="ignore"):
            below, above = (log_densities(family, each, edges + side * step) for side in (-1, 1))
            return set(edges[abs(above - below) > 0.1])

    return len(set(map(frozenset, map(jumps, members)))) > 1


def probes(family: Any) -> Iterator[Parameters]:
    """Members in the middle of the prior, and then ever farther from it."""
    centre = family.coordinates.typical(family.known)
    yield family.coordinates.member(family.known, centre)
    for distance in (1.0, 4.0, 16.0, 64.0, 1e3, 1e9):
        for axis in (*np.eye(len(centre)), *-np.eye(len(centre))):
            yield family.coordinates.member(family.known, centre + distance * axis)


def tabulate(family: Any) -> MeanTable:
    """Cover every value of the parameter at which the mean is finite and can be computed."""
    found: dict[float, tuple[float, float]] = {}

    def member(u: float) -> Parameters:
        return family.coordinates.member(family.known, np.array([u]))

    def visit(u: float) -> bool:
        each, program = member(u), family.program
        values = np.abs([value for name in family.unknown for value in np.ravel(each[name])])
        inside = np.isfinite(program.log_priors(program.pack(each))).all() and values.max() < 1e30
        if (
            usable := inside
            and (u == 0 or values.min() > 1e-30 or abs(u) < 1)
            and abs(mean := family.mean(each)) < 1e30
        ):
            found[u] = mean, family.mean_error(each)
        return bool(usable)

    middle = float(family.coordinates.typical(family.known)[0])
    anchor = next((u for u in middle + np.array([0, 1, -1, 3, -3, 9, -9]) if visit(u)), None)
    if anchor is None:
        raise Unsupported(
            f"{family} has no finite mean near the middle of its prior. Move the prior"
        )
    for side in (-1, 1):
        good, distance = 0.0, 0.25
        while distance < 1e30 and visit(anchor + side * distance):
            good, distance = distance, 2 * distance
        for _ in range(10):
            between = (good + distance) / 2
            good, distance = (
                (between, distance) if visit(anchor + side * between) else (good, between)
            )

    def fit() -> tuple[Floats, Any]:
        knots = np.array(sorted(found))
        return knots, CubicSpline(knots, [found[u][0] for u in knots])

    knots, spline = fit()
    doubtful = list(zip(knots[:-1], knots[1:], strict=True))
    while doubtful and len(found) < _MOST_KNOTS:
        halves = []
        for low, high in doubtful:
            if visit(u := (low + high) / 2) and high - low > 1e-6:
                allowed = 1e-5 * abs(found[high][0] - found[low][0]) + 10 * found[u][1]
                halves += [(low, u), (u, high)] * int(abs(spline(u) - found[u][0]) > allowed)
        doubtful, (knots, spline) = halves, fit()
    means, errors = np.array([found[u] for u in knots]).T
    steps = np.diff(means)[abs(np.diff(means)) > 10 * (errors[1:] + errors[:-1])]
    trend = int((steps > 0).all()) - int((steps < 0).all())
    near = [
        member(u)
        for u in anchor + np.array([0, -2.0, -0.7, 0.4, 1.5])
        if knots[0] <= u <= knots[-1]
    ]
    smooth = not support_moves(family, *near)
    exponential = smooth and _is_exponential(family, near)
    return MeanTable(knots, spline.c.T.copy(), trend, smooth, exponential)


def _is_exponential(family: Any, members: list[Parameters]) -> bool:
    """Whether the log-likelihood ratios of several members are all linear in one of them."""
    if len(members) < 4:
        return False
    points = []
    for each in members:
        rule = family.measure(each).rule
        order = np.argsort(rule.nodes)
        levels = [1e-4, 0.01, 0.2, 0.5, 0.8, 0.99, 1 - 1e-4]
        places = np.searchsorted(np.cumsum(rule.weights[order]), levels)
        points += (
            list(rule.nodes[order][np.minimum(places, len(order) - 1)])
            if len(order)
            else [math.nan]
        )
    table = np.array([log_densities(family, each, np.array(points)) for each in members])
    if not np.isfinite(table).all():
        return False
    ratios = table[1:] - table[0]
    sizes = np.linalg.svd(ratios - ratios.mean(axis=1, keepdims=True), compute_uv=False)
    return bool(sizes[1] < 1e-9 * sizes[0])
