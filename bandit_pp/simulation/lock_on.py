r"""The lock-on time N: the last n at which the truth is not the only maximiser of the likelihood.

A rival's likelihood ratio to the truth is a non-negative supermartingale, whatever the dependence.
By Ville's inequality the chance of a mistake after n is at most the sum of those ratios at n. So a
run can stop as soon as that sum is tiny, and needs no horizon.
"""

import functools
import math
import os
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp import validation
from bandit_pp.compiled.control import Control
from bandit_pp.errors import InputError
from bandit_pp.execution import Plan, execute, provenance
from bandit_pp.execution.plan import Arrays, Part
from bandit_pp.families.arm import Arm
from bandit_pp.families.members import spell
from bandit_pp.learners import lock_on
from bandit_pp.simulation.study import resolve_seed
from bandit_pp.theory.divergence import chernoff_rate
from bandit_pp.theory.tails import experiment, separable

LONGEST_EXPECTED = 1e6


def _fill(
    arm: Arm, seed: int, tolerance: float, max_steps: int, part: Part, out: Arrays, control: Control
) -> None:
    trial = experiment(arm, seed)
    trial.first_run, trial.tolerance, trial.max_steps = part[0].start, tolerance, max_steps
    trial.last_wrong, trial.steps, trial.bound = (
        out["lock_on_time"],
        out["steps"],
        out["ville_bound"],
    )
    lock_on.lock_on_for(*arm.family.unrestricted.kernels)(trial, control)
    out["censored"][:] = out["ville_bound"] >= tolerance


def lock_on_times(
    arm: Arm,
    *,
    runs: int = 10_000,
    seed: int | None = None,
    tolerance: float = 1e-9,
    max_steps: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    store: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Simulate the lock-on time of an arm with finite candidates.

    Parameters
    ----------
    tolerance
        A run stops once the chance of any later mistake is below this.
    max_steps
        A run that gets this far is censored. By default the limit is a hundred times the expected
        length, and candidates that need over a million steps a run are refused.
    runs, seed, workers, progress, client, store
        As in :func:`simulate`.

    Returns
    -------
    xarray.Dataset
        For each ``run``: ``lock_on_time``, which for a ``censored`` run is only the last mistake
        seen; ``steps``; and ``ville_bound``, which bounds the chance that the time is too small.

    Examples
    --------
    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
    >>> times = bp.lock_on_times(pair.at(p=0.7), runs=20_000, seed=1)
    >>> round(float(times["lock_on_time"].mean()))
    5
    """
    family = separable(arm, "lock_on_times")
    runs, seed = validation.count("runs", runs), resolve_seed(seed, store)
    tolerance = validation.number("tolerance", tolerance, 0, 1, closed=False)
    divergence, nearest = family.nearest_rival(arm.values)
    expected = -math.log(tolerance) / divergence + 1
    if max_steps is None and expected > LONGEST_EXPECTED:
        raise InputError(
            f"The candidate {spell(nearest)} is so near the truth that a run would take about "
            f"{expected:.2g} steps. Drop it, or give max_steps to get censored runs."
        )
    default = max(100 * expected, LONGEST_EXPECTED)
    max_steps = validation.count(
        "max_steps", math.ceil(default) if max_steps is None else max_steps
    )
    decay = chernoff_rate(arm)
    kinds = {"lock_on_time": np.int64, "censored": bool, "steps": np.int64, "ville_bound": float}
    plan = Plan(
        leading=("run",),
        variables={name: ((), kind) for name, kind in kinds.items()},
        coords={"run": range(runs)},
        attrs=provenance(
            "lock-on",
            arm=arm.describe(),
            runs=runs,
            seed=seed,
            tolerance=tolerance,
            max_steps=max_steps,
            chernoff_rate=float(decay),
            chernoff_rate_error=decay.standard_error,
        ),
        fill=functools.partial(_fill, arm, seed, tolerance, max_steps),
        work=1,
        unit="runs",
        steps=min(expected, max_steps) * len(family.members) / 4,
        prepare=functools.partial(_prepare, arm),
    )
    remedy = "Ask for fewer runs, or stream the results to disk with store='runs.zarr'."
    return execute(
        plan, remedy=remedy, workers=workers, progress=progress, client=client, store=store
    )


def _prepare(arm: Arm) -> None:
    lock_on.lock_on_for(*arm.family.unrestricted.kernels)(experiment(arm, 0), Control())
