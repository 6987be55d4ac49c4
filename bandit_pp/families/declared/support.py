"""Which rewards some member of a declared family can give."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.laws import log_densities_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import Parameters
from bandit_pp.learners.general.belief import best_fit


def _rules_out(family: Any, member: Parameters, points: Floats) -> NDArray[np.bool_]:
    out = np.empty(len(points))
    log_densities_into(family.densities([member]), 0, np.ascontiguousarray(points), out)
    return ~(out > -np.inf)


def scattered_members(family: Any) -> Iterator[Parameters]:
    """Members in the middle of the prior, and then ever farther from it."""
    centre = family.coordinates.typical(family.known)
    yield family.coordinates.member(family.known, centre)
    for distance in (1.0, 4.0, 16.0, 64.0, 1e3, 1e9):
        for axis in (*np.eye(len(centre)), *-np.eye(len(centre))):
            yield family.coordinates.member(family.known, centre + distance * axis)


def ruled_out_by_all(family: Any, observations: Floats) -> NDArray[np.bool_]:
    """Which observations none of the scattered members can give."""
    suspect = np.ones(len(observations), bool)
    for member in scattered_members(family):
        suspect[suspect] = _rules_out(family, member, observations[suspect])
        if not suspect.any():
            break
    return suspect


def outside_support(family: Any, observations: Floats) -> NDArray[np.bool_]:
    """Flag the observations that no member can give; only the first, if the support can move."""
    suspect = ruled_out_by_all(family, observations)
    if not (suspect.any() and family.unknown and family.likelihood_code.has_moving_support):
        return suspect
    belief = family.learner(())
    while suspect.any():  # Fit a member to each that is left.
        first = suspect.argmax()
        if (point := best_fit(belief, observations[[first]], np.ones(1))) is None:
            return np.arange(len(suspect)) == first
        member = family.coordinates.member(family.known, point)
        suspect[suspect] = _rules_out(family, member, observations[suspect])
        suspect[first] = False
    return suspect
