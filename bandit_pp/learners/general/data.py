"""Keep an arm's observations in the least memory that its likelihood allows."""

import numpy as np

from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.buffers import append, clear, entries, records, resize
from bandit_pp.compiled.compiler import inline, internal, viewing
from bandit_pp.compiled.structs import Matrix, Vector
from bandit_pp.learners.general.likelihood import (
    COUNTS,
    OBSERVATIONS,
    TOTALS,
    Data,
    density_at,
    linear_part,
)

_MOST_PENDING = 4096  # Applies if only totals or counts are kept.
_PRECISION = 2e-15
_RESOLUTION = 1e-4  # The relative resolution assumed for observations that are all equal.


@internal
def forget(data: Data) -> None:
    """Drop every observation."""
    for buffer in (data.values, data.table, data.points):
        clear(buffer)
    fill(data.totals, 0.0)
    data.absorbed = data.epoch = data.distinct = data.continuous = 0
    data.count, data.last, data.points_epoch = 0.0, np.nan, -1
    data.smallest, data.largest = np.inf, -np.inf


@viewing
def pending(data: Data) -> Vector:
    """The observations that the likelihood has yet to absorb."""
    return entries(data.values)[data.absorbed :]


@inline
def _slot(table: Matrix, x: float, previous: float) -> int:
    """The hash table's row for a pair of values, or the empty row where the pair belongs."""
    key = (x + 1031.0 * previous) * 0.6180339887498949
    slot = int((key - np.floor(key)) * len(table)) & (len(table) - 1) if abs(key) < 1e15 else 0
    while table[slot, 0] and (table[slot, 1] != x or table[slot, 2] != previous):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@internal
def list_counts(data: Data) -> None:
    """Copy the occupied rows of the hash table into ``data.points``."""
    resize(data.points, 3 * data.distinct)
    points, size = records(data.points, 3), 0
    for entry in records(data.table, 3):
        if entry[0]:
            points[size, 0], points[size, 1], points[size, 2] = entry[0], entry[1], entry[2]
            size += 1


@internal
def _count(data: Data, x: float, previous: float, repeats: float) -> None:
    if 4 * data.distinct >= data.table.size:  # Three quarters of its rows are in use.
        list_counts(data)
        resize(data.table, max(2 * data.table.size, 48))
        fill(entries(data.table), 0.0)
        table = records(data.table, 3)
        for point in records(data.points, 3):
            slot = _slot(table, point[1], point[2])
            table[slot, 0], table[slot, 1], table[slot, 2] = point[0], point[1], point[2]
    table = records(data.table, 3)
    entry = table[_slot(table, x, previous)]
    data.distinct += entry[0] == 0.0
    entry[0], entry[1], entry[2] = entry[0] + repeats, x, previous


@inline
def _absorb_one(data: Data, x: float, repeats: float) -> None:
    likelihood = data.likelihood
    likelihood.tally(likelihood.template, data.last, x, data.statistics)
    for k in range(len(data.totals)):
        data.totals[k] += repeats * data.statistics[k]
    if likelihood.keeps == COUNTS and (data.count or not likelihood.dependent):
        _count(data, x, data.last if likelihood.dependent else 0.0, repeats)
    data.count += repeats
    data.last = x


@internal
def absorb(data: Data) -> None:
    """Take the pending observations into the likelihood."""
    if data.absorbed == data.values.size:
        return
    for x in pending(data):
        _absorb_one(data, x, 1.0)
    if data.likelihood.keeps <= COUNTS:
        data.values.size = 0
    data.absorbed = data.values.size
    data.epoch += 1


@internal
def add(data: Data, x: float, repeats: float) -> None:
    """Store an observation as pending, or absorb it at once if it may invalidate the fit."""
    likelihood, template = data.likelihood, data.likelihood.template
    first, urgent = not data.count and not data.values.size, False
    atom = likelihood.is_atom(template, x)
    if first or not (atom or data.continuous or likelihood.dependent):
        template[len(template) - 1], urgent = x, True  # Atoms have no use for the reference.
    if not atom:
        data.continuous += max(int(repeats), 1)
        extreme = not data.smallest <= x <= data.largest
        urgent |= extreme and (likelihood.checks_extremes != 0 or data.smallest == data.largest)
        data.smallest, data.largest = min(data.smallest, x), max(data.largest, x)
    if likelihood.keeps <= COUNTS and repeats != 1.0:
        absorb(data)
        _absorb_one(data, x, repeats)
        data.epoch += 1
        return
    for _ in range(int(repeats)):
        append(data.values, x)
    if urgent or (likelihood.keeps <= COUNTS and data.values.size >= _MOST_PENDING):
        absorb(data)


@internal
def _at_extremes(data: Data, row: Vector, rounded: bool) -> float:
    """A correction to the log-likelihood: minus infinity if an extreme value is impossible.

    While only one value has been seen, a member could concentrate on it and have unbounded
    likelihood. So that value is treated as spread over a small interval, its resolution.
    """
    likelihood = data.likelihood
    low = density_at(likelihood, row, data.smallest)
    if data.smallest < data.largest or likelihood.discrete:
        return 0.0 if low + likelihood.laws.log_density(0, data.largest) > -np.inf else -np.inf
    coarse = len(likelihood.start) > 1 and (rounded or data.continuous > 1)
    resolution = (_RESOLUTION if coarse else 1e-11) * abs(data.smallest) or 1e-20
    change, sides = 0.0, 0
    for x in (data.smallest - resolution, data.smallest + resolution):
        beside = likelihood.laws.log_density(0, x)
        change, sides = (change + beside - low, sides + 1) if beside > -np.inf else (change, sides)
    return data.continuous * change / (1 + sides) if sides and low > -np.inf else -np.inf


@internal
def log_likelihood(data: Data, row: Vector, rounded: bool) -> float:
    """The log-likelihood of the absorbed observations, up to a constant.

    ``row`` must have just been filled by ``place``. The result is lowered by its own rounding
    error, so that no search mistakes noise for a peak, and is minus infinity where it cannot be
    computed. With ``rounded``, a single observation gets the same coarse resolution as tied ones.
    """
    likelihood = data.likelihood
    total = linear_part(likelihood, row, data.totals)
    size = data.count * row[likelihood.coefficients - 1]
    for k in range(len(data.totals)):
        size += abs(row[likelihood.coefficients + k] * data.totals[k]) if data.totals[k] else 0.0
    total -= _PRECISION * size if size == size else 0.0
    if not total > -np.inf:
        return -np.inf
    if likelihood.dependent and likelihood.keeps <= COUNTS:
        total += likelihood.remainder(row, np.nan, row[len(likelihood.template) - 1])
    if likelihood.keeps == TOTALS:
        pass
    elif likelihood.keeps != OBSERVATIONS and data.points_epoch == data.epoch and data.points.size:
        for point in records(data.points, 3):
            total += point[0] * likelihood.remainder(row, point[2], point[1])
    else:
        previous = np.nan
        for x in entries(data.values)[: data.absorbed]:
            total += likelihood.remainder(row, previous, x)
            previous = x
    suspect = likelihood.checks_extremes or (
        data.smallest == data.largest and not likelihood.discrete
    )
    if suspect and data.continuous and not likelihood.dependent:
        total += _at_extremes(data, row, rounded)
    return total if abs(total) < np.inf else -np.inf


@inline
def increment(data: Data, row: Vector, previous: float, x: float) -> float:
    """One pending observation's log-likelihood. ``data.statistics`` must hold its statistics."""
    likelihood = data.likelihood
    value = linear_part(likelihood, row, data.statistics)
    return value if likelihood.keeps == TOTALS else value + likelihood.remainder(row, previous, x)


@internal
def increments(data: Data, rows: Matrix, column: int, start: int) -> None:
    """Add to each member's ``column`` the log-likelihood of pending values from ``start`` on."""
    likelihood, values = data.likelihood, pending(data)
    for i in range(start, len(values)):
        previous = values[i - 1] if i else data.last
        likelihood.tally(likelihood.template, previous, values[i], data.statistics)
        for index in range(len(rows)):
            row = rows[index]
            row[column] += increment(data, row, previous, values[i])
