"""The exactly optimal policy for Bernoulli arms, from a table of every state."""

from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.ledger import covers, fund
from bandit_pp.budgets.mix import Mix
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.structs import IntMatrix, Ints, zeros
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief, unread_belief
from bandit_pp.optimum.induction import rank
from bandit_pp.optimum.table import recorded
from bandit_pp.policies.base import Rules
from bandit_pp.policies.horizon import NeedsHorizon
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting


class TableState(State):
    """The table of best arms, as in ``optimum.table.Table``, with eight states to a word."""

    best: Ints
    fewer: IntMatrix
    layers: Ints
    sums: Ints


@internal
def _successes(belief: Belief) -> int:
    """The number of good outcomes. Where lower is better, ``total`` is minus the bad ones."""
    return int(belief.total) + (belief.pulls if belief.sign < 0.0 else 0)


@internal
def _choose(state: TableState) -> int:
    sums, total, first = state.sums, 0, state.arms[0]
    for arm in range(len(state.arms) - 1, 0, -1):
        sums[2 * arm - 1] = total + _successes(state.arms[arm])
        total = sums[2 * arm - 2] = total + state.arms[arm].pulls
    left = len(state.layers) - 1 - first.pulls
    if total + first.pulls != state.round:
        raise InputError("BayesOptimal plans one pull at a time. Tell the last outcome first.")
    if total >= left:
        raise InputError("BayesOptimal has played its whole horizon. Start one with a longer one.")
    sheet = state.layers[first.pulls] + _successes(first) * state.fewer[left, len(sums)]
    place = sheet + rank(state.fewer, sums)
    bits, chosen, ties = state.best[place >> 3] >> (8 * (place & 7)), -1, 0
    for arm in range(len(state.arms)):
        if bits >> arm & 1 and covers(state.ledger, arm):
            ties += 1
            chosen = arm if ties == 1 or random.below(state.stream, ties) == 0 else chosen
    return chosen if chosen >= 0 else fund(state.ledger, state.usable[0])


@dataclass(frozen=True)
class BayesOptimal(NeedsHorizon):
    """Maximise the expected total reward over ``horizon`` rounds, under the arms' priors.

    It serves 2 to 8 Bernoulli arms with Beta priors, with no budget or a strict one. Ties between
    arms are broken uniformly at random. Its table takes a byte for every state, which limits the
    horizon to 655 rounds for two arms and 125 for three. :func:`bayes_optimal` gives its value.
    In a simulation, ``horizon`` is by default that of the simulation. An agent needs each outcome
    before the next pull, and takes earlier data only through the priors.

    >>> bp.policies.BayesOptimal(horizon=60).name
    'BayesOptimal(horizon=60)'
    """

    takes_logs = False

    def at_horizon(self, horizon: int) -> "BayesOptimal":
        if self.horizon is not None and self.horizon < horizon:
            raise Unsupported(
                f"{self.name} has no plan for {horizon:,} rounds. Give simulate the same horizon."
            )
        return super().at_horizon(horizon)

    def belief(self, family: Family) -> Belief:
        return unread_belief(family.sign)

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        believed = zip(setting.names, self.believed(setting), strict=True)
        setting = Setting(believed, setting.budget, minimize=setting.minimize)
        table = recorded(setting, self.known_horizon)
        state = TableState(best=table.best.view(np.int64), fewer=table.fewer, layers=table.layers)
        state.sums = zeros(table.fewer.shape[1] - 1, dtype=np.int64)
        vars(state)["table"] = table  # Other states share it for as long as one holds it.
        return state

    def rules(self, setting: Setting) -> Rules:
        return _choose, None
