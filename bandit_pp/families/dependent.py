"""Shared parts of families whose observations depend on the past."""

from collections.abc import Collection
from typing import Any

from bandit_pp import validation
from bandit_pp.errors import Unsupported
from bandit_pp.families.parametric import Parametric
from bandit_pp.learners.belief import Belief


class Dependent(Parametric):
    """A process that advances only when its arm is pulled."""

    dependent = True

    def __init__(self, reward: str = "observation", **known: Any) -> None:
        self.reward = validation.choice("reward", reward, ("observation", "prediction_error"))
        super().__init__(**known)

    def learner(self, needs: Collection[str]) -> Belief:
        raise Unsupported(
            f"{self} has dependent rewards and continuous parameters. List its candidates with "
            ".restricted_to(...), for LikelihoodUCB and the others, or ignore the dependence on "
            "purpose, as in KLUCB(assume=bp.families.Normal())"
        )
