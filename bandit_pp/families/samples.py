"""The observations of one arm."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bandit_pp.compiled.structs import Floats

if TYPE_CHECKING:
    from bandit_pp.families.base import Family


@dataclass(frozen=True)
class Sample:
    """One arm's observations in their own order, each with the number of pulls that gave it."""

    name: str
    values: Floats
    counts: Floats | None
    # Whether it includes pulls borrowed from other arms, which replace a flat prior's counts.
    borrows: bool = False

    @property
    def size(self) -> float:
        """The number of pulls."""
        return len(self.values) if self.counts is None else float(self.counts.sum())

    def total(self, values: Floats) -> float:
        """Sum one number for each observation over all pulls."""
        return float(values.sum() if self.counts is None else self.counts @ values)

    def weighted(self, family: "Family") -> tuple[Floats, Floats]:
        """The observations and their numbers of pulls, merged where their order does not matter."""
        if family.dependent:
            return self.values, np.ones(len(self.values))
        import pandas as pd

        places, values = pd.factorize(self.values)
        return values, np.bincount(places, self.counts).astype(float)


def columns_of(samples: Iterable[Sample], positions: Mapping[str, int]) -> list[Any]:
    """Some samples end to end: each observation's arm, its value, and its number of pulls."""
    parts = [
        (
            np.full(len(each.values), positions[each.name]),
            each.values.astype(float),
            np.ones(len(each.values), int) if each.counts is None else each.counts.astype(int),
        )
        for each in samples
    ]
    return list(map(np.concatenate, zip(*parts, strict=True)))
