"""What a fit says about the arms, the best mix and the regret constant."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bandit_pp import validation
from bandit_pp.budgets.vertices import count_bases, equal_shares
from bandit_pp.compiled.structs import Floats
from bandit_pp.display import Printable, with_interval
from bandit_pp.errors import Unsupported
from bandit_pp.families.results import CHAINS
from bandit_pp.families.samples import columns_of
from bandit_pp.inference.posteriors import FittedArm
from bandit_pp.inference.tree import pointwise_groups
from bandit_pp.problem import Bandit
from bandit_pp.stopping.decision import Decision, checked, decide, observe_checked
from bandit_pp.stopping.rule import new_rule
from bandit_pp.theory.allocation import best_mix, solve_programs

_RESOLVED = 8  # A quantile needs this many draws beyond it.


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """The posterior of each arm, and of the bound."""

    tree: xr.DataTree
    """``posterior`` holds the parameters by ``chain``, ``draw`` and ``arm``, and ``bound`` what
    follows from each draw: ``means``, ``value`` (z), ``shares``, ``gaps``, ``kl_inf`` and
    ``constant`` (M). ``predictive_check``, ``diagnostics`` and ``candidates`` appear where they
    apply. For ArviZ, call :meth:`to_arviz`."""
    bandit: Bandit
    """The problem at the posterior medians, ready to simulate. Finite families are at their
    likeliest candidates, and ``Bounded`` arms draw from their own logged rewards."""
    prob: float
    """The probability of every interval."""
    notes: tuple[str, ...]
    """What a reader must know about how the fit was made."""
    arms: Mapping[str, FittedArm]  # For the package itself.
    _alone: Mapping[str, FittedArm]  # Without borrowing, where an arm has enough pulls for that.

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

    @property
    def _estimates(self) -> Floats:
        return self.tree["constant_data"].to_dataset()["estimate"].values

    @property
    def in_best_mix(self) -> xr.DataArray:
        """Each arm's posterior probability of having a share of the best mix."""
        return (self.tree["bound"]["shares"] > 0).mean(("chain", "draw")).rename("in_best_mix")

    @functools.cached_property
    def recommended_shares(self) -> xr.DataArray:
        """The best mix at the posterior medians of the means; for ``Bounded``, at sample means."""
        shares = best_mix(self.bandit.setting, self._estimates)[1]
        return self.in_best_mix.copy(data=shares).rename("shares")

    def _worst_means(self, means: Floats) -> Floats:
        """Simultaneous bounds on the worse side of each arm's mean."""
        setting = self.bandit.setting
        gains = setting.sign * means
        tail = 1 - ((1 + self.prob) / 2) ** (1 / len(setting.usable))
        resolved = max(tail, _RESOLVED / len(gains))  # Beyond that, the tail is taken as normal.
        middle, low = np.quantile(gains, [0.5, resolved], axis=0, method="inverted_cdf")
        floors = middle - (middle - low) * ndtri(tail) / ndtri(resolved)
        worst_seen = [
            (setting.sign * arm.sample.values).min(initial=np.inf) for arm in self.arms.values()
        ]
        floors = floors.clip(min=np.minimum(gains.min(axis=0), worst_seen))
        return setting.sign * floors.clip(max=setting.sign * self._estimates)

    def summary(self) -> pd.DataFrame:
        """Medians and intervals for z, the value of the recommended mix, and M.

        z is an optimum, so where arms nearly tie its posterior looks too good, and so does that of
        the mix that looked best. The first two rows allow for that: their worse ends come from
        bounds that hold for all arms at once, and they cover at any fixed truth. ``z, posterior``
        is the plain posterior, which covers on average over the prior. M has no posterior mean.
        """
        setting, shares = self.bandit.setting, self.recommended_shares.values
        means = np.stack([arm.means for arm in self._alone.values()], axis=1)
        worst, better_end = self._worst_means(means), 1 if setting.minimize else 2
        best = plain = self._interval(self._draws("value"))
        if self.tree.attrs[
            "borrowed"
        ]:  # Coverage at any truth must not rest on the arms' likeness.
            solved = solve_programs(setting.units.scaled[None], setting.sign * means, 0 * means)
            best = self._interval(setting.sign * solved.value)
        mixed = self._interval(means @ shares)
        value = best_mix(setting, self._estimates)[0]

        def row(*ends: float) -> tuple[float, float, float]:
            return value, min(value, *ends), max(value, *ends)

        rows = {
            "z": row(best_mix(setting, worst)[0], best[better_end]),
            "recommended mix": row(worst @ shares, mixed[better_end]),
            "z, posterior": plain,
            "M": self._interval(self._draws("constant")),
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["median", "low", "high"])

    def decide(self, error: float = 0.05, tolerance: float = 0) -> Decision:
        """Say whether the log settles the best mix, and otherwise about how many more pulls would.

        This is the rule of :meth:`Agent.decide`, so it stays valid however often a growing log is
        checked. The rule reads the rewards themselves, not the posterior. So until the decision is
        settled, its best mix may differ from ``recommended_shares``.

        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["a", "b"], "successes": [30, 60], "count": [100, 100]})
        >>> bp.fit(log, bp.families.Bernoulli()).decide().settled
        True
        """
        (error, tolerance), setting = checked(error, tolerance), self.bandit.setting
        rule, positions = new_rule(setting), {name: i for i, name in enumerate(self.arms)}
        observe_checked(
            rule, setting, *columns_of((arm.sample for arm in self.arms.values()), positions)
        )
        return decide(rule, setting, error, tolerance)

    def gain_over_equal_split(self, shares: Any = None) -> tuple[float, float, float]:
        """By how much a mix beats an equal split per pull, with the two ends of an interval.

        By default the mix is the recommended one. The split is that of ``EqualSplit``. The mix
        was chosen for looking best, so the lower end is widened to hold for every vertex at once,
        as it would be for a normal posterior.
        """
        setting = self.bandit.setting
        shares = np.asarray(self.recommended_shares if shares is None else shares, float)
        contrast = shares - equal_shares(setting.units.scaled, setting.usable)
        gains = setting.sign * np.stack([arm.means for arm in self._alone.values()], axis=1)
        gain, drawn = float(setting.sign * self._estimates @ contrast), gains @ contrast
        middle, low, high = self._interval(drawn)
        tail = (1 - self.prob) / 2
        try:
            mixes = len(setting.vertices.bases)
        except Unsupported:  # There are too many to list, but no more than the bases.
            mixes = count_bases(setting.units.scaled, setting.usable)
        widened = ndtri(tail / mixes) / ndtri(tail)
        return gain, float(min(gain, middle - widened * (middle - low))), float(max(gain, high))

    def to_arviz(self, draws: int = 1000, *, pointwise: bool = True) -> xr.DataTree:
        """Return the fit as ArviZ takes it.

        The result has the groups ``posterior``, which gains each arm's ``mean``, and ``bound``.
        ``pointwise`` adds ``observed_data``, ``posterior_predictive`` and ``log_likelihood``,
        indexed by ``pull``. Pulls are ordered by arm, and the coordinate ``pulled`` names the arm.
        These groups take 16 bytes for each draw and pull, so at most ``draws`` draws are kept.
        ``Bounded`` has no likelihood. For a dependent arm, each reward's likelihood is conditional
        on those before it.

        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["a", "b"], "successes": [3, 6], "count": [10, 10]})
        >>> bp.fit(log, bp.families.Bernoulli()).to_arviz().log_likelihood["reward"].shape
        (4, 250, 20)
        """
        length = self.posterior.sizes["draw"]
        count = min(-(-validation.count("draws", draws, CHAINS) // CHAINS), length)
        kept = np.arange(count) * (length // count)
        groups = {
            name: self.tree[name].to_dataset().isel(draw=kept).assign_coords(draw=np.arange(count))
            for name in ("posterior", "bound")
        }
        for name, values in dict(groups["posterior"].data_vars).items():
            own = values.dropna("arm", how="all") if "arm" in values.dims else values
            if own.shape != values.shape:  # Mixed families.
                groups["posterior"][name] = own.rename(arm=f"{name}_arm")
        groups["posterior"]["mean"] = groups["bound"]["means"]
        groups["bound"] = groups["bound"].drop_dims([] if self.bandit.budget else "resource")
        if validation.flag("pointwise", pointwise):
            places = (np.arange(CHAINS)[:, None] * length + kept).ravel()
            rng = np.random.default_rng([self.tree.attrs["seed"], 1])
            groups |= pointwise_groups(self.arms, places, rng)
        return xr.DataTree.from_dict(groups)

    def headline(self) -> str:
        names = {
            "z": "Lowest mean z" if self.bandit.minimize else "Best mean reward z",
            "recommended mix": "Recommended mix",
            "M": "Regret constant M",
        }
        rows, lines = self.summary(), []
        for key, name in names.items():
            middle, low, high = with_interval(*rows.loc[key])
            lines.append(f"{name} = {middle} ({self.prob:.0%} interval {low} to {high})")
        return "\n".join([*lines, *self.notes])

    def to_frame(self) -> pd.DataFrame:
        _, low, high = self._interval(self._draws("means"))
        gap, gap_low, gap_high = self._interval(self._draws("gaps"))
        columns = {
            "pulls": self.tree["constant_data"]["pulls"].values,
            "mean": self._estimates,
            "low": np.minimum(low, self._estimates),
            "high": np.maximum(high, self._estimates),
            "share": self.recommended_shares.values,
            "in best mix": self.in_best_mix.values,
            "gap": gap,
            "gap low": gap_low,
            "gap high": gap_high,
        }
        return pd.DataFrame(columns, pd.Index(self.bandit.names, name="arm"))
