"""Weibull lifetimes

Three designs of a part, where the reward is how long it lasts. The shape is known and the scale
is not.
"""

import pymc as pm

import bandit_pp as bp


@bp.family
def lifetime():
    shape = pm.Gamma("shape", alpha=4, beta=2)
    scale = pm.HalfNormal("scale", sigma=3)
    pm.Weibull("reward", alpha=shape, beta=scale)


wearing = lifetime(shape=1.5)
bandit = bp.Bandit(
    {"plain": wearing.at(scale=2), "coated": wearing.at(scale=2.6), "alloy": wearing.at(scale=4)},
    budget=bp.Budget(costs=[1, 3, 5], per_round=3),
)
