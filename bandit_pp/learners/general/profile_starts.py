"""Choose where the search for a point of the profile likelihood starts."""

import numpy as np

from bandit_pp.compiled.arrays import copy, set_identity, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector
from bandit_pp.learners.general.likelihood import LARGEST, signed_mean
from bandit_pp.learners.general.objective import LIKELIHOOD, boundary_penalty, rise
from bandit_pp.learners.general.probes import Probes, is_two_sided
from bandit_pp.learners.general.profile import (
    Profile,
)


@internal
def _try_ray(profile: Profile, mode: int, direction: Vector, length: float, depth: float) -> float:
    """Move ``profile.point`` along a ray to about a depth, and return the height there.

    The height is discounted if the point lies too deep.
    """
    modes, search = profile.probes.modes, profile.probes.modes.search
    drop = 0.5 * depth * depth - (search.peak - modes.values[mode])
    search.goal = LIKELIHOOD
    origin = modes.points[mode]
    length, fall = search.reach(origin, modes.values[mode], direction, length, drop)
    length *= min(drop / fall, 1.0) if fall > 1.2 * drop else 1.0
    step(origin, length, direction, profile.point)
    value = search.objective(profile.point)
    height = rise(search, signed_mean(search.data.likelihood, search.row))
    reached = np.sqrt(2.0 * max(search.peak - value, 0.0))
    return (
        height * min(depth / reached, 1.0) ** 3 if value > -np.inf and height == height else -np.inf
    )


@internal
def _try_far_point(profile: Profile, axis: int, side: float, depth: float) -> float:
    """The height with one coordinate far out, as when a mixture gives up a component."""
    modes, search, point = profile.probes.modes, profile.probes.modes.search, profile.point
    search.goal, floor = LIKELIHOOD, search.peak - 0.5 * depth * depth
    copy(modes.points[0], point)
    point[axis] += side * (
        8.0 if search.data.likelihood.bounded[axis] else 1e3 * modes.frames[0, axis, axis]
    )
    value = search.objective(point)
    for turn in range(12 * len(point) if search.peak - value < 2.0 * depth * depth + 3.0 else 0):
        other, length = turn % len(point), 2.0 * (-0.7) ** (turn // len(point))
        before = point[other]
        point[other] += length * modes.frames[0, other, other] if other != axis else 0.0
        reached = search.objective(point)
        point[other], value = (point[other], reached) if reached > value else (before, value)
    if not value >= floor:
        return -np.inf
    search.objective(point)
    height = rise(search, signed_mean(search.data.likelihood, search.row))
    return height if height == height else -np.inf


@inline
def is_near_boundary(probes: Probes, mode: int) -> bool:
    """Whether a peak lies on a plateau, or far enough towards a boundary that it may."""
    likelihood, size = probes.modes.search.data.likelihood, len(probes.slopes)
    far = boundary_penalty(likelihood, probes.modes.points[mode]) > 6.0
    for axis in range(size):
        far |= not is_two_sided(probes, axis) and not likelihood.irregular
    return far and size > 1


@internal
def start_inside(profile: Profile, mode: int) -> None:
    """Improve the start by searching from the interior, since a plateau has no slope to follow.

    One search is pulled away from all boundaries. If the peak is on a boundary, another starts in
    the middle of the prior, and others each start with one bounded coordinate moved.
    """
    probes, modes, search = profile.probes, profile.probes.modes, profile.probes.modes.search
    likelihood, point, frame = search.data.likelihood, profile.point, profile.frame
    best, on_boundary = search.objective(profile.start), False
    for axis in range(len(point)):
        on_boundary |= not is_two_sided(probes, axis)
    for turn in range(-1 - on_boundary, 4 * len(point) * on_boundary):
        axis = max(turn, 0) >> 2
        if search.mean - search.estimate >= LARGEST * search.unit and best > -1.0 and turn < 0:
            return
        if turn >= 0 and not likelihood.bounded[axis]:
            continue
        copy(profile.start, point)
        for k in range(len(point)):
            copy(modes.frames[mode, k], frame[k])
        if turn == -2:
            copy(likelihood.start, point)
            set_identity(frame)
        elif turn < 0:
            search.pull = 1.5 / search.depth
            search.maximise(point, frame)
            search.pull = 0.0
        else:
            point[axis] = likelihood.start[axis] + (4.0 if turn % 2 else -4.0) * (
                1 + (turn & 2) / 2
            )
        value = search.maximise(point, frame)
        if value > best:
            best = value
            copy(point, profile.start)


@internal
def choose_start(profile: Profile, mode: int, depth: float) -> tuple[float, bool]:
    """Set ``profile.start`` to the best point on several rays from the peak.

    Returns its height, and whether it lies on the ray through the previous solution.
    """
    probes, modes, size = profile.probes, profile.probes.modes, len(profile.point)
    data = modes.search.data
    thorough = not profile.depth or (modes.searched != 0 and not profile.count) or modes.size > 1
    thorough |= data.count < (25 if data.likelihood.multimodal else 8) * size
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
    for side in range(2 * size if data.likelihood.multimodal and not mode else 0):
        height = _try_far_point(profile, side >> 1, 1.0 - 2 * (side % 2), depth)
        if height > best:
            best, warm = height, False
            copy(profile.point, profile.start)
    return best, warm
