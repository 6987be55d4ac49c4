"""Spend a budget on the best affordable mix of arms at given scores.

The inverse of the basis converts the balance into pulls owed to each arm of the mix. The payable
arm that is owed most goes next. With one resource, that is the expensive arm whenever the balance
allows, so leftover balance is always spent.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bandit_pp.budgets.ledger import Ledger, fund, holding, lack, payable
from bandit_pp.budgets.simplex import (
    Simplex,
    find_feasible,
    new_simplex,
    plays,
    set_cost,
    share,
    solve,
)
from bandit_pp.budgets.units import Units
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Struct, Vector, vectors, zeros
from bandit_pp.learners.belief import Belief

Choice = tuple[int, bool]  # An arm, and whether it only saves up for another.

# With several resources, a mix that spent everything would often find none of its arms payable.
_WORKING_BALANCE = 2.0
_MOST_DEBT = 10.0
# Spending may stray from a total's plan by this many expensive pulls, plus this fraction of the
# rounds left.
_OFF_PACE = 3.0, 0.002


class Mix(Struct):
    """The current solution of the allocation program, and the state of spending on it."""

    ledger: Ledger
    simplex: Simplex
    usable: Ints  # The arms that some feasible mix can play.
    arms: list[Belief]  # Read only for how often, and when, each was last pulled.
    scale: Vector  # Turns each resource's units into the program's net costs.
    working_balance: Vector  # The balance to keep in hand, on that scale.
    set_aside: Vector  # Balance that is not to be spent yet, on that scale.
    earmark: int  # The arm being saved for, or -1.

    # Under a total, the program's rates are the remaining balance divided by the remaining rounds.
    extra: Vector  # By how much those rates exceed total / rounds, on the program's scale,
    least_extra: Vector  # and the least excess at which some mix is affordable.
    sizes: Vector  # The inverse of ``scale``.
    kept_scores: Vector
    plans: int  # How often the rates have changed.

    restart: Callable[[Stream], None]
    pace: Callable[[], None]
    save_for: Callable[[int, int], int]


@inline
def _spendable(mix: Mix, resource: int) -> float:
    ledger = mix.ledger
    held = holding(ledger, resource) * mix.scale[resource]
    held -= mix.extra[resource] * (ledger.rounds - ledger.played)
    return held - mix.working_balance[resource] - mix.set_aside[resource]


@internal
def _set_extra(mix: Mix, resource: int, extra: float) -> None:
    mix.extra[resource], mix.set_aside[resource], size = extra, 0.0, mix.sizes[resource]
    for arm in range(mix.simplex.arms):
        set_cost(mix.simplex, arm, resource, mix.ledger.net[arm, resource] / size - extra)


@internal
def _pace(mix: Mix) -> None:
    """Once spending has strayed from the plan, spread what is left over the rounds left."""
    ledger, lp, strayed = mix.ledger, mix.simplex, False
    left = ledger.rounds - ledger.played
    for resource in range(ledger.paid):
        ahead = _spendable(mix, resource) + mix.set_aside[resource]
        strayed |= abs(ahead) > _OFF_PACE[0] + _OFF_PACE[1] * left
    if strayed:
        for resource in range(ledger.paid):
            even = holding(ledger, resource) * mix.scale[resource] / left
            _set_extra(mix, resource, max(even, mix.least_extra[resource]) + 1e-9)
        copy(lp.scores, mix.kept_scores)
        find_feasible(lp)
        copy(mix.kept_scores, lp.scores)
        solve(lp)
        mix.plans += 1


@internal
def _restart(mix: Mix, stream: Stream) -> None:
    """Start from a random vertex and a random order of columns, so that ties split evenly."""
    lp = mix.simplex
    mix.earmark = -1
    fill(mix.set_aside, 0.0)
    for resource in range(mix.ledger.paid if mix.plans else 0):
        _set_extra(mix, resource, 0.0)
    mix.plans = 0
    for arm in range(lp.arms):
        other = random.below(stream, arm + 1)
        lp.rank[arm] = lp.rank[other]
        lp.rank[other] = arm
    for arm in range(lp.arms):
        lp.rank[arm] -= lp.arms + 1
        lp.allowed[arm] = 0
    lp.rank[len(lp.rank) - 1] = -lp.arms - 2
    for arm in mix.usable:
        lp.allowed[arm] = 1
    find_feasible(lp)
    for arm in range(lp.arms):
        lp.scores[arm] = random.uniform(stream)
    solve(lp)


def new_mix(ledger: Ledger, units: Units, usable: Ints, arms: Sequence[Belief]) -> Mix:
    """Set up the spending of a ledger's balance."""
    resources = len(units.size)
    working = np.full(resources, _WORKING_BALANCE * (resources > 1))
    working[: ledger.soft] = 0.0
    mix = Mix(
        ledger=ledger,
        simplex=new_simplex(units.scaled),
        usable=usable,
        arms=arms,
        scale=1 / units.size,
        working_balance=working,
        restart=_restart,
        save_for=_save_for,
        **vectors(resources, "set_aside", "extra"),
    )
    if ledger.rounds:
        mix.working_balance += ledger.needs.max(axis=0) / units.size
        mix.working_balance[: ledger.paid] = 0.0
        least = units.scaled[ledger.tour].mean(axis=0)
        mix.set(
            sizes=units.size,
            least_extra=least,
            kept_scores=zeros(len(mix.simplex.scores)),
            pace=_pace,
        )
    return mix


@internal
def ration_surplus(mix: Mix) -> None:
    """Set aside the unspent balance of a resource that is not binding; return it once it binds.

    The balance is returned gradually. Spent at once, a large stock of a nearly worthless resource
    would crowd out the mix's other arms, and a valuable resource would pile up in its turn.
    """
    lp, spent = mix.simplex, True
    for resource in range(len(mix.scale)):
        slack = False
        for column in lp.basis:
            slack |= column == lp.arms + resource
        spendable = _spendable(mix, resource)
        if slack:
            mix.set_aside[resource] = max(mix.set_aside[resource] + spendable, 0.0)
        spent &= slack or spendable <= 1.0
    if spent:
        for resource in range(len(mix.scale)):
            mix.set_aside[resource] = max(mix.set_aside[resource] - 1.0, 0.0)


@inline
def _owed(mix: Mix, row: int) -> float:
    owed = 0.0
    for resource in range(len(mix.ledger.balance)):
        owed += mix.simplex.inverse[row, resource] * _spendable(mix, resource)
    return owed


@inline
def track(mix: Mix) -> Choice:
    """Choose the next arm of the mix, or a saver if none of them is payable."""
    lp = mix.simplex
    if len(mix.ledger.balance) > 1:
        ration_surplus(mix)
    best = wanted = -1
    most = most_wanted = -np.inf
    for row in range(len(lp.basis)):
        arm = lp.basis[row]
        if arm >= lp.arms:
            continue
        owed = _owed(mix, row) + 1e-9 * share(lp, row)
        if share(lp, row) == 0.0 and owed < 1 - 1e-9:
            continue  # An arm with no share may only use up a surplus or repay a debt.
        if owed > most_wanted:
            wanted, most_wanted = arm, owed
        if owed > most and payable(mix.ledger, arm):
            best, most = arm, owed
    if best < 0:
        return fund(mix.ledger, wanted), True
    return best, False


@internal
def _save_for(mix: Mix, target: int, now: int) -> int:
    """Return ``target`` if payable. Otherwise save for it, with the mix's arms if they can."""
    ledger, lp = mix.ledger, mix.simplex
    if payable(ledger, target):
        return target
    for resource in range(ledger.soft):  # A wait for a share limit must not run up a debt.
        if _spendable(mix, resource) < -_MOST_DEBT:
            return track(mix)[0]
    best, shortest = -1, 32.0 + now / 8
    for row in range(len(lp.basis)):
        arm = lp.basis[row]
        if not plays(lp, row) or not payable(ledger, arm):
            continue
        wait = 0.0
        for resource in range(ledger.soft, len(ledger.balance)):
            short = lack(ledger, target, resource)
            saving = -ledger.net[arm, resource]
            if short > 0 and saving > 0:
                wait = max(wait, short / saving)
            elif short > saving:
                wait = np.inf
        if 0.0 < wait < shortest:
            best, shortest = arm, wait
    return best if best >= 0 else fund(ledger, target)


@inline
def is_neglected(mix: Mix, row: int, now: int) -> bool:
    """Whether by round ``now`` an arm of the mix has waited far longer than its share implies."""
    lp = mix.simplex
    if not plays(lp, row):
        return False
    return (now - mix.arms[lp.basis[row]].asked_at - 16) * share(lp, row) > 4.0


@inline
def follow(mix: Mix, now: int) -> Choice:
    """Track the solved mix, but keep saving for a neglected arm that an earlier mix included.

    Without that earmark, an expensive arm that random scores favour only now and then would never
    be pulled: a cheaper arm would always take the balance first.
    """
    lp, arms = mix.simplex, mix.arms
    if mix.ledger.strict and not mix.ledger.rounds:
        for row in range(len(lp.basis)):
            arm = lp.basis[row]
            if is_neglected(mix, row, now):
                # Ties go by rank, since the order of rows has no meaning.
                turn, other = (arms[arm].asked, lp.rank[arm]), mix.earmark
                rarer = other < 0 or turn < (arms[other].asked, lp.rank[other])
                if rarer and not payable(mix.ledger, arm):
                    mix.earmark = arm
    if mix.earmark < 0:
        return track(mix)
    arm = mix.save_for(mix.earmark, now)
    if arm == mix.earmark:
        mix.earmark = -1
    return arm, mix.earmark >= 0


@inline
def checked_score(score: float) -> float:
    """Return a score, unless it is NaN."""
    if np.isnan(score):
        raise ValueError("A score is NaN. Make the index return a number for every arm.")
    return score


@inline
def _load_scores(mix: Mix, scores: Vector) -> None:
    """Copy the scores into the program. Infinite ones outrank, or rank below, all the rest."""
    lp, low, high = mix.simplex, np.inf, -np.inf
    for arm in mix.usable:
        score = lp.scores[arm] = checked_score(scores[arm])
        low, high = min(low, score), max(high, score)
    if low == -np.inf or high == np.inf:
        size = 1.0
        for arm in mix.usable:
            if np.isfinite(scores[arm]):
                size = max(size, abs(scores[arm]))
        for arm in mix.usable:
            if not np.isfinite(scores[arm]):
                lp.scores[arm] = np.sign(scores[arm]) * size * 1e9


@inline
def spend(mix: Mix, scores: Vector, now: int) -> Choice:
    """Solve the program on the scores and choose the next arm of its mix."""
    _load_scores(mix, scores)
    solve(mix.simplex)
    return follow(mix, now)
