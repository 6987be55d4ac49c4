"""Figures. Each function draws on ``ax``, or on a new figure, and returns the axes."""

from bandit_pp.plots.bounds import hull, sweep_lines, sweep_map
from bandit_pp.plots.lock_on import estimate_paths, lock_on_histogram, lock_on_survival
from bandit_pp.plots.posterior import posterior_means, predictive_check
from bandit_pp.plots.rivals import rivals
from bandit_pp.plots.studies import local_times, regret, regret_tails

__all__ = [
    "estimate_paths",
    "hull",
    "local_times",
    "lock_on_histogram",
    "lock_on_survival",
    "posterior_means",
    "predictive_check",
    "regret",
    "regret_tails",
    "rivals",
    "sweep_lines",
    "sweep_map",
]
