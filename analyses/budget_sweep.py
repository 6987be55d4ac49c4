"""How does the regret constant M move with the budget?

The best mean reward z is the upper hull of the arms' costs and means. The gaps are measured from
the hull's tangent at the budget, so M is constant along an edge and jumps at the corners.
"""

import itertools

import matplotlib.pyplot as plt
import numpy as np
from study import model, options

import bandit_pp as bp

study = options()
steps = 10 if study.quick else 100  # For each unit of budget.

bandit = model("five_arms")["bandit"]
result = bp.sweep(bandit, per_round=np.arange(steps, 12 * steps + 1) / steps)
study.save("budget_sweep", result)

figure, panels = plt.subplots(3, 1, figsize=(7.2, 9), layout="constrained", sharex=True)
for ax, variable in zip(panels, ("value", "shares", "constant"), strict=True):
    bp.plots.sweep_lines(result, variable, ax=ax)
    ax.set_xlabel("")
panels[-1].set(xlabel="budget per round", ylim=(0, None))
study.save("budget_sweep", figure)

points = (result.sel(per_round=rate) for rate in result["per_round"])
for _, group in itertools.groupby(points, lambda at: (int(at["basis"]), bool(at["degenerate"]))):
    first, *rest = group
    span = f"{first['per_round']:g}" + (f" to {rest[-1]['per_round']:g}" if rest else "")
    mix = " and ".join(first["arm"].values[first["shares"] > 0])
    note = " (degenerate)" * bool(first["degenerate"])
    print(f"Budget {span}: play {mix}; M = {first['constant']:.3g}{note}")
constant = result["constant"].to_series()
jumps = constant.diff().round(9)
print(
    f"M peaks at {constant.max():.3g}, from a budget of {constant.round(9).idxmax():g}. As the "
    f"budget grows, {(jumps > 0).sum()} of its jumps go up and {(jumps < 0).sum()} down."
)
