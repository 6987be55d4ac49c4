"""The live agent. It runs the same compiled functions as the simulator."""

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bandit_pp import validation
from bandit_pp.agent import events, history
from bandit_pp.agent.explanation import Explanation, explain
from bandit_pp.agent.restoring import restore
from bandit_pp.budgets.budget import Name
from bandit_pp.budgets.ledger import CARRY
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InfeasibleBudget, InputError, Unsupported
from bandit_pp.execution.plan import provenance
from bandit_pp.learners.candidates import Candidates
from bandit_pp.learners.general.belief import General, likeliest
from bandit_pp.learners.learner import naming_failures
from bandit_pp.policies import Policy, recommended
from bandit_pp.policies.state import State, begin
from bandit_pp.problem import Setting

MOST_LOGGED_PULLS = 10**9


class Agent:
    """A policy that you ask for arms and tell outcomes, in any order and with any delay.

    Parameters
    ----------
    policy
        Any policy, or ``None`` for the recommended one.
    setting
        The arms' families and the budget: ``bandit.setting``, or a :class:`Setting`.
    seed, run
        On the same rewards, the agent chooses as this run of :func:`simulate` with this seed.
    log
        Earlier pulls to learn from, as :func:`read_log` takes them. They are not charged.

    Examples
    --------
    >>> coin = bp.families.Bernoulli()
    >>> agent = bp.Agent(bp.policies.Thompson(), bp.Setting({"old": coin, "new": coin}), seed=1)
    >>> agent.tell(agent.ask(), 1)
    >>> agent.ask()
    'new'
    """

    def __init__(
        self,
        policy: Policy | None,
        setting: Setting,
        *,
        seed: int | None = None,
        run: int = 0,
        log: Any = None,
    ) -> None:
        if not isinstance(setting, Setting):
            raise InputError(
                f"setting is a {type(setting).__name__}. Give bandit.setting, or "
                "bp.Setting(families, budget)."
            )
        if policy is not None and not isinstance(policy, Policy):
            raise InputError(f"policy is {policy!r}. Give one such as bp.policies.Thompson().")
        self.policy, self.setting = policy or recommended(setting), setting
        self.seed, self.run = validation.seed(seed), validation.count("run", run, 0)
        self._families = self.policy.believed(setting)
        self._history, self._lock = history.History(), threading.RLock()
        self._possible: list[set[float]] = [set() for _ in setting.names]
        self._restore()
        if log is not None:
            self._require_outside_data()
            self._learn_from(log)

    def _replayed(self, until: int | None = None) -> tuple[State, int]:
        state = self.policy.start(self.setting)
        begin(state, self.seed, self.run)
        columns = (column[:until] for column in self._history.arrays())
        with naming_failures(state.arms, self.setting.names):
            return state, events.replay(state, *columns)

    def _restore(self) -> int:
        self._state, differences = self._replayed()
        self._beliefs = self._state.arms
        self._pending = [belief.asked - belief.pulls for belief in self._beliefs]
        return differences

    def _rules_out(self, arm: int) -> Callable[[Floats], Any]:
        """The test for rewards that an arm cannot give, or that the policy cannot learn from."""
        real, believed = self.setting.families[arm], self._families[arm]
        if believed is real or real.reward != believed.reward:
            return believed.impossible
        return lambda x: (
            believed.cannot_stand_for(x) | (believed.impossible(x) & real.impossible(x))
        )

    def _require_outside_data(self) -> None:
        if not self.policy.takes_logs:
            raise Unsupported(
                f"{self.policy.name} plans from its priors, so it takes no log and no uncharged "
                "pull. Add those to each prior: pm.Beta.dist(1 + successes, 1 + failures)."
            )

    def _learn_from(self, log: Any) -> None:
        from bandit_pp.logs.reading import read_log
        from bandit_pp.logs.samples import split, with_arms_of

        log, positions = read_log(log), {str(name): i for i, name in enumerate(self.setting.names)}
        if self.setting.model.joint:
            log = with_arms_of(log, self.setting.names)
        if strange := [name for name in log["arm"].cat.categories if name not in positions]:
            raise InputError(
                f"The log has the arm {strange[0]!r}, but the setting has {list(positions)}. "
                "Use the same names."
            )
        families = {name: self._families[i] for name, i in positions.items()}
        samples = split(log, families, {name: self._rules_out(i) for name, i in positions.items()})
        if sum(sample.size for sample in samples.values()) > MOST_LOGGED_PULLS:
            raise InputError(
                f"The log has over {MOST_LOGGED_PULLS:,} pulls. Start from a part of it."
            )
        for name, sample in samples.items():
            values, counts = (
                sample.values,
                np.ones(len(sample.values)) if sample.counts is None else sample.counts,
            )
            self._history.extend(
                np.full(len(values), events.OUTSIDE),
                np.full(len(values), positions[name]),
                values,
                counts,
            )
        self._restore()
        for name, belief in zip(positions, self._beliefs, strict=True):
            self._require_member(positions[name])
            if isinstance(belief, Candidates) and belief.skipped:
                raise InputError(
                    f"No candidate can give all the logged rewards of {name!r}. Add one, or "
                    "correct the log."
                )

    def ask(self) -> Name:
        """Return the name of the arm to pull next, and charge its costs."""
        with self._lock:
            try:
                arm = events.ask_once(self._state)
            except BaseException:
                with naming_failures(self._beliefs, self.setting.names):
                    self._restore()
                    raise
            self._history.append(events.ASKED, arm, 0.0)
            self._pending[arm] += 1
        return self.setting.names[arm]

    def tell(self, arm: Name, reward: float, *, charge: bool = True) -> None:
        """Give the outcome of a pull. A bad one raises an error and changes nothing.

        If the agent did not ask for the pull, it counts as a round and is charged now.
        ``charge=False`` marks an observation from outside the budget. A dependent arm takes its
        observations in their own order, and the observation itself, not a prediction error.
        """
        index = self.setting.index(arm)
        if not charge:
            self._require_outside_data()
        value = (
            reward
            if type(reward) is float and math.isfinite(reward)
            else validation.number("reward", reward)
        )
        family, possible = self._families[index], self._possible[index]
        if value not in possible:
            if self._rules_out(index)(np.array([value]))[0]:
                raise InputError(
                    f"reward is {reward!r}, but arm {arm!r} is {family}. Give {family.support}."
                )
            if len(possible) < 64:
                possible.add(value)
        with self._lock:
            kind = (
                events.OUTSIDE
                if not charge
                else events.TOLD
                if self._pending[index]
                else events.UNASKED
            )
            if kind == events.UNASKED and not events.can_pay(self._state, index):
                raise InfeasibleBudget(
                    f"The agent did not ask for {arm!r}, and the balance, {self.balance}, "
                    "cannot pay "
                    "for it. If it was paid from elsewhere, pass charge=False."
                )
            self._require_member(index, value)
            try:
                events.record(self._state, kind, index, value)
                if isinstance(belief := self._beliefs[index], Candidates) and belief.skipped:
                    raise InputError(
                        f"reward is {reward!r}, which no remaining candidate of {arm!r} can "
                        "give. Check it, or add a candidate."
                    )
            except BaseException:
                self._restore()
                raise
            self._history.append(kind, index, value)
            self._pending[index] -= kind == events.TOLD

    def _require_member(self, arm: int, *values: float) -> None:
        """Where the support moves, rewards that are possible apart may be impossible together."""
        belief, family = self._beliefs[arm], self._families[arm]
        if not (isinstance(belief, General) and belief.data.likelihood.irregular):
            return
        inside = all(belief.data.smallest <= value <= belief.data.largest for value in values)
        if values and inside and not family.dependent:
            return
        kinds, arms, rewards, counts = self._history.arrays()
        own = (kinds != events.ASKED) & (arms == arm)
        sample = np.append(rewards[own], values), np.append(counts[own], np.ones(len(values)))
        if len(sample[0]) and likeliest(family.belief(("estimate",)), *sample) is None:  # type: ignore[arg-type]
            raise InputError(
                f"No member of {family} can give {''.join(f'{v:g} and ' for v in values)}the other "
                f"rewards of arm {self.setting.names[arm]!r}. Check them, or widen the family."
            )

    def explain(self) -> Explanation:
        """Say why the agent chose the arm that it last asked for."""
        with self._lock:
            kinds, arms, *_ = self._history.arrays()
            if not len(asks := np.flatnonzero(kinds == events.ASKED)):
                raise InputError("The agent has not chosen an arm yet. Call ask() first.")
            return explain(self._replayed(asks[-1])[0], self.policy, self.setting, arms[asks[-1]])

    @property
    def pulls(self) -> dict[Name, int]:
        """How many outcomes of each arm are known."""
        return {
            name: belief.pulls
            for name, belief in zip(self.setting.names, self._beliefs, strict=True)
        }

    @property
    def pending(self) -> dict[Name, int]:
        """How many outcomes of each arm are still to come."""
        return dict(zip(self.setting.names, self._pending, strict=True))

    @property
    def balance(self) -> dict[str, float]:
        """What is left of each resource."""
        ledger = self._state.ledger
        held = (ledger.carry * float(CARRY) + ledger.balance) / self.setting.units.per_one
        return dict(zip(self.setting.resources, held.tolist(), strict=True))

    @property
    def log(self) -> pd.DataFrame:
        """Every known outcome, in the form that :func:`fit` takes."""
        kinds, arms, values, counts = self._history.arrays()
        told, names = kinds != events.ASKED, np.array(list(map(str, self.setting.names)), object)
        return pd.DataFrame(
            {"arm": names[arms[told]], "reward": values[told], "count": counts[told]}
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data and no code."""
        records = {"setting": self.setting.describe(), "policy": self.policy.describe()}
        with self._lock:
            history.write(path, self._history, seed=self.seed, run=self.run, **records)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        policy: Policy | None = None,
        setting: Setting | None = None,
    ) -> "Agent":
        """Read a saved agent, which goes on exactly as if it had never stopped.

        Pass the ``policy`` or the ``setting`` again if it has your own code in it.
        """
        saved, attrs = history.read(path)
        rules, arms = (
            restore("policy", attrs["policy"], policy),
            restore("setting", attrs["setting"], setting),
        )
        agent = cls(rules, arms, seed=int(attrs["seed"]), run=int(attrs["run"]))
        agent._history = saved
        same_release = attrs["versions"] == provenance("agent")["versions"]
        if agent._restore() and same_release and (policy or setting):
            raise InputError(
                f"The given policy and setting do not repeat the choices in {path}. Pass the "
                "code that it was saved with."
            )
        return agent

    def __repr__(self) -> str:
        left = f", balance {self.balance}" if self.setting.budget else ""
        seen, late = sum(self.pulls.values()), sum(self._pending)
        return f"<Agent: {self.policy.name}, {seen} outcomes, {late} pending{left}>"
