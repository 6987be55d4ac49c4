"""Shared parts of the independent built-in families, whose formulas also work on batches."""

import contextlib
import functools
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.families.arm import Arm
from bandit_pp.families.builtin.base import Accelerated
from bandit_pp.families.members import EPSILON, Parameters
from bandit_pp.families.results import UNREACHABLE, Infimum
from bandit_pp.learners import exponential
from bandit_pp.learners.belief import Belief, make_belief

Case = tuple[Any, Parameters, float]  # A family, a member, and the gap to close.


class ClosedForm(Accelerated):
    """A family whose ``mean``, ``mean_error`` and K take one member or a batch.

    A class method ``convex_program(cases)`` may state finite infima for cvxpy, free of units. It
    returns one divergence for each case, and the constraints.
    """

    closed_form = property(lambda self: not self.narrowed)  # type: ignore[assignment]

    def closest(self, parameters: Parameters, gap: float) -> Parameters:
        """The member at which a finite K is reached."""
        raise NotImplementedError

    def _free_infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        raise NotImplementedError

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        return np.broadcast_to(self.mean(batch), size), np.broadcast_to(
            self.mean_error(batch), size
        )

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        return (super().infima if self.narrowed else self._free_infima)(batch, gaps, slack)

    def _free_infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        value = float(self._free_infima(parameters, np.array([gap]), np.array([slack]))[0])
        if value == np.inf:
            return UNREACHABLE
        convex = value > 0 and hasattr(self, "convex_program")
        second_opinion = functools.partial(self._solver_value, parameters, gap) if convex else None
        return Infimum(
            value, Arm(self, self.closest(parameters, gap)), "closed form", second_opinion
        )

    def _solver_value(self, parameters: Parameters, gap: float) -> float | None:
        import cvxpy as cp

        divergence, constraints = self.convex_program([(self, parameters, gap)])  # type: ignore[attr-defined]
        problem = cp.Problem(cp.Minimize(cp.sum(divergence)), constraints)
        with warnings.catch_warnings(), contextlib.suppress(cp.SolverError):
            warnings.simplefilter("ignore")
            problem.solve(solver=cp.CLARABEL)
        return None if divergence.value is None else float(divergence.value[0])


class OneParameter(ClosedForm):
    """An exponential family with one parameter, which is proportional to the mean."""

    divergence: Any  # Compiled ``kl(mean, other, gap, shape)``.
    posterior_kernels: tuple[Any, ...]  # ``learn``, then the methods that read its result.
    conjugate_prior: tuple[str, float, float]  # Its name, and the default's alpha and beta.
    variance_terms: tuple[float, float]
    shape = 1.0  # The mean divided by the parameter.
    top = np.inf

    def mean(self, parameters: Parameters) -> Any:
        return self.shape * parameters[self.parameters[-1]]

    def _divergences(self, means: Any, others: Any, gaps: Any) -> Floats:
        arrays = [np.array(a, float, ndmin=1) for a in np.broadcast_arrays(means, others, gaps)]
        out = np.empty(len(arrays[0]))
        exponential.elementwise(type(self).divergence)(*arrays, self.shape, out)
        return out

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        name = self.parameters[-1]
        gap = self.shape * (other[name] - parameters[name])
        return float(self._divergences(self.mean(parameters), self.mean(other), gap)[0])

    def _free_infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        means, shifts = self.mean(batch), self.sign * gaps
        room = self.top * (1 - EPSILON) - means if self.sign > 0 else means * (1 - EPSILON)
        reachable = (gaps + slack < room) & bool(self.unknown)
        return np.where(reachable, self._divergences(means, means + shifts, shifts), np.inf)

    def closest(self, parameters: Parameters, gap: float) -> Parameters:
        name = self.parameters[-1]
        return {**parameters, name: parameters[name] + self.sign * gap / self.shape}

    @property
    def conjugate(self) -> bool:
        return all(prior.kind == self.conjugate_prior[0] for prior in self.priors.values())

    @property
    def alpha_and_beta(self) -> tuple[float, float]:
        if self.priors and self.conjugate:
            plain = self.priors[self.parameters[-1]].plain
            return plain["alpha"], plain["beta"]
        return self.conjugate_prior[1:]

    def _own_learner(self, needs: Collection[str]) -> Belief:
        kl, (learn, *readers) = type(self).divergence, self.posterior_kernels
        table = [*self.variance_terms, self.top]
        if self.sign < 0:  # No reward is below 0, so none of their negatives is above it.
            kl, table = exponential.mirrored(kl), [-table[0], table[1], 0.0]
        methods = {
            "upper": exponential.upper_of(kl),
            "divergence": exponential.divergence_of(kl),
            "evidence": exponential.evidence_of(type(self).divergence),
        } | dict(zip(("draw", "quantile", "tail", "log_posterior"), readers, strict=True))
        fields = {"shape": self.shape, "table": table}
        if "draw" in needs:
            fields |= {"learn": learn, "prior": self.alpha_and_beta, "memory": zeros(4)}
        return make_belief(Belief, needs, methods, **fields)


def means_and_targets(cases: Sequence[Case]) -> tuple[Floats, Floats, Floats]:
    """Each case's mean, the mean that it must reach, and the direction of that change."""
    means = np.array([family.mean(parameters) for family, parameters, _ in cases])
    signs = np.array([family.sign for family, *_ in cases])
    return means, means + signs * [gap for *_, gap in cases], signs
