r"""An empirical-Bayes prior: arms with little data borrow strength from the whole log.

A flat prior ranks 0 clicks in 24 above 11 in 515. Here each arm gets :math:`\kappa` pseudo-pulls,
distributed as the pooled log. :math:`\kappa` is the variance within arms divided by the variance
between their true means (Bühlmann and Straub 1970), so arms that plainly differ borrow little. An
arm that differs from the pool by more than chance borrows still less, as under a heavy-tailed
prior.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.base import Family
from bandit_pp.families.samples import Sample
from bandit_pp.problem import Setting
from bandit_pp.theory.allocation import best_mix

_FEWER = 0.75  # An arm with under this share of another's pulls is the less tried one.
_MOST_VALUES = 200


def can_borrow(setting: Setting) -> bool:
    """Whether there are several arms, all of one independent family with its default prior."""
    family = setting.families[0]
    return len(setting.names) > 1 and set(setting.families) == {family} and family.has_default_prior


def _means(samples: Sequence[Sample]) -> Floats:
    return np.array([each.total(each.values) / each.size for each in samples])


class _Pool:
    """A group of arms that share a prior. ``pulls`` is each arm's number of pseudo-pulls."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples, means, arms = samples, _means(samples), len(samples)
        sizes = np.array([each.size for each in samples])
        squares = np.array(
            [each.total((each.values - m) ** 2) for each, m in zip(samples, means, strict=True)]
        )
        total = sizes.sum()
        between = sizes @ (means - sizes @ means / total) ** 2
        variance = (squares.sum() + (squares.sum() + between) / total) / (total - arms + 1)
        # Where the means seem equal, their variance is put at its own standard error, not at 0.
        excess = max(between - (arms - 1) * variance, 0) + np.sqrt(2 * (arms - 1)) * variance
        self.pulls, self.weights, self.mean = np.zeros(arms), np.ones(arms), float(means[0])
        if excess:
            spread = excess / (total - sizes @ sizes / total)
            credibility = spread / (spread + variance / sizes)
            self.weights, self.mean = (
                credibility / credibility.sum() / sizes,
                float(credibility @ means / credibility.sum()),
            )
            distances = (means - self.mean) ** 2
            own = np.maximum(
                (squares + variance + distances * sizes / (sizes + 1)) / (sizes + 1), variance
            )
            beyond_chance = (distances - max(2 * np.log(arms), 4) * own / sizes).clip(min=0)
            self.pulls = variance / np.maximum(spread, beyond_chance)

    def enlarged(self, family: Family) -> dict[str, Sample]:
        """Each arm's sample, with the pulls that it borrows."""
        if not self.pulls.any():
            return {each.name: each for each in self.samples}
        own = [each.weighted(family) for each in self.samples]
        values, places = np.unique(np.concatenate([v for v, _ in own]), return_inverse=True)
        parts = [counts * weight for (_, counts), weight in zip(own, self.weights, strict=True)]
        shares: Any = np.bincount(places, np.concatenate(parts))
        if (
            len(values) > _MOST_VALUES
            and not family.impossible((few := _fewer(values, shares))[0]).any()
        ):
            values, shares = few
        return {
            each.name: Sample(
                each.name, np.append(v, values), np.append(n, pulls * shares), borrows=True
            )
            for each, (v, n), pulls in zip(self.samples, own, self.pulls, strict=True)
        }


class Borrowing:
    """The pseudo-pulls that each arm of a log borrows from the others.

    Under a budget, expensive arms are expected to pay more, and must not raise the prior of cheap
    ones. So the arms that look better than the worst arm of the best mix form a separate pool.
    """

    def __init__(self, setting: Setting, samples: Sequence[Sample]) -> None:
        self._setting, self._means = setting, _means(samples)
        self._sizes, gains = np.array([each.size for each in samples]), setting.sign * self._means
        better = gains > gains[best_mix(setting, self._means)[1] > 0].min()
        self._pools, self.pulls, self._lent = [], np.zeros(len(samples)), np.zeros(len(samples))
        for arms in filter(len, map(np.flatnonzero, (~better, better))):
            self._pools.append(pool := _Pool([samples[arm] for arm in arms.tolist()]))
            self.pulls[arms], self._lent[arms] = pool.pulls, pool.pulls * pool.mean

    def changes(self, estimates: Sequence[float]) -> bool:
        """Whether borrowing drops a less tried arm from the best mix at these estimates."""
        sizes, before = self._sizes, best_mix(self._setting, estimates)[1] > 0
        after = (
            best_mix(self._setting, (sizes * self._means + self._lent) / (sizes + self.pulls))[1]
            > 0
        )
        return bool((sizes[before & ~after] < _FEWER * sizes[after].max()).any())

    def enlarged(self) -> dict[str, Sample]:
        """Each arm's sample, with the pulls that it borrows."""
        family = self._setting.families[0]
        return {name: each for pool in self._pools for name, each in pool.enlarged(family).items()}


def _fewer(values: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Merge sorted neighbours into their mean. A frequent value, such as 0, stays as it is."""
    steps = np.floor(np.append(0, np.cumsum(shares)) * _MOST_VALUES)
    groups = np.unique(steps[1:] + steps[:-1], return_inverse=True)[1]
    merged: Any = np.bincount(groups, shares)
    return (np.bincount(groups, shares * values) / merged).clip(values[0], values[-1]), merged
