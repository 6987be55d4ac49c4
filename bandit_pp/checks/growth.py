r"""How a quantity grows over the last factor of ten in time.

Three checkpoints give each run two increments. If the mean is :math:`a + b n^\alpha`, their ratio
fixes :math:`\alpha` whatever the offset: :math:`\alpha` is 1 for linear growth, and 0 for
logarithmic. Each exponent implies that one combination of the increments has mean 0, and is ruled
out if a t-test rejects that (Fieller's method). Each run contributes one number to the test, so
dependence between its checkpoints does no harm.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtrc, stdtrit

from bandit_pp.compiled.structs import Floats

FALSE_ALARM = 1e-3
"""The chance that an interval misses on a given side, or that a test of counts rejects."""
FEWEST_RUNS, FEWEST_ROUNDS = 8, 100
TOO_LITTLE = (
    f"Judging growth takes {FEWEST_RUNS} runs, {FEWEST_ROUNDS} rounds and three checkpoints that "
    "span a factor of three."
)
ORDERS = BOUNDED, LOGARITHMIC, POLYNOMIAL, LINEAR = "bounded", "logarithmic", "polynomial", "linear"
UNCLEAR = "unclear"

_STEP = 0.02
_EXPONENTS = np.arange(-2 + _STEP / 2, 3, _STEP)


def interval(values: Floats) -> tuple[Any, Any, Any]:
    """Student's interval for the mean over runs, the first axis: low, estimate and high."""
    mean, runs = values.mean(axis=0), len(values)
    if runs < 2:
        return mean - np.inf, mean, mean + np.inf
    margin = stdtrit(runs - 1, 1 - FALSE_ALARM) * values.std(axis=0, ddof=1) / math.sqrt(runs)
    return mean - margin, mean, mean + margin


def chance_of_at_least(count: Any, trials: int, probability: Any) -> Any:
    """The upper tail of a binomial law."""
    return bdtrc(np.asarray(count) - 1, trials, probability)


def window_of(times: Floats, runs: int) -> list[int] | None:
    """The indices of the checkpoints nearest horizon / 10, horizon / sqrt(10) and the horizon.

    Returns None if there is too little data to judge growth.
    """
    if runs < FEWEST_RUNS or len(times) < 3 or times[-1] < FEWEST_ROUNDS:
        return None
    logs = np.log(times / times[-1])
    first = int(abs(logs[:-2] + math.log(10)).argmin())
    middle = first + 1 + int(abs(logs[first + 1 : -1] - logs[first] / 2).argmin())
    return [first, middle, len(times) - 1] if times[-1] >= 3 * times[first] else None


@dataclass(frozen=True)
class Growth:
    """Intervals for a quantity's final level, its slope against log n, and its exponent."""

    window: tuple[int, int]
    level: tuple[float, float, float]
    slope: tuple[float, float, float]
    exponent: tuple[float, float]
    flat: bool
    """Whether the quantity gains at most 2% over the window."""
    thinning: bool
    """Whether the quantity per round clearly falls, by half over a factor of ten in time."""

    @property
    def order(self) -> str:
        """The order of growth within the window, which may differ from the limiting one."""
        low, high = self.exponent
        if self.flat or high < -0.25:
            return BOUNDED
        if self.slope[0] <= 0:
            return UNCLEAR
        if low > 0.25:
            return LINEAR if low > 0.8 else POLYNOMIAL if high < 0.95 else UNCLEAR
        return LOGARITHMIC if high < 0.5 else UNCLEAR

    def outgrows(self, allowance: float) -> bool:
        """Whether the quantity clearly grows like a power of n, and is past ``allowance``."""
        return not self.flat and self.exponent[0] > 0.25 and self.level[0] > allowance

    @property
    def numbers(self) -> dict[str, Any]:
        names = ("level low", "level", "level high", "slope low", "slope", "slope high")
        values = (*self.level, *self.slope, *self.exponent)
        listed = zip((*names, "exponent low", "exponent high"), map(float, values), strict=True)
        return {"order": self.order, **dict(listed)}

    @property
    def rounds(self) -> str:
        return f"rounds {self.window[0]:,} to {self.window[1]:,}"

    @property
    def power(self) -> str:
        low, high = self.exponent
        if self.flat:
            return "is flat"
        if math.isinf(high - low):
            return "has no clear exponent"
        return f"grows with an exponent of {low:.2f} to {high:.2f}"


def growth_of(values: Floats, times: Floats, grain: float) -> Growth | None:
    """The growth of values by run and time. Gains below ``grain`` are rounding to whole pulls."""
    places = window_of(times, len(values))
    if places is None:
        return None
    n, (first, middle, last) = times[places], values[:, places].T.astype(float)
    early, late = np.diff((n / n[1])[:, None] ** _EXPONENTS, axis=0)
    low, _, high = interval((last - middle)[:, None] - (middle - first)[:, None] * (late / early))
    above, below = _EXPONENTS[low > 0], _EXPONENTS[high < 0]
    exponent = above.max(initial=-np.inf), below.min(initial=np.inf)
    span, level = math.log(n[2] / n[0]), interval(last)
    slope = interval((last - first) / span)
    flat = slope[2] * span <= 0.02 * abs(level[1]) + grain
    return Growth(
        window=(int(n[0]), int(n[2])),
        level=level,
        slope=slope,
        exponent=exponent if exponent[0] < exponent[1] else (-np.inf, np.inf),
        flat=bool(flat),
        thinning=bool(flat or interval(last - first * (n[2] / n[0]) ** 0.7)[2] < 0),
    )
