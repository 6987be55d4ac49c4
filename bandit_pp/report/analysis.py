"""The numbers behind a report."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from bandit_pp.budgets.budget import Name
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.inference.results import Fit
from bandit_pp.policies import KLUCB, BlockUCB, EqualSplit, Policy, Thompson, recommended
from bandit_pp.policies.labels import by_label
from bandit_pp.problem import Bandit
from bandit_pp.simulation.lock_on import lock_on_times
from bandit_pp.simulation.study import simulate
from bandit_pp.theory.bound import Bound

MOST_LOCK_ON_ARMS = 8


@dataclass(frozen=True)
class Analysis:
    """A bound, and whatever else could be computed. ``notes`` say what could not, and why."""

    opening: list[str]  # The decision, in three sentences.
    bound: Bound
    fit: Fit | None
    policies: Any  # The user's own choice, if any, whose indices the checks also examine.
    horizon: int
    runs: xr.Dataset | None
    lock_on: dict[Name, xr.Dataset]
    notes: list[str] = field(default_factory=list)


def _default_policies(bandit: Bandit, horizon: int) -> list[Policy]:
    """The recommended policy, then the standard policies that can play the problem."""
    chosen = [recommended(bandit, horizon=horizon)]
    chosen[0].start(bandit.setting)
    optimist = [] if bandit.setting.model.joint else [BlockUCB() if bandit.budget else KLUCB()]
    for rival in (each for each in (*optimist, Thompson()) if each != chosen[0]):
        with contextlib.suppress(Unsupported):
            rival.start(bandit.setting)
            chosen.append(rival)
    return chosen


def analyse(
    opening: list[str],
    bound: Bound,
    fit: Fit | None,
    policies: Any,
    *,
    seed: int,
    workers: int | None,
    **size: int,
) -> Analysis:
    """Simulate policies on a bound's problem, and the lock-on times of its finite arms."""
    bandit, notes, runs, lock_on = bound.bandit, [], None, {}
    try:
        played = by_label(
            _default_policies(bandit, size["horizon"]) if policies is None else policies,
            "Give a list of policies.",
            least=1,
        )
        if not any(isinstance(each, EqualSplit) for each in played.values()):
            played.setdefault("EqualSplit", EqualSplit())
    except Unsupported as error:
        notes.append(f"No policy was simulated. {error}")
    else:
        runs = simulate(
            bandit, played, seed=seed, workers=workers, horizon=size["horizon"], runs=size["runs"]
        )
    finite = {k: arm for k, arm in bandit.finite_arms.items() if len(arm.family.members) > 1}
    if len(finite) > MOST_LOCK_ON_ARMS:
        notes.append(
            f"Lock-on times are shown for the first {MOST_LOCK_ON_ARMS} arms with candidates."
        )
    for name, arm in list(finite.items())[:MOST_LOCK_ON_ARMS]:
        try:
            lock_on[name] = lock_on_times(arm, runs=50 * size["runs"], seed=seed, workers=workers)
        except InputError as error:
            notes.append(f"Arm {name!r} has no lock-on times. {error}")
    return Analysis(opening, bound, fit, policies, size["horizon"], runs, lock_on, notes)
