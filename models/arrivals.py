"""A Poisson autoregression

Counts of arrivals, where a busy period makes the next one busier. The model declares one step, and
the law of the first count. Its divergence rates come from simulation, with standard errors.
"""

import pymc as pm

import bandit_pp as bp


@bp.family
def arrivals(previous):
    base = pm.HalfNormal("base", sigma=5)
    carry = pm.Beta("carry", alpha=1, beta=1)
    mean = pm.Deterministic("mean", base / (1 - carry))
    pm.Poisson("first", mu=mean)
    pm.Poisson("reward", mu=pm.Deterministic("prediction", base + carry * previous))


site = arrivals().restricted_to(base=[1, 2], carry=[0.3, 0.6])
bandit = bp.Bandit({"market": site.at(base=2, carry=0.3), "station": site.at(base=1, carry=0.6)})
