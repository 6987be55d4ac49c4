"""Simulate policies on a problem."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.execution import Plan, execute, provenance
from bandit_pp.policies import Oracle, Policy, recommended
from bandit_pp.policies.labels import by_label
from bandit_pp.problem import Bandit, Setting
from bandit_pp.simulation.runs import LOCK_ON, Runs
from bandit_pp.simulation.truths import Truths, truths_of

if TYPE_CHECKING:
    from bandit_pp.inference.results import Fit


MOST_LATE = 10**7  # The largest batch, and the longest delay.


def horizon_of(setting: Setting, horizon: int | None) -> int:
    """The given horizon, or the default. It may not exceed the rounds of a total."""
    if horizon is None:
        return setting.rounds or 10_000
    if (horizon := validation.count("horizon", horizon)) > (setting.rounds or horizon):
        raise InputError(
            f"horizon is {horizon:,}, but the total lasts {setting.rounds:,} rounds. Leave it out, "
            "or give at most that."
        )
    return horizon


def _times(horizon: int, checkpoints: Any) -> NDArray[np.int64]:
    if checkpoints is None:
        spaced = 10 ** np.arange(0, np.log10(horizon), 0.1).round(1)
    elif np.iterable(checkpoints):
        spaced = np.array(
            [validation.count("checkpoints", each, 1, horizon) for each in checkpoints]
        )
    else:
        spaced = np.geomspace(horizon, 1, validation.count("checkpoints", checkpoints, 1, 10**7))
    return np.unique(np.append(np.rint(spaced).astype(np.int64).clip(1, horizon), horizon))


def labelled_policies(truths: Truths, policies: Any, horizon: int) -> dict[str, Policy]:
    """The policies by label, each set up for this horizon."""
    chosen = recommended(truths.setting, horizon=horizon) if policies is None else policies
    found = by_label(chosen, "Give a list such as [bp.policies.Thompson()].", least=1)
    gains = truths.setting.sign * truths.means[0]
    return {
        k: p.knowing(gains) if isinstance(p, Oracle) else p.at_horizon(horizon)
        for k, p in found.items()
    }


def resolve_seed(seed: int | None, store: Any) -> int:
    """The given seed, or else that of the study being resumed, or else a new one."""
    if store is not None:
        from bandit_pp.execution.store import stored_attributes

        stored = stored_attributes(store)  # This refuses a bad path before any work.
        seed = stored.get("seed") if seed is None else seed
    return validation.seed(seed)


def simulate(
    bandit: "Bandit | Setting | Fit",
    policies: Policy | Iterable[Policy] | Mapping[str, Policy] | None = None,
    *,
    horizon: int | None = None,
    runs: int = 200,
    seed: int | None = None,
    checkpoints: int | Iterable[int] | None = None,
    batch: int = 1,
    delay: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    store: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Run policies on a problem, many times over.

    Within a run, every policy gets the same n-th observation of each arm. A run's result depends
    only on the problem, the policy, the seed and its number.

    Parameters
    ----------
    bandit
        The problem. Given a :class:`Setting`, each run draws its own truth from the priors; given
        a fit, from its posterior. Policies start with no knowledge either way.
    policies
        One policy, a list, or a dictionary by label. By default, the one that is recommended for
        this horizon.
    horizon, runs
        The rounds in each run, by default 10,000 or those of a total; and the number of runs.
    seed
        By default a fresh one, which the result records.
    checkpoints
        The rounds to record, or how many. By default, ten for each factor of ten.
    batch, delay
        A policy chooses ``batch`` pulls at a time. Before each batch it is told every outcome but
        those of the last ``delay`` pulls.
    workers
        Threads. By default, one for each core.
    progress
        Whether to show a bar. By default long work gets one, in a terminal or a notebook.
    client
        A Dask ``distributed`` client to run on.
    store
        A Zarr folder to stream the results to. Repeat the call to resume an interrupted study.

    Returns
    -------
    xarray.Dataset
        ``regret``, ``reward`` and ``pulls`` by ``policy``, ``run``, ``time`` and ``arm``. A budget
        adds ``balance``, ``lowest_balance``, ``optimality_effect`` and ``feasibility_effect``.
        Finite candidates add ``lock_on_time``, ``lock_on_round`` and ``ville_bound``.
        Drawn truths add ``true_mean``, ``true_value`` (z) and ``true_<parameter>``, by ``run``.

    Examples
    --------
    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.5), coin.at(p=0.4)])
    >>> dict(bp.simulate(problem, bp.policies.Thompson(), horizon=100, runs=5, seed=1).sizes)
    {'policy': 1, 'run': 5, 'time': 18, 'arm': 2}
    """
    runs, seed = validation.count("runs", runs), resolve_seed(seed, store)
    batch, delay = (
        validation.count("batch", batch, 1, MOST_LATE),
        validation.count("delay", delay, 0, MOST_LATE),
    )
    truths = truths_of(bandit, runs, seed)
    setting, horizon = truths.setting, horizon_of(truths.setting, horizon)
    times, labelled = _times(horizon, checkpoints), labelled_policies(truths, policies, horizon)
    job = Runs(truths, tuple(labelled.values()), times, seed, batch, delay)
    variables: dict[str, Any] = dict.fromkeys(("regret", "reward"), (("time",), float))
    variables["pulls"] = ("time", "arm"), np.int64
    coords = {
        "policy": list(labelled),
        "run": range(runs),
        "time": times,
        "arm": list(setting.names),
    }
    if setting.budget:
        variables |= dict.fromkeys(("balance", "lowest_balance"), (("time", "resource"), float))
        variables |= dict.fromkeys(("optimality_effect", "feasibility_effect"), (("time",), float))
        coords["resource"] = list(setting.resources)
    if any(family.members for family in setting.families):
        variables |= dict.fromkeys(LOCK_ON, (("arm",), float))
    attrs = provenance(
        "simulation",
        problem=(bandit if isinstance(bandit, Bandit) else setting).describe(),
        policies={label: policy.describe() for label, policy in labelled.items()},
        rule=setting.budget.rule if setting.budget else "none",
        horizon=horizon,
        runs=runs,
        checkpoints=hashlib.sha256(times.tobytes()).hexdigest()[:16],
        seed=seed,
        **({"batch": batch, "delay": delay} if batch > 1 or delay else {}),
        **truths.provenance(),
    )
    steps = horizon * max(len(setting.names) / 10, 1)
    plan = Plan(
        ("policy", "run"),
        variables,
        coords,
        attrs,
        job,
        horizon,
        "pulls",
        steps,
        job.prepare,
        truths.variables(),
    )
    remedy = (
        "Ask for fewer runs or checkpoints, or stream the results to disk with store='runs.zarr'."
    )
    return execute(
        plan, remedy=remedy, workers=workers, progress=progress, client=client, store=store
    )
