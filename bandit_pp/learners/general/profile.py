"""The profile likelihood of the mean: the highest mean at each depth below the peak.

Depth is the root of twice the log-likelihood given up, so the profile is nearly a straight line.
It is found where it is asked for, and kept as tangents that each hold over a stretch. A tangent's
own member follows the pending observations exactly.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.arrays import copy, step
from bandit_pp.compiled.compiler import inline, internal, viewing
from bandit_pp.compiled.structs import Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.general.data import increments
from bandit_pp.learners.general.likelihood import LARGEST
from bandit_pp.learners.general.modes import COVERED
from bandit_pp.learners.general.objective import LIKELIHOOD, PROFILE, in_frame, remoteness, rise
from bandit_pp.learners.general.probes import Probes, is_two_sided, parabola, prepare_search
from bandit_pp.learners.general.summary import is_condensed

MOST_TANGENTS = 8
SHALLOWEST, DEEPEST = 0.1, 1e5
INFINITE = float(np.arcsinh(np.arcsinh(LARGEST)))  # As a height.
_ERROR = 0.01  # Of a tangent at the ends of its stretch, in depth.

# The columns after a tangent's member. A height is a mean as ``search.rise`` compresses it.
INCREMENT, SEEN, DROP, HEIGHT, SLOPE, BELOW, ABOVE, COLUMNS = range(8)


class Profile(Struct):
    """The tangents found since the last refit."""

    probes: Probes
    tangents: Matrix
    count: int  # How many have been found. The newest replaces the oldest.
    latest: int  # The one that served last.
    asked: float  # The last height whose depth no tangent gave, and that depth.
    answer: float
    unit: float  # Of means: ten standard errors.

    # The last solution, from which the next search starts.
    depth: float  # 0 if there is none.
    offset: Vector  # From the peak.
    frame: Matrix
    steepness: float  # Its slope over its height per depth.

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
    """Compress a mean."""
    scaled = (mean - profile.probes.mean) / profile.unit
    return np.arcsinh(np.arcsinh(scaled)) if scaled < LARGEST else INFINITE


@inline
def mean_at(profile: Profile, height: float) -> float:
    """Expand a height."""
    if height > INFINITE - 1e-3:
        return np.inf
    return profile.probes.mean + profile.unit * np.sinh(np.sinh(height))


@internal
def clear(profile: Profile) -> None:
    """Drop the tangents after a refit, and find the way in which the mean rises fastest."""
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
    """A tangent's depth once the pending observations count."""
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
    """A tangent's slope once the pending observations count."""
    return fields(profile, tangent)[SLOPE] / np.sqrt(1.0 + profile.probes.growth)


@internal
def known_height(profile: Profile, depth: float) -> float:
    """The height at a depth, if a tangent holds there; otherwise NaN."""
    size = min(profile.count, MOST_TANGENTS)
    for back in range(size):
        tangent = (profile.latest + size - back) % size
        own, distance = fields(profile, tangent), depth - depth_now(profile, tangent)
        if -own[BELOW] <= distance <= own[ABOVE]:
            profile.latest = tangent
            return own[HEIGHT] + slope_now(profile, tangent) * distance
    return np.nan


@internal
def _try_ray(profile: Profile, mode: int, direction: Vector, length: float, depth: float) -> float:
    """Go along a ray to about a depth. If the mean is higher there than at the start, move that."""
    modes, search = profile.probes.modes, profile.probes.modes.search
    drop = 0.5 * depth * depth - (search.peak - modes.values[mode])
    search.goal = LIKELIHOOD
    origin = modes.points[mode]
    length, fall = search.reach(origin, modes.values[mode], direction, length, drop)
    length *= min(drop / fall, 1.0) if fall > 1.2 * drop else 1.0
    step(origin, length, direction, profile.point)
    value = search.objective(profile.point)
    height = rise(search, search.data.likelihood.mean(search.row))
    reached = np.sqrt(2.0 * max(search.peak - value, 0.0))
    return (
        height * min(depth / reached, 1.0) ** 3 if value > -np.inf and height == height else -np.inf
    )


@internal
def _add_tangent(profile: Profile, depth: float) -> float:
    """Keep the search's last member, which is a solution at this depth. Returns its own depth."""
    search = profile.probes.modes.search
    profile.latest = profile.count % MOST_TANGENTS
    profile.count += 1
    copy(search.row, profile.tangents[profile.latest])
    own, drop = fields(profile, profile.latest), max(search.peak - search.log_likelihood, 0.0)
    reached, height = np.sqrt(2.0 * drop), max(rise(search, search.mean), 0.0)
    slope = search.slope * (reached / depth) ** (search.steepness - 1.0)
    error, longest = _ERROR * max(1.0, reached / 3.0), 0.5 * max(1.0, reached / 4.0)
    bend = 2.0 * abs(slope - height / reached) / reached
    width = min(np.sqrt(2.0 * error * slope / bend), longest) if bend > 0.0 else longest
    width *= (0.4 if search.data.likelihood.irregular else 1.0) / (1.0 + 0.5 * height**2)
    width = max(width, 2.0 * error)
    own[INCREMENT], own[SEEN], own[DROP], own[HEIGHT] = 0.0, 0.0, drop, height
    own[SLOPE], own[BELOW], own[ABOVE] = slope, width, width
    if height > INFINITE - 1e-3:
        own[SLOPE], own[BELOW], own[ABOVE] = 0.0, 2.0 * error, np.inf
    elif reached < depth and search.slope * depth / search.steepness < 1e-3 * max(height, 0.01):
        own[SLOPE], own[ABOVE] = 0.0, depth - reached + 0.2 * longest  # No higher mean is in reach.
    return reached


@inline
def _is_near_boundary(probes: Probes, mode: int) -> bool:
    likelihood, size = probes.modes.search.data.likelihood, len(probes.slopes)
    far = remoteness(likelihood, probes.modes.points[mode]) > 6.0
    for axis in range(size):
        far |= not is_two_sided(probes, axis) and not likelihood.irregular
    return far and size > 1


@internal
def _ascend(profile: Profile, mode: int, depth: float, slope: float, warm: bool) -> float:
    """Search from ``start`` until the last tangent covers the depth. Returns the height there."""
    search, modes, frame = profile.probes.modes.search, profile.probes.modes, profile.frame
    search.goal, search.depth, search.slope, search.steepness = PROFILE, depth, slope, 12.0
    copy(profile.start, profile.point)
    gentle, steep, height = 0.0, np.inf, -np.inf  # Slopes that end too deep, and too shallow.
    if _is_near_boundary(profile.probes, mode):  # From a plateau the way inside does not show.
        warm, search.pull = True, 1.5 / depth
        for axis in range(len(frame)):
            copy(modes.frames[mode, axis], frame[axis])
        search.maximise(profile.point, frame)
        search.pull = 0.0
        if search.maximise(profile.point, frame) < search.objective(profile.start):
            copy(profile.start, profile.point)
    for attempt in range(14):
        for axis in range(0 if warm else len(frame)):
            copy(modes.frames[mode, axis], frame[axis])
        if search.maximise(profile.point, frame) == -np.inf:
            if attempt > 10:
                break
            copy(profile.start if attempt % 2 else modes.points[mode], profile.point)
            continue
        search.objective(profile.point)
        reached = _add_tangent(profile, depth)
        own = fields(profile, profile.latest)
        if -own[BELOW] <= depth - reached <= own[ABOVE]:
            return own[HEIGHT] + own[SLOPE] * (depth - reached)
        warm = own[HEIGHT] < INFINITE - 1e-3 and reached > 0.5 * depth
        if reached > depth:
            gentle = search.slope
            copy(profile.start if attempt % 2 or not warm else profile.point, profile.point)
        else:
            steep, height = search.slope, own[HEIGHT]
            copy(profile.point, profile.start)
        search.slope *= min(max((reached / depth) ** (search.steepness - 1.0), 0.01), 100.0)
        if not gentle < search.slope < steep or attempt > 2:  # The profile jumps or has a corner.
            search.steepness = min(2.0 * search.steepness, 400.0)
            gentle, steep = 0.0, np.inf
    return height


@internal
def _choose_start(profile: Profile, mode: int, depth: float) -> tuple[float, bool]:
    """Start on the best of some rays. Returns its height, and whether the last solution gave it."""
    probes, modes, size = profile.probes, profile.probes.modes, len(profile.point)
    data = modes.search.data
    thorough = not profile.depth or (modes.searched != 0 and not profile.count) or modes.size > 1
    thorough |= data.count < 8 * size or data.likelihood.multimodal != 0
    for axis in range(size):
        thorough |= not is_two_sided(probes, axis)
    best, warm = -np.inf, False
    copy(modes.points[mode], profile.start)
    for ray in range(2 if mode else 0 if profile.depth else 1, 2 * size + 2 if thorough else 1):
        if ray >= 2:
            direction, length = modes.frames[mode, (ray >> 1) - 1], depth * (1 - 2 * (ray % 2))
        elif ray:
            direction, length = profile.direction, depth
        else:
            direction, length = profile.offset, depth / profile.depth
        height = _try_ray(profile, mode, direction, length, depth)
        if height > best:
            best, warm = height, ray == 0
            copy(profile.point, profile.start)
    return best, warm


@inline
def _void(profile: Profile, first: int, stop: int) -> None:
    """Drop some tangents, because another peak reaches higher."""
    for tangent in range(max(first, profile.count - MOST_TANGENTS), stop):
        own = fields(profile, tangent % MOST_TANGENTS)
        own[BELOW] = own[ABOVE] = -1.0


@internal
def _from_each_peak(profile: Profile, depth: float) -> float:
    probes, modes, search = profile.probes, profile.probes.modes, profile.probes.modes.search
    prepare_search(probes)
    search.peak, search.estimate, search.unit = modes.values[0], probes.mean, profile.unit
    highest, first = -np.inf, profile.count
    for mode in range(modes.size):
        if search.peak - modes.values[mode] > 0.49 * depth * depth:
            break
        before = profile.count
        height, warm = _choose_start(profile, mode, depth)
        slope = max(height / depth, 0.01) * (profile.steepness if warm else 1.0)
        height = _ascend(profile, mode, depth, slope, warm)
        if not height > highest:
            _void(profile, before, profile.count)
            continue
        _void(profile, first, before)
        highest, own = height, fields(profile, profile.latest)
        profile.depth = np.sqrt(2.0 * own[DROP]) if own[SLOPE] and own[HEIGHT] and not mode else 0.0
        profile.steepness = min(max(own[SLOPE] * profile.depth / own[HEIGHT], 0.01), 100.0)
        step(profile.point, -1.0, modes.points[0], profile.offset)
    return max(highest, 0.0)


@internal
def _solve(profile: Profile, depth: float) -> float:
    """Find the height at a depth, where no observation is pending, and leave a tangent there."""
    modes, data, height = profile.probes.modes, profile.probes.modes.search.data, 0.0
    for _ in range(4):
        first, height = profile.count, _from_each_peak(profile, depth)
        if np.isnan(known_height(profile, depth)):  # The profile jumps here. Keep the answer.
            own = fields(profile, profile.latest)
            own[DROP], own[HEIGHT], own[SLOPE] = 0.5 * depth * depth, height, 0.0
            own[BELOW] = own[ABOVE] = 5.0 * _ERROR
        if not is_condensed(data):
            break
        frame, outside, apart = modes.frames[0], False, modes.far[0] != modes.far[0]
        in_frame(modes.points[0], frame, profile.point, profile.start)
        for axis in range(len(frame)):
            outside |= abs(profile.start[axis]) > 1.3 * max(
                COVERED, modes.cover[axis] / abs(frame[axis, axis])
            )
            apart |= abs(profile.point[axis] - modes.far[axis]) > 0.1 * abs(profile.offset[axis])
        if not (outside and apart):
            break
        copy(profile.point, modes.far)  # The summary may not hold out there: make one that does.
        data.points_goal = -1
        _void(profile, first, profile.count)
    return height


def new_profile(probes: Probes, needed: bool) -> Profile:
    """The profile around a likelihood's peaks. One that is not needed is not compiled."""
    size = len(probes.slopes)
    return Profile(
        probes=probes,
        tangents=zeros(MOST_TANGENTS, len(probes.modes.search.row) + COLUMNS),
        frame=zeros(size, size),
        solve=_solve if needed else None,
        **vectors(size, "offset", "point", "start", "direction"),
    )
