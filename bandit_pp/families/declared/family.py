"""Families whose mean, divergence, sampler and likelihood all come from their PyMC model."""

import functools
import itertools
import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, ModelError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.declared import batches, tabulation
from bandit_pp.families.declared.coordinates import Coordinates, coordinates_of
from bandit_pp.families.declared.formulas import next_mean
from bandit_pp.families.declared.graph import build_model
from bandit_pp.families.declared.likelihood import LikelihoodCode, likelihood_code
from bandit_pp.families.declared.measure import Measure
from bandit_pp.families.declared.program import Program
from bandit_pp.families.declared.signature import signature
from bandit_pp.families.members import EPSILON, Parameters, frozen, member, spell
from bandit_pp.families.parametric import Parametric
from bandit_pp.families.results import UNREACHABLE, Infimum
from bandit_pp.families.search import search
from bandit_pp.learners.general.belief import General, likeliest

if TYPE_CHECKING:
    from bandit_pp.families.declared.declaration import Declaration

_MANY = 500  # Members, whose means are worth compiling for.
_GENERATED = ("program", "mean_formula")


class Declared(Parametric):
    """What independent and dependent declared families share."""

    def __init__(self, declaration: "Declaration", constants: dict[str, Any], **known: Any) -> None:
        self.declaration, self._constants = declaration, constants
        self.parameters = tuple(self.program.graph.inputs)
        for name in known.keys() - {*self.parameters, *["reward"] * self.dependent}:
            raise InputError(
                f"{self.name} has no parameter {name!r}. "
                f"Its parameters are {', '.join(self.parameters)}."
            )
        super().__init__(**known)
        independent = [name for name in self.known if not self.program.graph.has_parents(name)]
        self._check_support(self.known, independent)

    name = property(lambda self: self.declaration.name)  # type: ignore[assignment]
    constants = property(lambda self: self._constants)  # type: ignore[assignment]
    declare = property(lambda self: self.declaration.function)  # type: ignore[assignment]
    kernels = property(lambda self: self.program.kernels)  # type: ignore[assignment]

    @functools.cached_property
    def program(self) -> Program:
        """The functions generated from the model."""
        return self.declaration.program(self._constants)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _GENERATED}

    @property
    def coordinates(self) -> Coordinates:
        """Unconstrained coordinates for the unknown parameters."""
        for name in self.unknown:
            if "int" in self.program.graph.inputs[name].dtype:
                raise Unsupported(
                    f"{name} is unknown and discrete in {self}. Make it known, or list the "
                    "candidates with .restricted_to(...)"
                )
        return coordinates_of(self.program, self.unknown)

    def model(self, **arguments: Any) -> Any:
        return build_model(self.declare, self.constants | arguments)

    @functools.cached_property
    def mean_formula(self) -> Any:
        """The mean reward as a term in the parameters, or None."""
        raise NotImplementedError

    @property
    def likelihood_code(self) -> LikelihoodCode:
        """The functions that the general learner calls."""
        pays_error = self.reward != "observation"
        return likelihood_code(self.program, self.coordinates, self.mean_formula, pays_error)

    def learner(self, needs: Collection[str]) -> General:
        return self.likelihood_code.belief(self.known, needs)

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        if size < _MANY or not self._has_coordinates:
            return super().means(batch, size)
        sample = Arm(self, member(batch, 0)).sample(500, seed=0)
        means = batches.batch_means(self, batch, size, sample)
        rounding = 1e-7 * sample.std() if self.mean_formula is None else 16 * EPSILON * abs(means)
        return means, np.nan_to_num(rounding + 0 * means)

    @property
    def _has_coordinates(self) -> bool:
        inputs = self.program.graph.inputs
        return bool(self.unknown) and not any("int" in inputs[k].dtype for k in self.unknown)

    def from_model(self) -> Family:
        return self

    def check(self, name: str, value: Any) -> Any:
        graph = self.program.graph
        shape = graph.shapes[name]
        result = (
            validation.array(name, value, len(shape)) if shape else validation.number(name, value)
        )
        if np.shape(result) != shape:
            raise InputError(f"{name} is {value!r}. Give an array of shape {shape}.")
        if "int" in graph.inputs[name].dtype and np.any(result != np.rint(result)):
            raise InputError(
                f"{name} is {value!r}, but its prior is discrete. Give a whole number."
            )
        return frozen(result)

    def _check_support(self, values: Parameters, names: Collection[str]) -> None:
        log_priors = self.program.log_priors(self.program.pack(values))[:-1]
        for name, log_prior in zip(self.parameters, log_priors, strict=True):
            if name in names and not log_prior > -math.inf:
                raise InputError(
                    f"{spell({name: values[name]})} is outside the support of its prior in "
                    f"{self.name}. Give a value that the prior allows, or widen the prior."
                )

    def check_member(self, parameters: Parameters) -> None:
        self._check_support(parameters, self.parameters)
        if self._is_vetoed(parameters):
            raise InputError(
                f"{spell(parameters)} is outside the support of the prior in {self.name}, by one "
                "of its potentials. Give values that the prior allows, or widen the prior."
            )

    def _is_vetoed(self, parameters: Parameters) -> bool:
        """Whether a prior or a potential rules the member out. No transform promises otherwise."""
        log_priors = self.program.log_priors(self.program.pack(parameters))
        return not all(each > -math.inf for each in log_priors)

    def declared_mean(self, parameters: Parameters) -> float | None:
        """The model's own ``mean``, if it has one."""
        formula = self.program.mean
        return None if formula is None else float(formula(self.program.pack(parameters))[0])

    def row(self, parameters: Parameters) -> Floats:
        return self.program.row(parameters)

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        fractional = self.program.graph.discrete & (observations != np.rint(observations))
        return ~np.isfinite(observations) | fractional

    @property
    def support(self) -> str:
        return (
            f"a {'whole' if self.program.graph.discrete else 'finite'} number that {self} can give"
        )

    def describe(self) -> dict[str, Any]:
        plain = {k: np.asarray(v).tolist() for k, v in self._constants.items() if not callable(v)}
        described = super().describe()
        model = {"model": self.program.digest, "signature": signature(self.program)}
        return described | {"known": plain | described["known"]} | model


@functools.lru_cache(maxsize=256)
def _measure(program: Program, items: tuple[tuple[str, Any], ...]) -> Measure:
    return Measure(program, dict(items))


_sampler_agrees = functools.lru_cache(maxsize=256)(Measure.sampler_agrees)


class DeclaredIndependent(Declared):
    """A declared family of independent rewards."""

    searches = True

    def measure(self, parameters: Parameters) -> Measure:
        """A member's law."""
        return _measure(self.program, tuple(parameters.items()))

    def check_member(self, parameters: Parameters) -> None:
        super().check_member(parameters)
        law, where = self.measure(parameters), f"{self.name} at {spell(parameters)}"
        mean, spread = law.moments
        if not law.is_valid and not (law.rule.unbounded and 0.9 < law.rule.mass < 1):
            raise ModelError(
                f"The reward of {where} has a total probability of {law.rule.mass:.8g}, not 1. "
                "Check that these parameters are valid and that the log-density is normalised."
            )
        if not math.isfinite(mean):
            raise ModelError(
                f"The reward of {where} has no finite mean, so regret is undefined. "
                "Choose parameters with lighter tails, or truncate the reward."
            )
        stated = self.declared_mean(parameters)
        if stated is not None and not abs(stated - mean) <= 1e-5 * spread + 1e-13 * abs(mean):
            raise ModelError(
                f"The declared mean of {where} is {stated:.10g}, but its log-density gives "
                f"{mean:.10g}. Correct pm.Deterministic('mean', ...), or remove it."
            )

    def mean(self, parameters: Parameters) -> float:
        if self._is_vetoed(parameters):
            return math.nan
        stated = self.declared_mean(parameters)
        return self.measure(parameters).moments[0] if stated is None else stated

    def mean_error(self, parameters: Parameters) -> float:
        size = abs(mean := self.mean(parameters))
        if self.program.mean is not None or not math.isfinite(mean):
            return 4 * EPSILON * size if size < math.inf else 0.0
        law = self.measure(parameters)
        return 2 * EPSILON * size + law.moments[1] * (1e-11 + 2 * abs(law.rule.mass - 1))

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        rival = self.measure(other)
        return self.measure(parameters).kl(rival) if rival.is_valid else math.nan

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        own, rival = self.measure(parameters), self.measure(other)
        if power > 0.5:  # Integrate under the law that the integrand is nearer to.
            own, rival, power = rival, own, 1 - power
        rule, ratios = own.log_ratios(rival)
        shared = rule.weights @ np.exp(np.minimum(power * ratios, 700))
        return math.log(shared) if shared > 0 else -math.inf

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        if not self.unknown:
            return UNREACHABLE
        coordinates, truth = self.coordinates, self.measure(parameters)
        origin = coordinates.of(parameters)
        rival = functools.partial(coordinates.member, parameters)
        score = coordinates.score if len(origin) > 1 and gap > 0 else None

        def gradients(point: Floats) -> tuple[Floats, Floats]:
            law = self.measure(rival(point))

            def average(weights: Floats, nodes: Floats) -> Floats:
                assert score is not None
                return np.nan_to_num(score(law.row, point, nodes)) @ weights

            shared, own = truth.log_ratios(law)[0], law.rule
            deviations = own.weights * (own.nodes - law.moments[0])
            return -average(shared.weights, shared.nodes), average(deviations, own.nodes)

        # From the very edge of a domain every direction looks flat, so also start further in.
        origins = np.unique([origin, coordinates.of(parameters, 1e-6)], axis=0)
        options = rival, gap, slack, gradients if score else None
        found = (search(self, parameters, each, *options) for each in origins)
        return min(found, key=lambda each: each.value)

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        """The compiled search serves a batch, if the thorough one bears it out at both extremes."""
        if belief := len(gaps) > 8 and self._has_coordinates and batches.weighing_belief(self):
            members, found = [member(batch, i) for i in range(len(gaps))], np.zeros(len(gaps))
            for i in np.flatnonzero(gaps):
                found[i] = batches.infimum_on_nodes(belief, self.measure(members[i]), gaps[i])
            if all(
                math.isclose(
                    found[i], self.infimum(members[i], gaps[i], slack[i]).value, rel_tol=1e-4
                )
                for i in {found.argmin(), found.argmax()}
            ):
                return found
        return super().infima(batch, gaps, slack)

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        laws = super().sampler(parameters, kind)
        if not _sampler_agrees(self.measure(parameters)):
            raise ModelError(
                f"{self.name} at {spell(parameters)} cannot be sampled, or its draws do not follow "
                "its log-density. Give pm.CustomDist a matching random=, dist= or logcdf=."
            )
        return laws

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        suspect = ~super().impossible(observations)
        ruled_out = ~suspect
        if self.unknown and not self._has_coordinates:
            return ruled_out
        for rival in tabulation.probes(self):  # Possible as soon as one member can give it.
            suspect[suspect] = ~(
                tabulation.log_densities(self, rival, observations[suspect]) > -np.inf
            )
            if not suspect.any():
                return ruled_out
        if (
            self.unknown and self.likelihood_code.has_moving_support
        ):  # Fit one to each that is left.
            belief = self.learner(())
            while suspect.any():
                first = suspect.argmax()
                if (point := likeliest(belief, observations[[first]], np.ones(1))) is None:
                    return ruled_out | (np.arange(len(suspect)) == first)
                rival = self.coordinates.member(self.known, point)
                suspect[suspect] = ~(
                    tabulation.log_densities(self, rival, observations[suspect]) > -np.inf
                )
                suspect[first] = False
        return ruled_out | suspect

    @functools.cached_property
    def mean_formula(self) -> Any:
        """The model's own; or else PyMC's, if quadrature bears it out around the prior's middle."""
        if self.program.stated_mean is not None:
            return self.program.stated_mean
        if (term := next_mean(self.program)) is None:
            return None
        formula = self.program.tape.function("row", [term])
        for each in itertools.islice(tabulation.probes(self), 1 + 2 * self.coordinates.size):
            (mean, spread), claimed = self.measure(each).moments, formula(self.row(each))[0]
            if abs(claimed - mean) > 1e-6 * spread + 1e-12 * abs(mean):
                return None
        return term
