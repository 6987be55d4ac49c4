"""The evidence against a combination of a joint model's means, for the stopping rule.

It is the log of the marginal likelihood over the best likelihood at which the combination holds.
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

_STARTS = 24  # Scattered ones, before evidence counts as exact.
_SCREEN = 0.3  # Rough evidence is raised by this, so that it hides no stop.


class Weighing(Struct):
    """The marginal likelihood, and the last rival."""

    profile: Profile
    chain: Chain
    shortfall: float  # The log-likelihood at the peak, less the log marginal,
    weighed: int  # after so many observations.
    log_weights: Vector
    rival: Vector


@internal
def _weigh(weighing: Weighing, pulls: int) -> None:
    chain, profile = weighing.chain, weighing.profile
    search, joint = chain.search, chain.search.joint
    chain.due, chain.searched = 1, -1.0
    chains.update(chain, joint.stream)
    normaliser = log_normaliser(chain)
    for n in range(len(weighing.log_weights)):
        proposed = draw_trial(chain, joint.stream) + normaliser
        prior = log_reference(chain.trial, joint.start, joint.spreads)
        possible = evaluate(search, chain.trial) > -np.inf
        weighing.log_weights[n] = search.log_likelihood + prior - proposed if possible else -np.inf
    evaluate(search, profile.peak)
    lacking = search.log_likelihood - lower_log_mean(weighing.log_weights)
    weighing.shortfall, weighing.weighed = lacking if lacking == lacking else np.inf, pulls


@inline
def _note_rival(weighing: Weighing, parts: Vector) -> None:
    search = weighing.profile.search
    copy(weighing.profile.point, weighing.rival)
    for arm in range(len(parts)):
        parts[arm] = max(search.origins[arm] - search.joint.values[arm], 0.0)


@internal
def _search_from_afar(weighing: Weighing, rise: float, least: float, parts: Vector) -> float:
    """Lower the least loss by searches from the posterior's peaks, and from scattered points."""
    profile, chain = weighing.profile, weighing.chain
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
                _note_rival(weighing, parts)
        if least <= 0.0:
            break
    return least


@internal
def evidence(
    weighing: Weighing,
    pulls: int,
    combination: Vector,
    margin: float,
    enough: float,
    effort: int,
    parts: Vector,
) -> float:
    """See ``Learner.evidence``."""
    profile = weighing.profile
    search, joint = profile.search, profile.search.joint
    if pulls > (1.0 if effort == EXACT else 1.2) * weighing.weighed or not weighing.weighed:
        _weigh(weighing, pulls)
    if effort == LAST_RIVAL:
        plain = weighing.chain.search
        catch_up(joint, profile.peak, profile.frame, True)
        evaluate(plain, profile.peak)
        lost = plain.log_likelihood
        evaluate(plain, weighing.rival)
        return lost - plain.log_likelihood - weighing.shortfall + _SCREEN
    if weighing.shortfall == np.inf:
        return -np.inf
    copy(combination, search.combination)
    fill(parts, 0.0)
    rise, least = rise_to(profile, margin), max(enough + weighing.shortfall, 1.0)
    if profile.lift(rise, least, least) and loss_at_rival(search) < least:
        least = loss_at_rival(search)
        _note_rival(weighing, parts)
    if effort == EXACT:
        least = _search_from_afar(weighing, rise, max(least, 1e-9), parts)
    return least - weighing.shortfall + (0.0 if effort == EXACT else _SCREEN)
