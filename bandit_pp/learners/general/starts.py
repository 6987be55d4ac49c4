"""Starting points for a search: near a known point, near the prior, and on the data's scale."""

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import insert_sorted
from bandit_pp.compiled.buffers import entries, records
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector
from bandit_pp.learners.general.likelihood import SUMMARY, Data

MOST_OPTIONS = 48
_OFFSETS = np.array([-12.0, -4.0, -1.3, 0.0, 1.3, 4.0, 12.0])
_OBSERVATIONS = 8


@inline
def _observation(data: Data, fraction: float) -> float:
    if data.likelihood.keeps >= SUMMARY:
        return entries(data.values)[int(fraction * data.absorbed)]
    points = records(data.points, 3)
    return points[int(fraction * len(points)), 1] if len(points) else np.nan


@internal
def list_options(data: Data, axis: int, here: float, options: Vector) -> int:
    """Write values to try for one coordinate, in order, and return how many there are.

    The coordinate may be a location or the logarithm of a scale, in the data's own units.
    """
    likelihood, size = data.likelihood, 0
    for offset in _OFFSETS:
        size = insert_sorted(options, size, here + offset)
        size = insert_sorted(options, size, likelihood.start[axis] + 0.5 * offset)
    size = insert_sorted(options, size, -here)
    size = insert_sorted(options, size, likelihood.centre)
    for scale in (likelihood.spread, abs(likelihood.centre)):
        size = insert_sorted(options, size, np.log(scale))
        size = insert_sorted(options, size, -np.log(scale))
    if likelihood.multimodal or likelihood.irregular:
        for k in range(_OBSERVATIONS + 2):
            inner = _observation(data, (k % _OBSERVATIONS + 0.5) / _OBSERVATIONS)
            x = inner if k < _OBSERVATIONS else data.largest if k % 2 else data.smallest
            size = insert_sorted(options, size, x)
            size = insert_sorted(options, size, np.log(abs(x)))
    return size


@internal
def scatter(
    data: Data, stream: random.Stream, width: float, options: Vector, point: Vector
) -> None:
    """Set coordinates to random trial values, and add noise on a scale of up to exp(width)."""
    for axis in range(len(point)):
        size = list_options(data, axis, point[axis], options)
        distance = np.exp(width * (2.0 * random.uniform(stream) - 1.0)) if width else 0.0
        keep = random.uniform(stream) < 0.3
        point[axis] = point[axis] if keep else options[random.below(stream, size)]
        point[axis] += distance * random.normal(stream)
