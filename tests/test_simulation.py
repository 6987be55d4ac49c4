"""Datasets, seeds, interrupts, memory, and summaries."""

import json
import os
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from support import COIN, ROOT, F, P, coins, model, normals

import bandit_pp as bp
from bandit_pp.errors import InputError

FIVE = model("five_arms")["bandit"]
BOTH = [P.BlockUCB(), P.Thompson()]


def test_runs_differ_from_each_other_and_not_with_workers():
    one, two, five = (
        bp.simulate(FIVE, BOTH, horizon=1000, runs=1000, seed=1, workers=k) for k in (1, 2, 5)
    )
    xr.testing.assert_identical(one, two)
    xr.testing.assert_identical(one, five)
    assert len(np.unique(one["reward"][0, :, -1])) == 1000
    assert not one.equals(bp.simulate(FIVE, BOTH, horizon=1000, runs=1000, seed=2))


def test_a_fresh_seed_is_recorded():
    runs = bp.simulate(FIVE, horizon=50)
    xr.testing.assert_identical(runs, bp.simulate(FIVE, horizon=50, seed=runs.attrs["seed"]))


def test_regret_is_the_gap_times_the_pulls():
    runs = bp.simulate(coins([0.5, 0.4]), P.UCB1(), horizon=100, runs=5, seed=1)
    assert_allclose(runs["regret"], 0.1 * runs["pulls"].sel(arm=1), rtol=1e-14)


def test_policies_share_each_arms_observations():
    runs = bp.simulate(FIVE, BOTH, horizon=200, runs=3, seed=7).isel(run=2, time=-1)
    for policy in runs["policy"]:
        pulls = runs["pulls"].sel(policy=policy).values
        drawn = sum(
            arm.sample(pulls[j], seed=7, run=2, arm=j).sum()
            for j, arm in enumerate(FIVE.arms.values())
        )
        assert runs["reward"].sel(policy=policy) == pytest.approx(drawn)


def test_the_lowest_balance_covers_every_round():
    bandit = normals([1, 3], bp.Budget([1, 5], 2, rule="average"))
    size = {"horizon": 300, "runs": 5, "seed": 1}
    every = bp.simulate(bandit, P.ForcedSampling(), checkpoints=range(1, 301), **size)
    lowest = bp.simulate(bandit, P.ForcedSampling(), checkpoints=1, **size)["lowest_balance"]
    assert (lowest.isel(time=0) == every["balance"].min("time")).all()


@pytest.mark.parametrize(
    "result",
    [
        lambda: bp.simulate(model("stroke_trial")["bandit"], BOTH, horizon=30, runs=3),
        lambda: bp.simulate(
            bp.Bandit({"<b>& é": COIN.restricted_to(p=[0, 1]).at(p=1), "$": COIN.at(p=0)}),
            horizon=9,
        ),
        lambda: bp.lock_on_times(COIN.restricted_to(p=[0.3, 0.7]).at(p=0.3), runs=5),
        lambda: bp.sweep(FIVE, per_round=[0.5, 4]),
        lambda: bp.sweep(coins([0.2, 0.4]), parameters={0: {"p": [0.1, 0.5]}}),
        lambda: bp.estimate(COIN.restricted_to(p=[0.3, 0.7]).at(p=0.3), [0, 1]),
    ],
)
def test_results_round_trip_through_netcdf(result, tmp_path):
    dataset = result()
    dataset.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), dataset)
    assert dataset.attrs["format_version"] == 1


def test_attributes_record_the_study():
    runs = bp.simulate(FIVE, [P.KLUCB(c=3), P.KLUCB(c=3)], horizon=1, runs=1)
    assert runs["policy"].values.tolist() == ["KLUCB(c=3)", "KLUCB(c=3) (2)"]
    assert json.loads(runs.attrs["policies"])["KLUCB(c=3)"]["c"] == 3
    assert json.loads(runs.attrs["problem"])["arms"][2]["truth"] == {"mu": 4.5}


def test_memory_does_not_grow_with_the_horizon():
    def peak(horizon):
        tracemalloc.start()
        bp.simulate(FIVE, P.UCB1(), horizon=horizon, runs=1, workers=1, checkpoints=20)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(10)
    assert peak(10**7)[0] < peak(10**4)[0] + 100_000


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="GB.*store="):
        bp.simulate(FIVE, runs=10**12)


@pytest.mark.parametrize(
    "call",
    [
        "bp.simulate(bp.Bandit([arm] * 3), horizon=10**13, runs=4, progress=True)",
        "bp.lock_on_times(arm, max_steps=10**13, progress=True)",
    ],
)
def test_long_work_shows_a_bar_and_stops_on_an_interrupt(call):
    script = f"""
import bandit_pp as bp, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
arm = bp.families.Bernoulli().restricted_to(p=[0.5, 0.500001]).at(p=0.5)
try:
    {call}
except KeyboardInterrupt:
    print("stopped")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script], cwd=ROOT, **pipes) as process:
        try:
            assert b"0%|" in process.stderr.read(20)
            time.sleep(0.3)
            start = time.monotonic()
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == b"stopped\n"
            assert time.monotonic() - start < 1
        finally:
            process.kill()


def test_importing_the_package_and_using_built_in_families_leaves_pymc_alone():
    script = """
import sys, bandit_pp as bp
assert "numpy" not in sys.modules
bp.simulate(bp.Bandit([bp.families.Bernoulli().at(p=0.5)]), horizon=5)
assert not {"pymc", "cvxpy", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, env=os.environ)


def test_summaries_match_scipy():
    runs = bp.simulate(FIVE, BOTH, horizon=1000, runs=500, seed=1)
    table, regrets = (
        bp.summarize(runs, time=100),
        runs["regret"].sel(time=100, policy="Thompson").values,
    )
    row = table.loc["Thompson"]
    assert row.iloc[:3].tolist() == pytest.approx(
        [regrets.mean(), stats.sem(regrets), regrets.std(ddof=1)]
    )
    ordered = np.sort(regrets)
    assert row["hdi_high"] - row["hdi_low"] == pytest.approx((ordered[450:] - ordered[:-450]).min())
    assert bp.summarize(runs, "pulls").loc["BlockUCB", "mean"].sum() == pytest.approx(1000)
    assert np.isnan(bp.summarize(runs.isel(run=[0], policy=0))["standard_error"]).all()


def test_comparisons_are_paired():
    runs = bp.simulate(FIVE, BOTH, horizon=1000, runs=500, seed=1)
    table, final = bp.compare(runs, baseline="BlockUCB"), runs["regret"].values[:, :, -1]
    statistic = table.at["Thompson", "difference"] / table.at["Thompson", "difference_error"]
    assert statistic == pytest.approx(stats.ttest_rel(final[1], final[0]).statistic)
    assert table["mean"].is_monotonic_increasing


def test_the_average_rule_is_ranked_by_the_optimality_effect():
    bandit = bp.Bandit(
        [F.Poisson().at(mu=mu) for mu in (1, 2, 9)], bp.Budget([1, 5, 9], 2, rule="average")
    )
    runs = bp.simulate(bandit, [P.ForcedSampling(), P.KLUCB()], runs=50, seed=1)
    assert bp.summarize(runs).at["ForcedSampling", "mean"] < 0
    table = bp.compare(runs)
    assert table.index[0] == "KLUCB"
    assert table.at["ForcedSampling", "overspend of cost"] > 100
