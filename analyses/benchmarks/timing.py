"""What the benchmark's sections share: the clock, the output and some problems."""

import runpy
import time
from pathlib import Path

import numpy as np
import plain

import bandit_pp as bp

HERE = Path(__file__).resolve().parent
MODELS = HERE.parents[1] / "models"
F, P, RNG = bp.families, bp.policies, np.random.default_rng(0)
TEN = bp.Bandit([F.Bernoulli().at(p=p) for p in plain.TEN_ARMS])


def seconds(work, repeats=5, clock=time.process_time):
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def model(name):
    return runpy.run_path(str(MODELS / f"{name}.py"))


def per_pull(bandit, policy, runs, horizon=10_000, workers=1, repeats=5):
    def work():
        bp.simulate(
            bandit, policy, horizon=horizon, runs=runs, seed=1, workers=workers, progress=False
        )

    return seconds(work, repeats, time.perf_counter) / (runs * horizon)


def row(work, figure, target=""):
    print(f"{work:<62} {figure:>18}   {target}", flush=True)


def random_coins(arms, resources):
    costs, chances = RNG.uniform(1, 10, (resources, arms)), RNG.uniform(0.05, 0.8, arms)
    costs[:, 0], names = 1, list("abcde")[:resources]
    budget = (
        bp.Budget(dict(zip(names, costs, strict=True)), dict.fromkeys(names, 4)) if names else None
    )
    return bp.Bandit([F.Bernoulli().at(p=p) for p in chances], budget)
