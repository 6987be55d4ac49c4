"""The fallback under a total budget: a cheap cycle of pulls that can always finish the rounds.

A pull is payable only if the cycle could take over after it and run to the last round, within the
total and the share limits. With one resource and no limits, the cycle is the cheapest arm.
"""

import math

import numpy as np

from bandit_pp.budgets.funding import Funding, Ints, least_balances
from bandit_pp.budgets.units import Units

_SHORTEST, _LONGEST = 24, 2000  # Limits on the length of a cycle of several arms.


def _cheapest_counts(units: Units, usable: Ints, paid: int) -> Ints | None:
    """Pulls that keep to the limits, and save as much as they can of the scarcest resource."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    period = math.lcm(*(int(scale) for scale in units.scales[paid:]))
    length = min(period * -(-_SHORTEST // period), _LONGEST)
    costs, limits = np.hsplit(units.scaled[usable], [paid])
    rows = np.block(
        [[costs.T, -np.ones((paid, 1))], [1e3 * limits.T, np.zeros((limits.shape[1], 1))]]
    )
    counted = np.append(np.ones(len(usable)), 0)
    found = milp(
        np.append(1e-3 * costs.sum(axis=1), 1),
        constraints=[LinearConstraint(rows, ub=0), LinearConstraint(counted, length, length)],
        integrality=counted,
        bounds=Bounds(np.where(counted, 0, -np.inf)),
        options={"node_limit": 20_000},
    )
    if found.x is None:
        return None
    counts = np.rint(found.x[:-1]).astype(np.int64)
    return counts if (counts @ units.net[usable, paid:].astype(object) <= 0).all() else None


def plan_fallback(units: Units, usable: Ints, paid: int, rounds: int) -> Funding | None:
    """The fallback cycle, or None if no cycle keeps within the total.

    The first ``paid`` resources are true resources, and the rest are share limits. For the true
    ones, ``needs`` is the cycle's net spending over all rounds, which is never above 0.
    """
    net = units.net[usable].astype(object)
    cheapest = np.flatnonzero((net == net.min(axis=0)).all(axis=1))
    if len(cheapest) and paid == net.shape[1]:
        tour = [int(cheapest[0])]
    elif (counts := _cheapest_counts(units, usable, paid)) is None:
        return None
    else:
        evenly = np.concatenate([(np.arange(count) + 0.5) / max(count, 1) for count in counts])
        tour = np.repeat(np.arange(len(counts)), counts)[np.argsort(evenly, kind="stable")].tolist()
    needs, (turns, rest) = least_balances(net[tour]), divmod(rounds, len(tour))
    needs[:, :paid] = (turns * net[tour].sum(axis=0) + net[tour[:rest]].sum(axis=0))[:paid]
    if (needs[0, :paid] > 0).any():
        return None
    return Funding(np.zeros((0, 2), np.int64), usable[tour], needs.astype(np.int64))


def ever_payable(units: Units, fallback: Funding, paid: int) -> Ints:
    """Whether each arm could take the place of some pull of the cycle, within the total."""
    extra = units.net[:, None, :paid] - units.net[np.unique(fallback.tour), :paid]
    return np.any(np.all(extra <= -fallback.needs[0, :paid], axis=2), axis=1)  # type: ignore[return-value]
