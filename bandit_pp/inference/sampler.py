"""Sample a declared family's posterior with PyMC, where the general learner falls short."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import vectorize_graph

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.declared.family import Declared
from bandit_pp.families.declared.graph import double_precision
from bandit_pp.families.samples import Sample


def joint_log_posterior(family: Any, samples: Sequence[Sample], point: Any) -> Any:
    """A joint model's log posterior, as a graph of the coordinates.

    Short samples are padded with observations of weight 0.
    """
    graph, step = family.program.graph, family.program.graph.observation()
    weighted = [sample.weighted(view) for view, sample in zip(family.by_arm, samples, strict=True)]
    longest = max(weighted, key=lambda pair: len(pair[0]))[0]
    values, counts = np.zeros((2, len(longest), len(samples)))
    for arm, (own, times) in enumerate(weighted):
        values[:, arm], counts[: len(own), arm] = (
            np.resize(own if len(own) else longest, len(longest)),
            times,
        )
    value, weights = step.type(), pytensor.shared(counts)
    terms = vectorize_graph(
        graph.derive("logp", step, value), {value: pytensor.shared(values.astype(step.dtype))}
    )
    return family.coordinates.with_prior(
        pt.where(weights > 0, weights * terms, 0).sum(), family.known, point
    )


def log_posterior(family: Declared, sample: Sample, point: Any) -> Any:
    """One arm's log posterior, as a graph of the coordinates."""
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


def _has_gradient(model: Any) -> bool:
    try:
        model.dlogp()
    except NotImplementedError, NullTypeGradError:
        return False
    return True


def run_chains(
    target: Callable[[Any], Any], rough: Floats, smooth: bool, rng: Generator
) -> Iterator[tuple[Floats, dict[str, float]]]:
    """Yield PyMC chains of coordinates, then longer ones. ``rough`` sets their scale and starts.

    NUTS cannot handle a discontinuity, so a density that is not ``smooth``, or has no gradient,
    gets a slice sampler.
    """
    count, length, size = rough.shape
    low, centre, high = np.quantile(rough, [0.16, 0.5, 0.84], axis=(0, 1))
    scales = np.where(high > low, (high - low) / 2, 1.0)
    logger = logging.getLogger("pymc")
    for thin, options in ((1, {}), (5, {"target_accept": 0.97})):
        level = logger.level
        with double_precision(), warnings.catch_warnings(), pm.Model(model=None) as model:
            warnings.simplefilter("ignore")
            logger.setLevel(logging.CRITICAL)
            try:
                point = pytensor.shared(centre) + pytensor.shared(scales) * pm.Flat(
                    "steps", shape=size
                )
                pm.Potential("posterior", target(point))
                smooth = smooth and _has_gradient(model)
                trace = pm.sample(
                    thin * length,
                    tune=500 + 250 * thin,
                    chains=count,
                    cores=1,
                    step=pm.NUTS(**options) if smooth else pm.Slice(),
                    initvals=[{"steps": (start - centre) / scales} for start in rough[:, 0]],
                    random_seed=int(rng.integers(2**31)),
                    progressbar=False,
                    compute_convergence_checks=False,
                    return_inferencedata=False,
                )
            except ValueError as error:
                if "Not enough samples" in str(error):  # How PyMC reports Ctrl-C during tuning.
                    raise KeyboardInterrupt from None
                raise
            finally:
                logger.setLevel(level)
        if trace.nchains < count or len(trace) < thin * length:  # PyMC swallows Ctrl-C.
            raise KeyboardInterrupt
        divergences = float(trace.get_sampler_stats("diverging").sum()) if smooth else 0.0
        steps = np.array(trace.get_values("steps", combine=False))
        yield centre + scales * steps, {"divergences": divergences}
