"""Track new observations at a few members around a peak, and say when a refit is due.

A *probe* is a member about one standard error from the peak; there are two on each axis of the
frame. The log-likelihood of the pending observations at the probes gives a slope, and a relative
growth of the curvature. While both are small, they predict where the peak has moved without a
refit.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.arrays import copy
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Struct, Vector, zeros
from bandit_pp.learners.general.data import absorb, increments, pending
from bandit_pp.learners.general.likelihood import signed_mean
from bandit_pp.learners.general.modes import COVERED, Modes, is_surprising
from bandit_pp.learners.general.objective import LIKELIHOOD
from bandit_pp.learners.general.summary import is_condensed

_DROP = 0.5  # How far the objective should fall from the peak to a probe.
_MOST_SHIFT = 0.2  # The squared distance, in standard errors, that a smooth peak may move.
_MOST_GROWTH = 0.3  # The largest relative growth of the curvature between refits.
_IGNORED_CHANGE = 0.03  # The change in log-likelihood that is ignored where a peak is not smooth.


class Probes(Struct):
    """Probes around the peaks. Their arrays are indexed by axis, then by side: up, down."""

    modes: Modes
    epoch: int  # The data's ``epoch`` at the last refit.
    seen: int  # How many pending observations have been taken into account.
    # The peak, its probes and the other peaks. Each row ends with the log-likelihood of the pending
    # observations.
    rows: Matrix
    lengths: Matrix  # Each probe's distance along its axis; negative on the way down.
    falls: Matrix  # How far the objective falls from the peak to each probe.
    means: Matrix
    mean: float  # At the peak.

    # At position w in the frame, the pending observations add about slopes @ w - growth * (the
    # objective's fall at w) to the log-likelihood.
    slopes: Vector
    growth: float
    estimate: float  # The mean at the predicted peak.
    gain: float  # The log-likelihood gained by moving there, along the mean's gradient only.

    refit: Callable[[], None]


@inline
def is_two_sided(probes: Probes, axis: int) -> bool:
    """Whether the objective falls off on both sides, as it does around an ordinary peak."""
    falls, lengths = probes.falls[axis], probes.lengths[axis]
    return min(falls[0], falls[1]) >= 0.4 * _DROP and 0.1 < -lengths[0] / lengths[1] < 10.0


@internal
def measure_axes(modes: Modes, mode: int, lengths: Matrix, falls: Matrix, rows: Matrix) -> None:
    """Find a peak's probes, and keep them in ``rows`` if that has room."""
    search = modes.search
    for axis in range(len(modes.frames[mode])):
        direction = modes.frames[mode][axis]
        for side in range(2):
            lengths[axis, side], falls[axis, side] = search.reach(
                modes.points[mode], modes.values[mode], direction, 1.0 - 2 * side, _DROP
            )
            if len(rows):
                copy(search.row, rows[2 * axis + side])


@inline
def _update_cover(probes: Probes) -> bool:
    """Record how far a summary must be accurate. Returns whether the current one falls short."""
    modes, short = probes.modes, False
    for axis in range(len(modes.cover)):
        unit, wanted = abs(modes.frames[0, axis, axis]), 0.0
        for side in range(2):
            fall = max(probes.falls[axis, side], 0.4 * _DROP)
            wanted = max(
                wanted, COVERED * unit * abs(probes.lengths[axis, side]) / np.sqrt(2.0 * fall)
            )
        short |= wanted > 1.5 * max(modes.cover[axis], COVERED * unit)
        modes.cover[axis] = wanted
    return short and is_condensed(modes.search.data)


@internal
def _refit(probes: Probes) -> None:
    """Absorb the pending observations, find the peaks, and place the probes."""
    modes, search, data = probes.modes, probes.modes.search, probes.modes.search.data
    absorb(data)
    probes.epoch, probes.seen, probes.growth, probes.gain = data.epoch, 0, 0.0, 0.0
    size, modes.far[0] = len(probes.slopes), np.nan
    for _ in range(3):
        modes.find()
        if not modes.size:
            return
        for mode in range(modes.size):
            modes.values[mode] = search.objective(modes.points[mode])
            copy(search.row, probes.rows[2 * size + mode if mode else 0])
        measure_axes(modes, 0, probes.lengths, probes.falls, probes.rows[1:])
        if not _update_cover(probes):
            break
    for row in probes.rows:
        row[len(search.row)] = 0.0
    for axis in range(size):
        probes.slopes[axis] = 0.0
        if data.likelihood.multimodal and not is_two_sided(probes, axis):  # A likely trap.
            modes.next_search = min(modes.next_search, 1.1 * modes.searched_at + 1.0)
        for side in range(2 if modes.goal == LIKELIHOOD else 0):
            probes.means[axis, side] = signed_mean(
                data.likelihood, probes.rows[1 + 2 * axis + side]
            )
    if modes.goal == LIKELIHOOD:
        probes.estimate = probes.mean = signed_mean(data.likelihood, probes.rows[0])


@internal
def prepare_search(probes: Probes) -> None:
    """Restore this refit's goal and summary, which another goal's refit may have replaced."""
    modes = probes.modes
    modes.search.goal = modes.goal
    if modes.search.data.points_goal != modes.goal:
        modes.summarise()
        for mode in range(modes.size):
            modes.values[mode] = modes.search.objective(modes.points[mode])


@inline
def parabola(falls: Vector, up: float, down: float) -> tuple[float, float]:
    """Fit a parabola that is 0 at the peak and takes the values ``up`` and ``down`` at probes.

    Its argument is the signed square root of twice the fall. Returns its slope and curvature.
    """
    right, left = np.sqrt(2.0 * falls[0]), -np.sqrt(2.0 * falls[1])
    curvature = 2.0 * (up / right - down / left) / (right - left)
    return up / right - 0.5 * curvature * right, curvature


@internal
def follow(probes: Probes) -> bool:
    """Take the newest observations into account. Returns False if that takes a refit."""
    modes, data, size = probes.modes, probes.modes.search.data, len(probes.slopes)
    count, column = len(pending(data)), len(modes.search.row)
    if probes.epoch != data.epoch or count > _MOST_GROWTH * data.count:
        return False
    if count == probes.seen:
        return True
    rows = probes.rows[: 2 * size + modes.size]
    increments(data, rows, column, probes.seen)
    probes.seen, here = count, rows[0, column]
    if is_surprising(modes, modes.values[0] + here, data.count + count):
        return False
    for mode in range(1, modes.size):
        allowed = _IGNORED_CHANGE + 0.3 * max(modes.values[0] - modes.values[mode] - 4.0, 0.0)
        if not abs(rows[2 * size + mode, column] - here) < allowed:
            return False
    shift = change = along = spread = total = regular = doubt = floor = 0.0
    least, most = np.inf, -np.inf
    for axis in range(size):
        up, down = rows[1 + 2 * axis, column] - here, rows[2 + 2 * axis, column] - here
        falls, lengths = probes.falls[axis], probes.lengths[axis]
        if not is_two_sided(probes, axis):
            if not abs(up) + abs(down) < _IGNORED_CHANGE * (1.0 + 2.0 * (up + down < 0.0)):
                return False
            continue
        growth = (up * lengths[1] - down * lengths[0]) / (
            lengths[0] * falls[1] - lengths[1] * falls[0]
        )
        slope = probes.slopes[axis] = (up + growth * falls[0]) / lengths[0]
        least, most, total, regular = (
            min(least, growth),
            max(most, growth),
            total + growth,
            regular + 1,
        )
        stretch, skew = parabola(falls, lengths[0], lengths[1])
        root = slope * stretch / (1.0 + growth - slope * skew)
        shift += root * root * (1.0 + 30.0 * (skew / stretch) ** 2)
        if modes.goal == LIKELIHOOD:
            means = probes.means[axis]
            rate, curvature = parabola(falls, means[0] - probes.mean, means[1] - probes.mean)
            change += root * (rate + 0.5 * curvature * root)
            doubt += abs(curvature * root)
            floor += min(abs(means[0] - probes.mean), abs(means[1] - probes.mean)) ** 2
            along, spread = along + rate * root, spread + rate * rate
    if not (
        shift < _MOST_SHIFT * (0.4 if data.likelihood.irregular else 1.0)
        and abs(change) + abs(here) < np.inf
        and doubt <= 0.3 * np.sqrt(floor) + 1e-13 * abs(probes.mean)  # The mean is nearly linear.
    ):
        return False
    if regular and not (most < 1.2 * _MOST_GROWTH and least > -0.1 and most - least < 0.2):
        return False
    probes.growth, probes.estimate = total / regular if regular else 0.0, probes.mean + change
    probes.gain = 0.5 * (1.0 + probes.growth) * along * along / spread if spread else 0.0
    return True


def new_probes(modes: Modes) -> Probes:
    """Probes around some peaks."""
    size = len(modes.base)
    rows = zeros(2 * size + len(modes.values), len(modes.search.row) + 1)
    sided = {name: zeros(size, 2) for name in ("lengths", "falls", "means")}
    return Probes(modes=modes, rows=rows, slopes=zeros(size), refit=_refit, **sided)
