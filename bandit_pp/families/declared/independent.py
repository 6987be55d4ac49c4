"""Declared families of independent rewards, whose means and divergences are integrals."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.families.declared import batches
from bandit_pp.families.declared.family import Declared
from bandit_pp.families.declared.formulas import next_mean
from bandit_pp.families.declared.measure import Measure
from bandit_pp.families.declared.program import Program
from bandit_pp.families.declared.support import outside_support, scattered_members
from bandit_pp.families.members import EPSILON, Parameters, member, spell
from bandit_pp.families.results import UNREACHABLE, Infimum
from bandit_pp.families.search import search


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
        self.check_law(parameters)

    def check_law(self, parameters: Parameters) -> None:
        """Raise unless the member is a law, with a finite mean that is the declared one."""
        law, where = (
            self.measure(parameters),
            f"{self if self.joint else self.name} at {spell(parameters)}",
        )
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
        if self._is_outside_prior(parameters):
            return math.nan
        stated = self.declared_mean(parameters)
        return self.measure(parameters).moments[0] if stated is None else stated

    def _typical_rewards(self, parameters: Parameters) -> Floats:
        """The member's quantiles, since a model may have a density and no sampler."""
        rule = self.measure(parameters).rule
        order = np.argsort(rule.nodes)
        places = np.searchsorted(np.cumsum(rule.weights[order]), np.linspace(0.001, 0.999, 500))
        return (
            rule.nodes[order][places]
            if abs(rule.mass - 1) < 0.1
            else super()._typical_rewards(parameters)
        )

    def mean_error(self, parameters: Parameters) -> float:
        size = abs(mean := self.mean(parameters))
        if self.program.mean is not None or not math.isfinite(mean):
            return 4 * EPSILON * size if size < math.inf else 0.0
        return self.measure(parameters).mean_error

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
            return -average(shared.weights, shared.nodes), self.sign * average(
                deviations, own.nodes
            )

        # From the very edge of a domain every direction looks flat, so also start further in.
        origins = np.unique([origin, coordinates.of(parameters, 1e-6)], axis=0)
        options = rival, gap, slack, gradients if score else None
        found = (search(self, parameters, each, *options) for each in origins)
        return min(found, key=lambda each: each.value)

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        """Use the fast compiled search, if the thorough one confirms its least and greatest K."""
        if (
            belief := len(gaps) > 8
            and self.has_coordinates
            and batches.belief_for_weighted_data(self)
        ):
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

    @functools.cached_property
    def hides_mass(self) -> bool:  # type: ignore[override]
        """Tested only for mixtures, on rewards from members near the middle of the prior."""
        if not (
            self.has_coordinates
            and self.coordinates.size > 1
            and self.likelihood_code.fields["multimodal"]
        ):
            return False
        belief = self.learner(("upper", "divergence"))
        for each in itertools.islice(scattered_members(self), 1 + 6 * self.coordinates.size):
            if self.measure(each).is_valid and np.ptp(values := self._typical_rewards(each)[5::10]):
                drop = batches.log_likelihood_drop(
                    belief, values, np.ones(len(values)), 1e6 * np.ptp(values)
                )
                if drop * len(values) < 0.01 and np.unique(values, return_counts=True)[
                    1
                ].max() < 0.9 * len(values):
                    return True
        return False

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        laws = super().sampler(parameters, kind)
        if not _sampler_agrees(self.measure(parameters)):
            raise ModelError(
                f"{self.name} at {spell(parameters)} cannot be sampled, or its draws do not follow "
                "its log-density. Give pm.CustomDist a matching random=, dist= or logcdf=."
            )
        return laws

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        ruled_out = super().impossible(observations)
        if self.has_coordinates or not self.unknown:
            ruled_out[~ruled_out] = outside_support(self, observations[~ruled_out])
        return ruled_out

    @functools.cached_property
    def mean_formula(self) -> Any:
        """The declared mean, or else PyMC's formula if quadrature confirms it on a few members."""
        if self.program.stated_mean is not None:
            return self.program.stated_mean
        if (term := next_mean(self.program)) is None:
            return None
        formula = self.program.tape.function("row", [term])
        for each in itertools.islice(scattered_members(self), 1 + 2 * self.coordinates.size):
            if self.measure(each).contradicts(formula(self.row(each))[0]):
                return None
        return term
