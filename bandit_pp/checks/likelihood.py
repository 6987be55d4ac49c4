"""Conditions on an arm's candidates (Prokopiou 2014, chapter 3).

Divergences settle most cases exactly. A finite divergence from one law to another shows that the
second can give whatever the first can. A declared process has only simulated divergences, so its
verdicts are statistical.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp import validation
from bandit_pp.checks.growth import interval
from bandit_pp.checks.reading import finite_arms
from bandit_pp.checks.verdict import (
    CONSISTENT,
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    INCONSISTENT,
    Finding,
    Verdict,
)
from bandit_pp.families.arm import Arm
from bandit_pp.families.finite import SAME_LAW, Finite, candidates_of
from bandit_pp.families.members import Parameters, spell
from bandit_pp.families.results import Estimate, computed
from bandit_pp.learners.candidates import trace
from bandit_pp.problem import Bandit

_STANDARD_ERRORS = 4
_STEPS, _PATH_STEPS, _PATHS = 10_000, 30, 2000

Result = tuple[Any, ...]  # A finding without its subject.


@functools.lru_cache(maxsize=256)
def divergences(arm: Arm, reverse: bool = False) -> tuple[float, ...]:
    """The divergence from the truth to each rival, or back."""
    family, truth = candidates_of(arm, "A divergence"), arm.values
    if reverse:
        return tuple(computed(family.kl(rival, truth)) for rival in family.rivals(truth))
    return tuple(family.table.distances(truth, family.rival_positions(truth)).tolist())


def each_arm(check: str, subject: Arm | Bandit, judge: Callable[[Arm, Finite], Result]) -> Verdict:
    """Judge an arm, or each arm of a problem that has candidates."""
    alone, once = (HOLDS, "The truth is the only candidate."), functools.cache(judge)
    findings = (
        Finding(label, *(once(arm, family) if len(family.members) > 1 else alone))
        for label, arm, family in finite_arms(subject, check)
    )
    return Verdict(check, tuple(findings))


def positive(rate: float) -> str:
    """The verdict on whether a rate, exact or simulated, is above 0."""
    if error := getattr(rate, "standard_error", 0.0):
        return CONSISTENT if rate > _STANDARD_ERRORS * error else INCONCLUSIVE
    return HOLDS if rate >= SAME_LAW else FAILS


def _named(family: Finite, member: Parameters) -> str:
    return spell(family.candidates[family.position(member)])


def separation(arm: Arm, family: Finite) -> Result:
    """A verdict on whether the nearest rival differs from the truth, its wording and numbers."""
    rate, nearest = family.nearest_rival(arm.values)
    name = _named(family, nearest)
    numbers = {"divergence": float(rate), "standard error": getattr(rate, "standard_error", 0.0)}
    if positive(rate) == FAILS:
        return FAILS, f"The rival {name} has the same law as the truth", numbers
    return positive(rate), f"The nearest rival, {name}, is at a divergence of {rate:.3g}", numbers


def _support_mismatches(arm: Arm, family: Finite, reverse: bool) -> list[Parameters]:
    """The rivals whose support lacks part of the truth's; with ``reverse``, that exceed it."""
    found = []
    for rival, rate in zip(family.rivals(arm.values), divergences(arm, reverse), strict=True):
        own, other = (rival, arm.values) if reverse else (arm.values, rival)
        # Heavy tails can make a divergence infinite too. E L^s near s = 0 is the shared mass.
        if rate == math.inf and (
            family.dependent or family.log_affinity(own, other, 1e-15) < -1e-12
        ):
            found.append(rival)
    return found


def _exact(arm: Arm) -> str:
    divergence, _ = candidates_of(arm, "A divergence").nearest_rival(arm.values)
    return CONSISTENT if isinstance(divergence, Estimate) else HOLDS


def absolutely_continuous(subject: Arm | Bandit) -> Verdict:
    """Check A5: every rival and the truth have the same null sets. Exact.

    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.5, 1])
    >>> bp.checks.absolutely_continuous(pair.at(p=0.5)).evidence
    'The rival p=1 rules out observations that the truth gives.'
    """

    def judge(arm: Arm, family: Finite) -> Result:
        narrow, wide = (
            _support_mismatches(arm, family, False),
            _support_mismatches(arm, family, True),
        )
        largest = float(max(divergences(arm) + divergences(arm, True)))
        numbers = {"rivals": len(family.members) - 1, "largest divergence": largest}
        if narrow or wide:
            does = "rules out observations that the truth gives"
            does = does if narrow else "gives observations that the truth rules out"
            return FAILS, f"The rival {_named(family, (narrow or wide)[0])} {does}.", numbers
        evidence = (
            f"Every rival has the truth's support, with divergences of at most {largest:.3g}."
        )
        return _exact(arm), evidence, numbers

    return each_arm("absolutely_continuous", subject, judge)


def identifiable(subject: Arm | Bandit, *, seed: int = 0) -> Verdict:
    """Check A6: each fixed rival's one-step likelihood ratio exceeds some α > 1 sooner or later.

    Exact where the rival gives nothing that the truth rules out: the ratio then has mean 1, so it
    exceeds 1 unless the laws are the same. For other rivals, a path is searched for such a step.

    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
    >>> bp.checks.identifiable(pair.at(p=0.3)).verdict
    'holds'
    """
    seed = validation.seed(seed)

    def judge(arm: Arm, family: Finite) -> Result:
        verdict, clause, numbers = separation(arm, family)
        if verdict == FAILS:
            return FAILS, f"{clause}, so its ratio is always 1.", numbers
        for rival in _support_mismatches(arm, family, True):
            series = arm.sample(_STEPS, seed)
            steps = Arm(family, rival).log_densities(series) - arm.log_densities(series)
            if (top := math.exp(min(steps[1:].max(), 700))) <= 1 + 1e-12:
                evidence = (
                    f"The one-step ratio of {_named(family, rival)} never exceeds {top:.3g} in "
                    f"{_STEPS:,} steps."
                )
                return INCONSISTENT, evidence, numbers | {"largest ratio": top}, (2, _STEPS)
        return verdict, f"{clause}, so every rival's one-step ratio exceeds 1 at times.", numbers

    return each_arm("identifiable", subject, judge)


def _drifts(arm: Arm, family: Finite, seed: int) -> Any:
    """For each path, the sum of the likelihood ratio's relative changes while it is above 2."""
    belief, truth = family.belief(()), family.position(arm.values)
    relative, counts = np.empty((_PATH_STEPS, len(family.members))), np.empty(_PATH_STEPS, np.int64)
    drifts = np.empty(min(_PATHS, 1_000_000 // len(family.members)))
    for run in range(len(drifts)):
        trace(belief, arm.sample(_PATH_STEPS, seed, run=run), relative, counts, counts)
        logs = -relative[:, truth]
        drifts[run] = np.expm1(np.diff(logs)[logs[:-1] > math.log(2)]).sum()
    return drifts


def submartingale(subject: Arm | Bandit, *, seed: int = 0) -> Verdict:
    """Check that the maximum-likelihood ratio is a submartingale (Prokopiou 2014, theorem 4).

    Exact where no rival gives what the truth rules out: each rival's ratio is then a martingale,
    and this is their maximum. Otherwise its drift is simulated.

    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
    >>> bp.checks.submartingale(pair.at(p=0.3)).verdict
    'holds'
    """
    seed = validation.seed(seed)

    def judge(arm: Arm, family: Finite) -> Result:
        if not (wide := _support_mismatches(arm, family, True)):
            evidence = "Each rival's ratio is a martingale, as none gives what the truth rules out."
            return _exact(arm), evidence, {"largest divergence": float(max(divergences(arm, True)))}
        low, drift, high = map(float, interval(_drifts(arm, family, seed)))
        evidence = (
            f"The rival {_named(family, wide[0])} gives what the truth rules out, and from above 2 "
            f"the ratio drifts by {low:.2g} to {high:.2g} a path."
        )
        numbers = {"drift low": low, "drift": drift, "drift high": high}
        return INCONSISTENT if high < 0 else INCONCLUSIVE, evidence, numbers, (1, _PATH_STEPS)

    return each_arm("submartingale", subject, judge)
