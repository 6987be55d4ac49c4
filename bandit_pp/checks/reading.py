"""Read a check's arguments, and refuse those that belong to another problem."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.execution.records import is_same
from bandit_pp.families.arm import Arm
from bandit_pp.families.finite import Finite, candidates_of
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.summaries.reading import by_policy, require
from bandit_pp.theory.bound import Bound, lower_bound
from bandit_pp.theory.divergence import require_arm


def recorded(dataset: xr.Dataset, attribute: str) -> Any:
    """One of a dataset's JSON attributes; empty if it has been dropped."""
    return json.loads(dataset.attrs.get(attribute, "{}"))


def require_same_arms(runs: Any, bandit: Any) -> None:
    """Raise unless a study's arms have the problem's names, in its order."""
    pulls = require(runs, "pulls")
    names = list(map(str, require_bandit(bandit).names))
    found = list(map(str, np.atleast_1d(pulls["arm"].values)))
    if found != names:
        raise InputError(
            f"The dataset has the arms {found[:20]}, but the problem has {names[:20]}. "
            "Give the problem that was simulated, and every arm."
        )
    if not pulls.size:
        raise InputError(f"The dataset is empty: {dict(pulls.sizes)}. Select at least one of each.")


def require_same_problem(runs: Any, bandit: Any) -> None:
    """Raise unless a study simulated this very problem."""
    if origin := getattr(runs, "attrs", {}).get("truths"):
        raise InputError(
            f"The runs drew their truths from a {origin}, but the checks are about one truth. "
            "Simulate a Bandit."
        )
    require_same_arms(runs, bandit)
    simulated, given = recorded(runs, "problem"), bandit.describe()
    if simulated and not is_same(simulated, given):
        pairs = zip(
            [*simulated["arms"], simulated["budget"], {"minimize": "minimize" in simulated}],
            [*given["arms"], given["budget"], {"minimize": bandit.minimize}],
            strict=True,
        )
        theirs, ours = next(pair for pair in pairs if not is_same(*pair))
        raise InputError(
            f"The dataset comes from another problem: it has {str(theirs)[:200]} where this one "
            f"has {str(ours)[:200]}. Give the problem that was simulated."
        )


def times_of(runs: xr.Dataset) -> Floats:
    """The checkpoints, in order."""
    if "time" not in runs.coords:
        raise InputError("The dataset has no 'time' left. Give its checkpoints.")
    return np.sort(np.atleast_1d(runs["time"].values)).astype(float)


def read(runs: xr.Dataset, variable: str) -> dict[str, Floats]:
    """Each policy's values by run, then time, then arm or resource, whatever was selected."""
    values = by_policy(runs, variable)
    for dim in ("time", "arm", "resource"):
        if dim in values.coords and dim not in values.dims:
            values = values.expand_dims(dim)
    if "time" in values.dims and (np.diff(values["time"].values) < 0).any():
        values = values.sortby("time")
    order = [dim for dim in ("policy", "run", "time", "arm", "resource") if dim in values.dims]
    labels = map(str, values["policy"].values)
    return dict(zip(labels, values.transpose(*order).values, strict=True))


def bound_of(bandit: Any, bound: Any) -> Bound:
    """The given bound, if it is this problem's; by default a new one."""
    require_bandit(bandit)
    if bound is None:
        return lower_bound(bandit)
    if not isinstance(bound, Bound):
        raise InputError(f"bound is {bound!r}. Give what bp.lower_bound returns.")
    if bound.bandit is not bandit and bound.bandit.describe() != bandit.describe():
        raise InputError("bound belongs to another problem. Give bp.lower_bound(bandit).")
    return bound


def finite_arms(subject: Arm | Bandit, check: str) -> list[tuple[str, Arm, Finite]]:
    """An arm, or a problem's arms with candidates, each with its label and its family."""
    if isinstance(subject, Bandit):
        arms = {f"arm {k!r}": arm for k, arm in (subject.finite_arms or subject.arms).items()}
    else:
        arms = {"the arm": require_arm("subject", subject)}
    return [(label, arm, candidates_of(arm, check)) for label, arm in arms.items()]
