"""Find the peaks of the likelihood or of the posterior, and find them again as the data grows.

A refit climbs from the previous peaks. A wide search, from starts that do not depend on them alone,
also runs at first, whenever the data has grown by a fixed factor, and when the fit changes by a
surprising amount.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, set_identity, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Cube, Ints, Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.general.likelihood import TOTALS, Data
from bandit_pp.learners.general.objective import POSTERIOR, Search
from bandit_pp.learners.general.starts import MOST_OPTIONS, list_options, scatter
from bandit_pp.learners.general.summary import Summariser, is_condensed, summarise, thin

MOST_MODES = 4
_NEGLIGIBLE_PEAK = (
    200.0  # A peak this far below the highest is dropped. The limit grows with the data.
)
COVERED = 4.5  # Standard errors around each peak, within which a summary is checked.
_FAR = 30.0  # In standard errors.
_SURPRISE = 4.0  # A refit that gains more than this calls for a wide search.


class Modes(Struct):
    """Peaks, highest first. The row after the last one holds a climb in progress."""

    search: Search
    summariser: Summariser
    goal: int
    size: int
    points: Matrix
    frames: Cube
    values: Vector
    settled: Ints  # 1 for a peak whose search converged.
    next_search: float  # The number of observations at which a wide search is due.
    typical: float  # The objective per observation at the last wide search.
    searched_at: float  # The number of observations then.
    searched: int  # 1 if the last refit included a wide search.

    stream: random.Stream
    options: Vector  # Trial values of one coordinate,
    heights: Vector  # and the objective at each.
    base: Vector  # The point from which a scan starts.
    members: Matrix  # The members at which the data's summary must be accurate.
    cover: Vector  # By coordinate, how far those must reach if the frame does not reach as far.
    far: Vector  # The coordinates of one more such member, or NaN.

    climb: Callable[[int], None]
    summarise: Callable[[], None]
    find: Callable[[], None]


@inline
def _swap(modes: Modes, i: int, k: int) -> None:
    modes.values[i], modes.values[k] = modes.values[k], modes.values[i]
    modes.settled[i], modes.settled[k] = modes.settled[k], modes.settled[i]
    points, frames = modes.points, modes.frames
    for a in range(points.shape[1]):
        points[i, a], points[k, a] = points[k, a], points[i, a]
        for b in range(points.shape[1]):
            frames[i, a, b], frames[k, a, b] = frames[k, a, b], frames[i, a, b]


@inline
def _beats(modes: Modes, i: int, k: int) -> bool:
    """Whether peak i ranks above peak k. A mixture's spike on one observation ranks last."""
    if modes.settled[i] != modes.settled[k] and modes.search.data.likelihood.multimodal:
        return modes.settled[i] > modes.settled[k]
    return modes.values[i] > modes.values[k]


@internal
def _has_valley(modes: Modes, i: int, k: int) -> bool:
    """Whether the objective dips between two peaks, so that they are distinct."""
    search, floor = modes.search, min(modes.values[i], modes.values[k]) - 0.02
    step(modes.points[i], -1.0, modes.points[k], search.direction)
    for fraction in (0.5, 0.1, 0.9):
        step(modes.points[k], fraction, search.direction, search.trial)
        if search.objective(search.trial) < floor:
            return True
    return False


@internal
def _climb(modes: Modes, row: int) -> None:
    """Climb from a row at or after ``size``, and list the peak unless it is known."""
    new = modes.size
    _swap(modes, row, new)
    modes.values[new] = modes.search.maximise(modes.points[new], modes.frames[new])
    modes.settled[new] = modes.search.settled
    if modes.values[new] == -np.inf:
        return
    place = new
    for known in range(new):
        if not _has_valley(modes, new, known):
            if not modes.values[new] > modes.values[known] + 1e-4:
                return
            _swap(modes, new, known)
            place = known
            break
    modes.size += place == new
    while place and _beats(modes, place, place - 1):
        _swap(modes, place, place - 1)
        place -= 1
    limit = _NEGLIGIBLE_PEAK + 5.0 * modes.search.data.count  # A lower peak may yet overtake.
    while (
        modes.size > MOST_MODES or not 0.0 <= modes.values[0] - modes.values[modes.size - 1] < limit
    ):
        modes.size -= 1


@internal
def _climb_again(modes: Modes) -> None:
    size, modes.size = modes.size, 0
    for row in range(size):
        modes.climb(row)


@internal
def _climb_from(modes: Modes, point: Vector) -> None:
    copy(point, modes.points[modes.size])
    set_identity(modes.frames[modes.size])
    modes.climb(modes.size)


@internal
def _scan(modes: Modes, axis: int, climb: bool) -> None:
    """Evaluate trial values of one coordinate of ``base``.

    With ``climb``, climb from every other local maximum among them. Otherwise move ``base`` to the
    best value.
    """
    base, heights, here, best = modes.base, modes.heights, modes.base[axis], 0
    size = list_options(modes.search.data, axis, here, modes.options)
    for k in range(size):
        base[axis] = modes.options[k]
        heights[k] = modes.search.objective(base)
        best = k if heights[k] > heights[best] + 1e-9 else best
    for k in range(size if climb else 0):
        before, after = (
            heights[k - 1] if k else -np.inf,
            heights[k + 1] if k + 1 < size else -np.inf,
        )
        hill = heights[k] > before + 1e-3 and heights[k] >= after
        if hill and k and modes.options[k - 1] == here:
            hill = heights[k] > before
        if hill and modes.options[k] != here and not _is_level(modes, k, size, here):
            base[axis] = modes.options[k]
            _climb_from(modes, base)
    for k in range(size):
        if modes.options[k] == here and (climb or heights[k] >= heights[best] - 1e-9):
            best = k
    base[axis] = modes.options[best]


@inline
def _is_level(modes: Modes, start: int, size: int, here: float) -> bool:
    """Whether the objective is flat from the trial value at ``start`` up to ``here``."""
    for k in range(start, size):
        if abs(modes.heights[k] - modes.heights[start]) > 1e-3:
            break
        if modes.options[k] == here:
            return True
    return False


@inline
def is_weakly_identified(data: Data) -> bool:
    """Whether there is so little data per parameter that distant members may fit equally well."""
    size = len(data.likelihood.start)
    return size > 2 and data.likelihood.keeps != TOTALS and data.count < 25 * size


@internal
def _search_widely(modes: Modes) -> None:
    search, base, likelihood = modes.search, modes.base, modes.search.data.likelihood
    random.start(modes.stream, 0, 0, 0, 0)
    copy(likelihood.start, base)
    for axis in range(len(base) if modes.goal == POSTERIOR and len(base) > 1 else 0):
        _scan(modes, axis, False)  # A prior that is at odds with the data has a peak of its own.
        _climb_from(modes, base)
        copy(likelihood.start, base)
    if not modes.size:
        _climb_from(modes, base)
    if not modes.size or likelihood.multimodal:
        for attempt in range(4000):
            if search.objective(base) > -np.inf:
                break
            copy(likelihood.start, base)
            if attempt >= len(base):
                scatter(search.data, modes.stream, 0.02 * (attempt % 1500), modes.options, base)
            else:
                _scan(modes, attempt, False)
        for axis in range(len(base)):
            _scan(modes, axis, False)
        _climb_from(modes, base)
    for axis in range(len(base) if modes.size else 0):
        copy(modes.points[0], base)
        _scan(modes, axis, True)
    for side in range(2 * len(base) if modes.size and is_weakly_identified(search.data) else 0):
        copy(modes.points[0], base)  # A peak may lie where one parameter runs to its end.
        base[side >> 1] += (1 - 2 * (side % 2)) * _FAR * modes.frames[0, side >> 1, side >> 1]
        _climb_from(modes, base)
    for _ in range(2 * len(base) - 2 if likelihood.multimodal and modes.size else 0):
        copy(modes.points[0], base)
        scatter(search.data, modes.stream, 0.0, modes.options, base)
        _scan(modes, random.below(modes.stream, len(base)), False)
        _climb_from(modes, base)


@internal
def _summarise_around(modes: Modes) -> None:
    """Rebuild the data's summary so that it is accurate around the peaks."""
    search, data, size = modes.search, modes.search.data, 0
    for mode in range(modes.size if is_condensed(data) else 0):
        for k in range(2 * len(modes.base) + 1):
            axis = max(k - 1, 0) >> 1
            direction = modes.frames[mode, axis]
            length = max(COVERED, 0.0 if mode else modes.cover[axis] / abs(direction[axis]))
            step(
                modes.points[mode],
                length * (1 - 2 * (k % 2)) if k else 0.0,
                direction,
                search.trial,
            )
            size += data.likelihood.place(modes.members[size], search.trial) > -np.inf
    if size and modes.far[0] == modes.far[0]:
        size += data.likelihood.place(modes.members[size], modes.far) > -np.inf
    summarise(modes.summariser, data, modes.members[:size])
    data.points_goal = modes.goal


@internal
def _polish(modes: Modes) -> float:
    """Alternately rebuild the summary and climb from the known peaks. Returns the first gain."""
    first = np.inf
    for attempt in range(5 if modes.size else 0):
        modes.summarise()
        before = modes.search.objective(modes.points[0])
        _climb_again(modes)
        gain = modes.values[0] - before if modes.size else np.inf
        first = first if attempt else gain
        if gain < 2.0 or not modes.size or not is_condensed(modes.search.data):
            break
    return first


@inline
def is_surprising(modes: Modes, value: float, count: float) -> bool:
    """Whether the fit has changed so much since the last wide search that another is needed."""
    allowed = 3.0 + 0.03 * count + 2.0 * np.sqrt(count - modes.searched_at)
    return (
        modes.search.data.likelihood.multimodal != 0
        and not abs(value - modes.typical * count) < allowed
    )


@internal
def _find_modes(modes: Modes) -> None:
    """Bring the peaks up to date with the absorbed data. There are none if no member fits it."""
    search, data = modes.search, modes.search.data
    search.goal = modes.goal
    modes.searched = not _polish(modes) < _SURPRISE or data.count >= modes.next_search
    modes.searched |= is_surprising(modes, modes.values[0], data.count)
    if not modes.searched:
        return
    growth = 2.0 if data.likelihood.multimodal and data.count < 100 else 4.0
    modes.next_search = growth * data.count
    approximate = is_condensed(data) or not modes.size
    if approximate:
        thin(data)
        _climb_again(modes)
    _search_widely(modes)
    if approximate:
        _polish(modes)
    if not modes.size and data.points.size:  # The observations that were left out rule them out.
        data.points_epoch = -1
        _search_widely(modes)
        _polish(modes)
    modes.typical, modes.searched_at = modes.values[0] / data.count, data.count


@internal
def add_start(modes: Modes, point: Vector) -> None:
    """Have the next refit climb from a point as well."""
    modes.size = min(modes.size + 1, MOST_MODES)
    copy(point, modes.points[modes.size - 1])
    for axis in range(len(point)):
        copy(modes.frames[0, axis], modes.frames[modes.size - 1, axis])


def new_modes(search: Search, summariser: Summariser, goal: int) -> Modes:
    """The peaks of the likelihood or of the posterior."""
    size, rows = len(search.best), MOST_MODES + 1
    return Modes(
        search=search,
        summariser=summariser,
        goal=goal,
        points=zeros(rows, size),
        frames=zeros(rows, size, size),
        values=zeros(rows),
        settled=zeros(rows, dtype=np.int64),
        stream=random.Stream(),
        **vectors(size, "base", "cover", "far"),
        members=zeros(MOST_MODES * (2 * size + 1) + 1, len(search.row)),
        climb=_climb,
        summarise=_summarise_around,
        find=_find_modes,
        **vectors(MOST_OPTIONS, "options", "heights"),
    )
