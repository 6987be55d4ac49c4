"""Finite candidates for a joint model. Every arm's belief reads one vector of log-likelihoods."""

from collections.abc import Collection, Sequence

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Vector
from bandit_pp.learners.candidates import ROUNDING, Candidates, log_marginal, pick
from bandit_pp.learners.joint.information import information
from bandit_pp.learners.learner import EXACT, Learner


class CandidatesLearner(Learner):
    """The learner of a joint model with finite candidates."""

    views: list[Candidates]  # The same as ``arms``.
    discrete: int


@internal
def _share(learner: CandidatesLearner, arm: int) -> None:
    source = learner.views[arm]
    for view in learner.views:
        view.best, view.ties, view.tolerance = source.best, source.ties, source.tolerance
        view.estimate, view.cumulative = view.means[source.best], 0


@internal
def _draw(learner: CandidatesLearner, stream: Stream, arms: Ints, means: Vector) -> None:
    member = pick(learner.views[0], stream)
    for arm in arms:
        means[arm] = learner.views[arm].means[member]


@internal
def _closest(
    learner: CandidatesLearner, combination: Vector, margin: float, limit: float
) -> tuple[int, float]:
    """The likeliest rival and its drop in log-likelihood; -1 and the limit if none is closer."""
    views, closest, least = learner.views, -1, limit
    for member in range(len(views[0].means)):
        if -views[0].log_likelihoods[member] < least:
            total, size = -margin, margin
            for arm in range(len(views)):
                term = combination[arm] * views[arm].means[member]
                total, size = total + term, size + abs(term)
            if total >= -ROUNDING * size if learner.counts_ties else total > ROUNDING * size:
                closest, least = member, -views[0].log_likelihoods[member]
    return closest, least


@internal
def _write_divergences(learner: CandidatesLearner, member: int, out: Vector) -> None:
    for arm in range(len(learner.views)):
        view = learner.views[arm]
        random.start(view.laws.stream, view.pulls, 0, random.REWARDS, arm)
        out[arm] = information(view.laws, learner.views[0].best, member, learner.discrete != 0)


@internal
def _rival(
    learner: CandidatesLearner, combination: Vector, margin: float, limit: float, out: Vector
) -> float:
    closest, least = _closest(learner, combination, margin, limit)
    if closest < 0:
        return np.inf
    _write_divergences(learner, closest, out)
    return least


@internal
def _evidence(
    learner: CandidatesLearner,
    combination: Vector,
    margin: float,
    limit: float,
    effort: int,
    out: Vector,
) -> float:
    marginal = log_marginal(learner.views[0])
    closest, least = _closest(learner, combination, margin, limit - marginal)
    if effort == EXACT and closest >= 0:  # Split the drop among arms by their expected parts.
        _write_divergences(learner, closest, out)
        expected = 1e-300
        for arm in range(len(out)):
            out[arm] *= learner.views[arm].pulls
            expected += out[arm]
        for arm in range(len(out)):
            out[arm] *= max(least, 0.0) / expected
    return least + marginal


def share_likelihoods(beliefs: Sequence[Candidates]) -> None:
    """Make the observations of each arm count for all."""
    for belief in beliefs:
        belief.log_likelihoods = beliefs[0].log_likelihoods


def candidates_learner(
    beliefs: Sequence[Candidates], discrete: bool, needs: Collection[str]
) -> Learner:
    """Join the arms' beliefs. To find a rival, their laws must be able to sample."""
    share_likelihoods(beliefs)
    return CandidatesLearner(
        arms=beliefs,
        views=beliefs,
        discrete=discrete,
        share=_share,
        draw=_draw if "draw" in needs else None,
        evidence=_evidence if "evidence" in needs else None,
        rival=_rival if "rival" in needs else None,
    )
