r"""Thompson sampling on many arms, without drawing for those that cannot win.

Each arm has a *cutoff*, set a little below the draw that it needed to win in recent rounds. An arm
whose posterior draw often exceeds its cutoff is *active*, and draws in every round. For the other
arms, only the rare draws above the cutoff are generated. If the winner turns out to be below a
cutoff, the remaining arms draw too, conditional on being below their cutoffs. The choices have
exactly the distribution of drawing for every arm.

Rare draws come from rejection sampling. For a conjugate posterior with centre c, the log-density of
:math:`y = \log(\mu - c)` is concave in the upper tail. So a chord just below the cutoff, extended
beyond it, gives an exponential envelope in y. In each round, an arm makes a proposal with
probability equal to its envelope's mass. The arms that propose are the points of one Poisson
process, and a tree of partial sums finds each in logarithmic time.
"""

from typing import Any

import numpy as np

from bandit_pp.budgets.mix import follow
from bandit_pp.budgets.simplex import solve
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import capped_sum, highest
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Ints, Matrix, Vector, vectors, zeros
from bandit_pp.compiled.sums import leaf_at, leaves, new_tree, rebuild_sums, set_leaf
from bandit_pp.policies.indices import from_mix, take_best
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting

_MOST_MASS = 0.2  # Above this envelope mass, an ordinary draw costs less than the proposals.
_CHORD = 0.02  # The length in y of the chord that gives the envelope's slope.
_MOST_MISSES = 4  # The cutoffs are reset after this many rounds in which all arms had to draw.
_LONGEST_MEMORY = 256  # The most past rounds from which the cutoffs are set.


class RareDrawState(State):
    """Each arm's cutoff, and the envelope of its posterior above the cutoff."""

    cutoffs: Vector
    centres: Vector
    heights: Vector  # The unnormalised log-density of the mean at the cutoff.
    slopes: Vector  # The rate at which the envelope falls in y.
    rates: Vector  # A tree of sums. An arm proposes with a chance of 1 - exp(-rate).
    active: Ints  # The first ``active_count`` entries are the arms that draw in every round.
    places: Ints  # Each arm's index in ``active``, or -1.
    active_count: int
    drawn: Ints  # The first ``draws`` entries are the arms that have drawn in this round.
    drawn_at: Ints  # The last round in which each arm drew.
    draws: int
    recent: Matrix  # A ring buffer of winning draws; under a budget, of prices and values.
    work: Vector  # Scratch space, as long as the ring buffer.
    choices: int  # The number of choices so far.
    misses: int
    due: int  # The choice at which the cutoffs are set again.
    has_cutoffs: int


def rare_draw_state(setting: Setting) -> RareDrawState:
    """A fresh state."""
    arms = len(setting.names)
    memory = min(16 + arms // 4, _LONGEST_MEMORY)
    lists: dict[str, Any] = {
        name: zeros(arms, dtype=np.int64) for name in ("active", "places", "drawn", "drawn_at")
    }
    return RareDrawState(
        reset=_reset,
        finish_scores=_draw_the_rest,
        rates=new_tree(arms),
        recent=zeros(len(setting.resources) + 1, memory),
        work=zeros(memory),
        **lists | vectors(arms, "cutoffs", "centres", "heights", "slopes"),
    )


@internal
def _reset(state: RareDrawState) -> None:
    state.choices = state.misses = state.has_cutoffs = state.active_count = state.draws = 0
    state.due = 8
    for arm in range(len(state.arms)):
        state.places[arm] = state.drawn_at[arm] = -1


@internal
def _fit_envelope(state: RareDrawState, arm: int) -> float:
    """Fit an arm's envelope, or make the arm active. Returns its rate of proposals."""
    belief, cutoff, mass = state.arms[arm], state.cutoffs[arm], np.inf
    centre, log_normaliser = belief.tail()
    if cutoff > centre:
        height, distance = belief.log_posterior(cutoff), cutoff - centre
        before = belief.log_posterior(centre + distance * np.exp(-_CHORD))
        slope = (before - height) / _CHORD - 1.0
        state.centres[arm], state.heights[arm], state.slopes[arm] = centre, height, slope
        if slope > 0.0:
            mass = np.exp(height - log_normaliser) * distance / slope
    place = state.places[arm]
    if mass < _MOST_MASS:
        if place >= 0:
            state.active_count -= 1
            moved = state.active[place] = state.active[state.active_count]
            state.places[moved], state.places[arm] = place, -1
        return -np.log1p(-mass)
    if place < 0:
        state.active[state.active_count], state.places[arm] = arm, state.active_count
        state.active_count += 1
    return 0.0


@internal
def observe(state: RareDrawState, arm: int, observation: float) -> None:
    """Refit the arm's envelope. An active arm with many pulls is refitted only now and then."""
    if state.has_cutoffs and state.reach[arm] > 0.0:
        pulls = state.arms[arm].pulls
        if state.places[arm] < 0 or pulls < 64 or pulls % 8 == 0:
            set_leaf(state.rates, arm, _fit_envelope(state, arm))


@inline
def _cutoff(state: RareDrawState, arm: int) -> float:
    """The lowest draw with which an arm would have won a recent round, less a margin."""
    recent, lacks = state.recent, state.work[: state.choices]
    values = recent[-1]
    for past in range(len(lacks)):
        lacks[past] = -values[past]
    for resource in range(len(recent) - 1):
        prices, cost = recent[resource], state.mix.simplex.columns[arm, resource]
        for past in range(len(lacks)):
            lacks[past] -= prices[past] * cost
    least, usual = -highest(lacks), -capped_sum(lacks, np.inf) / len(lacks)
    return least - (usual - least) * 8.0 / len(lacks)


@internal
def _set_cutoffs(state: RareDrawState) -> None:
    budgeted, cutoff = len(state.ledger.balance) > 0, _cutoff(state, 0)
    for arm in state.usable:
        state.cutoffs[arm] = _cutoff(state, arm) if budgeted else cutoff
        leaves(state.rates)[arm] = _fit_envelope(state, arm)
        if budgeted:
            state.mix.simplex.scores[arm] = state.cutoffs[arm]
    rebuild_sums(state.rates)
    state.misses, state.has_cutoffs = 0, 1
    state.due = state.choices + min(state.choices, 4 * len(state.work)) + state.choices // 16


@inline
def _record(state: RareDrawState, arm: int, mean: float) -> None:
    state.scores[arm], state.drawn_at[arm] = mean, state.round
    state.drawn[state.draws], state.draws = arm, state.draws + 1


@inline
def _draw_above_cutoffs(state: RareDrawState) -> None:
    """Draw for the active arms, and for the others that are above their cutoffs."""
    stream, state.draws, last = state.stream, 0, -1
    for arm in state.active[: state.active_count]:
        _record(state, arm, state.arms[arm].draw(stream))
    point = random.exponential(stream)
    while point < state.rates[1]:
        arm = leaf_at(state.rates, point)
        if arm != last and leaves(state.rates)[arm] > 0.0:
            fall, centre = random.exponential(stream), state.centres[arm]
            step = fall / state.slopes[arm]
            mean = centre + (state.cutoffs[arm] - centre) * np.exp(step)
            log_ratio = state.arms[arm].log_posterior(mean) - state.heights[arm] + step + fall
            if log_ratio > -random.exponential(stream):
                _record(state, arm, mean)
        last, point = arm, point + random.exponential(stream)


@internal
def _draw_the_rest(state: RareDrawState) -> None:
    """Draw for the arms that have not drawn. They are known to be below their cutoffs, if any."""
    state.misses += state.has_cutoffs
    for arm in state.usable:
        while state.drawn_at[arm] != state.round:
            mean = state.arms[arm].draw(state.stream)
            if not (state.has_cutoffs and mean > state.cutoffs[arm]):
                _record(state, arm, mean)


@inline
def _begin(state: RareDrawState) -> int:
    """Make the round's first draws. Returns the round's index in the ring buffer."""
    if state.choices >= state.due or state.misses >= _MOST_MISSES:
        _set_cutoffs(state)
    if state.has_cutoffs:
        _draw_above_cutoffs(state)
    else:
        state.draws = 0
        _draw_the_rest(state)
    state.choices += 1
    return (state.choices - 1) % state.recent.shape[1]


@internal
def choose_arm(state: RareDrawState) -> int:
    """The arm with the highest draw."""
    place, best, top, tied = _begin(state), -1, -np.inf, False
    for arm in state.drawn[: state.draws]:
        mean = state.scores[arm]
        best, top, tied = arm if mean > top else best, max(mean, top), tied or mean == top
    if tied or not (state.has_cutoffs and top > state.cutoffs[0]):
        _draw_the_rest(state)
        best = take_best(state)
    state.recent[0, place] = state.scores[best]
    return best


@internal
def choose_mix(state: RareDrawState) -> int:
    """The next arm of the best mix. An arm that has not drawn is scored at its cutoff."""
    lp = state.mix.simplex
    for arm in state.drawn[: state.draws]:
        lp.scores[arm] = state.cutoffs[arm]
    place, missed = _begin(state), True
    while missed:
        for arm in state.drawn[: state.draws]:
            lp.scores[arm] = state.scores[arm]
        state.recent[-1, place], missed = solve(lp), False
        for arm in lp.basis:
            missed |= arm < lp.arms and state.drawn_at[arm] != state.round
        if missed:
            _draw_the_rest(state)
    for resource in range(len(state.ledger.balance)):
        state.recent[resource, place] = lp.prices[resource]
    return from_mix(state, follow(state.mix, state.round))
