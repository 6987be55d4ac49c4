"""Which policy to use when the user names none."""

from bandit_pp.policies.base import Policy
from bandit_pp.policies.lean_ucb import LeanUCB
from bandit_pp.policies.likelihood_ucb import LikelihoodUCB
from bandit_pp.problem import Bandit, Setting


def recommended(problem: Bandit | Setting) -> Policy:
    """Return the policy that :func:`simulate` and the report use by default.

    That is :class:`LikelihoodUCB` if every arm has finite candidates, and otherwise
    :class:`LeanUCB`.

    >>> bp.policies.recommended(bp.Setting([bp.families.Bernoulli()] * 2))
    LeanUCB()
    """
    setting = problem.setting if isinstance(problem, Bandit) else problem
    if all(family.members for family in setting.families):
        return LikelihoodUCB()
    return LeanUCB()
