"""Exact posteriors of the built-in models, and of finite candidate sets."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from bandit_pp import families
from bandit_pp.compiled.laws import weigh_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.base import Family
from bandit_pp.families.finite import Finite
from bandit_pp.logs.samples import Sample

Draws = dict[str, Floats]


@functools.singledispatch
def draw_exactly(family: Family, sample: Sample, size: int, rng: Generator) -> Draws:
    """Draw the unknown parameters from their posterior."""
    raise Unsupported(
        f"{family} has no prior to fit. List its candidates with .restricted_to(...)."
    )


@draw_exactly.register
def _binomial(family: families.Binomial, sample: Sample, size: int, rng: Generator) -> Draws:
    successes = sample.total(sample.values)
    return {"p": rng.beta(1 + successes, 1 + family.shape * sample.size - successes, size)}


@draw_exactly.register
def _poisson(family: families.Poisson, sample: Sample, size: int, rng: Generator) -> Draws:
    return {"mu": rng.gamma(1 + sample.total(sample.values), 1 / sample.size, size)}


@draw_exactly.register
def _exponential(family: families.Exponential, sample: Sample, size: int, rng: Generator) -> Draws:
    return {"scale": sample.total(sample.values) / rng.gamma(sample.size, size=size)}


@draw_exactly.register
def _categorical(family: families.Categorical, sample: Sample, size: int, rng: Generator) -> Draws:
    counts = np.bincount(
        family.order[family.positions(sample.values)], sample.counts, len(family.levels)
    )
    return {"p": rng.dirichlet(1 + counts, size)}


def _degrees_of_freedom(family: Family, sample: Sample, varies: bool) -> float:
    """Those of the variance, under flat priors. Too few leave no proper posterior."""
    degrees = sample.size - 1 - ("mu" not in family.known)
    if "sigma" not in family.known and (degrees < 1 + family.dependent or not varies):
        raise InputError(
            f"Arm {sample.name!r} has {sample.size:.0f} "
            f"observations{'' if varies else ', all equal'}, "
            f"too few to estimate the spread of {family}. Give sigma, or log more pulls."
        )
    return degrees


def _location_and_scale(
    family: Family,
    centre: Any,
    weight: Any,
    squares: Any,
    degrees: float,
    size: int,
    rng: Generator,
) -> Draws:
    sigma = family.known.get("sigma") or np.sqrt(squares / rng.chisquare(degrees, size))
    draws = {"mu": centre + sigma / np.sqrt(weight) * rng.standard_normal(size), "sigma": sigma}
    return {name: values for name, values in draws.items() if name not in family.known}


@draw_exactly.register
def _normal(family: families.Normal, sample: Sample, size: int, rng: Generator) -> Draws:
    centre = family.known.get("mu", sample.total(sample.values) / sample.size)
    varies = bool((sample.values != family.known.get("mu", sample.values[0])).any())
    degrees = _degrees_of_freedom(family, sample, varies)
    squares = sample.total((sample.values - centre) ** 2)
    return _location_and_scale(family, centre, sample.size, squares, degrees, size, rng)


def _draw_from_curve(log_density: Callable[[Floats], Floats], size: int, rng: Generator) -> Floats:
    """Invert the distribution function of a variable on the real line, on a grid that zooms in."""
    grid = np.linspace(-17, 17, 8193)
    for _ in range(3):
        heights = log_density(grid)
        alive = np.flatnonzero(heights > heights.max() - 40)
        grid = np.linspace(grid[max(alive[0] - 1, 0)], grid[min(alive[-1] + 1, 8192)], 8193)
    heights = log_density((grid[1:] + grid[:-1]) / 2)
    cumulative = np.append(0, np.cumsum(np.exp(heights - heights.max())))
    return np.interp(rng.uniform(0, cumulative[-1], size), cumulative, grid)


@draw_exactly.register
def _autoregression(family: families.AR1, sample: Sample, size: int, rng: Generator) -> Draws:
    """Given rho, the model is a normal regression, so only rho needs a grid."""
    degrees = _degrees_of_freedom(family, sample, bool(np.ptp(sample.values)))
    origin = family.known.get("mu", sample.values.mean())
    y = sample.values - origin
    now, before, free = y[1:], y[:-1], "mu" not in family.known
    sums, products = (now.sum(), before.sum()), (now @ now, now @ before, before @ before)

    def given(rho: Any) -> tuple[Any, Any, Any]:
        first = (1 - rho) * (1 + rho)
        weight = first + len(now) * (1 - rho) ** 2
        centre = free * (first * y[0] + (1 - rho) * (sums[0] - rho * sums[1])) / weight
        squares = first * y[0] ** 2 + products[0] - 2 * rho * products[1] + rho**2 * products[2]
        return origin + centre, weight, np.maximum(squares - weight * centre**2, 1e-300)

    def log_density(u: Floats) -> Floats:  # Of artanh(rho).
        _, weight, squares = given(np.tanh(u))
        sigma = family.known.get("sigma")
        fit = squares / sigma**2 if sigma else degrees * np.log(squares)
        return -3 * np.log(np.cosh(u)) - (free * np.log(weight) + fit) / 2

    if "rho" in family.known:
        return _location_and_scale(family, *given(family.known["rho"]), degrees, size, rng)
    rho = np.tanh(_draw_from_curve(log_density, size, rng))
    return {"rho": rho} | _location_and_scale(family, *given(rho), degrees, size, rng)


@draw_exactly.register
def _chain(family: families.MarkovChain, sample: Sample, size: int, rng: Generator) -> Draws:
    """Dirichlet rows, resampled by the stationary chance of the first observation."""
    states, count = family.order[family.positions(sample.values)], len(family.levels)
    moves = np.bincount(states[:-1] * count + states[1:], minlength=count**2).reshape(count, count)
    many = int(np.clip(1e7 / count**2, size, 50 * size))
    rows = np.stack([rng.dirichlet(1 + row, many) for row in moves], axis=1)
    system = np.swapaxes(np.eye(count) - rows + 1, 1, 2)
    chances = np.linalg.solve(system, np.ones(count))[:, states[0]].clip(min=0)
    return {"transitions": rows[rng.choice(many, size, p=chances / chances.sum())]}


def candidate_probabilities(family: Finite, sample: Sample) -> Floats:
    """The posterior of candidates that were equally likely."""
    values, counts = sample.weighted(family)
    laws, terms, totals = family.unrestricted.densities(family.members), np.empty(len(values)), []
    for member in range(len(family.members)):
        weigh_into(laws, member, values, terms)
        totals.append(counts @ np.where(np.isnan(terms), -np.inf, terms))
    if not np.isfinite(top := max(totals)):
        raise InputError(
            f"No candidate of {family} can give all the rewards of arm {sample.name!r}. "
            "Add one that can, or correct the log."
        )
    weights = np.exp(np.array(totals) - top)
    return weights / weights.sum()
