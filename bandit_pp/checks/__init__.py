"""Checks of the theory, for your own tests and for the report.

Each returns a :class:`Verdict`. An exact check holds or fails. One that rests on simulation is
consistent, inconsistent or inconclusive, and proves nothing.
"""

from bandit_pp.checks.budget import budget_kept_on_average, budget_never_exceeded
from bandit_pp.checks.index import index_monotone, index_optimistic
from bandit_pp.checks.likelihood import absolutely_continuous, identifiable, submartingale
from bandit_pp.checks.lock_on import estimator_consistent, lock_on_moments, lock_on_tail, swac
from bandit_pp.checks.program import (
    allocation_optimal,
    complementary_slackness,
    finite_regret_impossible,
    finite_regret_possible,
)
from bandit_pp.checks.pulls import every_arm_pulled, lock_on_shares, pull_growth
from bandit_pp.checks.regret import (
    policy_consistent,
    regret_decomposition,
    regret_growth,
    uniformly_fast,
)
from bandit_pp.checks.stopping import error_rate
from bandit_pp.checks.suite import run_all
from bandit_pp.checks.verdict import CheckFailed, Finding, Verdict, Verdicts

__all__ = [
    "CheckFailed",
    "Finding",
    "Verdict",
    "Verdicts",
    "absolutely_continuous",
    "allocation_optimal",
    "budget_kept_on_average",
    "budget_never_exceeded",
    "complementary_slackness",
    "error_rate",
    "estimator_consistent",
    "every_arm_pulled",
    "finite_regret_impossible",
    "finite_regret_possible",
    "identifiable",
    "index_monotone",
    "index_optimistic",
    "lock_on_moments",
    "lock_on_shares",
    "lock_on_tail",
    "policy_consistent",
    "pull_growth",
    "regret_decomposition",
    "regret_growth",
    "run_all",
    "submartingale",
    "swac",
    "uniformly_fast",
]
