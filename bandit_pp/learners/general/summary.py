"""Approximate many observations by a few weighted points, with a controlled error.

The observations are split into bins, and each bin is replaced by the two points that match its
first three moments (its Gauss rule). A bin is split in two until its log-likelihood agrees with
that of its halves at each of several plausible members, and it contains no edge of their densities.
"""

import numpy as np

from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.buffers import Buffer, append, entries, records, resize
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Struct, Vector, zeros
from bandit_pp.learners.gauss import gauss_rule
from bandit_pp.learners.general.data import list_counts
from bandit_pp.learners.general.likelihood import COUNTS, OBSERVATIONS, SUMMARY, TOTALS, Data

FEW = 32  # Up to this many values need no summary.
_THINNED = 160
_TOLERANCE = 0.004  # The error that one bin may add to a difference of log-likelihoods.

# A bin is a row of the stack: its range of positions and of values, its mean, and its rule.
_FIRST, _STOP, _LOW, _HIGH, _MEAN, _X1, _W1, _X2, _W2 = range(9)


class Summariser(Struct):
    """Working memory."""

    stack: Matrix
    edges: Matrix  # Each edge at one member, then the least and the greatest over all members.
    values: Buffer  # The table of counts, laid out for sorting.
    weights: Buffer


def new_summariser(edges: int) -> Summariser:
    """Working memory for a density with so many edges."""
    return Summariser(stack=zeros(80, 9), edges=zeros(3, edges), values=Buffer(), weights=Buffer())


@inline
def _describe(values: Vector, weights: Vector, first: int, stop: int, out: Vector) -> None:
    """Write the row of the bin that holds ``values[first:stop]``."""
    origin, weighted = values[(first + stop) >> 1], len(weights) > 0
    low = high = origin
    mass = one = two = three = 0.0
    for i in range(first, stop):
        weight, distance = weights[i] if weighted else 1.0, values[i] - origin
        low, high = values[i] if values[i] < low else low, values[i] if values[i] > high else high
        mass += weight
        one += weight * distance
        two += weight * distance * distance
        three += weight * distance * distance * distance
    lower, upper, part = gauss_rule(mass, one, two, three)
    out[_FIRST], out[_STOP], out[_LOW], out[_HIGH] = first, stop, low, high
    out[_MEAN], out[_W1], out[_W2] = origin + one / mass, mass - part, part
    out[_X1], out[_X2] = max(origin + lower, low), min(origin + upper, high)


@inline
def _partition(values: Vector, weights: Vector, first: int, stop: int, pivot: float) -> int:
    """Move the values up to the pivot to the front, and return where the others begin."""
    last = stop - 1
    while True:
        while first <= last and values[first] <= pivot:
            first += 1
        while first <= last and values[last] > pivot:
            last -= 1
        if first > last:
            return first
        values[first], values[last] = values[last], values[first]
        if len(weights):
            weights[first], weights[last] = weights[last], weights[first]


@internal
def _rule(data: Data, row: Vector, bin: Vector) -> float:
    """A bin's part of a member's log-likelihood, by the bin's Gauss rule."""
    total = bin[_W1] * data.likelihood.remainder(row, 0.0, bin[_X1])
    return total + bin[_W2] * data.likelihood.remainder(row, 0.0, bin[_X2]) if bin[_W2] else total


@internal
def _suffices(work: Summariser, data: Data, members: Matrix, top: int) -> bool:
    """Whether the bin at ``top`` of the stack agrees with its halves, which lie above it."""
    whole, edges = work.stack[top], work.edges
    for k in range(edges.shape[1]):
        if edges[1, k] <= whole[_HIGH] and edges[2, k] >= whole[_LOW]:
            return False
    if data.likelihood.multimodal and 8.0 * (whole[_W1] + whole[_W2]) > data.count:
        return False
    least, most = np.inf, -np.inf
    for index in range(len(members)):
        row = members[index]
        halves = _rule(data, row, work.stack[top + 1]) + _rule(data, row, work.stack[top + 2])
        error = _rule(data, row, whole) - halves
        if abs(error) < np.inf:
            least, most = min(least, error), max(most, error)
        if most - least > _TOLERANCE:
            return False
    return most >= least


@inline
def _emit(data: Data, weight: float, x: float) -> None:
    if weight > 0.0:
        for entry in (weight, x, 0.0):
            append(data.points, entry)


@internal
def _condense(
    work: Summariser, data: Data, values: Vector, weights: Vector, members: Matrix
) -> None:
    stack, edges, top = work.stack, work.edges, 0
    fill(edges[1], np.inf)
    fill(edges[2], -np.inf)
    for index in range(len(members)):
        row = members[index]
        data.likelihood.edges(row, edges[0])
        for k in range(edges.shape[1]):
            edges[1, k], edges[2, k] = min(edges[1, k], edges[0, k]), max(edges[2, k], edges[0, k])
    data.points.size = 0
    _describe(values, weights, 0, len(values), stack[0])
    while top >= 0:
        whole = stack[top]
        first, stop = int(whole[_FIRST]), int(whole[_STOP])
        if data.points.size > 3 * max(len(values) // 8, 1024) and not len(weights):
            data.points.size = 0  # It would save too little to be worth its memory.
            return
        if whole[_LOW] == whole[_HIGH]:
            _emit(data, whole[_W1], whole[_LOW])
        elif stop - first == 2:
            for i in range(first, stop):
                _emit(data, weights[i] if len(weights) else 1.0, values[i])
        else:
            pivot = whole[_MEAN] if whole[_LOW] <= whole[_MEAN] < whole[_HIGH] else whole[_LOW]
            middle = _partition(values, weights, first, stop, pivot)
            larger_first = 2 * middle >= first + stop  # The smaller half goes on top.
            _describe(values, weights, first, middle, stack[top + 2 - larger_first])
            _describe(values, weights, middle, stop, stack[top + 1 + larger_first])
            if not _suffices(work, data, members, top):
                for k in range(stack.shape[1]):
                    stack[top, k], stack[top + 1, k] = stack[top + 1, k], stack[top + 2, k]
                top += 1
                continue
            _emit(data, whole[_W1], whole[_X1])
            _emit(data, whole[_W2], whole[_X2])
        top -= 1


@inline
def is_condensed(data: Data) -> bool:
    """Whether the points only approximate the observations, so are accurate only locally."""
    keeps = data.likelihood.keeps
    size = data.distinct // 2 if keeps == COUNTS else data.absorbed
    return data.likelihood.smooth != 0 and keeps != TOTALS and keeps != OBSERVATIONS and size > FEW


@internal
def thin(data: Data) -> None:
    """Set the points to a subsample: rough, but equally good everywhere, for a wide search."""
    data.points_epoch, data.points.size, data.points_goal = data.epoch, 0, -1
    if data.likelihood.keeps == COUNTS:
        list_counts(data)
    elif data.likelihood.keeps == SUMMARY and data.absorbed > _THINNED:
        stride = data.absorbed / _THINNED
        for i in range(_THINNED):
            _emit(data, stride, entries(data.values)[int((i + 0.5) * stride)])


@internal
def summarise(work: Summariser, data: Data, members: Matrix) -> None:
    """Set the data's points, so that they give the likelihood around these members."""
    data.points_epoch, data.points.size = data.epoch, 0
    counted = data.likelihood.keeps == COUNTS
    if counted:
        list_counts(data)
    if not is_condensed(data):
        return
    values, weights = entries(data.values)[: data.absorbed], entries(work.weights)[:0]
    if counted:
        resize(work.values, data.distinct)
        resize(work.weights, data.distinct)
        values, weights = entries(work.values), entries(work.weights)
        for i, point in enumerate(records(data.points, 3)):
            weights[i], values[i] = point[0], point[1]
    _condense(work, data, values, weights, members)
