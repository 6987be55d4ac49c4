"""The two-point Gauss rule: weighted points that match a sample's first three moments."""

import numpy as np

from bandit_pp.compiled.compiler import inline


@inline
def gauss_rule(mass: float, one: float, two: float, three: float) -> tuple[float, float, float]:
    """Return the lower point, the upper point and the upper point's weight.

    The arguments are the weighted sums of powers 0 to 3 of the distances from some origin, and the
    points are measured from that origin too. If all observations are equal, the upper point has no
    weight.
    """
    shift = one / mass
    variance = two / mass - shift * shift
    if not variance > 0.0:
        return shift, shift, 0.0
    lean = (three / mass - shift * (3.0 * variance + shift * shift)) / (2.0 * variance)
    half = np.sqrt(lean * lean + variance)
    return shift + lean - half, shift + lean + half, 0.5 * mass * (1.0 - lean / half)
