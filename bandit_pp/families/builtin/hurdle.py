"""Amounts that are often 0, such as the revenue from one visitor."""

from bandit_pp.families.builtin.base import BuiltIn, GivenPriors
from bandit_pp.families.builtin.priors import CHANCE, LOCATION, LOG_SPREAD, Priors


class HurdleLogNormal(BuiltIn):
    """With chance ``psi`` a log-normal amount, and otherwise 0.

    The prior on ``psi`` is uniform. Those on ``mu`` and ``sigma`` are as in :class:`LogNormal`.

    >>> round(bp.families.HurdleLogNormal().at(psi=0.05, mu=3, sigma=1).mean, 4)
    1.6558
    """

    domains = {"psi": CHANCE, "mu": LOCATION, "sigma": LOG_SPREAD}

    def __init__(
        self,
        psi: float | None = None,
        mu: float | None = None,
        sigma: float | None = None,
        *,
        prior: GivenPriors = None,
    ) -> None:
        super().__init__(prior, psi=psi, mu=mu, sigma=sigma)

    @staticmethod
    def declare(prior: Priors) -> None:
        import pymc as pm

        psi, mu, sigma = prior("psi"), prior("mu"), prior("sigma")
        pm.HurdleLogNormal("reward", psi=psi, mu=mu, sigma=sigma)
        pm.Deterministic("mean", psi * pm.math.exp(mu + sigma**2 / 2))
