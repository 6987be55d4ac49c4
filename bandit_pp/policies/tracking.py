r"""Explore as the information program would, and only while some rival is not ruled out.

Each arm outside the estimated best mix has a rival: the likeliest parameters at which it would
join. While one has given up less log-likelihood than the level, the policy pulls the arm that tells
most against the rivals for its gap. Rivals count for less the more they have given up. That is the
multiplicative-weights method for the program, so the pulls approach ``bound.exploration`` times the
level with no linear program in the loop (Garg and Könemann 2007; Kirschner et al. 2021).
"""

from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.mix import Mix, follow, pursue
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

_GROWTH = 1.05  # The plan is made again once some arm's pulls have grown by this factor.
_WATCHED = 3.0  # Rivals count up to this far beyond the level.


class TrackingState(State):
    """The present plan, and working memory for the next."""

    wanted: int  # The arm to explore; -1 for none.
    leader: int  # Without a budget, the arm of the best estimate.
    explored: float  # Rounds.
    due: Vector  # The pulls and outcomes at which each arm calls for a new plan.
    stale: int
    thresholds: Thresholds
    combination: Vector
    divergences: Vector
    evidence: Vector  # What a pull of each arm tells against the rivals.


@internal
def _reset(state: TrackingState) -> None:
    fill(state.due, 0.0)
    state.explored, state.stale = 0.0, 1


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
    """Set the combination of means that is positive where an arm would join. False if it is in."""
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
    t, rarest = float(state.round), state.usable[0]
    level, least = np.log(1.0 + state.settings[0] * t / (1.0 + state.explored)), np.inf
    level *= state.arms[0].allowance
    fill(state.evidence, 0.0)
    for arm in state.usable:
        rarest = arm if state.arms[arm].asked < state.arms[rarest].asked else rarest
        if _challenge(state, arm) and level < np.inf:
            lost = state.learner.rival(state.combination, level + _WATCHED, state.divergences)
            least = min(least, lost)
            for other in range(len(state.evidence) if lost < np.inf else 0):
                state.evidence[other] += np.exp(-lost) * state.divergences[other]
    state.wanted, state.stale = -1, 0
    starved = (len(state.usable) * state.arms[rarest].asked) ** 2 < state.explored
    if level == np.inf or (least < level and starved):  # So that every estimate comes right.
        state.wanted = rarest
    elif least < level:
        for arm in state.usable:  # Any arm costs at least the error in the best mix's value.
            belief = state.arms[arm]
            error = state.settings[1] * widest_spread(state.learner, belief) / np.sqrt(t) + 1e-300
            cost = state.thresholds.levels[arm] - belief.estimate + error
            state.scores[arm] = state.evidence[arm] / cost
        state.wanted = state.usable[0]
        for arm in state.usable:
            state.wanted = arm if state.scores[arm] > state.scores[state.wanted] else state.wanted


@internal
def _choose(state: TrackingState) -> int:
    if state.stale:
        _plan(state)
    wanted, budgeted = state.wanted, len(state.ledger.balance) > 0
    if wanted < 0 or state.thresholds.shares[wanted] > 0.0:
        state.reason = BEST
        arm = from_mix(state, follow(state.mix, state.round)) if budgeted else state.leader
    else:
        arm = pursue(state.mix, wanted, state.round) if budgeted else wanted
        state.reason = EXPLORING if arm == wanted else SAVING
        state.explored += arm == wanted
    _note(state, arm)
    return arm


@dataclass(frozen=True)
class Tracking(Policy):
    r"""Pull the arms that rule out the rivals at least cost, even arms that are plainly worse.

    It serves joint models, where optimism and Thompson sampling can be far from M (Lattimore and
    Szepesvári 2017). The level is :math:`\log(1 + t / e)`, after t rounds of which e explored. That
    its regret grows as M log n is measured, not proved. At a degenerate optimum it certifies one
    basis, which may cost more.

    >>> bp.policies.Tracking().name
    'Tracking'
    """

    a: float = 1.0
    b: float = 1.0

    needs = ("rival",)
    handles_dependence = True

    def belief(self, family: Family) -> Belief:
        if not family.joint:
            raise Unsupported(f"{family} is no joint model. For independent arms, use IMED")
        return super().belief(family)

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        arms = len(setting.names)
        return TrackingState(
            reset=_reset,
            thresholds=new_thresholds(arms, len(setting.resources)),
            **vectors(arms, "due", "combination", "divergences", "evidence"),
        )

    def rules(self, setting: Setting) -> Rules:
        return _choose, _observe
