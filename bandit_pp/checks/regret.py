"""What regret is made of, and how it grows (Burnetas, Kanavetas and Katehakis 2017).

Consistency and uniformly fast convergence are claims about every parameter, and a study sees only
one. So a study can count against them, but never establish them.
"""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr

from bandit_pp import validation
from bandit_pp.checks import reading
from bandit_pp.checks.budget import budget_kept_on_average
from bandit_pp.checks.difficulty import Difficulty, difficulty_of
from bandit_pp.checks.growth import (
    BOUNDED,
    LINEAR,
    LOGARITHMIC,
    ORDERS,
    POLYNOMIAL,
    TOO_LITTLE,
    UNCLEAR,
    Growth,
    growth_of,
)
from bandit_pp.checks.program import ROUNDING, reward_scale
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
from bandit_pp.problem import Bandit
from bandit_pp.theory.allocation import allocate
from bandit_pp.theory.bound import Bound


def regret_decomposition(
    runs: xr.Dataset, bandit: Bandit, *, bound: Bound | None = None
) -> Verdict:
    r"""Check :math:`n z - \sum \mu_j T_j = \sum \phi_j T_j + g \cdot (n C - \text{spent})`. Exact.

    Both sides are recomputed from ``pulls`` at every checkpoint of every run, and compared with
    each other and with the recorded regret and effects.

    >>> coin = bp.families.Bernoulli()
    >>> trial = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)], bp.Budget([1, 4], per_round=2))
    >>> runs = bp.simulate(trial, horizon=100, runs=10, seed=1)
    >>> bp.checks.regret_decomposition(runs, trial).verdict
    'holds'
    """
    reading.require_same_problem(runs, bandit)
    best = allocate(bandit) if bound is None else reading.bound_of(bandit, bound).allocation
    setting, times, findings = bandit.setting, reading.times_of(runs), []
    names = ["regret", *["optimality_effect", "feasibility_effect"] * bool(bandit.budget)]
    kept = [reading.read(runs, name) for name in names]
    for policy, pulls in reading.read(runs, "pulls").items():
        regret = setting.sign * (times * best.value - pulls @ bandit.means)
        optimality = pulls @ best.reduced_costs.values
        feasibility = pulls @ ((setting.per_round - setting.costs) @ best.prices.values)
        errors = [regret - optimality - feasibility]
        errors += [
            k[policy] - v for k, v in zip(kept, (regret, optimality, feasibility), strict=False)
        ]
        error = float((np.abs(errors) / times).max()) / reward_scale(bandit, best)
        total, *effects = (float(each[:, -1].mean()) for each in (regret, optimality, feasibility))
        holds = error <= ROUNDING and (pulls.sum(axis=-1) == times).all()
        evidence = (
            f"On every path regret is the sum of its optimality and feasibility effects, in the "
            f"mean {effects[0]:.4g} and {effects[1]:.4g}."
            if holds
            else f"The pulls, the regret and its effects disagree, by a relative {error:.2g}."
        )
        numbers = dict(zip(("optimality", "feasibility"), effects, strict=True))
        numbers |= {"regret": total, "relative error": error}
        window = int(times[0]), int(times[-1])
        findings.append(Finding(policy, HOLDS if holds else FAILS, evidence, numbers, window))
    return Verdict("regret_decomposition", tuple(findings))


def _on_average(bandit: Bandit) -> bool:
    return bandit.budget is not None and bandit.budget.rule == "average"


def losses(runs: xr.Dataset, bandit: Bandit) -> dict[str, Floats]:
    """Regret, or the optimality effect where overspending can make regret negative."""
    return reading.read(runs, "optimality_effect" if _on_average(bandit) else "regret")


def _judge(
    runs: xr.Dataset,
    bound: Bound,
    judge: Callable[[Growth, Difficulty], tuple[str, str]],
    with_surplus: bool = False,
) -> tuple[Finding, ...]:
    """Apply ``judge``, which gives a verdict and a clause, to each policy's loss."""
    times, values, name = reading.times_of(runs), losses(runs, bound.bandit), "Regret"
    if _on_average(bound.bandit) and with_surplus:
        surplus, name = reading.read(runs, "feasibility_effect"), "Regret without overspend"
        values = {policy: loss + surplus[policy].clip(0) for policy, loss in values.items()}
    elif _on_average(bound.bandit):
        name = "The optimality effect"
    difficulty, findings = difficulty_of(bound, times[-1]), []
    for policy, loss in values.items():
        growth = growth_of(loss, times, difficulty.grain)
        if growth is None:
            findings.append(Finding(policy, INCONCLUSIVE, TOO_LITTLE))
            continue
        verdict, clause = judge(growth, difficulty)
        if verdict != INCONSISTENT and difficulty.short:
            verdict, clause = INCONCLUSIVE, f"{clause}; {difficulty.excuse}"
        numbers = growth.numbers | {"M": float(bound.constant), "allowance": difficulty.loss}
        findings.append(Finding(policy, verdict, f"{name} {clause}.", numbers, growth.window))
    return tuple(findings)


def _against_allowance(growth: Growth, difficulty: Difficulty) -> str:
    return f"ends at {growth.level[1]:,.5g} where exploring can explain {difficulty.loss:,.5g}"


def policy_consistent(runs: xr.Dataset, bandit: Bandit, *, bound: Bound | None = None) -> Verdict:
    """Check that each policy is feasible and has regret o(n). Asymptotic.

    The verdict is inconsistent if regret grows linearly, past what exploring can explain.

    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)])
    >>> runs = bp.simulate(problem, bp.policies.KLUCB(), horizon=2000, runs=100, seed=1)
    >>> bp.checks.policy_consistent(runs, problem).verdict
    'consistent'
    """

    def judge(growth: Growth, difficulty: Difficulty) -> tuple[str, str]:
        if growth.order == LINEAR and growth.outgrows(difficulty.loss):
            return (
                INCONSISTENT,
                f"is linear over {growth.rounds}, and {_against_allowance(growth, difficulty)}",
            )
        falls = "falls" if growth.thinning else "does not clearly fall"
        final = growth.level[1] / difficulty.horizon
        clause = f"per round {falls} over {growth.rounds}, and ends at {final:.3g}"
        return CONSISTENT if growth.thinning and growth.order != LINEAR else INCONCLUSIVE, clause

    reading.require_same_problem(runs, bandit)
    findings = _judge(runs, reading.bound_of(bandit, bound), judge, with_surplus=True)
    if bandit.budget:
        feasible = budget_kept_on_average(runs, bandit).findings
        findings += tuple(f for f in feasible if f.verdict != CONSISTENT and f.window)
    return Verdict("policy_consistent", findings)


def uniformly_fast(runs: xr.Dataset, bandit: Bandit, *, bound: Bound | None = None) -> Verdict:
    """Check that regret grows more slowly than every power of n. Asymptotic.

    The verdict is inconsistent if regret has an exponent clearly above 1/4, and is past what
    exploring can explain.

    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)])
    >>> greedy = bp.policies.Index(lambda mean: mean)
    >>> bp.checks.uniformly_fast(bp.simulate(problem, greedy, seed=1), problem).verdict
    'inconsistent'
    """

    def judge(growth: Growth, difficulty: Difficulty) -> tuple[str, str]:
        clause = f"{growth.power} over {growth.rounds}"
        if growth.order in (BOUNDED, LOGARITHMIC):
            return CONSISTENT, clause
        verdict = INCONSISTENT if growth.outgrows(difficulty.loss) else INCONCLUSIVE
        return (
            verdict,
            clause
            if difficulty.short
            else f"{clause}, and {_against_allowance(growth, difficulty)}",
        )

    reading.require_same_problem(runs, bandit)
    return Verdict("uniformly_fast", _judge(runs, reading.bound_of(bandit, bound), judge))


def _order_verdict(growth: Growth, difficulty: Difficulty, order: str) -> str:
    seen = growth.order
    if seen == order:
        return CONSISTENT
    if order == BOUNDED:
        steady = seen == LOGARITHMIC and growth.exponent[0] > -0.25 and not difficulty.short
        refuted = steady or growth.outgrows(difficulty.loss)
    elif order == LOGARITHMIC or seen in (POLYNOMIAL, LINEAR):
        # A flat stretch does not refute log n, since exploring may resume.
        refuted = growth.outgrows(difficulty.loss)
    else:
        refuted = seen != UNCLEAR and not difficulty.short
    return INCONSISTENT if refuted else INCONCLUSIVE


def regret_growth(
    runs: xr.Dataset,
    bandit: Bandit,
    *,
    order: str | None = None,
    constant: float | None = None,
    bound: Bound | None = None,
) -> Verdict:
    """Name the order of regret, and give an interval for its slope in log n beside M. Asymptotic.

    A slope below M is no fault, since good policies approach M from below.

    Parameters
    ----------
    order
        The claim: ``"bounded"``, ``"logarithmic"``, ``"polynomial"`` or ``"linear"``. By default
        logarithmic, or where M = 0 at most that.
    constant
        A further claim, that regret / log n tends to at most this; M claims optimality. It is
        inconsistent with a slope and a ratio that are both clearly over twice as large.

    Examples
    --------
    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)])
    >>> runs = bp.simulate(problem, bp.policies.KLUCB(), runs=400, seed=1)
    >>> result = bp.checks.regret_growth(runs, problem)
    >>> result.verdict, result.numbers["order"]
    ('consistent', 'logarithmic')
    """
    reading.require_same_problem(runs, bandit)
    claim = LOGARITHMIC if order is None else validation.choice("order", order, ORDERS)
    limit = math.inf if constant in (None, math.inf) else validation.number("constant", constant, 0)
    solved = reading.bound_of(bandit, bound)

    def judge(growth: Growth, difficulty: Difficulty) -> tuple[str, str]:
        verdict, (low, _, high) = _order_verdict(growth, difficulty, claim), growth.slope
        if order is None and solved.constant == 0 and growth.order == BOUNDED:
            verdict = CONSISTENT
        looks = "has no clear order" if growth.order == UNCLEAR else f"looks {growth.order}"
        clause = (
            f"{looks} over {growth.rounds}, with a slope of {low:,.4g} to {high:,.4g} in log n "
            f"beside M = {solved.constant:,.4g}"
        )
        if low > limit and not growth.flat and verdict != INCONSISTENT:
            far = min(low, growth.level[0] / math.log(difficulty.horizon)) > 2 * limit
            verdict = INCONSISTENT if far and not difficulty.short else INCONCLUSIVE
        return verdict, clause + f" and the claimed {limit:,.4g}" * (limit < math.inf)

    return Verdict("regret_growth", _judge(runs, solved, judge))
