"""Zero-inflated purchases

A visitor buys nothing, or a Poisson number of items. Both parameters are unknown, so K comes from
a search: the closest better offer converts more visitors and also sells each a little more.
"""

import pymc as pm

import bandit_pp as bp


@bp.family
def basket():
    buys = pm.Beta("buys", alpha=1, beta=1)
    items = pm.Gamma("items", alpha=2, beta=0.5)
    pm.ZeroInflatedPoisson("reward", psi=buys, mu=items)
    pm.Deterministic("mean", buys * items)


bandit = bp.Bandit(
    {
        "no offer": basket().at(buys=0.2, items=2),
        "free delivery": basket().at(buys=0.3, items=2.2),
        "third item free": basket().at(buys=0.22, items=3.5),
    }
)
