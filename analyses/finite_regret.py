"""When can regret on dependent arms be finite, and does Φ^g or likelihood UCB get there?

Prokopiou (2014, section 5.2) asks for finite regret. On the two machines M > 0, since the worse one
has a rival law that would be the best of all. Raising that rival's sigma from 5 to 9 makes M = 0.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from study import model, options

import bandit_pp as bp

study = options()
horizon, runs = (10_000, 20) if study.quick else (1_000_000, 80)

machines = model("two_machines")
original, (truth, rival) = machines["bandit"], machines["CANDIDATES"]["machine 2"]
harmless = machines["process"].restricted_to([truth, rival | {"sigma": 9}]).at(**truth)
cases = {"M > 0": original, "M = 0": bp.Bandit({**original.arms, "machine 2": harmless})}
policies = dict(zip(["likelihood UCB", "Φ^g"], machines["policies"], strict=True))

figure, panels = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained", sharey=True)
results = []
for ax, (case, bandit) in zip(panels, cases.items(), strict=True):
    bound = bp.lower_bound(bandit)
    result = bp.simulate(bandit, policies, horizon=horizon, runs=runs, seed=1)
    results.append(result.assign(constant=float(bound.constant)).expand_dims(case=[case]))
    bp.plots.regret(result, bound=bound if bound.constant else None, ax=ax)
    ax.set(title=case, xlim=(2, horizon), yscale="log", ylim=(30, 2 * result["regret"].max()))

    print(f"{case}: M = {bound.constant:.2f}")
    early, late = horizon // 100, horizon
    for label in policies:
        pulls = result["pulls"].sel(policy=label, arm="machine 2", time=[early, late])
        added = pulls.diff("time").values.ravel()
        print(
            f"  {label} pulls machine 2 {pulls.mean('run')[0]:,.2f} times by n = {early:,}, and "
            f"{added.mean():,.2f} ± {added.std(ddof=1) / runs**0.5:.2f} more by n = {late:,}; "
            f"its regret is then {bp.summarize(result).at[label, 'mean']:,.0f}."
        )
    needed = np.log(late / early) / float(bound.kl_inf.sel(arm="machine 2"))
    print(f"  The bound's slope, 1/K, comes to {needed:.2f} more pulls over those rounds.")

study.save("finite_regret", xr.concat(results, "case", combine_attrs="drop_conflicts"))
study.save("finite_regret", figure)
