"""How does Φ^g share its pulls between two machines?

This is figure 4-3 of Prokopiou (2014). After lock-on the scores are constant, so the shares settle
where every machine's index is the same. That prediction is laid over the simulation.
"""

import matplotlib.pyplot as plt
import numpy as np
from study import model, options

import bandit_pp as bp

study = options()
runs, horizon = 20 if study.quick else 1_000, 10_000

machines = model("two_machines")
bandit, (_, policy) = machines["bandit"], machines["policies"]
rounds = np.arange(50, horizon + 1, 50)
result = bp.simulate(bandit, policy, horizon=horizon, runs=runs, seed=1, checkpoints=rounds)
result["limiting_share"] = policy.limiting_shares(bandit)
study.save("local_times", result)

pulls = result["pulls"].squeeze("policy").mean("run")
predicted = result["limiting_share"] * result["time"]
figure, panels = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for ax, names in zip(panels, (bandit.names, bandit.names[1:]), strict=True):
    for name in names:
        colour = f"C{bandit.names.index(name)}"
        ax.plot(rounds, pulls.sel(arm=name), color=colour, lw=4, alpha=0.6, label=name)
    lines = ax.plot(rounds, predicted.sel(arm=list(names)).T, "k--", lw=1)
    lines[0].set_label("limiting share × n")
    ax.set(xlabel="round n", ylabel=f"pulls so far (mean of {runs:,} runs)")
    ax.legend(frameon=False)
panels[0].set_title("Both machines")
panels[1].set_title("The worse machine alone")
study.save("local_times", figure)

for name, row in bp.summarize(result, "pulls").droplevel("policy").iterrows():
    share = float(result["limiting_share"].sel(arm=name))
    print(
        f"{name}: {row['mean']:,.2f} ± {row['standard_error']:.2f} pulls in {horizon:,} rounds; "
        f"its limiting share of {share:.6f} predicts {share * horizon:,.2f}."
    )
half, whole = result["regret"].sel(time=[horizon // 2, horizon]).mean(("policy", "run")).values
print(f"Over the second half of the rounds, regret grows like n^{np.log2(whole / half):.2f}.")
