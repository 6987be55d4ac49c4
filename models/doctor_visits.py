"""Doctor visits under four insurance plans

The reward is a person's visits to a doctor in a year. Their variance is five to eight times their
mean, so each plan is a negative binomial with both parameters free. The values are the posterior
medians from 14,941 person-years. The costs are illustrative.

Data: the RAND Health Insurance Experiment (public domain), as shipped in statsmodels, without the
plans that have an individual deductible.
"""

import bandit_pp as bp

# The mean, the dispersion alpha, and an illustrative cost for one person.
PLANS = {
    "free care": (3.555, 0.915, 10),
    "25% coinsurance": (2.788, 0.702, 7),
    "50% coinsurance": (2.561, 0.737, 5),
    "95% coinsurance": (2.111, 0.455, 3),
}

visits = bp.families.NegativeBinomial()
bandit = bp.Bandit(
    {name: visits.at(mu=mu, alpha=alpha) for name, (mu, alpha, _) in PLANS.items()},
    budget=bp.Budget({name: cost for name, (*_, cost) in PLANS.items()}, per_round=6),
)
