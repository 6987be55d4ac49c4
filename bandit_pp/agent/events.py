"""A live agent's steps. Its history of events is its whole state: replaying them restores it."""

from bandit_pp.budgets.ledger import payable
from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.structs import Ints, Vector
from bandit_pp.learners.learner import refresh_each
from bandit_pp.policies.state import State, ask, commit, decide, tell

# The kinds of event: the agent asked for an arm (ASKED); the outcome of such a pull arrived (TOLD);
# an arm was pulled without being asked for (UNASKED); an arm was pulled outside the budget
# (OUTSIDE).
ASKED, TOLD, UNASKED, OUTSIDE = range(4)
PENDING = 4  # A pull asked for under an earlier setting, with no outcome yet. Never stored.


@kernel
def ask_once(state: State) -> int:
    """Choose an arm and pay for it."""
    return ask(state)


@kernel
def can_pay(state: State, arm: int) -> bool:
    """Whether the budget allows an arm now."""
    return payable(state.ledger, arm)


@kernel
def record(state: State, kind: int, arm: int, observation: float) -> None:
    """Take in an observation."""
    if kind == UNASKED:
        commit(state, arm)
    elif kind >= OUTSIDE:
        state.arms[arm].asked += 1
        state.round += 1
    if kind != PENDING:
        tell(state, arm, observation)


@kernel
def replay(state: State, kinds: Ints, arms: Ints, values: Vector, counts: Ints) -> int:
    """Go through recorded events. Return how often the policy would now ask for another arm."""
    differences = 0
    for event in range(len(kinds)):
        if kinds[event] == ASKED:
            differences += decide(state) != arms[event]
            commit(state, arms[event])
        else:
            for _ in range(counts[event]):
                record(state, kinds[event], arms[event], values[event])
    return differences


@kernel
def refresh_estimates(state: State) -> None:
    """Bring every arm's estimate up to date, whether or not the policy reads it."""
    refresh_each(state.learner)


@kernel
def consider(state: State) -> int:
    """Choose an arm without paying for it."""
    return decide(state)
