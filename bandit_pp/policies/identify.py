r"""Sample so as to tell soon which mix is best, whatever that costs in regret.

Each other vertex has a closest rival: the likeliest parameters at which it beats the leader. An
arm's score is what one pull tells against those rivals, each weighted by :math:`e^{-Z}` for the
log-likelihood Z that it has given up. The scores are the gradient of a soft minimum of the Z, so
following them within the budget brings the shares to those of T* (Ménard 2019).
"""

from dataclasses import dataclass, replace

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix, save_for
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector, vectors
from bandit_pp.learners.learner import Learner
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.state import EXPLORING, SAVING, State
from bandit_pp.problem import Setting
from bandit_pp.problem.comparisons import (
    Comparisons,
    begin_comparing,
    compare,
    follow_leader,
    new_comparisons,
    tell_mirror,
)

_GROWTH = 1.06  # The scores are computed again once the rounds have grown by this factor.
_WATCHED = 6.0  # Rivals count up to this far beyond the closest.
_LEAST_PART = 0.02  # Of a rival's loss, for each arm, whose estimate may be far off.


class IdentifyState(State):
    """The rivals' weighted divergences, and how fast pulls wear them out."""

    comparisons: Comparisons
    due: float  # The round of the next plan.
    closest: float  # The least loss at the last one.
    turn: int  # The place of the arm that is next examined for having too few pulls.
    divergences: Vector  # To one rival.
    decays: Vector  # The factor by which a pull lowers its arm's score.


@internal
def _reset(state: IdentifyState) -> None:
    begin_comparing(state.comparisons)
    state.due, state.closest, state.turn = 0.0, 0.0, 0


@internal
def _observe(state: IdentifyState, arm: int, observation: float) -> None:
    tell_mirror(state.comparisons, arm, state.arms[arm].sign * observation)


@inline
def _closest_rival(state: IdentifyState, limit: float) -> float:
    """The loss of the present comparison's rival. Below the limit, it sets the divergences."""
    comparisons = state.comparisons
    if comparisons.joint:
        return state.learner.rival(
            comparisons.combination, comparisons.tolerance, limit, state.divergences
        )
    lost = comparisons.split(3 * comparisons.size, limit)
    if lost < limit:
        lost = comparisons.split(min(12 * comparisons.size, 256), limit)
    for place in range(comparisons.size if lost < limit else 0):
        arm, part = comparisons.involved[place], comparisons.costs[place, comparisons.steps[place]]
        state.divergences[arm] = max(part, _LEAST_PART * max(lost, 1.0)) / state.arms[arm].pulls
    return lost


@internal
def _add_rival(state: IdentifyState, lost: float, least: float) -> None:
    """Add a rival's part of the scores, which are relative to the least loss so far."""
    comparisons, scores, decays = state.comparisons, state.scores, state.decays
    for arm in range(len(scores) if lost < least < np.inf else 0):
        scores[arm] *= np.exp(lost - least)
        decays[arm] *= np.exp(lost - least)
    for place in range(len(scores) if comparisons.joint else comparisons.size):
        arm = place if comparisons.joint else comparisons.involved[place]
        belief, divergence = state.arms[arm], state.divergences[arm]
        fall = divergence + 2.0 / (belief.pulls + 1.0)
        gain = divergence * np.exp(min(least - lost, 0.0))
        gain /= 1.0 + fall * (belief.asked - belief.pulls)
        scores[arm] += gain
        decays[arm] += gain * fall


@internal
def _plan(state: IdentifyState) -> None:
    comparisons, least = state.comparisons, np.inf
    follow_leader(comparisons)
    fill(state.scores, 0.0)
    fill(state.decays, 0.0)
    ceiling = 2.0 * (state.closest + _WATCHED)
    for other in range(len(comparisons.shares)):
        if compare(comparisons, other):
            limit = min(least + _WATCHED, ceiling)
            lost = _closest_rival(state, limit)
            if lost < limit:
                _add_rival(state, lost, least)
                least = min(least, lost)
    for arm in state.usable:
        belief = state.arms[arm]
        if least == np.inf:  # No rival is in sight: keep the pulls even.
            state.scores[arm], state.decays[arm] = 1.0 / (1.0 + belief.asked), 0.0
        fall = state.decays[arm] / state.scores[arm] if state.decays[arm] else 0.0
        state.decays[arm] = np.exp(-min(max(fall, 1.0 / (1.0 + belief.asked)), 1.0))
    state.closest, state.due = min(least, ceiling, 1e6), _GROWTH * state.round


@internal
def _choose(state: IdentifyState) -> int:
    if state.round >= state.due:
        _plan(state)
    count, rare = len(state.usable), state.usable[state.turn]
    if count * (state.arms[rare].asked + 0.5 * count) ** 2 < state.round:
        arm = save_for(state.mix, rare, state.round) if len(state.ledger.balance) else rare
        state.reason = EXPLORING if arm == rare else SAVING
    else:
        arm, state.turn = state.spend(), state.turn + 1 if state.turn + 1 < count else 0
    state.scores[arm] *= state.decays[arm]
    return arm


@dataclass(frozen=True)
class Identify(Policy):
    """Pull the arms that settle the best mix soonest, within the budget. Its regret is linear.

    It tracks the shares of :func:`sample_complexity` at the estimates, and pulls every arm about
    as often as the square root of the rounds. It does not stop by itself: ask ``agent.decide``,
    with the same ``tolerance``.

    >>> bp.policies.Identify(tolerance=0.01).name
    'Identify(tolerance=0.01)'
    """

    tolerance: float = 0.0

    needs = ("divergence", "rival")
    handles_dependence = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("tolerance", self.tolerance, 0)

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        return IdentifyState(reset=_reset, **vectors(len(setting.names), "divergences", "decays"))

    def connect(self, state: IdentifyState, setting: Setting) -> None:  # type: ignore[override]
        model = self.model(setting)
        mirror: Learner | None = None
        if not model.joint:
            mirror = replace(model, sign=-model.sign).learner(self.needs, self.belief)
        state.comparisons = new_comparisons(setting, state.learner, mirror, self.tolerance)

    def rules(self, setting: Setting) -> Rules:
        return _choose, _observe
