"""A family's likelihood in compiled form, and one arm's observations."""

from collections.abc import Callable

from bandit_pp.compiled.arrays import copy
from bandit_pp.compiled.buffers import Buffer
from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Struct, Vector

# What is stored besides the totals of the statistics: nothing (TOTALS); a count of each value
# (COUNTS); the observations, evaluated through a summary (SUMMARY); or the observations, evaluated
# one by one (OBSERVATIONS).
TOTALS, COUNTS, SUMMARY, OBSERVATIONS = range(4)
LARGEST = 1e9  # A mean ten times this many standard errors from the estimate counts as infinite.


class Likelihood(Struct):
    """A family of laws, parametrised by unconstrained coordinates.

    A *member* of the family is stored as a row, which ``place`` fills in from the coordinates. Its
    log-likelihood is the row's coefficients times the totals of the statistics, plus the sum of
    ``remainder`` over the observations.

    Methods take the previous observation, then the current one. A process's first observation has
    NaN as its predecessor and no statistics, and serves as the reference observation.
    """

    sign: float  # -1 where lower is better, and otherwise 1.
    keeps: int  # TOTALS, COUNTS, SUMMARY or OBSERVATIONS.
    discrete: int
    dependent: int
    smooth: int  # 1 if the remainder is smooth between its edges, so that a summary can serve.
    irregular: int  # 1 if the density has a corner or an edge that moves with the parameters.
    multimodal: int  # 1 if it mixes laws or has heavy tails, so that several peaks are likely.
    checks_extremes: int  # 1 if the statistics do not show whether an observation is possible.
    start: Vector  # The coordinates of a point in the middle of the prior.
    bounded: Vector  # 1 for a coordinate that transforms a bounded parameter, so is flat far out.
    template: Vector  # A row with the known parameters, which ends with the reference observation.
    # The index of a row's first coefficient. The entry before it is the scale of the rounding
    # error.
    coefficients: int
    laws: Laws  # One member, for the density itself.
    centre: float  # The mean and the standard deviation of the observations, as hints of scale.
    spread: float

    place: Callable[[Vector, Vector], float]  # Row, coordinates. Returns their log prior density.
    tally: Callable[[Vector, float, float, Vector], None]  # Writes an observation's statistics.
    is_atom: Callable[[Vector, float], int]
    remainder: Callable[[Vector, float, float], float]  # It also advances a process's memory.
    edges: Callable[[Vector, Vector], None]  # Writes where the density may not be smooth.
    mean: Callable[[Vector], float]  # NaN if there is none.


class Data(Struct):
    """One arm's observations. Most are *absorbed* into the likelihood; the newest are *pending*."""

    likelihood: Likelihood
    values: Buffer
    absorbed: int  # How many of ``values`` are absorbed. The rest are pending, and in order.
    epoch: int  # Grows whenever more are absorbed.
    count: float  # The number absorbed, including those that ``values`` no longer holds.
    last: float  # The observation before the first pending one.
    totals: Vector
    statistics: Vector  # Those of one observation.
    table: Buffer  # A hash table with the rows (count, value, previous value).
    distinct: int
    continuous: int  # The number of observations that are not atoms, pending ones included,
    smallest: float  # and their range.
    largest: float
    points: Buffer  # Rows of (weight, value, previous value) that stand for those absorbed.
    # The ``epoch`` of the points. If they are stale or absent, ``values`` is used.
    points_epoch: int
    points_goal: int  # The goal of the search around whose peaks the points are accurate.


@inline
def signed_mean(likelihood: Likelihood, row: Vector) -> float:
    """A member's mean as the learner sees it, where higher is always better."""
    return likelihood.sign * likelihood.mean(row)


@inline
def density_at(likelihood: Likelihood, row: Vector, x: float) -> float:
    """The log-density of an independent observation."""
    member = likelihood.laws.rows[0]
    copy(row[: len(member)], member)
    return likelihood.laws.log_density(0, x)


@inline
def linear_part(likelihood: Likelihood, row: Vector, statistics: Vector) -> float:
    """The dot product of a row's coefficients and the statistics, with 0 times infinity as 0."""
    total = 0.0
    for k in range(len(statistics)):
        weight = row[likelihood.coefficients + k]
        total += weight * statistics[k] if weight != 0.0 and statistics[k] != 0.0 else 0.0
    return total
