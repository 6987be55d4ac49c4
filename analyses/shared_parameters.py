"""What do arms gain by sharing parameters?

The study sets M and regret under a joint model beside those with the arms apart. On three arms of
which the plainly worst is the most informative, it then measures how regret grows with log n.
"""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from study import model, options

import bandit_pp as bp

study = options()
horizon, runs, (early, late) = (
    (100, 4, (100, 1000)) if study.quick else (5000, 400, (300_000, 3_000_000))
)
P, NOISY, COIN = bp.policies, bp.families.Normal(sigma=1), bp.families.Bernoulli()


def linear(features, theta):
    @bp.family(arms=len(features))
    def family():
        weights = pm.Normal("theta", 0, 5, shape=len(theta))
        pm.Normal("reward", np.array(features) @ weights, 1, dims="arm")

    return bp.Bandit(family.at(theta=theta))


problems = {
    "quadratic": (linear(np.vander(np.linspace(0, 1, 8), 3), [-3.5, 4, 0]), NOISY, "mu", runs),
    "migraine": (model("migraine")["bandit"], COIN, "p", runs // 2),
    "headlines": (model("headlines")["bandit"], COIN, "p", runs // 4 + 1),
}
figure, axes = plt.subplots(2, 2, figsize=(12, 8), layout="constrained")
for ax, (name, (bandit, alone, mean, count)) in zip(axes.flat, problems.items(), strict=False):
    arms = [alone.at(**{mean: each}) for each in bandit.means]
    apart = bp.Bandit(zip(bandit.names, arms, strict=True), bandit.budget)
    policies = {"Thompson, arms apart": P.Thompson(assume=alone), "Thompson": P.Thompson()}
    policies["LeanUCB, arms apart"] = P.LeanUCB(horizon=horizon, assume=alone)
    policies[P.recommended(bandit).name] = P.recommended(bandit)
    result = bp.simulate(bandit, policies, horizon=horizon, runs=count, seed=1)
    study.save(f"shared_{name}", result)
    bp.plots.regret(result, ax=ax).set(title=name, xscale="linear")
    joint, separate = (bp.lower_bound(each).constant for each in (bandit, apart))
    print(f"{name}: M = {joint:.4g}, and {separate:.4g} apart. Regret at n = {horizon:,}:")
    print(bp.summarize(result)[["mean", "standard_error"]].round(1))

three = linear([[1, 0], [0, 1], [0.99, 0.08]], [1, 0])
times = np.unique([*np.geomspace(10, late, 30).astype(int)[:-1], early, late])
policies = [P.Thompson(), P.Tracking()]
result = bp.simulate(three, policies, horizon=late, runs=runs // 2, seed=1, checkpoints=times)
study.save("shared_three_arms", result)
bp.plots.regret(result, ax=axes[1, 1]).set_title("three arms")
study.save("shared_parameters", figure)
slopes = result["regret"].sel(time=[early, late]).diff("time").squeeze("time") / np.log(
    late / early
)
print(f"Three arms, M = {bp.lower_bound(three).constant:.4g}. Slopes from {early:,} to {late:,}:")
for label, each in slopes.to_pandas().iterrows():
    print(f"{label}: {each.mean():.0f} ± {each.sem():.0f}")
