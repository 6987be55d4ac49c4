r"""A prior over the size of an effect, from which test martingales are mixed.

To test that an arm's mean is m, take the likelihood ratio of a law that is worse by an effect
:math:`\lambda`, and average it over this prior. For a normal law the effect is in standard
deviations, and for a chance in log odds. The prior is Cauchy on :math:`\log \lambda`, so an effect
of any size costs only a few nats, where a prior on the mean itself costs half of log n.

The prior mass above the largest effect goes to an effect of 0, whose likelihood ratio is always 1.
So the log of the mixture is never below ``FLOOR``. Terms far from the best-fitting effect may be
left out, which only lowers the mixture.
"""

import numpy as np

from bandit_pp.compiled.compiler import inline

# The prior is centred on effects that take a few hundred pulls to detect.
_CENTRE, _SCALE, _LARGEST, _STEP = np.log(0.15), 1.5, np.log(8.0), np.log(2.0) / 2
_LOGS = _LARGEST - _STEP * np.arange(64)
_BELOW = 0.5 + np.arctan((np.append(_LOGS + _STEP / 2, -np.inf) - _CENTRE) / _SCALE) / np.pi

EFFECTS = np.exp(_LOGS)
LOG_WEIGHTS = np.log(-np.diff(_BELOW))
FLOOR = float(np.log(1 - _BELOW[0]))


@inline
def around(effect: float, count: int) -> tuple[int, int]:
    """The range of ``count`` indices into ``EFFECTS`` that is nearest to an effect."""
    middle = min(max((_LARGEST - np.log(effect)) / _STEP, 0.0), float(len(EFFECTS)))
    first = min(max(int(middle + 0.5) - count // 2, 0), len(EFFECTS) - count)
    return first, first + count


@inline
def add_term(top: float, total: float, index: int, log_ratio: float) -> tuple[float, float]:
    """Add one effect's term to a mixture, which is kept as ``exp(top) * total``."""
    term = LOG_WEIGHTS[index] + log_ratio
    if term > top:
        return term, total * np.exp(top - term) + 1.0 if term < np.inf else 1.0
    return top, total + np.exp(term - top) if term > -np.inf else total
