"""Certificates for the allocation program, and what the constant M rules out.

They use only the problem's means and costs and the reported solution, and trust no solver.
"""

import math

import numpy as np

from bandit_pp.checks.reading import bound_of
from bandit_pp.checks.verdict import CONSISTENT, FAILS, HOLDS, INCONSISTENT, Finding, Verdict
from bandit_pp.errors import InputError
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.theory.allocation import Allocation, allocate
from bandit_pp.theory.bound import Bound

ROUNDING = 1e-11


def reward_scale(bandit: Bandit, allocation: Allocation) -> float:
    """The size of the terms that cancel in a gap, to which rounding is proportional."""
    setting = bandit.setting
    amounts = setting.costs[setting.usable].max(axis=0) + setting.per_round
    return float(abs(bandit.means).max() + abs(allocation.prices.values) @ amounts) or 1.0


def _residuals(bandit: Bandit, allocation: Allocation | None) -> dict[str, float]:
    """How far each optimality condition is from holding, free of units."""
    setting = require_bandit(bandit).setting
    allocation = allocate(bandit) if allocation is None else allocation
    if not isinstance(allocation, Allocation):
        raise InputError(f"allocation is {allocation!r}. Give what bp.allocate returns.")
    shares, prices = allocation.shares.values, allocation.prices.values
    if (len(shares), len(prices)) != setting.costs.shape:
        raise InputError("allocation has other arms or resources. Give bp.allocate(bandit).")
    scale, unspent = reward_scale(bandit, allocation), setting.per_round - shares @ setting.costs
    sizes = np.maximum(setting.costs.max(axis=0), setting.per_round).clip(1e-300)
    baseline, value = setting.sign * allocation.baseline, setting.sign * allocation.value
    gaps = setting.costs @ prices + baseline - bandit.gains
    primal, dual = bandit.gains @ shares, prices @ setting.per_round + baseline
    found = {
        "primal violation": np.r_[abs(shares.sum() - 1), -shares, -unspent / sizes],
        "dual violation": np.r_[0, -gaps, -prices * sizes] / scale,
        "duality gap": abs(np.r_[dual - primal, value - primal]) / scale,
        "share times gap": abs(shares * gaps) / scale,
        "price times surplus": abs(np.r_[0, prices * unspent]) / scale,
    }
    return {name: abs(float(values.max())) for name, values in found.items()}


def _certify(
    check: str, residuals: dict[str, float], names: tuple[str, ...], claim: str
) -> Verdict:
    numbers = {name: residuals[name] for name in names}
    broken = [f"{name} is {value:.2g}" for name, value in numbers.items() if not value <= ROUNDING]
    evidence = f"{claim}; the largest relative error is {max(numbers.values()):.1g}."
    if broken:
        evidence = f"In relative terms, {' and '.join(broken)}."
    return Verdict(check, (Finding("the problem", FAILS if broken else HOLDS, evidence, numbers),))


def allocation_optimal(bandit: Bandit, allocation: Allocation | None = None) -> Verdict:
    """Check that the shares and the prices are feasible, and have one value. Exact.

    By weak duality both are then optimal. The default is the answer of :func:`allocate`.

    >>> coin = bp.families.Bernoulli()
    >>> trial = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)], bp.Budget([1, 4], per_round=2))
    >>> bp.checks.allocation_optimal(trial).verdict
    'holds'
    """
    return _certify(
        "allocation_optimal",
        _residuals(bandit, allocation),
        ("primal violation", "dual violation", "duality gap"),
        "The shares and the prices are feasible and have the same value",
    )


def complementary_slackness(bandit: Bandit, allocation: Allocation | None = None) -> Verdict:
    """Check that no arm with a gap is played, and no resource with a price is left over. Exact.

    >>> coin = bp.families.Bernoulli()
    >>> trial = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)], bp.Budget([1, 4], per_round=2))
    >>> bp.checks.complementary_slackness(trial).verdict
    'holds'
    """
    return _certify(
        "complementary_slackness",
        _residuals(bandit, allocation),
        ("share times gap", "price times surplus"),
        "No arm with a gap is played and no priced resource is left over",
    )


def _finite_regret(bandit: Bandit, bound: Bound | None, possible: bool) -> Verdict:
    bound = bound_of(bandit, bound)
    gaps, constant = bound.gaps.values, float(bound.constant)
    changeable = (bound.kl_inf.values < math.inf) & (not bandit.setting.model.joint)
    doubtful = np.flatnonzero(
        (gaps > 0) & (gaps < math.inf) & (changeable | (bound.exploration.values > 0))
    )
    if len(doubtful):
        evidence = (
            f"M = {constant:.4g}, and a law of arm {bandit.names[doubtful[0]]!r} would change the "
            "best mix, so a policy that is good at every parameter has unbounded regret."
        )
    else:
        attained = not bandit.budget and len(bandit.finite_arms) == len(bandit.names)
        evidence = (
            f"M = {constant:.4g}, and no law of a worse arm would change the best mix, so "
            + (
                "LikelihoodUCB has bounded regret."
                if attained
                else "the bound allows finite regret."
            )
        )
    holds = possible == (not len(doubtful)) == (constant == 0)
    numbers = {"M": constant, "arms in doubt": len(doubtful)}
    searched = bandit.setting.model.joint and not (len(doubtful) or bandit.finite_arms)
    verdicts = (INCONSISTENT, CONSISTENT) if searched else (FAILS, HOLDS)  # A search may miss one.
    finding = Finding("the problem", verdicts[holds], evidence, numbers)
    return Verdict(f"finite_regret_{'possible' if possible else 'impossible'}", (finding,))


def finite_regret_possible(bandit: Bandit, *, bound: Bound | None = None) -> Verdict:
    """Check that M = 0, without which no policy that is good everywhere has finite regret. Exact.

    With finite candidates and no budget, M = 0 is also sufficient: ``LikelihoodUCB`` then has
    finite regret.

    >>> low, high = (bp.families.Bernoulli().restricted_to(p=p) for p in ([0.1, 0.3], [0.6, 0.8]))
    >>> bp.checks.finite_regret_possible(bp.Bandit([low.at(p=0.1), high.at(p=0.6)])).verdict
    'holds'
    """
    return _finite_regret(bandit, bound, True)


def finite_regret_impossible(bandit: Bandit, *, bound: Bound | None = None) -> Verdict:
    """Check that M > 0, and name an arm that can never be dismissed. Exact.

    >>> coin = bp.families.Bernoulli()
    >>> bp.checks.finite_regret_impossible(bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)])).verdict
    'holds'
    """
    return _finite_regret(bandit, bound, False)
