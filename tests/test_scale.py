"""Clusters, stores and caches."""

import os
import shutil
import subprocess
import sys
import time

import pytest
import xarray as xr
from support import COIN, ROOT, P, coins, model

import bandit_pp as bp
from bandit_pp.errors import InputError

FIVE = model("five_arms")["bandit"]
STUDY = {"policies": [P.KLUCB(), P.Thompson()], "horizon": 40_000, "runs": 400, "seed": 1}

ON_A_CLUSTER = """
import math, os, signal, threading, time
import numpy as np, pymc as pm, xarray as xr
from distributed import Client, LocalCluster
import bandit_pp as bp

@bp.family
def lifetime():
    pm.Weibull("reward", alpha=1.5, beta=pm.HalfNormal("scale", 3))

@bp.policies.Index
def mine(mean, pulls, t):
    return mean + math.sqrt(math.log(t) / pulls)

def kill_a_busy_worker(client, killed):
    while not killed:
        held = client.run_on_scheduler(
            lambda dask_scheduler: [
                task.state for task in dask_scheduler.tasks.values() if "remotely" in task.key
            ]
        )
        if 0 < len(held) < 8 and "processing" in held:
            killed.append(min(client.run(os.getpid).values()))
            os.kill(killed[0], signal.SIGKILL)
        time.sleep(0.01)

if __name__ == "__main__":
    bandit = bp.Bandit([lifetime().at(scale=s) for s in (1, 2, 3)], bp.Budget([1, 2, 4], 3))
    arm = lifetime().restricted_to(scale=[1, 2]).at(scale=1)
    coins = bp.Bandit([bp.families.Bernoulli().at(p=p) for p in (0.3, 0.6)])
    calls = [
        lambda **k: bp.simulate(bandit, [mine, bp.policies.KLUCB()], runs=400, seed=1, **k),
        lambda **k: bp.lock_on_times(arm, seed=1, **k),
        lambda **k: bp.stopping_times(coins, runs=50, seed=1, **k),
        lambda **k: bp.sweep(bandit, per_round=np.linspace(1, 5, 9), **k),
    ]
    local, killed = [call() for call in calls], []
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        threading.Thread(target=kill_a_busy_worker, args=(client, killed), daemon=True).start()
        for call, expected in zip(calls, local):
            xr.testing.assert_identical(call(client=client), expected)
        xr.testing.assert_identical(calls[0](client=client, store="runs.zarr").load(), local[0])
    assert killed
"""


def python(script, folder, **options):
    (folder / "script.py").write_text(script)
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options
    return subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(process):
    printed = process.communicate(timeout=400)[0]
    assert process.returncode == 0
    return printed


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(tmp_path):
    output(python(ON_A_CLUSTER, tmp_path))


def test_a_killed_study_resumes_to_the_same_result(tmp_path):
    store, marks = tmp_path / "runs.zarr", tmp_path / "runs.zarr/progress/finished/c"
    script = f"""
import runpy, bandit_pp as bp
from bandit_pp.policies import *
bandit = runpy.run_path({str(ROOT / "models/five_arms.py")!r})["bandit"]
bp.simulate(bandit, **{STUDY!r}, workers=1, store="runs.zarr")
"""
    with python(script, tmp_path) as process:
        while process.poll() is None and not (marks / "0/1").exists():
            time.sleep(0.005)
        process.kill()
    with xr.open_dataset(store, engine="zarr", consolidated=False) as partial:
        assert 0 < partial["regret"].isnull().mean() < 1
    first = store / "regret/c/0/0/0"
    written = first.stat().st_mtime_ns
    resumed = bp.simulate(FIVE, **STUDY | {"seed": None}, store=store)
    assert first.stat().st_mtime_ns == written
    xr.testing.assert_identical(resumed.load(), bp.simulate(FIVE, **STUDY))


def test_lock_on_times_stream_to_a_store(tmp_path):
    arm = COIN.restricted_to(p=[0.3, 0.7]).at(p=0.7)
    xr.testing.assert_identical(
        bp.lock_on_times(arm, seed=1, store=tmp_path).load(), bp.lock_on_times(arm, seed=1)
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "change",
    [
        {"bandit": coins([0.1, 0.3])},
        {"seed": 2},
        {"runs": 9},
        {"checkpoints": [4]},
        {"policies": P.Index(lambda mean: -mean)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_study_is_refused_and_the_store_untouched(change, tmp_path):
    study = {
        "bandit": coins([0.1, 0.2]),
        "policies": P.Index(lambda mean: mean),
        "horizon": 10,
        "runs": 8,
        "seed": 1,
    }
    bp.simulate(**study, store=tmp_path / "runs.zarr")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="a study with another"):
        bp.simulate(**study | change, store=tmp_path / "runs.zarr")
    assert contents(tmp_path) == before


def test_a_folder_of_other_files_is_no_store(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something else"):
        bp.simulate(FIVE, horizon=5, store=tmp_path)
    assert list(contents(tmp_path).values()) == [b"mine"]


SAMPLE = """
import bandit_pp as bp
from bandit_pp.families.builtin.binomial import _flip
print(bp.families.Bernoulli().at(p=0.5).sample(100, seed=1).mean())
print(sum(_flip.stats.cache_hits.values()))
"""


def test_caches_hit_and_never_outlive_an_edit_in_another_file(tmp_path):
    shutil.copytree(
        ROOT / "bandit_pp", tmp_path / "bandit_pp", ignore=shutil.ignore_patterns("__pycache__")
    )
    cold, warm = (output(python(SAMPLE, tmp_path)).split() for _ in range(2))
    assert (cold[1], warm) == ("0", [cold[0], "1"])
    source = tmp_path / "bandit_pp/compiled/random.py"
    source.write_text(source.read_text().replace("2.0**-53", "2.0**-63"))
    assert output(python(SAMPLE, tmp_path)).split() == ["1.0", "0"]


def test_an_install_with_nowhere_to_cache_works(tmp_path):
    shutil.copytree(
        ROOT / "bandit_pp", tmp_path / "bandit_pp", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in tmp_path.rglob("__init__.py"):  # A file in the way blocks even the superuser.
        (package.parent / "__pycache__").touch()
    blocked = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "script.py")
    )
    assert 0.3 < float(output(python(SAMPLE, tmp_path, **blocked)).split()[0]) < 0.7
    assert not list(tmp_path.rglob("*.nbi"))


def test_cached_kernels_call_only_code_that_their_key_covers():
    import gc

    from bandit_pp.compiled.compiler import Kernel, imported_by

    bp.simulate(FIVE, horizon=1)
    ours = [each for each in gc.get_objects() if type(each) is Kernel and each._cache.cache_path]
    assert len(ours) > 100
    for kernel in ours:
        for name in kernel.py_func.__code__.co_names:
            if isinstance(callee := kernel.py_func.__globals__.get(name), Kernel):
                assert callee.sources <= set().union(*map(imported_by, kernel.sources)), kernel
