"""The blocks that :class:`BlockUCB` and :class:`ForcedSampling` play, laid out for inspection.

They come from the same compiled rules that the policies run, under the strict rule.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bandit_pp import validation
from bandit_pp.budgets.blocks import Schedule, new_schedule, next_in_block, plan_block
from bandit_pp.budgets.budget import Name
from bandit_pp.budgets.ledger import fund
from bandit_pp.budgets.simplex import solve
from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.structs import Vector
from bandit_pp.display import Printable
from bandit_pp.errors import InfeasibleBudget, InputError
from bandit_pp.policies import state as steps
from bandit_pp.policies.block_ucb import BlockUCB
from bandit_pp.policies.oracle import Oracle
from bandit_pp.policies.state import State
from bandit_pp.problem import Bandit, Budget, Setting

LONGEST_SHOWN = 1_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Block(Printable):
    """A sequence of pulls that never overdraws, starting from the reserve."""

    arms: tuple[Name, ...]
    """The arms, in the order of their pulls."""
    setting: Setting

    @property
    def counts(self) -> dict[Name, int]:
        """How often each arm is pulled."""
        return dict.fromkeys(self.setting.names, 0) | Counter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    def headline(self) -> str:
        return f"A block of {len(self)} pulls, with the balance after each"

    def to_frame(self) -> pd.DataFrame:
        units, order = self.setting.units, [self.setting.index(arm) for arm in self.arms]
        balance = (
            np.array(units.reserve, object) - units.net[order].astype(object).cumsum(axis=0)
        ) / units.per_one
        index = pd.MultiIndex.from_arrays(
            [range(1, len(self) + 1), self.arms], names=["round", "arm"]
        )
        return pd.DataFrame(balance.astype(float), index, self.setting.resources)


@kernel
def _pull(state: State, arm: int) -> int:
    steps.commit(state, arm)
    state.arms[arm].pulls += 1
    return arm


@kernel
def _next_of_mix(block: Schedule, means: Vector, first: bool) -> int:
    if first:
        for arm in block.mix.usable:
            block.mix.simplex.scores[arm] = means[arm]
        solve(block.mix.simplex)
        plan_block(block)
    return next_in_block(block)[0] if block.left else -1


def _strict(problem: Bandit | Setting) -> Setting:
    setting = problem.setting if isinstance(problem, Bandit) else problem
    if getattr(setting, "budget", None) is None:
        raise InputError(
            f"{problem!r} has no budget, so it has no blocks. Give a problem with one."
        )
    if setting.rounds:
        raise InputError("A total has no fixed blocks. Give the budget per_round instead.")
    budget = Budget(**setting.describe()["budget"] | {"rule": "strict"})
    return Setting(zip(setting.names, setting.families, strict=True), budget)


def _play(setting: Setting, state: State, next_arm: Callable[[list[int]], int]) -> Block:
    steps.begin(state, 0, 0)
    pulls: list[int] = []
    while (arm := next_arm(pulls)) >= 0:
        pulls.append(_pull(state, arm))
        if len(pulls) > LONGEST_SHOWN:
            raise InfeasibleBudget(
                f"The block has over {LONGEST_SHOWN:,} pulls. Add a reserve or a cheaper arm."
            )
    return Block(tuple(setting.names[arm] for arm in pulls), setting)


def initial_block(problem: Bandit | Setting) -> Block:
    """Return the first pulls of every arm that can ever be afforded, and those that pay for them.

    >>> noisy = bp.families.Normal(sigma=1)
    >>> setting = bp.Setting([noisy] * 5, bp.Budget(costs=[1, 3, 6, 8, 10], per_round=5))
    >>> bp.policies.initial_block(setting).counts
    {0: 2, 1: 1, 2: 1, 3: 1, 4: 1}
    """
    setting = _strict(problem)
    state = BlockUCB().start(setting)
    return _play(setting, state, lambda _: steps.open_next(state))


def lp_block(problem: Bandit | Setting, means: Any = None) -> Block:
    """Return the block of the best mix at the given means, by default a bandit's true ones.

    Its counts are the smallest whole numbers in the mix's proportions. If those add to more than
    64, the block is short and inexact, and its surplus carries over to the next.

    >>> setting = bp.Setting([bp.families.Bernoulli()] * 2, bp.Budget(costs=[3, 6], per_round=5))
    >>> bp.policies.lp_block(setting, means=[0.2, 0.8]).arms
    (0, 1, 1)
    """
    setting = _strict(problem)
    scores = validation.array("means", getattr(problem, "means", None) if means is None else means)
    if len(scores) != len(setting.names):
        raise InputError(
            f"means has {len(scores)} entries. Give one for each of the {len(setting.names)} arms."
        )
    state = Oracle(means=tuple(scores)).start(setting)
    block = new_schedule(state.mix)
    return _play(setting, state, lambda pulls: _next_of_mix(block, state.settings, not pulls))


def self_financing_block(problem: Bandit | Setting, arm: Name) -> Block:
    """Return one pull of an arm, after the fewest pulls of the cheapest arms that pay for it.

    >>> setting = bp.Setting([bp.families.Bernoulli()] * 2, bp.Budget(costs=[3, 10], per_round=5))
    >>> bp.policies.self_financing_block(setting, 1).arms
    (0, 0, 0, 1)
    """
    setting = _strict(problem)
    if (target := setting.index(arm)) not in setting.usable:
        raise InfeasibleBudget(
            f"No mix can afford {arm!r}. Add an arm that costs less than per_round."
        )
    state = Oracle(means=(0.0,) * len(setting.names)).start(setting)
    return _play(
        setting, state, lambda pulls: -1 if pulls[-1:] == [target] else fund(state.ledger, target)
    )
