"""What has been learnt about all arms.

Policies and agents learn through one :class:`Learner`, which has a :class:`Belief` for each arm.
Independent arms share no data, so their beliefs do all the work. In a joint model the beliefs are
views of one shared state.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Struct, Vector
from bandit_pp.errors import ModelError
from bandit_pp.learners.belief import Belief, forget, is_constant, update

LAST_RIVAL, ROUGH, EXACT = range(3)  # How hard ``evidence`` looks for the closest rival.
NO_ARM, SEVERAL = -1, -2
NO_LIKELIHOOD, NO_MEAN, NO_POSTERIOR = 1, 2, 3
FAILURES = {
    NO_LIKELIHOOD: "No member of its family was found that can give all its observations. Check "
    "them, and that the priors allow the parameters which they need",
    NO_MEAN: "The member that fits its observations best has no mean that can be computed. "
    "Declare pm.Deterministic('mean', ...), or give priors under which the mean exists",
    NO_POSTERIOR: "Its posterior cannot be computed: it is improper, or too irregular to sample. "
    "Give proper priors that are narrower, or use a policy that needs none, such as LeanUCB",
}


class Learner(Struct):
    """The beliefs about all arms."""

    arms: list[Belief]
    stale: int  # The one arm with new data since the last refresh, or NO_ARM or SEVERAL.
    counts_ties: int  # 1 if a candidate that only ties is a rival.

    refresh: Callable[[], None]  # Brings every estimate up to date; unset if they always are.
    refit: Callable[[], None]  # Makes the next refresh exact, for a learner that may lag.
    draw: Callable[[Stream, Ints, Vector], None]  # Some arms' means, from one posterior draw.
    share: Callable[[int], None]  # Passes this arm's new observation on to the other beliefs.

    # The last two methods belong to joint models. Each takes a linear combination of the means, a
    # margin and a limit. It finds the closest rival: the likeliest parameters at which the
    # combination exceeds the margin.
    #
    # Returns the drop in log-likelihood at the rival, and writes each arm's divergence from the
    # estimate to the rival. If the drop reaches the limit, returns infinity. The log prior counts
    # as part of the log-likelihood.
    rival: Callable[[Vector, float, float, Vector], float]
    # Returns the log of the marginal likelihood over the rival's likelihood, capped near the limit.
    # It also takes an effort, and writes each arm's part of the drop in log-likelihood.
    evidence: Callable[[Vector, float, float, int, Vector], float]


@kernel
def refresh_each(learner: Learner) -> None:
    """Bring every arm's estimate up to date."""
    for belief in learner.arms:
        belief.refresh()


@inline
def with_arm(changed: int, arm: int) -> int:
    """Record that an arm has changed. ``changed`` is NO_ARM, a single arm or SEVERAL."""
    return arm if (changed == NO_ARM) | (changed == arm) else SEVERAL


@internal
def _note_stale(learner: Learner, arm: int) -> None:
    learner.stale = with_arm(learner.stale, arm)


@internal
def _refresh_stale(learner: Learner) -> None:
    if learner.stale == SEVERAL:
        refresh_each(learner)
    elif learner.stale != NO_ARM:
        learner.arms[learner.stale].refresh()
    learner.stale = NO_ARM


@internal
def _draw_each(learner: Learner, stream: Stream, arms: Ints, means: Vector) -> None:
    for arm in arms:
        means[arm] = learner.arms[arm].draw(stream)


def independent(beliefs: Sequence[Belief], needs: Any) -> Learner:
    """The learner of arms that share no parameter, for a policy with these needs."""
    lazy = any(belief.refresh for belief in beliefs) and set(needs) != {"draw"}
    return Learner(
        arms=beliefs,
        stale=SEVERAL,
        refresh=_refresh_stale if lazy else None,
        share=_note_stale if lazy else None,
        draw=_draw_each if "draw" in needs else None,
    )


@inline
def restart(learner: Learner) -> None:
    """Forget every observation."""
    for belief in learner.arms:
        forget(belief)


@internal
def widest_spread(learner: Learner, belief: Belief, enough: float) -> float:
    """The largest typical distance of any arm's rewards from this arm's sample mean.

    The search ends at the first distance that is more than ``enough``.
    """
    widest = 0.0
    for other in learner.arms:
        if other.pulls:
            distance = abs(other.mean - belief.mean) + (other.squares / other.pulls) ** 0.5
            widest = max(widest, distance)
            if widest > enough:
                break
    return widest


@inline
def learn(learner: Learner, arm: int, observation: float) -> None:
    """Add an observation of one arm."""
    belief = learner.arms[arm]
    update(belief, observation)
    learner.share(arm)
    if belief.first_pulls > 1 and is_constant(belief):  # Its estimated spread is 0.
        belief.fallback_spread = max(
            belief.fallback_spread, widest_spread(learner, belief, math.inf)
        )


@contextlib.contextmanager
def naming_failures(beliefs: Sequence[Belief], names: Sequence[Any]) -> Iterator[None]:
    """Turn the bare error of a compiled belief into one that names the arm and the remedy."""
    try:
        yield
    except ArithmeticError:
        for belief, name in zip(beliefs, names, strict=True):
            if belief.failure:
                raise ModelError(
                    f"Arm {name!r} cannot be learnt after {belief.pulls:,} observations. "
                    f"{FAILURES[belief.failure]}."
                ) from None
        raise
