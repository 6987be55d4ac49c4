"""How often does each check reject a case that is correct?

Every seed draws a new budgeted problem, with its rule and its horizon, and new candidates. The
policies are those for which the property is known or, under a budget, expected. One trial is one
check of one policy or arm, and an alarm is "fails" or "inconsistent". Trials of one seed share a
problem, so the interval counts seeds: it bounds the chance that a seed raises any alarm.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from problems import random_problem
from scipy.stats import beta
from study import model, options

import bandit_pp as bp
from bandit_pp import checks, policies

STROKE_TRIAL = model("stroke_trial")["bandit"]


def budgeted(seed: int, runs: int) -> Iterator[checks.Verdict]:
    """A random problem under the strict rule, the average rule or no budget, or the near-ties."""
    drawn = STROKE_TRIAL if seed % 10 == 9 else random_problem(seed)
    rule = ("strict", "average", None)[seed % 3]
    budget = rule and bp.Budget(**drawn.budget.describe(drawn.names) | {"rule": rule})
    bandit = bp.Bandit(drawn.arms, budget)
    size = {"horizon": (300, 1000, 3000, 3000, 10_000, 1000, 300)[seed % 7], "runs": runs}
    size |= {"seed": seed, "workers": 1, "progress": False}
    rival = policies.BlockUCB() if budget else policies.UCB1()
    study = bp.simulate(bandit, [policies.LeanUCB(), policies.Thompson(), rival], **size)
    bound = bp.lower_bound(bandit)
    yield from checks.run_all(bandit, study, bound=bound)
    forced = bp.simulate(bandit, policies.ForcedSampling(), **size)
    for check in (checks.policy_consistent, checks.every_arm_pulled):
        yield check(forced, bandit, bound=bound)
    if rule == "average":
        yield checks.budget_kept_on_average(forced, bandit)


def finite(seed: int, runs: int) -> Iterator[checks.Verdict]:
    """Two autoregressive arms with random candidates."""
    rng, arms = np.random.default_rng(seed), []
    for _ in range(2):
        laws = [{"mu": rng.uniform(0, 4), "rho": rng.uniform(-0.5, 0.7)} for _ in range(2)]
        arms.append(bp.families.AR1(sigma=1).restricted_to(laws).at(**laws[0]))
    bandit, size = bp.Bandit(arms), {"seed": seed, "workers": 1, "progress": False}
    study = bp.simulate(bandit, policies.LikelihoodUCB(), horizon=3000, runs=runs, **size)
    yield from checks.run_all(bandit, study)
    linear = policies.LockOnIndex(C=10 ** rng.uniform(0, 2))
    study = bp.simulate(bandit, linear, horizon=3000, runs=runs, **size)
    yield checks.lock_on_shares(study, bandit)
    yield checks.every_arm_pulled(study, bandit)
    yield checks.lock_on_tail(bp.lock_on_times(arms[0], runs=200, max_steps=5000, **size), arms[0])
    noisy = bp.families.Normal(sigma=rng.uniform(0.1, 3)).at(mu=rng.normal())
    coin = bp.families.Bernoulli().at(p=rng.uniform())
    policy, arm = [
        (policies.KLUCB(), (noisy, coin)[seed // 6 % 2]),
        (policies.Agrawal(), noisy),
        (policies.LeanUCB(), noisy),
        (policies.UCB1(), coin),
        (policies.LikelihoodUCB(), arms[0]),
        (linear, arms[0]),
    ][seed % 6]
    yield checks.index_monotone(policy, arm, seed=seed)
    yield checks.index_optimistic(policy, arm, seed=seed)


def trials(seed: int, runs: int) -> Iterator[tuple[str, int, str]]:
    """The verdict on each subject of each check."""
    for result in (*budgeted(seed, runs), *finite(seed, runs)):
        for subject, verdict, evidence in result.rows():
            if verdict in ("fails", "inconsistent"):
                print(f"Alarm at seed {seed}: {result.check}, {subject}. {evidence}")
            yield result.check, seed, verdict


study = options()
seeds, runs = (3, 10) if study.quick else (200, 50)
found = pd.DataFrame(
    [row for seed in range(seeds) for row in trials(seed, runs)],
    columns=["check", "seed", "verdict"],
)
found["alarm"] = found["verdict"].isin(["fails", "inconsistent"])
found["inconclusive"] = found["verdict"] == "inconclusive"
by_seed = found.groupby(["check", "seed"])["alarm"].any().groupby("check")
table = found.groupby("check").agg(
    trials=("alarm", "size"), alarms=("alarm", "sum"), inconclusive=("inconclusive", "mean")
)
table["seeds"], alarmed = by_seed.size(), by_seed.sum()
limit = beta.ppf(0.95, alarmed + 1, table["seeds"] - alarmed)
table["95% limit by seed"] = np.nan_to_num(limit, nan=1.0)
table.to_csv(study.output / "false_alarms.csv")
print(table.to_string(float_format="{:.3f}".format))
print(f"{table['alarms'].sum()} alarms in {table['trials'].sum():,} trials of {seeds} seeds.")
