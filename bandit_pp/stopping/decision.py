"""What the stopping rule says about the data so far."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp import validation
from bandit_pp.compiled.structs import Floats, Ints
from bandit_pp.display import Printable, count_of, spell_mix
from bandit_pp.errors import InputError
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.learner import naming_failures
from bandit_pp.problem import Setting
from bandit_pp.stopping.outlook import Outlook
from bandit_pp.stopping.rule import Rule, evidence_against_each, find_leader, observe_each

_MOST_EVIDENCE = 50.0  # Evidence is computed only up to this far beyond the level.
_MOST_PULLS = 10**9
_MOST_FORESEEN = 400  # The most comparisons that ``more_pulls`` takes into account.


@dataclass(frozen=True, repr=False, eq=False)
class Decision(Printable):
    """Whether the best mix is settled, and which it is."""

    settled: bool
    """Whether ``shares`` is better than every other mix, or within ``tolerance`` of the best.
    However often you ask, the chance of ever being told so wrongly is at most ``error``."""
    shares: xr.DataArray
    """The mix that looks best. It is NaN until every arm has its first outcomes."""
    challenger: xr.DataArray
    """The mix that is furthest from being ruled out; NaN if there is none."""
    evidence: float
    """The evidence against the challenger. To settle, it must reach log(1 / ``error``).

    It is capped at 50 beyond that level.
    """
    error: float
    tolerance: float
    pulls: xr.DataArray
    _outlook: Outlook | None
    rounds_left: float = math.inf
    """For an agent with a total, the rounds that it has left."""

    @functools.cached_property
    def more_pulls(self) -> float:
        """About how many more pulls would settle the decision.

        This assumes that the pulls are allocated optimally and that the estimates are right. It is
        infinite for a tie, and NaN while there are no estimates.
        """
        if self.settled or self._outlook is None:
            return 0.0 if self.settled else math.nan
        return self._outlook.more_pulls()

    def __bool__(self) -> bool:
        return self.settled

    def headline(self) -> str:
        if self.shares.isnull().any():
            return "Not settled: some arm still lacks its first outcomes."
        mix = spell_mix(self.shares.to_series())
        if self.settled:
            claim = f"within {self.tolerance:g} of the best" if self.tolerance else "best"
            return f"Settled, at an error of {self.error:g}: {mix} is {claim}."
        needed = f"It needs about {count_of(self.more_pulls, 'more pull')}."
        if self.more_pulls > self.rounds_left:
            needed += f" The total has only {self.rounds_left:,} of its rounds left."
        if self.more_pulls == math.inf:
            needed = "They tie so far, and only a tolerance ends a tie."
        other = spell_mix(self.challenger.to_series())
        return f"Not settled: {mix} looks best, but {other} is not ruled out. {needed}"

    def to_frame(self) -> pd.DataFrame:
        columns = {"pulls": self.pulls, "share": self.shares, "challenger": self.challenger}
        return pd.DataFrame({name: column.to_series() for name, column in columns.items()})


def checked(error: Any, tolerance: Any) -> tuple[float, float]:
    """Validate an error probability and a tolerance."""
    return (
        validation.number("error", error, 0, 1, closed=False),
        validation.number("tolerance", tolerance, 0),
    )


def observe_checked(rule: Rule, setting: Setting, arms: Ints, values: Floats, counts: Ints) -> None:
    """Give the rule some observations. Raises if one is impossible for its arm's family."""
    order = np.argsort(arms, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(arms[order])) + 1) if len(arms) else ():
        name, family = setting.names[arms[rows[0]]], setting.families[arms[rows[0]]]
        if (strange := values[rows][family.impossible(values[rows])]).size:
            raise InputError(
                f"Arm {name!r} has given {strange[0]:g}, which {family} cannot, so the stopping "
                "rule does not hold. Give the setting a family that allows it."
            )
    beliefs = rule.comparisons.learner.arms
    summed = np.array([type(each) is Belief and each.learn is None for each in beliefs], np.int64)
    if counts[summed[arms] == 0].sum() > _MOST_PULLS:
        raise InputError(
            f"The stopping rule reads this family's pulls one by one, and takes {_MOST_PULLS:,} at "
            "most. Give it the first part of the log."
        )
    observe_each(rule, arms, values, counts, summed)


def _vertex_shares(rule: Rule, vertex: int) -> Floats:
    """Each arm's share at a vertex; NaN for -1."""
    comparisons = rule.comparisons
    shares, played = np.zeros(len(comparisons.combination)), comparisons.shares[vertex] > 0
    shares[comparisons.columns[vertex][played]] = comparisons.shares[vertex][played]
    return shares if vertex >= 0 else shares + np.nan


def decide(rule: Rule, setting: Setting, error: float, tolerance: float) -> Decision:
    """Apply a rule that has seen the data."""
    comparisons, beliefs = rule.comparisons, rule.comparisons.learner.arms
    rule.level, comparisons.tolerance = -math.log(error), tolerance
    pulls, most = np.array([belief.pulls for belief in beliefs]), rule.level + _MOST_EVIDENCE
    leader, challenger, least, outlook = -1, -1, -math.inf, None
    with naming_failures(beliefs, setting.names):
        if len(comparisons.shares) == 1:
            leader, least = 0, most
        elif find_leader(rule):
            estimates = np.append([belief.estimate for belief in beliefs], 0.0)
            values = (
                comparisons.shares * estimates[comparisons.columns.clip(max=len(beliefs))]
            ).sum(axis=1)
            others, evidence = np.argsort(-values, kind="stable"), np.empty(len(values))
            parts = np.zeros((min(len(others), _MOST_FORESEEN), len(beliefs)))
            evidence_against_each(rule, others, most, evidence, parts)
            leader, least = comparisons.leader, min(evidence.min(), most)
            challenger = others[evidence.argmin()] if least < most else -1
            outlook = Outlook(
                setting, pulls, parts, rule.level - evidence[: len(parts)], _free(rule)
            )

    def by_arm(name: str, values: Any) -> xr.DataArray:
        return xr.DataArray(values, {"arm": list(setting.names)}, "arm", name)

    return Decision(
        bool(least >= rule.level),
        by_arm("shares", _vertex_shares(rule, leader)),
        by_arm("challenger", _vertex_shares(rule, challenger)),
        float(least),
        error,
        tolerance,
        by_arm("pulls", pulls),
        outlook,
    )


def _free(rule: Rule) -> Floats:
    """The number of parameters in each arm's marginal likelihood."""
    return np.array([belief.free for belief in rule.comparisons.learner.arms], float)
