"""Count each resource in whole units, so that ten pulls at 0.1 cost exactly 1."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats


@functools.lru_cache(maxsize=2**16)
def intended(amount: float) -> Fraction:
    """The number that a float stands for: 3/10 for 0.1 + 0.2, and 1/3 for 1 / 3."""
    decimal = Fraction(f"{amount:.15g}")
    if float(f"{amount:.13g}") == amount:
        return decimal
    for near in (Fraction(amount).limit_denominator(10_000), decimal):
        if abs(float(near) - amount) <= 2 * math.ulp(amount):
            return near
    return Fraction(amount)


@dataclass(frozen=True)
class Units:
    """A budget in whole units."""

    net: NDArray[np.int64]  # (arm, resource): cost less the rate.
    reserve: tuple[int, ...]
    # By resource, the number of whole units in one of the user's units.
    scales: tuple[Fraction, ...]

    @functools.cached_property
    def per_one(self) -> Floats:
        """The scales as floats."""
        return np.array(self.scales, float)

    @functools.cached_property
    def size(self) -> Floats:
        """The largest net cost in each resource, which the allocation program divides by."""
        return np.maximum(abs(self.net).max(axis=0), 1).astype(float)

    @functools.cached_property
    def scaled(self) -> Floats:
        """Net costs between -1 and 1."""
        return self.net / self.size


def in_units(
    costs: Floats, rates: Sequence[Fraction], reserve: Sequence[float], most: int
) -> Units:
    """Find units in which no net cost is above ``most``.

    If exact units would exceed that, costs are rounded up, so nothing is ever overdrawn.
    """
    net, reserves, scales = np.zeros(costs.shape, np.int64), [], []
    for resource, column in enumerate(costs.T):
        rate, opening = rates[resource], intended(reserve[resource])
        exact = [intended(cost) - rate for cost in column.tolist()]
        largest = max(map(abs, exact)) or Fraction(1)
        scale: Fraction | int = 1
        for denominator in {opening.denominator, *(each.denominator for each in exact)}:
            scale = math.lcm(int(scale), denominator)
            if scale * largest > most:
                scale = Fraction(10) ** math.floor(math.log10(most / largest))
                break
        net[:, resource] = [math.ceil(each * scale) for each in exact]
        reserves.append(min(math.floor(opening * scale), 2**120))
        scales.append(Fraction(scale))
    return Units(net, tuple(reserves), tuple(scales))
