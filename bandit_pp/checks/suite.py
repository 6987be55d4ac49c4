"""Run every check that applies."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from bandit_pp.checks import budget, index, likelihood, lock_on, program, pulls, reading, regret
from bandit_pp.checks.verdict import INCONCLUSIVE, Finding, Verdict, Verdicts
from bandit_pp.errors import InputError
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.theory.bound import Bound

_OF_CANDIDATES: tuple[Callable[..., Verdict], ...] = (
    lock_on.estimator_consistent,
    lock_on.lock_on_moments,
    likelihood.absolutely_continuous,
    likelihood.identifiable,
    lock_on.swac,
    likelihood.submartingale,
)
_OF_GROWTH: tuple[Callable[..., Verdict], ...] = (
    regret.policy_consistent,
    regret.uniformly_fast,
    regret.regret_growth,
    pulls.every_arm_pulled,
)


def _undecided(check: str, error: InputError) -> Verdict:
    reason = str(error).split(". ")[0].removesuffix(".")
    return Verdict(check, (Finding("the problem", INCONCLUSIVE, f"{reason}."),))


def run_all(
    bandit: Bandit | xr.Dataset,
    runs: xr.Dataset | Bandit | None = None,
    *,
    bound: Bound | None = None,
    policies: Any = None,
) -> Verdicts:
    """Run every check that applies to a problem, and to a study of it, given in either order.

    A check whose numbers cannot be computed for the problem is inconclusive, and says why.

    Parameters
    ----------
    bound
        The problem's bound, to save computing it again.
    policies
        The policies, as given to :func:`simulate`. They add A1 and A2 for those with an index,
        which takes about a second an arm, and the shares of a ``LockOnIndex`` with its own score.

    Examples
    --------
    >>> coin = bp.families.Bernoulli()
    >>> trial = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)], bp.Budget([1, 4], per_round=2))
    >>> runs = bp.simulate(trial, horizon=1000, runs=50, seed=1)
    >>> bp.checks.run_all(trial, runs).require()["budget_never_exceeded"].verdict
    'holds'
    """
    first, study = (runs, bandit) if isinstance(runs, Bandit) else (bandit, runs)
    problem, given = require_bandit(first), pulls.labelled(policies)
    if study is not None:
        reading.require_same_problem(study, problem)
    verdicts = []

    def add(check: Callable[..., Verdict], *arguments: Any, **options: Any) -> None:
        try:
            verdicts.append(check(*arguments, **options))
        except InputError as error:
            verdicts.append(_undecided(check.__name__, error))

    try:
        bound = reading.bound_of(problem, bound)
    except InputError as error:
        if bound is not None:
            raise
        verdicts.append(_undecided("lower_bound", error))
    for certificate in (program.allocation_optimal, program.complementary_slackness):
        add(certificate, problem, bound and bound.allocation)
    if bound:
        side = (
            program.finite_regret_impossible if bound.constant else program.finite_regret_possible
        )
        add(side, problem, bound=bound)
    if problem.finite_arms:
        for check in _OF_CANDIDATES:
            add(check, problem)
    indexed = [policy for policy in given.values() if policy.compiled_score()]
    if indexed and not problem.setting.model.joint:
        for condition, size in ((index.index_monotone, 10), (index.index_optimistic, 300)):
            found = (condition(policy, problem, runs=size) for policy in indexed)
            findings = (finding for each in found for finding in each.findings)
            verdicts.append(Verdict(condition.__name__, tuple(findings)))
    if isinstance(study, xr.Dataset):
        if problem.budget:
            strict = problem.budget.rule == "strict"
            add(
                budget.budget_never_exceeded if strict else budget.budget_kept_on_average,
                study,
                problem,
            )
        add(regret.regret_decomposition, study, problem, bound=bound)
        for check in _OF_GROWTH if bound else ():
            add(check, study, problem, bound=bound)
        if bound and (bound.allocation.reduced_costs.values[problem.setting.usable] > 0).any():
            add(pulls.pull_growth, study, problem, bound=bound)
        if pulls.lock_on_policies(study, given):
            add(pulls.lock_on_shares, study, problem, given)
    return Verdicts(tuple(verdicts))
