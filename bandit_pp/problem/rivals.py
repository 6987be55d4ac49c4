"""Rivals: parameters at which the best mix would be wrong."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import Parameters


@dataclass(frozen=True)
class Challenges:
    """The ways in which the best mix could be wrong, at each point of a batch.

    A *challenge* is a linear combination of the means (times the sign) and a *rise*. A parameter
    meets the challenge if, compared with the point, it raises the combination by more than the
    rise, and leaves the law of every *pinned* arm unchanged.
    """

    points: NDArray[np.intp]  # By challenge.
    combinations: Floats  # By challenge and arm.
    rises: Floats
    slack: Floats  # The error within which each rise is known.
    pinned: NDArray[np.bool_]  # By point and arm.
    limits: Floats  # By point and arm: a change in its mean that alone meets some challenge.


class RivalSearch(ABC):
    """Finds, for some challenges, the rival whose weighted sum of divergences is least."""

    challenges: Challenges

    @abstractmethod
    def closest(
        self, which: NDArray[np.intp], weights: Floats, thorough: bool
    ) -> tuple[Floats, Sequence[Any]]:
        """Each rival's divergence by arm (NaN if there is no rival), and each rival's mark.

        A *mark* identifies a rival to :meth:`members`. ``weights`` has a row for each challenge. A
        search that is not ``thorough`` may start from its last answer alone.
        """

    @abstractmethod
    def members(self, challenge: int, mark: Any) -> dict[int, Parameters]:
        """A rival's parameters, for each arm whose parameters it changes."""
