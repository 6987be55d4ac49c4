"""How a strict budget pays for every arm that the allocation program can use.

Usually each resource has a *saver*: an arm that costs less than the rate in that resource, and
overspends only resources that other savers can build up first. Otherwise resources only circulate.
The reserve must then pay for a *tour*, a self-financing cycle through all the arms, and a policy
may make only those pulls after which it could resume the tour.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.budgets.units import Units

Ints = NDArray[np.int64]
LONGEST_TOUR = 10_000
_MOST_DEAD_ENDS, _MOST_WORK = 25_000, 500_000  # In one search for a tour; and those times the arms.


@dataclass(frozen=True)
class Funding:
    """Savers, or a tour; see :class:`~bandit_pp.budgets.ledger.Ledger`."""

    savers: Ints
    tour: Ints
    needs: Ints


@dataclass(frozen=True)
class Shortfall:
    """An arm that cannot be paid for, and a reserve in units that would do, if one is known."""

    arm: int
    reserve: tuple[int, ...] | None


def plan_funding(units: Units, usable: Ints, soft: int) -> Funding | Shortfall:
    """Find how to pay for each usable arm. The first ``soft`` resources may be overdrawn."""
    hard = np.arange(units.net.shape[1]) >= soft
    net = units.net[usable] * hard
    growing, savers = np.zeros(net.shape[1], bool), []
    while True:
        free = np.asarray((net[:, ~growing] <= 0).all(axis=1))
        offers = np.where(free[:, None], net, 0)
        fresh = np.flatnonzero(~growing & (offers.min(axis=0) < 0))
        if not len(fresh):
            break
        savers += [(resource, usable[offers[:, resource].argmin()]) for resource in fresh]
        growing[fresh] = True
    rows = np.array(savers[::-1], np.int64).reshape(-1, 2)
    if free.all():
        return Funding(rows, usable[:0], net[:0])
    culprit = int(usable[np.flatnonzero(~free)[0]])
    tour = _first_tour(net.tobytes(), (units.scaled[usable] * hard).tobytes(), tuple(units.size))
    if tour is None:
        return Shortfall(culprit, None)
    exact, counts = net.astype(object), np.bincount(tour)
    enough = least_balances(exact[tour])[0]
    reserve = np.array(units.reserve, object) * hard
    if (enough > reserve).any():
        tour = _order(exact, units.size, counts, tuple(reserve), strict=True)
        if tour is None:
            return Shortfall(culprit, tuple(enough))
    return Funding(rows, usable[tour], least_balances(exact[tour]).astype(np.int64))


@functools.lru_cache(maxsize=4)
def _first_tour(net: bytes, scaled: bytes, size: tuple[float, ...]) -> list[int] | None:
    """A tour that ignores the reserve, and so serves each leeway of the share limits alike."""
    costs = np.frombuffer(net, np.int64).reshape(-1, len(size))
    counts = _tour_counts(costs, np.frombuffer(scaled).reshape(costs.shape))
    if counts is None:
        return None
    return _order(costs.astype(object), np.array(size), counts, (0,) * len(size), strict=False)


def _tour_counts(net: Ints, scaled: NDArray[np.float64]) -> Ints | None:
    """Few pulls, at least one of each arm, that save every resource that can be saved."""
    from scipy.optimize import Bounds, LinearConstraint, linprog, milp

    ones = np.ones(len(net))
    mixes = [linprog(column, scaled.T, 0 * scaled[0], ones[None], [1]) for column in scaled.T]
    margin = np.array([1e-3 * mix.fun if mix.success and mix.fun < -1e-9 else 0.0 for mix in mixes])
    limits = [
        LinearConstraint(1e3 * scaled.T, ub=1e3 * margin),
        LinearConstraint(ones, ub=LONGEST_TOUR + len(net)),
    ]
    # On a large program, proving a tour the shortest would take hours and ignore Ctrl-C.
    options = {"node_limit": 20_000, "mip_rel_gap": 0.5 if net.size > 500 else 1e-4}
    found = milp(ones, constraints=limits, integrality=ones, bounds=Bounds(1), options=options)
    if found.x is None:
        return None
    counts = np.rint(found.x).astype(np.int64)
    return counts if (counts.astype(object) @ net.astype(object) <= 0).all() else None


def _order(
    net: NDArray[Any],
    size: NDArray[np.float64],
    counts: Ints,
    reserve: Sequence[int],
    strict: bool,
) -> list[int] | None:
    """Order the pulls to keep the scarcest resource high. If strict, backtrack from overdrafts."""
    if abs(net).max() * int(counts.sum()) + max(reserve) < 2**62:  # No sum can overflow.
        net = net.astype(np.int64)
    left, balance = counts.copy(), np.array(reserve, net.dtype)
    tour: list[int] = []
    # The pulls so far are one whole number, which has a digit for each arm's count.
    keys = list(itertools.accumulate((counts + 1).tolist(), operator.mul, initial=1))
    key, dead_ends = 0, set[int]()
    while len(dead_ends) <= min(_MOST_DEAD_ENDS, _MOST_WORK // len(net)):
        if not left.any():
            return tour
        arms = np.flatnonzero(left)
        lowest = ((balance - net[arms]).astype(float) / size).min(axis=1)
        order = arms[np.argsort(-lowest, kind="stable")][: (lowest >= 0).sum() if strict else 1]
        for arm in order.tolist():
            if key + keys[arm] not in dead_ends:
                tour.append(arm)
                left[arm] -= 1
                balance, key = balance - net[arm], key + keys[arm]
                break
        else:
            if not tour:
                return None
            dead_ends.add(key)
            left[arm := tour.pop()] += 1
            key -= keys[arm]
            balance = balance + net[arm]
    return None


def least_balances(steps: NDArray[np.object_]) -> NDArray[np.object_]:
    """The least balance from which each position of a cycle can go on for ever."""
    needs = np.zeros(steps.shape, object)
    for position in [*range(len(steps))][::-1] * 2:
        needs[position] = np.maximum(steps[position] + needs[(position + 1) % len(steps)], 0)
    return needs
