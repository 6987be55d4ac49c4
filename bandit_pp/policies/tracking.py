r"""Explore as the information program would, and only while some rival is not ruled out.

Each arm outside the estimated best mix has a rival: the likeliest parameters at which it would
join. A rival's *loss* is how far its log-likelihood lies below the maximum. While some rival's loss
is below the level, the policy pulls the arm with the most divergence from the rivals per unit of
gap. A rival's weight falls exponentially with its loss. This is the multiplicative-weights method
for the program, so the pulls approach ``bound.exploration`` times the level with no linear program
in the loop (Garg and Könemann 2007; Kirschner et al. 2021).
"""

from dataclasses import dataclass

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix, follow
from bandit_pp.budgets.simplex import gap, solve
from bandit_pp.budgets.thresholds import Thresholds, find_thresholds, new_thresholds
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector, vectors
from bandit_pp.errors import Unsupported
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.learner import widest_spread
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.indices import from_mix, solve_on_estimates, take_best
from bandit_pp.policies.state import BEST, EXPLORING, SAVING, State
from bandit_pp.problem import Setting

_GROWTH = 1.1  # The plan is made again once some arm's pulls have grown by this factor.
_LOSS_MARGIN = 3.0  # A rival is ignored if its loss exceeds the level by more than this.


class TrackingState(State):
    """The present plan, and working memory for the next."""

    wanted: int  # The arm to explore; -1 for none.
    leader: int  # Without a budget, the arm of the best estimate.
    explored: float  # The number of rounds spent exploring.
    spent: float  # The estimated regret of those rounds.
    costs: Vector  # The estimated regret of one pull of each arm.
    due: Vector  # The pulls and outcomes at which each arm calls for a new plan.
    stale: int
    thresholds: Thresholds
    combination: Vector
    divergences: Vector
    evidence: Vector  # Each arm's weighted sum of divergences to the rivals.


@internal
def _reset(state: TrackingState) -> None:
    fill(state.due, 0.0)
    state.explored, state.spent, state.stale = 0.0, 0.0, 1


@inline
def _note(state: TrackingState, arm: int) -> None:
    count = state.arms[arm].asked + state.arms[arm].pulls
    if count >= state.due[arm]:
        state.due[arm], state.stale = _GROWTH * count + 2.0, 1


@internal
def _observe(state: TrackingState, arm: int, observation: float) -> None:
    _note(state, arm)


@internal
def _find_best(state: TrackingState) -> None:
    """Set the thresholds and the shares of the best mix at the estimates."""
    if len(state.ledger.balance):
        solve_on_estimates(state)
        find_thresholds(state.mix, state.thresholds)
        solve(state.mix.simplex)
        return
    for arm in state.usable:
        state.scores[arm] = state.arms[arm].estimate
    state.leader = take_best(state)
    fill(state.thresholds.levels, state.scores[state.leader])
    fill(state.thresholds.shares, 0.0)
    state.thresholds.shares[state.leader] = 1.0


@internal
def _challenge(state: TrackingState, arm: int) -> bool:
    """Set the linear combination of means that is positive where ``arm`` would join the best mix.

    Returns False if the arm is already in the mix.
    """
    fill(state.combination, 0.0)
    state.combination[arm] = 1.0
    if len(state.ledger.balance):
        lp = state.mix.simplex
        gap(lp, arm)
        for row in range(len(lp.basis)):
            if lp.basis[row] < lp.arms:
                state.combination[lp.basis[row]] -= lp.weights[row]
    else:
        state.combination[state.leader] -= 1.0
    return state.combination[arm] != 0.0


@internal
def _plan(state: TrackingState) -> None:
    _find_best(state)
    t, rarest, doubted = float(state.round), state.usable[0], False
    level_factor, costs = state.arms[0].level_factor, state.costs
    for arm in state.usable:  # Any arm costs at least the error in the best mix's value.
        belief = state.arms[arm]
        spread = widest_spread(state.learner, belief, np.inf) or 1.0
        costs[arm] = state.thresholds.levels[arm] - belief.estimate + spread / np.sqrt(t)
        rarest = arm if belief.asked < state.arms[rarest].asked else rarest
    fill(state.evidence, 0.0)
    for arm in state.usable:
        if _challenge(state, arm) and level_factor < np.inf:
            level = level_factor * np.log(
                1.0 + state.settings[0] * t * costs[arm] / (costs[arm] + state.spent)
            )
            lost = state.learner.rival(
                state.combination, 0.0, level + _LOSS_MARGIN, state.divergences
            )
            for other in range(len(state.evidence) if lost < np.inf else 0):
                belief = state.arms[other]  # Outcomes still to come will count against it too.
                lost += (belief.asked - belief.pulls) * state.divergences[other]
            doubted |= lost < level
            for other in range(len(state.evidence) if lost < np.inf else 0):
                state.evidence[other] += np.exp(level - lost) * state.divergences[other]
    state.wanted, state.stale = -1, 0
    starved = (len(state.usable) * state.arms[rarest].asked) ** 2 < state.explored
    if level_factor == np.inf or (doubted and starved):  # So that every estimate comes right.
        state.wanted = rarest
    elif doubted:
        best = state.usable[0]
        for arm in state.usable:
            best = (
                arm
                if state.evidence[arm] * costs[best] > state.evidence[best] * costs[arm]
                else best
            )
        state.wanted = best


@internal
def _choose(state: TrackingState) -> int:
    if state.stale:
        _plan(state)
    wanted, budgeted = state.wanted, len(state.ledger.balance) > 0
    if wanted < 0 or state.thresholds.shares[wanted] > 0.0:
        state.reason = BEST
        arm = from_mix(state, follow(state.mix, state.round)) if budgeted else state.leader
    else:
        arm = state.mix.save_for(wanted, state.round) if budgeted else wanted
        state.reason = EXPLORING if arm == wanted else SAVING
        state.explored += arm == wanted
        state.spent += state.costs[arm] * (arm == wanted)
    _note(state, arm)
    return arm


@dataclass(frozen=True)
class Tracking(Policy):
    r"""Pull the arms that rule out the rivals at least cost, even arms that are plainly worse.

    It serves joint models, where optimism and Thompson sampling can be far from M (Lattimore and
    Szepesvári 2017). A rival's level is :math:`\log(1 + a t \phi / R)`, where a is ``caution``,
    :math:`t \phi` is what its arm's gap would add up to over the rounds so far, and R is what
    exploring has cost. The prior counts as data. That its regret grows as M log n is not proved. At
    a degenerate optimum it certifies one basis, which may cost more.

    >>> bp.policies.Tracking().name
    'Tracking'
    """

    caution: float = 0.125

    needs = ("rival",)
    handles_dependence = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("caution", self.caution, 0, closed=False)

    def belief(self, family: Family) -> Belief:
        if not family.joint:
            raise Unsupported(f"{family} is no joint model. For independent arms, use IMED")
        return super().belief(family)

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        arms = len(setting.names)
        return TrackingState(
            reset=_reset,
            thresholds=new_thresholds(arms, len(setting.resources)),
            **vectors(arms, "due", "costs", "combination", "divergences", "evidence"),
        )

    def rules(self, setting: Setting) -> Rules:
        return _choose, _observe
