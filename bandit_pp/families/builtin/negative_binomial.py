"""Counts that vary more than Poisson ones."""

from bandit_pp.families.builtin.base import BuiltIn, GivenPriors
from bandit_pp.families.builtin.priors import SHAPE, Domain, Prior, Priors


class NegativeBinomial(BuiltIn):
    """Counts with mean ``mu`` and variance ``mu + mu**2 / alpha``.

    The prior on ``mu`` is LogNormal(0, 4), and that on ``alpha`` is LogNormal(0, 2).

    >>> bp.families.NegativeBinomial().at(mu=3, alpha=0.7).mean
    3.0
    """

    domains = {"mu": Domain(Prior("LogNormal", mu=0, sigma=4), 0), "alpha": SHAPE}

    def __init__(
        self, mu: float | None = None, alpha: float | None = None, *, prior: GivenPriors = None
    ) -> None:
        super().__init__(prior, mu=mu, alpha=alpha)

    @staticmethod
    def declare(prior: Priors) -> None:
        import pymc as pm

        mu, alpha = prior("mu"), prior("alpha")
        pm.NegativeBinomial("reward", mu=mu, alpha=alpha)
        pm.Deterministic("mean", mu)
