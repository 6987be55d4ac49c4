"""Detect a table's rows of totals, so that they are not read as an arm.

A row is a total only if both its name and its numbers say so. An arm may be called "All", and an
arm with any other name may equal the sum of two others by chance.
"""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bandit_pp.errors import InputError
from bandit_pp.logs.tables import Table, key

Floats = NDArray[np.float64]
Marks = NDArray[np.bool_]

# Hardly any arm has a name that matches _SURELY, so a looser match of the numbers is enough there.
_SURELY = re.compile(r"^\W*(grand|sub)?\W?totals?\W*(\(.*\))?$")
_PERHAPS = re.compile(
    r"(?<![a-z])((grand|sub)?total[es]?|totaal|sum(s|me|ma)?|all|both|overall|combined|pooled"
    r"|(ins)?gesamt\w*|合计|合計|总计|итого)(?![a-z])"
)
_ROUNDING = 0.01  # Rewards that are shown with two or three digits add up only this well.


def refuse_totals(
    table: Table, codes: NDArray[np.integer], names: list[str], values: Mapping[str, Floats]
) -> None:
    """Refuse totals and subtotals. ``values`` has the rewards, successes and counts of the log."""
    for pattern in (_SURELY, _PERHAPS):
        suspects = np.array([bool(pattern.search(key(name))) for name in names])
        if not suspects.any():
            continue
        if rows := _find(codes, suspects[codes], values, sure=pattern is _SURELY):
            raise InputError(
                f"{names[codes[rows[0]]]!r} in {table.where(rows[0])} is the sum of other rows. "
                "Delete the rows of totals or, if it is an arm, rename it."
            )


def _find(
    codes: NDArray[np.integer], marked: Marks, values: Mapping[str, Floats], sure: bool
) -> list[int]:
    """List the marked rows that are totals. As in a spreadsheet, a missing value adds nothing."""
    values = {role: np.where(np.isnan(each), 0, each) for role, each in values.items()}
    rows, slack = np.flatnonzero(marked), _ROUNDING if sure else 0
    pulls = values.get("count")

    def adds_up(numbers: Floats, tolerance: float) -> Marks:
        return abs(_sums(numbers, rows) - numbers[rows]) <= tolerance * abs(numbers[rows])

    if pulls is None:
        sizes, matches = values["reward"], adds_up(values["reward"], _ROUNDING)
    else:
        if "successes" in values:
            earned = values["successes"]
            matches = adds_up(earned, slack)
        else:  # Beside a total count stands the mean reward, or the sum of the column.
            earned = values["reward"] * pulls
            matches = adds_up(earned, _ROUNDING) | adds_up(values["reward"], _ROUNDING) | sure
        sizes, matches = pulls, matches & adds_up(pulls, slack)
        # Subtotals that stand apart from their rows still add up to the rest of the table.
        if 3 * len(rows) <= len(codes) and all(
            np.isclose(2 * each[rows].sum(), each.sum(), rtol=1e-12) for each in (pulls, earned)
        ):
            return rows.tolist() if pulls.any() else []

    # Every row with that name must be a sum of several terms: 1 = 1 + 0 proves nothing.
    genuine = np.bincount(codes[rows], ~matches.any(axis=0)) > 0
    if genuine[codes[rows]].all():
        return []
    several = _sums(((sizes != 0) | sure).astype(float), rows) >= 2
    return rows[(matches & several).any(axis=0) & ~genuine[codes[rows]]].tolist()


def _sums(numbers: Floats, rows: NDArray[np.intp]) -> Floats:
    """Give four sums that each of ``rows`` may hold.

    They cover the block above it, the block below it, all blocks, and every row but itself.
    A block is the stretch between two of ``rows``.
    """
    others = np.append(0.0, numbers)
    others[rows + 1] = 0
    blocks = np.add.reduceat(others, np.append(0, rows + 1))
    whole = np.full(len(rows), blocks.sum())
    return np.stack([blocks[:-1], blocks[1:], whole, numbers.sum() - numbers[rows]])
