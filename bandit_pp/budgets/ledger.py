"""The budget rule: what is payable now, and how a pull is settled.

:func:`payable` says whether the rule allows an arm, :func:`fund` finds an arm that saves up for an
unpayable one, and :func:`charge` settles a pull. The strict rule allows what the balance covers.
The average rule allows every arm, and so does a ledger without resources. A total is booked as if
it arrived evenly over the rounds, with a debt allowed as long as a cheap cycle of pulls could still
repay it.

Accounts are exact, in whole units. A balance is ``carry * CARRY + balance`` units, so that it
cannot overflow at any horizon.
"""

import numpy as np

from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.structs import IntMatrix, Ints, Struct, Vector

CARRY = 2**60
LARGEST_COST = 2**50  # In units. Whenever the carry is in use, the balance alone covers any cost.


class Ledger(Struct):
    """A budget's balance. Arrays run over resources unless they say otherwise."""

    strict: int  # 1 if some pulls may be refused.
    paid: int  # The number of true resources. The share limits follow them.
    soft: int  # How many may be overdrawn: ``paid`` under the average rule, and otherwise 0.
    rounds: int  # The rounds that a total must last; 0 without a total.
    played: int  # How many of those have been played.
    floor: Ints  # The least balance that this round's pull may leave.
    net: IntMatrix  # (arm, resource): cost less the rate.
    reserve: IntMatrix  # The opening balance, and the opening carry.
    balance: Ints
    carry: Ints
    lowest: Vector  # The lowest balance so far.
    savers: IntMatrix  # Rows of (resource, arm that builds it up). A saver needs later rows only.
    tour: Ints  # Where savers cannot pay for every arm: a self-financing cycle that does.
    # Under a total, ``tour`` is the fallback cycle, and ``position`` advances every round.
    needs: IntMatrix  # (position, resource): the least balance from which the tour can go on.
    position: int


@inline
def holding(ledger: Ledger, resource: int) -> float:
    """The balance of a resource, in units."""
    return ledger.carry[resource] * float(CARRY) + ledger.balance[resource]


@internal
def _raise_floor(ledger: Ledger) -> None:
    """Under a total, keep back what the cycle would need after this round."""
    arm, after = ledger.tour[ledger.position], (ledger.position + 1) % len(ledger.tour)
    for resource in range(len(ledger.floor)):
        if resource >= ledger.paid:
            ledger.floor[resource] = ledger.needs[after, resource]
        else:
            ledger.floor[resource] -= ledger.net[arm, resource]


@inline
def reopen(ledger: Ledger) -> None:
    """Reset the balance to the reserve."""
    for resource in range(len(ledger.balance)):
        ledger.balance[resource] = ledger.reserve[0, resource]
        ledger.carry[resource] = ledger.reserve[1, resource]
        ledger.lowest[resource] = np.inf
        ledger.floor[resource] = ledger.needs[0, resource] if ledger.rounds else 0
    ledger.position = ledger.played = 0
    if ledger.rounds:
        _raise_floor(ledger)


@inline
def charge(ledger: Ledger, arm: int) -> None:
    """Receive one round's resources and pay for ``arm``."""
    for resource in range(len(ledger.balance)):
        balance = ledger.balance[resource] - ledger.net[arm, resource]
        carry, held = ledger.carry[resource], float(balance)
        if carry != 0 or abs(balance) > 4 * CARRY:
            if balance > 4 * CARRY or (carry < 0 and balance > -CARRY):
                balance, carry = balance - CARRY, carry + 1
            elif balance < -4 * CARRY or (carry > 0 and balance < CARRY):
                balance, carry = balance + CARRY, carry - 1
            ledger.carry[resource], held = carry, carry * float(CARRY) + balance
        ledger.balance[resource] = balance
        if held < ledger.lowest[resource]:
            ledger.lowest[resource] = held
    if ledger.rounds:
        ledger.played, ledger.position = ledger.played + 1, (ledger.position + 1) % len(ledger.tour)
        _raise_floor(ledger)


@inline
def lack(ledger: Ledger, arm: int, resource: int) -> int:
    """By how much a resource falls short of covering ``arm``; at most 0 if it covers the arm."""
    return ledger.net[arm, resource] - ledger.balance[resource] + ledger.floor[resource]


@inline
def covers(ledger: Ledger, arm: int) -> bool:
    """Whether the balance and this round's resources cover ``arm``."""
    enough = True
    for resource in range(ledger.soft, len(ledger.balance)):
        enough &= lack(ledger, arm, resource) <= 0
    return enough


@internal
def _tour_position(ledger: Ledger, arm: int) -> int:
    """The next position at which the tour could resume after ``arm`` (or now, for -1)."""
    for step in range(len(ledger.tour)):
        position = (ledger.position + step) % len(ledger.tour)
        enough = True
        for resource in range(ledger.soft, len(ledger.balance)):
            spent = ledger.net[arm, resource] if arm >= 0 else 0
            enough &= ledger.balance[resource] - spent >= ledger.needs[position, resource]
        if enough:
            return position
    return -1


@inline
def payable(ledger: Ledger, arm: int) -> bool:
    """Whether the budget rule allows ``arm`` now, and pulling it leads to no dead end."""
    if not ledger.strict:
        return True
    free = len(ledger.tour) == 0 or ledger.rounds > 0
    return covers(ledger, arm) and (free or _tour_position(ledger, arm) >= 0)


@kernel
def fund(ledger: Ledger, arm: int) -> int:
    """Return ``arm`` if it is payable, and otherwise an arm that saves up for it."""
    if payable(ledger, arm):
        return arm
    if ledger.rounds:
        return ledger.tour[ledger.position]
    if len(ledger.tour):
        position = _tour_position(ledger, -1)
        ledger.position = position + 1
        return ledger.tour[position]
    for row in range(len(ledger.savers)):
        resource = ledger.savers[row, 0]
        if lack(ledger, arm, resource) > 0:
            arm = ledger.savers[row, 1]
    return arm
