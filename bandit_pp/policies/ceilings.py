"""A shortcut for scores that only grow with time between pulls, such as upper confidence bounds.

The score that an arm would have some rounds ahead is then a *ceiling*: a bound on its score until
that round, or until its next observation. An arm whose ceiling is too low to win is not scored (see
``tournament.py``). The choices are exactly those of scoring every arm in every round. At a
degenerate vertex the mix is the same, but its pulls may come in another order.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp.budgets.mix import follow
from bandit_pp.budgets.simplex import improve, is_basic, solve
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Ints, Vector, vectors, zeros
from bandit_pp.policies.indices import Choose, Score, from_mix
from bandit_pp.policies.tournament import (
    Ceiling,
    TournamentState,
    adjust_slack,
    challenger,
    is_wasteful,
    renewer,
    tournament_fields,
    void_ceiling,
)
from bandit_pp.problem import Setting


class CeilingState(TournamentState):
    """Ceilings that are the arms' scores ``slack`` rounds ahead."""

    expiry: int  # The last round in which the ceilings hold.
    log_expiry: float

    # Under a budget the program holds the ceilings as its scores, in place of ``rivals``.
    ceilings: Vector  # Infinity marks a ceiling that must be computed again.
    exact_at: Vector  # The round of the arm's exact score; -1 while the program has its ceiling.
    listed: Ints  # The first ``count`` entries are the arms with no valid ceiling in the program.
    count: int


def ceiling_fields(arms: int, renewal_cost: float) -> dict[str, Any]:
    """The initial values of the fields of a ``CeilingState``."""
    own = {
        "listed": zeros(arms, dtype=np.int64),
        "renewal_cost": renewal_cost,
        "reset": reset_ceilings,
    }
    return tournament_fields(arms) | vectors(arms, "ceilings", "exact_at") | own


@internal
def reset_ceilings(state: CeilingState) -> None:
    """Start a run."""
    state.expiry = state.leader = state.count = 0
    state.slack, state.wasted = np.sqrt(len(state.arms)), 0.0
    fill(state.exact_at, -1.0)


@inline
def mark_stale(state: CeilingState, arm: int, exact_at: float) -> None:
    """Note that the program no longer has a valid ceiling for an arm."""
    if state.exact_at[arm] < 0.0:
        state.listed[state.count], state.count = arm, state.count + 1
    state.exact_at[arm] = exact_at


@internal
def void_on_new_data(state: CeilingState, arm: int, observation: float) -> None:
    """Invalidate the ceiling of an arm that has new data. It serves as a policy's ``observe``."""
    if len(state.ledger.balance):
        state.ceilings[arm] = np.inf
        mark_stale(state, arm, 0.0)
    elif state.expiry:
        void_ceiling(state, arm)


@inline
def void_every_ceiling(state: CeilingState) -> None:
    """Under a budget, list every arm for a new ceiling."""
    for arm in state.usable:
        state.ceilings[arm] = np.inf
        mark_stale(state, arm, 0.0)


@inline
def expired(state: CeilingState) -> bool:
    """Whether the ceilings must be renewed now. If so, it sets when the next ones expire."""
    if state.round <= state.expiry and not is_wasteful(state):
        return False
    adjust_slack(state, 1.0, float(state.round))
    state.expiry = state.round + int(state.slack)
    state.log_expiry = np.log(state.expiry)
    return True


@functools.cache
def _ahead(score: Score) -> Ceiling:
    @inline
    def ceiling(state: CeilingState, arm: int) -> float:
        return score(state, arm, float(state.expiry), state.log_expiry)

    return ceiling


@functools.cache
def _arm_chooser(score: Score) -> Choose:
    renew, challenge = renewer(_ahead(score)), challenger(score, _ahead(score))

    @internal
    def choose_arm(state: CeilingState) -> int:
        if expired(state):
            renew(state)
        t, leader = float(state.round), state.leader
        if state.arms[leader].estimate > state.rivals.top:  # No upper bound is below the estimate.
            return leader
        log_t = np.log(t)
        leader_score = score(state, leader, t, log_t)
        return (
            leader if leader_score > state.rivals.top else challenge(state, leader_score, t, log_t)
        )

    return choose_arm


@functools.cache
def _restorer(ceiling: Ceiling) -> Callable[[CeilingState], None]:
    @inline
    def restore(state: CeilingState) -> None:
        """Give the program a valid ceiling for each arm outside its basis."""
        lp, kept = state.mix.simplex, 0
        if expired(state):
            void_every_ceiling(state)
        for arm in state.listed[: state.count]:
            if is_basic(lp, arm):
                state.listed[kept], kept = arm, kept + 1
                continue
            if state.ceilings[arm] == np.inf:
                state.ceilings[arm] = ceiling(state, arm)
            lp.scores[arm], state.exact_at[arm] = state.ceilings[arm], -1.0
        state.count = kept

    return restore


@functools.cache
def _mix_chooser(score: Score) -> Choose:
    restore = _restorer(_ahead(score))

    @internal
    def choose_mix(state: CeilingState) -> int:
        restore(state)
        lp, t = state.mix.simplex, float(state.round)
        # The first solve is likely to bring in a ceiling, so a guess at its result is enough.
        log_t, solves, guesses = np.log(t), 0, int(lp.shortlist.joined > 0)
        while True:  # A basis of exact scores that beats the ceilings is optimal.
            settled = solves > guesses
            for arm in lp.basis:
                if arm < lp.arms and state.exact_at[arm] != t:
                    lp.scores[arm], settled = score(state, arm, t, log_t), False
                    mark_stale(state, arm, t)
            if settled:
                break
            if solves < guesses:
                improve(lp)
            else:
                solve(lp)
            solves += 1
        state.wasted += max(solves - 2, 0) * (2.0 + lp.arms / 500)
        return from_mix(state, follow(state.mix, state.round))

    return choose_mix


def under_ceilings(score: Score, setting: Setting) -> Choose:
    """Build a ``choose`` that scores only the arms which their ceilings do not rule out."""
    return _mix_chooser(score) if setting.budget else _arm_chooser(score)
