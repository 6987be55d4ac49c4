"""What a fit says about the arms, the best mix and the regret constant."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bandit_pp.compiled.structs import Floats
from bandit_pp.display import Printable, figure
from bandit_pp.problem import Bandit
from bandit_pp.theory.allocation import solve_programs


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """The posterior of each arm, and of the bound."""

    tree: xr.DataTree
    """An ArviZ DataTree. ``posterior`` holds the parameters by ``chain``, ``draw`` and ``arm``,
    and ``bound`` what follows from each draw: ``means``, ``value`` (z), ``shares``, ``gaps``,
    ``kl_inf`` and ``constant`` (M). ``diagnostics`` and ``candidates`` appear where they apply."""
    bandit: Bandit
    """The problem at the posterior medians, or the likeliest candidates, ready to simulate."""
    prob: float
    """The probability of every interval."""

    @property
    def posterior(self) -> xr.Dataset:
        """The draws of the parameters."""
        return self.tree["posterior"].to_dataset()

    def _draws(self, name: str) -> Floats:
        values = self.tree["bound"].to_dataset()[name].values
        return values.reshape(-1, *values.shape[2:])

    def _interval(self, draws: Floats) -> Floats:
        """The median and the equal-tailed interval, which infinite draws leave well defined."""
        levels = 0.5, (1 - self.prob) / 2, (1 + self.prob) / 2
        return np.nanquantile(draws, levels, axis=0, method="inverted_cdf")

    def _best(self, means: Floats) -> tuple[float, Floats]:
        solved = solve_programs(
            self.bandit.setting.units.scaled[None], means[None], 0 * means[None]
        )
        return float(solved.value[0]), solved.shares[0]

    @property
    def in_best_mix(self) -> xr.DataArray:
        """Each arm's posterior probability of having a share of the best mix."""
        return (self.tree["bound"]["shares"] > 0).mean(("chain", "draw")).rename("in_best_mix")

    @functools.cached_property
    def recommended_shares(self) -> xr.DataArray:
        """The best mix at the posterior medians of the means."""
        shares = self._best(np.median(self._draws("means"), axis=0))[1]
        return self.in_best_mix.copy(data=shares).rename("shares")

    def summary(self) -> pd.DataFrame:
        """Medians and intervals for z, the value of the recommended mix, and M.

        z is a maximum, so where arms nearly tie its posterior lies too high, and so does that of
        the mix that looked best. The first two rows allow for that: their lower ends come from
        bounds that hold for all arms at once, and they cover at any fixed truth. ``z, posterior``
        is the plain posterior, which covers on average over the prior. M has no posterior mean.
        """
        means, shares = self._draws("means"), self.recommended_shares.values
        middle, low, _ = self._interval(means)
        tail, arms = (1 - self.prob) / 2, len(self.bandit.setting.usable)
        floors = middle - (middle - low) * ndtri((1 - tail) ** (1 / arms)) / ndtri(1 - tail)
        # That normal approximation must not run far past the end of a bounded posterior.
        floors = np.maximum(floors, means.min(axis=0) - (low - means.min(axis=0)))
        plain, mixed = self._interval(self._draws("value")), self._interval(means @ shares)
        rows = {
            "z": (self._best(middle)[0], self._best(floors)[0], plain[2]),
            "recommended mix": (middle @ shares, floors @ shares, mixed[2]),
            "z, posterior": plain,
            "M": self._interval(self._draws("constant")),
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["median", "low", "high"])

    def headline(self) -> str:
        names = {
            "z": "Best mean reward z",
            "recommended mix": "Recommended mix",
            "M": "Regret constant M",
        }
        rows = self.summary().map(figure)
        return "\n".join(
            f"{name} = {rows.at[key, 'median']} ({self.prob:.0%} interval "
            f"{rows.at[key, 'low']} to {rows.at[key, 'high']})"
            for key, name in names.items()
        )

    def to_frame(self) -> pd.DataFrame:
        middle, low, high = self._interval(self._draws("means"))
        gap, gap_low, gap_high = self._interval(self._draws("gaps"))
        columns = {
            "pulls": self.tree["constant_data"]["pulls"].values,
            "mean": middle,
            "low": low,
            "high": high,
            "share": self.recommended_shares.values,
            "in best mix": self.in_best_mix.values,
            "gap": gap,
            "gap low": gap_low,
            "gap high": gap_high,
        }
        return pd.DataFrame(columns, pd.Index(self.bandit.names, name="arm"))
