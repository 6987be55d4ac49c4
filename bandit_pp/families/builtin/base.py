"""A built-in family is its PyMC model, plus optional accelerators.

Whatever has no accelerator goes to the family's *twin*: the declared family of the same model,
which is built, and imports PyMC, only when first needed.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.builtin.priors import Domain, Priors, read_prior
from bandit_pp.families.candidate_table import CandidateTable
from bandit_pp.families.declaration import Declaration
from bandit_pp.families.members import Parameters, spell
from bandit_pp.families.parametric import Parametric
from bandit_pp.families.results import Draws, Infimum, Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief

GivenPriors = Mapping[str, Any] | None

_declarations: dict[tuple[type, str], tuple[Declaration, Priors]] = {}


class BuiltIn(Parametric):
    """A subclass gives its parameters' ``domains`` and its model, ``declare(prior)``."""

    domains: Mapping[str, Domain]
    narrowed = False  # Whether a prior rules out part of a domain.

    def __init_subclass__(cls) -> None:
        if "domains" in vars(cls) and "parameters" not in vars(cls):
            cls.parameters = tuple(cls.domains)

    def __init__(self, prior: GivenPriors = None, **known: Any) -> None:
        super().__init__(**known)
        self._read_priors(prior)

    def _read_priors(self, prior: GivenPriors) -> None:
        self.priors = Priors()  # Only the priors that the user gave.
        if prior is None:
            return
        if not isinstance(prior, Mapping):
            raise InputError(
                f"prior is {prior!r}. Give a dictionary by parameter, such as "
                f"{{{next(iter(self.domains))!r}: ...}}."
            )
        for name in prior:
            if name not in self.unknown:
                fault = "is known" if name in self.known else f"is no parameter of {self.name}"
                raise InputError(
                    f"prior names {name!r}, which {fault}. The unknown parameters are "
                    f"{', '.join(self.unknown) or 'none'}."
                )
        for name in filter(prior.__contains__, self.unknown):
            self.priors[name], narrower = read_prior(name, prior[name], self.domains[name])
            self.narrowed |= narrower

    def _model_arguments(self) -> tuple[Declaration, dict[str, Any]]:
        priors = Priors({k: domain.default for k, domain in self.domains.items()} | self.priors)
        key = type(self), json.dumps({name: each.plain for name, each in priors.items()})
        fresh = Declaration(type(self).declare, self.name), priors
        declaration, priors = _declarations.setdefault(key, fresh)  # Each is compiled once.
        return declaration, self.constants | {"prior": priors}

    def model(self, **arguments: Any) -> Any:
        from bandit_pp.families.declared.graph import build_model

        return build_model(self.declare, self._model_arguments()[1] | arguments)

    def from_model(self) -> Family:
        return self._twin

    @functools.cached_property
    def _twin(self) -> Any:
        return self._declared().oriented(self.sign)

    def _declared(self) -> Any:
        declaration, arguments = self._model_arguments()
        return declaration(**super().describe()["known"] | arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_twin", "_opposite")
        }

    def check(self, name: str, value: Any) -> Any:
        domain = self.domains[name]
        return validation.number(name, value, domain.low, domain.high, closed=domain.closed)

    def log_prior(self, parameters: Parameters) -> float:
        return sum(prior.log_density(parameters[name]) for name, prior in self.priors.items())

    @property
    def has_default_prior(self) -> bool:  # type: ignore[override]
        return bool(self.unknown) and not (self.priors or self.dependent)

    def _allows(self, parameters: Parameters) -> bool:
        return not self.narrowed or self.log_prior(parameters) > -math.inf

    def check_member(self, parameters: Parameters) -> None:
        if not self._allows(parameters):
            raise InputError(
                f"{spell({name: parameters[name] for name in self.priors})} is outside the support "
                f"of the prior in {self}. Give values that the prior allows, or widen the prior."
            )

    def describe(self) -> dict[str, Any]:
        priors = {name: each.plain for name, each in self.priors.items()}
        return super().describe() | ({"prior": priors} if priors else {})

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | ({"prior": self.priors} if self.priors else {})

    # A closed-form posterior, and a compiled belief, where the family has them.

    @property
    def conjugate(self) -> bool:
        """Whether the priors are those that ``_draw_posterior`` and ``_own_learner`` can serve."""
        return False

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        raise NotImplementedError

    def _own_learner(self, needs: Collection[str]) -> Belief:
        return self._twin.learner(needs)

    def exact_posterior(self, sample: Sample, size: int, rng: Generator) -> Posterior | None:
        if self.conjugate and self.unknown:
            return Posterior.of(self._draw_posterior(sample, size, rng))
        return super().exact_posterior(sample, size, rng)

    def learner(self, needs: Collection[str]) -> Belief:
        if self.narrowed or ("draw" in needs and not self.conjugate):
            return self._twin.learner(needs)
        return self._own_learner(needs)  # Bounds depend on the prior only through its support.

    # The other methods delegate to the twin, unless a subclass has a faster version.

    kernels = property(lambda self: self._twin.kernels)  # type: ignore[assignment]
    searches = property(lambda self: self._twin.searches)  # type: ignore[assignment]
    support = property(lambda self: self._twin.support)  # type: ignore[assignment]

    def draw_prior(self, size: int, rng: Generator) -> list[Parameters]:
        if not self.unknown:
            return super().draw_prior(size, rng)
        return [
            self.complete({k: each[k] for k in self.unknown})
            for each in self._twin.draw_prior(size, rng)
        ]

    def tabulate(self, members: Sequence[Parameters]) -> CandidateTable:
        if self.narrowed:
            CandidateTable(self, members).check()
        return self._twin.tabulate(members)

    def row(self, parameters: Parameters) -> Sequence[float] | Floats:
        return self._twin.row(parameters)

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return self._twin.impossible(observations)

    def mean(self, parameters: Parameters) -> Any:
        return self._twin.mean(parameters)

    def mean_error(self, parameters: Parameters) -> Any:
        return self._twin.mean_error(parameters)

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        return self._twin.means(batch, size)

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return self._twin.kl(parameters, other)

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        return self._twin.log_affinity(parameters, other, power)

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        found = self._twin.infimum(parameters, gap, slack)
        return dataclasses.replace(found, closest=found.closest and Arm(self, found.closest.values))

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        return self._twin.infima(batch, gaps, slack)


class Accelerated(BuiltIn):
    """A built-in with its own ``mean``, ``kl``, ``log_affinity``, and K over the whole domain."""

    _searches = False  # Whether K over the whole domain needs a numerical search.
    searches = property(lambda self: self._searches or self.narrowed)  # type: ignore[assignment]
    support, impossible = Family.support, Family.impossible  # type: ignore[assignment]
    mean_error, means, infima = Family.mean_error, Family.means, Family.infima
    tabulate = Parametric.tabulate

    def _free_infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        raise NotImplementedError

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        """Use K over the whole domain, unless the prior excludes the member that attains it."""
        beyond = gap * (1 + 1e-9) + 2 * slack
        closest = self._free_infimum(parameters, beyond, slack).closest if self.narrowed else None
        if closest is None or self._allows(closest.values):
            return self._free_infimum(parameters, gap, slack)
        if not self.dependent:
            return super().infimum(parameters, gap, slack)
        from bandit_pp.families.search import search

        coordinates = self._twin.coordinates  # The twin itself would simulate each rate.
        rival = functools.partial(coordinates.member, parameters)
        return search(
            self, parameters, coordinates.of(parameters), rival, gap, slack, None, self._has
        )

    def _has(self, parameters: Parameters) -> bool:
        try:
            self.complete(parameters)
        except InputError:
            return False
        return True


class Positive(BuiltIn):
    """A family whose rewards are above 0."""

    support = "a number above 0"

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return ~((observations > 0) & (observations < np.inf))
