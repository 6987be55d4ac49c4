"""The stopping rule: its error rate, its speed, and what it tells a user."""

import functools
import runpy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import COIN, FALSE_ALARM, ROOT, SIGMAS, P, coins, drive, linear, normals

import bandit_pp as bp
from bandit_pp.errors import InputError

ERROR = 0.3  # High, so that a rule which errs too often is caught in few runs.


@functools.cache
def kinds():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "analyses")
        return runpy.run_path(str(ROOT / "analyses/stopping.py"))["KINDS"]


@pytest.mark.parametrize("kind", kinds())
def test_each_kind_of_family_keeps_the_error_and_still_stops(kind):
    size = {"error": ERROR, "seed": 1, "max_steps": 400, "runs": 150}
    for gap in (0, 0.03):
        times = bp.stopping_times(kinds()[kind](gap), **size)
        assert (~times["correct"]).mean() < ERROR
    clear = bp.stopping_times(kinds()[kind](1), runs=10, seed=1, max_steps=20_000)
    assert not clear["censored"].any()
    assert clear["correct"].all()


@pytest.mark.parametrize("policy", [P.Thompson(), P.LeanUCB(), P.EqualSplit()], ids=repr)
def test_the_error_holds_under_any_policy(policy):
    times = bp.stopping_times(coins([0.5] * 3), policy, error=0.1, max_steps=3000, runs=400, seed=2)
    bp.checks.error_rate(times).require(conclusive=True)


def test_the_check_catches_a_rule_that_errs():
    times = bp.stopping_times(coins([0.5, 0.5]), error=0.9, max_steps=3000, runs=500, seed=1)
    assert bp.checks.error_rate(times, error=0.01).verdict == "inconsistent"
    assert bp.checks.error_rate(times.isel(run=[0]), error=0.01).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("chances", "aim"), [([0.5, 0.45, 0.43, 0.4], 8800), ([0.3, 0.21, 0.2, 0.19, 0.18], 2800)]
)
def test_garivier_and_kaufmanns_problems(chances, aim):
    times = bp.stopping_times(coins(chances), error=0.1, runs=1000, seed=1)
    mean, error = bp.summarize(times).loc["mean"]
    assert bp.sample_complexity(coins(chances)).pulls(0.1) < mean < aim - SIGMAS * error
    bp.checks.error_rate(times).require(conclusive=True)


def test_a_tolerance_ends_a_tie():
    times = bp.stopping_times(normals([0, 0, -0.22]), tolerance=0.2, runs=200, seed=1)
    assert not times["censored"].any()
    assert (times["correct"] == (times["shares"].sel(arm=2) == 0)).all()


def test_candidates_have_the_exact_bayes_factor():
    family = COIN.restricted_to(p=[0.3, 0.6])
    agent = bp.Agent(None, bp.Setting([family, family]))
    agent.tell([0] * 20 + [1] * 20, [1] * 13 + [0] * 7 + [1] * 5 + [0] * 15)
    first, second = (stats.binom.pmf(wins, 20, [0.3, 0.6]) for wins in (13, 5))
    rival = max(first[0] * second[0], first[1] * second[1])
    exact = np.log(first.mean() * second.mean() / rival / 2)
    assert agent.decide().evidence == pytest.approx(exact, abs=1e-6)


def test_a_joint_models_evidence_is_below_its_likelihood_ratio():
    features = np.array([[1, 0], [1, 1], [1, 2.0]])
    arms = np.tile([0, 1, 2], 30)
    rewards = np.random.default_rng(1).normal(0.6 * arms)
    agent = bp.Agent(P.Thompson(), bp.Setting(linear(features)))
    agent.tell(arms, rewards)
    ratio = np.polyfit(arms, rewards, 1)[0] ** 2 * 60 / 2  # Against a slope of 0.
    assert ratio - 12 < agent.decide(error=1e-9).evidence < ratio


def test_an_agent_stops_when_the_simulation_does():
    bandit = coins([0.3, 0.55, 0.7], bp.Budget([1, 2, 4], 3))
    steps = bp.stopping_times(bandit, runs=1, seed=4)["stopping_time"].item()
    agent = bp.Agent(P.Identify(), bandit.setting, seed=4)
    rewards = [iter(arm.sample(steps, seed=4, arm=i)) for i, arm in enumerate(bandit.arms.values())]
    drive(agent, rewards, steps - 1)
    assert not agent.decide().settled
    drive(agent, rewards, 1)
    assert agent.decide().shares.values == pytest.approx([0, 0.5, 0.5])
    assert agent.decide().settled
    assert bp.fit(agent.log, bandit.setting, seed=1).decide().settled


@pytest.mark.parametrize("budget", [None, bp.Budget({"a": 5, "b": 1, "c": 2}, 3)])
def test_more_pulls_is_what_the_same_rates_would_need(budget):
    rates = {"a": 0.5, "b": 0.4, "c": 0.44}
    bandit = bp.Bandit({k: COIN.at(p=p) for k, p in rates.items()}, budget)
    log = pd.DataFrame({"arm": list(rates), "successes": [50, 40, 44], "count": 100})
    more = bp.fit(log, bandit.setting, seed=1).decide().more_pulls
    median = bp.stopping_times(bandit, runs=60, seed=1)["stopping_time"].median()
    assert 1 / 1.6 < (300 + more) / median < 1.6


def test_what_a_decision_says_without_data_and_at_a_tie():
    agent = bp.Agent(None, bp.Setting({"a": COIN, "b": COIN}))
    assert not agent.decide()
    assert np.isnan(agent.decide().more_pulls)
    agent.tell(["a", "b"] * 400, [0, 0, 1, 1] * 200)
    assert agent.decide().more_pulls == np.inf
    assert agent.decide(tolerance=0.2).settled
    with pytest.raises(InputError, match="error is 0"):
        agent.decide(error=0)


@pytest.mark.parametrize("family", [COIN, bp.families.Normal()], ids=repr)
def test_counts_give_what_single_pulls_give(family):
    log = pd.DataFrame({"arm": list("aabb"), "reward": [0, 1] * 2, "count": [70, 30, 50, 60]})
    single = log.loc[log.index.repeat(log["count"]), ["arm", "reward"]].sample(
        frac=1, random_state=1
    )
    agents = [bp.Agent(None, bp.Setting({"a": family, "b": family}), log=x) for x in (log, None)]
    agents[1].tell(single["arm"], single["reward"])
    assert agents[0].decide().evidence == pytest.approx(agents[1].decide().evidence)


def test_a_trillion_pulls_are_judged():
    log = pd.DataFrame({"arm": ["a", "b"], "successes": [10**11, 10**11 + 10**7], "count": 10**12})
    assert bp.fit(log, COIN, seed=1).decide().settled


def test_the_gain_over_an_equal_split_covers_at_a_tie():
    rng, missed = np.random.default_rng(1), 0
    for _ in range(60):
        log = pd.DataFrame({"arm": range(6), "successes": rng.binomial(200, 0.5, 6), "count": 200})
        missed += bp.fit(log, COIN, draws=1000, seed=1).gain_over_equal_split()[1] > 0
    assert stats.binom.sf(missed - 1, 60, 0.025) > FALSE_ALARM


def test_censored_times_go_through_summaries_plots_and_stores(tmp_path):
    size = {"runs": 200, "seed": 1, "max_steps": 300}
    times = bp.stopping_times(coins([0.7, 0.45]), **size)
    table = bp.summarize(times)
    assert 0 < table.at["censored", "estimate"] < 100
    assert np.isnan(table.at["mean", "estimate"])
    assert table.at["mean", "at_least"] == times["stopping_time"].mean()
    assert table.at["median", "estimate"] == np.sort(times["stopping_time"])[99]
    assert "stopping" in bp.plots.lock_on_histogram(times).get_xlabel()
    assert "stopping" in bp.plots.lock_on_survival(times).get_ylabel()
    plt.close("all")
    stored = bp.stopping_times(coins([0.7, 0.45]), **size, store=tmp_path / "s.zarr", workers=1)
    xr.testing.assert_equal(stored.load(), times)
