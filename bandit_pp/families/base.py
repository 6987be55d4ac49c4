"""What every family offers."""

import copy
import functools
import json
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.arm import Arm
from bandit_pp.families.members import EPSILON, Parameters, member, spell
from bandit_pp.families.results import Infimum, Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief

if TYPE_CHECKING:
    from bandit_pp.families.parametric import Parametric


class Family:
    """A set of reward laws, and which of their parameters the learner knows."""

    parameters: tuple[str, ...]
    known: dict[str, Any]
    members: tuple[Parameters, ...] = ()  # Its candidates, if it is restricted to some.
    dependent = False
    closed_form = False  # Whether its formulas take large batches at once.
    reward = "observation"
    searches = False  # Whether K needs a numerical search, which takes tenths of a second.
    fits_any_law = False  # Whether it contains every distribution on its support.
    has_default_prior = False  # Whether it has independent rewards and the package's own prior.
    hides_mass = False  # Whether a member can reach any mean at almost no cost, so that K is 0.
    sign = 1.0  # See ``oriented``.

    # A joint family names its ``arms``, and has one family for each in ``by_arm``. Each of those
    # points back through ``joint``, and ``place`` is the position of its arm.
    arms: tuple[Any, ...] = ()
    by_arm: tuple["Family", ...] = ()
    joint: Any = None
    place = 0

    # What users call.

    def at(self, **truth: Any) -> Arm:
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
        raise NotImplementedError

    def model(self, **arguments: Any) -> Any:
        """Build the PyMC model that defines the family."""
        raise NotImplementedError

    def from_model(self) -> "Family":
        """Return the same family with everything derived from its PyMC model alone."""
        raise NotImplementedError

    # What the rest of the package asks.

    @property
    def name(self) -> str:
        return type(self).__name__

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
        """K for a threshold that is ``gap`` better than the mean, and known to within ``slack``."""
        raise NotImplementedError

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        """Which observations no member can give."""
        return ~np.isfinite(observations)

    def cannot_stand_for(self, observations: Floats) -> NDArray[np.bool_]:
        """Which observations a policy that only assumes this family cannot learn from."""
        return self.impossible(observations)

    @property
    def support(self) -> str:
        """The possible observations, in words."""
        return "a finite number"

    @property
    def reward_range(self) -> float | None:
        """The width of an interval that holds every reward, or its sub-Gaussian equivalent."""
        return None

    @property
    def unrestricted(self) -> "Parametric":
        """The family without its list of candidates, if it has one."""
        raise NotImplementedError

    @property
    def before_truth(self) -> "Family":
        """The family without what :meth:`at` infers from the truth, such as an ARMA's orders."""
        return self

    def complete(self, given: Parameters) -> Parameters:
        """Check the unknown parameters' values and join them to the known ones."""
        values = self.joined(given)
        self.check_member(values)
        return values

    def joined(self, given: Parameters) -> Parameters:
        """The part of :meth:`complete` that checks each value by itself."""
        raise NotImplementedError

    def check_member(self, parameters: Parameters) -> None:
        """Raise if the parameters together are no member of the family."""

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        """One member in compiled form, ready to give observations."""
        raise NotImplementedError

    def samplers(self, members: Sequence[Parameters], kind: Any = Laws) -> Any:
        """Several members in compiled form, ready to give observations."""
        raise NotImplementedError

    def belief(self, needs: Collection[str]) -> Belief:
        """A fresh belief about an arm of this family, with the methods in ``needs``."""
        raise NotImplementedError

    def draw_prior(self, size: int, rng: Generator) -> list[Parameters]:
        """Draw members from the prior. A larger ``size`` extends the same sequence of draws."""
        if self.unknown:
            raise InputError(
                f"{self} has no prior to draw a truth from. Simulate a Bandit or a Fit."
            )
        return [self.complete({})] * size

    def exact_posterior(self, sample: Sample, size: int, rng: Generator) -> Posterior | None:
        """Exact draws from the posterior, or ``None`` if it must be sampled numerically."""
        return None if self.unknown else Posterior.of({})

    # Methods derived from the ones above.

    @property
    def unknown(self) -> tuple[str, ...]:
        """The parameters that the learner must estimate."""
        return tuple(name for name in self.parameters if name not in self.known)

    def oriented(self, sign: float) -> Self:
        """The family for a problem in which higher is better (1), or lower (-1).

        Its members and their means are the same. K is to a mean that is better by a gap, and
        beliefs are about the rewards times the sign.
        """
        return self if sign == self.sign else self._opposite

    @functools.cached_property
    def _opposite(self) -> Self:
        other = copy.copy(self)
        other.sign = -self.sign
        return other

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        """The means of a batch of members, and their rounding errors."""
        members = (member(batch, i) for i in range(size))
        return tuple(np.array([(self.mean(m), self.mean_error(m)) for m in members]).T)  # type: ignore[return-value]

    @classmethod
    def each_infimum(cls, cases: Sequence[Any]) -> list[Infimum]:
        """K for several families of this class, each with the arguments of :meth:`infimum`."""
        return [family.infimum(*arguments) for family, *arguments in cases]

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        """K for a batch of members and finite gaps."""
        solve = functools.cache(lambda items, *rest: self.infimum(dict(items), *rest).value)
        return np.array(
            [solve(tuple(member(batch, i).items()), gaps[i], slack[i]) for i in range(len(gaps))]
        )

    def describe(self) -> dict[str, Any]:
        """The family as plain data."""
        reward = {} if self.reward == "observation" else {"reward": self.reward}
        return {"family": self.name, "known": self.known | reward}

    def describe_truth(self, parameters: Parameters) -> dict[str, Any]:
        """A member's unknown parameters as plain data. In a joint model, arm 0 lists them all."""
        return {name: parameters[name] for name in self.unknown if not self.place}

    @functools.cached_property
    def _identity(self) -> str:
        return json.dumps(self.describe(), sort_keys=True) + (
            self.joint._identity if self.joint else ""
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def _keywords(self) -> dict[str, Any]:
        return self.describe()["known"]

    def __repr__(self) -> str:
        return f"{self.name}({spell(self._keywords())})"
