"""Members all over a declared family, which show what rewards it can give."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bandit_pp.compiled.laws import weigh_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import Parameters


def log_densities(family: Any, parameters: Parameters, points: Floats) -> Floats:
    """One member's log-density at many points."""
    out = np.empty(len(points))
    weigh_into(family.densities([parameters]), 0, np.ascontiguousarray(points), out)
    return out


def probes(family: Any) -> Iterator[Parameters]:
    """Members in the middle of the prior, and then ever farther from it."""
    centre = family.coordinates.typical(family.known)
    yield family.coordinates.member(family.known, centre)
    for distance in (1.0, 4.0, 16.0, 64.0, 1e3, 1e9):
        for axis in (*np.eye(len(centre)), *-np.eye(len(centre))):
            yield family.coordinates.member(family.known, centre + distance * axis)
