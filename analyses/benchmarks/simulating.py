"""Sections that time simulations."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import plain
from timing import HERE, RNG, TEN, F, P, model, per_pull, random_coins, row, seconds

import bandit_pp as bp

PEERS = {  # Each one's Python, and what it needs.
    "smpybandits": ("3.10", "SMPyBandits==0.9.7", "numpy==1.26.*", "scipy==1.13.*"),
    "pymab": ("3.12", "pymab==2.0.1"),
    "xbandits": ("3.12", "xbandits==0.0.1.dev0", "numpy"),
}


def peer_rates(name):
    python, *needs = PEERS[name]
    command = ["uv", "run", "--quiet", "--no-project", "--python", python]
    command += [*(f"--with={each}" for each in needs), "python", str(HERE / "peers.py"), name]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])


def loops(with_peers=False):
    five = model("five_arms")["bandit"]
    peers = {name: peer_rates(name) for name in PEERS} if with_peers else {}
    for name, bandit, policy, loop, runs, target in [
        ("UCB1", TEN, P.UCB1(), plain.ucb1, 500, 1.5),
        ("KL-UCB", TEN, P.KLUCB(), plain.kl_ucb, 5, 30),
        ("Thompson", TEN, P.Thompson(), plain.thompson, 100, 2),
        ("BlockUCB, five arms", five, P.BlockUCB(), plain.block_ucb, 500, 1),
        ("LeanUCB, five arms", five, P.LeanUCB(), plain.lean_ucb, 500, 1),
    ]:
        ours = per_pull(bandit, policy, max(runs, 300))
        theirs = seconds(lambda loop=loop, runs=runs: loop(10_000, runs, RNG)) / (runs * 10_000)
        row(
            f"{name}, {1e-6 / ours:.1f} M pulls/s: against the plain loop",
            f"{theirs / ours:.2f}x",
            f"target {target}x",
        )
        for peer, rates in peers.items():
            if name in rates:
                row(f"    against {peer}", f"{1 / ours / rates[name]:,.1f}x")


def peers():
    loops(with_peers=True)


def scaling():
    one, two = (per_pull(TEN, P.Thompson(), 400, workers=workers) for workers in (1, 2))
    row("Two threads against one", f"{one / two:.2f}x", "target 1.8x")
    short = per_pull(TEN, P.Thompson(), 100_000, horizon=100, repeats=2)
    row(
        "100,000 runs of 100 rounds: time per pull over long runs'",
        f"{short / one:.2f}x",
        "at most 3x",
    )


def memory():
    script = (
        "import resource, sys, bandit_pp as bp;"
        "arms = [bp.families.Poisson().at(mu=mu) for mu in (10, 20, 30)];"
        "bp.simulate(bp.Bandit(arms, bp.Budget([1, 3, 4], 2)), horizon=int(sys.argv[1]), runs=1);"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    _, short, long = (
        int(subprocess.check_output([sys.executable, "-c", script, str(10**k)])) for k in (1, 4, 8)
    )
    row("Peak memory at a horizon of 1e8 over that at 1e4", f"{long / short:.2f}x", "flat")


def families():
    """Each problem has three arms, whose first parameter is 100%, 80% and 60% of the one given."""

    def three(family, **truth):
        name, value = next(iter(truth.items()))
        return bp.Bandit([family.at(**truth | {name: k * value}) for k in (1, 0.8, 0.6)])

    sys.path.insert(0, str(HERE.parents[1]))
    from analyses.learner_contract.first_models import CASES

    table, normal = {}, three(F.Normal(), mu=1, sigma=1)
    for case in CASES:
        if len(case.axes) > 1 and case.name != "parity process":
            bandit = three(case.family(), **case.truth)
            table[case.name, len(case.axes)] = {
                p.name: per_pull(bandit, p, 40, repeats=2) / per_pull(normal, p, 400, repeats=2)
                for p in (P.LeanUCB(), P.KLUCB(), P.IMED(), P.Thompson())
            }
    print("A declared model's time for a pull, over that of Normal(): at most 40x, aiming for 10x")
    print(pd.DataFrame(table).T.rename_axis(["model", "free"]).round().astype(int).to_string())


def lock_on():
    arm = model("two_machines")["bandit"].arms["machine 1"]
    ours = seconds(lambda: bp.lock_on_times(arm, runs=100_000, seed=1, workers=1))
    row(
        "Lock-on, 100,000 runs, against NumPy with a horizon",
        f"{seconds(lambda: plain.lock_on_numpy(100_000, RNG), 2) / ours:.2f}x",
        "target 5x",
    )
    times = []
    for count in (100, 1000):
        many = (
            F.AR1(mu=0, rho=0.145)
            .restricted_to(sigma=[8, *np.linspace(10, 11, count - 1)])
            .at(sigma=8)
        )
        times.append(
            seconds(lambda many=many: bp.lock_on_times(many, runs=1000, seed=1, workers=1), 2)
        )
    row(
        "Lock-on with 1,000 candidates: time over 100",
        f"{times[1] / times[0]:.1f}x",
        "10x is linear",
    )


def stopping():
    for chances, limit, aim in (
        ([0.5, 0.45, 0.43, 0.4], 14_300, 8_800),
        ([0.3, 0.21, 0.2, 0.19, 0.18], 4_600, 2_800),
    ):
        bandit = bp.Bandit([F.Bernoulli().at(p=p) for p in chances])

        def work(bandit=bandit):
            return bp.stopping_times(bandit, error=0.1, runs=300, seed=1, workers=1)

        steps = work()["stopping_time"].values
        step = seconds(work, 3) / steps.sum()
        ratio = step / per_pull(bandit, P.KLUCB(), 300, int(steps.mean()))
        row(f"Pulls to stop on {len(chances)} arms", f"{steps.mean():,.0f}", f"{limit}; aim {aim}")
        row(f"    a step, {1e6 * step:.2f} us: over one of KLUCB", f"{ratio:.1f}x", "at most 20x")


def many_arms():
    """Nanoseconds per pull, with chances drawn evenly from 0.05 to 0.7."""
    rng, table = np.random.default_rng(2), {}
    for resources in (0, 1):
        for policy in [P.UCB1(), P.KLUCB(), P.LeanUCB(), P.IMED(), P.Thompson(), P.BlockUCB()]:
            table[resources, policy.name] = policy, {10: [], 100: [], 1000: []}
    del table[0, "BlockUCB"]
    for _ in range(4):  # Problems. Their sizes take turns, so that a slow spell hits all alike.
        for arms, horizon, runs in ((10, 10_000, 60), (100, 30_000, 20), (1000, 200_000, 3)):
            coins = [F.Bernoulli().at(p=p) for p in rng.uniform(0.05, 0.7, arms)]
            budgets = None, bp.Budget([1, *rng.uniform(1, 10, arms - 1)], 4)
            for (resources, _), (policy, times) in table.items():
                bandit = bp.Bandit(coins, budgets[resources])
                times[arms].append(1e9 * per_pull(bandit, policy, runs, horizon, repeats=1))
    means = {key: {k: np.mean(v) for k, v in times.items()} for key, (_, times) in table.items()}
    frame = pd.DataFrame(means).T.rename_axis(["resources", "policy"])
    print(frame.round().astype(int).assign(ratio=(frame[1000] / frame[10]).round(1)).to_string())
    many = bp.Bandit(coins)
    row("Setting up a call, for each arm", f"{1e3 * per_pull(many, P.KLUCB(), 1, 1):.0f} µs")


def wide():
    """Nanoseconds per pull by policy, and milliseconds per call, on random Bernoulli problems."""
    policies = [
        P.LeanUCB(),
        P.BlockUCB(),
        P.KLUCB(),
        P.IMED(),
        P.Thompson(),
        P.UCB1(),
        P.LaiRobbins(),
        P.ForcedSampling(),
    ]
    table = {}
    for arms in (2, 10, 100, 1000):
        for resources in range(4):
            bandit = random_coins(arms, resources)
            runs = bp.simulate(bandit, runs=20, horizon=2000)
            cells = {
                p.name: 1e9 * per_pull(bandit, p, max(200 // arms, 1), repeats=1) for p in policies
            }
            for name, call in (
                ("bound", bp.lower_bound),
                ("checks", lambda b, runs=runs: bp.checks.run_all(b, runs)),
            ):
                cells[f"{name}, ms"] = 1e3 * seconds(
                    lambda call=call, bandit=bandit: call(bandit), 1
                )
            table[arms, resources] = cells
    print(pd.DataFrame(table).T.rename_axis(["arms", "resources"]).round().astype(int).to_string())
    arms = {
        "Binomial": lambda q: F.Binomial(20).at(p=q),
        "Normal": lambda q: F.Normal(sigma=1).at(mu=q),
        "Normal, sigma unknown": lambda q: F.Normal().at(mu=q, sigma=1),
        "Poisson": lambda q: F.Poisson().at(mu=20 * q),
        "Exponential": lambda q: F.Exponential().at(scale=q),
        "Categorical": lambda q: F.Categorical(range(4)).at(p=[(1 - q) / 2] * 2 + [q / 2] * 2),
        "AR1, 9 candidates": lambda q: (
            F.AR1(rho=0.5, sigma=1).restricted_to(mu=np.arange(1, 10) / 10).at(mu=round(q, 1))
        ),
    }
    table = {}
    for name, make in arms.items():
        for count in (2, 10, 100, 1000):
            bandit = bp.Bandit(map(make, RNG.uniform(0.1, 0.9, count)))
            table[name, count] = {
                p.name: 1e9 * per_pull(bandit, p, max(200 // count, 1), repeats=1)
                for p in policies[:1] + policies[2:5]
            }
    print(
        pd.DataFrame(table)
        .T.rename_axis(["family", "arms"])
        .round()
        .astype(int)
        .unstack()
        .to_string()
    )
