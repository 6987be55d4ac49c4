"""KL-UCB (Garivier and Cappé 2011)."""

from dataclasses import dataclass

import numpy as np

from bandit_pp import validation
from bandit_pp.compiled.compiler import inline
from bandit_pp.learners.belief import optimistic_mean
from bandit_pp.policies.indices import Score
from bandit_pp.policies.state import State
from bandit_pp.policies.upper_bound import UpperBoundPolicy


@inline
def upper_bound(state: State, arm: int, t: float, log_t: float) -> float:
    """The upper bound at level log t + c log log t, where c is the first constant."""
    level, extra = log_t, state.settings[0]
    if extra > 0.0 and log_t > 1.0:
        level += extra * np.log(log_t)
    return optimistic_mean(state.arms[arm], level)


@dataclass(frozen=True)
class KLUCB(UpperBoundPolicy):
    r"""Score an arm by the largest mean within KL radius :math:`(\log t + c \log\log t) / n`.

    The bound is computed from the likelihood ratio. In an exponential family, that gives exactly
    the KL ball. Under a budget the scores go through the allocation program.

    The paper proves it asymptotically optimal for one-parameter exponential families at c = 3. The
    default, c = 0, is proved so for finite supports (Burnetas and Katehakis 1996) and for normal
    rewards of unknown variance (Cowan, Honda and Katehakis 2018). No proof covers a budget.

    >>> bp.policies.KLUCB(c=3).name
    'KLUCB(c=3)'
    """

    c: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.number("c", self.c, 0)

    def compiled_score(self) -> Score:
        return upper_bound
