"""Problems that several studies share."""

import numpy as np
import pymc as pm

import bandit_pp as bp


def random_problem(seed: int) -> bp.Bandit:
    """Draw 5 to 10 arms with whole costs from 1 to 10, under the strict rule.

    Seeds cycle through Bernoulli and normal rewards, and one and two resources. Dearer arms tend
    to pay more, so that the budget matters. One arm costs less than the rate in every resource.
    """
    rng = np.random.default_rng(seed)
    arms, resources = int(rng.integers(5, 11)), 1 + seed // 2 % 2
    costs = rng.integers(1, 11, (resources, arms))
    costs[:, 0] = rng.integers(1, 3, resources)
    rates = rng.integers(3, 7, resources) + 0.5 * rng.integers(0, 2, resources)
    tilt = rng.uniform(0, 0.8)
    quality = tilt * (costs.mean(axis=0) - 1) / 9 + (1 - tilt) * rng.uniform(size=arms)
    if seed % 2:
        spread = rng.uniform(1, 5)
        laws = [bp.families.Normal(sigma=1).at(mu=spread * each) for each in quality]
    else:
        laws = [bp.families.Bernoulli().at(p=0.05 + 0.9 * each) for each in quality]
    names = ["money", "staff"][:resources]
    budget = bp.Budget(dict(zip(names, costs, strict=True)), dict(zip(names, rates, strict=True)))
    return bp.Bandit(laws, budget)


@bp.family
def skewed():
    variance = pm.InverseGamma("variance", 2, 2)
    spread = pm.math.sqrt(variance)
    pm.LogNormal("reward", pm.Normal("middle", 0, 2 * spread), spread)


@bp.family
def basket():
    buys, rate = pm.Beta("buys", 1, 1), pm.Gamma("rate", 2, 40)
    pm.HurdleGamma("reward", psi=buys, alpha=1, beta=rate)


def log_normal_arms() -> bp.Bandit:
    """A steady arm, and a better one whose mean lies in a long tail. The priors are conjugate."""
    return bp.Bandit([skewed.at(middle=1, variance=0.3**2), skewed.at(middle=0, variance=1.8**2)])


def purchase_arms() -> bp.Bandit:
    """Rare purchases, with exponential baskets of mean 40. The priors are conjugate."""
    return bp.Bandit([basket.at(buys=chance, rate=1 / 40) for chance in (0.02, 0.05)])
