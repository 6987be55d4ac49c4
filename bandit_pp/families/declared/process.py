"""Declared one-step processes, whose rates come from simulation with a standard error.

Every estimate uses fixed seeds, so it is the same each time, and members share random numbers.
"""

import functools
import math
from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.laws import Laws, log_densities_into, sample_into
from bandit_pp.compiled.statistics import ONE
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.declared.batches import log_likelihood_drop
from bandit_pp.families.declared.candidate_table import ProcessTable
from bandit_pp.families.declared.family import Declared
from bandit_pp.families.declared.formulas import fixed_point
from bandit_pp.families.declared.particles import log_moments
from bandit_pp.families.declared.program import Program
from bandit_pp.families.dependent import Dependent
from bandit_pp.families.members import EPSILON, Parameters, member, spell
from bandit_pp.families.results import UNREACHABLE, Estimate, Infimum, computed

_BATCHES, _STEPS, _BURN_IN = 32, 2**15, 2**12
_REPLICATES, _PARTICLES, _FILTER_STEPS = 16, 256, 256
Items = tuple[tuple[str, Any], ...]


def _estimate(batches: Floats) -> Estimate:
    if not np.isfinite(batches).all():
        return Estimate(batches.sum())
    return Estimate(batches.mean(), batches.std(ddof=1) / math.sqrt(len(batches)))


def _laws(program: Program, *members: Items) -> Laws:
    sample, log_density = program.kernels
    return Laws(
        rows=[program.row(dict(each)) for each in members],
        histories=np.zeros((len(members), program.history_size)),
        stream=random.Stream(),
        sample=sample,
        log_density=log_density,
    )


@functools.lru_cache(maxsize=2)
def _paths(program: Program, member: Items) -> tuple[Floats, Floats]:
    """Independent paths of observations, and their prediction errors."""
    paths, errors = np.empty((2, _BATCHES, _BURN_IN + _STEPS))
    for batch in range(_BATCHES):
        laws = _laws(program, member)
        random.start(laws.stream, 0, batch, random.REWARDS, 0)
        sample_into(laws, 0, paths[batch], errors[batch])
    early, late = (half.mean(axis=1) for half in np.split(paths[:, _BURN_IN:], 2, axis=1))
    if abs(drift := _estimate(late - early)) > 6 * drift.standard_error + 1e-12 * abs(late.mean()):
        raise ModelError(
            f"{program.graph.name} at {spell(dict(member))} has not settled after {_BURN_IN:,} "
            "steps, so its rates cannot be simulated. Declare its stationary start as 'first'."
        )
    return paths, errors


def _log_densities(program: Program, truth: Items, member: Items) -> Floats:
    paths = _paths(program, truth)[0]
    out = np.empty_like(paths)
    for path, row in zip(paths, out, strict=True):
        log_densities_into(_laws(program, member), 0, path, row)
    return np.where(np.isnan(out), -np.inf, out)


_own_log_densities = functools.lru_cache(maxsize=2)(_log_densities)


@functools.lru_cache(maxsize=4096)
def _kl(program: Program, truth: Items, rival: Items) -> Estimate:
    ratios = _log_densities(program, truth, rival) - _own_log_densities(program, truth, truth)
    if ratios[:, _BURN_IN:].min() == -np.inf:
        return Estimate(math.inf)
    ratios = ratios[:, _BURN_IN:]
    plain = _estimate(-ratios.mean(axis=1))
    # A control variate: the likelihood ratio less 1 has mean 0 on a common support.
    steadied = _estimate((np.expm1(np.minimum(ratios, 50)) - ratios).mean(axis=1))
    agree = abs(steadied - plain) < 5 * plain.standard_error
    return steadied if agree and steadied.standard_error < plain.standard_error else plain


@functools.lru_cache(maxsize=4096)
def _mean(program: Program, member: Items, reward: str) -> Estimate:
    paths, errors = _paths(program, member)
    return _estimate(
        (paths if reward == "observation" else -(errors**2))[:, _BURN_IN:].mean(axis=1)
    )


@functools.lru_cache(maxsize=256)
def _formula(program: Program, term: Any) -> Any:
    return program.tape.function("row", [term])


@functools.lru_cache(maxsize=256)
def _increments(program: Program, truth: Items, rival: Items, power: float) -> Floats:
    if power > 0.5:  # Simulate the law that the integrand is nearer to.
        return _increments(program, rival, truth, 1 - power)
    out = np.empty((_REPLICATES, _FILTER_STEPS))
    log_moments(_laws(program, truth, truth, rival), power, 0, _PARTICLES, out)
    return np.where(np.isnan(out), -np.inf, out)


class DeclaredProcess(Declared, Dependent):
    """A declared family in which each observation depends on the one before."""

    searches = True
    _long_table = ProcessTable

    def __init__(self, *args: Any, **known: Any) -> None:
        super().__init__(*args, **known)
        if self.reward != "observation" and self.program.prediction is None:
            raise ModelError(
                f"{self.name} makes no prediction, so it has no prediction error. Add "
                "pm.Deterministic('prediction', ...), the mean of the next observation."
            )

    @functools.cached_property
    def exact_mean(self) -> Any:
        """The long-run mean reward as a term in the parameters, or None if it has no formula."""
        program = self.program
        if self.reward != "observation":
            return None if program.squared_error is None else program.squared_error * -ONE
        return fixed_point(program) if program.stated_mean is None else program.stated_mean

    @property
    def mean_formula(self) -> Any:  # type: ignore[override]
        program, term, paid = self.program, self.exact_mean, self.reward != "observation"
        if term is None and program.memory:
            raise Unsupported(
                f"{self} has a memory, and its long-run mean reward is not declared. Add "
                f"pm.Deterministic({'squared_error' if paid else 'mean'!r}, ...)"
            )
        return term

    def check_member(self, parameters: Parameters) -> None:
        super().check_member(parameters)
        where, paths = f"{self.name} at {spell(parameters)}", np.empty((16, 2048))
        laws = _laws(self.program, tuple(parameters.items()))
        random.start(laws.stream, 0, 0, random.REWARDS, 0)
        try:
            for path in paths:
                laws.histories[:] = 0
                sample_into(laws, 0, path, path[:0])
        except ValueError:
            paths[:] = math.nan
        # A stationary process keeps its spread, while a random walk's grows fourfold in here.
        with np.errstate(all="ignore"):
            early, late = (
                np.median(abs(w - np.median(w))) for w in (paths[:, 64:128], paths[:, -1024:])
            )
        if not np.isfinite(paths).all() or (late > 2.5 * early > 0 and self._drifts(parameters)):
            raise ModelError(
                f"{where} is not stationary: its paths spread without limit, or leave the "
                "model's domain. Choose parameters at which the process settles."
            )
        stated = self.declared_mean(parameters)
        if stated is not None:
            seen = _estimate(paths[:, 1024:].mean(axis=1))
            if not abs(stated - seen) <= 8 * seen.standard_error + 1e-9 * abs(stated):
                seen = _mean(self.program, tuple(parameters.items()), "observation")
            if not abs(stated - seen) <= 8 * seen.standard_error + 1e-9 * abs(stated):
                raise ModelError(
                    f"The declared mean of {where} is {stated:.6g}, but simulation gives {seen!r}. "
                    "Correct pm.Deterministic('mean', ...), or remove it."
                )

    def _drifts(self, parameters: Parameters) -> bool:
        """Whether the spread still grows on far longer paths. A slowly mixing process passes."""
        try:
            paths = _paths(self.program, tuple(parameters.items()))[0]
        except ValueError:  # They overflowed.
            return True
        early, late = (
            np.median(abs(w - np.median(w))) for w in (paths[:, 1024:2048], paths[:, -8192:])
        )
        return bool(late > 2.5 * early)

    def mean(self, parameters: Parameters) -> float:
        if self.exact_mean is not None:
            mean = float(_formula(self.program, self.exact_mean)(self.program.pack(parameters))[0])
            if mean == mean:
                return Estimate(mean)
        return _mean(self.program, tuple(parameters.items()), self.reward)

    def mean_error(self, parameters: Parameters) -> float:
        return 4 * EPSILON * abs(self.mean(parameters))

    def kl(self, parameters: Parameters, other: Parameters) -> Estimate:
        return _kl(self.program, tuple(parameters.items()), tuple(other.items()))

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> Estimate:
        steps = _increments(self.program, tuple(parameters.items()), tuple(other.items()), power)
        settled = steps[:, _FILTER_STEPS // 8 :]
        with np.errstate(divide="ignore"):  # Averaging before the logarithm removes its bias.
            ratios = _estimate(np.exp(settled).mean(axis=1))
            return Estimate(np.log(ratios), ratios.standard_error / ratios if ratios else 0.0)

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        steps = _increments(self.program, tuple(parameters.items()), tuple(other.items()), power)
        start = min(n, _FILTER_STEPS // 8)
        with np.errstate(divide="ignore"):
            head = np.log(np.exp(steps[:, :start].sum(axis=1)).mean())
        return float(
            head + ((n - start) * self.log_affinity(parameters, other, power) if n > start else 0)
        )

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        if not self.unknown:
            return UNREACHABLE
        if gap == 0:
            return Infimum(Estimate(0.0), Arm(self, parameters), "the truth itself")
        belief = self.learner(("divergence",))
        value = _estimate(self._infima_by_path(belief, parameters, gap, _BATCHES // 4, _STEPS))
        if not 0 < computed(value) < math.inf:
            return Infimum(value, None, "search on simulated paths")
        point = self.coordinates.of(parameters) + belief.profile.offset
        closest = self.coordinates.member(parameters, point)
        return Infimum(value, Arm(self, closest), "search on simulated paths")

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        """Estimate each member's K from a single, shorter path."""
        if len(gaps) < 8 or not self.unknown:
            return super().infima(batch, gaps, slack)
        belief, members = (
            self.learner(("divergence",)),
            (member(batch, i) for i in range(len(gaps))),
        )
        pairs = zip(members, gaps, strict=True)
        return np.array(
            [computed(self._infima_by_path(belief, m, gap, 1, _STEPS // 2)[0]) for m, gap in pairs]
        )

    def _infima_by_path(
        self, belief: Any, truth: Parameters, gap: float, paths: int, steps: int
    ) -> Floats:
        """One estimate of K from each of several simulated paths."""
        series = (Arm(self, truth).sample(steps, seed=0, run=run) for run in range(paths))
        return np.array([log_likelihood_drop(belief, each, np.ones(steps), gap) for each in series])

    def history_size(self, parameters: Parameters) -> int:
        return self.program.history_size
