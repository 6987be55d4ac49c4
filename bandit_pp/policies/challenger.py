"""Play the mix that looks best, until an arm outside it has a good enough case to be tried."""

import functools
from dataclasses import dataclass

import numpy as np

from bandit_pp.kernels import indices, random
from bandit_pp.kernels.compiler import inline, internal
from bandit_pp.kernels.spending import follow, pursue
from bandit_pp.kernels.state import EXPLORING, State
from bandit_pp.kernels.thresholds import SHARE, THRESHOLD, find_thresholds
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.problem import Setting


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    belief, s = state.arms[arm], state.settings
    stakes = t * state.reach[arm] ** s[3] / belief.asked ** s[4]
    z = np.log(stakes * s[0])
    return belief.upper(s[2] * max(z - s[1] * np.log1p(z), 0.0) if z > 0 else 0.0)


@functools.cache
def _chooser(budgeted: bool) -> indices.Choose:
    ceiling = indices.ceiling_of(_score)

    @internal
    def choose(state: State) -> int:
        indices.renew(state)
        find_thresholds(state, budgeted)
        played, best, fewest, ties = float(state.round), -1, np.inf, 0
        for arm in state.usable:
            if state.memory[SHARE, arm] > 0.0:
                played = min(played, (state.arms[arm].asked + state.settings[5]) / state.memory[SHARE, arm])
        for arm in state.usable:
            threshold, pulls = state.memory[THRESHOLD, arm], float(state.arms[arm].asked)
            if state.memory[SHARE, arm] > 0.0:
                if budgeted:
                    continue
                pulls += state.round  # A leader goes last.
            elif ceiling(state, arm) <= threshold or _score(state, arm, played, 0.0) <= threshold:
                continue
            ties = ties + 1 if pulls == fewest else 1 if pulls < fewest else ties
            if pulls < fewest or (pulls == fewest and random.below(state.stream, ties) == 0):
                best, fewest = arm, pulls
        if budgeted:
            return follow(state) if best < 0 else pursue(state, best)
        if fewest < state.round:
            state.reason = EXPLORING
        return best

    return choose


@dataclass(frozen=True)
class Challenger(Policy):
    a: float = 1.0
    b: float = 0.0
    c: float = 1.0
    d: float = 1.0
    e: float = 1.0
    f: float = 0.0

    needs = ("upper",)
    handles_dependence = True

    def rules(self, setting: Setting) -> Rules:
        return _chooser(setting.budget is not None), indices.lift_ceiling
