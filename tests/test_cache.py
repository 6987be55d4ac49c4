"""A damaged or half-written compile cache costs time, and never gives a wrong answer."""

import errno
import subprocess
import sys
import time
import types

import pytest
from support import ROOT

from bandit_pp.compiled import compiler


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Define ``add`` in a file of the package, as a new process would."""
    monkeypatch.setattr(compiler, "_PACKAGE", tmp_path)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "adding", module := types.ModuleType("adding"))

    def define(amount):
        (file := tmp_path / "adding.py").write_text(f"def add(x):\n    return x + {amount}\n")
        compiler._digest.cache_clear()
        exec(compile(file.read_text(), str(file), "exec"), vars(module))
        return compiler.kernel(module.add)

    return define


def fill_the_disk(patch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(compiler._Files, "_save_data", fail)


def test_a_full_disk_leaves_no_old_code_under_the_new_key(define, monkeypatch):
    assert define(1)(0) == 1
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        assert define(2)(0) == 2
    assert define(2)(0) == 2


def test_a_full_disk_leaves_no_code_of_another_signature(define, monkeypatch, tmp_path):
    assert define(1)(0) == 1
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        assert define(1)(0.5) == 1.5
    assert define(1)(0.5) == 1.5


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[:-20], lambda old: old[:-60] + bytes(20) + old[-40:]],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_file_is_compiled_afresh_and_replaced(suffix, damage, define, tmp_path):
    define(1)(0)
    file = next(tmp_path.rglob(f"*.{suffix}"))
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        add = define(1)
        assert (add(0), sum(add.stats.cache_hits.values())) == (1, hits)


STUDY = """
import sys
import numpy as np, pymc as pm, bandit_pp as bp
from numba.core import event

@bp.family
def waits():
    pm.Gamma("reward", float(sys.argv[1]), pm.LogNormal("rate"))

@bp.family(arms=3)
def line():
    pm.Poisson("reward", pm.math.exp(pm.Normal("slope") * np.arange(3)), dims="arm")

with event.install_recorder("numba:run_pass") as passes:
    for bandit in (bp.Bandit([waits().at(rate=r) for r in (1, 2)]), bp.Bandit(line().at(slope=1))):
        runs = bp.simulate(bandit, horizon=50, runs=2, seed=1)
        print(bp.lower_bound(bandit).allocation.value, float(runs["regret"].sum()))
print(len(passes.buffer))
"""


def test_a_second_process_compiles_nothing_and_an_edited_model_is_compiled_anew():
    def run(shape):
        command = [sys.executable, "-c", STUDY, repr(shape)]
        *results, passes = subprocess.check_output(command, cwd=ROOT, text=True).split()
        return list(map(float, results)), int(passes)

    shape = 2 + time.time() % 1  # A model that no earlier test run has left in the cache.
    (first, compiled), (second, recompiled), (edited, _) = run(shape), run(shape), run(2 * shape)
    assert compiled > recompiled == 0
    assert first == second
    assert (first[0], edited[0]) == pytest.approx((shape, 2 * shape))
