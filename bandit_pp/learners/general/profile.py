"""The profile likelihood of the mean: the highest mean at each depth below the peak.

The *depth* of a member is the square root of twice its drop in log-likelihood from the peak. Its
*height* is its mean's rise above the estimate, compressed by ``height_of``. Height is nearly linear
in depth.

The profile is computed only where it is asked for, and stored as tangents, each valid over an
interval of depths. Each tangent keeps its member, at which the log-likelihood of pending
observations is computed exactly.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.arrays import step
from bandit_pp.compiled.compiler import inline, internal, viewing
from bandit_pp.compiled.structs import Matrix, Struct, Vector
from bandit_pp.learners.general.data import increments
from bandit_pp.learners.general.likelihood import LARGEST
from bandit_pp.learners.general.probes import Probes, is_two_sided, parabola

MOST_TANGENTS = 8
SHALLOWEST, DEEPEST = 0.1, 1e5
INFINITE = float(np.arcsinh(np.arcsinh(LARGEST)))  # The height of an infinite mean.

# The columns after a tangent's member: the log-likelihood of the pending observations, and how many
# that covers; the drop in log-likelihood; the height and its slope; and how far below and above its
# own depth the tangent is valid.
INCREMENT, SEEN, DROP, HEIGHT, SLOPE, BELOW, ABOVE, COLUMNS = range(8)


class Profile(Struct):
    """The tangents found since the last refit."""

    probes: Probes
    tangents: Matrix
    count: int  # How many have been found. The newest replaces the oldest.
    latest: int  # The tangent that was used last.
    asked: float  # The last height that no tangent covered,
    answer: float  # and the drop in log-likelihood found for it.
    unit: float  # The scale on which means are compressed: ten standard errors.

    # The last solution, from which the next search starts.
    depth: float  # 0 if there is none.
    offset: Vector  # From the peak.
    frame: Matrix
    steepness: float  # The tangent's slope, divided by height / depth.

    point: Vector
    start: Vector
    direction: Vector

    solve: Callable[[float], float]


@viewing
def fields(profile: Profile, tangent: int) -> Vector:
    """A tangent's columns."""
    return profile.tangents[tangent, profile.tangents.shape[1] - COLUMNS :]


@inline
def height_of(profile: Profile, mean: float) -> float:
    """Convert a mean to a height."""
    scaled = (mean - profile.probes.mean) / profile.unit
    return np.arcsinh(np.arcsinh(scaled)) if scaled < LARGEST else INFINITE


@inline
def mean_at(profile: Profile, height: float) -> float:
    """Convert a height to a mean."""
    if height > INFINITE - 1e-3:
        return np.inf
    return profile.probes.mean + profile.unit * np.sinh(np.sinh(height))


@internal
def clear(profile: Profile) -> None:
    """Drop the tangents after a refit, and find the direction in which the mean rises fastest."""
    probes, variance = profile.probes, 0.0
    profile.count = profile.latest = 0
    profile.asked = np.nan
    step(profile.start, -1.0, profile.start, profile.direction)
    for axis in range(len(probes.modes.frames[0])):
        direction = probes.modes.frames[0][axis]
        up, down = probes.means[axis, 0] - probes.mean, probes.means[axis, 1] - probes.mean
        lengths, side = probes.lengths[axis], int(abs(down) > abs(up) or up != up)
        rate, length = down if side else up, lengths[side]
        if is_two_sided(probes, axis) and abs(up) + abs(down) < 10.0 * min(abs(up), abs(down)):
            rate = parabola(probes.falls[axis], up, down)[0]
            length = parabola(probes.falls[axis], lengths[0], lengths[1])[0]
        elif max(up, down) > 0.0:
            rate, length = (up, lengths[0]) if up > down else (down, lengths[1])
        if abs(rate) < 1e140:
            variance += rate * rate
            step(profile.direction, rate * length, direction, profile.direction)
    likelihood = probes.modes.search.data.likelihood
    error = np.sqrt(variance) or likelihood.spread or abs(probes.mean) or 1.0
    profile.unit = 10.0 * max(error, 1e-13 * abs(probes.mean))
    for axis in range(len(profile.direction)):
        profile.direction[axis] /= error


@internal
def depth_now(profile: Profile, tangent: int) -> float:
    """A tangent's depth, allowing for the pending observations."""
    probes, own, column = (
        profile.probes,
        fields(profile, tangent),
        profile.tangents.shape[1] - COLUMNS,
    )
    if own[SEEN] != probes.seen:
        member = profile.tangents[tangent : tangent + 1]
        increments(probes.modes.search.data, member, column, int(own[SEEN]))
        own[SEEN] = probes.seen
    drop = own[DROP] + probes.rows[0, column] + probes.gain - own[INCREMENT]
    return np.sqrt(2.0 * max(drop, 0.0)) if drop == drop else np.inf


@inline
def slope_now(profile: Profile, tangent: int) -> float:
    """A tangent's slope, allowing for the pending observations."""
    return fields(profile, tangent)[SLOPE] / np.sqrt(1.0 + profile.probes.growth)


@internal
def known_height(profile: Profile, depth: float) -> float:
    """The height at a depth, if a stored tangent is valid there; otherwise NaN."""
    size = min(profile.count, MOST_TANGENTS)
    for back in range(size):
        tangent = (profile.latest + size - back) % size
        own, distance = fields(profile, tangent), depth - depth_now(profile, tangent)
        if -own[BELOW] <= distance <= own[ABOVE]:
            profile.latest = tangent
            return own[HEIGHT] + slope_now(profile, tangent) * distance
    return np.nan
