"""Finite candidates for a joint model. Every arm's belief reads one vector of log-likelihoods."""

from collections.abc import Collection, Sequence

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Vector
from bandit_pp.learners.candidates import ROUNDING, Candidates, pick
from bandit_pp.learners.joint.information import information
from bandit_pp.learners.learner import Learner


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
def _rival(learner: CandidatesLearner, combination: Vector, limit: float, out: Vector) -> float:
    views, closest, least = learner.views, -1, limit
    for member in range(len(views[0].means)):
        if -views[0].log_likelihoods[member] < least:
            total = size = 0.0
            for arm in range(len(views)):
                term = combination[arm] * views[arm].means[member]
                total, size = total + term, size + abs(term)
            if total > ROUNDING * size:
                closest, least = member, -views[0].log_likelihoods[member]
    for arm in range(len(views) if closest >= 0 else 0):
        laws = views[arm].laws
        random.start(laws.stream, views[arm].pulls, 0, random.REWARDS, arm)
        out[arm] = information(laws, views[0].best, closest, learner.discrete != 0)
    return least if closest >= 0 else np.inf


def share_likelihoods(beliefs: Sequence[Candidates]) -> None:
    """Make the observations of each arm count for all."""
    for belief in beliefs:
        belief.log_likelihoods = beliefs[0].log_likelihoods


def candidates_learner(
    beliefs: Sequence[Candidates], discrete: bool, needs: Collection[str]
) -> Learner:
    """Join the arms' beliefs. For a ``rival``, their laws must be able to sample."""
    share_likelihoods(beliefs)
    return CandidatesLearner(
        arms=beliefs,
        views=beliefs,
        discrete=discrete,
        share=_share,
        draw=_draw if "draw" in needs else None,
        rival=_rival if "rival" in needs else None,
    )
