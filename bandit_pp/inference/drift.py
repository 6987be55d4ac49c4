"""Compare the arms of a timed log within periods.

A reward is modelled as an arm effect plus a period effect, fitted by weighted least squares. Two
things can make a fit that pools the periods misleading:

- *drift*: rewards change over time and so do the arms' shares, which biases the overall means;
- *unsteadiness*: an arm-by-period interaction. The arms' differences change between periods by more
  than chance allows, so the log holds less evidence than its number of pulls suggests.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc, ndtri

from bandit_pp.compiled.structs import Floats

_PULLS_A_PERIOD, _FEWEST_PERIODS = 40, 8
_MOST_ARMS = 600
# A bias matters above these fractions of a difference's standard error and of its size.
_MATERIAL_BIAS, _MATERIAL_SHARE = 0.5, 0.2
_MATERIAL_VARIANCE = 1.3**2
_FALSE_ALARM, _FALSE_ALARM_IF_DECISIVE = 1e-3, 0.02


def _periods(times: NDArray[np.generic], counts: Floats, pulls: float) -> NDArray[np.intp]:
    """Assign sorted times to periods of about ``pulls`` pulls each. Equal times share a period."""
    fresh = np.append(True, times[1:] != times[:-1])
    blocks = (np.cumsum(counts) - counts)[fresh] // pulls
    return (np.cumsum(np.append(True, blocks[1:] != blocks[:-1])) - 1)[np.cumsum(fresh) - 1]


def _main_arms(log: pd.DataFrame, sign: float) -> pd.DataFrame:
    """If there are too many arms, keep those that look best and those with the most pulls."""
    if len(log["arm"].cat.categories) <= _MOST_ARMS:
        return log
    counts = log["count"] if "count" in log else pd.Series(1, log.index)
    sizes, totals = (
        each.groupby(log["arm"], observed=True).sum() for each in (counts, counts * log["reward"])
    )
    kept = [
        *(sign * totals / sizes).nlargest(_MOST_ARMS // 2).index,
        *sizes.nlargest(_MOST_ARMS // 2).index,
    ]
    log = log[log["arm"].isin(kept)]
    return log.assign(arm=log["arm"].cat.remove_unused_categories())


def _long_run_factors(arms: NDArray[np.intp], residuals: Floats) -> Floats:
    """The factor by which dependence inflates the variance of each arm's mean, under an AR(1)."""
    order = np.argsort(arms, kind="stable")
    arms, residuals = arms[order], residuals[order]
    products = np.append(0, residuals[1:] * residuals[:-1] * (arms[1:] == arms[:-1]))
    rho = (np.bincount(arms, products) / (np.bincount(arms, residuals**2) + 1e-300)).clip(0, 0.999)
    return (1 + rho) / (1 - rho)


class Periods:
    """A timed log's arms, compared overall and within periods. Rewards must not be all equal."""

    def __init__(self, log: pd.DataFrame, sign: float, dependent: bool) -> None:
        log, self.sign = _main_arms(log, sign), sign
        self.names, arms = (
            log["arm"].cat.categories,
            log["arm"].cat.codes.to_numpy().astype(np.intp),
        )
        counts = log["count"].to_numpy(float) if "count" in log else np.ones(len(log))
        sizes, rewards = np.bincount(arms, counts), log["reward"].to_numpy() - log["reward"].iloc[0]
        self.means = np.bincount(arms, counts * rewards) / sizes
        residuals = rewards - self.means[arms]
        length = float(sizes.sum()) / _FEWEST_PERIODS
        length = length if dependent else min(length, max(_PULLS_A_PERIOD, 4 * len(sizes)))
        periods = _periods(log["time"].values, counts, max(length, 2))
        pulls, sums = (
            sparse.csr_array((each, (arms, periods))) for each in (counts, counts * residuals)
        )
        squares = np.bincount(arms, counts * residuals**2)
        variances = np.maximum(squares / sizes, squares.sum() / sizes.sum()).clip(min=1e-150)
        kurtoses = np.bincount(arms, counts * (residuals**2 / variances[arms]) ** 2) / sizes
        if dependent:
            cell = np.repeat(np.arange(len(sizes)), np.diff(pulls.indptr)), pulls.indices
            levels = sparse.csr_array((sums[cell] / pulls.data, cell), pulls.shape)
            variances = variances * _long_run_factors(arms, residuals - levels[arms, periods])
        self.noise = variances / sizes  # The variance of each overall mean.
        self._fit(pulls.tocoo(), sums, variances, kurtoses)

    def _fit(
        self, pulls: sparse.coo_array, sums: sparse.csr_array, variances: Floats, kurtoses: Floats
    ) -> None:
        arms, periods = pulls.coords
        weights, levels = pulls.data / variances[arms], sums[arms, periods] / pulls.data
        totals = np.bincount(periods, weights)

        def centred(values: Floats) -> Floats:
            return values - (np.bincount(periods, weights * values) / totals)[periods]

        scaled = sparse.csr_array((weights / np.sqrt(totals[periods]), (arms, periods)))
        sizes, axes = np.linalg.eigh(np.diag(1 / self.noise) - (scaled @ scaled.T).toarray())
        known = sizes > 1e-9 / self.noise.min()  # Arms that share no period cannot be compared.
        self._root, self._unknown = axes[:, known] / np.sqrt(sizes[known]), axes[:, ~known]
        shifts = self._root @ (self._root.T @ np.bincount(arms, weights * centred(levels)))
        self.within = self.means + shifts
        degrees = len(weights) - len(totals) - known.sum()
        self.overlap = degrees >= (len(weights) - len(self.means)) / 4 and known.any()
        # Pearson's statistic, with fewer degrees of freedom where tails are heavy.
        self.excess = weights @ centred(levels - shifts[arms]) ** 2 / max(degrees, 1)
        degrees /= 1 + np.mean((kurtoses[arms] - 3).clip(min=0) / pulls.data) / 2
        certain = degrees > 0 and chdtrc(degrees, degrees * self.excess) < _FALSE_ALARM
        self.is_unsteady = bool(certain and self.excess > _MATERIAL_VARIANCE)

    @property
    def _leader(self) -> int:
        return int((self.sign * self.means).argmax())

    @property
    def _rivals(self) -> list[int]:
        """The arms that share periods with the leader, best first."""
        apart = abs(self._unknown - self._unknown[self._leader]).max(axis=1, initial=0) > 1e-6
        return [
            int(arm)
            for arm in np.argsort(-self.sign * self.within)
            if arm != self._leader and not apart[arm]
        ]

    def _compare(self, rival: int) -> tuple[float, float, float, float]:
        """The leader's mean less a rival's, overall and within periods, each with its variance."""
        leader = self._leader
        return (
            self.means[leader] - self.means[rival],
            self.noise[leader] + self.noise[rival],
            self.within[leader] - self.within[rival],
            float(((self._root[leader] - self._root[rival]) ** 2).sum()),
        )

    @property
    def isolation(self) -> str | None:
        """A warning if the leader shares no period with any other arm; otherwise None."""
        if self._rivals or len(self.names) < 2:
            return None
        return (
            f"{self.names[self._leader]!r} shares no period with another arm, so a drift over time "
            "would pass for a difference between arms."
        )

    @property
    def drift(self) -> str | None:
        """Describe a drift that distorts the comparison of the leader with another arm."""
        for rival in self._rivals:
            overall, noise, within, variance = self._compare(rival)
            bias, decisive = abs(overall - within), overall * within < 0 and overall**2 > 4 * noise
            level = (_FALSE_ALARM_IF_DECISIVE if decisive else _FALSE_ALARM) / len(self.names)
            error = np.sqrt(max(variance - noise, 0) * (self.excess if self.is_unsteady else 1))
            if bias > max(
                ndtri(1 - level / 2) * error,
                _MATERIAL_BIAS * noise**0.5,
                _MATERIAL_SHARE * abs(within),
            ):
                return (
                    "The rewards drift over time, and the arms were pulled at different times. The "
                    f"mean of {self.names[self._leader]!r} less that of {self.names[rival]!r} is "
                    f"{overall:.3g} overall, but {within:.3g} ± {variance**0.5:.2g} within periods"
                )
        return None

    @property
    def unsteadiness(self) -> str:
        """A description of the unsteadiness, for use when ``is_unsteady``."""
        return (
            f"The arms' differences vary between periods {self.excess**0.5:.1f} times as much as "
            "independent pulls allow, so intervals that pool the periods are that much too narrow"
        )

    @property
    def is_overconfident(self) -> bool:
        """Whether a lead that looks clear is in doubt, once the unsteadiness is allowed for."""
        leads = [overall**2 / noise for overall, noise, *_ in map(self._compare, self._rivals)]
        return self.is_unsteady and any(1.5**2 < lead < 4**2 * self.excess for lead in leads)
