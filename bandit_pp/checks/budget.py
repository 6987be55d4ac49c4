"""Feasibility under the strict rule and under the average rule (Kanavetas 2020)."""

import numpy as np
import xarray as xr

from bandit_pp.budgets.terms import Terms
from bandit_pp.checks import reading
from bandit_pp.checks.growth import LINEAR, TOO_LITTLE, growth_of
from bandit_pp.checks.verdict import (
    CONSISTENT,
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    INCONSISTENT,
    Finding,
    Verdict,
)
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.members import EPSILON
from bandit_pp.problem import Bandit, Budget


def _balances(pulls: Floats, bandit: Bandit) -> tuple[Floats, Floats]:
    """The balances that pulls leave, and their rounding error, which is far below one unit."""
    units = bandit.setting.units
    net, reserve = units.net.astype(float), np.array(units.reserve, float)
    error = 4 * EPSILON * (reserve + pulls @ abs(net))
    error = error / units.per_one + 1e-13 * bandit.setting.per_round * (bandit.setting.rounds or 0)
    return bandit.setting.balances(reserve - pulls @ net, pulls.sum(axis=-1)), error


def _no_budget(check: str) -> Verdict:
    return Verdict(check, (Finding("the problem", HOLDS, "There is no budget to exceed."),))


def _compare_budgets(runs: xr.Dataset, bandit: Bandit) -> tuple[bool, bool]:
    """Whether the simulated budget is this one, and whether it is at least as tight."""
    setting, problem = bandit.setting, reading.recorded(runs, "problem")
    listed = np.atleast_1d(runs["resource"].values).tolist() if "lowest_balance" in runs else []
    if listed != list(setting.resources):
        return False, False
    if not problem:
        return True, True
    played = Terms(setting.names, Budget(**problem["budget"]))
    if played.rounds != setting.rounds:
        return False, False
    net = played.costs - played.per_round - (setting.costs - setting.per_round)
    looser = np.vstack([net, setting.reserve - played.reserve])
    return not looser.any(), bool((looser >= 0).all())


def budget_never_exceeded(runs: xr.Dataset, bandit: Bandit) -> Verdict:
    """Check the strict rule, a total and share limits: no balance is ever negative. Exact.

    ``lowest_balance`` covers every round. The balance is also recomputed at the checkpoints from
    ``pulls`` and this problem's costs, so runs made under a looser budget, or none, can fail.

    >>> coin = bp.families.Bernoulli()
    >>> trial = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)], bp.Budget([1, 4], per_round=2))
    >>> runs = bp.simulate(trial, horizon=100, runs=10, seed=1)
    >>> bp.checks.budget_never_exceeded(runs, trial).verdict
    'holds'
    """
    reading.require_same_arms(runs, bandit)
    if bandit.budget is None:
        return _no_budget("budget_never_exceeded")
    times, (same, covered) = reading.times_of(runs), _compare_budgets(runs, bandit)
    kept, lows = (reading.read(runs, k) if covered else {} for k in ("balance", "lowest_balance"))
    findings, complete = [], len(times) == times[-1]
    for policy, pulls in reading.read(runs, "pulls").items():
        balance, error = _balances(pulls, bandit)
        lowest = np.where(balance < -error, balance, np.maximum(balance, 0))
        lowest = np.minimum(lowest, lows[policy]) if same else lowest
        overdrawn = ~(lowest >= 0)
        count, verdict = int(overdrawn.any(axis=(1, 2)).sum()), FAILS
        if count:
            when, _, resource = np.argwhere(overdrawn.swapaxes(0, 1))[0]
            evidence = (
                f"{count:,} of {len(pulls):,} runs overdraw, first by round {times[when]:,.0f}, "
                f"and {bandit.setting.resources[resource]!r} falls to "
                f"{lowest[..., resource].min():.6g}."
            )
        elif same and not (abs(kept[policy] - balance) <= error).all():
            evidence = "The recorded balance is not what the pulls and the costs leave."
        elif complete or (covered and (lows[policy] >= 0).all()):
            verdict = HOLDS
            evidence = (
                f"No balance is negative in {times[-1]:,.0f} rounds of {len(pulls):,} runs, and "
                "the pulls and costs agree."
            )
        else:
            continue
        numbers = {"lowest balance": float(lowest.min()), "runs overdrawn": count}
        findings.append(Finding(policy, verdict, evidence, numbers, (1, int(times[-1]))))
    unjudged = len(findings) < runs.sizes.get("policy", 1)
    if unjudged and all(each.verdict == HOLDS for each in findings):
        raise InputError(
            f"The dataset records no balances under {bandit.budget}, so the rounds between its "
            "checkpoints cannot be judged. Give the problem that was simulated, and every resource."
        )
    return Verdict("budget_never_exceeded", tuple(findings))


def budget_kept_on_average(runs: xr.Dataset, bandit: Bandit) -> Verdict:
    """Check the average rule: the mean overspend is o(n) in every resource. Asymptotic.

    The verdict is inconsistent if the overspend grows linearly, past what opening pulls explain.

    >>> coin = bp.families.Bernoulli()
    >>> arms = [coin.at(p=0.3), coin.at(p=0.6)]
    >>> heedless = bp.simulate(bp.Bandit(arms), horizon=1000, runs=20, seed=1)
    >>> bp.checks.budget_kept_on_average(heedless, bp.Bandit(arms, bp.Budget([1, 4], 2))).verdict
    'inconsistent'
    """
    reading.require_same_arms(runs, bandit)
    if bandit.budget is None:
        return _no_budget("budget_kept_on_average")
    setting, times, findings = bandit.setting, reading.times_of(runs), []
    net = setting.costs - setting.per_round
    for policy, pulls in reading.read(runs, "pulls").items():
        debts = np.maximum(-_balances(pulls, bandit)[0], 0)
        for i, resource in enumerate(setting.resources):
            growth = growth_of(debts[..., i], times, abs(net[:, i]).max())
            if growth is None:
                findings.append(Finding(policy, INCONCLUSIVE, TOO_LITTLE))
                continue
            opening = 10 * np.log(times[-1]) * net[:, i].clip(0).sum()
            verdict = CONSISTENT if growth.thinning else INCONCLUSIVE
            if growth.order == LINEAR and growth.outgrows(opening):
                verdict = INCONSISTENT
            evidence = (
                f"The overspend of {resource!r} {growth.power} over {growth.rounds}, and ends at "
                f"{growth.level[1] / times[-1]:.3g} a round."
            )
            numbers = {"resource": resource, **growth.numbers}
            findings.append(Finding(policy, verdict, evidence, numbers, growth.window))
    return Verdict("budget_kept_on_average", tuple(findings))
