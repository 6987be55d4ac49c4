"""The two conditions that make an index an upper confidence bound (Prokopiou 2014, A1 and A2).

One arm is given its observations in turn, and after each the policy's own compiled score is
evaluated at many rounds T. A large T costs no more than a small one, so T reaches far beyond any
range in which a policy's constants could hide a fault.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bandit_pp import validation
from bandit_pp.checks.difficulty import spread
from bandit_pp.checks.growth import FALSE_ALARM, chance_of_at_least
from bandit_pp.checks.verdict import (
    CONSISTENT,
    FAILS,
    INCONCLUSIVE,
    INCONSISTENT,
    Finding,
    Verdict,
)
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.laws import Laws, rewind
from bandit_pp.compiled.structs import Floats, Matrix, Vector
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.policies import LockOnIndex, Policy
from bandit_pp.policies.state import State, begin, tell
from bandit_pp.problem import Bandit
from bandit_pp.theory.divergence import require_arm

_LAST_ROUND = 10**12
_SOLVER_ERROR = 1e-6  # Upper bounds come from iterations that stop at this tolerance.


@kernel
def _tabulate(
    state: State,
    source: Laws,
    arm: int,
    errors: bool,
    seed: int,
    run: int,
    rounds: Vector,
    out: Matrix,
) -> None:
    """Write one run's scores by observation and round, skipping those that cannot occur."""
    begin(state, seed, run)
    random.start(source.stream, seed, run, random.REWARDS, arm)
    rewind(source)
    belief = state.arms[arm]
    for n in range(1, len(out) + 1):
        observation = source.sample(0)
        belief.asked = state.round = n
        tell(state, arm, -(source.error**2) if errors else observation)
        state.arms[arm].refresh()
        for k in range(len(rounds)):
            out[n - 1, k] = np.inf
            if rounds[k] >= n and n >= belief.first_pulls:
                state.round = int(rounds[k])
                out[n - 1, k] = state.score(arm, rounds[k], np.log(rounds[k]))


def _tables(
    policy: Policy, subject: Arm | Bandit, rounds: Floats, runs: int, observations: int, seed: int
) -> Iterator[tuple[str, Arm, int, Iterator[Floats]]]:
    """For each affordable arm: its label, the arm, its first pulls and each run's scores."""
    if not isinstance(policy, Policy):
        raise InputError(f"policy is {policy!r}. Give one such as bp.policies.KLUCB().")
    if policy.compiled_score() is None:
        raise Unsupported(f"{policy.name} has no index. Give a policy such as KLUCB, or an Index.")
    bandit = subject if isinstance(subject, Bandit) else Bandit([require_arm("subject", subject)])
    if bandit.setting.model.joint:
        raise Unsupported(
            "In a joint model an index depends on every arm's data, but this condition is about "
            "one arm's. Give an arm of an ordinary family."
        )
    runs, seed = validation.count("runs", runs), validation.seed(seed)
    out = np.empty((validation.count("observations", observations, 3, 10**6), len(rounds)))
    state, believed = policy.start(bandit.setting), policy.believed(bandit.setting)
    arms = list(bandit.arms.values())

    def scores(place: int) -> Iterator[Floats]:
        family = arms[place].family
        source: Laws = family.sampler(arms[place].values)
        errors = family.reward != "observation" and believed[place].reward == "observation"
        for run in range(runs):
            _tabulate(state, source, place, errors, seed, run, rounds, out)
            yield out

    for place in bandit.setting.usable.tolist():
        label = f"arm {bandit.names[place]!r}" if bandit is subject else "the arm"
        oriented = Arm(arms[place].family.oriented(bandit.setting.sign), arms[place].values)
        yield label, oriented, state.arms[place].first_pulls, scores(place)


def index_monotone(
    policy: Policy, subject: Arm | Bandit, *, runs: int = 20, observations: int = 200, seed: int = 0
) -> Verdict:
    """Check A1: for fixed observations, an index never falls as the round T grows.

    A fall is a counterexample, so the check fails. Finding none is only consistent.

    >>> arm = bp.families.Normal(sigma=1).at(mu=0)
    >>> bp.checks.index_monotone(bp.policies.KLUCB(), arm).verdict
    'consistent'
    """
    rounds = np.unique(np.r_[3:33, np.geomspace(33, _LAST_ROUND, 100).round()])
    findings = []
    for label, arm, opening, tables in _tables(policy, subject, rounds, runs, observations, seed):
        sign, falls = (1, "falls") if arm.family.sign > 0 else (-1, "rises")
        verdict, numbers = CONSISTENT, dict[str, Any](runs=runs, observations=observations)
        evidence = (
            f"The index of {label} never {falls} in {runs:,} runs of {observations:,} observations."
        )
        n = np.arange(1, observations + 1)[:, None]
        possible, noise = (rounds >= n) & (n >= opening), _SOLVER_ERROR * spread(arm)
        for table in tables:
            peak = np.maximum.accumulate(np.where(possible, table, -np.inf), axis=1)
            fallen = possible & ~np.isclose(table, peak, rtol=1e-12, atol=noise)
            if fallen.any():
                row, column = np.argwhere(fallen)[0]
                verdict, before, after = FAILS, sign * peak[row, column], sign * table[row, column]
                numbers = {
                    "n": int(row + 1),
                    "T": int(rounds[column]),
                    "peak": before,
                    "index": after,
                }
                change = (
                    "is NaN" if np.isnan(after) else f"{falls} from {before:.6g} to {after:.6g}"
                )
                evidence = f"The index of {label} {change} at n = {row + 1}, T = {numbers['T']:,}."
                break
        findings.append(
            Finding(policy.name, verdict, evidence, {"arm": label, **numbers}, (3, _LAST_ROUND))
        )
    return Verdict("index_monotone", tuple(findings))


def _threshold(policy: Policy, arm: Arm, margin: float | None) -> float:
    """The level z, a little below what the index estimates."""
    family = arm.family
    value = (
        functools.partial(policy.score_of, family)
        if isinstance(policy, LockOnIndex)
        else lambda member: family.sign * family.mean(member)
    )
    target = value(arm.values)
    if margin is None:
        below = target - np.array([value(member) for member in family.members])
        below = below[below > 1e-9 * abs(target)]
        margin = below.min() / 2 if len(below) else spread(arm) / 10 + 1e-9 * abs(target)
    return target - margin


def index_optimistic(
    policy: Policy,
    subject: Arm | Bandit,
    *,
    margin: float | None = None,
    runs: int = 2000,
    observations: int = 200,
    seed: int = 0,
) -> Verdict:
    """Check A2: at round T the index is below z < μ for some n ≤ T with chance o(1 / T).

    Asymptotic. It is consistent if such misses die out at least as fast as 1 / T while the runs can
    still count them, which cannot tell o(1 / T) from O(1 / T). It is inconsistent if they persist
    at T = 10¹². Only the first ``observations`` values of n are tried.

    z is ``margin`` below the mean, or below the truth's ``score`` for ``LockOnIndex``. By default
    that is half-way to the next lower candidate, or else a tenth of the rewards' spread.

    >>> greedy = bp.policies.Index(lambda mean: mean)
    >>> bp.checks.index_optimistic(greedy, bp.families.Bernoulli().at(p=0.4), runs=100).verdict
    'inconsistent'
    """
    margin = None if margin is None else validation.number("margin", margin, 0, closed=False)
    rounds, findings = np.logspace(1, 12, 12, dtype=np.float64), []
    for label, arm, _, tables in _tables(policy, subject, rounds, runs, observations, seed):
        level = _threshold(policy, arm, margin)
        misses = np.sum([~(table.min(axis=0) >= level) for table in tables], axis=0)
        last = int(np.flatnonzero(misses >= 10).max(initial=0))  # The last that is well counted.
        later, due = misses[last + 1 :].sum(), max(misses[last], 10) / 9 / runs
        slow = misses[-1] or chance_of_at_least(min(later, runs), runs, min(due, 1)) < 0.05
        verdict = INCONCLUSIVE if slow or runs < 100 else CONSISTENT
        if chance_of_at_least(misses[-1], runs, _LAST_ROUND**-0.5) < FALSE_ALARM:
            verdict = INCONSISTENT
        clear = int(np.flatnonzero(misses).max(initial=-1)) + 1
        way, level = (
            "drops below" if arm.family.sign > 0 else "rises above",
            arm.family.sign * level,
        )
        evidence = f"The index of {label} {way} {level:.4g} in " + (
            f"{misses[-1]:,} of {runs:,} runs even at T = 1e12."
            if misses[-1]
            else f"{misses[last]:,} of {runs:,} runs at T = 1e{last + 1}, "
            f"and in none from 1e{clear + 1}."
        )
        counts = {f"misses at 1e{k + 1}": int(count) for k, count in enumerate(misses)}
        numbers = {"arm": label, "z": level, "runs": runs, **counts}
        findings.append(Finding(policy.name, verdict, evidence, numbers, (10, _LAST_ROUND)))
    return Verdict("index_optimistic", tuple(findings))
