"""Fill a range of runs of one policy."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.control import Control
from bandit_pp.compiled.structs import zeros
from bandit_pp.errors import Unsupported
from bandit_pp.execution.plan import Arrays, Part
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.candidates import Candidates
from bandit_pp.learners.joint.candidates import share_likelihoods
from bandit_pp.learners.learner import naming_failures
from bandit_pp.policies import Oracle, Policy
from bandit_pp.policies.state import State
from bandit_pp.simulation import loop
from bandit_pp.simulation.truths import Truths

LOCK_ON = ("lock_on_time", "lock_on_round", "ville_bound")


def _connect(
    source: loop.Source, family: Family, members: list[Parameters], believed: Family, belief: Belief
) -> loop.Source:
    """Set what a source shows the policy, and which belief tracks the lock-on time."""
    source.truth = -1
    if family.reward != "observation":
        source.pays_error, source.shows_reward = 1, believed.reward == "observation"
    if family.members:
        source.truths = [family.position(each) for each in members]  # type: ignore[attr-defined,assignment]
        source.truth = source.truths[0]
        source.shared = believed is family and isinstance(belief, Candidates)
        source.tracker = belief if source.shared else family.belief(())  # type: ignore[assignment]
    return source


def _check_assumptions(truths: Truths, policy: Policy) -> None:
    setting = truths.setting
    for name, family, members, believed in zip(
        setting.names, setting.families, truths.members, policy.believed(setting), strict=True
    ):
        if believed is not family:
            some = members[:20]
            seen = np.concatenate([Arm(family, each).sample(1000, seed=0) for each in some])
            if family.reward != "observation" and believed.reward == "observation":
                seen = -np.square(seen - seen.mean())
            if (strange := seen[believed.cannot_stand_for(seen)]).size:
                raise Unsupported(
                    f"{policy.name} assumes {believed} for arm {name!r}, which gives rewards "
                    f"such as {strange[0]:g}. Assume a family that allows them, such as "
                    "bp.families.Normal()."
                )


@dataclass(frozen=True)
class Runs:
    """The job of a simulation. ``idle`` caches, by policy, compiled states not in use."""

    truths: Truths
    policies: tuple[Policy, ...]
    times: NDArray[np.int64]
    seed: int
    batch: int = 1
    delay: int = 0
    idle: dict[int, list[tuple[State, loop.Study]]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"idle": {}}

    def _study(self, policy: Policy, state: State, rows: slice) -> loop.Study:
        setting, members = self.truths.setting, [each[rows] for each in self.truths.members]
        laws = setting.model.sources(list(zip(*members, strict=True)), loop.Source)
        sources = list(
            map(
                _connect,
                laws,
                setting.families,
                members,
                policy.believed(setting),
                state.arms,
                strict=True,
            )
        )
        linked = bool(setting.model.joint and setting.model.joint.members)
        if linked and not sources[0].shared:
            share_likelihoods([source.tracker for source in sources])
        study = loop.Study(
            linked=linked,
            sources=sources,
            seed=self.seed,
            times=self.times,
            varies=bool(self.truths.origin),
        )
        if self.batch > 1 or self.delay:
            size = min(self.batch + self.delay, self.times[-1])
            ring = {"late_arms": zeros(size, dtype=np.int64), "late": zeros(size, 2)}
            study.set(batch=self.batch, delay=self.delay, **ring)
        if isinstance(policy, Oracle):
            study.revealed = setting.sign * self.truths.means[rows]
        return study

    def build(self, index: int) -> tuple[State, loop.Study]:
        """A fresh state for a policy, and its sources."""
        state = self.policies[index].start(self.truths.setting)
        return state, self._study(self.policies[index], state, slice(1))

    def check_assumptions(self) -> None:
        """Refuse a policy that assumes a family which cannot give the rewards."""
        for policy in self.policies:
            _check_assumptions(self.truths, policy)

    def prepare(self) -> None:
        """Refuse policies that cannot be played, and compile the rest, before any work starts."""
        self.check_assumptions()
        for index in range(len(self.policies)):
            self.idle[index] = [built := self.build(index)]
            loop.play(*built, Control())
        loop.weigh_pulls(np.zeros((0, 0, 0), np.int64), self.truths.losses, np.zeros((0, 0)))

    def __call__(self, part: Part, arrays: Arrays, control: Control) -> None:
        out, truths = {name: array[0] for name, array in arrays.items()}, self.truths
        idle, rows = self.idle.setdefault(part[0].start, []), truths.rows(part[1])
        try:
            state, study = idle.pop()
        except IndexError:
            state, study = self.build(part[0].start)
        if truths.origin:
            study = self._study(self.policies[part[0].start], state, rows)
        study.first_run, study.pulls, study.reward = part[1].start, out["pulls"], out["reward"]
        if "balance" in out:
            study.balance, study.lowest = out["balance"], out["lowest_balance"]
            state.mix.simplex.control = control
        if "ville_bound" in out:
            study.wrong_at_pull, study.wrong_at_round, study.ville = (out[k] for k in LOCK_ON)
        with naming_failures(state.arms, truths.setting.names):
            loop.play(state, study, control)
        idle.append((state, study))
        if control.stop:
            return
        loop.weigh_pulls(out["pulls"], truths.losses[rows], out["regret"])
        if "balance" in out:
            units = truths.setting.units
            loop.weigh_pulls(out["pulls"], truths.reduced_costs[rows], out["optimality_effect"])
            unspent = out["balance"] - np.array(units.reserve, float)
            out["feasibility_effect"][:] = (unspent * truths.prices[rows, None]).sum(axis=-1)
            out["balance"][:] = truths.setting.balances(out["balance"], self.times)
            out["lowest_balance"] /= units.per_one
            falling = slice(truths.setting.paid if truths.setting.rounds else 0)  # These only fall.
            out["lowest_balance"][..., falling] = out["balance"][..., falling]
        for name in LOCK_ON if "ville_bound" in out else ():
            out[name][:, [source.truth < 0 for source in study.sources]] = np.nan
