"""The truth of each run: one for all of them, or a draw from a prior or a posterior."""

import functools
import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bandit_pp.budgets.gaps import Solutions
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.execution.run import require_memory
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters, stacked
from bandit_pp.problem import Bandit, Setting
from bandit_pp.theory.allocation import solve_programs
from bandit_pp.theory.batch import require_finite_means

if TYPE_CHECKING:
    from bandit_pp.inference.results import Fit


@dataclass(frozen=True)
class Truths:
    """Each arm's true members, and the best mix at them. Arrays run over truth, then arm."""

    setting: Setting
    members: list[list[Parameters]]  # By arm, then truth.
    means: Floats
    values: Floats  # z, times the setting's sign.
    reduced_costs: Floats
    prices: Floats  # Per unit of each resource.
    origin: str | None = None  # "prior" or "posterior", if each run has its own.

    @functools.cached_property
    def losses(self) -> Floats:
        """How far each mean falls short of z."""
        if self.setting.budget is None:
            return self.reduced_costs
        return self.values[:, None] - self.setting.sign * self.means

    def rows(self, runs: slice) -> slice:
        """The truths of some runs."""
        return runs if self.origin else slice(1)

    def provenance(self) -> dict[str, str]:
        """Attributes that tell one study's drawn truths from another's."""
        digest = hashlib.sha256(self.means.tobytes()).hexdigest()[:16]
        return {"truths": self.origin, "truths_digest": digest} if self.origin else {}

    def variables(self) -> dict[str, tuple[tuple[str, ...], Floats]]:
        """What a dataset records of truths that differ by run."""
        if not self.origin:
            return {}
        found = {
            "true_mean": (("run", "arm"), self.means),
            "true_value": (("run",), self.setting.sign * self.values),
        }
        if joint := self.setting.model.joint:
            drawn = {
                name: (
                    ("run", *joint.unrestricted.dims(name)),
                    np.array([each[name] for each in self.members[0]]),
                )
                for name in joint.unknown
            }
        else:
            drawn = self._by_arm()
        return found | {
            f"true_{name}" + "_" * (f"true_{name}" in found): each for name, each in drawn.items()
        }

    def _by_arm(self) -> dict[str, tuple[tuple[str, ...], Floats]]:
        """Each parameter by run and arm, with NaN for the arms that lack it."""
        by_name: dict[str, dict[int, Floats]] = defaultdict(dict)
        for arm, (family, members) in enumerate(
            zip(self.setting.families, self.members, strict=True)
        ):
            for name in family.unknown:
                values = [member[name] for member in members]
                if (
                    all(isinstance(each, float | tuple) for each in values)
                    and len(set(map(np.shape, values))) == 1
                ):
                    by_name[name][arm] = np.reshape(values, (len(values), -1))
        found: dict[str, tuple[tuple[str, ...], Floats]] = {}
        for name, columns in by_name.items():
            table = np.full(
                (*self.means.shape, max(each.shape[1] for each in columns.values())), np.nan
            )
            for arm, column in columns.items():
                table[:, arm, : column.shape[1]] = column
            dims = ("run", "arm", f"{name}_entry")
            found[name] = (dims[:2], table[..., 0]) if table.shape[2] == 1 else (dims, table)
        return found


def _solved(
    setting: Setting, members: Any, means: Floats, errors: Floats, origin: str | None
) -> Truths:
    require_finite_means(setting.model, means, f"some draws from the {origin}")
    solved: Solutions = solve_programs(setting.units.scaled[None], setting.sign * means, errors)
    prices = solved.prices / setting.units.size
    return Truths(setting, members, means, solved.value, solved.reduced, prices, origin)


def _batch(family: Family, members: list[Parameters]) -> Parameters:
    return {
        **members[0],
        **{name: stacked([each[name] for each in members]) for name in family.unknown},
    }


def _from_prior(setting: Setting, runs: int, seed: int) -> Truths:
    """Draw truths. Arms of one family alternate in one sequence, so none depends on ``runs``."""
    if joint := setting.model.joint:
        drawn = joint.draw_prior(runs, np.random.default_rng([seed, 0]))
        means, errors = setting.model.means([_batch(joint, drawn)], runs)
        return _solved(setting, [drawn] * len(setting.names), means, errors, "prior")
    places = defaultdict(list)
    for arm, family in enumerate(setting.families):
        places[family].append(arm)
    members: list[Any] = [None] * len(setting.names)
    means, errors = np.empty((2, runs, len(members)))
    for family, arms in places.items():
        drawn = family.draw_prior(runs * len(arms), np.random.default_rng([seed, arms[0]]))
        means[:, arms], errors[:, arms] = np.reshape(
            family.means(_batch(family, drawn), len(drawn)), (2, runs, -1)
        )
        for turn, arm in enumerate(arms):
            members[arm] = drawn[turn :: len(arms)]
    return _solved(setting, members, means, errors, "prior")


def _from_posterior(fit: "Fit", runs: int, seed: int) -> Truths:
    arms = list(fit.arms.values())
    draws = np.resize(np.random.default_rng(seed).permutation(arms[0].size), runs)
    means, errors = np.stack([arm.means_and_errors for arm in arms], axis=-1)[:, draws]
    shared = fit.bandit.setting.model.joint
    members = (
        [arms[0].members(draws)] * len(arms) if shared else [arm.members(draws) for arm in arms]
    )
    return _solved(fit.bandit.setting, members, means, errors, "posterior")


def truths_of(problem: Any, runs: int, seed: int) -> Truths:
    """The truths for a study of a Bandit, a Setting or a Fit."""
    if isinstance(problem, Bandit):
        members, means = [[values] for values in problem.truth], problem.means[None]
        return _solved(problem.setting, members, means, problem.mean_errors[None], None)
    from bandit_pp.inference.results import Fit

    if not isinstance(problem, Setting | Fit):
        raise InputError(
            f"bandit is {problem!r}. Give bp.Bandit(arms, budget), a Setting or a Fit."
        )
    arms = len(problem.names if isinstance(problem, Setting) else problem.arms)
    require_memory(500 * runs * arms, "Ask for fewer runs.")
    return (_from_prior if isinstance(problem, Setting) else _from_posterior)(problem, runs, seed)  # type: ignore[arg-type]
