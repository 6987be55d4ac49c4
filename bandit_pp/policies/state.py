"""What a policy knows, and the two steps by which it acts and learns.

The simulator and the live agent both go through :func:`ask` and :func:`tell`.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.ledger import Ledger, charge, covers, fund, lack, payable, reopen
from bandit_pp.budgets.mix import Mix
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.learner import Learner, learn, refresh_each, restart

# Why an arm was chosen.
OPENING, BEST, MIX, SAVING, EXPLORING, FORCED = range(6)
LONG_WAIT = 1000.0  # Saving up for more rounds than this counts as a long wait.


class State(Struct):
    """The state that all policies have. A policy that needs more fields defines a subclass."""

    round: int  # Pulls so far.
    learner: Learner
    arms: list[Belief]  # The learner's beliefs, one for each arm.
    usable: Ints  # The arms that some feasible mix can play.
    reach: Vector  # The largest share that each arm can take.
    ledger: Ledger
    mix: Mix  # Set under a budget only.
    stream: Stream
    settings: Vector  # The policy's constants.
    memory: Matrix  # (slot, arm), for users' policies; zero at the start of a run.
    scores: Vector
    reason: int
    opened: int  # How many arms at the start of ``usable`` have had their first pulls.
    opening: int  # 1 until every usable arm has its first observations.

    reset: Callable[[], None]  # Returns a subclass's fields to the start of a run.
    choose: Callable[[], int]
    observe: Callable[[int, float], None]
    score: Callable[[int, float, float], float]  # An index policy's score(arm, t, log_t).
    spend: Callable[[], int]
    finish_scores: Callable[[], None]  # Fills in the scores that the last choice did not need.


@kernel
def begin(state: State, seed: int, run: int) -> None:
    """Start a run."""
    random.start(state.stream, seed, run, random.CHOICES, 0)
    restart(state.learner)
    for slot in range(len(state.memory)):
        fill(state.memory[slot], 0.0)
    reopen(state.ledger)
    if len(state.ledger.balance):
        state.mix.restart(state.stream)
    state.round, state.opened, state.opening = 0, 0, 1
    state.reset()


@internal
def _saver_for_long_wait(state: State, wanted: int, saver: int) -> int:
    """Return the arm with which to save up for ``wanted``.

    That is ``saver``, unless the wait would exceed ``LONG_WAIT`` rounds. Then it is the best-paying
    arm that saves, and each arm that saves is tried about sqrt(t) times.
    """
    ledger, far, best = state.ledger, False, saver
    for resource in range(ledger.soft, len(ledger.balance)):
        far |= lack(ledger, wanted, resource) > -LONG_WAIT * float(ledger.net[saver, resource]) > 0
    if not far or len(ledger.tour):
        return saver
    refresh_each(state.learner)
    for arm in state.usable:
        belief, saves = state.arms[arm], True
        for resource in range(ledger.soft, len(ledger.balance)):
            lacking = lack(ledger, wanted, resource) > 0
            saves &= ledger.net[arm, resource] <= -int(lacking)
        if saves and belief.asked**2 < state.round:
            return arm
        if saves and belief.pulls and belief.estimate > state.arms[best].estimate:
            best = arm
    return best


@inline
def _three_errors(belief: Belief) -> float:
    """Three standard errors of the sample mean; infinity while there are few observations."""
    return 3.0 * belief.squares**0.5 / belief.pulls if belief.pulls >= 30 else np.inf


@internal
def _while_waiting(state: State) -> int:
    """While first outcomes are late, take turns among the arms that are not plainly worse."""
    bar, best, fewest = -np.inf, -1, (0, 0)
    for arm in state.usable:
        bar = max(bar, state.arms[arm].mean - _three_errors(state.arms[arm]))
    for arm in state.usable:
        belief = state.arms[arm]
        turn = belief.asked - belief.pulls, belief.asked
        if not belief.mean + _three_errors(belief) < bar and (best < 0 or turn < fewest):
            best, fewest = arm, turn
    return best


@kernel
def open_next(state: State) -> int:
    """Pull each arm as often as its family needs, payable arms first; -1 once that is done."""
    for arm in state.usable[state.opened :]:  # The usual case needs no look at every arm.
        if state.arms[arm].asked < state.arms[arm].first_pulls:
            if payable(state.ledger, arm):
                return arm
            break
        state.opened += 1
    waiting, ready = -1, True
    for arm in state.usable:
        belief = state.arms[arm]
        ready &= belief.pulls >= belief.first_pulls
        if belief.asked < belief.first_pulls:
            if payable(state.ledger, arm):
                return arm
            if waiting < 0:
                waiting = arm
    if ready:
        state.opening = 0
        return -1
    wanted = _while_waiting(state) if waiting < 0 else waiting
    arm = fund(state.ledger, wanted)
    if arm != wanted:
        state.reason = SAVING
        return _saver_for_long_wait(state, wanted, arm)
    return arm


@inline
def commit(state: State, arm: int) -> None:
    """Spend a round on ``arm``."""
    charge(state.ledger, arm)
    belief, now = state.learner.arms[arm], state.round
    belief.asked += 1
    belief.asked_at, state.round = now, now + 1


@inline
def decide(state: State) -> int:
    """Choose the next arm, without paying for it yet."""
    arm = -1
    if state.ledger.rounds:
        state.mix.pace()
    if state.opening:
        state.reason = OPENING
        arm = open_next(state)
    if arm < 0:
        state.reason = BEST
        state.learner.refresh()
        arm = state.choose()
        if not 0 <= arm < len(state.arms):
            raise ValueError("The policy chose an arm that does not exist. Return an arm's index.")
        if state.ledger.strict and not covers(state.ledger, arm):
            raise ValueError(
                "The policy chose an arm that the strict budget cannot pay for. "
                "Return fund(state.ledger, arm), or use rule='average'."
            )
    return arm


@inline
def ask(state: State) -> int:
    """Choose the next arm and pay for it."""
    arm = decide(state)
    commit(state, arm)
    return arm


@inline
def tell(state: State, arm: int, observation: float) -> None:
    """Learn from an observation."""
    learn(state.learner, arm, observation)
    state.observe(arm, state.learner.arms[arm].sign * observation)
