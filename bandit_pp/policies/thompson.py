"""Thompson (1933) sampling."""

import functools
from dataclasses import dataclass
from typing import Any

from bandit_pp.budgets.mix import Mix
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.candidates import Candidates
from bandit_pp.policies import indices, rare_draws
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting

_MANY_ARMS = 40  # With at least this many arms, it is faster to skip draws (``rare_draws.py``).


@functools.cache
def _chooser(spend: indices.Choose) -> indices.Choose:
    @internal
    def choose(state: State) -> int:
        state.learner.draw(state.stream, state.usable, state.scores)
        return spend(state)

    return choose


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    """Draw for one arm. Where draws are cheap, this saves a second pass over the scores."""
    return state.arms[arm].draw(state.stream)


@functools.cache
def _score_with(draw: Any) -> indices.Score:
    """Build a score that inlines ``draw``, for independent arms that all use that sampler."""

    @inline
    def score(state: State, arm: int, t: float, log_t: float) -> float:
        return draw(state.arms[arm], state.stream)

    return score


@dataclass(frozen=True)
class Thompson(Policy):
    """Score an arm by a draw from the posterior of its mean, under the family's prior.

    A joint model gives all means from one draw of its parameters. Finite candidates are equally
    likely at first, unless the family has a ``prior=``. Under a budget the draws go through the
    allocation program, afresh in every round; there its regret is measured, not proved.

    Without a budget it is asymptotically optimal for Bernoulli arms under the uniform prior
    (Kaufmann, Korda and Munos 2012), and for one-parameter exponential families under Jeffreys's
    (Korda, Kaufmann and Munos 2013). That is the default for ``Exponential`` and for ``Normal``
    with a known sigma, but not for ``Poisson`` or ``Binomial``.

    >>> bp.policies.Thompson().name
    'Thompson'
    """

    needs = ("draw",)
    handles_dependence = True

    def _skips_draws(self, setting: Setting) -> bool:
        if len(setting.names) < _MANY_ARMS or self.model(setting).joint:
            return False
        return all(self.belief(family).tail for family in set(self.believed(setting)))

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        if mix:  # Draws are fresh in each round, so the last rounds' close arms say nothing.
            mix.simplex.shortlist.enabled = 0
        return rare_draws.rare_draw_state(setting) if self._skips_draws(setting) else State()

    def rules(self, setting: Setting) -> Rules:
        if self._skips_draws(setting):
            choose = rare_draws.choose_mix if setting.budget else rare_draws.choose_arm
            return choose, rare_draws.observe
        together = _chooser(indices.take_mix if setting.budget else indices.take_best), None
        if self.model(setting).joint:
            return together
        beliefs = [self.belief(family) for family in set(self.believed(setting))]
        if all(type(each) is Belief and each.draw is beliefs[0].draw for each in beliefs):
            return indices.every_round(_score_with(beliefs[0].draw), bool(setting.budget)), None
        if all(isinstance(each, Candidates) for each in beliefs):
            return indices.every_round(_score, bool(setting.budget)), None
        return together
