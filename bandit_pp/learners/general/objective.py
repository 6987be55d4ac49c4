"""What a search maximises: the likelihood, the posterior, or the mean at a given likelihood.

A search moves along a *frame*: one direction for each coordinate, scaled so that the objective's
curvature along it is about 1. No step then depends on units.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Struct, Vector
from bandit_pp.learners.general.data import log_likelihood
from bandit_pp.learners.general.likelihood import LARGEST, Data, Likelihood, density_at, signed_mean

LIKELIHOOD, POSTERIOR, PROFILE, SUPPORT = range(4)
GAIN = 1e-5  # A search ends when it gains less than this.
LONGEST = 1e30  # The longest step in any coordinate.


class Search(Struct):
    """A search and its working memory. A frame's rows are its directions; it is triangular."""

    data: Data
    goal: int
    row: Vector  # The member that was last evaluated,
    log_likelihood: float  # with its log-likelihood and, for a profile, its mean.
    mean: float
    guarded: int  # 1 if a member that has no mean counts as outside the family.
    stage: int  # 0 outside a climb, 1 during one, 2 once a profile search finds an infinite mean.
    settled: int  # 0 if the last search ran out of precision or steps while still climbing.
    enough: float  # Newton's method stops when a step's expected gain is below this.
    best: Vector  # The best point that the search has seen.
    highest: float

    # A profile search maximises the mean's rise above the estimate, minus a steep penalty on the
    # depth. ``profile`` defines depth and height.
    peak: float  # The maximum log-likelihood.
    estimate: float
    unit: float  # The scale on which means are compressed.
    depth: float  # The depth aimed at.
    slope: float  # The expected slope of height against depth there.
    steepness: float  # The power of the depth in the penalty.
    pull: float  # The weight of a penalty that pulls the search away from the boundaries.

    surplus: float  # The most by which any member evaluated has exceeded ``peak``,
    likelier: Vector  # and that member's coordinates.

    edges: Vector

    trial: Vector
    direction: Vector
    gradient: Vector
    ahead: Vector
    curvature: Matrix
    simplex: Matrix  # Points, each followed by its value.

    objective: Callable[[Vector], float]
    maximise: Callable[[Vector, Matrix], float]
    reach: Callable[[Vector, float, Vector, float, float], tuple[float, float]]


@inline
def rise(search: Search, mean: float) -> float:
    """A mean's height above the estimate, compressed so that a huge one keeps a modest size."""
    return np.arcsinh(
        np.arcsinh(min(max((mean - search.estimate) / search.unit, -LARGEST), LARGEST))
    )


@inline
def boundary_penalty(likelihood: Likelihood, point: Vector) -> float:
    """A penalty that grows as bounded parameters approach their boundaries.

    The last entry of a simplex has no coordinate, so the sum of the others stands for it.
    """
    total = summed = 0.0
    for k in range(len(point)):
        distance = likelihood.bounded[k] * (point[k] - likelihood.start[k])
        total, summed = total + np.log1p(distance**2), summed + distance
    return total + np.log1p(summed**2)


@internal
def _support_proximity(search: Search) -> float:
    """Minus the log of the distance from the member's support to the extreme observations."""
    data, total = search.data, 1e-300
    data.likelihood.edges(search.row, search.edges)
    for x in (data.smallest, data.largest):
        nearest = np.inf
        for edge in search.edges:
            nearest = abs(edge - x) if abs(edge - x) < nearest else nearest
        total += 0.0 if density_at(data.likelihood, search.row, x) > -np.inf else nearest
    return -np.log(total)


@inline
def recorded(search: Search, point: Vector, value: float) -> float:
    """Return a point's value, and keep the point if it is the best so far."""
    if value > search.highest:
        search.highest = value
        copy(point, search.best)
    return value


@internal
def evaluate(search: Search, point: Vector) -> float:
    """The value at a point; minus infinity outside the family."""
    if search.stage == 2:
        return -np.inf
    likelihood = search.data.likelihood
    prior = likelihood.place(search.row, point)
    value = -np.inf
    if prior > -np.inf and search.goal == SUPPORT:
        value = _support_proximity(search)
    elif prior > -np.inf:
        value = log_likelihood(search.data, search.row, search.goal != POSTERIOR)
    search.log_likelihood = value
    if search.goal == POSTERIOR:
        value += prior
    elif search.goal == PROFILE and value > -np.inf:
        if value - search.peak > search.surplus:
            search.surplus = value - search.peak
            copy(point, search.likelier)
        excess = max(2.0 * (search.peak - value), 0.0) / search.depth**2
        value = -search.depth / search.steepness * excess ** (0.5 * search.steepness)
        value -= search.pull * boundary_penalty(likelihood, point) if search.pull else 0.0
        if value > -1e9:  # Any farther out, the mean cannot matter.
            search.mean = signed_mean(likelihood, search.row)
            value += (
                rise(search, search.mean) / search.slope if search.mean == search.mean else np.nan
            )
            if (
                search.stage
                and excess <= 1.0
                and search.mean - search.estimate >= LARGEST * search.unit
            ):
                search.stage, search.highest = 2, -np.inf
    if not abs(value) < np.inf or (
        search.guarded and np.isnan(signed_mean(likelihood, search.row))
    ):
        return -np.inf
    return recorded(search, point, value)


@inline
def along(search: Search, point: Vector, length: float, direction: Vector) -> float:
    """The objective at some distance from a point."""
    step(point, length, direction, search.trial)
    return search.objective(search.trial)


@internal
def slice_step(
    search: Search,
    stream: random.Stream,
    point: Vector,
    value: float,
    direction: Vector,
    variety: float,
) -> float:
    """Move a point along a direction by slice sampling (Neal 2003), and return its new value.

    The slice's width is random, and ``variety`` is the mean of its log above the least width. A
    value of 1.5 suits every scale, and a smaller one saves evaluations.
    """
    level = value - random.exponential(stream)
    width = 5.0 * np.exp(variety * random.exponential(stream))
    low = -width * random.uniform(stream)
    high = low + width
    for _ in range(200):
        length = low + (high - low) * random.uniform(stream)
        reached = along(search, point, length, direction)
        if reached > level:
            step(point, length, direction, point)
            return reached
        low, high = (length, high) if length < 0.0 else (low, length)
    return value


@inline
def extent(direction: Vector) -> float:
    """The largest change in any coordinate."""
    largest = 0.0
    for entry in direction:
        largest = max(largest, abs(entry))
    return largest


@inline
def in_frame(centre: Vector, frame: Matrix, point: Vector, out: Vector) -> None:
    """Write a point's distance from a centre along each axis of a triangular frame."""
    step(point, -1.0, centre, out)
    for axis in range(len(out) - 1, -1, -1):
        out[axis] /= frame[axis, axis]
        for k in range(axis):
            out[k] -= out[axis] * frame[axis, k]
