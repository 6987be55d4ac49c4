"""The arms that lately came close to entering the allocation program's basis.

Among many arms, the simplex method looks at these first (partial pricing). The list can only save
time: an optimum is always confirmed by a pass over all arms.
"""

import numpy as np

from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.maxima import find_at_least
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector, zeros

_FEWEST_ARMS = 200  # With fewer, pricing them all is as quick.
_LENGTH, _REFILL = 32, 12  # The list's length, and about how many arms join it at once.


class Shortlist(Struct):
    """A ring of arms, in which a newcomer takes the place of the oldest."""

    enabled: int  # While 0, no arm joins.
    arms: Ints
    joined: int  # How many have joined so far.
    places: Ints  # By arm, one more than its place in the ring; 0 if it has none.
    columns: Matrix  # The program's own, by arm.
    costs: Matrix  # Those of the listed arms, by resource and place, for a vectorised loop.
    margin: float  # An arm joins if its excess is within this of the highest.
    excesses: Vector  # Working memory, by place,
    joining: Ints  # and for the arms that are about to join.


def new_shortlist(columns: Matrix, arms: int, resources: int) -> Shortlist:
    """An empty list for a program with these columns."""
    return Shortlist(
        enabled=arms >= _FEWEST_ARMS,
        arms=zeros(_LENGTH, dtype=np.int64),
        places=zeros(arms, dtype=np.int64),
        columns=columns,
        costs=zeros(resources, _LENGTH),
        excesses=zeros(_LENGTH),
        joining=zeros(2 * _REFILL, dtype=np.int64),
    )


@inline
def clear(shortlist: Shortlist) -> None:
    """Empty the list."""
    for arm in shortlist.arms[: shortlist.joined]:
        shortlist.places[arm] = 0
    shortlist.joined, shortlist.margin = 0, 0.0


@inline
def suggest(shortlist: Shortlist, arm: int) -> None:
    """Put an arm on the list, unless it is there."""
    if shortlist.enabled and not shortlist.places[arm]:
        place = shortlist.joined % _LENGTH
        if shortlist.joined >= _LENGTH:
            shortlist.places[shortlist.arms[place]] = 0
        shortlist.arms[place], shortlist.places[arm] = arm, place + 1
        shortlist.joined += 1
        for resource in range(len(shortlist.costs)):
            shortlist.costs[resource, place] = shortlist.columns[arm, resource]


@inline
def note_cost(shortlist: Shortlist, arm: int, resource: int) -> None:
    """Follow a change to one of the program's costs."""
    if shortlist.places[arm]:
        shortlist.costs[resource, shortlist.places[arm] - 1] = shortlist.columns[arm, resource]


@internal
def refill(shortlist: Shortlist, excesses: Vector, top: float, rank: Ints) -> None:
    """List the arms near the highest excess: all or none of them, so that ties stay fair."""
    shortlist.margin = shortlist.margin if 0.0 < shortlist.margin < np.inf else top
    count = find_at_least(excesses, top - shortlist.margin, shortlist.joining)
    joining = shortlist.joining[: count if count <= len(shortlist.joining) else 0]
    for end in range(1, len(joining)):  # They go by rank, or an arm's position would break ties.
        arm, place = joining[end], end
        while place and rank[joining[place - 1]] < rank[arm]:
            joining[place], place = joining[place - 1], place - 1
        joining[place] = arm
    for arm in joining:
        suggest(shortlist, arm)
    shortlist.margin *= 1.25 if count < _REFILL else 0.8


@inline
def price_listed(
    shortlist: Shortlist, scores: Vector, origin: float, prices: Vector, basis: Ints
) -> None:
    """Fill in each listed arm's excess, which is minus its reduced cost."""
    arms, excesses, last = shortlist.arms[: shortlist.joined], shortlist.excesses, len(prices) - 1
    value = prices[last]
    for place in range(len(arms)):
        excesses[place] = scores[np.uint64(arms[place])] - origin - value
    for resource in range(last):
        costs, unit = shortlist.costs[resource], prices[resource]
        for place in range(len(arms)):
            excesses[place] -= unit * costs[place]
    for arm in basis:  # Rounding must not make a basic arm look better than itself.
        if arm < len(shortlist.places) and shortlist.places[arm]:
            excesses[shortlist.places[arm] - 1] = 0.0
