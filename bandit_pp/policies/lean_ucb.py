"""The recommended policy: KL-UCB at a level that follows what is at stake.

An arm's *bonus* is its upper bound less its estimate. It changes slowly, so it is kept until the
arm's pulls, its estimate or the planned rounds have moved by a set fraction. Most rounds then cost
one addition and one comparison.
"""

from dataclasses import dataclass

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix, checked_score, follow, spend
from bandit_pp.budgets.simplex import solve
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import capped_sum
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector, vectors
from bandit_pp.learners.belief import HUGE, optimistic_mean
from bandit_pp.learners.learner import SEVERAL, widest_spread
from bandit_pp.policies.base import Rules
from bandit_pp.policies.horizon import TakesHorizon
from bandit_pp.policies.indices import Score, from_mix
from bandit_pp.policies.state import State
from bandit_pp.policies.tournament import TournamentState, challenger, renewer, tournament_fields
from bandit_pp.problem import Setting

# These were tuned on the seeds below 1,000 of analyses/default_policy.
_STAKES, _BUDGETED_CROWDING, _MARGIN, _AHEAD = 8.0, 1.25, 0.25, 3.0
_GROWTH = 1.04  # A bonus is kept until the pulls or the planned rounds grow by this factor,
_DRIFT = 0.25  # or the estimate moves by this fraction of the bonus.
_WIDEST = 3.0  # A much-pulled arm's bonus is at most this many times that of a normal arm.
# With many outcomes pending, each bonus is scaled by a uniform draw from 0 to _MAX_JITTER. A higher
# limit spreads a batch over more arms, but costs regret. With _MANY_PENDING outcomes pending, the
# random factor has half of its full variance.
_MAX_JITTER, _MANY_PENDING = 1.25, 30.0


class LeanState(TournamentState):
    """Each arm's bonus, and what it was computed from."""

    stakes: Vector  # The level's constant, over the arm's largest share.
    bonuses: Vector
    anchors: Vector  # The estimate when the bonus was computed.
    roots: Vector  # The square root of the pulls at that time.
    due: Vector  # The count of pulls plus outcomes at which the bonus expires.
    expiry: float  # The round at which every bonus expires.
    bounds: Vector  # Each estimate plus its bonus.
    changed: int  # The one arm with a pull or an outcome since the last choice, or SEVERAL.
    told: int  # Outcomes so far.


@internal
def _reset(state: LeanState) -> None:
    state.expiry, state.changed, state.told, state.leader = 0.0, SEVERAL, 0, 0


@internal
def _observe(state: LeanState, arm: int, observation: float) -> None:
    state.told += 1
    if arm != state.changed:
        state.changed = SEVERAL


@internal
def _fresh_bonus(state: LeanState, arm: int, t: float) -> float:
    belief, foresight, horizon = state.arms[arm], state.settings[0], state.settings[1]
    known = max(horizon, t)
    planned = (known if horizon else _AHEAD * t) + foresight
    root = np.sqrt(belief.asked)
    crowd = (capped_sum(state.roots, root) - min(state.roots[arm], root)) / root + 1.0
    stake = state.stakes[arm] / (belief.asked * crowd ** state.settings[2])
    level = np.log(1.0 + stake * planned)
    level += _MARGIN * np.log(1.0 + level * level)
    bonus = optimistic_mean(belief, level) - belief.estimate
    if stake * known < 1.0 and belief.pulls:
        factor = _WIDEST * np.sqrt(2.0 * level / belief.pulls)
        bonus = min(
            bonus, factor * (widest_spread(state.learner, belief, bonus / factor) or np.inf)
        )
    return bonus * (1.0 - 1e-9)  # Breaks ties between finite candidates.


@inline
def _is_current(state: LeanState, arm: int, t: float) -> bool:
    belief = state.arms[arm]
    steady = abs(belief.estimate - state.anchors[arm]) <= _DRIFT * state.bonuses[arm]
    return steady & (belief.asked + belief.pulls < state.due[arm]) & (t < state.expiry)


@inline
def _score(state: LeanState, arm: int, t: float, log_t: float) -> float:
    bonus = state.bonuses[arm] if _is_current(state, arm, t) else _fresh_bonus(state, arm, t)
    return state.arms[arm].estimate + bonus


@inline
def _update(state: LeanState, arm: int) -> float:
    """Bring an arm's bound up to date, and return it."""
    belief, t = state.arms[arm], float(state.round)
    if not _is_current(state, arm, t):
        bonus = state.bonuses[arm] = _fresh_bonus(state, arm, t)
        state.anchors[arm], state.roots[arm] = belief.estimate, np.sqrt(belief.asked)
        state.due[arm] = (belief.asked + belief.pulls) * (_GROWTH if bonus < HUGE / 2 else 1.0)
    bound = state.bounds[arm] = belief.estimate + state.bonuses[arm]
    return bound


@internal
def _update_all(state: LeanState) -> None:
    for arm in state.usable:
        state.roots[arm] = np.sqrt(state.arms[arm].asked)
    for arm in state.usable:
        _update(state, arm)
    if state.round >= state.expiry:
        state.expiry = _GROWTH * max(state.round, state.settings[1])


@internal
def _observe_jointly(state: LeanState, arm: int, observation: float) -> None:
    """Where arms share parameters, an arm's new data changes every bonus."""
    state.changed, state.told = SEVERAL, state.told + 1
    if not _is_current(state, arm, 0.0):
        state.expiry = 0.0


@inline
def _stored(state: LeanState, arm: int, t: float, log_t: float) -> float:
    return state.bounds[arm]


@inline
def _as_ceiling(state: LeanState, arm: int) -> float:
    return state.bounds[arm]


_renew, _challenge = renewer(_as_ceiling), challenger(_stored, _as_ceiling)


@internal
def _choose_with_pending(state: LeanState) -> int:
    """While outcomes are pending, vary each bonus at random, to spread a batch over the arms."""
    _update_all(state)
    late = state.round - state.told
    strength = np.sqrt(late / (late + _MANY_PENDING))
    for arm in state.usable:
        belief, bonus = state.arms[arm], state.bonuses[arm]
        factor = 1.0 + strength * (_MAX_JITTER * random.uniform(state.stream) - 1.0)
        factor = factor if bonus < HUGE / 2 else 1.0
        state.scores[arm] = belief.estimate + factor * bonus * np.sqrt(belief.pulls / belief.asked)
    state.changed = SEVERAL
    return state.spend()


@internal
def _choose_arm(state: LeanState) -> int:
    if state.told < state.round:
        return _choose_with_pending(state)
    if state.changed == SEVERAL or state.round >= state.expiry:
        _update_all(state)
        _renew(state)
    elif _update(state, state.changed) > state.rivals.top:
        return state.changed
    state.changed = _challenge(state, state.bounds[state.leader], 0.0, 0.0)
    return state.changed


@internal
def _choose_mix(state: LeanState) -> int:
    if state.told < state.round:
        return _choose_with_pending(state)
    if state.changed == SEVERAL or state.round >= state.expiry:
        _update_all(state)
        choice = spend(state.mix, state.bounds, state.round)
    else:
        state.mix.simplex.scores[state.changed] = checked_score(_update(state, state.changed))
        solve(state.mix.simplex)
        choice = follow(state.mix, state.round)
    arm = state.changed = from_mix(state, choice)
    return arm


@dataclass(frozen=True)
class LeanUCB(TakesHorizon):
    r"""Score an arm by its upper confidence bound, at a level that follows what is at stake.

    The level is :math:`\ell + \frac14 \log(1 + \ell^2)`, with
    :math:`\ell = \log(1 + 8 a T / (n x c))`. Here

    - n is the arm's pulls, and a is ``caution``;
    - T is the ``horizon``, or with none three times the rounds so far, plus ``foresight``;
    - c, the arm's crowd, is :math:`\sum_i \min(1, \sqrt{n_i / n})`, which counts the arms that are
      still in the running (Lattimore 2018). Under a budget it is raised to the power 5/4;
    - x is the largest share that the budget lets the arm take. An arm with a small x gathers
      little evidence, and giving it up wrongly leaves the budget unspent.

    Once an arm has had so many pulls that :math:`8 a T < n x c`, its bonus is at most three times
    that of a normal law with the widest spread seen. So an arm whose tail cannot be ruled out, as
    after a long run of zeros, does not keep the highest score for ever.

    Under a budget the scores go through the allocation program, and leftover balance is spent.
    Pending outcomes narrow an arm's bonus as if they had arrived, and while there are any, each
    bonus is scaled at random. So a batch is spread over the arms that may still be best.

    More ``caution`` raises the mean regret and makes bad runs rarer. Past its horizon the policy
    goes on as if each round were the last.

    >>> bp.policies.LeanUCB(horizon=5000).name
    'LeanUCB(horizon=5000)'
    """

    caution: float = 1 / 16
    foresight: float = 0

    needs = ("upper",)
    handles_dependence = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("caution", self.caution, 0, closed=False)
        validation.number("foresight", self.foresight, 0)

    def constants(self, setting: Setting) -> list[float]:
        return [self.foresight, self.horizon or 0, _BUDGETED_CROWDING if setting.budget else 1.0]

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        return LeanState(
            reset=_reset,
            **tournament_fields(len(setting.names)),
            stakes=_STAKES * self.caution / setting.reach.clip(min=1e-300),
            **vectors(len(setting.names), "bonuses", "anchors", "roots", "due", "bounds"),
        )

    def rules(self, setting: Setting) -> Rules:
        observe = _observe_jointly if self.model(setting).joint else _observe
        return _choose_mix if setting.budget else _choose_arm, observe

    def compiled_score(self) -> Score:
        return _score
