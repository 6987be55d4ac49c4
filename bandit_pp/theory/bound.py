r"""The asymptotic lower bound on regret (Burnetas, Kanavetas and Katehakis 2017).

Any policy that keeps to the strict budget rule, and whose regret is below every power of
:math:`n` at every parameter, has :math:`\liminf \text{regret} / \log n \ge M = \sum_j \phi_j /
K_j`. Without a budget this is the constant of Lai and Robbins (1985). On a degenerate program, and
where arms share parameters, M comes from the information program (Graves and Lai 1997).
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp import validation
from bandit_pp.budgets import gaps as geometry
from bandit_pp.budgets.budget import Name
from bandit_pp.compiled.structs import Floats
from bandit_pp.display import Printable, figure
from bandit_pp.errors import InputError
from bandit_pp.families.arm import Arm
from bandit_pp.families.members import spell
from bandit_pp.families.results import Estimate, Infimum
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.theory.allocation import Allocation, solve_allocation
from bandit_pp.theory.constant import TOLERANCE, Constants, constants
from bandit_pp.theory.forecast import Forecast, expected

FORMULA = "the sum of each gap over its K"


@dataclass(frozen=True, repr=False)
class Rival:
    """Parameters at which another mix would be better, and which are hard to rule out."""

    arms: dict[Name, Arm]
    """The arms whose parameters differ from the truth; for a joint model, all of them."""
    part: float
    """The part of M that ruling it out costs."""

    def __repr__(self) -> str:
        first = next(iter(self.arms.values()), None)
        where = spell(first.values) if first and first.family.joint else self.arms
        return f"Rival at {where}: {figure(self.part)} of M"


@dataclass(frozen=True, repr=False, eq=False)
class Bound(Printable):
    """The regret constant and what it is made of."""

    constant: Estimate
    """M. Its ``standard_error`` is 0 unless a declared process had to be simulated."""
    upper: float
    """An upper bound on the tight constant. It equals M to six digits once ``solved``."""
    exploration: xr.DataArray
    """Each arm's pulls per unit of log n. Arms with no gap have 0, since theirs cost nothing."""
    rivals: tuple[Rival, ...]
    """The rivals whose constraints bind, with the costliest first."""
    method: str
    """The method that gave M."""
    gaps: xr.DataArray
    """How much better each arm's mean must be to join the mix; infinite if never affordable."""
    kl_inf: xr.DataArray
    """K, the least divergence to a member with such a mean. In a joint model, that member must
    also leave the arms with no gap as they are."""
    terms: xr.DataArray
    """Each arm's part of M."""
    allocation: Allocation
    """The best mix."""
    infima: dict[Name, Infimum]
    """For each arm, the closest member and the method that found it."""
    bandit: Bandit
    """The problem."""

    @property
    def solved(self) -> bool:
        """Whether the bounds have met. If not, M is still a valid lower bound."""
        return self.upper <= self.constant * (1 + 2 * TOLERANCE)

    def forecast(self, horizon: int) -> Forecast:
        """The regret to expect of a good policy over so many rounds, with each arm's ``pulls``.

        It is an approximation, not a bound. Unlike M log n, it holds at practical horizons.

        >>> arms = [bp.families.Bernoulli().at(p=p) for p in (0.5, 0.45)]
        >>> bp.lower_bound(bp.Bandit(arms)).forecast(10_000)
        A regret of about 33 in 10,000 rounds
        """
        horizon = validation.count("horizon", horizon)
        regret, pulls = expected(self, np.array([float(horizon)]))
        found = Forecast(regret[0])
        found.horizon, found.pulls = horizon, self.gaps.copy(data=pulls[0]).rename("pulls")
        return found

    def headline(self) -> str:
        error = f" ± {self.constant.standard_error:.2g}" * bool(self.constant.standard_error)
        unsolved = f", a lower bound: the tight one is at most {figure(self.upper)}" * (
            not self.solved
        )
        constant = f"Regret constant M = {figure(self.constant)}{error}{unsolved}"
        return f"{self.allocation.headline()}\n{constant}"

    def to_frame(self) -> pd.DataFrame:
        columns = {
            "share": self.allocation.shares,
            "gap": self.gaps,
            "K": self.kl_inf,
            **({} if self.method == FORMULA else {"exploration": self.exploration}),
            "part of M": self.terms,
        }
        results = pd.DataFrame({name: column.to_series() for name, column in columns.items()})
        return pd.concat([self.bandit.to_frame().iloc[:, 1:], results], axis=1)


def _rivals(bandit: Bandit, found: list[Infimum], result: Constants) -> tuple[Rival, ...]:
    if result.last_program is None:
        parts = zip(bandit.names, found, result.terms[0].tolist(), strict=True)
        rivals = [Rival({name: k.closest}, part) for name, k, part in parts if part and k.closest]
        return tuple(sorted(rivals, key=lambda rival: -rival.part))
    (solutions, search), families = result.last_program, bandit.setting.families
    return tuple(
        Rival(
            {bandit.names[i]: Arm(families[i], each) for i, each in search.members(*cut).items()},
            part,
        )
        for *cut, part in solutions.binding()
    )


def _standard_error(
    bandit: Bandit, solved: geometry.Solutions, found: list[Infimum], terms: Floats
) -> float:
    """First-order error of M, where means or divergences come from simulation."""
    noise = np.array([getattr(arm.mean, "standard_error", 0.0) for arm in bandit.arms.values()])
    noise = np.hypot(noise, noise[solved.shares[0] > 0].max())
    variance = 0.0
    for name, gap, error, each, term in zip(
        bandit.names, solved.gaps[0], noise, found, terms, strict=True
    ):
        if 0 < gap < 4 * error:
            raise InputError(
                f"The gap of {name!r} is {gap:.2g} ± {error:.1g} by simulation, too near a tie to "
                "give M. Declare the long-run mean with pm.Deterministic('mean', ...)."
            )
        if 0 < term < math.inf and each.value < math.inf:
            relative = getattr(each.value, "standard_error", 0.0) / each.value
            variance += term**2 * (relative**2 + (error / gap) ** 2)
    return math.sqrt(variance)


def lower_bound(bandit: Bandit) -> Bound:
    """Compute the best mix and the regret constant M.

    The bound is asymptotic: good policies stay well below M log n at practical horizons. On a
    degenerate program, and for a joint model, M comes from the information program.

    >>> coin = bp.families.Bernoulli()
    >>> arms = [coin.at(p=0.3), coin.at(p=0.6), coin.at(p=0.9)]
    >>> bp.lower_bound(bp.Bandit(arms, bp.Budget(costs=[1, 4, 10], per_round=5)))
    Best mean reward z = 0.65; price of cost = 0.05
    Regret constant M = 3.17972
         mean  cost    share  gap         K  part of M
    arm
    0     0.3     1        0 0.15 0.0471739    3.17972
    1     0.6     4 0.833333    0         0          0
    2     0.9    10 0.166667    0         0          0
    """
    solved, allocation = solve_allocation(require_bandit(bandit))
    model = bandit.setting.model
    found = model.closest(bandit.truth, solved.gaps[0], solved.slack[0])
    kl_inf = np.array([each.value for each in found])
    result = constants(model, bandit.truth, solved, kl_inf[None])
    terms, exploration = result.terms[0], result.exploration[0]
    columns = {"gaps": solved.gaps[0], "kl_inf": kl_inf, "terms": terms, "exploration": exploration}
    return Bound(
        constant=Estimate(math.fsum(terms), _standard_error(bandit, solved, found, terms)),
        upper=max(float(result.upper[0]), math.fsum(terms)),
        rivals=_rivals(bandit, found, result),
        method=FORMULA if result.last_program is None else "information program, by cvxpy",
        allocation=allocation,
        infima=dict(zip(bandit.names, found, strict=True)),
        bandit=bandit,
        **{
            name: allocation.shares.copy(data=values).rename(name)
            for name, values in columns.items()
        },
    )
