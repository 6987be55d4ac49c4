"""What has been learnt about a joint model, seen arm by arm. No work is done until it is needed."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import weighted_quantile
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector, zeros
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.general.data import forget
from bandit_pp.learners.joint import chain, profile
from bandit_pp.learners.joint.chain import Chain
from bandit_pp.learners.joint.evidence import EvidenceState, evidence
from bandit_pp.learners.joint.likelihood import JointLikelihood, observe
from bandit_pp.learners.joint.profile import Profile
from bandit_pp.learners.learner import Learner

NEEDS_PEAK = frozenset({"upper", "divergence", "estimate", "rival", "evidence"})
_CHAIN_GROWTH, _PEAK_GROWTH = 1.2, 1.08  # The factors by which an arm's pulls grow between fits.
_POOL = 512


class Shared(Struct):
    """What the arms' beliefs have in common. A part that no policy needs is left unset."""

    joint: JointLikelihood
    beliefs: list[Belief]
    has_chain: int
    has_profile: int
    chain: Chain
    profile: Profile
    has_evidence: int
    evidence_state: EvidenceState
    spread: float  # The standard deviation of rewards in the middle of the prior,
    centre: float  # and their mean.
    pulls: int
    pool: Matrix  # By arm, draws of its mean, for quantiles.
    ranks: Vector
    pooled: int


class JointBelief(Belief):
    """One arm's view of the shared state."""

    shared: Shared
    arm: int
    chain_due: float  # The number of pulls at which the chain must be refitted.
    peak_due: float  # The same for the maximum of the likelihood.


@internal
def _reset(belief: JointBelief) -> None:
    shared = belief.shared
    data = shared.joint.arms[belief.arm]
    forget(data)
    template = data.likelihood.template
    template[len(template) - 1], shared.joint.stale[belief.arm] = 0.0, 1
    data.likelihood.centre, data.likelihood.spread = shared.centre, shared.spread
    belief.chain_due = belief.peak_due = 0.0
    if belief.arm:
        return
    shared.pulls = shared.pooled = 0
    random.start(shared.joint.stream, 0, 0, random.CHOICES, 0)
    if shared.has_chain:
        chain.restart(shared.chain)
    if shared.has_evidence:
        shared.evidence_state.marginal_pulls = 0
    if shared.has_profile:
        profile.restart(shared.profile)
        random.start(shared.profile.pair.stream, 0, 0, random.REWARDS, 0)


@internal
def _learn(belief: JointBelief, observation: float) -> None:
    shared = belief.shared
    observe(shared.joint, belief.arm, observation, 1.0)
    shared.pulls += 1
    if belief.pulls >= belief.peak_due:
        belief.peak_due, shared.pooled = _PEAK_GROWTH * belief.pulls, 0
        likelihood = shared.joint.arms[belief.arm].likelihood
        likelihood.centre = belief.sign * belief.mean
        likelihood.spread = np.sqrt(belief.squares / belief.pulls) or shared.spread
        if shared.has_profile:
            shared.profile.due = 1
    if shared.has_chain and belief.pulls >= belief.chain_due:
        belief.chain_due, shared.chain.due = _CHAIN_GROWTH * belief.pulls, 1
    estimates = shared.profile.estimates if shared.has_profile else shared.chain.estimates
    belief.estimate = estimates[belief.arm]


@inline
def _level_factor(shared: Shared) -> float:
    """The factor on confidence levels: n / (n - p), as in a regression with a fitted spread."""
    fitted = len(shared.joint.start) * shared.joint.fits_spread
    return shared.pulls / (shared.pulls - fitted) if shared.pulls > fitted else np.inf


@internal
def _refresh_peak(belief: JointBelief) -> None:
    shared = belief.shared
    if shared.profile.due:
        shared.profile.refit(float(shared.pulls))
        for arm in range(len(shared.beliefs)):
            shared.beliefs[arm].estimate = shared.profile.estimates[arm]
            shared.beliefs[arm].level_factor = _level_factor(shared)


@internal
def _refresh_centre(belief: JointBelief) -> None:
    shared = belief.shared
    if not belief.arm:
        chain.update(shared.chain, shared.joint.stream)
    belief.estimate = shared.chain.estimates[belief.arm]


@internal
def _upper(belief: JointBelief, level: float) -> float:
    belief.refresh()
    return profile.upper(belief.shared.profile, belief.arm, level)


@internal
def _divergence(belief: JointBelief, mean: float) -> float:
    belief.refresh()
    return profile.divergence(belief.shared.profile, belief.arm, mean)


@internal
def _draw(belief: JointBelief, stream: Stream) -> float:
    chain.update(belief.shared.chain, stream)
    chain.advance(belief.shared.chain, stream)
    return belief.shared.chain.means[belief.arm]


@internal
def _quantile(belief: JointBelief, chance: float) -> float:
    shared = belief.shared
    for column in range(shared.pooled, _POOL):
        belief.draw(shared.joint.stream)
        for arm in range(len(shared.pool)):
            shared.pool[arm, column] = shared.chain.means[arm]
    shared.pooled = _POOL
    return weighted_quantile(shared.pool[belief.arm], shared.ranks, chance)


class JointLearner(Learner):
    """The learner of a joint model with continuous parameters."""

    shared: Shared


@internal
def _refresh_all(learner: JointLearner) -> None:
    learner.arms[0].refresh()


@internal
def _draw_all(learner: JointLearner, stream: Stream, arms: Ints, means: Vector) -> None:
    learner.arms[0].draw(stream)
    for arm in arms:
        means[arm] = learner.shared.chain.means[arm]


@internal
def _rival(
    learner: JointLearner, combination: Vector, margin: float, limit: float, out: Vector
) -> float:
    return profile.rival(learner.shared.profile, combination, margin, limit, out)


@internal
def _evidence(
    learner: JointLearner,
    combination: Vector,
    margin: float,
    limit: float,
    effort: int,
    out: Vector,
) -> float:
    shared = learner.shared
    return evidence(shared.evidence_state, shared.pulls, combination, margin, limit, effort, out)


@internal
def _refit(learner: JointLearner) -> None:
    shared = learner.shared
    shared.profile.due, shared.profile.searched, shared.evidence_state.marginal_pulls = 1, 0.0, 0


def joint_learner(
    beliefs: Sequence[JointBelief], joint: JointLikelihood, kernels: Any, needs: Collection[str]
) -> Learner:
    """Join the arms' beliefs, and give them the methods in ``needs``. ``kernels`` are the law's."""
    peaked, draws = bool(NEEDS_PEAK & {*needs}), bool({"draw", "quantile", "evidence"} & {*needs})
    hints = joint.arms[0].likelihood
    pair = Laws(rows=zeros(2, hints.laws.rows.shape[1]), stream=Stream(), log_density=kernels[1])
    pair.set(sample=kernels[0] if "rival" in needs else None)
    shared = Shared(
        joint=joint,
        beliefs=beliefs,
        has_chain=draws,
        has_profile=peaked,
        chain=chain.new_chain(joint) if draws else None,
        profile=profile.new_profile(joint, pair) if peaked else None,
        centre=hints.centre,
        spread=hints.spread,
        pool=zeros(len(beliefs), _POOL * ("quantile" in needs)),
        ranks=np.arange(1, _POOL + 1),
    )
    if "rival" in needs:
        shared.profile.search.penalised = 1
    if needs_evidence := "evidence" in needs:
        size, shared.profile.tolerance = len(joint.start), 0.004
        room = {"log_weights": zeros(300 + 50 * size), "rival": zeros(size)}
        evidence_state = EvidenceState(profile=shared.profile, chain=shared.chain, **room)
        shared.set(has_evidence=1, evidence_state=evidence_state)
    methods = {"upper": _upper, "divergence": _divergence, "quantile": _quantile}
    for arm, belief in enumerate(beliefs):
        belief.set(
            shared=shared, arm=arm, reset=_reset, learn=_learn, draw=_draw if draws else None
        )
        belief.set(refresh=_refresh_peak if peaked else _refresh_centre)
        belief.set(**{name: method for name, method in methods.items() if name in needs})
    return JointLearner(
        arms=beliefs,
        shared=shared,
        refresh=_refresh_all if peaked else None,
        draw=_draw_all if draws else None,
        refit=_refit if needs_evidence else None,
        evidence=_evidence if needs_evidence else None,
        rival=_rival if "rival" in needs else None,
    )
