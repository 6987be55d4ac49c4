r"""Every law on an interval: rewards with no parametric form."""

import functools
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families import tilting
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import EPSILON, Parameters
from bandit_pp.families.results import Infimum, Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.empirical import condense, interval_belief


@dataclass(frozen=True, eq=False, repr=False)
class Law:
    """Sorted values with their chances: a sample, or the quadrature rule of the arm ``source``."""

    values: Floats
    chances: Floats
    source: Arm | None = None

    @classmethod
    def of(cls, values: Floats, weights: Floats, source: Arm | None = None) -> "Law":
        """Merge equal values, and leave out those of no weight."""
        distinct, places = np.unique(values[weights > 0], return_inverse=True)
        return cls(distinct, np.bincount(places, weights[weights > 0]) / weights.sum(), source)

    @functools.cached_property
    def mean(self) -> float:
        if self.source is not None:
            return self.source.mean
        return float(self.values[0] + self.chances @ (self.values - self.values[0]))

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the values and their chances."""
        return hashlib.sha256(self.values.tobytes() + self.chances.tobytes()).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Law) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        sampled = f"<{len(self.values):,} values with mean {self.mean:.6g}>"
        return sampled if self.source is None else repr(self.source)


@internal
def _resample(laws: Laws, member: int) -> float:
    """A member's row holds its values, and then their cumulative chances."""
    row = laws.rows[member % len(laws.rows)]
    return row[random.pick(laws.stream, row[len(row) >> 1 :])]


class Bounded(Family):
    """Any law on the interval from ``low`` to ``high``.

    Its truth is ``.at(law=arm)``, the law of an independent arm of another family, or
    ``.at(sample=values)``, which draws from those values. ``counts`` may weigh them.

    >>> scores = bp.families.Bounded(0, 10).at(sample=[2, 3, 3, 8])
    >>> scores.mean, round(bp.kl_inf(scores, mean_above=5).value, 4)
    (4.0, 0.0749)
    """

    parameters = ("low", "high", "law")
    fits_any_law = has_default_prior = True

    def __init__(self, low: float | None = None, high: float | None = None) -> None:
        if low is None or high is None:
            raise InputError("Bounded needs its limits. Write Bounded(low=..., high=...).")
        self.low = validation.number("low", low, -1e100, 1e100)
        self.high = validation.number("high", high, self.low, closed=False)
        self.known = {"low": self.low, "high": self.high}

    def joined(self, given: Parameters) -> Parameters:
        if given.keys() == {"law"}:
            law = self._law_of(given["law"])
        elif given.keys() - {"counts"} == {"sample"}:
            law = self._sampled(given["sample"], given.get("counts"))
        else:
            raise InputError(
                f"{self} got {list(given) or 'no truth'}. Give .at(law=another_arm), or "
                ".at(sample=values) with or without counts=."
            )
        return self.known | {"law": law}

    def _law_of(self, arm: Any) -> Law:
        if not isinstance(arm, Arm) or arm.family.dependent:
            raise InputError(
                f"law is {arm!r}. Give an arm of independent rewards, such as "
                "Bernoulli().at(p=0.3), or values as sample=."
            )
        if isinstance(arm.family, Bounded):
            law = arm.values["law"]
        else:
            rule = arm.family.unrestricted.from_model().measure(arm.values).rule  # type: ignore[attr-defined]
            law = Law.of(rule.nodes, rule.weights, arm)
        if (outside := law.chances[self.impossible(law.values)].sum()) > 1e-15:
            raise InputError(
                f"{arm} has a chance of {outside:.2g} outside {self}. Widen the limits, or give "
                "a truncated law."
            )
        return Law.of(law.values.clip(self.low, self.high), law.chances, law.source)

    def _sampled(self, sample: Any, counts: Any) -> Law:
        values = validation.array("sample", sample)
        weights = np.ones(len(values)) if counts is None else validation.array("counts", counts)
        if len(weights) != len(values) or (weights < 0).any() or not weights.sum():
            raise InputError(
                f"sample has {len(values):,} values, whose {len(weights):,} counts sum to "
                f"{weights.sum():g}. Give at least one value, and for each a count of at least 0."
            )
        if (outside := self.impossible(values)).any():
            raise InputError(
                f"sample[{outside.argmax()}] is {values[outside.argmax()]:g}, but a reward of "
                f"{self} is {self.support}. Widen the limits, or correct it."
            )
        return Law.of(values, weights)

    @staticmethod
    def plain(arm: Arm) -> Arm:
        """The arm whose law a bounded one has, if there is one; otherwise the arm itself."""
        return (isinstance(arm.family, Bounded) and arm.values["law"].source) or arm

    def describe_truth(self, parameters: Parameters) -> dict[str, Any]:
        law = parameters["law"]
        if law.source is not None:
            return {"law": law.source.describe()}
        return {"sample": {"values": len(law.values), "sha256": law.digest}}

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return ~((observations >= self.low) & (observations <= self.high))

    @property
    def support(self) -> str:
        return f"a number from {self.low:g} to {self.high:g}"

    @property
    def reward_range(self) -> float:
        return self.high - self.low

    @property
    def _top(self) -> float:
        """The best reward, times the sign."""
        return self.high if self.sign > 0 else -self.low

    def mean(self, parameters: Parameters) -> float:
        return parameters["law"].mean

    def mean_error(self, parameters: Parameters) -> float:
        law = parameters["law"]
        if law.source is not None:
            return law.source.family.mean_error(law.source.values)
        return 2 * EPSILON * (law.chances @ abs(law.values) + abs(law.values[0]))

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        """Between two samples, or from a law to its closest rival, which has the same values."""
        own, rival = parameters["law"], other["law"]
        places = np.searchsorted(rival.values, own.values).clip(max=len(rival.values) - 1)
        if (rival.values[places] != own.values).any():
            return np.inf
        return max(float(own.chances @ np.log(own.chances / rival.chances[places])), 0.0)

    def by_gain(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """A law's values times the sign, from the worst to the top, and their chances."""
        law = parameters["law"]
        values, chances = self.sign * law.values[:: int(self.sign)], law.chances[:: int(self.sign)]
        if values[-1] == self._top:
            return values, chances
        return np.append(values, self._top), np.append(chances, 0.0)

    def few_points(self, values: Floats, chances: Floats) -> tuple[Floats, Floats]:
        """A few weighted points that approximate a law."""
        return condense(values, chances, self._top, self.reward_range)

    def reweighed(self, parameters: Parameters, chances: Floats) -> Parameters:
        """The member with other chances for the values of :meth:`by_gain`."""
        return self.known | {"law": Law.of(self.sign * self.by_gain(parameters)[0], chances)}

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        return tilting.solve_infima([(self, parameters, gap, slack)])[0]

    each_infimum = staticmethod(tilting.solve_infima)  # type: ignore[assignment]

    # A batch from ``exact_posterior`` has, in place of a law, ``chances`` of shared ``values``.

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        if "chances" not in batch:
            return super().means(batch, size)
        values, chances = np.array(batch["values"]), batch["chances"]
        return (chances @ values).clip(self.low, self.high), 2 * EPSILON * chances @ abs(values)

    def infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        if "chances" in batch:
            return tilting.tilted_infima(
                self.sign * np.array(batch["values"]), batch["chances"], gaps, slack
            )
        return tilting.tilted_infima(*self.by_gain(batch), gaps, slack)

    def exact_posterior(self, sample: Sample, size: int, rng: Generator) -> Posterior:
        """Dirichlet weights on the observations and, for what was not seen, on one of the limits.

        A coin picks that limit for each draw, so a far limit widens only its own side of an
        interval. On rewards of 0 and 1, intervals are the mid-p ones.
        """
        values, counts = sample.weighted(self)
        gains, weights = condense(self.sign * values, counts, self._top, self.reward_range)
        gains, weights = np.append(self._top - self.reward_range, gains), np.append(0, weights)
        shapes = np.tile(weights, (size, 1))
        shapes[np.arange(size), -rng.integers(2, size=size)] += 1
        drawn = rng.gamma(shapes)
        batch = {
            "values": tuple((self.sign * gains).clip(self.low, self.high)),
            "chances": drawn / drawn.sum(axis=1, keepdims=True),
        }
        return Posterior(
            {"mean": self.means(batch, size)[0]},
            {"sample": values, "counts": counts},
            batch=batch,
            estimate=float(counts @ values / counts.sum()),
        )

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        law = parameters["law"]
        if law.source is not None:
            return law.source.family.sampler(law.source.values, kind)
        rows = np.append(law.values, np.cumsum(law.chances))[None]
        return kind(rows=rows, stream=random.Stream(), sample=_resample)

    def samplers(self, members: Sequence[Parameters], kind: Any = Laws) -> Any:
        if "chances" not in members[0]:  # Only the draws of a posterior differ from each other.
            return self.sampler(members[0], kind)
        rows = [np.append(each["values"], np.cumsum(each["chances"])) for each in members]
        return kind(rows=np.array(rows), stream=random.Stream(), sample=_resample)

    def belief(self, needs: Collection[str]) -> Belief:
        belief = interval_belief(self._top, self.reward_range, needs)
        belief.sign = self.sign
        return belief

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unsupported(
            f"{self} holds every law on its interval, so it has no PyMC model, no density and no "
            "candidates. Use the family of the law itself, or Categorical."
        )

    model = from_model = restricted_to = log_affinity = _refuse
    unrestricted = property(_refuse)  # type: ignore[assignment]
