r"""About how many more pulls would settle the best mix.

Suppose that at the closest rival the log-likelihood drops by :math:`Z_j` on the :math:`N_j` pulls
of arm j, and by Z in all. Then after :math:`N'_j` pulls the drop is
:math:`Z^2 / \sum_j Z_j N_j / N'_j`. That is exact for normal arms whose estimates do not change.
cvxpy finds the fewest affordable pulls that supply the evidence missing from every comparison.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from bandit_pp.compiled.structs import Floats
from bandit_pp.problem import Setting


@dataclass(frozen=True)
class Outlook:
    """The state of the closest comparisons, from which to forecast the pulls still needed."""

    setting: Setting
    pulls: Floats
    parts: Floats  # By comparison and arm: the drop in log-likelihood at the rival.
    lacking: Floats  # By comparison: the evidence still needed.
    free: Floats  # By arm: its free parameters, each of which costs log(n) / 2 of evidence.

    def more_pulls(self) -> float:
        """The fewest further pulls."""
        import cvxpy as cp

        parts, lacking = self.parts[self.lacking > 0], self.lacking[self.lacking > 0]
        if not (len(parts) and lacking.max() < math.inf):
            return math.nan
        if (lost := parts.sum(axis=1)).min() < 1e-9:
            return math.inf
        joint = bool(self.setting.model.joint)
        free = self.free[0] if joint else (parts > 0) @ self.free
        growth = 1 + lacking / lost
        for _ in range(3):
            growth = 1 + (lacking + free * np.log(growth) / 2) / lost
        demands = parts / lost[:, None] * self.pulls * growth[:, None]
        used, usable = demands.any(axis=0), self.setting.reach > 0
        unit, more = demands.sum(axis=1).max(), cp.Variable(len(self.pulls), nonneg=True)
        after = self.pulls[used] / unit + more[used]
        limits = [demands[:, used] / unit @ cp.inv_pos(after) <= 1]
        limits += [self.setting.units.scaled.T @ more <= 0] if self.setting.budget else []
        limits += [more[~usable] == 0] if not usable.all() else []
        with warnings.catch_warnings(action="ignore"):
            fewest = cp.Problem(cp.Minimize(cp.sum(more)), limits).solve(solver=cp.CLARABEL)
        return float(np.ceil(max(fewest * unit, 1.0)))
