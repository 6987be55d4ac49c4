r"""The regret to expect of a good policy at a finite horizon. It is an approximation, not a bound.

With k arms, a worse arm whose largest share is x gets about :math:`\log(1 + n K x / k) / K` pulls.
That is an equal share of the rounds while the arm cannot be told from the best, and tends to
:math:`\log n / K`. A strict budget adds the value of the balance left at the end, and a reserve
subtracts the reward that it buys.

A budget also adds the risk of wrongly abandoning an expensive arm of the mix. Let x be its share, d
the drop in its mean that would leave a resource unspent, and K the divergence to that mean. The
risk is about :math:`\frac23 x^3 d n / (1 + n K / 4)^2`, a form fitted to the default policy on two
normal arms.
"""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp.compiled.structs import Floats
from bandit_pp.display import figure


class Forecast(float):
    """The regret to expect, as a float. ``pulls`` is by arm, and sums to ``horizon``."""

    pulls: xr.DataArray
    horizon: int

    @property
    def regret(self) -> float:
        """The regret as a plain float."""
        return float(self)

    def __repr__(self) -> str:
        rounds = f"{self.horizon:,} round" + "s" * (self.horizon > 1)
        return f"A regret of about {figure(float(f'{self:.2g}'))} in {rounds}"

    __str__ = float.__repr__


def _unspent(bound: Any) -> float:
    """The value of the final balance: half an expensive pull, or more with several resources."""
    setting, best = bound.bandit.setting, bound.allocation
    steps = np.ptp(setting.costs[best.shares.values > 0], axis=0)
    return float(best.prices.values @ steps) * (1.5 if len(steps) > 1 else 0.5) * setting.strict


def _risk_of_idling(bound: Any, horizons: Floats) -> Floats:
    """The regret from runs that wrongly abandon an expensive arm, leaving a resource unspent."""
    setting, shares, prices = bound.bandit.setting, bound.allocation.shares, bound.allocation.prices
    played, binding = shares.values > 0, prices.values > 0
    if not binding.any():
        return 0 * horizons
    net = (setting.costs - setting.per_round)[np.ix_(played, binding)]
    effects = np.linalg.pinv(np.column_stack([net, np.ones(len(net))]))[:-1]  # Of means on prices.
    drops = np.full(len(played), np.inf)
    with np.errstate(divide="ignore"):
        drops[played] = (prices.values[binding, None] / effects.clip(min=0)).min(axis=0)
    downward = dataclasses.replace(setting.model, sign=-setting.sign)
    kl_inf = downward.infima(bound.bandit.truth, drops[None], 0 * shares.values[None], int)[0]
    dear = kl_inf < np.inf
    losses = 2 / 3 * shares.values[dear] ** 3 * drops[dear] * horizons[:, None]
    return (losses / (1 + horizons[:, None] * kl_inf[dear] / 4) ** 2).sum(axis=1)


def _explored(even: Floats, kl_inf: Floats) -> Floats:
    """The pulls of worse arms, given what an equal split would give them at each horizon."""
    with np.errstate(invalid="ignore"):
        learning = np.log1p(even * kl_inf) / kl_inf
    return np.where(kl_inf > 0, np.fmax(learning, np.minimum(even, 1)), even)


def expected(bound: Any, horizons: Floats) -> tuple[Floats, Floats]:
    """The regret at each horizon, and the pulls by horizon and arm."""
    setting, gaps = bound.bandit.setting, bound.gaps.values
    worse = (gaps > 0) & (gaps < np.inf)
    even = horizons[:, None] * setting.reach[worse] / len(setting.usable)
    explored = _explored(even, bound.kl_inf.values[worse])
    if setting.model.joint:  # Take the cheaper: rule out each arm alone, or as the program does.
        with np.errstate(divide="ignore"):
            planned = _explored(even, 1 / bound.exploration.values[worse])
        explored = np.where(((planned - explored) @ gaps[worse] < 0)[:, None], planned, explored)
    pulls = np.zeros((len(horizons), len(gaps)))
    pulls[:, worse] = explored
    regret = pulls[:, worse] @ gaps[worse] + _unspent(bound) + _risk_of_idling(bound, horizons)
    if setting.budget:  # A reserve buys reward at the prices, as far as better arms can use it.
        best, gains = bound.allocation, bound.bandit.gains
        room = gains[setting.usable].max() - setting.sign * best.value
        regret -= np.minimum(best.prices.values @ setting.reserve, horizons * room)
    return regret, np.array([_with_mix(bound, *each) for each in zip(horizons, pulls, strict=True)])


def _with_mix(bound: Any, horizon: float, explored: Floats) -> Floats:
    """Give the other rounds to the best mix's arms, so that binding resources are used up."""
    setting, best = bound.bandit.setting, bound.allocation
    played, binding = best.shares.values > 0, best.prices.values > 0
    pulls = explored + (horizon - explored.sum()) * best.shares.values
    if binding.any():
        net = (setting.costs - setting.per_round)[:, binding].T
        rows, left = (
            np.vstack([net, np.ones(len(pulls))]),
            setting.reserve[binding] - net @ pulls,
        )
        change = np.linalg.lstsq(rows[:, played], np.append(left, 0))[0]
        falling = change < 0
        pulls[played] += change * (pulls[played][falling] / -change[falling]).min(initial=1)
    return pulls * (horizon / pulls.sum())
