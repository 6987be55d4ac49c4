"""How close do π⁰, π* and the recommended policy come to M log n under a budget?

π⁰ and π* are the policies of Kanavetas (2020), after Burnetas, Kanavetas and Katehakis (2017).
Every case keeps the strict rule, so M applies and π⁰ plays in self-financing blocks. Regret is the
optimality effect, from arms with a gap, plus the feasibility effect, from unspent budget.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import binom
from study import model, options

import bandit_pp as bp

study = options()
horizon, runs = (1_000, 8) if study.quick else (1_000_000, 24)

five = model("five_arms")["bandit"]
normal, scores = bp.families.Normal(), bp.families.Categorical(values=range(6))
cases = {
    "known variance": five,
    "unknown variance": bp.Bandit(
        {name: normal.at(**arm.parameters) for name, arm in five.arms.items()}, five.budget
    ),
    "finite support": bp.Bandit(
        [scores.at(p=binom.pmf(range(6), 5, p)) for p in (0.3, 0.5, 0.9, 0.8)],
        bp.Budget(costs=[3, 4, 8, 10], per_round=5),
    ),
}
PARTS = "regret", "optimality_effect", "feasibility_effect"

figure, panels = plt.subplots(3, 3, figsize=(13, 10), layout="constrained", sharex=True)
for column, (case, bandit) in zip(panels.T, cases.items(), strict=True):
    policies = {
        "π⁰": bp.policies.ForcedSampling(),
        "π*": bp.policies.BlockUCB(),
        "recommended": bp.policies.recommended(bandit),
    }
    bound = bp.lower_bound(bandit)
    result = bp.simulate(bandit, policies, horizon=horizon, runs=runs, seed=1)
    study.save(f"budgeted_policies_{case.replace(' ', '_')}", result)

    ceiling = 2.5 * bound.constant * np.log(horizon)  # π⁰ grows like √n, and leaves the frame.
    for ax, part in zip(column, PARTS, strict=True):
        bp.plots.regret(result, bound if part != PARTS[-1] else None, variable=part, ax=ax)
        ax.set_ylim(0, min(ceiling, ax.get_ylim()[1]))
        ax.set_ylabel(part.replace("_", " "))
        ax.get_legend().set_visible(part == "regret")
    for ax in column[:-1]:
        ax.set_xlabel("")
    column[0].set_title(case)

    table = pd.DataFrame({part: bp.summarize(result, part)["mean"] for part in PARTS})
    table.insert(1, "±", bp.summarize(result)["standard_error"])
    growth = result["regret"].sel(time=horizon) - result["regret"].sel(time=horizon // 100)
    table["slope"] = growth.mean("run").to_series() / np.log(100)
    table["slope ±"] = growth.std("run", ddof=1).to_series() / np.log(100) / runs**0.5
    line = bound.constant * np.log(horizon)
    print(f"{case}: M = {bound.constant:.2f}, and M log n = {line:.1f} at n = {horizon:,}")
    print(table.round(1).to_string())
    print(
        f"Least regret: {table['regret'].idxmin()}, at {table['regret'].min() / line:.2f} M log n. "
        f"No policy's feasibility effect is above {table['feasibility_effect'].max():.1f}.\n"
    )
print("The slope is the growth of regret against log n, over the last two factors of ten.")
figure.suptitle(f"Lines: mean of {runs} runs. Bands: the middle 80%")
study.save("budgeted_policies", figure)
