"""What an agent carries from one setting into the next.

Events identify arms by their index in the *roster*, the list of every arm that the agent has had. A
*stage* starts at each update. Its state is rebuilt from the earlier outcomes, and from the balances
that the stage records.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.agent import events
from bandit_pp.budgets.budget import Name
from bandit_pp.budgets.ledger import Ledger
from bandit_pp.budgets.units import intended
from bandit_pp.errors import InfeasibleBudget
from bandit_pp.problem import Setting


@dataclass(frozen=True)
class Stage:
    """The agent's life since its last update, or since it was made."""

    roster: list[Name]
    start: int = 0  # The number of events before this stage.
    balances: dict[str, float] = field(default_factory=dict)
    rounds_left: int | None = None  # The rounds left of a total budget.
    reserves: dict[str, float] = field(default_factory=dict)  # The highest given so far.

    def places(self, setting: Setting) -> NDArray[np.int64]:
        """Where each arm of the roster stands in the setting; -1 if it is retired."""
        known = {str(name): place for place, name in enumerate(setting.names)}
        return np.array([known.get(str(name), -1) for name in self.roster])

    def as_played(self, setting: Setting) -> Setting:
        """The setting with the budget as it stood at the start of the stage."""
        if not (self.balances and setting.budget and setting.paid):
            return setting
        budget = setting.budget.carried_on(self.balances, self.rounds_left or setting.rounds)
        arms = zip(setting.names, setting.families, strict=True)
        return Setting(arms, budget, minimize=setting.minimize)

    def carry_limits(self, setting: Setting, ledger: Ledger) -> None:
        """Carry each share limit's balance into the ledger, if the rule can continue from it."""
        for place in range(setting.paid, len(setting.resources)):
            if (name := setting.resources[place]) in self.balances:
                held = int(np.floor(self.balances[name] * setting.units.per_one[place] + 1e-6))
                if held >= (ledger.needs[0, place] if len(ledger.needs) else 0):
                    ledger.reserve[:, place] = held, 0

    def events_for(self, setting: Setting, *columns: NDArray[Any]) -> list[NDArray[Any]]:
        """The recorded events, to replay under a setting. Earlier stages are not charged again."""
        kinds, arms, values, counts = columns
        if self.start:
            earlier, size = slice(self.start), len(self.roster)
            waiting = np.repeat(np.arange(size), pending(kinds[earlier], arms[earlier], size))
            kept = np.flatnonzero(kinds[earlier] != events.ASKED)
            carried: tuple[Any, ...] = events.PENDING, waiting, 0.0, 1
            kinds, arms, values, counts = (
                np.concatenate(
                    [column[kept], np.broadcast_to(added, waiting.shape), column[self.start :]]
                )
                for column, added in zip(columns, carried, strict=True)
            )
            kinds[: len(kept)] = events.OUTSIDE
        arms = self.places(setting)[arms]
        return [column[arms >= 0] for column in (kinds, arms, values, counts)]


def pending(kinds: NDArray[Any], arms: NDArray[Any], size: int) -> NDArray[np.int64]:
    """How many outcomes of each arm are still to come after some events."""
    asked, told = (
        np.bincount(arms[kinds == kind], minlength=size) for kind in (events.ASKED, events.TOLD)
    )
    return asked - told


def _reserves(setting: Setting) -> dict[str, float]:
    budget = setting.budget
    return dict(zip(budget.resources, budget.reserve.tolist(), strict=True)) if budget else {}


def next_stage(
    stage: Stage, old: Setting, played: Setting, ledger: Ledger, new: Setting, start: int
) -> Stage:
    """The stage that follows an update. ``played`` is the old setting as the ledger has it."""
    listed = set(map(str, stage.roster))
    roster = stage.roster + [name for name in new.names if str(name) not in listed]
    held, left = played.exact_balances(ledger), None
    rates = dict(zip(old.resources, old.rates, strict=True))
    if new.rounds and old.rounds:
        left = new.rounds - old.rounds + ledger.rounds - ledger.played
        if left < 1:
            raise InfeasibleBudget(
                f"rounds is {new.rounds:,}, and {new.rounds - left:,} are played. Give more: a "
                "total and its rounds count from the start."
            )
    balances, reserves = {}, _reserves(old) | stage.reserves
    for name, reserve in _reserves(new).items():
        if name in held:  # A reserve above any earlier one tops the balance up.
            held[name] += intended(max(reserve, reserves.get(name, 0))) - intended(
                reserves.get(name, 0)
            )
        reserves[name] = max(reserve, reserves.get(name, 0))
    for place, (name, rate) in enumerate(zip(new.resources, new.rates, strict=True)):
        if name not in held or (place >= new.paid and rate != rates[name]):
            continue
        if place < new.paid and new.rounds:
            earlier = held[name] - rates[name] * old.rounds if old.rounds else 0
            held[name] = rate * new.rounds + earlier
        if held[name] < 0 and new.budget and new.budget.rule == "strict":
            raise InfeasibleBudget(
                f"The balance of {name!r} would be {float(held[name]):g}, which the new budget "
                "does not allow. Give a larger total, or keep rule='average' until it is repaid."
            )
        balances[name] = float(held[name])
    for name, rate in zip(new.resources[: new.paid], new.rates, strict=False):
        if left and new.rounds:  # A resource that is new to a total has all of it left.
            balances.setdefault(name, float(rate * new.rounds))
    return Stage(roster, start, balances, left, reserves)
