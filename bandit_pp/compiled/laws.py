"""Members of a family in compiled form, which give observations and log-densities."""

from collections.abc import Callable

from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Matrix, Struct, Vector


class Laws(Struct):
    """Members of one family. Both methods take a member's index and advance its history."""

    rows: Matrix  # Each member's constants.
    histories: Matrix  # What each remembers of past observations; zero before the first.
    stream: Stream
    error: float  # The prediction error of the last sample.

    sample: Callable[[int], float]
    log_density: Callable[[int, float], float]


@inline
def rewind_one(laws: Laws, member: int) -> None:
    """Take a member back to before its first observation."""
    if member < len(laws.histories):
        fill(laws.histories[member], 0.0)


@inline
def rewind(laws: Laws) -> None:
    """Take every member back to before its first observation."""
    for member in range(len(laws.histories)):
        rewind_one(laws, member)


@kernel
def sample_into(laws: Laws, member: int, out: Vector, errors: Vector) -> None:
    """Draw a member's next observations, and as many prediction errors as there is room for."""
    for i in range(len(out)):
        out[i] = laws.sample(member)
        if i < len(errors):
            errors[i] = laws.error


@kernel
def log_densities_into(laws: Laws, member: int, series: Vector, out: Vector) -> None:
    """Compute the log-density of each observation, given those before it."""
    for i in range(len(series)):
        out[i] = laws.log_density(member, series[i])
