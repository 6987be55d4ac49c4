r"""The least number of pulls that identifies the best mix.

T* is the least :math:`\sum_j N_j`, over affordable pulls, with :math:`\sum_j N_j KL_j \ge 1` for
every parameter at which another mix is as good (Garivier and Kaufmann 2016; Carlsson et al. 2024).
It is the information program, with a challenge for each other vertex and no arm pinned.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp import validation
from bandit_pp.budgets.vertices import equal_shares
from bandit_pp.compiled.structs import Floats
from bandit_pp.display import Printable, figure
from bandit_pp.errors import Unsupported
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.problem.rivals import Challenges
from bandit_pp.theory import information
from bandit_pp.theory.allocation import along_arms
from bandit_pp.theory.constant import TOLERANCE

MOST_ENTRIES = 2 * 10**7  # Challenges times arms.


@dataclass(frozen=True, repr=False, eq=False)
class SampleComplexity(Printable):
    """How hard the best mix is to identify."""

    constant: float
    """T*, or a lower bound on it. It is infinite for a tie with no tolerance."""
    upper: float
    """An upper bound on T*."""
    shares: xr.DataArray
    """Each arm's share of the pulls that reach T*. They are NaN where T* is 0 or infinite."""
    tolerance: float

    @property
    def solved(self) -> bool:
        """Whether ``constant`` and ``upper`` agree to six digits."""
        return self.upper <= self.constant * (1 + TOLERANCE)

    def pulls(self, error: float = 0.05) -> float:
        """The fewest pulls that any rule with this error probability needs on average.

        With a tolerance it is only a guide, since another mix may be easier to accept.
        """
        error = validation.number("error", error, 0, 0.5, closed=False)
        return self.constant * (1 - 2 * error) * math.log((1 - error) / error)

    def headline(self) -> str:
        if self.constant == math.inf:
            return (
                "T* is infinite: no data can rule out every other mix. For a tie, give a tolerance."
            )
        unsolved = "" if self.solved else f", and at most {figure(self.upper)}"
        return f"Sample complexity T* = {figure(self.constant)}{unsolved}"

    def to_frame(self) -> pd.DataFrame:
        return self.shares.to_series().to_frame("share")


def _challenges(bandit: Bandit, tolerance: float) -> Challenges | None:
    """A challenge for each vertex that must be ruled out; None if one ties with the best."""
    (bases, columns, played), arms = bandit.setting.vertices, len(bandit.names)
    best = int((played * bandit.gains[bases % arms]).sum(axis=1).argmax())
    added = (~np.isin(columns, [-1, *columns[best]])).sum(axis=1) + (columns[best] >= 0).sum()
    kept = np.flatnonzero((added <= bases.shape[1] + 1) | (tolerance > 0))
    if len(kept) * arms > MOST_ENTRIES:
        raise Unsupported(
            f"{len(kept):,} mixes of {arms:,} arms must be compared, and the limit on their "
            f"product is {MOST_ENTRIES:,}. Use fewer arms{', or no tolerance' * (tolerance > 0)}."
        )
    mixes = np.zeros((len(kept), arms))
    np.add.at(mixes, (np.arange(len(kept))[:, None], bases[kept] % arms), played[kept])
    combinations = mixes[kept != best] - mixes[kept == best]
    combinations[abs(combinations) < 1e-13] = 0.0
    gains = bandit.gains - bandit.gains[mixes[kept == best].argmax()]
    rises = tolerance - combinations @ gains
    errors = abs(combinations) @ (bandit.mean_errors + 1e-15 * abs(gains))
    if (rises <= errors).any():
        return None
    with np.errstate(divide="ignore"):  # A shift that meets some challenge alone is enough.
        reaches = [
            (rises[:, None] / abs((side * combinations).clip(min=0))).min(axis=0, initial=np.inf)
            for side in (1, -1)
        ]
    limits = np.nan_to_num(reaches, posinf=0.0).max(axis=0)
    points, pinned = np.zeros(len(rises), np.intp), np.zeros((1, arms), bool)
    slack = -np.maximum(4 * errors, 1e-10 * rises)  # A candidate that ties is a rival.
    return Challenges(points, combinations, rises, slack, pinned, limits[None])


def _program(bandit: Bandit) -> information.Programs:
    """The program for T*. Its columns are the arms' pulls, then each resource's slack."""
    setting = bandit.setting
    net, slacks = setting.units.scaled, len(setting.resources)
    start: Floats = equal_shares(net, setting.usable)
    return information.Programs(
        costs=np.append(np.ones(len(net)), np.zeros(slacks))[None],
        balance=np.hstack([net.T, np.eye(slacks)])[None],
        units=np.append(np.where(setting.reach > 0, 1.0, np.nan), np.ones(slacks))[None],
        start=start[None],
        start_cost=np.ones(1),
    )


def sample_complexity(bandit: Bandit, *, tolerance: float = 0) -> SampleComplexity:
    """Find T*, and the shares of the pulls that identify the best mix soonest within the budget.

    With a ``tolerance``, it is enough to show that no mix is better by more than that.

    >>> noisy = bp.families.Normal(sigma=1)
    >>> found = bp.sample_complexity(bp.Bandit([noisy.at(mu=1), noisy.at(mu=0)]))
    >>> round(found.constant, 4), found.shares.values.round(3)
    (8.0, array([0.5, 0.5]))
    """
    tolerance = validation.number("tolerance", tolerance, 0)
    challenges = _challenges(require_bandit(bandit), tolerance)
    lower = upper = math.inf if challenges is None else 0.0
    shares = np.full(len(bandit.names), np.nan)
    if challenges is not None and len(challenges.rises):
        model = bandit.setting.model
        search = model.rivals(bandit.truth, challenges)
        found = information.solve(
            _program(bandit), search, TOLERANCE / (1 if model.searches else 100)
        )
        lower, upper = float(found.lower[0]), float(found.upper[0])
        if 0 < lower < math.inf:
            shares = found.pulls[0] / found.pulls[0].sum()
    return SampleComplexity(lower, upper, along_arms(bandit, "shares", shares), tolerance)
