"""Find a point of the profile likelihood, and its tangent.

The search maximises the mean's height minus a steep penalty on the depth. At the maximum the
profile's slope equals the penalty's, which gives the tangent.
"""

import numpy as np

from bandit_pp.compiled.arrays import copy, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import vectors, zeros
from bandit_pp.learners.general.modes import COVERED
from bandit_pp.learners.general.objective import PROFILE, in_frame, rise
from bandit_pp.learners.general.probes import Probes, prepare_search
from bandit_pp.learners.general.profile import (
    ABOVE,
    BELOW,
    COLUMNS,
    DROP,
    HEIGHT,
    INCREMENT,
    INFINITE,
    MOST_TANGENTS,
    SEEN,
    SLOPE,
    Profile,
    fields,
    known_height,
)
from bandit_pp.learners.general.profile_starts import choose_start, is_near_boundary, start_inside
from bandit_pp.learners.general.summary import is_condensed

_ERROR = 0.01  # A tangent's error at the ends of its interval, in units of depth.


@internal
def _add_tangent(profile: Profile, depth: float) -> float:
    """Store the search's last member as the tangent for ``depth``. Returns the depth reached."""
    search = profile.probes.modes.search
    profile.latest = profile.count % MOST_TANGENTS
    profile.count += 1
    copy(search.row, profile.tangents[profile.latest])
    own, drop = fields(profile, profile.latest), max(search.peak - search.log_likelihood, 0.0)
    reached, height = np.sqrt(2.0 * drop), max(rise(search, search.mean), 0.0)
    slope = search.slope * (reached / depth) ** (search.steepness - 1.0)
    error, longest = _ERROR * max(1.0, reached / 3.0), 0.5 * max(1.0, reached / 4.0)
    curvature = 2.0 * abs(slope - height / reached) / reached
    width = min(np.sqrt(2.0 * error * slope / curvature), longest) if curvature > 0.0 else longest
    width *= (0.4 if search.data.likelihood.irregular else 1.0) / (1.0 + 0.5 * height**2)
    width = max(width, 2.0 * error)
    own[INCREMENT], own[SEEN], own[DROP], own[HEIGHT] = 0.0, 0.0, drop, height
    own[SLOPE], own[BELOW], own[ABOVE] = slope, width, width
    if height > INFINITE - 1e-3:
        own[SLOPE], own[BELOW], own[ABOVE] = 0.0, 2.0 * error, np.inf
    elif reached < depth and search.slope * depth / search.steepness < 1e-3 * max(height, 0.01):
        own[SLOPE], own[ABOVE] = 0.0, depth - reached + 0.2 * longest  # No higher mean is in reach.
    return reached


@internal
def _ascend(profile: Profile, mode: int, depth: float, slope: float, warm: bool) -> float:
    """Search from ``start`` until the last tangent covers the depth. Returns the height there."""
    search, modes, frame = profile.probes.modes.search, profile.probes.modes, profile.frame
    search.goal, search.depth, search.slope, search.steepness = PROFILE, depth, slope, 12.0
    copy(profile.start, profile.point)
    gentle, steep, height = 0.0, np.inf, -np.inf  # Slopes that end too deep, and too shallow.
    if is_near_boundary(profile.probes, mode):
        warm = False
        start_inside(profile, mode)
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


@inline
def _invalidate(profile: Profile, first: int, stop: int) -> None:
    """Invalidate the tangents numbered from ``first`` up to ``stop``."""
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
        height, warm = choose_start(profile, mode, depth)
        slope = max(height / depth, 0.01) * (profile.steepness if warm else 1.0)
        height = _ascend(profile, mode, depth, slope, warm)
        if not height > highest:
            _invalidate(profile, before, profile.count)
            continue
        _invalidate(profile, first, before)
        highest, own = height, fields(profile, profile.latest)
        profile.depth = np.sqrt(2.0 * own[DROP]) if own[SLOPE] and own[HEIGHT] and not mode else 0.0
        profile.steepness = min(max(own[SLOPE] * profile.depth / own[HEIGHT], 0.01), 100.0)
        step(profile.point, -1.0, modes.points[0], profile.offset)
    return max(highest, 0.0)


@internal
def _solve(profile: Profile, depth: float) -> float:
    """Find the height at a depth, and store a tangent there. No observation may be pending."""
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
        copy(profile.point, modes.far)  # The summary may be inaccurate there: rebuild it.
        data.points_goal = -1
        _invalidate(profile, first, profile.count)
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
