"""Compare the mix that looks best, the *leader*, with each other vertex of the program.

The other vertex would win, by more than a tolerance, if the means of the arms in which the two
differ were shifted far enough. The total shift needed is the *rise*, and a *split* divides it among
those arms. For independent arms the cheapest split comes from dynamic programming on a grid. Each
arm's shift is rounded down, so the result never exceeds the true minimum.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.simplex import Simplex, find_feasible, solve
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import IntMatrix, Ints, Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.learner import Learner, learn, restart
from bandit_pp.problem.setting import Setting

MOST_STEPS = 256


class Comparisons(Struct):
    """The vertices, and the comparison of the leader with one of them."""

    learner: Learner
    mirror: Learner  # A learner of the negated rewards, to test lower means. Unset if ``joint``.
    joint: int
    uses_evidence: int  # 1 if a shift's cost is ``Belief.evidence``; 0 if ``divergence``.
    tolerance: float
    usable: Ints
    simplex: Simplex
    columns: IntMatrix  # By vertex: its arms and unspent resources, or -1.
    shares: Matrix
    leader: int

    other: int  # The vertex that the leader is being compared with.
    combination: Vector  # The other vertex's shares minus the leader's.
    size: int
    involved: Ints  # The first ``size`` are the arms in which the two differ.
    grid: int  # The number of grid steps in the whole rise.
    steps: Ints  # Each involved arm's steps in the last split.
    costs: Matrix  # By involved arm and steps.
    sums: Matrix  # The least cost of the first arms, by the sum of their steps.

    split: Callable[[int, float], float]


@internal
def begin_comparing(comparisons: Comparisons) -> None:
    """Start a run. The learner is restarted by its owner."""
    if not comparisons.joint:
        restart(comparisons.mirror)
    comparisons.leader = comparisons.other = -1
    find_feasible(comparisons.simplex)


@inline
def tell_mirror(comparisons: Comparisons, arm: int, observation: float) -> None:
    """Give the mirror an observation that the main learner has received."""
    if not comparisons.joint:
        learn(comparisons.mirror, arm, observation)


@inline
def value_of(comparisons: Comparisons, vertex: int) -> float:
    """A vertex's mean reward at the estimates."""
    value = 0.0
    for row in range(comparisons.shares.shape[1]):
        if comparisons.shares[vertex, row]:
            value += (
                comparisons.shares[vertex, row]
                * comparisons.learner.arms[comparisons.columns[vertex, row]].estimate
            )
    return value


@internal
def follow_leader(comparisons: Comparisons) -> bool:
    """Find the best vertex at the estimates. Returns whether it has changed."""
    lp, before, top = comparisons.simplex, comparisons.leader, -np.inf
    if before >= 0 and len(comparisons.shares) > 2 * len(comparisons.usable):
        for arm in comparisons.usable:
            lp.scores[arm] = comparisons.learner.arms[arm].estimate
        value = value_of(comparisons, before)
        if solve(lp) <= value + 1e-13 * abs(value):
            return False
    for vertex in range(len(comparisons.shares)):
        value = value_of(comparisons, vertex)
        if value > top or not vertex:
            comparisons.leader, top = vertex, value
    return comparisons.leader != before


@internal
def compare(comparisons: Comparisons, other: int) -> bool:
    """Set up the comparison with a vertex. Returns False if none is needed.

    With no tolerance the leader is best if it beats its neighbours, which differ in one column.
    """
    ours, theirs, apart = comparisons.columns[comparisons.leader], comparisons.columns[other], 0
    for column in theirs:
        apart += column >= 0
    for column in ours:
        shared = column < 0
        for each in theirs:
            shared |= each == column
        apart += not shared
    if other == comparisons.leader or (not comparisons.tolerance and apart > len(ours) + 1):
        return False
    for place in range(comparisons.size):
        comparisons.combination[comparisons.involved[place]] = 0.0
    comparisons.other, comparisons.size, count = other, 0, 0
    for vertex, sign in ((other, 1.0), (comparisons.leader, -1.0)):
        for row in range(len(ours)):
            arm, share = comparisons.columns[vertex, row], comparisons.shares[vertex, row]
            if share:
                comparisons.involved[count] = arm
                count += comparisons.combination[arm] == 0.0
                comparisons.combination[arm] += sign * share
    for place in range(count):
        arm = comparisons.involved[place]
        if abs(comparisons.combination[arm]) > 1e-13:
            comparisons.involved[comparisons.size], comparisons.size = arm, comparisons.size + 1
        else:
            comparisons.combination[arm] = 0.0
    return True


@inline
def rise_needed(comparisons: Comparisons) -> float:
    """By how much the combination of means must rise for the other vertex to win."""
    rise = comparisons.tolerance
    for place in range(comparisons.size):
        arm = comparisons.involved[place]
        rise -= comparisons.combination[arm] * comparisons.learner.arms[arm].estimate
    return max(rise, 0.0)


@inline
def shift_cost(comparisons: Comparisons, place: int, rise: float, evidence: bool) -> float:
    """The cost for one involved arm to supply ``rise`` of the combination's rise."""
    arm = comparisons.involved[place]
    weight, belief = comparisons.combination[arm], comparisons.learner.arms[arm]
    mean = belief.estimate + rise / weight
    if weight < 0.0:
        belief, mean = comparisons.mirror.arms[arm], -mean
    if evidence:
        return belief.evidence(mean if rise else -np.inf)
    return belief.divergence(mean) if rise else 0.0


@inline
def split_cost(comparisons: Comparisons) -> float:
    """The cost of the last split's proportions, at the present estimates."""
    unit, total = rise_needed(comparisons) / comparisons.grid, 0.0
    for place in range(comparisons.size):
        total += shift_cost(
            comparisons, place, unit * comparisons.steps[place], comparisons.uses_evidence != 0
        )
    return total if total == total else -np.inf


@inline
def split_evenly(comparisons: Comparisons, grid: int) -> float:
    """The cost of giving every involved arm the same part of the rise."""
    comparisons.grid = grid
    for place in range(comparisons.size):
        comparisons.steps[place] = (grid - comparisons.size + 1 + place) // comparisons.size
    return split_cost(comparisons)


@internal
def _tabulate(comparisons: Comparisons, total: int, enough: float) -> None:
    """Tabulate each arm's cost by steps. Costs never fall, so stop computing past ``enough``."""
    unit, evidence, costs = (
        rise_needed(comparisons) / comparisons.grid,
        comparisons.uses_evidence != 0,
        comparisons.costs,
    )
    for place in range(comparisons.size):
        costs[place, 0] = shift_cost(comparisons, place, 0.0, evidence)
        enough -= costs[place, 0]
    for place in range(comparisons.size):
        for steps in range(1, total + 1):
            cost = costs[place, steps - 1]
            if cost - costs[place, 0] <= enough:
                cost = max(cost, shift_cost(comparisons, place, unit * steps, evidence))
            costs[place, steps] = cost


@internal
def _split(comparisons: Comparisons, grid: int, enough: float) -> float:
    """Find the cheapest split on a grid, and return its cost, or a lower bound above ``enough``."""
    even, total = split_evenly(comparisons, grid), grid - comparisons.size + 1
    if even == -np.inf:
        return even
    _tabulate(comparisons, total, min(enough, even))
    costs, sums, last = comparisons.costs, comparisons.sums, comparisons.size - 1
    for place in range(last):
        for steps in range(total + 1):
            least = costs[place, steps] + (sums[place - 1, 0] if place else 0.0)
            for own in range(steps if place else 0):
                least = min(least, costs[place, own] + sums[place - 1, steps - own])
            sums[place, steps] = least
    cheapest = np.inf
    for place in range(last, 0, -1):
        least, comparisons.steps[place] = np.inf, 0
        for own in range(total + 1):
            cost = costs[place, own] + sums[place - 1, total - own]
            if cost < least:
                least, comparisons.steps[place] = cost, own
        cheapest = least if place == last else cheapest
        total -= comparisons.steps[place]
    comparisons.steps[0] = total
    return cheapest


def new_comparisons(
    setting: Setting, learner: Learner, mirror: Learner | None, tolerance: float
) -> Comparisons:
    """Set up the comparisons of a setting's vertices. A joint model needs no ``mirror``."""
    (bases, columns, shares), arms, lp = setting.vertices, len(setting.names), setting.simplex()
    most = min(2 * bases.shape[1], arms + 1)
    lp.allowed[:arms] = setting.reach > 0
    learner.counts_ties = 1
    return Comparisons(
        learner=learner,
        mirror=mirror,
        joint=mirror is None,
        tolerance=tolerance,
        usable=setting.usable,
        simplex=lp,
        columns=columns,
        shares=shares,
        involved=zeros(most, dtype=np.int64),
        steps=zeros(most, dtype=np.int64),
        costs=zeros(most, MOST_STEPS + 1),
        sums=zeros(most, MOST_STEPS + 1),
        split=_split,
        **vectors(arms, "combination"),
    )
