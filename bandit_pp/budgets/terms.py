"""A budget as it applies to some arms: its units, its share limits, and how it pays for pulls.

A share limit is treated as one more resource. A ``max_share`` of 5% is a resource with a rate of
0.05, which costs 1 for that arm and 0 for the others. A ``min_share`` of 10% is a resource with a
rate of 0.9, which costs 1 for every other arm. The reserve of such a resource is the *leeway*: the
number of pulls by which a run may be past the limit.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from bandit_pp.budgets.budget import Budget, Name
from bandit_pp.budgets.fallback import ever_payable, plan_fallback
from bandit_pp.budgets.funding import LONGEST_TOUR, Funding, Ints, Shortfall, plan_funding
from bandit_pp.budgets.gaps import is_feasible, largest_shares
from bandit_pp.budgets.ledger import CARRY, LARGEST_COST, Ledger
from bandit_pp.budgets.units import in_units
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.errors import InfeasibleBudget

_LEEWAYS = 1, 2, 3, 4, 6, 8, 12, 16, 32, 64


class Terms:
    """The budget's part of a setting. Arrays run over arms, then resources."""

    def __init__(self, names: Sequence[Name], budget: Budget | None) -> None:
        self.names, self.budget = tuple(names), budget
        limits = budget.limits_of(names) if budget else {}
        own = budget.resources if budget else ()
        self.paid, self.resources = len(own), (*own, *limits)
        self.rounds = budget.rounds if budget else None
        costs = budget.costs_of(names) if budget else np.zeros((len(names), 0))
        self.costs = np.column_stack([costs, *(column for column, _ in limits.values())])
        self.costs.flags.writeable = False
        self.rates = [*(budget.rates if budget else ()), *(rate for _, rate in limits.values())]
        self.per_round = np.array(self.rates, float)
        self.strict = bool(budget and (budget.rule != "average" or limits))
        self._soft = self.paid if budget and budget.rule == "average" else 0
        reserve = [*(budget.reserve if budget else ()), *[0.0] * len(limits)]
        largest = min(LARGEST_COST, CARRY // (self.rounds or 1))  # So that no total needs a carry.
        self.units = in_units(self.costs, self.rates, reserve, largest)
        self._check_feasible()
        if limits:
            self._choose_leeway()

    def _check_feasible(self) -> None:
        argument, times = ("total", self.rounds) if self.rounds else ("per_round", 1)
        for resource, column in enumerate(self.units.net.T[: self.paid]):
            if column.min() > 0:
                cheapest = int(column.argmin())
                cost, rate = self.costs[cheapest, resource], self.per_round[resource]
                which = f" in {self.resources[resource]!r}" * (self.paid > 1)
                often = f" in each of {times:,} rounds," * bool(self.rounds)
                raise InfeasibleBudget(
                    f"The cheapest arm{which}, {self.names[cheapest]!r}, costs {cost:.12g}{often} "
                    f"but {argument} is {rate * times:.12g}. Raise {argument} to "
                    f"{cost * times:.12g} or add a cheaper arm."
                )
        if is_feasible(self.units.scaled):
            return
        if not is_feasible(self.units.scaled[:, : self.paid].copy()):
            raise InfeasibleBudget(
                f"No mix of the arms fits {argument} in all resources at once: {self.budget}. "
                f"Raise {argument}, or add an arm that is cheap in all of them."
            )
        within, also = (" within the budget", f" or {argument}") if self.paid else ("", "")
        raise InfeasibleBudget(
            f"No mix of the arms keeps to every share limit{within}: {self.budget}. Lower "
            f"min_share, or raise max_share{also}."
        )

    def _choose_leeway(self) -> None:
        """Set the smallest leeway with which the rule can pay for every arm."""
        scales = self.units.scales[self.paid :]
        for leeway in _LEEWAYS:
            reserve = (*self.units.reserve[: self.paid], *(int(leeway * each) for each in scales))
            self.units = replace(self.units, reserve=reserve)
            if not self.rounds:
                vars(self).pop("_plan", None)
            plan = self._plan
            if isinstance(plan, Funding):
                needs = plan.needs[:, self.paid :].max(axis=0, initial=0) + np.array(scales, float)
                if not self.rounds or (needs <= reserve[self.paid :]).all():
                    return
            elif plan is None or plan.reserve is None:
                return

    @functools.cached_property
    def reserve(self) -> Floats:
        """The opening balance of each resource, beyond what a total spreads over the rounds."""
        return np.array(self.units.reserve, float) / self.units.per_one

    @property
    def leeway(self) -> dict[str, int]:
        """For each share limit, the pulls by which its arm may ever be past it."""
        pulls = np.ceil(self.reserve - 1e-9).astype(int).tolist()
        return dict(zip(self.resources[self.paid :], pulls[self.paid :], strict=True))

    @functools.cached_property
    def _largest_shares(self) -> Floats:
        return largest_shares(self.units.scaled)

    @functools.cached_property
    def reach(self) -> Floats:
        """The largest share of the pulls that each arm can take."""
        if self.rounds and isinstance(self._plan, Funding):
            return self._largest_shares * ever_payable(self.units, self._plan, self.paid)
        return self._largest_shares

    @functools.cached_property
    def usable(self) -> Ints:
        """The arms that some feasible mix can play."""
        return np.flatnonzero(self.reach > 0)

    @functools.cached_property
    def _plan(self) -> Funding | Shortfall | None:
        usable = np.flatnonzero(self._largest_shares > 0)
        if self.rounds:
            return plan_fallback(self.units, usable, self.paid, self.rounds)
        if not self.strict:
            return Funding(np.zeros((0, 2), np.int64), usable[:0], self.units.net[:0])
        return plan_funding(self.units, usable, self._soft)

    def _funding(self) -> Funding:
        plan, lost = self._plan, self._largest_shares - self.reach
        if plan is None or (self.rounds and (lost * self.rounds >= 2).any()):
            raise InfeasibleBudget(
                f"{self.budget} leaves whole pulls no room: every mix that it allows spends nearly "
                "all of some resource. Raise total, or add an arm that is cheap in every resource."
            )
        if isinstance(plan, Funding):
            return plan
        if not self.paid:
            raise InfeasibleBudget(
                f"No cycle of up to {LONGEST_TOUR:,} pulls keeps to {self.budget}. Round the "
                "shares, or leave more room between the limits."
            )
        if plan.reserve is None:
            start = "Round the share limits, add" if len(self.resources) > self.paid else "Add"
            remedy = f"No cycle of up to {LONGEST_TOUR:,} pulls pays for itself, so no reserve "
            remedy += f"helps. {start}"
        else:
            amounts = (np.array(plan.reserve, float) / self.units.per_one).tolist()
            remedy = (
                f"Give reserve={dict(zip(self.resources[: self.paid], amounts, strict=False))}, add"
            )
        raise InfeasibleBudget(
            f"Under the strict rule the balance can never pay for {self.names[plan.arm]!r} and "
            f"carry on, though the best mix may need it. {remedy} an arm that costs less than "
            "per_round in every resource, or use rule='average'."
        )

    def ledger(self) -> Ledger:
        """A fresh compiled ledger."""
        funding, size = self._funding(), len(self.resources)
        carries = [max(reserve // CARRY - 2, 0) for reserve in self.units.reserve]
        balances = [r - v * CARRY for r, v in zip(self.units.reserve, carries, strict=True)]
        return Ledger(
            strict=self.strict,
            soft=self._soft,
            paid=self.paid,
            rounds=self.rounds or 0,
            net=self.units.net,
            reserve=np.array([balances, carries], np.int64),
            lowest=zeros(size),
            **{name: zeros(size, dtype=np.int64) for name in ("balance", "carry", "floor")},
            **vars(funding),
        )

    def balances(self, held: Floats, played: Floats | Ints) -> Floats:
        """Convert ledger balances after ``played`` rounds to the user's units (resources last)."""
        amounts = held / self.units.per_one
        if self.rounds:
            totals = self.per_round * self.rounds * (np.arange(len(self.resources)) < self.paid)
            amounts = amounts + totals * (1 - played[..., None] / self.rounds)
            amounts[abs(amounts) <= 1e-14 * totals] = 0.0
        return amounts

    def exact_balances(self, ledger: Ledger) -> dict[str, Fraction]:
        """One ledger's balances in the user's units, as exact fractions."""
        found, left = {}, self.rounds - ledger.played if self.rounds else 0
        for place, name in enumerate(self.resources):
            held = int(ledger.carry[place]) * CARRY + int(ledger.balance[place])
            found[name] = held / self.units.scales[place] + self.rates[place] * left * (
                place < self.paid
            )
        return found
