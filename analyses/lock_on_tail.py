"""How long does the maximum-likelihood estimate take to lock on to the truth?

This is figure 4-2 of Prokopiou (2014). The chance that the lock-on time N is at least n lies
between the exact chance of being wrong at n and a martingale bound. Both fall at the Chernoff rate.
"""

import matplotlib.pyplot as plt
import numpy as np
from study import model, options

import bandit_pp as bp

study = options()
runs, points = (5_000, 8) if study.quick else (200_000, 30)

machine = model("two_machines")["bandit"].arms["machine 1"]
times = bp.lock_on_times(machine, runs=runs, seed=1)
lock_on, rate = times["lock_on_time"], bp.chernoff_rate(machine)
n = np.unique(np.geomspace(1, int(lock_on.max()), points).round().astype(int))
times["error_probability"] = bp.error_probability(machine, n).drop_vars("standard_error")
times["tail_bound"] = bp.lock_on_tail_bound(machine, n).drop_vars("standard_error")
times["tail"] = (lock_on >= times["n"]).mean("run")
study.save("lock_on_tail", times)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
bp.plots.lock_on_histogram(times, ax=left)
centres, counts = np.array(
    [(bar.get_center()[0], bar.get_height()) for bar in left.containers[0]]
).T
shape = np.exp(-rate * centres) / np.sqrt(centres)
far = centres > 1 / rate
left.plot(
    centres[far],
    shape[far] * counts[far].sum() / shape[far].sum(),
    "k",
    label=f"Chernoff slope: exp(−{rate:.4f} n) / √n, height fitted",
)
left.set(yscale="log", ylim=(0.5, None), title=f"{runs:,} runs")
left.legend(frameon=False, fontsize="small")

bp.plots.lock_on_survival(times, ax=right)
right.plot(n, times["error_probability"], color="C1")
right.legend(
    right.lines,
    ["simulated", "upper bound", "exact chance of being wrong at n"],
    frameon=False,
    fontsize="small",
)
right.set_title("The tail and its bounds")
study.save("lock_on_tail", figure)

table = bp.summarize(times)
print(table.drop("runs").to_string(float_format="{:.5g}".format))
seen = times[["error_probability", "tail", "tail_bound"]].where(
    times["tail"] * runs >= 30, drop=True
)
inside = (seen["error_probability"] <= seen["tail"]) & (seen["tail"] <= seen["tail_bound"])
fitted, error = table.loc["tail rate", ["estimate", "standard_error"]]
print(
    f"The tail lies between its bounds at {int(inside.sum())} of the {inside.size} points that at "
    f"least 30 runs reach. It decays at {fitted:.5f} ± {error:.5f}, which is "
    f"{abs(fitted - rate) / error:.1f} standard errors from the Chernoff rate, {rate:.5f}."
)
