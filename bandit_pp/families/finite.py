"""A family restricted to a finite list of candidates."""

import functools
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp.compiled.laws import Laws, log_densities_into
from bandit_pp.compiled.structs import Floats, Ints
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters, member, spell, stacked
from bandit_pp.families.results import UNREACHABLE, Infimum, Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.learners.candidates import Candidates

if TYPE_CHECKING:
    from bandit_pp.families.parametric import Parametric


MOST_CANDIDATES = 100_000
SAME_LAW = 1e-26  # A divergence below this is only rounding.


def list_candidates(candidates: Any, grid: Mapping[str, Any]) -> list[Parameters]:
    """Read the arguments of ``restricted_to``."""
    if isinstance(candidates, Mapping) and not grid:
        return list_candidates(None, candidates)
    if (candidates is None) == (not grid):
        raise InputError(
            "Give restricted_to either a list of candidates, such as [{'p': 0.3}, {'p': 0.7}], "
            "or a grid, such as p=[0.3, 0.7]."
        )
    if candidates is None:
        axes = [axis if np.iterable(axis) else [axis] for axis in grid.values()]
        candidates = (dict(zip(grid, row, strict=True)) for row in itertools.product(*axes))
    listed = list(itertools.islice(candidates, MOST_CANDIDATES + 1))
    if not 1 <= len(listed) <= MOST_CANDIDATES:
        found = f"over {MOST_CANDIDATES:,}" if listed else "no"
        raise InputError(f"There are {found} candidates. Give 1 to {MOST_CANDIDATES:,}.")
    return listed


def _key(parameters: Parameters) -> tuple[str, ...]:
    """A lookup key, equal for members that differ only by rounding, as 0.1 + 0.2 and 0.3 do."""
    return tuple(
        " ".join(f"{x + 0.0:.14g}" for x in ((value,) if np.isscalar(value) else np.ravel(value)))  # type: ignore[operator]
        for value in parameters.values()
    )


class Finite(Family):
    """Some members of another family. Make one with ``family.restricted_to(...)``."""

    def __init__(self, base: Family, candidates: Sequence[Parameters]) -> None:
        for candidate in candidates:
            if not isinstance(candidate, Mapping):
                raise InputError(
                    f"A candidate is {candidate!r}. Give a dictionary with the keys "
                    f"{', '.join(base.unknown)}."
                )
        self.members, self.base = tuple(map(base.joined, candidates)), base.unrestricted
        self.table = self.base.tabulate(self.members)
        self.table.check()
        self.known, self.parameters = base.known, base.parameters
        self.dependent, self.reward, self.arms = base.dependent, base.reward, base.arms
        self._nearest: dict[int, tuple[float, Parameters]] = {}
        self._positions: dict[tuple[str, ...], int] = {}
        for i, each in enumerate(self.members):
            if (earlier := self._positions.setdefault(_key(each), i)) != i:
                raise InputError(
                    f"Candidates {earlier} and {i} are duplicates: {spell(candidates[i])}. "
                    "List each candidate once."
                )

    @functools.cached_property
    def candidates(self) -> tuple[Parameters, ...]:
        """Each candidate's unknown parameters."""
        return tuple({name: each[name] for name in self.unknown} for each in self.members)

    @functools.cached_property
    def by_arm(self) -> tuple["Finite", ...]:  # type: ignore[override]
        """The same candidates, as each arm of a joint model sees them."""
        views = tuple(object.__new__(Finite) for _ in self.arms)
        for view, base, table in zip(views, self.base.by_arm, self.table.by_arm, strict=True):
            vars(view).update(
                {k: vars(self)[k] for k in ("members", "known", "parameters", "_positions")}
            )
            vars(view).update(base=base, joint=self, place=base.place, table=table, _nearest={})
        return views

    def position(self, parameters: Parameters) -> int:
        """The index of a member among the candidates."""
        return self._positions[_key(parameters)]

    def rivals(self, truth: Parameters) -> list[Parameters]:
        """Every member but the truth."""
        own = self.position(truth)
        return [each for i, each in enumerate(self.members) if i != own]

    def rival_positions(self, truth: Parameters) -> Ints:
        """The index of every member but the truth."""
        return np.delete(np.arange(len(self.members)), self.position(truth))

    def nearest_rival(self, truth: Parameters) -> tuple[float, Parameters]:
        """The least divergence to a rival, and that rival. With none, infinity and the truth."""
        if (own := self.position(truth)) not in self._nearest:
            found = self.table.nearest(truth, self.rival_positions(truth))
            divergence, position = found[0] if found else (np.inf, own)
            self._nearest[own] = divergence, self.members[position]
        return self._nearest[own]

    @property
    def searches(self) -> bool:  # type: ignore[override]
        """Whether the list is so long that one K takes as long as a search."""
        return len(self.members) > (30 if self.base.searches else 3000)

    @property
    def unrestricted(self) -> "Parametric":
        return self.base

    def restricted_to(
        self, candidates: Iterable[Parameters] | None = None, /, **grid: Iterable[Any]
    ) -> Family:
        return Finite(self, list_candidates(candidates, grid))

    def joined(self, given: Parameters) -> Parameters:
        values = self.base.complete(given)
        if _key(values) not in self._positions:
            listed = "; ".join(map(spell, self.candidates[:5])) + "; ..." * (len(self.members) > 5)
            raise InputError(
                f"The truth, {spell(given)}, is not a candidate. Add it, or choose from: {listed}."
            )
        return self.members[self.position(values)]

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        means, errors = self.table.means
        above = np.flatnonzero(self.sign * (means - self.mean(parameters)) > gap + slack + errors)
        if not len(above):
            return UNREACHABLE
        divergence, position = self.table.nearest(parameters, above)[0]
        return Infimum(divergence, Arm(self, self.members[position]), "enumeration")

    def belief(self, needs: Collection[str]) -> Candidates:
        base = self.base.oriented(self.sign)
        belief = base.belief_among(self.table, needs)
        if "draw" in needs and self._log_priors.any():
            belief.log_priors = self._log_priors
        return belief

    @functools.cached_property
    def _log_priors(self) -> Floats:
        weights = np.array([self.base.log_prior(each) for each in self.members], float)
        if weights.max() == np.inf:
            raise InputError(
                f"The prior in {self.base} is infinite at the candidate "
                f"{spell(self.candidates[weights.argmax()])}. Leave that one out."
            )
        # Finite, so that a candidate of prior weight 0 still wins once all others are ruled out.
        return weights.clip(min=-1e300)

    def draw_prior(self, size: int, rng: Generator) -> list[Parameters]:
        weights = np.exp(self._log_priors - self._log_priors.max())
        return [self.members[i] for i in rng.choice(len(weights), size, p=weights / weights.sum())]

    def exact_posterior(self, sample: Sample, size: int, rng: Generator) -> Posterior:
        return self.posterior_given(self.log_likelihoods(sample), f"arm {sample.name!r}", size, rng)

    def log_likelihoods(self, sample: Sample) -> Floats:
        """The log-likelihood of a sample at each candidate."""
        values, counts = sample.weighted(self)
        laws, terms = self.table.densities(), np.empty(len(values))
        totals = np.empty(len(self.members))
        for position in range(len(totals)):
            log_densities_into(laws, position, values, terms)
            totals[position] = counts @ np.where(np.isnan(terms), -np.inf, terms)
        return totals

    def posterior_given(
        self, log_likelihoods: Floats, source: str, size: int, rng: Generator
    ) -> Posterior:
        """Draws of the candidates. ``source`` says whose rewards gave the log-likelihoods."""
        totals = self._log_priors + log_likelihoods
        if not np.isfinite(totals.max()):
            raise InputError(
                f"No candidate of {self} can give all the rewards of {source}. "
                "Add one that can, or correct the log."
            )
        weights = np.exp(totals - totals.max())
        chances = weights / weights.sum()
        drawn = rng.choice(len(chances), size, p=chances)
        draws = {k: stacked([each[k] for each in self.members])[drawn] for k in self.unknown}
        return Posterior(draws, self.candidates[chances.argmax()], chances)

    def describe(self) -> dict[str, Any]:
        return self.base.describe() | ({} if self.place else {"candidates": self.candidates})

    def __repr__(self) -> str:
        return f"{self.base}.restricted_to(<{len(self.members)} candidates>)"

    # Everything about a single member is delegated to the base family.

    name = property(lambda self: self.base.name)  # type: ignore[assignment]
    support = property(lambda self: self.base.support)  # type: ignore[assignment]
    reward_range = property(lambda self: self.base.reward_range)  # type: ignore[assignment]

    def model(self, **arguments: Any) -> Any:
        return self.base.model(**arguments)

    def from_model(self) -> Family:
        base = self.base.holding(self.members)
        return base.from_model().restricted_to(list(map(base.complete, self.candidates)))

    def mean(self, parameters: Parameters) -> Any:
        position = self._positions.get(_key(parameters))
        return self.base.mean(parameters) if position is None else self.table.mean(position)

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        positions = [self._positions.get(_key(member(batch, i)), -1) for i in range(size)]
        if size < 100 or -1 in positions:  # For a few, use the family's more accurate method.
            return super().means(batch, size)
        return self.table.means[0][positions], self.table.means[1][positions]

    def mean_error(self, parameters: Parameters) -> Any:
        return self.base.mean_error(parameters)

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return self.base.kl(parameters, other)

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        return self.base.log_affinity(parameters, other, power)

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        return self.base.log_moment(parameters, other, power, n)

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        return self.base.sampler(parameters, kind)

    def samplers(self, members: Sequence[Parameters], kind: Any = Laws) -> Any:
        return self.base.samplers(members, kind)

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return self.base.impossible(observations)


def candidates_of(subject: Arm | Family, purpose: str) -> Finite:
    """The finite family of an arm, or an error that says how to make one."""
    family = subject.family if isinstance(subject, Arm) else subject
    if not isinstance(family, Finite):
        raise Unsupported(
            f"{purpose} needs finitely many candidates, and {family!r} has none. "
            "List them with family.restricted_to(...)."
        )
    return family
