"""How often do a fit's 95% intervals hold the truth, under the prior and at a fixed near-tie?"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import study

import bandit_pp as bp

options, rng = study.options(), np.random.default_rng(1)
trials, pulls, coin = 10 if options.quick else 1000, 500, bp.families.Bernoulli()
truths = {
    "drawn from the prior": lambda: rng.uniform(size=6),
    "six tied arms": lambda: np.full(6, 0.5),
    "one clear winner": lambda: np.array([0.6, 0.4, 0.4, 0.3, 0.3, 0.2]),
}
rows = {}
for name, truth in truths.items():
    hits = []
    for _ in range(trials):
        chances = truth()
        log = pd.DataFrame(
            {"arm": list("abcdef"), "successes": rng.binomial(pulls, chances), "count": pulls}
        )
        fit = bp.fit(log, coin, seed=int(rng.integers(2**31)))
        table = fit.summary().drop("M")
        values = [chances.max(), fit.recommended_shares.values @ chances, chances.max()]
        hits.append((table["low"] <= values) & (values <= table["high"]))
    rows[name] = pd.DataFrame(hits).mean()
coverage = pd.DataFrame(rows).T.rename_axis("truth")
print(f"Coverage over {trials:,} logs of six Bernoulli arms with {pulls} pulls each")
print(coverage.round(3).to_string())
least = coverage.min()
print(
    f"Conclusion: the reported interval for z covers at least {least['z']:.0%}; the plain "
    f"posterior's falls to {least['z, posterior']:.0%}."
)

figure, ax = plt.subplots(layout="constrained")
coverage.plot.bar(
    ax=ax, rot=0, ylabel="share of intervals that hold the truth", ylim=(0, 1.25)
).legend(ncols=3, frameon=False)
ax.axhline(0.95, color="black", ls="--", lw=1)
options.save("interval_coverage", coverage.to_xarray())
options.save("interval_coverage", figure)
