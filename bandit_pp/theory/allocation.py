r"""The best mix of arms under a budget.

.. math:: z = \max \sum_j \mu_j x_j, \quad x \ge 0, \quad \sum_j x_j = 1, \quad
          \sum_j c_{jl} x_j \le C_l.

cvxpy solves the program with HiGHS. The simplex kernel then rebuilds the answer's basis in full
precision, settles near-ties that the solver's tolerances hide, and picks canonical shares and
prices where several are optimal.
"""

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bandit_pp.budgets import gaps
from bandit_pp.compiled.structs import Floats
from bandit_pp.display import Printable, figure
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.problem.setting import Setting

TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}  # Of HiGHS.


@dataclass(frozen=True, repr=False, eq=False)
class Allocation(Printable):
    """The solution of the allocation program."""

    value: float
    """z, the best mean reward per round: the highest, or with ``minimize`` the lowest."""
    shares: xr.DataArray
    """Each arm's share of the rounds. In a tie, the most frugal mix; equal arms share evenly."""
    prices: xr.DataArray
    """The dual prices: by how much one more unit of each resource would improve z.

    If several are optimal, these are the lowest.
    """
    baseline: float
    """The dual variable v, the value of a round that uses no resource."""
    reduced_costs: xr.DataArray
    """Each arm's gap at ``prices``."""
    degenerate: bool
    """Whether other prices are optimal too."""
    duality_gap: float
    """The dual objective minus the primal one. It is 0 up to rounding."""
    minimize: bool = False
    """Whether lower is better."""
    method: str = "cvxpy, polished"
    """What gave the solution. The simplex kernel works alone only if cvxpy finds none."""

    def headline(self) -> str:
        prices = "".join(
            f"; price of {k} = {figure(v)}" for k, v in self.prices.to_series().items()
        )
        title = "Lowest mean" if self.minimize else "Best mean reward"
        return f"{title} z = {figure(self.value)}{prices}{' (degenerate)' * self.degenerate}"

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"share": self.shares.to_series(), "reduced cost": self.reduced_costs.to_series()}
        )


def solve_programs(
    net: Floats, means: Floats, errors: Floats, hint: ArrayLike | None = None
) -> gaps.Solutions:
    """Solve a batch of programs: scaled ``net`` is (1 or point, arm, resource)."""
    (points, arms), resources = means.shape, net.shape[2]
    batch = gaps.Solutions(
        net=net,
        means=means,
        errors=errors,
        hint=np.ones(arms) if hint is None else hint,
        status=np.zeros(points),
        value=np.full(points, np.nan),
        prices=np.full((points, resources), np.nan),
        **{name: np.full(means.shape, np.nan) for name in ("shares", "reduced", "gaps", "slack")},
    )
    gaps.run(gaps.solve_each, net[0], batch, points=points)
    return batch


def solve_bandit(bandit: Bandit, hint: ArrayLike | None = None) -> gaps.Solutions:
    """Solve one problem with the kernel, which maximises the means times the setting's sign."""
    return solve_programs(
        bandit.setting.units.scaled[None], bandit.gains[None], bandit.mean_errors[None], hint
    )


def best_mix(setting: Setting, means: ArrayLike) -> tuple[float, Floats]:
    """z and the shares, if the arms had these means."""
    gains = setting.sign * np.array(means, float)[None]
    solved = solve_programs(setting.units.scaled[None], gains, np.zeros_like(gains))
    return setting.sign * float(solved.value[0]) + 0.0, solved.shares[0]


def solver_shares(bandit: Bandit) -> Floats | None:
    """cvxpy's solution, on means and costs that are free of units."""
    import cvxpy as cp

    means, net = bandit.gains, bandit.setting.units.scaled
    shares = cp.Variable(len(means), nonneg=True)
    constraints = [np.ones(len(means)) @ shares == 1] + ([net.T @ shares <= 0] if net.size else [])
    objective = cp.Minimize((means.max() - means) / (np.ptp(means) or 1) @ shares)
    with contextlib.suppress(cp.SolverError):
        cp.Problem(objective, constraints).solve(solver=cp.HIGHS, **TIGHT)
    return shares.value


def along_arms(bandit: Bandit, name: str, values: Floats) -> xr.DataArray:
    """Label one value for each arm."""
    return xr.DataArray(values, {"arm": list(bandit.names)}, "arm", name)


def allocation_of(bandit: Bandit, solved: gaps.Solutions) -> Allocation:
    """Label the kernel's solution, in the user's units."""
    setting, value = bandit.setting, float(solved.value[0])
    prices = solved.prices[0] * setting.units.per_one / setting.units.size
    baseline = value - float(prices @ setting.per_round)
    dual = (bandit.gains - (setting.costs - setting.per_round) @ prices).max()
    shares = along_arms(bandit, "shares", solved.shares[0])
    return Allocation(
        value=setting.sign * value + 0.0,
        shares=shares,
        prices=xr.DataArray(prices, {"resource": list(setting.resources)}, "resource", "prices"),
        baseline=setting.sign * baseline + 0.0,
        reduced_costs=shares.copy(data=solved.reduced[0]).rename("reduced_costs"),
        degenerate=bool(solved.status[0] == gaps.DEGENERATE),
        duality_gap=float(dual - bandit.gains @ solved.shares[0]),
        minimize=setting.minimize,
    )


def solve_allocation(bandit: Bandit) -> tuple[gaps.Solutions, Allocation]:
    """Solve with cvxpy, and polish from its solution."""
    shares = solver_shares(bandit)
    solved = solve_bandit(bandit, None if shares is None else shares > 1e-9)
    allocation = allocation_of(bandit, solved)
    return solved, replace(allocation, method="simplex kernel") if shares is None else allocation


def allocate(bandit: Bandit) -> Allocation:
    """Find the best mix of arms, and the prices of the resources.

    >>> coin = bp.families.Bernoulli()
    >>> arms = [coin.at(p=0.3), coin.at(p=0.6), coin.at(p=0.9)]
    >>> best = bp.allocate(bp.Bandit(arms, bp.Budget(costs=[1, 4, 10], per_round=5)))
    >>> round(best.value, 12), best.shares.values.round(3)
    (0.65, array([0.   , 0.833, 0.167]))
    """
    return solve_allocation(require_bandit(bandit))[1]
