"""What changes when pulls use two resources?

The best mix can then hold three arms, and each resource has its own price. The study maps M over
both rates, and simulates one point at which both resources bind.
"""

import matplotlib.pyplot as plt
import numpy as np
from study import options

import bandit_pp as bp

study = options()
steps, horizon, runs = (4, 1_000, 10) if study.quick else (40, 100_000, 200)

noisy = bp.families.Normal(sigma=1)
bandit = bp.Bandit(
    {name: noisy.at(mu=mean) for name, mean in zip("ABCDE", (1, 4, 4.5, 3, 5), strict=True)},
    bp.Budget(
        costs={"money": [1, 6, 2, 4, 7], "staff": [1, 2, 7, 4, 6]},
        per_round={"money": 3, "staff": 3},
    ),
)
bound = bp.lower_bound(bandit)
rates = 1 + (np.arange(7 * steps) + 0.5) / steps
grid = bp.sweep(bandit, per_round={"money": rates, "staff": rates})
policies = {"π*": bp.policies.BlockUCB(), "recommended": bp.policies.recommended(bandit)}
result = bp.simulate(bandit, policies, horizon=horizon, runs=runs, seed=1)
study.save("two_resources_sweep", grid)
study.save("two_resources", result)

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.6), layout="constrained")
bp.plots.sweep_map(grid, ax=left)
left.plot(*bandit.budget.per_round, "*", color="white", mec="black", ms=14)
left.set(xlabel="money per round", ylabel="staff per round")
bp.plots.regret(result, bound=bound, ax=right)
right.set_title("Regret at the star")
study.save("two_resources", figure)

print(bound)
regular = grid["constant"].where(~grid["degenerate"])
print(
    f"Away from degenerate points, M runs from {regular.min():.3g} to {regular.max():.3g}, and the "
    f"best mix has up to {int((grid['shares'] > 0).sum('arm').max())} arms."
)
print(f"At n = {horizon:,}, M log n = {bound.constant * np.log(horizon):.1f}.")
for label, row in bp.summarize(result).iterrows():
    final = result.sel(policy=label, time=horizon)
    print(
        f"{label}: regret {row['mean']:.1f} ± {row['standard_error']:.1f}, of which "
        f"{final['feasibility_effect'].mean():.1f} is unspent budget; "
        f"the lowest balance is {final['lowest_balance'].min():g}."
    )
