"""Sections that time bounds, fits and other single calls."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import plain
from timing import MODELS, RNG, TEN, F, P, model, random_coins, row, seconds

import bandit_pp as bp


def bounds():
    small, large = random_coins(10, 1), random_coins(1000, 5)
    ours = seconds(lambda: bp.lower_bound(small))
    straight = seconds(
        lambda: plain.bound_in_cvxpy(small.means, small.setting.costs.T, small.setting.per_round)
    )
    row(
        f"Bound for 10 arms, {1e3 * ours:.1f} ms: against straight cvxpy",
        f"{straight / ours:.2f}x",
        "target 1x",
    )
    row(
        "Bound for 1,000 arms and 5 resources: time over that",
        f"{seconds(lambda: bp.lower_bound(large)) / ours:.1f}x",
        "at most 200x",
    )
    swept = seconds(lambda: bp.sweep(small, per_round=np.linspace(1, 10, 10_000), workers=1))
    row(
        "Sweep of 10,000 points against lower_bound in a loop",
        f"{10_000 * ours / swept:,.0f}x",
        "target 20x",
    )


def optimum():
    import pymc as pm

    coin = F.Bernoulli()
    alike = bp.Setting([coin] * 2)
    unlike = bp.Setting([coin, F.Bernoulli(prior={"p": pm.Beta.dist(2, 1)})])
    loop, one = seconds(lambda: plain.optimum(300)), {}
    for name, setting in {"alike": alike, "unlike": unlike}.items():
        one[name] = seconds(lambda setting=setting: bp.bayes_optimal(setting, 300, workers=1))
        row(
            f"The optimum of two {name} arms at n = 300, {one[name]:.2f} s: against the plain loop",
            f"{loop / one[name]:.2f}x",
            "target 3x",
        )
    two = seconds(lambda: bp.bayes_optimal(unlike, 300, workers=2), clock=time.perf_counter)
    row("Two threads against one", f"{one['unlike'] / two:.2f}x")
    for arms, horizon in ((2, 1000), (3, 100)):
        start = time.perf_counter()
        bp.bayes_optimal(bp.Setting([coin] * arms), horizon)
        row(
            f"The optimum of {arms} arms at n = {horizon:,}, on all cores",
            f"{time.perf_counter() - start:.1f} s",
            "",
        )


def data():
    from mabwiser.mab import MAB, LearningPolicy

    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder) / "log.csv", 10**7
        for family, rewards in (
            (F.Bernoulli(), RNG.integers(0, 2, rows)),
            (F.Normal(), RNG.normal(size=rows)),
        ):
            pd.DataFrame(
                {"arm": RNG.choice([f"arm {k}" for k in range(6)], rows), "reward": rewards}
            ).to_csv(path, index=False)
            ours, read = (
                seconds(lambda family=family: bp.fit(path, family), 2),
                seconds(lambda: pd.read_csv(path), 2),
            )
            row(
                f"Fitting ten million {family.name} rows: time over read_csv",
                f"{ours / read:.2f}x",
                "at most 3x",
            )
    trial = model("stroke_trial")
    log = pd.DataFrame(
        [(name, *counts[:2]) for name, counts in trial["ARMS"].items()],
        columns=["arm", "successes", "count"],
    )
    budget = bp.Budget({name: counts[2] for name, counts in trial["ARMS"].items()}, 3)
    looped = 4000 * seconds(lambda: bp.lower_bound(trial["bandit"]))
    row(
        "A fit with 4,000 draws of M against lower_bound in a loop",
        f"{looped / seconds(lambda: bp.fit(log, F.Bernoulli(), budget)):,.0f}x",
        "target 20x",
    )
    agent, peer = (
        bp.Agent(P.Thompson(), TEN.setting),
        MAB(list(range(10)), LearningPolicy.ThompsonSampling()),
    )
    peer.fit([0], [1])
    ours = seconds(lambda: [agent.tell(agent.ask(), k % 2) for k in range(2000)])
    theirs = seconds(lambda: [peer.partial_fit([peer.predict()], [k % 2]) for k in range(2000)])
    row(
        f"ask and tell, {500 * ours:.1f} µs: against mabwiser", f"{theirs / ours:.0f}x", "target 2x"
    )


def start_up():
    def wall(*arguments, repeats=3, **environment):
        options = {
            "check": True,
            "capture_output": True,
            "cwd": folder,
            "env": os.environ | environment,
        }
        return seconds(
            lambda: subprocess.run([sys.executable, "-c", *arguments], **options),
            repeats,
            time.perf_counter,
        )

    report = (
        "import bandit_pp.cli as c; raise SystemExit(c.main())",
        "report",
        str(MODELS / "stroke_trial.py"),
    )
    with tempfile.TemporaryDirectory() as folder:
        heavy = wall("import pymc, cvxpy, arviz")
        row(
            "import bandit_pp: time over importing pymc, cvxpy and arviz",
            f"{wall('import bandit_pp') / heavy:.3f}x",
            "at most 0.2x",
        )
        warm = wall(*report)
        row(
            f"The README's report, {warm:.1f} s: time over those imports",
            f"{warm / heavy:.2f}x",
            "at most 3x",
        )
        cold = wall(
            "import os, tempfile; os.environ['NUMBA_CACHE_DIR'] = tempfile.mkdtemp(dir='.'); "
            f"{report[0]}",
            *report[1:],
            repeats=1,
        )
        row(f"The same with nothing compiled, {cold:.0f} s: time over warm", f"{cold / warm:.1f}x")
        own = (
            "import pymc as pm, time, bandit_pp as bp\n"
            "family = bp.family(lambda: pm.Gumbel('reward', pm.Normal('mu'), SCALE))()\n"
            "bandit = bp.Bandit([family.at(mu=mu) for mu in (0, 1)])\n"
            "bp.lower_bound(bandit), bp.simulate(bandit, horizon=1000, runs=10)"
        )
        fresh = wall(own.replace("SCALE", "1 + time.time() % 1"))
        again = wall(own.replace("SCALE", "1.5"))
        row(
            f"Bound and runs of a model seen before, {again:.1f} s: over imports",
            f"{again / heavy:.2f}x",
        )
        row(f"The same for a new model, {fresh:.1f} s: time over that", f"{fresh / again:.1f}x")


def candidates():
    lifetime = model("lifetimes")["lifetime"]
    times = []
    for side in (100, 316):
        shapes, scales = np.linspace(0.7, 3, side), np.linspace(0.5, 3, side)

        def work(shapes=shapes, scales=scales):
            family = lifetime().restricted_to(shape=shapes, scale=scales)
            arms = [family.at(shape=shapes[50], scale=scale) for scale in scales[[20, 50, 80]]]
            bp.lower_bound(bp.Bandit(arms))

        times.append(seconds(work, 1))
    row(
        f"Listing 100,000 Weibulls and finding M, {times[1]:.1f} s: over 10,000",
        f"{times[1] / times[0]:.1f}x",
        "10x is linear",
    )


def calls():
    """Milliseconds per call of the other public functions, on random Bernoulli problems."""
    table = {}
    for arms, resources in ((2, 0), (10, 1), (100, 2), (1000, 0), (1000, 3)):
        bandit = random_coins(arms, resources)
        runs = bp.simulate(bandit, runs=20, horizon=2000)
        log = pd.DataFrame(
            {"arm": range(arms), "successes": RNG.binomial(50, bandit.means), "count": 50}
        )
        agent, grid = (
            bp.Agent(None, bandit.setting, log=log),
            {0: {"p": np.linspace(0.1, 0.9, 100)}},
        )
        work = {
            "Bandit": (bp.Bandit, bandit.arms, bandit.budget),
            "allocate": (bp.allocate, bandit),
            "sweep, 100": (functools.partial(bp.sweep, parameters=grid), bandit),
            "summarize": (bp.summarize, runs),
            "compare": (bp.compare, runs),
            "fit": (bp.fit, log, F.Bernoulli(), bandit.budget),
            "Agent, log": (functools.partial(bp.Agent, log=log), None, bandit.setting),
            "ask": (agent.ask,),
            "explain": (agent.explain,),
        }
        table[arms, resources] = {
            k: 1e3 * seconds(functools.partial(*v), 1) for k, v in work.items()
        }
    print(pd.DataFrame(table).T.rename_axis(["arms", "resources"]).round(2).to_string())
