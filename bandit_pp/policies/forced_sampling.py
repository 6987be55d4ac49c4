"""Certainty equivalence with sparse forced pulls (Robbins 1952; Burnetas and Kanavetas 2012)."""

from dataclasses import dataclass

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.blocks import Schedule, new_schedule, next_in_block, plan_block
from bandit_pp.budgets.ledger import fund
from bandit_pp.budgets.mix import Mix
from bandit_pp.budgets.simplex import plays, share
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.indices import from_mix, solve_on_estimates, take_best
from bandit_pp.policies.state import FORCED, MIX, SAVING, State
from bandit_pp.problem import Setting


class ForcedState(State):
    """How far the forced pulls have got."""

    forced: int  # The number of scheduled forced pulls that have been made or skipped.
    block: Schedule  # Set under the strict rule only.


@internal
def _reset(state: ForcedState) -> None:
    state.forced = 0
    if state.ledger.strict:
        state.block.left = 0


@inline
def _forced(state: ForcedState) -> int:
    """The arm whose forced time has come, or one that saves up for it; otherwise -1."""
    count = len(state.usable)
    if state.forced == 0:  # After a long start, as from a log, skip the overdue forced pulls.
        turns = int(np.sqrt(state.round / (state.settings[0] * count)))
        state.forced = count * max(turns - 2, 0)
    turn, place = divmod(state.forced, count)
    if state.round < state.settings[0] * count * (turn + 2) ** 2 + place:
        return -1
    arm = fund(state.ledger, state.usable[place])
    state.forced += arm == state.usable[place]
    state.reason = FORCED if arm == state.usable[place] else SAVING
    return arm


@internal
def _choose_arm(state: ForcedState) -> int:
    for arm in state.usable:
        state.scores[arm] = state.arms[arm].estimate
    arm = _forced(state)
    return arm if arm >= 0 else take_best(state)


@internal
def _choose_at_random(state: ForcedState) -> int:
    arm, lp = _forced(state), state.mix.simplex
    if arm >= 0:
        return arm
    solve_on_estimates(state)
    state.reason, left = MIX, random.uniform(state.stream)
    for row in range(len(lp.basis)):
        if plays(lp, row) and left >= 0.0:
            arm, left = lp.basis[row], left - share(lp, row)
    return arm


@internal
def _choose_in_blocks(state: ForcedState) -> int:
    if state.block.left == 0:
        arm = _forced(state)
        if arm >= 0:
            return arm
        solve_on_estimates(state)
        plan_block(state.block)
    return from_mix(state, next_in_block(state.block))


@dataclass(frozen=True)
class ForcedSampling(Policy):
    r"""Trust the estimates, except at sparse times when each arm is pulled regardless.

    Of J arms, arm j is forced once :math:`s J m^2 + j` rounds have passed, for m = 2, 3, ... and
    ``spacing`` s. Without a budget this is Robbins's rule. Under the average rule it is π⁰, which
    draws from the estimated best mix and may overspend by o(n). Under the strict rule both the mix
    and the forced pulls are self-financing blocks. The sources prove it consistent for independent
    arms with finite means. Its forced pulls alone cost regret of order :math:`\sqrt n`.

    >>> bp.policies.ForcedSampling(spacing=2).name
    'ForcedSampling(spacing=2)'
    """

    spacing: float = 1.0

    handles_dependence = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("spacing", self.spacing, 0, closed=False)

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        return ForcedState(
            reset=_reset, block=new_schedule(mix) if mix and setting.strict else None
        )

    def rules(self, setting: Setting) -> Rules:
        if setting.budget is None:
            return _choose_arm, None
        return _choose_in_blocks if setting.strict else _choose_at_random, None
