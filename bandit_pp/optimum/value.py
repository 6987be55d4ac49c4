"""The most that any policy can expect."""

from dataclasses import dataclass

from bandit_pp import validation
from bandit_pp.display import figure
from bandit_pp.execution.run import worker_count
from bandit_pp.optimum.table import solve
from bandit_pp.problem import Bandit, Setting
from bandit_pp.problem.bandit import setting_in


@dataclass(frozen=True, repr=False)
class Optimum:
    """The Bayes-optimal value of a setting."""

    value: float
    """The total reward that the best policy expects, over the priors."""
    horizon: int
    """The number of rounds."""
    states: int
    """The number of states: counts of successes and failures that can precede a pull."""

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"The best policy expects a total of {figure(self.value)} in {self.horizon:,} rounds"


def bayes_optimal(
    setting: Setting | Bandit,
    horizon: int,
    *,
    workers: int | None = None,
    progress: bool | None = None,
) -> Optimum:
    """Find the most that any policy can expect of Bernoulli arms with Beta priors, exactly.

    There may be a strict budget, with any resources. An arm's chance may also be known. A truth
    plays no part. The result has the ``value``. To play the best policy, use
    ``policies.BayesOptimal``.

    The work grows as ``horizon`` to the power of twice the arms. What needs over 8 GB is refused:
    two arms reach 1,815 rounds, three 161, and four 61.

    >>> bp.bayes_optimal(bp.Setting([bp.families.Bernoulli()] * 2), horizon=60)
    The best policy expects a total of 38.5623 in 60 rounds
    """
    setting, horizon = setting_in(setting), validation.count("horizon", horizon)
    table = solve(setting, horizon, False, worker_count(workers), progress)
    return Optimum(
        horizon - table.successes if setting.minimize else table.successes, horizon, table.states
    )
