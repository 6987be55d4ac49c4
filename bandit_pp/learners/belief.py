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

    Every mean here is of the observations times ``sign``, so that higher is always better. Only
    ``learn`` gets the observation as it was.
    """

    sign: float  # -1 where lower is better, and otherwise 1.
    pulls: int  # Observations so far.
    asked: int  # Pulls so far, with those whose outcome is still to come.
    asked_at: int  # The round of the last pull.
    total: float
    mean: float  # The sample mean.
    squares: float  # The sum of squared deviations from it.
    estimate: float  # The family's estimate of the arm's mean.
    stand_in: float  # While all its observations are equal, the spread that other arms suggest.
    first_pulls: int  # Observations that the methods below need.
    allowance: float  # The factor by which policies widen a level when a spread is estimated too.
    failure: int  # Why it raised an error, as a key of ``learner.FAILURES``.
    shape: float  # A constant of the family, such as a known sigma.
    table: Vector  # More constants.
    prior: Vector  # The parameters of a conjugate prior.
    memory: Vector  # Zero at the start of a run.
    exact: int  # 1 while ``evidence`` may reuse nothing from fewer observations.
    stands_apart: int  # 1 if its martingale is one only for a policy that is blind to its scale.
    free: int  # The parameters in its marginal likelihood, if ``evidence`` rests on one.

    reset: Callable[[], None]
    learn: Callable[[float], None]
    refresh: Callable[[], None]  # Set where ``learn`` leaves the estimate to be computed later.
    upper: Callable[[float], float]  # The largest mean within this log-likelihood of the best.
    divergence: Callable[[float], float]  # The log-likelihood given up to reach this mean.
    draw: Callable[[Stream], float]  # A mean from the posterior.
    quantile: Callable[[float], float]  # The mean that has this much of the posterior below it.

    # For a posterior whose upper tail is concave as ``policies/rare_draws.py`` needs: its centre,
    # or NaN if the data does not allow that, and the log of the density's normalising constant.
    tail: Callable[[], tuple[float, float]]
    log_posterior: Callable[[float], float]  # The mean's log-density, before normalising.

    # The log of a test martingale at the truth, or less, if the true mean is at least this one.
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
    """A belief for a policy that reads none, and so needs no first pulls."""
    return make_belief(Belief, (), {}, first_pulls=0, sign=sign)


@inline
def forget(belief: Belief) -> None:
    """Return a belief to its state before any observation."""
    belief.pulls = belief.asked = belief.asked_at = 0
    belief.total = belief.mean = belief.squares = belief.estimate = belief.stand_in = 0.0
    belief.allowance, belief.failure = 1.0, 0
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
    """Add many equal observations to a belief that has some, and has no ``learn``."""
    gain, before = belief.sign * observation, belief.mean
    belief.pulls += count
    belief.total += count * gain
    belief.mean = belief.estimate = belief.total / belief.pulls
    belief.squares += count * (gain - before) * (gain - belief.mean)


@inline
def chance_below(belief: Belief, chance: float) -> float:
    """The chance below a quantile of the mean reward itself, whose order the sign may reverse."""
    return chance if belief.sign > 0.0 else 1.0 - chance


@inline
def is_constant(belief: Belief) -> bool:
    """Whether all observations are equal, up to rounding."""
    return belief.squares <= (1e-15 * belief.total) ** 2


@inline
def optimistic_mean(belief: Belief, level: float) -> float:
    """The upper bound that policies use: that at the level times the belief's allowance.

    An infinite bound becomes a huge one that is highest for the arm with the fewest pulls.
    """
    bound = belief.upper(level * belief.allowance) if belief.allowance < np.inf else np.inf
    return bound if bound < HUGE else HUGE * (1.0 + 1.0 / (1.0 + belief.asked))


@inline
def evidence_against(belief: Belief, mean: float) -> float:
    """The inverse of :func:`optimistic_mean`."""
    return belief.divergence(mean) / belief.allowance if belief.allowance < np.inf else 0.0
