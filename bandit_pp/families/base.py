"""What every family offers, and the arm that a family and a truth make."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.laws import Laws, sample_into, weigh_into
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.members import EPSILON, Parameters, member, spell
from bandit_pp.families.results import Estimate, Infimum
from bandit_pp.learners import candidates
from bandit_pp.learners.belief import Belief

L = TypeVar("L", bound=Laws)

MOST_CANDIDATES = 100_000


class Family:
    """A set of reward laws, and which of their parameters the learner knows."""

    parameters: tuple[str, ...]
    dependent = False
    reward = "observation"
    searches = False  # Whether K takes a search, and so tenths of a second.
    kernels: tuple[Any, Any]  # ``sample`` and ``log_density`` for :class:`Laws`.

    def __init__(self, **known: Any) -> None:
        self.known = {k: self.check(k, v) for k, v in known.items() if v is not None}

    # What users call.

    def at(self, **truth: Any) -> "Arm":
        """Return the arm whose unknown parameters have these true values.

        >>> bp.families.Normal(sigma=2).at(mu=1)
        Normal(sigma=2).at(mu=1)
        """
        return Arm(self, self.complete(truth))

    def restricted_to(
        self, candidates: Iterable[Parameters] | None = None, /, **grid: Iterable[Any]
    ) -> "Family":
        """Return the family with only the given members.

        Give a list of dictionaries, or keywords whose values are crossed into a grid.

        >>> len(bp.families.Normal().restricted_to(mu=[0, 1, 2], sigma=[1, 2]).candidates)
        6
        """
        from bandit_pp.families.finite import Finite

        if isinstance(candidates, Mapping) and not grid:
            return self.restricted_to(**candidates)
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
        return Finite(self, listed)

    def model(self, **arguments: Any) -> Any:
        """Build the PyMC model that defines the family."""
        from bandit_pp.families.declared.graph import build_model

        return build_model(self.declare, self.constants | arguments)

    def from_model(self) -> "Family":
        """Return the same family with everything derived from its PyMC model alone."""
        from bandit_pp.families.declared.declaration import declaration_of

        return declaration_of(type(self).declare, self.name)(**self.known)

    # What each family defines.

    declare: Callable[..., None]

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def constants(self) -> dict[str, Any]:
        """The known values that are arguments of the model, not variables in it."""
        return {}

    def check(self, name: str, value: Any) -> Any:
        """Return one parameter's value in canonical form, or say what is wrong with it."""
        raise NotImplementedError

    def check_member(self, parameters: Parameters) -> None:
        """Raise if the parameters together are no member of the family."""

    def mean(self, parameters: Parameters) -> Any:
        """The mean reward."""
        raise NotImplementedError

    def mean_error(self, parameters: Parameters) -> Any:
        """How far rounding may have moved the mean."""
        return EPSILON * abs(self.mean(parameters))

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        """The divergence, or its rate, from one member to another."""
        raise NotImplementedError

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        """log E L^power for one observation, or its rate; L is the other's likelihood ratio."""
        raise NotImplementedError

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        """log E L^power for the first n observations."""
        return n * self.log_affinity(parameters, other, power)

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        """K to the member's mean plus ``gap``, a threshold known to within ``slack``."""
        raise NotImplementedError

    def row(self, parameters: Parameters) -> Sequence[float] | Floats:
        """A member's constants, as the kernels read them."""
        raise NotImplementedError

    def history_size(self, parameters: Parameters) -> int:
        """How many numbers a member keeps about past observations."""
        return 0

    def learner(self, needs: Collection[str]) -> Belief:
        """A fresh belief that has the methods in ``needs``, for a family with unknowns."""
        raise Unsupported(f"{self} has no compiled likelihood")

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        """Which observations no member can give."""
        return ~np.isfinite(observations)

    @property
    def support(self) -> str:
        """The possible observations, in words."""
        return "a finite number"

    @property
    def reward_range(self) -> float | None:
        """The width of an interval that holds every reward, or its sub-Gaussian equivalent."""
        return None

    # What follows from those.

    @property
    def unknown(self) -> tuple[str, ...]:
        """The parameters that the learner must estimate."""
        return tuple(name for name in self.parameters if name not in self.known)

    def complete(self, given: Parameters) -> Parameters:
        """Check the unknown parameters' values and join them to the known ones."""
        values = dict(self.known)
        for name, value in given.items():
            if name not in self.parameters and name not in self.known:
                raise InputError(
                    f"{self.name} has no parameter {name!r}. "
                    f"Its parameters are {', '.join(self.parameters)}."
                )
            if values.setdefault(name, checked := self.check(name, value)) != checked:
                raise InputError(f"{name} is {value!r}, but {self} knows it. Leave it out here.")
        if missing := [name for name in self.parameters if name not in values]:
            raise InputError(f"{self} needs a value for {' and '.join(missing)}. Add it by name.")
        values = {name: values[name] for name in self.parameters} | values
        self.check_member(values)
        return values

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        """The means of a batch of members, and their rounding errors."""
        members = (member(batch, i) for i in range(size))
        return tuple(np.array([(self.mean(m), self.mean_error(m)) for m in members]).T)  # type: ignore[return-value]

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        """K for a batch of members and finite gaps."""
        solve = functools.cache(lambda items, *rest: self.infimum(dict(items), *rest).value)
        return np.array(
            [solve(tuple(member(batch, i).items()), gaps[i], slack[i]) for i in range(len(gaps))]
        )

    def laws(self, members: Sequence[Parameters], kind: type[L] = Laws) -> L:  # type: ignore[assignment]
        """The members in compiled form."""
        rows = [self.row(parameters) for parameters in members]
        table = zeros(len(rows), max(map(len, rows)))
        for i, row in enumerate(rows):
            table[i, : len(row)] = row
        histories = zeros(len(rows), max(map(self.history_size, members)))
        return kind(rows=table, histories=histories, stream=random.Stream())

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        """One member in compiled form, ready to give observations."""
        laws = self.laws([parameters], kind)
        laws.sample = self.kernels[0]
        return laws

    def weigher(self, members: Sequence[Parameters]) -> Laws:
        """The members in compiled form, ready to give log-densities."""
        laws: Laws = self.laws(members)
        laws.log_density = self.kernels[1]
        return laws

    def belief(self, needs: Collection[str]) -> Belief:
        """A fresh belief about an arm of this family, with the methods in ``needs``."""
        if not self.unknown:
            return self.belief_among([self.complete({})], needs)
        if not needs and not self.dependent:
            return make_belief(Belief, needs, {})
        return self.learner(needs)

    def belief_among(
        self, members: Sequence[Parameters], needs: Collection[str], means: Floats | None = None
    ) -> candidates.Candidates:
        """A fresh belief that the arm is one of ``members``."""
        return make_belief(
            candidates.Candidates,
            needs,
            {name: getattr(candidates, name) for name in ("upper", "divergence", "draw")},
            reset=candidates.reset,
            learn=candidates.learn,
            laws=self.weigher(members),
            means=[self.mean(each) for each in members] if means is None else means,
            log_likelihoods=zeros(len(members)),
            scratch=zeros(len(members)),
        )

    def describe(self) -> dict[str, Any]:
        """The family as plain data."""
        reward = {} if self.reward == "observation" else {"reward": self.reward}
        return {"family": self.name, "known": self.known | reward}

    @functools.cached_property
    def _identity(self) -> str:
        return json.dumps(self.describe(), sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"{self.name}({spell(self.describe()['known'])})"


def make_belief(
    kind: Any, needs: Collection[str], methods: Mapping[str, Any], **fields: Any
) -> Any:
    """Build a belief, compiling only the methods that the policy needs."""
    defaults = {"first_pulls": 1}
    return kind(**defaults | fields | {name: methods[name] for name in needs if name in methods})


@dataclass(frozen=True, repr=False)
class Arm:
    """A family and the truth within it. Make one with ``family.at(...)``."""

    family: Family
    values: Parameters

    @property
    def parameters(self) -> Parameters:
        """Every parameter's true value, the known ones included."""
        return MappingProxyType(dict(self.values))

    @functools.cached_property
    def mean(self) -> float:
        """The mean reward."""
        mean = self.family.mean(self.values)
        return mean if isinstance(mean, Estimate) else float(mean)

    def sample(self, size: int, seed: int | None = None, *, run: int = 0, arm: int = 0) -> Floats:
        """Draw the first observations that a simulation with this seed gives this run and arm.

        >>> bp.families.Bernoulli().at(p=1).sample(3)
        array([1., 1., 1.])
        """
        out = np.empty(validation.count("size", size, 0, 10**9))
        laws = self.family.sampler(self.values)
        run, arm = validation.count("run", run, 0), validation.count("arm", arm, 0)
        random.start(laws.stream, validation.seed(seed), run, random.REWARDS, arm)
        sample_into(laws, 0, out, out[:0])
        return out

    def log_densities(self, series: ArrayLike) -> Floats:
        """Return each observation's log-density given those before; the sum is the likelihood.

        >>> np.exp(bp.families.Bernoulli().at(p=0.25).log_densities([1, 0]))
        array([0.25, 0.75])
        """
        observations = validation.array("series", series)
        out = np.empty(len(observations))
        weigh_into(self.family.weigher([self.values]), 0, observations, out)
        out[self.family.impossible(observations)] = -math.inf
        return out

    def describe(self) -> dict[str, Any]:
        """The arm as plain data."""
        return self.family.describe() | {"truth": self._truth}

    @property
    def _truth(self) -> Parameters:
        return {name: self.values[name] for name in self.family.unknown}

    def __hash__(self) -> int:
        return hash((self.family, tuple(self.values.items())))

    def __repr__(self) -> str:
        return f"{self.family}.at({spell(self._truth)})"
