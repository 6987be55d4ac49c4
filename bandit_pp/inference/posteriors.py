"""One arm's posterior, by the best method that its family has."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters, member
from bandit_pp.families.results import Posterior
from bandit_pp.families.samples import Sample


@dataclass(frozen=True)
class FittedArm:
    """An arm's own observations, and ``size`` draws from its posterior."""

    family: Family
    sample: Sample
    posterior: Posterior
    size: int
    sign: float

    @functools.cached_property
    def centre(self) -> Arm:
        """The point estimate that represents the posterior."""
        return self.family.at(**self.posterior.centre)

    @property
    def batch(self) -> Parameters:
        """The drawn members."""
        return {**self.centre.values, **(self.posterior.batch or self.posterior.draws)}

    def members(self, places: Iterable[int]) -> list[Parameters]:
        """Some of the drawn members."""
        batch = self.batch
        return [member(batch, place) for place in places]

    def predictors(self, places: Sequence[int]) -> list[Parameters]:
        """The members to draw predictions from. For ``Bounded``, the law of the logged rewards."""
        return (
            [self.centre.values] * len(places)
            if self.posterior.batch and "chances" in self.posterior.batch
            else self.members(places)
        )

    @functools.cached_property
    def means_and_errors(self) -> tuple[Floats, Floats]:
        """Each draw's mean, and its rounding error."""
        return self.family.oriented(self.sign).means(self.batch, self.size)

    @property
    def means(self) -> Floats:
        return self.means_and_errors[0]

    @property
    def estimate(self) -> float:
        """The estimate of the mean: its posterior median, unless the family has a better one."""
        own = self.posterior.estimate
        return float(np.nanmedian(self.means)) if own is None else own


def fit_arm(
    family: Family,
    sample: Sample,
    size: int,
    sign: float,
    rng: Generator,
    seen: Sample | None = None,
) -> FittedArm:
    """Fit an arm. If ``seen`` is given, such as a sample with borrowed pulls, fit that instead."""
    posterior = family.oriented(sign).exact_posterior(seen or sample, size, rng)
    if posterior is None:
        from bandit_pp.inference.importance import sample_posterior

        posterior = sample_posterior(family.from_model(), seen or sample, size, rng)  # type: ignore[arg-type]
    return FittedArm(family, sample, posterior, size, sign)
