"""A joint model's maximum likelihood, and its profile likelihood for combinations of means.

The *depth* of a point is the square root of twice its drop in log-likelihood from the peak. The
*rise* is how far a mean lies above its estimate. An arm's rise is about linear in the depth, so one
solved point also answers nearby queries.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.arrays import copy, fill, set_identity
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.belief import HUGE
from bandit_pp.learners.general.likelihood import LARGEST
from bandit_pp.learners.joint.information import information
from bandit_pp.learners.joint.likelihood import JointLikelihood, catch_up, mean_here, scatter
from bandit_pp.learners.joint.search import (
    JointSearch,
    aim,
    enter_support,
    evaluate,
    new_search,
    solve,
)

_NEAR = 0.1  # A solved point is reused within this fraction of its depth, or of its rise.
_STIFFNESS = 100.0  # The penalty weight, per unit of the expected drop in log-likelihood.


class Profile(Struct):
    """The peak, and for each arm the last point that was solved for."""

    search: JointSearch
    peak: Vector
    frame: Matrix
    rows: Matrix
    estimates: Vector
    due: int  # 1 if the data has grown since the last fit by enough to matter.
    searched: float  # The number of observations at the last search from random starts.
    tolerance: float  # The relative error that a search may leave in the rise.

    rises: Vector
    depths: Vector  # Infinite where no member has that rise.
    current: Vector  # 1 for an arm whose point was solved since the last refit.

    point: Vector
    point_frame: Matrix
    pair: Laws  # Room for two members of the arms' law.
    refit: Callable[[float], None]
    solve_rise: Callable[[float, float, float], int]


@inline
def restart(profile: Profile) -> None:
    """Go back to the middle of the prior."""
    copy(profile.search.joint.start, profile.peak)
    set_identity(profile.frame)
    fill(profile.rises, 0.0)
    profile.due, profile.searched = 1, 0.0


@inline
def _copy_rows(source: Matrix, target: Matrix) -> None:
    for row in range(len(source)):
        copy(source[row], target[row])


@inline
def _climb(search: JointSearch, point: Vector, frame: Matrix) -> float:
    aim(search, 0.0, _STIFFNESS)
    return search.log_likelihood if solve(search, point, frame, 0.01, np.inf) else -np.inf


@internal
def _refit(profile: Profile, count: float) -> None:
    """Find the peak for ``count`` observations. If they have doubled, also try random starts."""
    search = profile.search
    joint, doubled = search.joint, count >= 2.0 * profile.searched
    catch_up(joint, profile.peak, profile.frame, True)
    fill(search.origins, 0.0)
    search.prior_origin = 0.0
    aim(search, 0.0, _STIFFNESS)
    enter_support(search, joint.stream, profile.peak)
    best = _climb(search, profile.peak, profile.frame)
    for attempt in range(4 * doubled):
        scatter(joint, joint.stream, profile.point)
        if not attempt:
            copy(joint.start, profile.point)
        set_identity(profile.point_frame)
        value = _climb(search, profile.point, profile.point_frame)
        if value > best + 0.01:
            best = value
            copy(profile.point, profile.peak)
            _copy_rows(profile.point_frame, profile.frame)
    if doubled:
        catch_up(joint, profile.peak, profile.frame, False)
        _climb(search, profile.peak, profile.frame)
        profile.searched = count
    evaluate(search, profile.peak)
    for arm in range(len(joint.arms)):
        mean = mean_here(joint, arm)
        profile.estimates[arm] = max(mean, -HUGE) if mean < HUGE else HUGE
    fill(profile.current, 0.0)
    profile.due = 0


@internal
def _solve_rise(profile: Profile, rise: float, expected: float, limit: float) -> int:
    """Find the likeliest point where the combination has risen by ``rise``. Returns 1 if found."""
    search, joint = profile.search, profile.search.joint
    catch_up(joint, profile.peak, profile.frame, True)
    search.target, search.base = 0.0, 0.0
    evaluate(search, profile.peak)
    _copy_rows(joint.rows, profile.rows)
    for arm in range(len(joint.arms)):
        search.origins[arm] = joint.values[arm]
        search.base += search.combination[arm] * profile.estimates[arm]
    search.prior_origin = 0.0
    for factor in range(len(joint.arms), joint.walls):
        search.prior_origin += joint.values[factor]
    copy(profile.peak, profile.point)
    _copy_rows(profile.frame, profile.point_frame)
    aim(search, rise, _STIFFNESS * expected)
    return int(solve(search, profile.point, profile.point_frame, profile.tolerance, limit))


@inline
def _depth(search: JointSearch) -> float:
    return np.sqrt(2.0 * max(-search.log_likelihood, 0.0))


@inline
def _solve_arm_rise(profile: Profile, arm: int, rise: float, level: float, limit: float) -> int:
    search = profile.search
    fill(search.combination, 0.0)
    search.combination[arm] = 1.0
    reached = profile.solve_rise(rise, level, limit)
    profile.rises[arm] = mean_here(search.joint, arm) - profile.estimates[arm]
    profile.depths[arm], profile.current[arm] = _depth(search), 1.0
    return reached


@internal
def upper(profile: Profile, arm: int, level: float) -> float:
    """An arm's largest mean within a level of the peak."""
    estimate, depth = profile.estimates[arm], np.sqrt(2.0 * level)
    if not level > 0.0 or abs(estimate) == HUGE:
        return estimate
    unit, low, high = profile.search.joint.arms[arm].likelihood.spread, 0.0, np.inf
    for attempt in range(30):
        rise, known = profile.rises[arm], profile.depths[arm]
        if profile.current[arm] and abs(known - depth) <= _NEAR * depth:
            return estimate + rise * depth / known
        if attempt:
            low, high = (max(rise, low), high) if known < depth else (low, min(rise, high))
        wanted = rise * min(depth / known, 30.0) if 0.0 < rise < np.inf > known else unit
        if not low < wanted < high:
            wanted = 0.5 * (low + high) if high < np.inf else 2.0 * low
        reached = _solve_arm_rise(profile, arm, wanted, level, 2.0 * level)
        endless = not profile.rises[arm] < LARGEST * unit
        if (endless or not reached) and profile.depths[arm] < depth or high - low < 0.02 * low:
            profile.rises[arm], profile.depths[arm] = (
                np.inf if endless else profile.rises[arm],
                depth,
            )
    return estimate + low


@internal
def divergence(profile: Profile, arm: int, mean: float) -> float:
    """The drop in log-likelihood needed for an arm to reach a mean."""
    rise = mean - profile.estimates[arm]
    if not rise > 0.0:
        return 0.0
    known = profile.current[arm] and abs(profile.rises[arm] - rise) <= _NEAR * rise
    if not known and not _solve_arm_rise(profile, arm, rise, 10.0, np.inf):
        profile.rises[arm], profile.depths[arm] = rise, np.inf
    return 0.5 * (profile.depths[arm] * rise / profile.rises[arm]) ** 2


@inline
def rise_to(profile: Profile, margin: float) -> float:
    """How far the search's combination must rise to reach a margin; always slightly positive."""
    search, rise = profile.search, margin
    for arm in range(len(profile.estimates)):
        rise -= search.combination[arm] * profile.estimates[arm]
    return max(
        rise, 1e-3 * search.joint.arms[0].likelihood.spread / np.sqrt(1.0 + profile.searched)
    )


@inline
def loss_at_rival(search: JointSearch) -> float:
    """The drop in log-likelihood at a solved point, extrapolated to the exact target rise."""
    return -search.log_likelihood / (1.0 - search.violations[0]) ** 2


@internal
def rival(profile: Profile, combination: Vector, margin: float, limit: float, out: Vector) -> float:
    """See ``Learner.rival``."""
    search, joint = profile.search, profile.search.joint
    copy(combination, search.combination)
    reached = profile.solve_rise(rise_to(profile, margin), limit, limit)
    lost = loss_at_rival(search)
    if not (reached and lost < limit):
        return np.inf
    for arm in range(len(out)):
        width = profile.pair.rows.shape[1]
        copy(profile.rows[arm, :width], profile.pair.rows[0])
        copy(joint.rows[arm, :width], profile.pair.rows[1])
        out[arm] = information(profile.pair, 0, 1, joint.arms[arm].likelihood.discrete != 0)
    return lost


def new_profile(joint: JointLikelihood, pair: Laws) -> Profile:
    """A profile with no peak yet."""
    size = len(joint.start)
    return Profile(
        search=new_search(joint),
        frame=zeros(size, size),
        point_frame=zeros(size, size),
        rows=zeros(*joint.rows.shape),
        pair=pair,
        tolerance=_NEAR / 2,
        refit=_refit,
        solve_rise=_solve_rise,
        **vectors(size, "peak", "point"),
        **vectors(len(joint.arms), "estimates", "rises", "depths", "current"),
    )
