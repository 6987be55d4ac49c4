"""Sample a declared family's posterior with PyMC, and refuse a sample that has not converged."""

import logging
import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from arviz_stats.base import array_stats
from numpy.random import Generator
from pytensor.graph.replace import vectorize_graph
from scipy.optimize import minimize

from bandit_pp.compiled.laws import weigh_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.families.declared import tabulation
from bandit_pp.families.declared.family import Declared
from bandit_pp.families.declared.graph import double_precision
from bandit_pp.logs.samples import Sample

CHAINS = 4
_LARGEST_R_HAT, _SMALLEST_ESS = 1.02, 400


def _mode_and_scales(family: Declared, sample: Sample) -> tuple[Floats, Floats]:
    """Where the posterior peaks and how wide it is, so that the sampler works in unit steps."""
    coordinates, (values, counts) = family.coordinates, sample.weighted(family)
    terms = np.empty(len(values))

    def loss(point: Floats) -> float:
        member = coordinates.member(family.known, point)
        weigh_into(family.densities([member]), 0, values, terms)
        total = counts @ terms + coordinates.log_prior(family.program.pack(member), point)[0]
        return -total if np.isfinite(total) else 1e300

    starts = [coordinates.of(member) for member in tabulation.probes(family)]
    for axis in np.eye(len(starts[0])):  # One coordinate may be the rewards' location.
        starts.append(starts[0] + axis * (np.median(values) - starts[0]))
    point = min(starts, key=loss)
    least, axes = loss(point), np.eye(len(point))
    scales = np.ones(len(point))
    for _ in range(
        50
    ):  # Scales change on the way to a narrow peak, so start afresh until it holds.
        simplex = np.vstack([point, point + scales * axes])
        options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 1e-3}
        point = minimize(loss, point, method="Nelder-Mead", options=options).x
        before, least = least, loss(point)
        for i, axis in enumerate(axes):
            steps = (2.0**k for k in range(-45, 45))
            wide = (
                s
                for s in steps
                if min(loss(point + s * axis), loss(point - s * axis)) > least + 0.5
            )
            scales[i] = next(wide, 1.0)
        if before - least < 0.01:
            break
    if least == 1e300:
        raise ModelError(
            f"No member of {family} was found that can give all the rewards of arm "
            f"{sample.name!r}. Check the log and the priors."
        )
    return point, scales


def _log_posterior(family: Declared, sample: Sample, point: Any) -> Any:
    graph, (values, counts) = family.program.graph, sample.weighted(family)

    def log_density(step: Any, observed: Floats, previous: Floats | None = None) -> Any:
        value = step.type()
        data = {value: observed.astype(step.dtype)} | (
            {} if previous is None else {graph.previous: previous}
        )
        return vectorize_graph(
            graph.derive("logp", step, value), {k: pytensor.shared(v) for k, v in data.items()}
        )

    if family.dependent:
        total = log_density(graph.observation(first=True), values[:1]).sum()
        total += log_density(graph.observation(), values[1:], values[:-1]).sum()
    else:
        total = (pytensor.shared(counts) * log_density(graph.observation(), values)).sum()
    return family.coordinates.with_prior(total, family.known, point)


def sample_posterior(
    family: Declared, sample: Sample, size: int, rng: Generator
) -> tuple[dict[str, Floats], dict[str, float]]:
    """Draws of the unknown parameters, chain after chain, and the sampler's diagnostics."""
    with np.errstate(all="ignore"):
        mode, scales = _mode_and_scales(family, sample)
    members = [family.coordinates.member(family.known, mode + shift) for shift in (0.0, 0.1)]
    smooth = not tabulation.support_moves(family, *members)  # NUTS cannot see a cliff.
    logger = logging.getLogger("pymc")
    level = logger.level
    with double_precision(), warnings.catch_warnings(), pm.Model(model=None):
        warnings.simplefilter("ignore")
        logger.setLevel(logging.CRITICAL)
        try:
            steps = pm.Flat("steps", shape=len(mode))
            point = pytensor.shared(mode) + pytensor.shared(scales) * steps
            pm.Potential("posterior", _log_posterior(family, sample, point))
            length = max(size // CHAINS, 500)
            for thin, options in ((1, {}), (5, {"target_accept": 0.97})):
                trace = pm.sample(
                    thin * length,
                    tune=500 + 250 * thin,
                    chains=CHAINS,
                    cores=1,
                    step=pm.NUTS(**options) if smooth else pm.Slice(),
                    random_seed=int(rng.integers(2**31)),
                    progressbar=False,
                    compute_convergence_checks=False,
                    return_inferencedata=False,
                )
                found = np.array(trace.get_values("steps", combine=False))
                diagnostics = {
                    "r_hat": float(np.max(array_stats.rhat(found, chain_axis=0, draw_axis=1))),
                    "effective_draws": float(
                        np.min(array_stats.ess(found, chain_axis=0, draw_axis=1))
                    ),
                    "divergences": float(trace.get_sampler_stats("diverging").sum())
                    if smooth
                    else 0.0,
                }
                converged = (
                    diagnostics["r_hat"] < _LARGEST_R_HAT
                    and diagnostics["effective_draws"] > _SMALLEST_ESS
                )
                if converged and diagnostics["divergences"] <= found[..., 0].size // 2000 * (
                    thin > 1
                ):
                    break
            else:
                raise ModelError(
                    f"The sampler did not converge for arm {sample.name!r}: {diagnostics}. Give "
                    f"{family} tighter priors or fewer unknowns, or list candidates with "
                    ".restricted_to(...)."
                )
        finally:
            logger.setLevel(level)
    kept = found[:, np.linspace(0, found.shape[1] - 1, size // CHAINS).astype(int)].reshape(
        size, -1
    )
    drawn = [family.coordinates.member(family.known, mode + scales * each) for each in kept]
    return {name: np.array([each[name] for each in drawn]) for name in family.unknown}, diagnostics
