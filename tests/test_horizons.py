"""Finite horizons: the default policy, the forecast, drawn truths, and what policies may ask."""

import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    COIN,
    FALSE_ALARM,
    NOISY,
    TEN_ARMS,
    F,
    P,
    agrees,
    choices,
    coins,
    drive,
    model,
    normals,
)

import bandit_pp as bp
from bandit_pp.checks.difficulty import difficulty_of
from bandit_pp.compiled.compiler import allocating
from bandit_pp.errors import InputError
from bandit_pp.learners import belief

BUDGET = bp.Budget([1, 4, 10], 5)


def final(bandit, policy, horizon, runs):
    return bp.simulate(bandit, policy, horizon=horizon, runs=runs, seed=1, checkpoints=1).isel(
        time=0
    )


def test_the_default_knows_the_horizon_and_an_agent_repeats_it():
    bandit = coins([0.3, 0.6, 0.9], BUDGET)
    assert final(bandit, None, 500, 1)["policy"] == "LeanUCB(horizon=500)"
    agent = bp.Agent(P.recommended(bandit, horizon=500), bandit.setting, seed=0)
    rewards = [arm.sample(500, seed=0, arm=i) for i, arm in bandit.arms.items()]
    assert drive(agent, rewards, 500) == choices(bandit, None, 500)


def test_the_level_is_the_documented_one():
    agent = bp.Agent(P.LeanUCB(horizon=1000), bp.Setting([NOISY] * 2, bp.Budget([1, 5], 2)), seed=1)
    for arm in [0] * 4 + [1] * 9:
        agent.tell(arm, 0.0, charge=False)
    agent.ask()
    level = np.log(1 + 0.5 * 1000 / (9 * 0.25 * (1 + 2 / 3) ** 1.25))
    assert agent.explain().table.at[1, "score"] == pytest.approx(
        np.sqrt(2 * (level + np.log(1 + level**2) / 4) / 9)
    )


@pytest.mark.parametrize(
    ("bandit", "horizon", "runs", "due"),
    [
        (coins([0.001, 0.002]), 100_000, 200, 1),
        (coins([0.01, 0.3, 0.6], bp.Budget([0, 1000, 1000], 1)), 100_000, 100, 0.001),
        (
            bp.Bandit(
                [F.Categorical([0, 1, 100]).at(p=p) for p in ([0.1, 0.9, 0], [0.98, 0, 0.02])]
            ),
            10_000,
            500,
            1,
        ),
    ],
)
def test_the_default_rarely_starves_the_best_arm(bandit, horizon, runs, due):
    starved = (final(bandit, None, horizon, runs)["pulls"][0, :, -1] < due * horizon / 10).sum()
    assert stats.binomtest(int(starved), runs, 0.01, "greater").pvalue > 0.01


def test_equal_observations_are_no_evidence_of_a_small_variance():
    rare = bp.Bandit([F.Categorical([0, 100]).at(p=[1 - p, p]) for p in (0.005, 0.01)])
    pulls = final(rare, P.LeanUCB(horizon=20_000, assume=F.Normal()), 20_000, 600)["pulls"][0, :, 1]
    assert stats.binomtest(int((pulls < 2000).sum()), 600, 0.02, "greater").pvalue > 0.01


def test_a_mixture_that_hides_mass_gets_thompson():
    @bp.family
    def spiked():
        w, far = pm.Beta("w", 1, 4), pm.Normal("far", 3, 2)
        pm.NormalMixture("reward", w=pm.math.stack([1 - w, w]), mu=pm.math.stack([0, far]), sigma=1)

    assert P.recommended(bp.Setting([spiked()] * 2), 100) == P.Thompson()
    assert P.recommended(bp.Setting([spiked(far=3)] * 2), 100) == P.LeanUCB(horizon=100)


def test_a_long_run_of_zeros_does_not_hold_the_lead():
    arms = [F.HurdleLogNormal().at(psi=psi, mu=3, sigma=0.7) for psi in (0.25, 0.002)]
    assert final(bp.Bandit(arms), None, 300, 30)["pulls"][0, :, 1].max() < 150


def test_the_forecast_allows_for_giving_up_a_dear_arm():
    bandit = normals([0, 0.13], bp.Budget([1, 4], 3.25))
    assert (
        0.5
        < bp.lower_bound(bandit).forecast(500) / final(bandit, None, 500, 2000)["regret"].mean()
        < 2
    )


def test_the_forecast_is_near_the_default_and_tends_to_the_bound():
    for bandit in (coins(TEN_ARMS), model("stroke_trial")["bandit"], model("five_arms")["bandit"]):
        bound, runs = bp.lower_bound(bandit), final(bandit, None, 10_000, 200)
        forecast = bound.forecast(10_000)
        assert 0.5 < forecast / runs["regret"].mean() < 2
        assert forecast.pulls.sum() == pytest.approx(10_000)
        assert bound.forecast(10**15) - bound.forecast(10**14) == pytest.approx(
            bound.constant * np.log(10)
        )
    assert bp.lower_bound(coins([0.5, 0.500001])).forecast(100) == pytest.approx(50e-6)
    assert bp.lower_bound(coins([1, 0.5])).forecast(100) == 0.5  # One pull settles it.


def test_forecast_pulls_use_up_the_budget_and_a_reserve_counts():
    for chances, costs, rate in (([0.3, 0.6, 0.9], [1, 4, 10], 5), ([0.3, 0.2, 0.9], [1, 8, 3], 2)):
        pulls = bp.lower_bound(coins(chances, bp.Budget(costs, rate))).forecast(100).pulls.values
        assert (pulls.sum(), pulls @ costs) == pytest.approx((100, 100 * rate))
    rich = coins([0.3, 0.9], bp.Budget([1, 10], 5, reserve=1000))
    regret = final(rich, None, 10_000, 20)["regret"].mean().item()
    assert bp.lower_bound(rich).forecast(10_000) == pytest.approx(regret, abs=0.6)  # One pull.


def test_a_plot_shows_the_bound_only_where_it_is_readable():
    def labels(bandit):
        ax = bp.plots.regret(bp.simulate(bandit, runs=20, seed=1), bp.lower_bound(bandit))
        return " ".join(each.get_text() for each in ax.get_legend().get_texts())

    assert "forecast" in labels(coins([0.5, 0.499]))
    assert "M log n" not in labels(coins([0.5, 0.499]))
    assert "M log n" in labels(coins([0.9, 0.1]))


def test_a_short_study_says_what_horizon_would_conclude():
    bandit = coins([0.5, 0.48])
    verdict = bp.checks.regret_growth(bp.simulate(bandit, runs=20, seed=1), bandit)
    named = int(re.search(r"about ([\d,]+) could conclude", repr(verdict))[1].replace(",", ""))
    bound = bp.lower_bound(bandit)
    assert difficulty_of(bound, 0.85 * named).short
    assert not difficulty_of(bound, named).short


def test_regret_over_uniform_priors():
    policies = [P.BayesOptimal(), P.Thompson(), P.LeanUCB(horizon=100), P.Oracle()]
    runs = final(bp.Setting([COIN] * 2), policies, 100, 20_000)
    optimum, thompson, default, oracle = runs["regret"]
    assert agrees(optimum, 200 / 3 - 64.91842065102297)
    assert agrees(thompson, 2.79, 0.01)
    assert (default.mean() < 2.4, oracle.max()) == (True, 0)
    assert stats.kstest(runs["true_p"].values.ravel(), "uniform").pvalue > FALSE_ALARM
    assert_allclose(
        runs["regret"],
        (100 * runs["true_value"] - (runs["pulls"] * runs["true_mean"]).sum("arm")).T,
        atol=1e-9,
    )


def test_drawn_truths_follow_declared_priors_and_do_not_depend_on_the_study(tmp_path):
    @bp.family
    def cut():
        mu = pm.Normal("mu", pm.Normal("centre", 0, 1), 1)
        pm.Potential("positive", pm.math.switch(mu > 0, 0, -np.inf))
        pm.Normal("reward", mu, 1)

    pair = COIN.restricted_to(p=[0.2, 0.7])
    setting = bp.Setting(
        [cut(centre=1), pair, F.Poisson(prior={"mu": pm.Gamma.dist(3, 2)})], BUDGET
    )
    runs = bp.simulate(setting, P.KLUCB(), horizon=60, runs=400, seed=1, checkpoints=1)
    for arm, law in {0: stats.truncnorm(-1, np.inf, 1), 2: stats.gamma(3, scale=0.5)}.items():
        assert stats.kstest(runs["true_mu"][:, arm], law.cdf).pvalue > FALSE_ALARM
    assert agrees(
        runs["reward"][0, :, 0] - (runs["pulls"][0, :, 0] * runs["true_mean"]).sum("arm"), 0
    )
    assert_allclose(
        runs["regret"], runs["optimality_effect"] + runs["feasibility_effect"], atol=1e-9
    )
    third = bp.Bandit([NOISY.at(mu=mu) for mu in runs["true_mean"][3].values], BUDGET)
    assert runs["true_value"][3] == pytest.approx(bp.allocate(third).value)
    fewer = bp.simulate(
        setting, P.KLUCB(), horizon=60, runs=9, seed=1, checkpoints=1, store=tmp_path / "s"
    )
    xr.testing.assert_equal(fewer.load(), runs.isel(run=slice(9)))
    with pytest.raises(InputError, match="one truth"):
        bp.checks.run_all(third, runs)


@pytest.mark.parametrize("family", [COIN, F.Bounded(0, 1)], ids=repr)
def test_truths_from_a_fit(family):
    fit = bp.fit(
        pd.DataFrame({"arm": ["a", "b"], "successes": [3, 9], "count": 30}), family, seed=1
    )
    runs = final(fit, P.EqualSplit(), 1000, 4000)
    assert_allclose(
        np.sort(runs["true_mean"], axis=0),
        np.sort(fit.tree["bound"]["means"].values.reshape(-1, 2), axis=0),
    )
    assert stats.linregress(runs["true_mean"].sum("arm"), runs["reward"][0]).slope == pytest.approx(
        500, abs=4 * 12 / (0.1 * 4000**0.5)
    )


@pytest.mark.parametrize("family", [NOISY, F.Poisson(), F.Bounded(0, 1)], ids=repr)
def test_no_truth_comes_from_an_improper_prior(family):
    with pytest.raises(InputError, match="prior.*imulate a Bandit or a Fit"):
        bp.simulate(bp.Setting([family] * 2))


@allocating
def _quantiles(subject, series, chances):
    belief.forget(subject)
    for x in series:
        belief.update(subject, x)
    for i in range(len(chances)):
        chances[i] = subject.quantile(chances[i])
    return chances


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("family", "series", "law", "tolerance"),
    [
        (COIN, [1, 0, 0, 1, 0], stats.beta(3, 4), 1e-9),
        (F.Poisson(), [2, 5], stats.gamma(8, scale=0.5), 1e-9),
        (F.Exponential(), [1, 2, 4], stats.invgamma(3, scale=7), 1e-9),
        (NOISY, [1, 2, 3, 6], stats.norm(3, 0.5), 1e-9),
        (F.Normal(), [1, 2, 3, 6], stats.t(2, 3, 1.75**0.5), 1e-9),
        (F.Categorical([0, 1]), [1, 0, 0, 1, 0], stats.beta(3, 4), 0.02),
        (COIN.from_model(), [1, 0, 0, 1, 0], stats.beta(3, 4), 0.05),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_posterior_quantiles(family, series, law, tolerance, sign):
    chances = np.array([0.01, 0.3, 0.5, 0.9, 0.99])
    subject = family.oriented(sign).belief({"draw", "quantile"})
    found = sign * _quantiles(subject, np.array(series, float), chances.copy())
    below = law.cdf(found) if sign > 0 else law.sf(found)
    assert_allclose(stats.norm.ppf(below), stats.norm.ppf(chances), atol=tolerance)


def test_quantiles_of_candidates():
    subject = COIN.restricted_to(p=[0.8, 0.2, 0.5]).belief({"draw", "quantile"})
    found = _quantiles(subject, np.ones(1), np.array([0, 0.13, 0.14, 0.46, 0.47, 1]))
    assert found.tolist() == [0.2, 0.2, 0.5, 0.5, 0.8, 0.8]


def test_bayes_ucb_and_an_index_that_takes_the_horizon():
    bayes = P.Index(lambda belief, t, horizon: belief.quantile(1 - 1 / (t * np.log(horizon))))
    bandit = coins([0.3, 0.5])
    rewards, pulled = (
        [arm.sample(60, seed=0, arm=i) for i, arm in bandit.arms.items()],
        choices(bandit, bayes, 60),
    )
    for t in range(2, 60):
        pulls = np.bincount(pulled[:t])
        wins = np.array([rewards[arm][:n].sum() for arm, n in enumerate(pulls)])
        scores = stats.beta.ppf(1 - 1 / (t * np.log(60)), 1 + wins, 1 + pulls - wins)
        assert scores[pulled[t]] == pytest.approx(scores.max())
    with pytest.raises(InputError, match="horizon="):
        bp.Agent(bayes, bandit.setting)
    assert (
        drive(bp.Agent(P.Index(bayes.formula, horizon=60), bandit.setting, seed=0), rewards, 60)
        == pulled
    )


@pytest.mark.parametrize("rule", ["strict", "average"])
def test_an_equal_split_keeps_the_budget(rule):
    for rate, shares in {5: [1 / 3] * 3, 2: [10 / 12, 1 / 12, 1 / 12]}.items():
        runs = final(
            coins([0.3, 0.6, 0.9], bp.Budget([1, 4, 10], rate, rule=rule)),
            P.EqualSplit(),
            12_000,
            1,
        )
        assert_allclose(runs["pulls"][0, 0], 12_000 * np.array(shares), atol=1)
        assert runs["lowest_balance"] >= (0 if rule == "strict" else -13)
