"""Budgeted and dependent multi-armed bandits, from PyMC models to bounds and simulations.

Names load on first use, so importing the package costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bandit_pp import checks, errors, families, plots, policies  # noqa: F401
    from bandit_pp.agent import Agent  # noqa: F401
    from bandit_pp.families.declaration import family  # noqa: F401
    from bandit_pp.inference.estimator import estimate  # noqa: F401
    from bandit_pp.inference.fitting import fit  # noqa: F401
    from bandit_pp.logs.reading import read_log  # noqa: F401
    from bandit_pp.optimum.value import bayes_optimal  # noqa: F401
    from bandit_pp.problem import Bandit, Budget, Setting  # noqa: F401
    from bandit_pp.simulation.lock_on import lock_on_times  # noqa: F401
    from bandit_pp.simulation.stopping import stopping_times  # noqa: F401
    from bandit_pp.simulation.study import simulate  # noqa: F401
    from bandit_pp.summaries import compare, summarize  # noqa: F401
    from bandit_pp.theory.allocation import allocate  # noqa: F401
    from bandit_pp.theory.bound import lower_bound  # noqa: F401
    from bandit_pp.theory.complexity import sample_complexity  # noqa: F401
    from bandit_pp.theory.divergence import chernoff_rate, kl, kl_inf  # noqa: F401
    from bandit_pp.theory.sweeps import sweep  # noqa: F401
    from bandit_pp.theory.tails import error_probability, lock_on_tail_bound  # noqa: F401

_MODULES = ("checks", "errors", "families", "plots", "policies")
_NAMES = {
    "agent": ("Agent",),
    "families.declaration": ("family",),
    "inference.estimator": ("estimate",),
    "inference.fitting": ("fit",),
    "logs.reading": ("read_log",),
    "optimum.value": ("bayes_optimal",),
    "problem": ("Bandit", "Budget", "Setting"),
    "simulation.lock_on": ("lock_on_times",),
    "simulation.stopping": ("stopping_times",),
    "simulation.study": ("simulate",),
    "summaries": ("compare", "summarize"),
    "theory.allocation": ("allocate",),
    "theory.bound": ("lower_bound",),
    "theory.complexity": ("sample_complexity",),
    "theory.divergence": ("chernoff_rate", "kl", "kl_inf"),
    "theory.sweeps": ("sweep",),
    "theory.tails": ("error_probability", "lock_on_tail_bound"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted([*_MODULES, *_HOMES])


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
