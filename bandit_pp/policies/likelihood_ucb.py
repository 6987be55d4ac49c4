"""Optimism among the candidates that the likelihood has not ruled out."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from bandit_pp.compiled.compiler import inline
from bandit_pp.errors import Unsupported
from bandit_pp.families.base import Family
from bandit_pp.families.finite import Finite
from bandit_pp.learners.belief import Belief
from bandit_pp.policies.indices import Score
from bandit_pp.policies.state import State
from bandit_pp.policies.upper_bound import UpperBoundPolicy

_LOG_3 = float(np.log(3.0))


def require_candidates(family: Family) -> Finite:
    """Return the family if it is finite."""
    if not family.members:
        raise Unsupported(
            f"{family} has no candidates. List them with .restricted_to(...), or use KLUCB"
        )
    return cast(Finite, family)


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    belief, level = state.arms[arm], max(log_t, _LOG_3)
    highest = belief.upper(level + 2.0 * np.log(level))
    return highest + 1e-9 * (belief.estimate - highest)  # Breaks ties, in the program as well.


@dataclass(frozen=True)
class LikelihoodUCB(UpperBoundPolicy):
    r"""Score an arm by the highest mean among the candidates that are not ruled out.

    A candidate is ruled out while its log-likelihood is more than :math:`\log t + 2 \log\log t`
    below the highest.

    Ties go to the higher estimate. By Ville's inequality the truth is dropped only finitely often,
    whatever the dependence. So without a budget regret is :math:`M \log n + o(\log n)`, and bounded
    when M = 0, which answers the open problem in Prokopiou (2014). That argument is ours, and
    unpublished. Every arm needs finite candidates.

    >>> bp.policies.LikelihoodUCB().name
    'LikelihoodUCB'
    """

    def belief(self, family: Family) -> Belief:
        return require_candidates(family).belief(self.needs)

    def compiled_score(self) -> Score:
        return _score
