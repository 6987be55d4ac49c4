"""Which policy to use when the user names none."""

from typing import Any

from bandit_pp.policies.base import Policy
from bandit_pp.policies.lean_ucb import LeanUCB
from bandit_pp.policies.thompson import Thompson
from bandit_pp.policies.tracking import Tracking
from bandit_pp.problem import Bandit, Setting
from bandit_pp.problem.bandit import setting_in

# Above these sizes, Tracking takes more than about 50 microseconds a pull.
_ARMS_BY_UNKNOWNS, _ARMS_SQUARED_BY_CANDIDATES = 100, 10**6


def _is_worth_tracking(joint: Any) -> bool:
    arms = len(joint.arms)
    if joint.members or not joint.unknown:
        return arms**2 * len(joint.members) <= _ARMS_SQUARED_BY_CANDIDATES
    unknowns = joint.coordinates.size
    return unknowns < arms and arms * unknowns <= _ARMS_BY_UNKNOWNS


def recommended(problem: Bandit | Setting, horizon: int | None = None) -> Policy:
    """Return the policy that :func:`simulate`, the report and an agent use by default.

    For independent arms that is :class:`LeanUCB`, which does better if it knows the ``horizon``,
    which is by default the rounds of a total. The exception is a declared mixture that can reach
    any mean by moving a tiny mass far out. Its upper bounds are infinite, so it gets
    :class:`Thompson`.

    A small joint model with fewer unknowns than arms gets :class:`Tracking`. A larger one, and a
    hierarchy, get :class:`Thompson`.

    >>> bp.policies.recommended(bp.Setting([bp.families.Bernoulli()] * 2), horizon=1000)
    LeanUCB(horizon=1000)
    """
    setting = setting_in(problem)
    lean = LeanUCB(horizon=setting.rounds if horizon is None else horizon)
    if joint := setting.model.joint:
        return Tracking() if _is_worth_tracking(joint) else Thompson()
    return Thompson() if any(each.hides_mass for each in set(setting.families)) else lean
