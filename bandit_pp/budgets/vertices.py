"""Special affordable mixes: the vertices, each optimal at some means, and the most even mix."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from bandit_pp.budgets.simplex import basic_values, new_simplex
from bandit_pp.compiled.structs import Floats, IntMatrix, Ints, Matrix

_AT_ONCE = 50_000


class Vertices(NamedTuple):
    """A row for each vertex of the allocation program."""

    bases: Ints  # Its basic columns: arms, then slacks.
    columns: Ints  # The same, with -1 for a column whose value is 0.
    shares: Floats  # Each column's share of the pulls, which is 0 for a slack.


def count_bases(net: Matrix, usable: Ints) -> int:
    """How many bases :func:`list_vertices` would go through."""
    return math.comb(len(usable) + net.shape[1], net.shape[1] + 1)


def list_vertices(net: Matrix, usable: Ints) -> tuple[IntMatrix, Matrix]:
    """One basis for each vertex, and the values of its columns. Slacks follow the arms."""
    (arms, resources), lp, found = net.shape, new_simplex(net), []
    waiting = itertools.combinations(
        [*usable.tolist(), *range(arms, arms + resources)], resources + 1
    )
    while len(bases := np.array(list(itertools.islice(waiting, _AT_ONCE)), np.int64)):
        basic_values(lp, bases, values := np.empty(bases.shape))
        feasible = (values >= 0).all(axis=1)
        found.append((bases[feasible], values[feasible]))
    bases, values = map(np.concatenate, zip(*found, strict=True))
    distinct = np.unique(np.sort(np.where(values > 0, bases, -1)), axis=0, return_index=True)[1]
    return bases[distinct], values[distinct]


def equal_shares(net: Matrix, usable: Ints) -> Floats:
    """The mix whose smallest share is the largest that the budget allows."""
    net, shares = net[usable], np.zeros(len(net))
    if (net.sum(axis=0) <= 0).all():
        shares[usable] = 1 / len(net)
        return shares
    from scipy.optimize import linprog

    # The variables are the part that is split evenly, and each arm's part of the rest.
    columns = np.vstack([net.mean(axis=0), net]).T
    cost, total = -np.eye(1, len(net) + 1)[0], np.ones((1, len(net) + 1))
    even, *rest = linprog(cost, columns, np.zeros(len(columns)), total, [1]).x
    shares[usable] = even / len(net) + np.array(rest)
    return shares
