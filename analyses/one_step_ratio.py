"""Does a rival's one-step likelihood ratio stay below a level α > 1 for ever?

This is figure 4-1 of Prokopiou (2014), with (4.6) corrected by a factor of a half. A simulation
sees only a finite window, so the chance is shown for several, each beside its exact value.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.stats import norm
from study import model, options

study = options()
runs, cells = (500, 100) if study.quick else (10_000, 400)
windows, levels = np.array([10, 100, 1000]), np.geomspace(1.05, 30, 15 if study.quick else 40)
SKIPPED = 2  # The condition starts after as many observations as there are candidates.

machines = model("two_machines")
truth, rival = machines["CANDIDATES"]["machine 1"]
arm, other = (machines["process"].at(**law) for law in (truth, rival))


def exact(level):
    """The chance for each window, and the factor by which a further step shrinks it.

    The ratio depends on the last two observations alone. Given the earlier one, its logarithm is a
    convex quadratic in the later one, so it is below the level on an interval. Cutting the
    transition law to that interval gives an operator whose powers carry the surviving mass.
    """
    spread = truth["sigma"] / np.sqrt(1 - truth["rho"] ** 2)
    edges = np.linspace(-8, 8, cells + 1) * spread
    previous = (edges[1:] + edges[:-1])[:, None] / 2
    shift = (truth["rho"] - rival["rho"]) * previous / rival["sigma"]
    ratio = truth["sigma"] / rival["sigma"]
    # In the standardised innovation z, log h = log(ratio) + (z² - (ratio z + shift)²) / 2.
    half = np.sqrt(shift**2 + 2 * (1 - ratio**2) * np.log(level / ratio))
    low, high = ((ratio * shift + side * half) / (1 - ratio**2) for side in (-1, 1))
    innovations = (edges - truth["rho"] * previous) / truth["sigma"]
    step = np.diff(norm.cdf(np.clip(innovations, low, high)), axis=1)
    mass, surviving = np.diff(norm.cdf(edges / spread)), []
    for _ in range(windows[-1] - SKIPPED):
        factor = (mass @ step).sum() / mass.sum()
        mass = mass @ step / factor
        surviving.append(factor)
    return np.cumprod(surviving)[windows - SKIPPED - 1], factor


def highest_ratios(run):
    series = arm.sample(windows[-1], seed=1, run=run)
    logs = (other.log_densities(series) - arm.log_densities(series))[SKIPPED:]
    return np.exp(np.maximum.accumulate(logs)[windows - SKIPPED - 1])


highest = np.array([highest_ratios(run) for run in range(runs)])
chances, factors = map(np.array, zip(*map(exact, levels), strict=True))
result = xr.Dataset(
    {
        "simulated": (("level", "window"), (highest < levels[:, None, None]).mean(axis=1)),
        "exact": (("level", "window"), chances),
        "factor": ("level", factors),
    },
    {"level": levels, "window": windows},
    {"runs": runs},
)
study.save("one_step_ratio", result)

figure, ax = plt.subplots(figsize=(7.2, 4.2), layout="constrained")
for i, window in enumerate(windows):
    curves = result.sel(window=window)
    ax.plot(levels, curves["exact"], color=f"C{i}", label=f"up to n = {window:,}")
    ax.plot(levels, curves["simulated"], ".", color=f"C{i}")
ax.set(xscale="log", xlabel="level α", ylabel="P(every one-step ratio is below α)")
ax.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
ax.set_title(f"Lines: exact. Dots: {runs:,} runs")
ax.legend(frameon=False)
study.save("one_step_ratio", figure)

difference = float(abs(result["simulated"] - result["exact"]).max())
print(
    f"Simulated and exact chances differ by at most {difference:.4f}; "
    f"the standard error is at most {0.5 / runs**0.5:.4f}."
)
for level in (2, 5, 10):
    chance, factor = exact(level)
    listed = ", ".join(f"{p:.3g} up to n = {n:,}" for p, n in zip(chance, windows, strict=True))
    print(
        f"Below α = {level}: {listed}. It halves every {np.log(0.5) / np.log(factor):,.0f} steps."
    )
print(f"The chance tends to 0 at {(factors < 1).sum()} of {len(levels)} levels.")
