"""The means and divergences of a finite family's candidates."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats, Ints
from bandit_pp.families.members import Parameters
from bandit_pp.families.results import computed

if TYPE_CHECKING:
    from bandit_pp.families.parametric import Parametric


class CandidateTable:
    """A list of candidates, evaluated one at a time by the family's own methods.

    ``among`` always holds positions in ``members``.
    """

    def __init__(self, family: "Parametric", members: Sequence[Parameters]) -> None:
        self.family, self.members = family, members

    @functools.cached_property
    def by_arm(self) -> Sequence["CandidateTable"]:
        """The same candidates, as each arm of a joint model sees them."""
        return [CandidateTable(each, self.members) for each in self.family.by_arm]  # type: ignore[arg-type]

    def check(self) -> None:
        """Raise if a candidate is no member of the family."""
        for each in self.members:
            self.family.check_member(each)

    @functools.cached_property
    def means(self) -> tuple[Floats, Floats]:
        """Each candidate's mean, and how far rounding may have moved it."""
        pairs = [(self.family.mean(each), self.family.mean_error(each)) for each in self.members]
        return tuple(np.array(pairs).T.copy())  # type: ignore[return-value]

    def mean(self, position: int) -> float:
        """One candidate's mean, by the most accurate method at hand."""
        return self.family.mean(self.members[position])

    def densities(self) -> Laws:
        """The candidates in compiled form, ready to give log-densities."""
        return self.family.densities(self.members)

    def distance(self, truth: Parameters, position: int, halfway: bool = False) -> float:
        """The KL divergence to a candidate; with ``halfway``, the Bhattacharyya distance."""
        if halfway:
            return -self.family.log_affinity(truth, self.members[position], 0.5)
        return computed(self.family.kl(truth, self.members[position]))

    def distances(self, truth: Parameters, among: Ints, halfway: bool = False) -> Floats:
        """The distance to each of some candidates."""
        return np.array([self.distance(truth, i, halfway) for i in among], float)

    def rough_distances(self, truth: Parameters, among: Ints, halfway: bool = False) -> Floats:
        """Like :meth:`distances`, for uses where an error of a few percent does not matter."""
        return self.distances(truth, among, halfway)

    def nearest(
        self, truth: Parameters, among: Ints, halfway: bool = False, factor: float = 1.0
    ) -> list[tuple[float, int]]:
        """Distances and positions, nearest first.

        The list has at least every candidate within ``factor`` times the least finite distance.
        """
        return sorted((self.distance(truth, i, halfway), i) for i in among.tolist())
