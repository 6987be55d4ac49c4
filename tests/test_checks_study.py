"""Checks of simulated policies: each passes a sound case and catches a planted fault."""

import dataclasses
import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.stats import binomtest

import bandit_pp as bp
from bandit_pp import checks, policies
from bandit_pp.checks.growth import FALSE_ALARM, growth_of
from bandit_pp.errors import InputError

MODELS = Path(__file__).parents[1] / "models"
COIN, NOISY = bp.families.Bernoulli(), bp.families.Normal(sigma=1)
GREEDY = policies.Index(lambda mean: mean, label="greedy")
GROWTH = [
    checks.policy_consistent,
    checks.uniformly_fast,
    checks.regret_growth,
    checks.every_arm_pulled,
    checks.pull_growth,
]


def problem(means, *budget, **options):
    return bp.Bandit(
        [NOISY.at(mu=mu) for mu in means], bp.Budget(*budget, **options) if budget else None
    )


def simulate(bandit, chosen, **size):
    return bp.simulate(bandit, chosen, seed=1, workers=1, **size)


FREE = problem([0, 1])
STRICT = problem([0, 1, 0.1], [1, 3, 2.5], 2)
AVERAGE = problem([0, 1, 0.1], [1, 3, 2.5], 2, rule="average")


@pytest.fixture(scope="module")
def free():
    chosen = [
        policies.KLUCB(),
        GREEDY,
        policies.ForcedSampling(),
        policies.UCB1(),
        policies.LeanUCB(),
    ]
    return simulate(FREE, chosen, runs=400)


@pytest.fixture(scope="module")
def strict():
    return simulate(STRICT, [policies.BlockUCB(), policies.LeanUCB()], horizon=2000, runs=20)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_exponent_interval_covers_at_its_level(power):
    rng, times, trials = np.random.default_rng(1), np.array([100.0, 300, 1000]), 2000
    curve = (times / 100) ** power / power if power else np.log(times)
    paths = 50 + curve + rng.normal(0, 0.5, (trials, 20, 3)).cumsum(axis=-1)
    low, high = np.transpose([growth_of(path, times, 0).exponent for path in paths])

    def covers(value):
        misses = int(((low > value) | (high < value)).sum())
        return binomtest(misses, trials, 2 * FALSE_ALARM, alternative="greater").pvalue > 1e-4

    assert covers(power)
    assert not covers(power + 0.5)


@pytest.mark.parametrize("check", GROWTH)
def test_greed_is_caught(check, free):
    assert check(free.sel(policy="KLUCB"), FREE).verdict == "consistent"
    assert check(free.sel(policy=["UCB1", "LeanUCB"]), FREE)
    result = check(free, FREE)
    assert (result.verdict, result.window) == ("inconsistent", (1000, 10_000))
    with pytest.raises(AssertionError, match="greedy"):
        result.require()


def test_forced_sampling_is_consistent_but_not_fast():
    bandit = problem([0, 2])
    runs = simulate(bandit, policies.ForcedSampling(), runs=30)
    assert checks.policy_consistent(runs, bandit).verdict == "consistent"
    assert checks.uniformly_fast(runs, bandit).verdict == "inconsistent"
    assert checks.regret_growth(runs, bandit, order="polynomial").verdict == "consistent"
    assert checks.regret_growth(runs, bandit, order="linear").verdict == "inconsistent"


def test_a_wrong_constant_or_order_is_caught(free):
    optimal, constant = free.sel(policy="KLUCB"), bp.lower_bound(FREE).constant
    assert checks.regret_growth(optimal, FREE, constant=constant)
    assert not checks.regret_growth(optimal, FREE, constant=constant / 5)
    assert not checks.regret_growth(free.sel(policy="UCB1"), FREE, constant=constant)
    assert not checks.regret_growth(optimal, FREE, order="linear")
    assert not checks.regret_growth(free.sel(policy="UCB1"), FREE, order="bounded")


def test_nothing_demands_regret_of_m_log_n():
    checks.run_all(FREE, simulate(FREE, policies.Oracle(), runs=20)).require()


def test_regret_is_bounded_where_m_is_zero():
    bandit = bp.Bandit([NOISY.restricted_to(mu=mus).at(mu=mus[0]) for mus in ([0, -1], [1, 2])])
    result = checks.regret_growth(simulate(bandit, policies.LikelihoodUCB(), runs=20), bandit)
    assert (result.verdict, result.numbers["order"]) == ("consistent", "bounded")


def test_near_ties_are_inconclusive():
    bandit = runpy.run_path(str(MODELS / "stroke_trial.py"))["bandit"]
    table = checks.run_all(
        bandit, simulate(bandit, [policies.BlockUCB(), GREEDY], runs=50)
    ).require()
    for name in ("policy_consistent", "uniformly_fast", "regret_growth", "pull_growth"):
        assert {each.verdict for each in table[name].findings} == {"inconclusive"}
    with pytest.raises(checks.CheckFailed, match="horizon is short"):
        table.require(conclusive=True)


def test_the_strict_rule_is_judged_in_every_round(strict):
    assert checks.budget_never_exceeded(strict, STRICT).verdict == "holds"
    for variable, value in (("lowest_balance", -1e-9), ("balance", 1e6), ("pulls", 1000)):
        tampered = strict.copy(deep=True)
        tampered[variable][1, 3, -2, -1] = value
        result = checks.budget_never_exceeded(tampered, STRICT)
        assert [each.verdict for each in result.findings] == ["holds", "fails"]


def test_other_budgets_are_judged_from_the_pulls(strict):
    means, costs = [0, 1, 0.1], [1, 3, 2.5]
    assert checks.budget_never_exceeded(strict, problem(means, costs, 1.9)).verdict == "fails"
    assert checks.budget_never_exceeded(strict, problem(means, costs, 2.1)).verdict == "holds"
    unrecorded = simulate(problem(means), policies.KLUCB(), horizon=100, runs=2)
    with pytest.raises(InputError, match="between its checkpoints"):
        checks.budget_never_exceeded(unrecorded, problem(means, costs, 3))


def test_tenths_add_up_exactly():
    bandit = problem([0, 1], [0.1, 0.1 + 0.2], 0.2)
    runs = simulate(bandit, policies.BlockUCB(), horizon=1000, runs=3)
    assert checks.budget_never_exceeded(runs, bandit).numbers["lowest balance"] == 0


def test_the_average_rule_allows_borrowing_but_not_overspending():
    class Spendthrift(policies.Policy):
        @staticmethod
        def choose(state):
            return 1

    runs = simulate(AVERAGE, [policies.ForcedSampling(), Spendthrift()], runs=100)
    borrowing, overspending = runs.isel(policy=0), runs.isel(policy=1)
    assert checks.budget_never_exceeded(borrowing, AVERAGE).verdict == "fails"
    assert checks.budget_kept_on_average(borrowing, AVERAGE).verdict == "consistent"
    assert checks.budget_kept_on_average(overspending, AVERAGE).verdict == "inconsistent"
    assert checks.policy_consistent(overspending, AVERAGE).verdict == "inconsistent"
    assert overspending["regret"][:, -1].max() < 0
    assert checks.regret_growth(overspending, AVERAGE).numbers["level"] > 0


@pytest.mark.parametrize("variable", ["regret", "optimality_effect", "feasibility_effect", "pulls"])
def test_the_decomposition_catches_one_wrong_entry(variable, strict):
    assert checks.regret_decomposition(strict, STRICT).verdict == "holds"
    tampered = strict.copy(deep=True)
    tampered[variable][0, 0, 10] += 1 if variable == "pulls" else 1e-6
    assert checks.regret_decomposition(tampered, STRICT).verdict == "fails"


def test_the_decomposition_catches_a_wrong_price(strict):
    bound = bp.lower_bound(STRICT)
    wrong = dataclasses.replace(bound.allocation, prices=1.01 * bound.allocation.prices)
    bound = dataclasses.replace(bound, allocation=wrong)
    assert checks.regret_decomposition(strict, STRICT, bound=bound).verdict == "fails"


def test_the_shares_of_the_thesis_experiment():
    names = runpy.run_path(str(MODELS / "two_machines.py"))
    bandit, chosen = names["bandit"], names["policies"]
    runs = simulate(bandit, chosen, runs=30)
    table = checks.run_all(bandit, runs, policies=chosen)
    for name in ("lock_on_shares", "index_monotone", "index_optimistic"):
        assert table[name].verdict == "consistent"
    assert table["regret_growth"].numbers["order"] == "linear"
    wrong = dataclasses.replace(chosen[1], C=900)
    assert checks.lock_on_shares(runs, bandit, wrong).verdict == "inconsistent"
    with pytest.raises(InputError, match="Give policies"):
        checks.lock_on_shares(runs, bandit)


@pytest.mark.parametrize("check", [*GROWTH, checks.regret_decomposition, checks.run_all])
def test_another_problem_is_refused(check, free):
    for other in (problem([0, 1.1]), problem([0, 1], [1, 3], 2), STRICT):
        with pytest.raises(InputError, match="problem that was simulated"):
            check(free, other)
    with pytest.raises(InputError, match="bound belongs"):
        check(free, FREE, bound=bp.lower_bound(STRICT))


AWKWARD = {
    "one arm": problem([0]),
    "ties": problem([1, 1, 0]),
    "degenerate": problem([1, 2, 2.5], [1, 2, 3], 2),
    "never affordable": problem([0, 5], [1, 3], 1),
    "average rule": AVERAGE,
    "a reserve": problem([0, 1, 0.2], [1 / 3, math.pi, 2.5], 2, reserve=500),
    "two resources": problem([0, 1, 2], {"a": [1, 5, 1], "b": [1, 1, 6]}, {"a": 3, "b": 3}),
    "M = 0": bp.Bandit([COIN.at(p=1), COIN.at(p=0.99)]),
    "mixed": bp.Bandit(
        [bp.families.Poisson().at(mu=1), NOISY.restricted_to(mu=[0, 2]).at(mu=0), COIN.at(p=0)]
    ),
    "many arms": problem(np.linspace(0, 3, 200)),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("bandit", AWKWARD.values(), ids=AWKWARD)
def test_run_all_serves_awkward_problems(bandit, tmp_path):
    checks.run_all(bandit).require()
    for horizon, count in ((1, 1), (500, 1), (500, 10)):
        runs = simulate(bandit, policies.LeanUCB(), horizon=horizon, runs=count)
        frame = checks.run_all(bandit, runs).require().to_frame()
    assert frame.index.name == "check"
    assert len(frame) < 20
    runs.to_netcdf(tmp_path / "runs.nc")
    with xr.open_dataset(tmp_path / "runs.nc") as reopened:
        assert checks.run_all(reopened, bandit).to_frame().equals(frame)
    checks.run_all(bandit, runs.isel(policy=0, time=-1)).require()


def test_an_infinite_constant_leaves_growth_open(free):
    bound = bp.lower_bound(FREE)
    bound = dataclasses.replace(bound, constant=math.inf, kl_inf=0 * bound.kl_inf)
    assert checks.run_all(FREE, free, bound=bound)["regret_growth"].verdict == "inconclusive"


def test_verdicts_print_their_evidence(strict):
    table = checks.run_all(STRICT, strict)
    for shown in (table, table["regret_growth"]):
        assert "beside M" in repr(shown)
        assert "beside M" in shown._repr_html_()


def test_built_in_families_need_no_pymc():
    code = (
        "import runpy, sys, bandit_pp as bp\n"
        "bp.checks.run_all(runpy.run_path(sys.argv[1])['bandit']).require()\n"
        "assert 'pymc' not in sys.modules"
    )
    command = [sys.executable, "-c", code, str(MODELS / "two_machines.py")]
    subprocess.run(command, check=True, cwd=MODELS.parent)
