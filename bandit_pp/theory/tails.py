"""How likely the maximum-likelihood estimate is to be wrong at, or after, n observations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from bandit_pp import validation
from bandit_pp.compiled.structs import Floats, Ints, zeros
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.execution import on_threads
from bandit_pp.families.arm import Arm
from bandit_pp.families.builtin.gaussian import Process
from bandit_pp.families.finite import SAME_LAW, Finite, candidates_of
from bandit_pp.families.members import spell
from bandit_pp.families.results import Estimate
from bandit_pp.learners import lock_on
from bandit_pp.theory.divergence import chernoff_power, require_arm

LONGEST_SIMULATION = 1e11
_MOST_SIMULATED = 2000  # Rivals, which take about half a second each.
_NEGLIGIBLE = 32.0  # In logarithms: 100,000 such terms change a sum by a part in a billion.


def experiment(arm: Arm, seed: int) -> lock_on.Experiment:
    """An arm's truth in compiled form, with a belief about its candidates."""
    family = candidates_of(arm, "Lock-on")
    return lock_on.Experiment(
        source=family.sampler(arm.values),
        belief=family.belief(()),
        rivals=zeros(len(family.members) - 1, dtype=np.int64),
        truth=family.position(arm.values),
        seed=seed,
    )


def separable(arm: Any, purpose: str) -> Finite:
    """An arm's finite family, if the data can tell every rival from the truth."""
    family = candidates_of(require_arm("arm", arm), purpose)
    divergence, twin = family.nearest_rival(arm.values)
    if divergence < SAME_LAW:
        raise InputError(
            f"The candidate {spell(twin)} is indistinguishable from the truth, "
            f"{spell(arm.values)}: they have the same law. Remove one of them."
        )
    return family


def _times(n: ArrayLike) -> NDArray[np.int64]:
    if not np.size(n) or np.ndim(n) > 1:
        raise InputError(f"n is {n!r}. Give a number of observations, or a list of them.")
    return np.array([validation.count("n", each, 1, 10**9) for each in np.ravel(n).tolist()])


def _labelled(n: ArrayLike, values: Floats, errors: Floats) -> Any:
    if not np.ndim(n):
        return Estimate(values[0], errors[0])
    return xr.DataArray(values, {"n": _times(n), "standard_error": ("n", errors)}, "n")


def _invert(log_moment: Callable[[complex], complex]) -> float:
    r"""log P(X >= 0) from the moment function M, as :math:`\int M(s) / s \, ds / 2 \pi i`.

    The path crosses the real axis at the saddle point, so no digits cancel however small the
    probability. All singularities are real, so it may lean to the side on which M decays.
    """
    options = {"xatol": 1e-6}
    found = minimize_scalar(
        lambda s: log_moment(s).real - math.log(s), bounds=(1e-9, 1), options=options
    )
    saddle, height = found.x, found.fun

    def integrand(direction: complex, log_distance: float) -> complex:
        step = direction * math.exp(log_distance)
        exponent = log_moment(saddle + step) - height
        return np.exp(complex(min(exponent.real, 700), exponent.imag)) * step / (saddle + step)

    def probe(lean: float) -> tuple[float, complex, Any]:
        """How hard a path is to integrate, its direction, and the log distances that matter."""
        direction, sizes = complex(math.sin(lean), math.cos(lean)), []
        for u in range(-45, 30):
            sizes.append(abs(integrand(direction, u)))
            if not 1e-15 * max(sizes) < sizes[-1] < 1e6:
                break
        alive = np.flatnonzero(np.array(sizes) > 1e-15 * np.nanmax(sizes)) - 45.0
        return alive[-1] + 10 * math.log(np.nan_to_num(sum(sizes), nan=1e300)), direction, alive

    _, direction, alive = min(map(probe, (0.0, -0.35, 0.35)), key=lambda path: path[0])
    integral = quad(
        lambda u: integrand(direction, u).imag,
        alive[0] - 1,
        alive[-1] + 1,
        points=alive[::4],
        epsabs=0,
        epsrel=1e-10,
        limit=400,
        full_output=True,
    )[0]
    return min(height + math.log(integral / math.pi), 0.0)


def _gaussian_log_error(truth: Process, rival: Process, n: int) -> float:
    if (
        n == 1
        and math.isclose(truth.variance, rival.variance, rel_tol=1e-13)
        and truth.mu == rival.mu
    ):
        return 0.0  # The first observation has one law under both, and a tie counts as wrong.
    return _invert(lambda power: truth.log_moment(rival, power, n))


def error_probability(
    arm: Arm, n: ArrayLike, *, log: bool = False, runs: int = 100_000, seed: int = 0
) -> Any:
    """Return the probability that the truth is not the only maximiser after ``n`` observations.

    For two Gaussian candidates it is exact to about nine digits, however small; ``log=True``
    gives its logarithm, which does not underflow. Otherwise it is estimated from ``runs``
    simulations. One ``n`` gives a float, and a list a DataArray; both have a ``standard_error``.

    >>> pair = bp.families.Normal(sigma=1).restricted_to(mu=[0, 1])
    >>> f"{bp.error_probability(pair.at(mu=0), 400):.6e}"
    '7.619853e-24'
    """
    family, times = separable(arm, "error_probability"), _times(n)
    base: Any = family.base
    if len(family.members) == 2 and hasattr(base, "process"):
        truth, rival = (base.process(each) for each in (arm.values, *family.rivals(arm.values)))
        logs = np.array([_gaussian_log_error(truth, rival, each) for each in times.tolist()])
        return _labelled(n, logs if log else np.exp(logs), np.zeros(len(times)))
    runs = validation.count("runs", runs)
    if log or runs * float(times.max()) * len(family.members) > LONGEST_SIMULATION:
        raise Unsupported(
            f"Only two Gaussian candidates have an exact error probability, and simulating {arm} "
            "cannot reach that far into the tail. Use bp.lock_on_tail_bound."
        )
    (distinct, places), trial = (
        np.unique(times, return_inverse=True),
        experiment(arm, validation.seed(seed)),
    )
    counts = np.zeros(len(distinct), np.int64)
    on_threads(
        lambda _, control: lock_on.count_mistakes(trial, runs, distinct, counts, control),
        [0],
        1,
        runs,
        "runs",
        None,
    )
    steadied = (counts + 1) / (runs + 2)  # So that a count of 0 does not get a standard error of 0.
    return _labelled(n, (counts / runs)[places], np.sqrt(steadied * (1 - steadied) / runs)[places])


def _rivals_that_count(family: Finite, arm: Arm, times: Ints) -> tuple[list[Any], list[Floats]]:
    """The rivals whose best power s is worth finding, and the log of the others' sum at s = 1/2.

    For independent rewards, the rate at the best power is 1 to 2 times that at 1/2.
    """
    among = family.rival_positions(arm.values)
    if family.dependent:
        if len(among) > _MOST_SIMULATED and isinstance(
            family.nearest_rival(arm.values)[0], Estimate
        ):
            raise Unsupported(
                f"{family} has {len(among):,} rivals whose moments must each be simulated, and the "
                f"limit is {_MOST_SIMULATED:,}. Use bp.lock_on_times, or fewer candidates."
            )
        return family.rivals(arm.values), [np.full(len(times), -np.inf)]
    rates = family.table.rough_distances(arm.values, among, halfway=True)
    needed = np.zeros(len(among), bool)
    for n in times:
        if (least_sum := logsumexp(-2 * n * rates)) < 0:  # Otherwise the bound is 1.
            needed |= -n * rates > least_sum - _NEGLIGIBLE
    rest = [logsumexp(np.append(-n * rates[~needed], -np.inf)) for n in times]
    return [family.members[i] for i in among[needed]], [np.array(rest)]


def lock_on_tail_bound(arm: Arm, n: ArrayLike, *, log: bool = False) -> Any:
    r"""Bound the probability that the lock-on time is at least ``n``.

    The bound is the sum over rivals of :math:`\min_{0 \le s \le 1} E L_n^s`, and at most 1. For a
    declared process the moments are simulated, so it is an estimate of that bound.

    >>> pair = bp.families.Normal(sigma=1).restricted_to(mu=[0, 1])
    >>> round(bp.lock_on_tail_bound(pair.at(mu=0), 8), 6)
    0.367879
    """
    family, times = separable(arm, "lock_on_tail_bound"), _times(n)
    rivals, terms = _rivals_that_count(family, arm, times)
    for rival in rivals:
        power, rate = chernoff_power(family, arm.values, rival)
        if not family.dependent:
            terms.append(times * rate)
        elif isinstance(rate, Estimate):
            terms.append(np.array([family.log_moment(arm.values, rival, power, k) for k in times]))
        else:
            terms.append(
                np.array([chernoff_power(family, arm.values, rival, k)[1] for k in times.tolist()])
            )
    logs = np.minimum(logsumexp(terms, axis=0), 0.0)
    return _labelled(n, logs if log else np.exp(logs), np.zeros(len(times)))
