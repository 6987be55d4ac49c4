r"""How much exploration a problem justifies by a given horizon.

A good policy's regret is linear until it has pulled each worse arm about :math:`\log n / K_j`
times, so fast growth alone proves no fault. Growth counts against a policy only past an
*allowance*: four times :math:`\log n / K_j` pulls, with :math:`K_j` lowered to the information that
the sample means alone carry. That is the level which UCB1 approaches.
"""

import math
from dataclasses import dataclass

import numpy as np

from bandit_pp.checks.likelihood import divergences
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.arm import Arm
from bandit_pp.families.finite import candidates_of
from bandit_pp.theory.bound import Bound

_WIDEST, _OPENING = 4.0, 3.0


def spread(arm: Arm) -> float:
    """Roughly the standard deviation of an arm's rewards."""
    seen = arm.sample(1000, seed=0)
    return float(np.std(seen if arm.family.reward == "observation" else (seen - seen.mean()) ** 2))


def _width(arm: Arm) -> float:
    """The range in Hoeffding's inequality; 0 where only candidates' likelihoods can serve."""
    return arm.family.reward_range or (0.0 if arm.family.members else 2 * spread(arm))


def _nearest(arm: Arm, shifts: Floats) -> Floats:
    """The least divergence to a candidate whose mean lies beyond each shift."""
    if not arm.family.members:
        return np.full(len(shifts), np.inf)
    family = candidates_of(arm, "A divergence")
    moves = np.delete(family.table.means[0], family.position(arm.values)) - arm.mean
    rates = np.array(divergences(arm))
    return np.array([rates[moves / shift > 1].min(initial=np.inf) for shift in shifts])


@dataclass(frozen=True)
class Difficulty:
    """The exploration that a problem justifies at one horizon."""

    horizon: float
    needed: float
    """The rounds that it takes to pull each worse arm log n / K times."""
    pulls: Floats
    """The allowance of each arm's pulls."""
    loss: float
    """The allowance of regret."""
    grain: float
    """The regret that whole pulls alone can cause under a budget: that of a few pulls."""

    @property
    def short(self) -> bool:
        """Whether exploring would take over half of the horizon."""
        return self.needed > self.horizon / 2

    @property
    def excuse(self) -> str:
        if math.isinf(self.needed):
            return "some K is 0, so no horizon is long enough"
        enough = self.horizon  # The horizon of which exploring would take half.
        for _ in range(20):
            enough = 2 * self.needed * math.log(max(enough, 2)) / math.log(max(self.horizon, 2))
        rounded = round(1.05 * enough, 1 - int(math.log10(enough)))
        return (
            f"the horizon is short against the {self.needed:,.0f} rounds that log n / K asks for, "
            f"and one of about {rounded:,.0f} could conclude"
        )


def difficulty_of(bound: Bound, horizon: float) -> Difficulty:
    """Work out the allowances."""
    bandit, allocation = bound.bandit, bound.allocation
    setting, arms = bandit.setting, list(bandit.arms.values())
    reduced, largest = allocation.reduced_costs.values, bound.gaps.values
    mix = [arms[i] for i in np.flatnonzero(allocation.shares.values)]
    worse = np.flatnonzero((largest > 0) & np.isfinite(largest))
    gaps = np.where(reduced > 0, reduced, largest)[worse]

    # Leaving a priced resource unspent is one more worse arm, which takes as long to rule out.
    net = abs(setting.costs - setting.per_round)
    idle = allocation.prices.values * net[reduced <= 0].max(axis=0, initial=0)
    idle = idle[idle > 0]
    every, padding = np.append(gaps, idle), np.full(len(idle), np.inf)
    widths = np.append([_width(arms[i]) for i in worse], np.zeros(len(idle)))
    own = [_nearest(arms[i], setting.sign * gaps[[k]] / 2)[0] for k, i in enumerate(worse)]
    reach = np.append(setting.reach[worse], np.ones(len(idle)))
    with np.errstate(divide="ignore", over="ignore"):
        by_means = 2 * (every / np.maximum(widths, max(map(_width, mix)))) ** 2
        exact = np.append(bound.kl_inf.values[worse], by_means[len(worse) :])
        rivals = [
            np.append(own, padding),
            *(_nearest(arm, -setting.sign * every / 2) for arm in mix),
        ]
        lenient = np.min([exact, by_means, *rivals], axis=0)
        level = math.log(max(horizon, 2))
        needed = (level / np.where(np.isinf(exact), lenient, exact) + 1) / reach
        allowed = np.minimum((_WIDEST * level / lenient + _OPENING) / reach, horizon)

    pulls = np.full(len(arms), horizon)
    pulls[worse] = allowed[: len(worse)]
    grain = 2 * float(allocation.prices.values @ net[setting.usable].max(axis=0))
    loss = float(every @ allowed) + grain
    return Difficulty(float(horizon), float(needed.sum()), pulls, loss, grain)
