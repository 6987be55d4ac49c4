"""Two autoregressive machines

The experiment of Prokopiou (2014, section 4.2). Each machine has one of two known laws, and pays
minus its squared prediction error. Machine 2 is far worse, but its rival law would be the best of
all, so it cannot be dismissed after finitely many pulls.
"""

import bandit_pp as bp

process = bp.families.AR1(mu=0, reward="prediction_error")
CANDIDATES = {  # The truth comes first.
    "machine 1": [{"rho": 0.145, "sigma": 8}, {"rho": 0.09, "sigma": 10}],
    "machine 2": [{"rho": 0.19, "sigma": 15}, {"rho": 0.2, "sigma": 5}],
}
bandit = bp.Bandit(
    {name: process.restricted_to(laws).at(**laws[0]) for name, laws in CANDIDATES.items()}
)

policies = [
    bp.policies.LikelihoodUCB(),
    bp.policies.LockOnIndex(C=1000, score=lambda sigma: 2 / sigma, label="LockOnIndex"),
]
