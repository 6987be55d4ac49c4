"""Special affordable mixes: the vertices, each optimal at some means, and the most even mix."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bandit_pp.budgets.simplex import Simplex, basic_values, find_feasible, new_simplex
from bandit_pp.compiled.structs import Floats, IntMatrix, Ints, Matrix

_AT_ONCE = 50_000
MOST_BASES, MOST_FEASIBLE = 3_000_000, 50_000  # A program within either limit can be listed.


class Vertices(NamedTuple):
    """A row for each vertex of the allocation program."""

    bases: Ints  # Its basic columns: arms, then slacks.
    columns: Ints  # The same, with -1 for a column whose value is 0.
    shares: Floats  # Each column's share of the pulls, which is 0 for a slack.


def count_bases(net: Matrix, usable: Ints) -> int:
    """How many bases the program has, feasible or not."""
    return math.comb(len(usable) + net.shape[1], net.shape[1] + 1)


def _every_basis(usable: Ints, arms: int, resources: int) -> Iterator[IntMatrix]:
    columns = [*usable.tolist(), *range(arms, arms + resources)]
    waiting = itertools.combinations(columns, resources + 1)
    while len(bases := np.array(list(itertools.islice(waiting, _AT_ONCE)), np.int64)):
        yield bases


def _bases_by_pivoting(lp: Simplex, usable: Ints) -> IntMatrix | None:
    """The bases that pivots reach from a feasible one; None if there are too many.

    Share limits give a program many more bases than feasible ones, and this visits only those.
    """
    columns = np.append(usable, lp.arms + np.arange(len(lp.basis) - 1))
    find_feasible(lp)
    found = [tuple(sorted(lp.basis.tolist()))]
    seen = set(found)
    for basis in found:
        inverse = np.linalg.inv(lp.columns[list(basis)].T)
        directions = inverse @ lp.columns[columns].T
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = np.where(directions > 1e-9, inverse[:, -1:].clip(min=0) / directions, np.inf)
        leaves = (steps < np.inf) & (steps <= steps.min(axis=0) * (1 + 1e-9) + 1e-12)
        for row, place in np.argwhere(leaves).tolist():
            other = tuple(sorted({*basis[:row], *basis[row + 1 :], int(columns[place])}))
            if len(other) == len(basis) and other not in seen:
                seen.add(other)
                found.append(other)
        if len(found) > MOST_FEASIBLE:
            return None
    return np.array(found, np.int64)


def list_vertices(net: Matrix, usable: Ints) -> tuple[IntMatrix, Matrix] | None:
    """One basis for each vertex, and the values of its columns; None if there are too many.

    Slacks follow the arms.
    """
    lp, found, count = new_simplex(net), [], count_bases(net, usable)
    reached = _bases_by_pivoting(lp, usable) if count > _AT_ONCE and net.shape[1] > 2 else None
    if reached is None and count > MOST_BASES:
        return None
    for bases in _every_basis(usable, *net.shape) if reached is None else [reached]:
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
