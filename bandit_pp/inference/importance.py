"""Draw a declared family's posterior with the general learner, as Thompson sampling does."""

import functools
from collections.abc import Iterator

import numpy as np
from arviz_stats.base import array_stats
from numpy.random import Generator

from bandit_pp.compiled import random
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, ModelError
from bandit_pp.families.declared.family import Declared
from bandit_pp.families.results import CHAINS, Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.learners.general.belief import draw_members, learn_sample
from bandit_pp.learners.learner import naming_failures

SHORTEST_CHAIN = 500
_LARGEST_R_HAT, _SMALLEST_ESS = 1.02, 400

Attempt = tuple[Floats, dict[str, float]]  # Coordinates by chain and draw, and diagnostics.


def _attempts(family: Declared, sample: Sample, length: int, rng: Generator) -> Iterator[Attempt]:
    """Ever costlier samples: by importance sampling, with larger pools, and then by PyMC."""
    belief, stream = family.learner(("draw",)), random.Stream()
    random.start(stream, int(rng.integers(2**62)), 0, random.CHOICES, 0)
    values, counts = sample.weighted(family)
    learn_sample(belief, np.array(values, float), np.array(counts, float))
    for members in (4 * length, 64 * length):
        chains, effective = np.empty((CHAINS, length, family.coordinates.size)), 0.0
        with naming_failures([belief], [sample.name]):
            for chain in chains:
                draw_members(belief, stream, members, chain)
                effective += belief.pool.effective
        refuse_improper(family, sample.values, f"arm {sample.name!r}", chains, sample.size)
        yield chains, {"effective_draws": effective, "divergences": 0.0}
    if not family.program.memory:
        from bandit_pp.inference.sampler import log_posterior, run_chains

        target = functools.partial(log_posterior, family, sample)
        yield from run_chains(target, chains, not belief.data.likelihood.irregular, rng)


def refuse_improper(
    family: Declared, rewards: Floats, source: str, chains: Floats, count: float
) -> None:
    """Refuse an improper posterior, seen as draws of a flat-prior parameter that run off."""
    values = family.coordinates.members(family.known, chains.reshape(-1, chains.shape[-1]))
    for name in filter(family.program.graph.is_improper, family.unknown):
        sizes = abs(values[name])
        if sizes.max() > 1e20 * max(abs(rewards).max(), 1) or sizes.min() < 1e-100:
            raise InputError(
                f"The {count:,.0f} observations of {source} leave {name} open, "
                f"and its prior in {family.name} is flat. Give it a proper prior, or log more."
            )


def sample_posterior(family: Declared, sample: Sample, size: int, rng: Generator) -> Posterior:
    """Posterior draws of the unknown parameters, chain by chain. Raises if none converge."""
    attempts = _attempts(family, sample, max(size // CHAINS, SHORTEST_CHAIN), rng)
    return first_converged(family, attempts, f"arm {sample.name!r}", size)


def first_converged(
    family: Declared, attempts: Iterator[Attempt], source: str, size: int
) -> Posterior:
    """``size`` draws from the first attempt that passes its diagnostics."""
    for chains, known in attempts:
        axes = {"chain_axis": 0, "draw_axis": 1}
        effective = min(
            np.min(array_stats.ess(chains, **axes)), known.get("effective_draws", np.inf)
        )
        r_hat = float(np.max(array_stats.rhat(chains, **axes)))
        diagnostics = {"r_hat": r_hat} | known | {"effective_draws": float(effective)}
        mixed = r_hat < _LARGEST_R_HAT and effective > _SMALLEST_ESS
        if mixed and known["divergences"] <= chains[..., 0].size // 2000 * (chains.shape[1] > size):
            kept = chains[:, np.linspace(0, chains.shape[1] - 1, size // CHAINS).astype(int)]
            draws = family.coordinates.members(family.known, kept.reshape(size, -1))
            return Posterior.of(draws, diagnostics)
        if not np.isfinite(r_hat):  # The chains do not move.
            break
    raise ModelError(
        f"The sampler did not converge for {source}: {diagnostics}. Give {family} "
        "tighter priors or fewer unknowns, or list candidates with .restricted_to(...)."
    )
