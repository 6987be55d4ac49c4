"""Shared parts of families whose observations depend on the past."""

from typing import Any

from bandit_pp import validation
from bandit_pp.families.parametric import Parametric


class Dependent(Parametric):
    """A process that advances only when its arm is pulled."""

    dependent = True

    def __init__(self, reward: str = "observation", **known: Any) -> None:
        self.reward = validation.choice("reward", reward, ("observation", "prediction_error"))
        super().__init__(**known)
