"""IMED (Honda and Takemura 2015), with the allocation program's gaps under a budget."""

from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.mix import Mix, follow
from bandit_pp.budgets.shortlist import suggest
from bandit_pp.budgets.simplex import in_mix, solve
from bandit_pp.budgets.thresholds import Thresholds, find_thresholds, new_thresholds
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.maxima import Maxima, new_maxima, put, rebuild
from bandit_pp.compiled.structs import Vector, vectors
from bandit_pp.learners.belief import HUGE, evidence_against
from bandit_pp.learners.learner import NO_ARM, SEVERAL, with_arm
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.indices import from_mix, solve_on_estimates, take_best
from bandit_pp.policies.state import EXPLORING, SAVING, State
from bandit_pp.policies.tournament import (
    TournamentState,
    adjust_slack,
    challenger,
    is_wasteful,
    renewer,
    tournament_fields,
    void_ceiling,
)
from bandit_pp.problem import Setting

_MANY_ARMS = 16  # With at least this many arms, ceilings cost less than scoring every arm.


class IMEDState(TournamentState):
    """Where each arm stands against the best arm, or the best mix, at the estimates.

    An arm's score is minus its IMED index, and falls as its threshold (the mean that it must reach)
    rises. A *floor* is a value a little below the threshold. The score at the floor is therefore a
    ceiling (see ``tournament.py``), for as long as the threshold stays above the floor.
    """

    thresholds: Thresholds  # Under a budget.
    best_estimate: float  # Without a budget.
    counts: Vector  # Each arm's n, or n / x, when it was last scored.
    log_counts: Vector  # Their logarithms, cached because they are slow and rarely change.

    floors: Vector
    estimates: Maxima
    changed: int  # The one arm with new data since the last choice, or NO_ARM or SEVERAL.
    raised: int  # The arm whose score in the program is above its estimate, or NO_ARM.


@internal
def _reset(state: IMEDState) -> None:
    state.changed, state.raised, state.leader = SEVERAL, NO_ARM, state.usable[0]
    state.slack, state.wasted = 0.01, np.inf


@internal
def _observe(state: IMEDState, arm: int, observation: float) -> None:
    state.changed = with_arm(state.changed, arm)
    if state.reach[arm] > 0.0:
        void_ceiling(state, arm)


@inline
def _score_at(state: IMEDState, arm: int, level: float, share: float) -> float:
    belief = state.arms[arm]
    count = belief.asked / share if share > 0.0 else float(belief.asked)
    if count != state.counts[arm]:
        state.counts[arm], state.log_counts[arm] = count, np.log(count)
    return -(0.0 if share > 0.0 else evidence_against(belief, level)) - state.log_counts[arm]


@inline
def _score(state: IMEDState, arm: int, t: float, log_t: float) -> float:
    if len(state.ledger.balance):
        level, share = state.thresholds.levels[arm], state.thresholds.shares[arm]
    else:
        level, share = state.best_estimate, 1.0 * (state.arms[arm].estimate == state.best_estimate)
    state.scores[arm] = _score_at(state, arm, level, share)
    return state.scores[arm]


@inline
def _ceiling(state: IMEDState, arm: int) -> float:
    belief, floor = state.arms[arm], state.floors[arm]
    return max(_score_at(state, arm, floor, 1.0 * (belief.estimate >= floor)), -HUGE)


_renew, _challenge = renewer(_ceiling), challenger(_score, _ceiling)


@internal
def _score_all(state: IMEDState) -> None:
    fill(state.scores, -np.inf)
    for arm in state.usable:
        _score(state, arm, 0.0, 0.0)


@inline
def _least_index(state: IMEDState) -> int:
    _score_all(state)
    return take_best(state)


@internal
def _lower_floors(state: IMEDState) -> None:
    """Set each floor below its arm's threshold, by ``slack`` times the range of the estimates."""
    adjust_slack(state, 1e-7, 0.5)
    low, high = np.inf, -np.inf
    for arm in state.usable:
        low, high = min(low, state.arms[arm].estimate), max(high, state.arms[arm].estimate)
    budgeted = len(state.ledger.balance) > 0
    for arm in state.usable:
        level = state.thresholds.levels[arm] if budgeted else state.best_estimate
        state.floors[arm] = level - state.slack * (high - low)
    _renew(state)


@inline
def _least_under_ceilings(state: IMEDState, fallen: bool) -> int:
    if fallen or is_wasteful(state):
        _lower_floors(state)
    leader_score = _score(state, state.leader, 0.0, 0.0)
    return (
        state.leader
        if leader_score > state.rivals.top
        else _challenge(state, leader_score, 0.0, 0.0)
    )


@internal
def _choose_arm(state: IMEDState) -> int:
    top = -np.inf
    for belief in state.arms:
        top = max(top, belief.estimate)
    state.best_estimate = top
    return _least_index(state)


@internal
def _choose_among_many(state: IMEDState) -> int:
    if state.changed == SEVERAL:
        for arm in state.usable:
            state.estimates.values[arm] = state.arms[arm].estimate
        rebuild(state.estimates)
    elif state.changed != NO_ARM:
        put(state.estimates, state.changed, state.arms[state.changed].estimate)
    state.changed, state.best_estimate = NO_ARM, state.estimates.top
    return _least_under_ceilings(state, state.best_estimate < state.floors[0])


@internal
def _enter(mix: Mix, arm: int, threshold: float) -> bool:
    """Raise an arm's score until it is in the mix. False if it does not get in."""
    lp = mix.simplex
    suggest(lp.shortlist, arm)
    extra = 1e-4 * (threshold - lp.scores[arm])
    for _ in range(12):  # At a degenerate vertex, it takes more than the central gap to enter.
        lp.scores[arm], extra = threshold + extra, 8.0 * extra
        solve(lp)
        if in_mix(lp, arm):
            return True
    return False


@inline
def _try_arm(state: IMEDState, wanted: int) -> int:
    """Explore an arm by playing the mix that it would enter, which keeps the balance steady."""
    mix, thresholds = state.mix, state.thresholds
    if thresholds.shares[wanted] > 0.0 or _enter(mix, wanted, thresholds.levels[wanted]):
        return from_mix(state, follow(mix, state.round))
    arm = mix.save_for(wanted, state.round)
    state.reason = EXPLORING if arm == wanted else SAVING
    return arm


@internal
def _choose_mix(state: IMEDState) -> int:
    solve_on_estimates(state)
    find_thresholds(state.mix, state.thresholds)
    return _try_arm(state, _least_index(state))


@internal
def _choose_mix_among_many(state: IMEDState) -> int:
    lp, levels, floors, fallen = state.mix.simplex, state.thresholds.levels, state.floors, 0
    if state.changed == SEVERAL:
        solve_on_estimates(state)
    else:
        for arm in (state.changed, state.raised):
            if arm != NO_ARM:
                lp.scores[arm] = state.arms[arm].estimate
        solve(lp)
    find_thresholds(state.mix, state.thresholds)
    for arm in range(len(levels)):
        fallen += levels[arm] < floors[arm]
    state.changed, state.raised = NO_ARM, _least_under_ceilings(state, fallen > 0)
    return _try_arm(state, state.raised)


@dataclass(frozen=True)
class IMED(Policy):
    r"""Pull the arm with the least index :math:`n K + \log n`.

    Here n is the arm's pulls, and K is the least divergence from its estimate to a member with the
    best estimated mean. Under a budget, K is to the mean that would bring the arm into the
    estimated best mix, and an arm of that mix with share x has the index :math:`\log(n / x)`.

    The paper proves it asymptotically optimal for Bernoulli and categorical arms without a budget.
    For other families, whose K is not the paper's, and under a budget, its regret is measured, not
    proved.

    >>> bp.policies.IMED().name
    'IMED'
    """

    needs = ("divergence",)
    handles_dependence = True

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        arms = len(setting.names)
        thresholds = new_thresholds(arms, len(setting.resources))
        return IMEDState(
            reset=_reset,
            finish_scores=_score_all,
            thresholds=thresholds,
            floors=np.full(arms, -np.inf),
            estimates=new_maxima(arms),
            renewal_cost=arms / 2,
            **tournament_fields(arms) | vectors(arms, "counts", "log_counts"),
        )

    def rules(self, setting: Setting) -> Rules:
        if len(setting.names) < _MANY_ARMS or self.model(setting).joint:
            return _choose_mix if setting.budget else _choose_arm, None
        return _choose_mix_among_many if setting.budget else _choose_among_many, _observe
