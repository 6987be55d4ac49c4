"""The posterior of a joint model, given all arms' samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from bandit_pp.compiled import random
from bandit_pp.families.members import member
from bandit_pp.families.results import CHAINS, Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.inference.importance import SHORTEST_CHAIN, Attempt, first_converged, refuse_improper
from bandit_pp.learners.joint import chain as chains
from bandit_pp.learners.joint.likelihood import observe_sample

_BATCH = 25  # Draws between checks for Ctrl-C.


def _attempts(
    family: Any, samples: Sequence[Sample], length: int, rng: Generator
) -> Iterator[Attempt]:
    """The learner's chains from scattered starts, then longer ones, and then PyMC's samplers."""
    joint, stream, size = family.likelihood(), random.Stream(), family.coordinates.size
    random.start(stream, int(rng.integers(2**62)), 0, random.CHOICES, 0)
    for arm, (view, sample) in enumerate(zip(family.by_arm, samples, strict=True)):
        observe_sample(joint, arm, *(np.array(each, float) for each in sample.weighted(view)))
    walkers = [chains.new_chain(joint) for _ in range(CHAINS)]
    for walker in walkers:
        walker.point[:] += joint.spreads.clip(max=3) * rng.uniform(-1, 1, size)
    for thin in (2, 10):
        draws = np.empty((CHAINS, length, size))
        for walker, out in zip(walkers, draws, strict=True):
            for _ in range(3):
                chains.run(walker, stream, 0, out[:0])
                chains.run(walker, stream, thin, out[:_BATCH])
            for start in range(0, length, _BATCH):
                chains.run(walker, stream, thin, out[start : start + _BATCH])
        draws = family.code.unordered(draws)
        values = np.concatenate([each.values for each in samples])
        refuse_improper(family, values, "the log", draws, sum(each.size for each in samples))
        yield draws, {"divergences": 0.0}
    from bandit_pp.inference.sampler import joint_log_posterior, run_chains

    smooth = not family.code.law.has_moving_support and joint.walls == len(joint.values)
    yield from run_chains(
        lambda point: joint_log_posterior(family, samples, point), draws, smooth, rng
    )


def joint_posterior(family: Any, samples: Sequence[Sample], size: int, rng: Generator) -> Posterior:
    """Draws of the shared parameters. An arm's sample may be empty."""
    if family.members:
        views = zip(family.by_arm, samples, strict=True)
        total = sum(view.log_likelihoods(sample) for view, sample in views)
        return family.posterior_given(total, "the log", size, rng)
    if not family.unknown:
        return Posterior.of({})
    attempts = _attempts(family, samples, max(size // CHAINS, SHORTEST_CHAIN), rng)
    posterior = first_converged(family, attempts, "the log", size)
    # The parameters' medians need not form a likely member, or even a valid one. So take the draw
    # whose means are nearest to their medians.
    means = family.arm_means(family.known | posterior.draws, size)[0]
    low, middle, high = np.nanquantile(means, [0.25, 0.5, 0.75], axis=0, method="nearest")
    distances = np.square((means - middle) / np.where(high > low, high - low, 1)).sum(axis=1)
    centre = member(posterior.draws, int(np.nan_to_num(distances, nan=np.inf).argmin()))
    return replace(posterior, centre=centre)
