"""The two faces of a family in compiled code: its laws, and a learner's belief about an arm."""

from collections.abc import Callable

from bandit_pp.kernels.compiler import inline, kernel
from bandit_pp.kernels.random import Stream
from bandit_pp.kernels.structs import Matrix, Struct, Vector


class Laws(Struct):
    """Members of one family. Both methods take a member's index and advance its history."""

    rows: Matrix  # Each member's constants.
    histories: Matrix  # What each remembers of past observations; zero before the first.
    stream: Stream
    error: float  # The prediction error of the last sample.

    sample: Callable[[int], float]
    log_density: Callable[[int, float], float]


class Belief(Struct):
    """What has been learnt about one arm. Its family fills in the methods."""

    pulls: int  # Observations so far.
    asked: int  # Pulls so far, with those whose outcome is still to come.
    asked_at: int  # The round of the last pull.
    total: float
    mean: float  # The sample mean.
    squares: float  # The sum of squared deviations from it.
    estimate: float  # The family's estimate of the arm's mean.
    stand_in: float  # While all its observations are equal, the spread that other arms suggest.
    first_pulls: int  # Observations that the methods below need.
    shape: float  # A constant of the family, such as a known sigma.
    table: Vector  # More constants.
    memory: Vector  # Zero at the start of a run.

    reset: Callable[[], None]
    learn: Callable[[float], None]
    upper: Callable[[float], float]  # The largest mean within this log-likelihood of the best.
    divergence: Callable[[float], float]  # The log-likelihood given up to reach this mean.
    draw: Callable[[Stream], float]  # A mean from the posterior.


@inline
def fill(values: Vector, value: float) -> None:
    """Set every entry."""
    for i in range(len(values)):
        values[i] = value


@inline
def position(values: Vector, x: float) -> int:
    """Where ``x`` stands among sorted values, or the nearest place."""
    low, high = 0, len(values) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (
            (low, middle) if x - values[middle] <= values[middle + 1] - x else (middle + 1, high)
        )
    return low


@inline
def forget(belief: Belief) -> None:
    """Return a belief to its state before any observation."""
    belief.pulls = belief.asked = belief.asked_at = 0
    belief.total = belief.mean = belief.squares = belief.estimate = belief.stand_in = 0.0
    fill(belief.memory, 0.0)
    belief.reset()


@inline
def update(belief: Belief, observation: float) -> None:
    """Add an observation to a belief."""
    before = belief.mean if belief.pulls else observation
    belief.pulls += 1
    belief.total += observation
    belief.mean = belief.estimate = belief.total / belief.pulls
    belief.squares += (observation - before) * (observation - belief.mean)
    belief.learn(observation)


@inline
def is_constant(belief: Belief) -> bool:
    """Whether all observations are equal, up to rounding."""
    return belief.squares <= (1e-15 * belief.total) ** 2


@inline
def rewind(laws: Laws) -> None:
    """Go back to before the first observation."""
    for member in range(len(laws.histories)):
        fill(laws.histories[member], 0.0)


@kernel
def sample_into(laws: Laws, member: int, out: Vector, errors: Vector) -> None:
    """Draw a member's next observations, and as many prediction errors as there is room for."""
    for i in range(len(out)):
        out[i] = laws.sample(member)
        if i < len(errors):
            errors[i] = laws.error


@kernel
def weigh_into(laws: Laws, member: int, series: Vector, out: Vector) -> None:
    """Compute the log-density of each observation, given those before it."""
    for i in range(len(series)):
        out[i] = laws.log_density(member, series[i])
