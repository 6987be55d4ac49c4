"""Lock-on times, error probabilities and the thesis's policies, against outside references."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from statsmodels.tsa.arima_process import arma_acovf
from support import COIN, FALSE_ALARM, NOISY, SIGMAS, F, P, agrees, model
from test_dependent import CHAIN, PAIR

import bandit_pp as bp
from bandit_pp.errors import InputError

MACHINES = model("two_machines")["bandit"]
FIRST, SECOND = MACHINES.arms.values()
PHI = P.LockOnIndex(C=1000, score=lambda rho, sigma: 2 / sigma)


def test_lock_on_with_exact_ties():
    times = bp.lock_on_times(PAIR.at(p=0.7), runs=100_000, seed=1)
    assert agrees(times["lock_on_time"], 5.25)
    assert agrees(times["lock_on_time"] == 0, 0.4)
    assert (times["ville_bound"] < 1e-9).all()
    assert not times["censored"].any()


def test_lock_on_of_normals_one_sigma_apart():
    times = bp.lock_on_times(NOISY.restricted_to(mu=[0, 1]).at(mu=0), runs=100_000, seed=1)
    assert agrees(times["lock_on_time"] == 0, 0.5293251498)


def test_the_thesis_machines_lock_on():
    times = bp.lock_on_times(FIRST, runs=100_000, seed=1)
    values, table = times["lock_on_time"], bp.summarize(times)
    assert agrees(values, 31.87, 0.05)
    assert agrees(values == 0, 0.3008, 0.0005)
    for level, quantile in ((0.5, 10), (0.9, 94), (0.99, 245)):
        margin = SIGMAS * math.sqrt(level * (1 - level) / values.size)
        assert (values < quantile).mean() - margin < level < (values <= quantile).mean() + margin
    assert table.loc["mean"].tolist() == pytest.approx([values.values.mean(), stats.sem(values)])
    assert table.at["Chernoff rate", "estimate"] == pytest.approx(0.01278947902, rel=1e-8)
    fitted, error = table.loc["tail rate"]
    assert abs(fitted - 0.01278947902) < SIGMAS * error < 0.002
    assert agrees(bp.lock_on_times(SECOND, runs=100_000, seed=1)["lock_on_time"], 1.410, 0.002)
    assert bp.chernoff_rate(SECOND) == pytest.approx(0.2834576164, rel=1e-8)


def test_error_probabilities_and_the_tail_bound():
    expected = [0.2562975, 0.1155132, 0.0498199, 0.0108598]
    assert_allclose(bp.error_probability(FIRST, [10, 50, 100, 200]), expected, atol=5e-8)
    assert bp.lock_on_tail_bound(FIRST, 100) == pytest.approx(0.278634, abs=5e-7)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 100, 3000, 10**6])
def test_error_probabilities_far_into_the_tail(n):
    shifted = NOISY.restricted_to(mu=[0, 1]).at(mu=0)
    assert bp.error_probability(shifted, n, log=True) == pytest.approx(
        stats.norm.logsf(n**0.5 / 2), rel=1e-9
    )
    edge = n * math.log(4) / 0.75  # The wider law wins once the sum of squares passes this.
    wider = F.Normal(mu=0).restricted_to(sigma=[1, 2])
    if n < 10**6:
        tails = [
            mpmath.gammainc(n / 2, *ends, regularized=True) for ends in ((edge / 2,), (0, edge / 8))
        ]
        found = [bp.error_probability(wider.at(sigma=sigma), n, log=True) for sigma in (1, 2)]
        assert_allclose(found, [float(mpmath.log(tail)) for tail in tails], rtol=1e-8)


def test_exact_error_probability_with_unequal_means_and_orders_matches_simulation():
    laws = [{"mu": 0, "ar": [0.5], "ma": [0.3], "sigma": 1}, {"mu": 0.5, "ar": [0.7], "sigma": 1.2}]
    arm, rng = F.ARMA().restricted_to(laws).at(**laws[0]), np.random.default_rng(0)
    for n in (1, 4, 30):
        own = stats.multivariate_normal(
            np.zeros(n), linalg.toeplitz(arma_acovf([1, -0.5], [1, 0.3], n))
        )
        other = stats.multivariate_normal(
            np.full(n, 0.5), linalg.toeplitz(arma_acovf([1, -0.7], [1], n, 1.44))
        )
        series = own.rvs(100_000, random_state=rng)
        assert agrees(other.logpdf(series) >= own.logpdf(series), bp.error_probability(arm, n))


def test_simulated_error_probability_counts_ties():
    found = bp.error_probability(PAIR.at(p=0.7), [10, 3])
    assert (
        abs(found - stats.binom.cdf([5, 1], [10, 3], 0.7)) < SIGMAS * found["standard_error"]
    ).all()


@pytest.mark.parametrize(
    "arm",
    [
        lambda: COIN.restricted_to(p=[0, 0.2, 0.5, 0.8, 1]).at(p=0.8),
        lambda: CHAIN.restricted_to(
            transitions=[[[0.7, 0.3], [0.3, 0.7]], [[0.3, 0.7], [0.7, 0.3]], [[0, 1], [0.5, 0.5]]]
        ).at(transitions=[[0.7, 0.3], [0.3, 0.7]]),
        lambda: model("arrivals")["bandit"].arms["station"],
        lambda: FIRST,
    ],
)
def test_estimator_simulator_and_lock_on_times_agree_path_by_path(arm):
    arm = arm()
    times = bp.lock_on_times(arm, runs=2000, seed=5)["lock_on_time"]
    inside = bp.simulate(bp.Bandit([arm]), horizon=3000, runs=40, seed=5)
    assert inside["lock_on_time"].values.ravel().tolist() == times.values[:40].tolist()
    for run in range(40):
        path = bp.estimate(arm, arm.sample(3000, seed=5, run=run))
        assert not path["log_likelihood_ratio"].isnull().any()
        assert (path["max_likelihood_ratio"] >= 1).all()
        assert (path["n"] * path["wrong"]).max() == times[run]
    for n in (3, 20):
        assert (
            stats.binomtest(
                int((times >= n).sum()), 2000, bp.lock_on_tail_bound(arm, n), "greater"
            ).pvalue
            > FALSE_ALARM
        )


def test_the_estimators_ratios_are_those_of_the_likelihood():
    series = FIRST.sample(50, seed=1)
    rival = FIRST.family.at(rho=0.09, sigma=10)
    expected = np.cumsum(rival.log_densities(series) - FIRST.log_densities(series))
    path = bp.estimate(FIRST, series)
    assert_allclose(path["log_likelihood_ratio"][:, 1], expected, atol=1e-12)
    assert_allclose(path["max_likelihood_ratio"], np.exp(np.maximum(expected, 0)))
    with pytest.raises(InputError, match=r"series\[1\] is 0, which no remaining"):
        bp.estimate(COIN.restricted_to(p=[0, 1]), [1, 0])


def test_lock_on_in_global_time_is_the_round_before_the_correcting_pull():
    runs = bp.simulate(MACHINES, PHI, horizon=600, runs=30, seed=1, checkpoints=range(1, 601)).isel(
        policy=0
    )
    assert (runs["lock_on_round"] == (runs["pulls"] <= runs["lock_on_time"]).sum("time")).all()


def test_nearly_identical_candidates_get_a_prompt_answer():
    arm = COIN.restricted_to(p=[0.5, 0.5 + 1e-6]).at(p=0.5)
    with pytest.raises(InputError, match=r"about 1e\+13 steps"):
        bp.lock_on_times(arm)
    table = bp.summarize(bp.lock_on_times(arm, runs=50, max_steps=1000, seed=1))
    assert table.at["censored", "estimate"] == 50
    assert table.loc[["mean", "median", "tail rate"], "estimate"].isna().all()
    assert 0 < table.at["mean", "at_least"] <= 1000


def test_the_thesis_rule_keeps_a_fixed_share_and_likelihood_ucb_does_not():
    assert bp.lower_bound(MACHINES).constant == pytest.approx(55.48176051, rel=1e-8)
    assert PHI.limiting_shares(MACHINES)[1] == pytest.approx(0.008497964581, rel=1e-8)
    pulls = bp.simulate(MACHINES, [PHI, P.LikelihoodUCB()], horizon=100_000, runs=200, seed=1)[
        "pulls"
    ].sel(arm="machine 2")
    assert (pulls[0].sel(time=[10**4, 10**5]) == [85, 850]).all()
    assert agrees(pulls[1].sel(time=10**4), 6.5, 0.2)
    assert agrees(pulls[1].sel(time=10**5), 7.3, 0.2)


def test_regret_is_finite_when_the_constant_is_zero():
    laws = [{"rho": 0.19, "sigma": 15}, {"rho": 0.2, "sigma": 9}]
    bandit = bp.Bandit([FIRST, FIRST.family.base.restricted_to(laws).at(**laws[0])])
    assert bp.lower_bound(bandit).constant == 0
    pulls = bp.simulate(bandit, [PHI, P.LikelihoodUCB()], horizon=100_000, runs=100, seed=1)[
        "pulls"
    ].sel(arm=1)
    assert (pulls[0].sel(time=10**5) == 850).all()
    assert (pulls[1].sel(time=10**5) == pulls[1].sel(time=10**4)).all()
    assert agrees(pulls[1].sel(time=10**5), 1.1, 0.05)


@pytest.mark.parametrize("rule", ["strict", "average"])
def test_limiting_shares_under_a_budget(rule):
    family, policy = COIN.restricted_to(p=[0.2, 0.5, 0.8]), P.LockOnIndex(C=50)
    bandit = bp.Bandit(
        [family.at(p=p) for p in (0.2, 0.5, 0.8, 0.5)], bp.Budget([1, 3, 6, 5], 4, rule=rule)
    )
    shares = policy.limiting_shares(bandit)
    assert shares.values @ [1, 3, 6, 5] == pytest.approx(4, rel=1e-6)
    pulls = bp.simulate(bandit, policy, horizon=100_000, runs=4, seed=1)["pulls"][0, :, -1]
    assert abs(pulls - 100_000 * shares).max() < 10  # After lock-on, only whole pulls differ.
