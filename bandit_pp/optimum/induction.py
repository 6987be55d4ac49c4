r"""Backward induction over every count of successes and failures.

A state's value is the most successes to expect from there on:
:math:`V = \max_j p_j (1 + V_{\text{success of } j}) + (1 - p_j) V_{\text{failure of } j}`, over the
arms that the balance covers. With fixed costs the balance follows from the counts.

States are grouped into *sheets*, one for each count of the first arm's successes and failures. A
sheet holds all counts of the other arms, and depends only on itself and on the two sheets with one
more pull of the first arm. So it overwrites one of those. Sheets are filled in *tiles*, which span
a range of that arm's pulls and of its failures. A tile's sheets stay in the processor's cache.

Within a sheet, list the other arms' failures and successes in turn, and let ``sums[i]`` be the
total from entry i on. A state's place is its rank by those totals, so a smaller sheet is the start
of a larger one. States that differ only in how the last arm's pulls turned out form a *row*.
"""

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.structs import IntMatrix, Ints, Matrix, Struct, Vector

DEAD_END = -1e30  # The value of an arm that cannot be paid for.
_TIE = 1e-13  # Arms whose values agree to this are equally good.


class Induction(Struct):
    """The problem, and one thread's working memory."""

    horizon: int
    priors: Matrix  # Each arm's alpha and beta.
    net: IntMatrix  # (arm, resource): cost less the rate.
    reserve: Ints
    mirrored: int  # 1 for two interchangeable arms. See ``fill_tile``.
    fewer: IntMatrix  # [total, d]: how many lists of d counts have a sum below the total.
    values: Vector  # The sheets, by the first arm's successes,
    starts: Ints  # and where each starts.
    layers: Ints  # Where the best arms of the sheets with each number of pulls start.
    wins: Vector  # The last arm's alpha plus 0, 1, 2, ...

    sums: Ints
    chances: Vector  # Of each arm's success, in the present row.
    offsets: Vector  # The same chance, or DEAD_END for an arm that cannot be paid for.
    children: IntMatrix  # (arm, outcome): the offset to the row after a failure or a success.
    arm_values: Vector


@inline
def rank(fewer: IntMatrix, sums: Ints) -> int:
    """A state's place in its sheet."""
    place = 0
    for i in range(len(sums)):
        place += fewer[sums[i], len(sums) - i]
    return place


@inline
def _arm_value(offset: float, chance: float, lose: float, win: float) -> float:
    return offset + lose + chance * (win - lose)


@inline
def _apply_budget(work: Induction, pulls: int) -> bool:
    """Mark the arms that a row cannot pay for. Returns whether the row can occur."""
    sums, arms, possible = work.sums, len(work.chances), True
    for resource in range(len(work.reserve)):
        balance = work.reserve[resource] - pulls * work.net[0, resource]
        for arm in range(1, arms):
            later = sums[2 * arm] if arm < arms - 1 else 0
            balance -= (sums[2 * arm - 2] - later) * work.net[arm, resource]
        possible &= balance >= 0
        for arm in range(arms):
            if work.net[arm, resource] > balance:
                work.offsets[arm] = DEAD_END
    return possible


@inline
def _describe_row(work: Induction) -> None:
    """Find each arm's chance and children. The last arm's chance is per unit of ``wins``."""
    sums, size, step = work.sums, len(work.sums), 0
    for arm in range(1, len(work.chances)):
        i, last = 2 * arm - 2, 2 * arm == size
        later = 0 if last else sums[i + 2]
        scale = 1.0 / (work.priors[arm, 0] + work.priors[arm, 1] + sums[i] - later)
        work.chances[arm] = scale if last else scale * (work.priors[arm, 0] + sums[i + 1] - later)
        work.offsets[arm] = 0.0 if last else work.chances[arm]
        for outcome in range(2):
            step += work.fewer[sums[i + outcome] + 1, size - i - outcome - 1]
            work.children[arm, outcome] = step
    work.offsets[0] = work.chances[0]


@inline
def _fill_row(work: Induction, sheet: Vector, above: Vector, start: int, length: int) -> None:
    last, chances, offsets = len(work.chances) - 1, work.chances, work.offsets
    row, wins = sheet[start : start + length], work.wins
    first, own, scale, other = chances[0], offsets[0], chances[last], offsets[last]
    up, lose = above[start:], sheet[start + work.children[last, 0] :]
    win = lose[1:]
    for i in range(length):  # The first and the last arm in one pass, which is all that two need.
        chance = wins[i] * scale
        one, two = (
            _arm_value(own, first, row[i], up[i]),
            _arm_value(other + chance, chance, lose[i], win[i]),
        )
        row[i] = one if one > two else two
    for arm in range(1, last):
        lose, win = sheet[start + work.children[arm, 0] :], sheet[start + work.children[arm, 1] :]
        chance, own = chances[arm], offsets[arm]
        for i in range(length):
            one = _arm_value(own, chance, lose[i], win[i])
            row[i] = one if one > row[i] else row[i]


@inline
def _record_row(
    work: Induction, sheet: Vector, above: Vector, start: int, length: int, best: NDArray[np.uint8]
) -> None:
    """Set a bit for each of the best arms, before the row is overwritten."""
    arm_values, last = work.arm_values, len(work.chances) - 1
    for place in range(start, start + length):
        top = -np.inf
        for arm in range(last + 1):
            chance = work.chances[arm] * (work.wins[place - start] if arm == last else 1.0)
            offset = work.offsets[arm] + (chance if arm == last else 0.0)
            lose = sheet[place + work.children[arm, 0]]
            win = sheet[place + work.children[arm, 1]] if arm else above[place]
            arm_values[arm] = _arm_value(offset, chance, lose, win)
            top = max(top, arm_values[arm])
        bits = 0
        for arm in range(last + 1):
            bits |= (arm_values[arm] >= top - _TIE * abs(top)) << arm
        best[place] = bits


@internal
def _fill_sheet(
    work: Induction,
    pulls: int,
    successes: int,
    sheet: Vector,
    above: Vector,
    best: NDArray[np.uint8],
) -> None:
    """Turn the sheet with one more failure of the first arm into that of these counts."""
    sums, last = work.sums, len(work.sums) - 2
    for i in range(last + 1):
        sums[i] = work.horizon - pulls - 1
    work.chances[0] = (work.priors[0, 0] + successes) / (
        work.priors[0, 0] + work.priors[0, 1] + pulls
    )
    while sums[0] >= work.mirrored * pulls:
        _describe_row(work)
        if work.mirrored and sums[0] == pulls:
            work.offsets[0] = DEAD_END
        if _apply_budget(work, pulls):
            start, length = rank(work.fewer, sums), sums[last] + 1
            if len(best):
                _record_row(work, sheet, above, start, length, best)
            _fill_row(work, sheet, above, start, length)
        i = last
        while i and not sums[i]:
            i -= 1
        sums[i] -= 1
        for k in range(i + 1, last + 1):
            sums[k] = sums[i]


@inline
def _mirror(work: Induction, pulls: int) -> None:
    """Use symmetry at equal pulls: a state's value is the larger of its own and its swap's."""
    values, starts, row = work.values, work.starts, work.fewer[pulls, 2]
    for one in range(pulls + 1):
        for other in range(one):
            here, there = starts[one] + row + other, starts[other] + row + one
            values[here] = values[there] = max(values[here], values[there])


@kernel
def fill_tile(
    work: Induction, pulls: int, height: int, failures: int, width: int, best: NDArray[np.uint8]
) -> None:
    """Fill the sheets from these pulls and failures of the first arm down.

    The tiles with more pulls or more failures must be done. ``best`` is empty, or has room for the
    best arms of all states.

    If the arms are ``mirrored``, a tile is one whole layer. Only states in which the second arm has
    at least as many pulls are filled. With equally many, only a pull of the second is tried.
    """
    for lost in range(failures, max(failures - width, -1), -1):
        for pulled in range(pulls, max(pulls - height, lost - 1), -1):
            won, size = pulled - lost, work.fewer[work.horizon - pulled, len(work.sums)]
            sheet, above = work.values[work.starts[won] :], work.values[work.starts[won + 1] :]
            own = best[work.layers[pulled] + won * size :][:size]
            _fill_sheet(work, pulled, won, sheet, above, own)
    if work.mirrored:
        _mirror(work, pulls)
