"""The live agent. It runs the same compiled functions as the simulator."""

import contextlib
import json
import math
import os
import threading
from collections.abc import Iterator, Mapping, Set
from dataclasses import asdict, replace
from typing import Any, overload

import numpy as np
import pandas as pd

from bandit_pp import validation
from bandit_pp.agent import admission, events, history
from bandit_pp.agent.explanation import Explanation, explain
from bandit_pp.agent.restoring import restore
from bandit_pp.agent.stage import Stage, next_stage, pending
from bandit_pp.budgets.budget import Name
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InfeasibleBudget, InputError, Unsupported
from bandit_pp.execution.plan import provenance
from bandit_pp.learners.candidates import Candidates
from bandit_pp.learners.learner import naming_failures
from bandit_pp.policies import Policy, recommended
from bandit_pp.policies.state import State, begin
from bandit_pp.problem import Setting
from bandit_pp.stopping.decision import Decision, checked, decide, observe_checked
from bandit_pp.stopping.rule import new_rule

MOST_AT_ONCE = 10**7


def _require_arguments(policy: Any, setting: Any) -> None:
    if not isinstance(setting, Setting):
        raise InputError(
            f"setting is a {type(setting).__name__}. Give bandit.setting, or "
            "bp.Setting(families, budget)."
        )
    if policy is not None and not isinstance(policy, Policy):
        raise InputError(f"policy is {policy!r}. Give one such as bp.policies.Thompson().")


def _is_many(value: Any) -> bool:
    if isinstance(value, Mapping | Set):
        raise InputError(f"tell got a {type(value).__name__}. Give two lists, in the same order.")
    return not isinstance(value, str | int | float) and np.iterable(value)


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
        _require_arguments(policy, setting)
        self.policy, self.setting = policy or recommended(setting), setting
        self.seed, self.run = validation.seed(seed), validation.count("run", run, 0)
        self._history, self._lock = history.History(), threading.RLock()
        if log is not None:
            self._require_outside_data()
            self._history.extend(
                *admission.logged_events(log, setting, self.policy.believed(setting))
            )
        self._enter(Stage(list(setting.names)))
        self._require_members()

    def _enter(self, stage: Stage) -> int:
        """Set up a stage of the present setting, and go through the history."""
        self._stage, self._played = stage, stage.as_played(self.setting)
        self._families = self.policy.believed(self.setting)
        self._possible: list[set[float]] = [set() for _ in self.setting.names]
        self._listed = {str(name): place for place, name in enumerate(stage.roster)}
        self._in_roster = [self._listed[str(name)] for name in self.setting.names]
        self._rounds = self._played.rounds
        return self._restore()

    def _events(self, until: int | None = None) -> list[Any]:
        columns = (column[:until] for column in self._history.arrays())
        return self._stage.events_for(self.setting, *columns)

    def _replayed(self, until: int | None = None) -> tuple[State, int]:
        state = self.policy.start(self._played)
        self._stage.carry_limits(self._played, state.ledger)
        begin(state, self.seed, self.run + (self._stage.start << 20))
        with naming_failures(state.arms, self.setting.names):
            return state, events.replay(state, *self._events(until))

    def _restore(self) -> int:
        self._state, differences = self._replayed()
        self._beliefs = self._state.arms
        kinds, arms, *_ = self._history.arrays()
        self._pending = pending(kinds, arms, len(self._stage.roster)).tolist()
        self._rule: Any = None  # The stopping rule, once it is asked for,
        self._judged = 0  # and the events that it has seen.
        return differences

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        with self._lock:
            length = len(self._history)
            try:
                yield
            except BaseException:
                self._history.cut(length)
                self._restore()
                raise

    def _outcomes(self, arm: int) -> tuple[Floats, Floats]:
        kinds, arms, rewards, counts = self._history.arrays()
        own = (kinds != events.ASKED) & (arms == self._in_roster[arm])
        return rewards[own], counts[own]

    def _require_members(self) -> None:
        """Raise unless each arm's family can give all its outcomes together."""
        for arm, (name, belief) in enumerate(zip(self.setting.names, self._beliefs, strict=True)):
            if admission.may_leave_family(belief, self._families[arm]):
                admission.require_member(name, self._families[arm], *self._outcomes(arm))
            if isinstance(belief, Candidates) and belief.skipped:
                raise InputError(
                    f"No candidate can give all the logged rewards of {name!r}. Add one, or "
                    "correct the log."
                )

    def _require_outside_data(self) -> None:
        if not self.policy.takes_logs:
            raise Unsupported(
                f"{self.policy.name} plans from its priors, so it takes no log, update or "
                "uncharged pull. Add data to each prior: pm.Beta.dist(1 + successes, 1 + failures)."
            )

    def _require_rounds(self, count: int) -> None:
        if count > (left := self._rounds - self._state.ledger.played):  # type: ignore[operator]
            raise InfeasibleBudget(
                f"The total has {left:,} of its {self.setting.rounds:,} rounds left, too few for "
                f"{count:,} more. Ask for fewer, or give agent.update a budget with more rounds."
            )

    @overload
    def ask(self) -> Name: ...
    @overload
    def ask(self, n: int) -> list[Name]: ...

    def ask(self, n: int | None = None) -> Name | list[Name]:
        """Return the name of the arm to pull next, or a list of the next ``n``, and charge them."""
        with self._lock:
            if n is not None:
                n = validation.count("n", n, 0, MOST_AT_ONCE)
                if self._rounds:
                    self._require_rounds(n)
                with self._all_or_nothing():
                    return [self.ask() for _ in range(n)]
            if self._rounds:
                self._require_rounds(1)
            try:
                arm = events.ask_once(self._state)
            except BaseException:
                with naming_failures(self._beliefs, self.setting.names):
                    self._restore()
                    raise
            self._history.append(events.ASKED, listed := self._in_roster[arm], 0.0)
            self._pending[listed] += 1
        return self.setting.names[arm]

    def tell(self, arm: Any, reward: Any, *, charge: bool = True) -> None:
        """Give the outcome of a pull, or of many. A bad one raises an error and changes nothing.

        For many, give a list of rewards, with a list of as many arms or with one arm.

        If the agent did not ask for a pull, it counts as a round and is charged now.
        ``charge=False`` marks an observation from outside the budget. A dependent arm takes its
        observations in their own order, and the observation itself, not a prediction error.
        """
        if not charge:
            self._require_outside_data()
        if not (type(reward) is float and math.isfinite(reward)):
            if _is_many(reward):
                return self._tell_many(arm, list(reward), charge)
            reward = validation.number("reward", reward)
        with self._lock:
            try:
                index = self.setting.index(arm)
            except InputError:
                if not self._pending[listed := self._listed.get(str(arm), -1)] or listed < 0:
                    raise
                self._history.append(events.TOLD, listed, reward)  # It is retired.
                self._pending[listed] -= 1
            else:
                self._tell_one(index, reward, charge)
        return None

    def _tell_many(self, arm: Any, rewards: list[Any], charge: bool) -> None:
        arms = list(arm) if _is_many(arm) else [arm] * len(rewards)
        if len(arms) != len(rewards):
            raise InputError(
                f"There are {len(arms):,} arms and {len(rewards):,} rewards. Give one arm for each."
            )
        with self._all_or_nothing():
            for place, (each, reward) in enumerate(zip(arms, rewards, strict=True)):
                try:
                    self.tell(each, validation.number("reward", reward), charge=charge)
                except InputError as error:
                    raise type(error)(f"At position {place}: {error} None was kept.") from None

    def _tell_one(self, index: int, value: float, charge: bool) -> None:
        name, family, belief = (
            self.setting.names[index],
            self._families[index],
            self._beliefs[index],
        )
        listed, possible = self._in_roster[index], self._possible[index]
        if value not in possible:
            if admission.rules_out(self.setting.families[index], family)(np.array([value]))[0]:
                raise InputError(
                    f"reward is {value:.15g}, but arm {name!r} is {family}. Give {family.support}."
                )
            if len(possible) < 64:
                possible.add(value)
        kind = (
            events.OUTSIDE
            if not charge
            else events.TOLD
            if self._pending[listed]
            else events.UNASKED
        )
        if kind == events.UNASKED and self._rounds:
            self._require_rounds(1)
        if kind == events.UNASKED and not events.can_pay(self._state, index):
            limited = " or the share limits" * (len(self.setting.resources) > self.setting.paid)
            raise InfeasibleBudget(
                f"The agent did not ask for {name!r}, and it cannot pay for that within the "
                f"budget{limited}: the balance is {self.balance}. If the pull is not to count "
                "against them, pass charge=False."
            )
        if admission.may_leave_family(belief, family, value):
            admission.require_member(name, family, *self._outcomes(index), value)
        try:
            events.record(self._state, kind, index, value)
            if isinstance(belief, Candidates) and belief.skipped:
                raise InputError(
                    f"reward is {value:.15g}, which no remaining candidate of {name!r} can give. "
                    "Check it, or add a candidate."
                )
        except BaseException:
            self._restore()
            raise
        self._history.append(kind, listed, value)
        self._pending[listed] -= kind == events.TOLD

    def decide(self, error: float = 0.05, tolerance: float = 0) -> Decision:
        """Say whether the best mix is settled, and otherwise about how many more pulls it needs.

        Ask as often as you like, under any policy: the chance of ever being told of a wrong mix is
        at most ``error``. With a ``tolerance``, any mix within that of the best counts as right.

        >>> agent = bp.Agent(None, bp.Setting({name: bp.families.Bernoulli() for name in "ab"}))
        >>> agent.tell(["a", "b"] * 30, [0, 1] * 30)
        >>> agent.decide().headline()
        'Settled, at an error of 0.05: “b” is best.'
        """
        error, tolerance = checked(error, tolerance)
        with self._lock:
            rule, self._rule = self._rule, None  # If an error interrupts the rule, it is not kept.
            kinds, arms, values, counts = self._history.arrays(self._judged if rule else 0)
            rule, arms = rule or new_rule(self.setting), self._stage.places(self.setting)[arms]
            told = (kinds != events.ASKED) & (arms >= 0)
            observe_checked(rule, self.setting, arms[told], values[told], counts[told])
            found = decide(rule, self.setting, error, tolerance)
            self._rule, self._judged = rule, len(self._history)
            left = self._rounds - self._state.ledger.played if self._rounds else math.inf
        return replace(found, rounds_left=left)

    def update(self, setting: Setting, policy: Policy | None = None) -> None:
        """Go on under another setting: add or retire arms, or change costs, the rate or limits.

        Arms and resources are matched by name. The history, the balance and pending pulls are
        kept, and a retired arm's pending outcomes can still be told. A total and its rounds count
        from when the agent first had one. If the setting is refused, nothing changes.
        """
        _require_arguments(policy, setting)
        with self._lock:
            before, ledger = dict(vars(self)), self._state.ledger
            stage = next_stage(
                self._stage, self.setting, self._played, ledger, setting, len(self._history)
            )
            try:
                self.setting, self.policy = setting, policy or self.policy
                self._require_outside_data()
                admission.require_possible(
                    setting,
                    self.policy.believed(setting),
                    stage.events_for(setting, *self._history.arrays()),
                )
                self._enter(stage)
                self._require_members()
            except BaseException:
                vars(self).update(before)
                raise

    def explain(self) -> Explanation:
        """Say why the agent chose the arm that it last asked for."""
        with self._lock:
            kinds, arms, *_ = self._history.arrays(start := self._stage.start)
            if not len(asks := np.flatnonzero(kinds == events.ASKED)):
                since = "since its update" if start else "yet"
                raise InputError(f"The agent has not chosen an arm {since}. Call ask() first.")
            state, arm = self._replayed(start + asks[-1])[0], self._in_roster.index(arms[asks[-1]])
            return explain(state, self.policy, self.setting, arm)

    @property
    def pulls(self) -> dict[Name, int]:
        """How many outcomes of each arm are known."""
        return {
            name: belief.pulls
            for name, belief in zip(self.setting.names, self._beliefs, strict=True)
        }

    @property
    def pending(self) -> dict[Name, int]:
        """How many outcomes of each arm are still to come. A retired arm shows while it has any."""
        listed = dict(zip(self._stage.roster, self._pending, strict=True))
        active = {
            name: listed.pop(self._stage.roster[place])
            for name, place in zip(self.setting.names, self._in_roster, strict=True)
        }
        return active | {name: count for name, count in listed.items() if count}

    @property
    def balance(self) -> dict[str, float]:
        """What is left of each resource, and how many pulls each share limit has to spare."""
        return {k: float(v) for k, v in self._played.exact_balances(self._state.ledger).items()}

    @property
    def log(self) -> pd.DataFrame:
        """Every known outcome, those of retired arms too, in the form that :func:`fit` takes."""
        kinds, arms, values, counts = self._history.arrays()
        told, names = kinds != events.ASKED, np.array(list(map(str, self._stage.roster)), object)
        return pd.DataFrame(
            {"arm": names[arms[told]], "reward": values[told], "count": counts[told]}
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data and no code."""
        records = {"setting": self.setting.describe(), "policy": self.policy.describe()}
        with self._lock:
            records |= (
                {"stage": asdict(self._stage)}
                if self._stage != Stage(list(self.setting.names))
                else {}
            )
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
        stage = Stage(**json.loads(attrs["stage"])) if "stage" in attrs else agent._stage
        if agent._enter(stage) and same_release and (policy or setting):
            raise InputError(
                f"The given policy and setting do not repeat the choices in {path}. Pass the "
                "code that it was saved with."
            )
        return agent

    def __repr__(self) -> str:
        left = f", balance {self.balance}" if self.setting.budget else ""
        seen, late = sum(self.pulls.values()), sum(self._pending)
        return f"<Agent: {self.policy.name}, {seen} outcomes, {late} pending{left}>"
