"""Draw samples from an arm's posterior predictive law, and describe them by a few statistics."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, kernel
from bandit_pp.compiled.laws import Laws, rewind_one
from bandit_pp.compiled.structs import Floats, Matrix, Vector
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters
from bandit_pp.families.samples import Sample

STATISTICS = "mean", "spread", "zeros", "skewness", "log skewness"
MEAN, SPREAD, ZEROS, SKEWNESS, LOG_SKEWNESS = range(5)


@inline
def _batch_spread(values: Vector, mean: float, batch: int) -> float:
    """The long-run standard deviation of a series, by the method of batch means."""
    squares, batches = 0.0, len(values) // batch
    for start in range(0, batches * batch, batch):
        total = 0.0
        for i in range(start, start + batch):
            total += values[i] - mean
        squares += total * total
    return np.sqrt(squares / (batches * batch))


@inline
def _log_skewness(values: Vector, counts: Vector) -> float:
    """The skewness of the logarithms of the values above 0."""
    size = one = two = three = origin = 0.0
    for i in range(len(values)):
        if values[i] > 0.0:
            count, origin = counts[i] if len(counts) else 1.0, origin or values[i]
            x = np.log(values[i] / origin)
            size, one, two, three = (
                size + count,
                one + count * x,
                two + count * x * x,
                three + count * x**3,
            )
    mean = one / size
    variance = two / size - mean * mean
    return (
        (three / size - mean * (3.0 * variance + mean * mean)) / variance**1.5
        if variance > 0.0
        else 0.0
    )


@kernel
def _describe(values: Vector, counts: Vector, batch: int, out: Vector) -> None:
    """Write the statistics. ``counts`` is empty if each value was seen once."""
    size = total = zeros = squares = cubes = 0.0
    for i in range(len(values)):
        count = counts[i] if len(counts) else 1.0
        size, total = size + count, total + count * (values[i] - values[0])
        zeros += count if values[i] == 0.0 else 0.0
    mean = values[0] + total / size
    for i in range(len(values)):
        square = (counts[i] if len(counts) else 1.0) * (values[i] - mean) ** 2
        squares, cubes = squares + square, cubes + square * (values[i] - mean)
    spread = np.sqrt(squares / size)
    out[MEAN], out[ZEROS] = mean, zeros / size
    out[SKEWNESS] = cubes / squares / spread if squares else 0.0
    out[SPREAD] = _batch_spread(values, mean, batch) if batch > 1 else spread
    if len(out) > LOG_SKEWNESS:
        out[LOG_SKEWNESS] = _log_skewness(values, counts)


@inline
def _draw_series(laws: Laws, member: int, series: Vector) -> None:
    rewind_one(laws, member)
    for i in range(len(series)):
        series[i] = laws.sample(member)


@kernel
def _describe_each(laws: Laws, members: int, series: Vector, batch: int, out: Matrix) -> None:
    for row in range(len(out)):
        _draw_series(laws, row % members, series)
        _describe(series, series[:0], batch, out[row])


@kernel
def _draw_each(laws: Laws, out: Matrix) -> None:
    for member in range(len(out)):
        _draw_series(laws, member, out[member])


def describe(sample: Sample, batch: int, count: int) -> Floats:
    """A sample's first ``count`` of the ``STATISTICS``. A batch above 1 allows for dependence."""
    out, counts = np.empty(count), np.empty(0) if sample.counts is None else sample.counts
    values, counts = (np.require(each, float, ["C", "W"]) for each in (sample.values, counts))
    _describe(values, counts, batch, out)
    return out


class Replicator:
    """Draws replicate samples from several members of a family, in rotation."""

    def __init__(self, family: Family, members: Sequence[Parameters], rng: Generator) -> None:
        self._laws, self._members = family.samplers(members), len(members)
        random.start(self._laws.stream, int(rng.integers(2**62)), 0, random.REWARDS, 0)

    def statistics(self, replicates: int, length: int, batch: int, count: int) -> Floats:
        """The statistics of ``replicates`` samples of one length, with a row for each."""
        out = np.empty((replicates, count))
        _describe_each(self._laws, self._members, np.empty(length), batch, out)
        return out

    def samples(self, length: int) -> Floats:
        """One sample from each member."""
        out = np.empty((self._members, length))
        _draw_each(self._laws, out)
        return out
