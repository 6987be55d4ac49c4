"""Thompson sampling in some rounds, and the posterior mean in the others (Jin et al. 2023)."""

from dataclasses import dataclass

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.structs import Vector, zeros
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting


class AveragingState(State):
    """The running average of the draws, which stands for the posterior mean."""

    averages: Vector
    draws: int


@internal
def _reset(state: AveragingState) -> None:
    state.draws = 0


@internal
def _choose(state: AveragingState) -> int:
    memory, scores, averages = state.settings[1], state.scores, state.averages
    played = random.uniform(state.stream) < state.settings[0]
    if (
        played
        or state.draws < state.settings[2]
        or random.uniform(state.stream) * state.round < state.settings[2]
    ):
        state.learner.draw(state.stream, state.usable, scores)
        state.draws += 1
        weight = 1.0 / min(state.draws, memory)
        for arm in state.usable:
            averages[arm] = (
                weight * scores[arm] + (1.0 - weight) * averages[arm]
                if weight < 1.0
                else scores[arm]
            )
    for arm in state.usable:
        scores[arm] = scores[arm] if played else averages[arm]
    return state.spend()


@dataclass(frozen=True)
class LeanThompson(Policy):
    """Score the arms by a posterior draw with this ``chance``, and otherwise by recent draws' average."""

    chance: float = 0.25
    memory: float = 8
    early: float = 100

    needs = ("draw",)
    handles_dependence = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("chance", self.chance, 0, 1)

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        return AveragingState(reset=_reset, averages=zeros(len(setting.names)))

    def rules(self, setting: Setting) -> Rules:
        return _choose, None
