"""The bound in rational arithmetic, by listing vertices. It shares no code with the package."""

import itertools
from fractions import Fraction


def _solve(rows, sides):
    table = [[*map(Fraction, row), Fraction(side)] for row, side in zip(rows, sides, strict=True)]
    for i in range(len(table)):
        pivot = next((k for k in range(i, len(table)) if table[k][i]), None)
        if pivot is None:
            return None
        table[i], table[pivot] = table[pivot], table[i]
        table[i] = [value / table[i][i] for value in table[i]]
        for k in range(len(table)):
            if k != i:
                table[k] = [a - table[k][i] * b for a, b in zip(table[k], table[i], strict=True)]
    return [row[-1] for row in table]


def _dot(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


def exact_bound(means, costs, rates):
    """z, the largest gaps and M for normal arms with sigma 1, or None if no mix is feasible."""
    arms, size = len(means), len(rates) + 1
    columns = [
        [row[j] - rate for row, rate in zip(costs, rates, strict=True)] + [1] for j in range(arms)
    ]
    columns += [[int(i == k) for i in range(size)] for k in range(size - 1)]
    scores = [*means, *[0] * (size - 1)]
    values, usable, duals = [], set(), []
    for basis in itertools.combinations(range(len(columns)), size):
        shares = _solve(zip(*(columns[j] for j in basis), strict=True), [0] * (size - 1) + [1])
        if shares is None:
            continue
        if min(shares) >= 0:
            values.append(_dot(shares, [scores[j] for j in basis]))
            usable |= {j for j, share in zip(basis, shares, strict=True) if share > 0}
        prices = _solve([columns[j] for j in basis], [scores[j] for j in basis])
        gaps = [_dot(prices, column) - score for column, score in zip(columns, scores, strict=True)]
        if min(gaps) >= 0:
            duals.append((prices[-1], gaps))
    if not values:
        return None
    optimal = [gaps for value, gaps in duals if value == max(values)]
    largest = [
        max(gaps[j] for gaps in optimal) if j in usable else float("inf") for j in range(arms)
    ]
    counted = [j for j in range(arms) if 0 < largest[j] < float("inf")]
    constant = max(sum(2 * gaps[j] / largest[j] ** 2 for j in counted) for gaps in optimal)
    return float(max(values)), list(map(float, largest)), float(constant)
