r"""The stopping rule: the leader is settled once every other vertex is ruled out.

For independent arms, each belief gives the log of a test martingale against a mean. Within one
comparison their product is a martingale too, since only one arm is pulled at a time. A wrong leader
is beaten by some vertex that depends only on the truth. So by Ville's inequality, and a union bound
over the V vertices, the chance of ever settling on a wrong leader is at most
:math:`V e^{-\text{evidence}}`. A joint model has one martingale for all comparisons, and needs no
union bound.

The *evidence* in this module already has that correction subtracted, so it must reach
:math:`\log(1 / \delta)`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector, vectors
from bandit_pp.errors import Unsupported
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief, add_repeats
from bandit_pp.learners.learner import EXACT, LAST_RIVAL, ROUGH, learn, restart
from bandit_pp.problem import Setting
from bandit_pp.problem.comparisons import (
    MOST_STEPS,
    Comparisons,
    begin_comparing,
    compare,
    follow_leader,
    new_comparisons,
    split_cost,
    split_evenly,
    tell_mirror,
)

_NEEDS = ("divergence", "evidence")


class Rule(Struct):
    """The rule, with beliefs of its own, so that it does not depend on the policy's."""

    comparisons: Comparisons
    level: float  # The evidence that settles the leader.
    ready: int  # 1 once every usable arm has its first observations.
    doubted: int  # 1 if the current comparison lacked evidence at the last check.
    parts: Vector  # Each arm's drop in log-likelihood at the last rival.

    evidence: Callable[[float, int], float]


@kernel
def begin_rule(rule: Rule) -> None:
    """Forget every observation."""
    restart(rule.comparisons.learner)
    begin_comparing(rule.comparisons)
    rule.ready = rule.doubted = 0


@inline
def observe(rule: Rule, arm: int, observation: float) -> None:
    """Learn from an observation."""
    learn(rule.comparisons.learner, arm, observation)
    tell_mirror(rule.comparisons, arm, observation)


@kernel
def observe_each(rule: Rule, arms: Ints, values: Vector, counts: Ints, summed: Ints) -> None:
    """Learn from observations given as values and their counts.

    ``summed`` marks the arms whose beliefs keep only a count, a mean and a sum of squares.
    """
    for i in range(len(arms)):
        at_once = (counts[i] - 1) * summed[arms[i]]
        for _ in range(counts[i] - at_once):
            observe(rule, arms[i], values[i])
        if at_once:
            add_repeats(rule.comparisons.learner.arms[arms[i]], values[i], at_once)
            add_repeats(rule.comparisons.mirror.arms[arms[i]], values[i], at_once)


@inline
def _allowance(rule: Rule, log_martingale: float) -> float:
    """The correction for the union bound, and for martingales that cannot be multiplied.

    For g independent martingales, the sum of the logs of their maxima is stochastically at most a
    Gamma(g) variable.
    """
    comparisons, apart, others = rule.comparisons, 0, 0
    for place in range(comparisons.size):
        own = comparisons.learner.arms[comparisons.involved[place]].needs_own_martingale
        apart, others = apart + own, max(others, 1 - own)
    term = total = 1.0
    for i in range(1, apart + others):
        term *= min(max(log_martingale, 0.0), 1e3) / i
        total += term
    return np.log(total * len(comparisons.shares))


@internal
def _evidence(rule: Rule, enough: float, effort: int) -> float:
    """The evidence in the current comparison. Above ``enough`` it may be a lower bound."""
    comparisons = rule.comparisons
    if comparisons.joint:
        return comparisons.learner.evidence(
            comparisons.combination, comparisons.tolerance, enough, effort, rule.parts
        )
    for place in range(comparisons.size):
        arm = comparisons.involved[place]
        comparisons.learner.arms[arm].exact = comparisons.mirror.arms[arm].exact = effort == EXACT
    fine, needed = min(128 * (comparisons.size - 1), MOST_STEPS), enough
    for _ in range(8 if effort != LAST_RIVAL else 0):
        needed = enough + _allowance(rule, needed + 0.1)
    if effort == LAST_RIVAL:
        value = split_cost(comparisons)
    else:
        value = split_evenly(comparisons, fine) if effort == ROUGH else np.inf
        if value >= needed:
            value = comparisons.split(3 * comparisons.size, needed)
            value = value if value >= needed else comparisons.split(fine, needed)
    return value - _allowance(rule, value)


@inline
def _is_ready(rule: Rule) -> bool:
    if not rule.ready:
        pulls = 0
        for arm in rule.comparisons.usable:
            belief = rule.comparisons.learner.arms[arm]
            if belief.pulls < belief.first_pulls:
                return False
            pulls += belief.pulls
        rule.ready = pulls > 0
    return rule.ready != 0


@internal
def _beats_all(rule: Rule, effort: int) -> bool:
    """Whether every comparison has enough evidence. Resumes at the one that failed last."""
    comparisons, first = rule.comparisons, max(rule.comparisons.other, 0)
    for turn in range(len(comparisons.shares)):
        needed = compare(comparisons, (first + turn) % len(comparisons.shares))
        if needed and not rule.evidence(rule.level + 0.01, effort) >= rule.level:
            return False
    return True


@inline
def is_settled(rule: Rule) -> bool:
    """Whether the leader is settled. The last rival is tried first, as it usually still fits."""
    comparisons = rule.comparisons
    if not _is_ready(rule):
        return len(comparisons.shares) == 1
    comparisons.learner.refresh()
    as_before = not follow_leader(comparisons) and rule.doubted != 0
    if as_before and rule.evidence(rule.level, LAST_RIVAL) < rule.level:
        return False
    rule.doubted = 1
    return _beats_all(rule, ROUGH) and _beats_all(rule, EXACT)


@kernel
def find_leader(rule: Rule) -> bool:
    """Bring the leader up to date. Returns False if some arm lacks its first observations."""
    if not _is_ready(rule):
        return False
    rule.comparisons.learner.refit()
    rule.comparisons.learner.refresh()
    follow_leader(rule.comparisons)
    return True


@kernel
def evidence_against_each(
    rule: Rule, others: Ints, enough: float, evidence: Vector, parts: Matrix
) -> None:
    """Write the evidence against some vertices, and each arm's part for the first few."""
    comparisons = rule.comparisons
    rule.doubted = 0
    for i in range(len(others)):
        evidence[i] = np.inf
        if compare(comparisons, others[i]):
            evidence[i] = rule.evidence(enough, EXACT)
            enough = min(enough, max(evidence[i], rule.level) + 0.01)
            if i < len(parts) and evidence[i] < rule.level:
                if not comparisons.joint:
                    _split_losses(rule)
                for arm in range(len(rule.parts)):
                    parts[i, arm] = rule.parts[arm]


@internal
def _split_losses(rule: Rule) -> None:
    comparisons = rule.comparisons
    fill(rule.parts, 0.0)
    comparisons.uses_evidence = 0
    comparisons.split(comparisons.grid, np.inf)
    comparisons.uses_evidence = 1
    for place in range(comparisons.size):
        rule.parts[comparisons.involved[place]] = comparisons.costs[place, comparisons.steps[place]]


def new_rule(setting: Setting, error: float = 1.0, tolerance: float = 0.0) -> Rule:
    """The rule for a setting's own families, before any observation."""

    def belief(family: Family) -> Belief:
        return family.belief(_NEEDS)

    model = setting.model
    try:
        learner = model.learner(_NEEDS, belief)
        mirror = None if model.joint else replace(model, sign=-model.sign).learner(_NEEDS, belief)
    except Unsupported as cause:
        raise Unsupported(f"The stopping rule cannot judge {cause}.") from None
    comparisons = new_comparisons(setting, learner, mirror, tolerance)
    comparisons.uses_evidence = 1
    rule = Rule(
        comparisons=comparisons,
        level=-np.log(error),
        evidence=_evidence,
        **vectors(len(setting.names), "parts"),
    )
    begin_rule(rule)
    return rule
