"""The maximum-likelihood estimate in a finite set, along a series."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.execution.plan import provenance
from bandit_pp.execution.run import require_memory
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.finite import candidates_of
from bandit_pp.families.members import spell
from bandit_pp.learners.candidates import trace


def estimate(family: Family | Arm, series: ArrayLike) -> xr.Dataset:
    """Follow the likeliest candidate along a series of observations.

    The likelihood is exact, with the stationary law of the first observation. Given an arm in
    place of a family, ratios are to its truth; otherwise they are to the final estimate.

    Returns
    -------
    xarray.Dataset
        By ``n``: ``estimate``, the candidate's index (of tied ones, that with the highest mean);
        ``tied``; ``log_likelihood_ratio`` for each ``candidate``, which is minus infinity once the
        series rules it out; and ``max_likelihood_ratio`` with its logarithm. With a truth,
        ``wrong`` says that it is not the only maximiser.

    Examples
    --------
    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
    >>> path = bp.estimate(pair, [0, 1, 1])
    >>> path["estimate"].values, path["tied"].values
    (array([0, 1, 1]), array([False,  True, False]))
    """
    finite, observations = candidates_of(family, "estimate"), validation.array("series", series)
    size = len(observations), len(finite.members)
    if not len(observations):
        raise InputError("series is empty. Give at least one observation.")
    require_memory(16 * size[0] * size[1], "Use a shorter series or fewer candidates.")
    relative, best, ties = np.empty(size), np.empty(size[0], np.int64), np.empty(size[0], np.int64)
    strange = np.flatnonzero(finite.impossible(observations))
    stuck = (
        strange[0] if len(strange) else trace(finite.belief(()), observations, relative, best, ties)
    )
    if stuck >= 0:
        raise InputError(
            f"series[{stuck}] is {observations[stuck]:g}, which no remaining candidate can give. "
            f"Each observation must be {finite.support}; correct it, or add a candidate."
        )
    truth = finite.position(family.values) if isinstance(family, Arm) else None
    behind = relative[:, best[-1] if truth is None else truth]
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = np.where(relative == -np.inf, -np.inf, relative - behind[:, None])
        variables = {
            "estimate": ("n", best),
            "tied": ("n", ties > 1),
            "log_likelihood_ratio": (("n", "candidate"), ratios),
            "log_max_likelihood_ratio": ("n", 0.0 - behind),
            "max_likelihood_ratio": ("n", np.exp(-behind)),
        }
    attrs = provenance("estimate", family=finite.describe())
    if truth is not None:
        variables["wrong"], attrs["truth"] = ("n", (best != truth) | (ties > 1)), truth
    labels = "candidate", list(map(spell, finite.candidates))
    return xr.Dataset(
        variables,
        {"n": np.arange(1, size[0] + 1), "candidate": range(size[1]), "label": labels},
        attrs,
    )
