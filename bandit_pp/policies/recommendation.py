"""Which policy to use when the user names none."""

from bandit_pp.errors import Unsupported
from bandit_pp.families import Normal
from bandit_pp.families.base import Family
from bandit_pp.families.finite import Finite
from bandit_pp.policies.base import Policy
from bandit_pp.policies.lean_ucb import LeanUCB
from bandit_pp.policies.likelihood_ucb import LikelihoodUCB
from bandit_pp.problem import Bandit, Setting


def _lacks_bounds(family: Family) -> bool:
    try:
        family.belief(LeanUCB.needs)
    except Unsupported:
        return not family.dependent
    return False


def recommended(problem: Bandit | Setting) -> Policy:
    """Return the policy that :func:`simulate` and the report use by default.

    That is :class:`LikelihoodUCB` if every arm has finite candidates, and otherwise
    :class:`LeanUCB`. A declared independent family with several free parameters has no compiled
    confidence bound, so its rewards are then treated as normal, with more caution, and the policy's
    name says so.

    >>> bp.policies.recommended(bp.Setting([bp.families.Bernoulli()] * 2))
    LeanUCB()
    """
    setting = problem.setting if isinstance(problem, Bandit) else problem
    if all(isinstance(family, Finite) for family in setting.families):
        return LikelihoodUCB()
    lacking = set(filter(_lacks_bounds, set(setting.families)))
    assumed = {
        k: Normal() for k, f in zip(setting.names, setting.families, strict=True) if f in lacking
    }
    return (
        LeanUCB(caution=1, assume=assumed, label="LeanUCB (normal approximation)")
        if assumed
        else LeanUCB()
    )
