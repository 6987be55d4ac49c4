"""Simulate the moment at which the data settles the best mix."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp import validation
from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.control import Control, interrupted
from bandit_pp.compiled.structs import IntMatrix, Ints, Struct
from bandit_pp.errors import InputError
from bandit_pp.execution import Plan, execute, provenance
from bandit_pp.execution.plan import Arrays, Part
from bandit_pp.learners.learner import naming_failures
from bandit_pp.policies import Identify, Policy
from bandit_pp.policies.state import State, ask, tell
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.problem.comparisons import follow_leader
from bandit_pp.simulation import loop
from bandit_pp.simulation.runs import Runs
from bandit_pp.simulation.study import labelled_policies, resolve_seed
from bandit_pp.simulation.truths import truths_of
from bandit_pp.stopping.decision import checked
from bandit_pp.stopping.rule import Rule, begin_rule, is_settled, new_rule, observe


class Stops(Struct):
    """The output arrays of consecutive runs, which record how each ended."""

    max_steps: int
    times: Ints
    settled: Ints
    leaders: Ints
    pulls: IntMatrix


@kernel
def _play(state: State, study: loop.Study, rule: Rule, stops: Stops, control: Control) -> None:
    for run in range(len(stops.times)):
        loop.begin_run(state, study, run)
        begin_rule(rule)
        settled = is_settled(rule)
        while not settled and state.round < stops.max_steps:
            if interrupted(control, state.round, 0.0):
                return
            arm = ask(state)
            source = study.sources[arm]
            observation, reward = loop.pull(source, 0)
            tell(state, arm, reward if source.shows_reward else observation)
            observe(rule, arm, observation)
            settled = is_settled(rule)
        follow_leader(rule.comparisons)
        stops.times[run], stops.settled[run] = state.round, settled
        stops.leaders[run] = rule.comparisons.leader
        for arm in range(len(state.arms)):
            stops.pulls[run, arm] = state.arms[arm].pulls
        control.done += 1.0


def _right_vertices(bandit: Bandit, tolerance: float) -> Any:
    """Which vertices are correct answers: the unique best, or any within the tolerance."""
    (bases, _, shares), arms = bandit.setting.vertices, len(bandit.names)
    gains = bandit.gains - bandit.gains.max()
    worth = (shares * gains[bases % arms]).sum(axis=1)
    rounding = 2 * bandit.mean_errors.max() + 1e-14 * abs(gains).max()
    near = worth >= worth.max() - tolerance - rounding
    return near & bool(tolerance or near.sum() == 1)


@dataclass(frozen=True)
class _Job:
    """The job of a stopping-time simulation. ``idle`` caches compiled states not in use."""

    runs: Runs
    error: float
    tolerance: float
    max_steps: int
    right: Any
    idle: list[tuple[State, loop.Study, Rule]] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"idle": []}

    def _build(self) -> tuple[State, loop.Study, Rule]:
        return *self.runs.build(0), new_rule(self.runs.truths.setting, self.error, self.tolerance)

    def prepare(self) -> None:
        self.runs.check_assumptions()
        self.idle.append(self._build())
        _play(*self.idle[-1], Stops(), Control())

    def __call__(self, part: Part, out: Arrays, control: Control) -> None:
        try:
            state, study, rule = self.idle.pop()
        except IndexError:
            state, study, rule = self._build()
        settled, leaders = np.zeros((2, len(out["censored"])), np.int64)
        stops = Stops(max_steps=self.max_steps, settled=settled, leaders=leaders)
        stops.set(times=out["stopping_time"], pulls=out["pulls"])
        study.first_run, names, comparisons = (
            part[0].start,
            self.runs.truths.setting.names,
            rule.comparisons,
        )
        with naming_failures(state.arms, names), naming_failures(comparisons.learner.arms, names):
            _play(state, study, rule, stops, control)
        self.idle.append((state, study, rule))
        out["censored"][:], out["correct"][:] = settled == 0, self.right[leaders] | (settled == 0)
        out["shares"][:] = 0.0
        places = np.arange(len(leaders))[:, None], comparisons.columns[leaders] % len(names)
        np.add.at(out["shares"], places, comparisons.shares[leaders])


def stopping_times(
    bandit: Bandit,
    policy: Policy | None = None,
    *,
    error: float = 0.05,
    tolerance: float = 0,
    runs: int = 1000,
    seed: int | None = None,
    max_steps: int = 10**6,
    workers: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    store: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Simulate how many pulls it takes to settle the best mix, with a look after every pull.

    Parameters
    ----------
    policy
        What chooses the pulls. By default ``Identify``, with the same tolerance.
    error, tolerance
        Those of the stopping rule, as in ``Agent.decide``.
    max_steps
        A run that gets this far, or to the last round of a total, is censored.
    runs, seed, workers, progress, client, store
        As in :func:`simulate`.

    Returns
    -------
    xarray.Dataset
        For each ``run``: ``stopping_time``, which for a ``censored`` run is where it was cut off;
        ``correct``, which is false only if it stopped on a wrong mix; and by ``arm`` its ``pulls``
        and the ``shares`` of the mix that it ended on. With no tolerance, naming one of two tied
        mixes is wrong.

    Examples
    --------
    >>> coin = bp.families.Bernoulli()
    >>> times = bp.stopping_times(bp.Bandit([coin.at(p=0.7), coin.at(p=0.3)]), runs=100, seed=1)
    >>> bool(times["correct"].all())
    True
    """
    setting, (error, tolerance) = require_bandit(bandit).setting, checked(error, tolerance)
    runs, seed = validation.count("runs", runs), resolve_seed(seed, store)
    max_steps = min(validation.count("max_steps", max_steps), setting.rounds or 10**15)
    if not isinstance(policy, Policy | None):
        raise InputError(f"policy is {policy!r}. Give one, such as bp.policies.Identify().")
    truths = truths_of(bandit, runs, seed)
    labelled = labelled_policies(truths, policy or Identify(tolerance), max_steps)
    played = Runs(truths, tuple(labelled.values()), np.zeros(0, np.int64), seed)
    job = _Job(played, error, tolerance, max_steps, _right_vertices(bandit, tolerance))
    variables: dict[str, Any] = {"stopping_time": ((), np.int64)}
    variables |= dict.fromkeys(("censored", "correct"), ((), bool))
    variables |= {"pulls": (("arm",), np.int64), "shares": (("arm",), float)}
    attrs = provenance(
        "stopping",
        problem=bandit.describe(),
        policies={label: each.describe() for label, each in labelled.items()},
        error=error,
        tolerance=tolerance,
        runs=runs,
        seed=seed,
        max_steps=max_steps,
    )
    coords = {"run": range(runs), "arm": list(setting.names)}
    plan = Plan(
        ("run",), variables, coords, attrs, job, 1, "runs", 10 * min(max_steps, 1e4), job.prepare
    )
    remedy = "Ask for fewer runs, or stream the results to disk with store='runs.zarr'."
    return execute(
        plan, remedy=remedy, workers=workers, progress=progress, client=client, store=store
    )
