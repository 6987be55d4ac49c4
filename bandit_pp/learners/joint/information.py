"""A quick, rough KL divergence between two members of a family."""

import numpy as np

from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.laws import Laws

_DRAWS, _LONGEST_SUM = 96, 200
_DECISIVE = 20.0  # No observation counts for more than this.


@inline
def _term(log_ratio: float) -> float:
    """r - 1 - log r for a likelihood ratio r: never negative, with the divergence as its mean."""
    term = np.expm1(log_ratio) - log_ratio
    return term if term < _DECISIVE else _DECISIVE


@internal
def information(laws: Laws, own: int, other: int, discrete: bool) -> float:
    """The KL divergence: by a short sum if that covers all the mass, or else by Monte Carlo."""
    total = mass = 0.0
    centre = laws.sample(own)
    for k in range(_LONGEST_SUM if discrete else 0):
        x = centre + ((k + 1) >> 1) * (1 if k & 1 else -1)
        height = laws.log_density(own, x)
        if height > -30.0:
            total += np.exp(height) * _term(laws.log_density(other, x) - height)
            mass += np.exp(height)
            if mass > 1.0 - 1e-7:
                return total
    total = 0.0
    for _ in range(_DRAWS):
        x = laws.sample(own)
        total += _term(laws.log_density(other, x) - laws.log_density(own, x))
    return total / _DRAWS
