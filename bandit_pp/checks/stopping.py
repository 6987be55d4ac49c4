"""Whether the stopping rule keeps to its error probability."""

import numpy as np
import xarray as xr

from bandit_pp import validation
from bandit_pp.checks.growth import FALSE_ALARM, chance_of_at_least
from bandit_pp.checks.verdict import CONSISTENT, INCONCLUSIVE, INCONSISTENT, Finding, Verdict
from bandit_pp.summaries.reading import require


def error_rate(times: xr.Dataset, error: float | None = None) -> Verdict:
    """Check that runs stop on a wrong mix no more often than ``error`` allows. Statistical.

    By default that is the error which :func:`stopping_times` was given. A censored run has made
    no mistake so far, so the check covers the pulls that were simulated.

    >>> coin = bp.families.Bernoulli()
    >>> times = bp.stopping_times(bp.Bandit([coin.at(p=0.5)] * 2), max_steps=500, seed=1)
    >>> bp.checks.error_rate(times).verdict
    'consistent'
    """
    correct = np.ravel(require(times, "correct", "bp.stopping_times").values)
    error = times.attrs.get("error") if error is None else error
    error = validation.number("error", error, 0, 1, closed=False)
    runs, wrong = len(correct), int((correct == 0).sum())
    chance, chance_of_all = chance_of_at_least(np.array([wrong, runs]), runs, error)
    verdict = INCONSISTENT if chance < FALSE_ALARM else CONSISTENT
    evidence = f"{wrong:,} of {runs:,} runs stop on a wrong mix, and {error * runs:,.4g} may."
    if chance_of_all >= FALSE_ALARM:
        verdict, evidence = INCONCLUSIVE, f"{runs} runs are too few to show an error rate."
    numbers = {"wrong": wrong / max(runs, 1), "allowed": error, "p-value": float(chance)}
    window = 1, int(times["stopping_time"].values.max(initial=1))
    return Verdict("error_rate", (Finding("the rule", verdict, evidence, numbers, window),))
