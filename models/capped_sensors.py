"""Censored readings

A gauge reads from 0 to 10 and sticks at either end, so the law has two atoms beside its density.
No gauge can average above 10: the dearest arm would have to, so its K is infinite and it adds
nothing to M.
"""

import pymc as pm

import bandit_pp as bp


@bp.family
def gauge():
    level = pm.Normal("level", mu=5, sigma=5)
    pm.Censored("reward", pm.Normal.dist(mu=level, sigma=2), lower=0, upper=10)


bandit = bp.Bandit(
    [gauge().at(level=level) for level in (1, 3, 8, 9)],
    budget=bp.Budget(costs=[1, 3, 4, 9], per_round=2.5),
)
