"""Set up the backward induction for a setting, and run it on all cores."""

import json
import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats, vectors, zeros
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.execution.run import require_memory, worker_count
from bandit_pp.execution.threads import progress_bar
from bandit_pp.families import Binomial
from bandit_pp.optimum.induction import Induction, fill_tile
from bandit_pp.problem import Setting

MOST_BYTES = 8e9
MOST_RECORDED_ARMS = 8  # One byte holds the best arms of a state.
_CERTAIN = 1e200  # The weight of the Beta prior that represents a known probability.
_WORTH_THREADS = 10**7  # With more states than this, several threads pay off.
_HEIGHT, _WIDTH = 8, 16  # Of a tile of two arms. These were the fastest at 300 rounds.


def _priors(setting: Setting) -> Floats:
    """Each arm's alpha and beta, for the outcome that is wanted."""
    priors = []
    for name, family in zip(setting.names, setting.families, strict=True):
        if not (isinstance(family, Binomial) and family.shape == 1 and family.conjugate):
            raise Unsupported(
                f"The exact optimum needs Bernoulli arms with Beta priors, but arm {name!r} is "
                f"{family}. Use Bernoulli(prior={{'p': pm.Beta.dist(a, b)}}), or another policy."
            )
        known = family.known.get("p")
        priors.append(
            family.alpha_and_beta if known is None else (_CERTAIN * known, _CERTAIN * (1 - known))
        )
    return np.array(priors)[:, :: int(setting.sign)].copy()


@dataclass(frozen=True, eq=False)
class Table:
    """The optimum's value and, if they were recorded, the best arms of every state."""

    successes: float
    states: int
    fewer: NDArray[np.int64]  # As in ``Induction``.
    layers: NDArray[np.int64]  # Where the sheets with each number of first-arm pulls start.
    best: NDArray[np.uint8]  # A bit for each arm. Its length is a multiple of 8.


def _require_solvable(setting: Setting, horizon: int, record: bool) -> int:
    """Return the number of states, or raise an error that says why they cannot be solved."""
    arms = len(setting.names)
    if setting.rounds:
        raise Unsupported("The exact optimum takes no total. Give the budget per_round instead.")
    if setting.budget and setting.budget.rule == "average":
        raise Unsupported(
            "The average rule limits no finite horizon, so it has no exact optimum. Use "
            "rule='strict', or no budget."
        )
    if arms < 2 or (record and arms > MOST_RECORDED_ARMS):
        raise Unsupported(
            f"The exact optimum needs 2 arms or more, and its policy {MOST_RECORDED_ARMS} at most. "
            f"There are {arms:,}."
        )

    def nbytes(rounds: int) -> int:
        recorded = math.comb(rounds + 2 * arms - 1, 2 * arms) * record
        return 8 * math.comb(rounds + 2 * arms - 1, 2 * arms - 1) + recorded

    states = math.comb(horizon + 2 * arms - 1, 2 * arms)
    if nbytes(horizon) > MOST_BYTES:
        longest = next(rounds for rounds in range(horizon) if nbytes(rounds + 1) > MOST_BYTES)
        raise InputError(
            f"{arms} arms over {horizon:,} rounds have {Decimal(states):.2g} states, which take "
            f"{Decimal(nbytes(horizon)) / 10**9:.3g} GB for the {'policy' if record else 'value'}. "
            f"The limit is {MOST_BYTES / 1e9:g} GB: give a horizon of at most {longest:,}."
        )
    require_memory(nbytes(horizon), "Give a shorter horizon.")
    setting.ledger()  # Refuses a budget that can never pay for an arm that it needs.
    return states


def _waves(top: int, height: int, width: int) -> list[list[tuple[int, int]]]:
    """Each tile's most pulls and failures, in groups whose tiles do not wait for each other."""
    waves = defaultdict(list)
    for row, pulls in enumerate(range(top - 1, -1, -height)):
        for column, failures in enumerate(range(top - 1, -1, -width)):
            if failures - width < pulls:
                waves[row + column].append((pulls, failures))
    return [waves[number] for number in sorted(waves)]


def solve(
    setting: Setting, horizon: int, record: bool, workers: int, progress: bool | None
) -> Table:
    """Go backwards through every state. ``record`` keeps the best arms of each."""
    priors, states = _priors(setting), _require_solvable(setting, horizon, record)
    net, size = setting.units.net, 2 * len(priors) - 2
    workers = workers if states > _WORTH_THREADS else 1
    alike = size == 2 and (priors[0] == priors[1]).all() and (net[0] == net[1]).all()
    mirrored = alike and not record and workers == 1
    fewer = np.ones((horizon + 2, size + 1), np.int64)
    fewer[0] = 0
    for length in range(1, size + 1):
        fewer[:, length] = np.cumsum(fewer[:, length - 1])
    starts = np.append(0, np.cumsum(fewer[:0:-1, size]))
    layers = np.append(0, np.cumsum(fewer[horizon:0:-1, size] * np.arange(1, horizon + 1)))
    values, best = np.zeros(starts[-1]), np.zeros(record * (states // 8 + 1) * 8, np.uint8)
    problem = {
        "horizon": horizon,
        "priors": priors,
        "net": net,
        "reserve": [min(each, horizon * int(abs(net).max())) for each in setting.units.reserve],
        "mirrored": mirrored,
        "fewer": fewer,
        "values": values,
        "starts": starts,
        "layers": layers,
        "wins": priors[-1, 0] + np.arange(horizon),
    }
    works = [
        Induction(
            sums=zeros(size, dtype=np.int64),
            children=zeros(len(priors), 2, dtype=np.int64),
            **vectors(len(priors), "chances", "offsets", "arm_values"),
            **problem,
        )
        for _ in range(workers)
    ]
    top = (horizon + 1) // 2 if mirrored else horizon
    height = _HEIGHT if size == 2 and not mirrored else 1
    width = top if workers == 1 else _WIDTH if size == 2 else 1

    def fill(work: Induction, tiles: Iterator[tuple[int, int]]) -> None:
        for pulls, failures in tiles:
            fill_tile(work, pulls, height, failures, width, best)

    with ThreadPoolExecutor(workers) as pool, progress_bar(states, "states", progress) as bar:
        for wave in _waves(top, height, width):
            tiles = iter(wave)  # The threads take from it in turn.
            running = [pool.submit(fill, work, tiles) for work in works[1 : len(wave)]]
            fill(works[0], tiles)
            for future in running:
                future.result()
            bar.update(states - layers[max(wave[0][0] + 1 - height, 0)] - bar.n)
    return Table(float(values[0]), states, fewer, layers, best)


_RECORDED: weakref.WeakValueDictionary[str, Table] = weakref.WeakValueDictionary()


def recorded(setting: Setting, horizon: int) -> Table:
    """The table of best arms, which all threads of a simulation share."""
    key = json.dumps([setting.describe(), horizon])
    if (table := _RECORDED.get(key)) is None:
        table = _RECORDED[key] = solve(setting, horizon, True, worker_count(None), None)
    return table
