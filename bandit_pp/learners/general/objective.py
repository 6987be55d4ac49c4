"""What a search maximises: the likelihood, the posterior, or the mean near a level of likelihood.

A search moves along a frame: one direction for each coordinate, scaled so that the objective bends
by about 1 along it. No step then depends on units.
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
GAIN = 1e-5  # A smaller one ends a search.
LONGEST = 1e30  # Of a step, in any coordinate.


class Search(Struct):
    """A search and its working memory. A frame's rows are its directions; it is triangular."""

    data: Data
    goal: int
    row: Vector  # The member that was last evaluated,
    log_likelihood: float  # with its log-likelihood and, for a profile, its mean.
    mean: float
    guarded: int  # 1 if a member that has no mean counts as outside the family.
    stage: int  # 1 during a climb, and 2 once that has found an infinite mean within its depth.
    settled: int  # 0 if the last search was still climbing when it ran out of digits or steps.
    enough: float  # Newton's method stops short of a step that promises less than this.
    best: Vector  # The best point that the search has seen.
    highest: float

    # A profile maximises the mean's rise above the estimate, less a steep penalty on the depth.
    peak: float
    estimate: float
    unit: float
    depth: float
    slope: float
    steepness: float
    pull: float  # The weight of a pull away from the boundaries.

    surplus: float  # The most by which a member met on the way was likelier than the peak,
    likelier: Vector  # and that member.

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
def remoteness(likelihood: Likelihood, point: Vector) -> float:
    """How far a point has gone towards boundaries. A simplex's last entry counts as their sum."""
    total = summed = 0.0
    for k in range(len(point)):
        distance = likelihood.bounded[k] * (point[k] - likelihood.start[k])
        total, summed = total + np.log1p(distance**2), summed + distance
    return total + np.log1p(summed**2)


@internal
def _nearness(search: Search) -> float:
    """How near the member's support comes to holding the observations, by minus a log distance."""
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
        value = _nearness(search)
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
        value -= search.pull * remoteness(likelihood, point) if search.pull else 0.0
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

    The width varies at random. A ``variety`` of 1.5 suits every scale, and less saves evaluations.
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
