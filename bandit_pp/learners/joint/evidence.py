"""The evidence against a combination of a joint model's means, for the stopping rule.

The evidence is the log of the marginal likelihood, divided by the largest likelihood among
parameters at which the combination exceeds its margin.
"""

import numpy as np

from bandit_pp.compiled.arrays import copy, fill, set_identity
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Struct, Vector
from bandit_pp.learners.joint import chain as chains
from bandit_pp.learners.joint.chain import Chain
from bandit_pp.learners.joint.likelihood import catch_up, scatter
from bandit_pp.learners.joint.peaks import draw_trial, log_normaliser
from bandit_pp.learners.joint.profile import Profile, loss_at_rival, rise_to
from bandit_pp.learners.joint.search import aim, evaluate, solve
from bandit_pp.learners.learner import EXACT, LAST_RIVAL
from bandit_pp.learners.marginal import log_reference, lower_log_mean

_STARTS = 24  # The number of random starts that exact evidence takes.
_SCREEN = 0.3  # Rough evidence is raised by this much, so that no chance to stop is missed.


class EvidenceState(Struct):
    """The state behind the evidence: the marginal likelihood, and the last rival found."""

    profile: Profile
    chain: Chain
    shortfall: float  # The log-likelihood at the peak minus the log marginal likelihood.
    marginal_pulls: int  # The number of observations when that was computed.
    log_weights: Vector
    rival: Vector


@internal
def _estimate_marginal(state: EvidenceState, pulls: int) -> None:
    """Estimate the marginal likelihood by importance sampling from the chain's proposal."""
    chain, profile = state.chain, state.profile
    search, joint = chain.search, chain.search.joint
    chain.due, chain.searched = 1, -1.0
    chains.update(chain, joint.stream)
    normaliser = log_normaliser(chain)
    for n in range(len(state.log_weights)):
        proposed = draw_trial(chain, joint.stream) + normaliser
        prior = log_reference(chain.trial, joint.start, joint.spreads)
        possible = evaluate(search, chain.trial) > -np.inf
        state.log_weights[n] = search.log_likelihood + prior - proposed if possible else -np.inf
    evaluate(search, profile.peak)
    lacking = search.log_likelihood - lower_log_mean(state.log_weights)
    state.shortfall, state.marginal_pulls = lacking if lacking == lacking else np.inf, pulls


@inline
def _note_rival(state: EvidenceState, parts: Vector) -> None:
    search = state.profile.search
    copy(state.profile.point, state.rival)
    for arm in range(len(parts)):
        parts[arm] = max(search.origins[arm] - search.joint.values[arm], 0.0)


@internal
def _multistart(state: EvidenceState, rise: float, least: float, parts: Vector) -> float:
    """Seek a likelier rival from posterior peaks and random points. Returns the least drop."""
    profile, chain = state.profile, state.chain
    search, joint = profile.search, profile.search.joint
    for start in range(chain.peaks + _STARTS):
        if start < chain.peaks:
            copy(chain.centres[start], profile.point)
        else:
            scatter(joint, joint.stream, profile.point)
        set_identity(profile.point_frame)
        aim(search, rise, 100.0 * least)
        if solve(search, profile.point, profile.point_frame, profile.tolerance, least):
            lost = loss_at_rival(search)
            if lost < least:
                least = lost
                _note_rival(state, parts)
        if least <= 0.0:
            break
    return least


@internal
def evidence(
    state: EvidenceState,
    pulls: int,
    combination: Vector,
    margin: float,
    enough: float,
    effort: int,
    parts: Vector,
) -> float:
    """See ``Learner.evidence``."""
    profile = state.profile
    search, joint = profile.search, profile.search.joint
    if pulls > (1.0 if effort == EXACT else 1.2) * state.marginal_pulls or not state.marginal_pulls:
        _estimate_marginal(state, pulls)
    if effort == LAST_RIVAL:
        plain = state.chain.search
        catch_up(joint, profile.peak, profile.frame, True)
        evaluate(plain, profile.peak)
        lost = plain.log_likelihood
        evaluate(plain, state.rival)
        return lost - plain.log_likelihood - state.shortfall + _SCREEN
    if state.shortfall == np.inf:
        return -np.inf
    copy(combination, search.combination)
    fill(parts, 0.0)
    rise, least = rise_to(profile, margin), max(enough + state.shortfall, 1.0)
    if profile.solve_rise(rise, least, least) and loss_at_rival(search) < least:
        least = loss_at_rival(search)
        _note_rival(state, parts)
    if effort == EXACT:
        least = _multistart(state, rise, max(least, 1e-9), parts)
    return least - state.shortfall + (0.0 if effort == EXACT else _SCREEN)
