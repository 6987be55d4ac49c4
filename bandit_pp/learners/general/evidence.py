"""The difference between one arm's maximum log-likelihood and its log marginal likelihood."""

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal, kernel
from bandit_pp.compiled.structs import Vector
from bandit_pp.learners.general.likelihood import Likelihood
from bandit_pp.learners.general.posterior import Pool
from bandit_pp.learners.general.proposal import log_density, log_normaliser, propose
from bandit_pp.learners.marginal import log_reference, lower_log_mean


@kernel
def log_prior_at(likelihood: Likelihood, row: Vector, point: Vector) -> float:
    """The model's own log prior. ``row`` is a copy of the likelihood's template."""
    return likelihood.place(row, point)


@internal
def shortfall(pool: Pool, peak: Vector, spreads: Vector, log_weights: Vector) -> float:
    """The log-likelihood at ``peak`` minus the log marginal, by importance sampling.

    The pool must have just been renewed, since its proposal is used.
    """
    proposal, modes = pool.proposal, pool.probes.modes
    search, point, normaliser = modes.search, modes.base, log_normaliser(proposal)
    search.objective(peak)
    highest = search.log_likelihood
    for n in range(len(log_weights)):
        for axis in range(len(point)):
            pool.uniforms[axis] = random.uniform(modes.stream)
        propose(proposal, n % proposal.size, pool.uniforms, point)
        log_weights[n] = -np.inf
        if search.objective(point) > -np.inf:
            prior = log_reference(point, search.data.likelihood.start, spreads)
            log_weights[n] = search.log_likelihood + prior - log_density(proposal, point)
            highest = max(highest, search.log_likelihood)
    lacking = highest - lower_log_mean(log_weights) + normaliser
    return lacking if lacking == lacking else np.inf
