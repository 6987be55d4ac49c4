"""What does it cost to treat sticky Markov arms as independent?

Each arm repeats its last reward with a chance called its persistence, and otherwise tosses a fresh
coin. The means do not depend on the persistence, but what a pull reveals about them does. Both
policies know the same candidate means; one of them takes every pull for a fresh toss.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from study import options

import bandit_pp as bp

study = options()
horizon, runs = (2_000, 40) if study.quick else (100_000, 300)
persistences = [0, 0.9] if study.quick else [0, 0.5, 0.8, 0.9, 0.95, 0.98]
MEANS, CANDIDATES = {"better": 0.7, "worse": 0.3}, [0.1, 0.3, 0.5, 0.7, 0.9]

coins = bp.families.Bernoulli().restricted_to(p=CANDIDATES)
policies = {
    "knows the dependence": bp.policies.LikelihoodUCB(),
    "ignores it": bp.policies.LikelihoodUCB(assume=coins),
}


def sticky(persistence):
    def law(mean):
        return persistence * np.eye(2) + (1 - persistence) * np.array([1 - mean, mean])

    chain = bp.families.MarkovChain(values=[0, 1]).restricted_to(transitions=map(law, CANDIDATES))
    return bp.Bandit({name: chain.at(transitions=law(mean)) for name, mean in MEANS.items()})


believed = bp.lower_bound(bp.Bandit({name: coins.at(p=mean) for name, mean in MEANS.items()}))
print(f"Taken as independent, the arms have M = {believed.constant:.3g} at every persistence.")
results = []
for persistence in persistences:
    bandit = sticky(persistence)
    bound = bp.lower_bound(bandit)
    result = bp.simulate(bandit, policies, horizon=horizon, runs=runs, seed=1)
    results.append(result.assign(constant=float(bound.constant)))
    misled = (result["pulls"].sel(arm="worse", time=horizon) > horizon / 2).mean("run")
    print(
        f"Persistence {persistence}: M = {bound.constant:.3g}, "
        f"{bound.constant / believed.constant:.1f} times that. Regret at n = {horizon:,}:"
    )
    for label, row in bp.compare(result).loc[list(policies)].iterrows():
        print(
            f"  {label}: mean {row['mean']:,.1f} ± {row['standard_error']:,.1f}, median "
            f"{row['median']:,.1f}; {misled.sel(policy=label):.0%} of runs favour the worse arm"
        )
every = xr.concat(results, "persistence", combine_attrs="drop_conflicts")
every = every.assign_coords(persistence=persistences)
study.save("ignoring_dependence", every)
knowing, ignoring = every["regret"].sel(time=horizon).mean("run").transpose("policy", ...)
ratios = ", ".join(
    f"{ratio:.2g} at {at:g}" for at, ratio in (ignoring / knowing).to_series().items()
)
print(f"By persistence, ignoring dependence multiplies mean regret by {ratios}.")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
bp.plots.regret_tails(result, ax=right)
right.set_xscale("log")
right.autoscale(axis="x")
right.set_title(f"Its tail at persistence {persistence}")
colours = [line.get_color() for line in right.get_legend().get_lines()]
for ax in (left, middle):
    ax.set_prop_cycle(color=colours)
    ax.spines[["top", "right"]].set_visible(False)
memory = 1 / (1 - every["persistence"])
left.loglog(memory, every["constant"], "o-", label="true")
left.loglog(memory, believed.constant + 0 * memory, "o-", label="if taken as independent")
left.set(title="The bound", ylabel="regret constant M")
for label in policies:
    final = every["regret"].sel(policy=label, time=horizon)
    (line,) = middle.loglog(memory, final.mean("run"), "o-", label=f"{label}: mean")
    middle.loglog(memory, final.median("run"), ":", color=line.get_color(), label="median")
middle.set(title=f"Regret at n = {horizon:,}", ylabel="regret")
for ax in (left, middle):
    ax.set_xticks(memory, persistences)
    ax.set_xticks([], minor=True)
    ax.set_xlabel("persistence")
    ax.legend(frameon=False, fontsize="small")
study.save("ignoring_dependence", figure)
