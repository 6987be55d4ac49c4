"""Divergences between arms, and their infima over a family."""

import math
from typing import Any

import numpy as np

from bandit_pp import validation
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.bounded import Bounded
from bandit_pp.families.finite import Finite, candidates_of
from bandit_pp.families.members import EPSILON
from bandit_pp.families.parametric import Parametric
from bandit_pp.families.results import UNREACHABLE, Estimate, Infimum, computed
from bandit_pp.problem.setting import Setting


def require_arm(name: str, value: Any) -> Arm:
    """Return ``value`` if it is a family at a truth."""
    if not isinstance(value, Arm):
        raise InputError(f"{name} is {value!r}. Give an arm, such as Bernoulli().at(p=0.3).")
    return value


def _share_formulas(one: Parametric, other: Parametric) -> bool:
    same_model = one.describe().get("model") == other.describe().get("model")
    return type(one) is type(other) and same_model and str(one.constants) == str(other.constants)


def _estimate(value: float) -> Estimate:
    return Estimate(computed(value), getattr(value, "standard_error", 0.0))


def kl(truth: Arm, rival: Arm) -> Estimate:
    """Return the Kullback-Leibler divergence from one arm to another, per observation.

    For dependent arms this is the divergence rate. The arms may be of different families if
    both are independent, or both are Gaussian.

    >>> coin = bp.families.Bernoulli()
    >>> round(bp.kl(coin.at(p=0.3), coin.at(p=0.45)), 6), bp.kl(coin.at(p=0.5), coin.at(p=1))
    (0.047174, inf)
    """
    arms = require_arm("truth", truth), require_arm("rival", rival)
    truth, rival = map(Bounded.plain, arms)
    if all(isinstance(arm.family, Bounded) for arm in arms) and isinstance(rival.family, Bounded):
        return Estimate(arms[0].family.kl(arms[0].values, rival.values))
    own: Any = truth.family.unrestricted
    other: Any = rival.family.unrestricted
    if _share_formulas(own, other):
        return _estimate(own.kl(truth.values, rival.values))
    if hasattr(own, "process") and hasattr(other, "process"):
        return Estimate(own.process(truth.values).kl(other.process(rival.values)))
    if own.dependent or other.dependent:
        raise Unsupported(
            f"There is no divergence rate from {own} to {other}. Write both in one family; an "
            "independent law is a Markov chain whose rows are equal."
        )
    return _estimate(
        own.from_model().measure(truth.values).kl(other.from_model().measure(rival.values))
    )


def chernoff_power(
    family: Family, truth: Any, rival: Any, n: int | None = None
) -> tuple[float, Any]:
    """The power s in [0, 1] at which log E L^s, or its rate, is least, and that least value."""
    from scipy.optimize import minimize_scalar

    def moment(power: float) -> float:
        if n is None:
            return family.log_affinity(truth, rival, power)
        return family.log_moment(truth, rival, power, n)

    if (middle := moment(0.5)) == -math.inf:
        return 0.5, middle
    simulated = isinstance(family.log_affinity(truth, rival, 0.5), Estimate)
    options = {"xatol": 0.03 if simulated else 1e-9}
    found = minimize_scalar(moment, bounds=(0, 1), method="bounded", options=options).x
    powers = (float(found), 1e-13, 1 - 1e-13)[: 1 if simulated and 0.1 < found < 0.9 else 3]
    return min(((power, moment(power)) for power in powers), key=lambda pair: pair[1])


def _nearest_rivals(family: Finite, truth: Any) -> list[Any]:
    """The rivals that may have the least Chernoff rate, which is 1 to 2 times that at s = 1/2."""
    among = family.rival_positions(truth)
    if not len(among):
        return []
    if isinstance(family.table.distance(truth, among[0]), Estimate):  # Each would be simulated.
        return [family.members[i] for _, i in family.table.nearest(truth, among)[:4]]
    nearest = family.table.nearest(truth, among, halfway=True, factor=2.0)
    limit = max(-chernoff_power(family, truth, family.members[nearest[0][1]])[1], nearest[0][0])
    return [family.members[i] for rate, i in nearest if rate <= limit]


def chernoff_rate(truth: Arm, rival: Arm | None = None) -> Estimate:
    r"""Return the rate at which the chance of preferring a rival to the truth decays.

    That is :math:`-\lim \min_s \log E L_n^s / n`. With no rival given, it is the least rate among
    the truth's candidates, which is the decay rate of the lock-on time's tail.

    >>> noisy = bp.families.Normal(sigma=1)
    >>> round(bp.chernoff_rate(noisy.at(mu=0), noisy.at(mu=1)), 9)
    0.125
    """
    family = require_arm("truth", truth).family
    if rival is not None:
        if not _share_formulas(
            family.unrestricted, require_arm("rival", rival).family.unrestricted
        ):
            raise Unsupported(f"{truth} and {rival} are of different families. Write both in one.")
        rivals = [rival.values]
    elif family.members:
        rivals = _nearest_rivals(candidates_of(truth, "chernoff_rate"), truth.values)
    else:
        raise InputError(f"{truth} has no candidates. Give a rival, or use .restricted_to(...).")
    least = max((chernoff_power(family, truth.values, r)[1] for r in rivals), default=-math.inf)
    return Estimate(max(-least, 0.0), getattr(least, "standard_error", 0.0))


def kl_inf(
    arm: Arm, mean_above: float | None = None, *, mean_below: float | None = None
) -> Infimum:
    """Return K: the least divergence from an arm to a member of its family with a higher mean.

    Only the unknown parameters move. K is infinite if no member gets above ``mean_above``. Where
    lower is better, give ``mean_below`` in its place.

    >>> bp.kl_inf(bp.families.Normal(sigma=1).at(mu=0), mean_above=1)
    K = 0.5 at Normal(sigma=1).at(mu=1) (closed form)
    """
    require_arm("arm", arm)
    if (mean_above is None) == (mean_below is None):
        raise InputError("kl_inf needs one threshold. Give mean_above or mean_below.")
    name, given, sign = (
        ("mean_above", mean_above, 1.0) if mean_below is None else ("mean_below", mean_below, -1.0)
    )
    if arm.family.joint or arm.family.arms:
        raise InputError(
            f"arm is {arm}, from a joint model, where K depends on which arms are known. Read "
            "bp.lower_bound(bandit).kl_inf."
        )
    if given == sign * math.inf:
        return UNREACHABLE
    model = Setting([arm.family], minimize=sign < 0).model
    threshold = validation.number(name, given)
    gap = sign * (threshold - arm.mean)
    slack = arm.family.mean_error(arm.values) + EPSILON * abs(threshold)
    if gap < -slack:
        return Infimum(0.0, arm, "the truth itself")
    gaps = np.array([gap if gap > slack else 0.0])
    return model.closest([arm.values], gaps, np.array([slack]))[0]
