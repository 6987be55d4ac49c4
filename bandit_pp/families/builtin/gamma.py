"""Positive amounts with a free shape."""

from bandit_pp.families.builtin.base import GivenPriors, Positive
from bandit_pp.families.builtin.priors import SCALE, SHAPE, Priors


class Gamma(Positive):
    """Gamma rewards with shape ``alpha`` and rate ``beta``.

    The prior on ``alpha`` is LogNormal(0, 2), and that on ``beta`` is flat on the log scale.

    >>> bp.families.Gamma().at(alpha=3, beta=2).mean
    1.5
    """

    domains = {"alpha": SHAPE, "beta": SCALE}

    def __init__(
        self, alpha: float | None = None, beta: float | None = None, *, prior: GivenPriors = None
    ) -> None:
        super().__init__(prior, alpha=alpha, beta=beta)

    @staticmethod
    def declare(prior: Priors) -> None:
        import pymc as pm

        alpha, beta = prior("alpha"), prior("beta")
        pm.Gamma("reward", alpha=alpha, beta=beta)
        pm.Deterministic("mean", alpha / beta)
