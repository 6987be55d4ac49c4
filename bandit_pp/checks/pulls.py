"""How often each arm is pulled."""

from typing import Any

import numpy as np
import xarray as xr

from bandit_pp.checks import reading
from bandit_pp.checks.difficulty import difficulty_of
from bandit_pp.checks.growth import (
    FALSE_ALARM,
    LINEAR,
    POLYNOMIAL,
    TOO_LITTLE,
    chance_of_at_least,
    growth_of,
    interval,
)
from bandit_pp.checks.regret import losses
from bandit_pp.checks.verdict import CONSISTENT, INCONCLUSIVE, INCONSISTENT, Finding, Verdict
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.policies import LockOnIndex, Policy
from bandit_pp.policies.labels import by_label
from bandit_pp.problem import Bandit
from bandit_pp.theory.bound import FORMULA, Bound

_UNLUCKY = 0.02  # The share of runs in which a sound policy may neglect a best arm for long.


def every_arm_pulled(runs: xr.Dataset, bandit: Bandit, *, bound: Bound | None = None) -> Verdict:
    """Check that every affordable arm is pulled infinitely often (Prokopiou 2014, lemma 1).

    Asymptotic. A sound policy may leave a bad arm unpulled for very long, which is inconclusive.
    The verdict is inconsistent if runs abandon an arm of the best mix and have linear regret.

    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)])
    >>> greedy = bp.policies.Index(lambda mean: mean)
    >>> bp.checks.every_arm_pulled(bp.simulate(problem, greedy, seed=1), problem).verdict
    'inconsistent'
    """
    reading.require_same_problem(runs, bandit)
    bound, times = reading.bound_of(bandit, bound), reading.times_of(runs)
    difficulty, loss, usable = (
        difficulty_of(bound, times[-1]),
        losses(runs, bandit),
        bandit.setting.usable,
    )
    best, findings = bound.allocation.shares.values[usable] > 0, []
    for policy, pulls in reading.read(runs, "pulls").items():
        growth = growth_of(loss[policy], times, difficulty.grain)
        if growth is None:
            findings.append(Finding(policy, INCONCLUSIVE, TOO_LITTLE))
            continue
        start, total = np.searchsorted(times, growth.window[0]), len(pulls)
        idle = (pulls[:, -1] == pulls[:, start])[:, usable].sum(axis=0)
        chance = chance_of_at_least(idle, total, np.where(best, _UNLUCKY, 0.5))
        dropped = best & (chance < FALSE_ALARM / best.sum())
        arm = int((idle * dropped if dropped.any() else idle).argmax())
        verdict = INCONCLUSIVE if dropped.any() or 2 * idle[arm] > total else CONSISTENT
        if dropped.any() and growth.order == LINEAR and growth.outgrows(difficulty.loss):
            verdict = INCONSISTENT
        name = bandit.names[usable[arm]]
        evidence = (
            f"Arm {name!r}{', of the best mix,' * bool(best[arm])} gets no pull over "
            f"{growth.rounds} in {idle[arm]:,} of {total:,} runs."
            if idle[arm]
            else f"Every run pulls every affordable arm over {growth.rounds}."
        )
        numbers = {"arm": name, "runs without a pull": int(idle[arm]), "runs": total}
        findings.append(Finding(policy, verdict, evidence, numbers, growth.window))
    return Verdict("every_arm_pulled", tuple(findings))


def pull_growth(runs: xr.Dataset, bandit: Bandit, *, bound: Bound | None = None) -> Verdict:
    """Compare the slope of each worse arm's pulls in log n with 1 / K. Asymptotic.

    For a joint model or a degenerate program, ``bound.exploration`` takes the place of 1 / K.

    The verdict is consistent for a slope within a factor of four of 1 / K. It is inconsistent if
    pulls grow like a power of n, past what exploring can explain. Too few pulls are inconclusive.

    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)])
    >>> runs = bp.simulate(problem, bp.policies.KLUCB(), seed=1)
    >>> result = bp.checks.pull_growth(runs, problem)
    >>> result.verdict, round(result.numbers["1 / K"], 2)
    ('consistent', 5.44)
    """
    reading.require_same_problem(runs, bandit)
    bound, times = reading.bound_of(bandit, bound), reading.times_of(runs)
    difficulty, loss, findings = difficulty_of(bound, times[-1]), losses(runs, bandit), []
    # On a degenerate program an arm without a reduced cost can be pulled for free.
    worse = np.flatnonzero((bound.allocation.reduced_costs.values > 0) & (bandit.setting.reach > 0))
    rates, due = bound.exploration.values, "1 / K" if bound.method == FORMULA else "exploration"
    for policy, pulls in reading.read(runs, "pulls").items():
        total = growth_of(loss[policy], times, difficulty.grain)
        if total is None or not len(worse):
            why = TOO_LITTLE if len(worse) else "No affordable arm is worse than the best mix."
            findings.append(Finding(policy, INCONCLUSIVE, why))
            continue
        for arm in worse:
            growth, rate = growth_of(pulls[..., arm], times, 0.0), float(rates[arm])
            assert growth is not None
            low, slope, high = growth.slope
            near = rate / 4 <= slope <= 4 * rate and low > 0 if rate else growth.flat
            settled = near and not difficulty.short and growth.order not in (POLYNOMIAL, LINEAR)
            verdict = CONSISTENT if settled else INCONCLUSIVE
            # A cheap arm also pays for exploring others, so the whole loss must be too large too.
            if growth.outgrows(difficulty.pulls[arm]) and total.level[0] > difficulty.loss:
                verdict = INCONSISTENT
            excuse = (
                f"; {difficulty.excuse}" if difficulty.short and verdict == INCONCLUSIVE else ""
            )
            evidence = (
                f"Pulls of arm {bandit.names[arm]!r} have a slope of {low:,.5g} to {high:,.5g} in "
                f"log n over {growth.rounds}, beside {due} = {rate:,.5g}{excuse}."
            )
            numbers = {"arm": bandit.names[arm], due: rate, **growth.numbers}
            findings.append(Finding(policy, verdict, evidence, numbers, growth.window))
    return Verdict("pull_growth", tuple(findings))


def labelled(policies: Any) -> dict[str, Policy]:
    """The simulated policies that the user gives, if any, by their labels in the study."""
    return by_label(() if policies is None else policies, "Give those that were simulated.")


def lock_on_policies(runs: xr.Dataset, policies: Any) -> dict[str, LockOnIndex]:
    """The study's Φ^g policies: those given, and those that its record is enough to rebuild."""
    rebuilt = {
        label: LockOnIndex(each["C"])
        for label, each in reading.recorded(runs, "policies").items()
        if each["policy"] == "LockOnIndex" and each["score"] is None and each["assume"] is None
    }
    present = np.atleast_1d(runs["policy"].values).tolist()
    return {
        label: policy
        for label, policy in (rebuilt | labelled(policies)).items()
        if label in present and isinstance(policy, LockOnIndex) and policy.assume is None
    }


def _shares(
    label: str, bandit: Bandit, due: Floats, times: Floats, pulls: Floats, locked: Floats
) -> Finding:
    setting, horizon = bandit.setting, int(times[-1])
    usable = setting.usable
    due, pulls = due[usable] * horizon, pulls[..., usable]
    # Pulls made before lock-on are not taken back, so count the runs that had room to recover.
    since = np.searchsorted(times, locked[:, usable].max(axis=1)).clip(max=len(times) - 1)
    settled = (pulls[np.arange(len(pulls)), since] <= due / 2).all(axis=1)
    if settled.sum() < 2:
        evidence = f"Only {settled.sum()} of {len(pulls):,} runs lock on early enough to settle."
        return Finding(label, INCONCLUSIVE, evidence, window=(1, horizon))
    low, seen, high = interval(pulls[settled, -1])
    slack = 1 + len(usable) * due / horizon  # What whole pulls leave over.
    if bandit.budget:  # A balance in hand shifts pulls, and so does steering by it.
        held = (np.array(setting.units.reserve, float) / setting.units.size).max()
        slack = slack + (4 + held) / setting.reach[usable].min() + 0.05 * due
    misses = np.maximum(low - due, due - high) / slack
    arm = int(misses.argmax())
    resolved = (np.maximum(high - low, slack) < due / 2).all()
    verdict = INCONSISTENT if misses[arm] > 1 else CONSISTENT if resolved else INCONCLUSIVE
    name, values = bandit.names[usable[arm]], np.array([due, low, seen, high])[:, arm] / horizon
    evidence = (
        f"In {settled.sum():,} settled runs the share furthest off is that of arm {name!r}, "
        f"{values[2]:.4g} against a predicted {values[0]:.4g}."
    )
    numbers = dict(
        zip(("predicted", "share low", "share", "share high"), values.tolist(), strict=True)
    )
    return Finding(label, verdict, evidence, {"arm": name, **numbers}, (1, horizon))


def lock_on_shares(runs: xr.Dataset, bandit: Bandit, policies: Any = None) -> Verdict:
    """Compare Φ^g's shares of the pulls with ``LockOnIndex.limiting_shares``. Asymptotic.

    A dataset cannot hold a function, so give the ``policies`` if one has its own ``score``.

    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.1, 0.9])
    >>> problem = bp.Bandit([pair.at(p=0.1), pair.at(p=0.9)])
    >>> runs = bp.simulate(problem, bp.policies.LockOnIndex(C=10), horizon=2000, runs=20, seed=1)
    >>> bp.checks.lock_on_shares(runs, problem).verdict
    'consistent'
    """
    reading.require_same_problem(runs, bandit)
    if not (found := lock_on_policies(runs, policies)):
        raise InputError(
            f"None of {np.atleast_1d(runs['policy'].values).tolist()} is a known LockOnIndex on "
            "the arms' own candidates. Give policies={label: policy}, as simulated."
        )
    times, pulls = reading.times_of(runs), reading.read(runs, "pulls")
    locked = reading.read(runs.drop_vars("time"), "lock_on_round")
    findings = (
        _shares(
            label, bandit, policy.limiting_shares(bandit).values, times, pulls[label], locked[label]
        )
        for label, policy in found.items()
    )
    return Verdict("lock_on_shares", tuple(findings))
