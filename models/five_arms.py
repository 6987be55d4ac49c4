"""The five-arm problem

Normal rewards with a known variance, under one resource. The best mix plays the second and third
arms, though the fifth has the highest mean.
"""

import bandit_pp as bp

noisy = bp.families.Normal(sigma=1.0)
means = {"A": 1.5, "B": 3.0, "C": 4.5, "D": 4.0, "E": 5.0}
bandit = bp.Bandit(
    {name: noisy.at(mu=mean) for name, mean in means.items()},
    budget=bp.Budget(costs=[1, 3, 6, 8, 10], per_round=5),
)
