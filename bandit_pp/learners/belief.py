"""What has been learnt about one arm."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from bandit_pp.compiled import special
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Struct, Vector

HUGE = 1e150  # Stands for an infinite mean where policies do arithmetic.


class Belief(Struct):
    """What has been learnt about one arm. Its family fills in the methods.

    Every mean here is a mean of ``sign * observation``, so that higher is always better. Only
    ``learn`` receives the observation without the sign.
    """

    sign: float  # -1 where lower is better, and otherwise 1.
    pulls: int  # Observations so far.
    asked: int  # Pulls so far, including those whose outcome is still to come.
    asked_at: int  # The round of the last pull.
    total: float
    mean: float  # The sample mean.
    squares: float  # The sum of squared deviations from the sample mean.
    estimate: float  # The family's estimate of the arm's mean.
    fallback_spread: float  # A spread borrowed from other arms while all observations are equal.
    first_pulls: int  # How many observations the methods below need.
    level_factor: float  # Multiplies a confidence level, to allow for an estimated spread.
    failure: int  # Why a method raised an error, as a key of ``learner.FAILURES``.
    shape: float  # A constant of the family, such as a known sigma.
    table: Vector  # More constants.
    prior: Vector  # The parameters of a conjugate prior.
    memory: Vector  # The family's own running state. Zero at the start of a run.
    exact: int  # 1 if ``evidence`` must not reuse results computed from fewer observations.
    # 1 if the test martingale is valid only under a policy that ignores the scale of this arm's
    # rewards. The stopping rule then keeps it apart from the other arms' martingales.
    needs_own_martingale: int
    # The number of parameters that ``evidence`` integrates out, if it uses a marginal likelihood.
    free: int

    reset: Callable[[], None]
    learn: Callable[[float], None]
    refresh: Callable[[], None]  # Set where ``learn`` leaves the estimate to be computed later.
    # The largest mean whose profile log-likelihood is within the given level of the maximum.
    upper: Callable[[float], float]
    divergence: Callable[[float], float]  # The drop in log-likelihood needed to reach this mean.
    draw: Callable[[Stream], float]  # A mean from the posterior.
    quantile: Callable[[float], float]  # The posterior quantile of the mean.

    # For a posterior whose upper tail is concave as ``policies/rare_draws.py`` needs. Returns its
    # centre (NaN if the data does not allow that) and the log of its normalising constant.
    tail: Callable[[], tuple[float, float]]
    log_posterior: Callable[[float], float]  # The mean's log-density, before normalising.

    # The evidence against the hypothesis that the mean is at least the given value. If that
    # hypothesis holds, the result is at most the log of a test martingale.
    evidence: Callable[[float], float]


def make_belief(
    kind: Any, needs: Collection[str], methods: Mapping[str, Any], **fields: Any
) -> Any:
    """Build a belief, compiling only the methods that the policy needs."""
    if "quantile" in needs:
        special.bind()
    needs = [*needs, *("tail", "log_posterior") * ("draw" in needs)]
    defaults = {"first_pulls": 1, "sign": 1.0}
    return kind(**defaults | fields | {name: methods[name] for name in needs if name in methods})


def unread_belief(sign: float) -> Belief:
    """A placeholder for a policy that reads no beliefs, and so needs no first pulls."""
    return make_belief(Belief, (), {}, first_pulls=0, sign=sign)


@inline
def forget(belief: Belief) -> None:
    """Return a belief to its state before any observation."""
    belief.pulls = belief.asked = belief.asked_at = 0
    belief.total = belief.mean = belief.squares = belief.estimate = belief.fallback_spread = 0.0
    belief.level_factor, belief.failure = 1.0, 0
    fill(belief.memory, 0.0)
    belief.reset()


@inline
def update(belief: Belief, observation: float) -> None:
    """Add an observation to a belief."""
    gain = belief.sign * observation
    before = belief.mean if belief.pulls else gain
    belief.pulls += 1
    belief.total += gain
    belief.mean = belief.estimate = belief.total / belief.pulls
    belief.squares += (gain - before) * (gain - belief.mean)
    belief.learn(observation)


@inline
def add_repeats(belief: Belief, observation: float, count: int) -> None:
    """Add many equal observations. The belief must have data already, and no ``learn``."""
    gain, before = belief.sign * observation, belief.mean
    belief.pulls += count
    belief.total += count * gain
    belief.mean = belief.estimate = belief.total / belief.pulls
    belief.squares += count * (gain - before) * (gain - belief.mean)


@inline
def chance_below(belief: Belief, chance: float) -> float:
    """Convert a quantile's probability from the signed mean to the mean reward itself."""
    return chance if belief.sign > 0.0 else 1.0 - chance


@inline
def is_constant(belief: Belief) -> bool:
    """Whether all observations are equal, up to rounding."""
    return belief.squares <= (1e-15 * belief.total) ** 2


@inline
def optimistic_mean(belief: Belief, level: float) -> float:
    """The upper confidence bound that policies use, at ``level * belief.level_factor``.

    An infinite bound becomes a huge one that is highest for the arm with the fewest pulls.
    """
    bound = belief.upper(level * belief.level_factor) if belief.level_factor < np.inf else np.inf
    return bound if bound < HUGE else HUGE * (1.0 + 1.0 / (1.0 + belief.asked))


@inline
def evidence_against(belief: Belief, mean: float) -> float:
    """The inverse of :func:`optimistic_mean`."""
    return belief.divergence(mean) / belief.level_factor if belief.level_factor < np.inf else 0.0
