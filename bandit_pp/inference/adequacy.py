"""A posterior predictive check: does a family fit a log well enough for its intervals to hold?

Each arm's mean, spread, share of zeros and skewness are compared with those of replicate samples
from its posterior predictive law. For positive amounts the skewness of their logarithms is compared
too, since it tells heavy tails from light ones in few pulls. A misfit counts only if it is both

- certain: a statistic lies outside the range of all replicates, of which there are up to 2,000 for
  each arm of the log; and
- material: the statistics that differ would move an end of the mean's 95% interval outwards by 30%
  of its half-width, or would halve the interval.

So a large sample may differ from the family in any way that leaves its interval unchanged.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri

from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.inference.posteriors import FittedArm
from bandit_pp.inference.replicates import (
    LOG_SKEWNESS,
    MEAN,
    SKEWNESS,
    SPREAD,
    STATISTICS,
    ZEROS,
    Replicator,
    describe,
)

_MATERIAL = 0.3  # A 95% interval that is too short by this share covers 87% of the time.
_CERTAIN = 2000  # Replicates per arm of the log, so that under 1 log in 250 is refused by chance.
_MOST_DRAWS = 3e7  # The most rewards drawn to confirm one arm's misfit: 300 replicates or more.
_LONGEST = 100_000  # The longest replicate. A longer log is compared with these more variable ones.
_SKEW_EFFECT = 0.8  # The Cornish-Fisher coefficient 0.95, lowered for noise in the sample skewness.
_ENOUGH = 30  # Pulls. With fewer, or with equal rewards, a wide interval is only prudent.
_FEW_ZEROS = 0.05  # A smaller difference in the share of zeros may come from rounding.
_LONGEST_BATCH = 30  # For an independent family, so that a slow drift does not count as dependence.


@dataclass(frozen=True)
class Comparison:
    """One arm's statistics, and those of samples from its posterior predictive law."""

    arm: FittedArm
    observed: Floats
    predicted: Floats  # By sample and statistic.
    ordered: bool  # Whether the spread allows for dependence.

    @property
    def typical(self) -> Floats:
        return np.nanmedian(self.predicted, axis=0)

    def outside(self, tail: float) -> NDArray[np.bool_]:
        """Which statistics lie in the lower or upper ``tail`` of the replicates' distribution."""
        low, high = np.nanquantile(self.predicted, [tail, 1 - tail], axis=0, method="nearest")
        margin = 1e-9 * abs(self.observed) + _FEW_ZEROS * (np.arange(len(low)) == ZEROS)
        return (self.observed + margin < low) | (self.observed - margin > high)

    def _interval(self, statistics: Floats) -> Floats:
        """The 95% interval that these statistics give the mean."""
        root = math.sqrt(self.arm.sample.size)
        steps = np.array([-1.96, 1.96]) + _SKEW_EFFECT * statistics[SKEWNESS] / root
        return statistics[MEAN] + statistics[SPREAD] / root * steps

    @property
    def is_misfit(self) -> bool:
        if not self.outside(0).any():
            return False
        stated = self._interval(self.typical)
        off = self.outside(0.05)
        off[MEAN] = self.outside(0.2)[
            MEAN
        ]  # Its predictions vary far more than a fitted mean does.
        needed = self._interval(np.where(off, self.observed, self.typical))
        beyond = max(stated[0] - needed[0], needed[1] - stated[1])
        too_wide = 0 < np.ptp(needed) < np.ptp(stated) / 2 and self.arm.sample.size >= _ENOUGH
        return bool(beyond > _MATERIAL * np.ptp(stated) / 2 or too_wide)

    @property
    def is_vague(self) -> bool:
        """Whether the posterior's interval is far wider than the observations call for."""
        stated = np.ptp(np.nanquantile(self.arm.means, [0.025, 0.975]))
        return not stated <= 3 * np.ptp(self._interval(self.observed))

    def __str__(self) -> str:
        spread = "the spread, with dependence allowed for," if self.ordered else "the spread"
        names = (
            "the mean",
            spread,
            "the share of zeros",
            "the skewness",
            "the skewness of the logarithms",
        )
        parts = [
            f"{names[k]} is {self.observed[k]:.4g} where the family predicts {self.typical[k]:.4g}"
            for k in np.flatnonzero(self.outside(0))
        ]
        return f"In arm {self.arm.sample.name!r}, {'; '.join(parts)}"


def _compare(arm: FittedArm, arms: int, timed: bool, confirm: bool, rng: Generator) -> Comparison:
    """Compare an arm with a few replicates. With ``confirm``, confirm a misfit with many more."""
    size, count = int(arm.sample.size), int(np.clip(4000 // arms, 40, 200))
    places = np.linspace(0, len(arm.means) - 1, count).astype(int)
    replicator = Replicator(arm.family, arm.predictors(places.tolist()), rng)
    length = min(size, max(_LONGEST // arms, 2000))
    longest_batch = length if arm.family.dependent else _LONGEST_BATCH if timed else 1
    batch = min(math.isqrt(length), longest_batch)
    values = arm.sample.values[:1000]
    amounts = (values >= 0).all() and (values != np.rint(values)).any() and not arm.family.dependent
    observed = describe(
        arm.sample,
        batch,
        LOG_SKEWNESS + bool(amounts and arm.family.impossible(-values.max(keepdims=True))[0]),
    )

    def comparison(replicates: int, length: int) -> Comparison:
        predicted = replicator.statistics(replicates, length, batch, len(observed))
        if length < size and arm.family.reward == "observation":  # Rescale to the log's length.
            means = np.resize(arm.means[places], replicates)
            predicted[:, MEAN] = means + (predicted[:, MEAN] - means) * math.sqrt(length / size)
        return Comparison(arm, observed, predicted, batch > 1)

    found = comparison(count, length)
    if not (confirm and found.is_misfit):
        return found
    length = min(size, _LONGEST)
    return comparison(int(min(_CERTAIN * arms, _MOST_DRAWS / length)), length)


def _shared_excess(comparisons: list[Comparison]) -> str | None:
    """Describe a spread that is too large over all arms together, though in no single one."""
    scores, observed, predicted = [], 0.0, 0.0
    for each in comparisons:
        own, spreads = each.observed[SPREAD], each.predicted[:, SPREAD]
        if (typical := each.typical[SPREAD]) > 0:
            rank = ((spreads < own).sum() + (spreads <= own).sum() + 1) / 2
            scores.append(ndtri(rank / (len(spreads) + 1)))
            observed += (own / typical) ** 2
            predicted += np.nanmean((spreads / typical) ** 2)
    if sum(scores) <= 3.5 * math.sqrt(len(scores)) or observed <= (1 + _MATERIAL) ** 2 * predicted:
        return None
    ratio = math.sqrt(observed / predicted)
    return f"Over {len(scores)} arms, the spread is {ratio:.2g} times what the family predicts"


@dataclass(frozen=True)
class Adequacy:
    """How the families compare with a log."""

    comparisons: dict[str, Comparison]  # For the arms whose family could fail to fit.
    misfit: str | None  # A description of the first misfit found.
    culprits: list[str]  # The arms that the misfit concerns.
    unchecked: list[str]  # The arms whose model cannot be sampled.

    def to_dataset(self) -> xr.Dataset:
        """By arm and statistic: the observed value, and the median and 95% range of the samples."""
        table = np.full((4, len(self.comparisons), len(STATISTICS)), np.nan)
        for arm, each in enumerate(self.comparisons.values()):
            ranges = np.nanquantile(each.predicted, [0.5, 0.025, 0.975], axis=0)
            table[:, arm, : len(each.observed)] = each.observed, *ranges
        columns = dict(zip(("observed", "predicted", "low", "high"), table, strict=True))
        return xr.Dataset(
            {name: (("arm", "statistic"), values) for name, values in columns.items()},
            {"arm": list(self.comparisons), "statistic": list(STATISTICS)},
        )


def check_adequacy(arms: Mapping[str, FittedArm], timed: bool, rng: Generator) -> Adequacy:
    """Compare each arm with its family. ``timed`` says that each arm's rows are in true order."""
    comparisons, culprits, unchecked = {}, list[str](), []
    for name, arm in arms.items():
        if arm.family.fits_any_law and not timed:
            continue
        try:  # Once one misfit is confirmed, the others need no confirmation.
            comparisons[name] = _compare(arm, len(arms), timed, not culprits, rng)
        except ModelError:
            unchecked.append(name)
        else:
            culprits += [name] * (not culprits and comparisons[name].is_misfit)
    if culprits:
        return Adequacy(comparisons, str(comparisons[culprits[0]]), culprits, unchecked)
    shared = _shared_excess(list(comparisons.values()))
    return Adequacy(comparisons, shared, list(comparisons) if shared else [], unchecked)
