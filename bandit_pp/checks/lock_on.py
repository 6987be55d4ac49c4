r"""Whether, and how fast, the estimate locks on (Prokopiou 2014, A3, A4 and A7).

By Ville's inequality :math:`P(N \ge n) \le \sum \min_s E L_n^s`, summed over rivals. That decays
at the Chernoff rate, so one positive number settles all three conditions.
"""

import functools

import numpy as np
import xarray as xr

from bandit_pp.checks import reading
from bandit_pp.checks.growth import FALSE_ALARM, chance_of_at_least
from bandit_pp.checks.likelihood import Result, each_arm, positive, separation
from bandit_pp.checks.verdict import (
    CONSISTENT,
    FAILS,
    INCONCLUSIVE,
    INCONSISTENT,
    Finding,
    Verdict,
)
from bandit_pp.errors import InputError
from bandit_pp.execution.records import is_same
from bandit_pp.families.arm import Arm
from bandit_pp.families.finite import Finite
from bandit_pp.problem import Bandit
from bandit_pp.summaries.reading import require
from bandit_pp.theory.divergence import chernoff_rate, require_arm
from bandit_pp.theory.tails import lock_on_tail_bound

_rate = functools.lru_cache(maxsize=256)(chernoff_rate)


def estimator_consistent(subject: Arm | Bandit) -> Verdict:
    """Check A3: the maximum-likelihood estimate is wrong only finitely often. Exact.

    That is so exactly when every rival is at a positive divergence.

    >>> twins = bp.families.ARMA(mu=0, ar=[]).restricted_to(
    ...     [dict(ma=[0.5], sigma=1), dict(ma=[0.5, 0], sigma=1)]
    ... )
    >>> bp.checks.estimator_consistent(twins.at(ma=[0.5], sigma=1)).verdict
    'fails'
    """

    def judge(arm: Arm, family: Finite) -> Result:
        verdict, clause, numbers = separation(arm, family)
        end = {FAILS: "so the two tie for ever", INCONCLUSIVE: "too near 0 to tell by simulation"}
        return verdict, f"{clause}, {end.get(verdict, 'so the estimate locks on')}.", numbers

    return each_arm("estimator_consistent", subject, judge)


def _decay(check: str, subject: Arm | Bandit, claim: str, denial: str) -> Verdict:
    def judge(arm: Arm, family: Finite) -> Result:
        verdict, clause, numbers = separation(arm, family)
        if verdict == FAILS:
            return FAILS, f"{clause}, so {denial}.", numbers
        rate = _rate(arm)
        verdict = positive(rate) if rate.standard_error else verdict
        evidence = claim.format(f"{rate:.3g}")
        if verdict == INCONCLUSIVE:
            evidence = f"The Chernoff rate, {rate!r}, is too near 0 to tell by simulation."
        return (
            verdict,
            evidence,
            {"Chernoff rate": float(rate), "standard error": rate.standard_error},
        )

    return each_arm(check, subject, judge)


def lock_on_moments(subject: Arm | Bandit) -> Verdict:
    """Check A4: the lock-on time has a finite moment of an order above 2. Exact.

    >>> pair = bp.families.Normal(sigma=1).restricted_to(mu=[0, 1])
    >>> bp.checks.lock_on_moments(pair.at(mu=0)).evidence
    "The lock-on time's tail decays like exp(-0.125 n), so every moment is finite."
    """
    claim = "The lock-on time's tail decays like exp(-{} n), so every moment is finite."
    return _decay("lock_on_moments", subject, claim, "the lock-on time is infinite")


def swac(subject: Arm | Bandit) -> Verdict:
    r"""Check A7: the estimate turns from wrong to right at n with chance below :math:`C / n^4`.

    Exact. A rival with the truth's own law fails it, as a maximiser may switch between the two.

    >>> pair = bp.families.Normal(sigma=1).restricted_to(mu=[0, 1])
    >>> bp.checks.swac(pair.at(mu=0)).verdict
    'holds'
    """
    claim = "The chance of a correction at n decays like exp(-{} n), faster than any power."
    return _decay("swac", subject, claim, "a maximiser may switch between the two for ever")


def lock_on_tail(times: xr.Dataset, arm: Arm) -> Verdict:
    """Compare simulated lock-on times with the tail bound behind A4 and A7. Statistical.

    >>> arm = bp.families.Normal(sigma=1).restricted_to(mu=[0, 1]).at(mu=0)
    >>> bp.checks.lock_on_tail(bp.lock_on_times(arm, runs=1000, seed=1), arm).verdict
    'consistent'
    """
    censored = int(require(times, "censored", "bp.lock_on_times").sum())
    seen = np.ravel(require(times, "lock_on_time", "bp.lock_on_times").values)
    recorded, given = reading.recorded(times, "arm"), require_arm("arm", arm).describe()
    if recorded and not is_same(recorded, given):
        raise InputError(f"The dataset is not that of {arm}. Give the arm that was simulated.")
    n = np.unique(np.geomspace(1, max(seen.max(), 1), 12).round().astype(int))
    bounds, counts = lock_on_tail_bound(arm, n).values, (seen[:, None] >= n).sum(axis=0)
    chances = chance_of_at_least(counts, len(seen), bounds)
    place = np.lexsort((-n, chances))[0]
    verdict = INCONCLUSIVE if censored or bounds.min() == 1 else CONSISTENT
    evidence = (
        f"{counts[place]:,} of {len(seen):,} runs are wrong at or after {n[place]:,}, where the "
        f"bound allows {bounds[place] * len(seen):,.3g}"
        + f", but {censored:,} are censored"
        * bool(censored)
    )
    numbers = {"n": int(n[place]), "share": counts[place] / len(seen), "bound": bounds[place]}
    finding = Finding(
        "the arm",
        INCONSISTENT if chances[place] < FALSE_ALARM / len(n) else verdict,
        f"{evidence}.",
        numbers | {"p-value": float(chances[place])},
        (1, int(n[-1])),
    )
    return Verdict("lock_on_tail", (finding,))
