"""Agrawal's (1995) index of the sample mean."""

from dataclasses import dataclass

from bandit_pp.errors import Unsupported
from bandit_pp.families import Normal
from bandit_pp.families.base import Family
from bandit_pp.families.builtin.closed_form import OneParameter
from bandit_pp.learners.belief import Belief
from bandit_pp.policies.indices import Score
from bandit_pp.policies.kl_ucb import upper_bound
from bandit_pp.policies.upper_bound import UpperBoundPolicy
from bandit_pp.problem import Setting


@dataclass(frozen=True)
class Agrawal(UpperBoundPolicy):
    r"""Pull the highest upper confidence index that depends on the sample mean alone.

    The index is the largest mean whose large-deviation rate from the sample mean is at most
    :math:`(\log t + 3 \log\log t) / n`. The second term makes it fall below the true mean with
    probability :math:`o(1/t)`, as condition A2 asks. It makes the same choices as ``KLUCB(c=3)``,
    which is asymptotically optimal without a budget (Garivier and Cappé 2011). For another index,
    use :class:`Index`.

    >>> bp.policies.Agrawal().name
    'Agrawal'
    """

    handles_dependence = False

    def belief(self, family: Family) -> Belief:
        known_spread = isinstance(family, Normal) and "sigma" in family.known
        if not (isinstance(family, OneParameter) or known_spread or family.dependent):
            raise Unsupported(f"the sample mean is not sufficient for {family}. Use KLUCB")
        return super().belief(family)

    def constants(self, setting: Setting) -> list[float]:
        return [3.0]

    def compiled_score(self) -> Score:
        return upper_bound
