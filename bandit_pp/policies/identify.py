r"""Sample so as to identify the best mix quickly, whatever that costs in regret.

Each vertex other than the leader has a closest *rival*: the likeliest parameters at which it beats
the leader. A rival's *loss* Z is how far its log-likelihood lies below the maximum. An arm's score
is the sum of its divergences to the rivals, each weighted by :math:`e^{-Z}`. The scores are the
gradient of a soft minimum of the losses, so following them within the budget brings the shares to
those of T* (Ménard 2019).
"""

from dataclasses import dataclass, replace

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix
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
_LOSS_MARGIN = 6.0  # A rival is ignored if its loss exceeds the least loss by more than this.
# Each arm gets at least this fraction of a rival's loss, since its estimate may be far off.
_LEAST_PART = 0.02


class IdentifyState(State):
    """The state of :class:`Identify`. Between plans, each pull lowers its arm's score."""

    comparisons: Comparisons
    due: float  # The round of the next plan.
    closest: float  # The least loss of any rival at the last plan.
    turn: int  # The index in ``usable`` of the next arm to check for too few pulls.
    divergences: Vector  # Each arm's divergence to the rival being examined.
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
    """The loss of this comparison's closest rival. If below ``limit``, set ``divergences`` too."""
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
    ceiling = 2.0 * (state.closest + _LOSS_MARGIN)
    for other in range(len(comparisons.shares)):
        if compare(comparisons, other):
            limit = min(least + _LOSS_MARGIN, ceiling)
            lost = _closest_rival(state, limit)
            if lost < limit:
                _add_rival(state, lost, least)
                least = min(least, lost)
    for arm in state.usable:
        belief = state.arms[arm]
        if least == np.inf:  # No rival is within the limit, so keep the pulls even.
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
        arm = state.mix.save_for(rare, state.round) if len(state.ledger.balance) else rare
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
