"""The estimation-based rule Φ^g (Prokopiou 2014)."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bandit_pp import validation
from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters, spell
from bandit_pp.learners.belief import Belief
from bandit_pp.policies import indices
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.likelihood_ucb import require_candidates
from bandit_pp.policies.state import State
from bandit_pp.problem import Bandit, Setting


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    belief = state.arms[arm]
    return belief.estimate + t / (state.settings[0] * belief.asked)


@dataclass(frozen=True)
class LockOnIndex(Policy):
    r"""Score an arm by :math:`\mu(\hat\vartheta) + t / (C n)` (Prokopiou 2014, eq. 2.1).

    The bonus grows linearly, so a worse arm keeps a fixed share of the pulls even after lock-on,
    and regret is linear. ``score`` replaces the mean; it takes a candidate's parameters as
    keywords, and with ``minimize`` a lower one is better. Every arm needs finite candidates.

    >>> bp.policies.LockOnIndex(C=1000, score=lambda rho, sigma: 2 / sigma, label="Φ").name
    'Φ'
    """

    C: float = 1000.0
    score: Callable[..., float] | None = None

    handles_dependence = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("C", self.C, 0, closed=False)
        if self.score is not None and not callable(self.score):
            raise InputError(
                f"score is {self.score!r}. Give a function, such as lambda sigma: 2 / sigma."
            )

    def score_of(self, family: Family, member: Parameters) -> float:
        """A candidate's score, negated where lower is better."""
        if self.score is None:
            return family.sign * family.mean(member)
        accepted = inspect.signature(self.score).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
        try:
            value = self.score(**{k: v for k, v in member.items() if takes_all or k in accepted})
        except (TypeError, ArithmeticError) as error:
            raise InputError(
                f"score fails at {spell(member)}: {error}. It takes any of these by name."
            ) from None
        return family.sign * validation.number(f"score({spell(member)})", value)

    def belief(self, family: Family) -> Belief:
        finite = require_candidates(family)
        scores = np.array([self.score_of(finite, member) for member in finite.members])
        return finite.unrestricted.oriented(family.sign).belief_among(finite.table, (), scores)

    def compiled_score(self) -> indices.Score:
        return _score

    def rules(self, setting: Setting) -> Rules:
        return indices.every_round(_score, setting.budget is not None), None

    def limiting_shares(self, bandit: Bandit) -> xr.DataArray:
        r"""Predict each arm's share of the pulls after lock-on.

        The shares make :math:`\text{score}_j + 1 / (C p_j)`, less the price of the arm's costs, the
        same for all arms that can be afforded.

        >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
        >>> problem = bp.Bandit([pair.at(p=0.3), pair.at(p=0.7)])
        >>> bp.policies.LockOnIndex(C=100).limiting_shares(problem).values.round(4)
        array([0.0244, 0.9756])
        """
        from scipy.optimize import brentq, minimize

        usable = bandit.setting.usable
        arms, sign = bandit.arms.values(), bandit.setting.sign
        scores = np.array([self.score_of(arm.family.oriented(sign), arm.values) for arm in arms])
        scores, net = (
            self.C * (scores[usable] - scores[usable].max()),
            bandit.setting.units.scaled[usable],
        )

        def shares(prices: Floats) -> Floats:
            behind = net @ prices - scores
            behind -= behind.min()
            level = brentq(lambda v: (1 / (v + behind)).sum() - 1, 0.5, len(net) + 1, xtol=1e-15)
            return 1 / (level + behind)

        def dual(prices: Floats) -> tuple[float, Floats]:
            mix = shares(prices)
            return mix @ (scores - net @ prices) + np.log(mix).sum(), -mix @ net

        prices = np.zeros(net.shape[1])
        if len(prices):
            options = {"ftol": 0, "gtol": 1e-12, "maxls": 200}
            prices = minimize(
                dual, prices, jac=True, bounds=[(0, None)] * len(prices), options=options
            ).x
        result = np.zeros(len(bandit.names))
        result[usable] = shares(prices)
        return xr.DataArray(result, {"arm": list(bandit.names)}, "arm", "shares")
