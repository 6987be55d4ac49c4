"""Dependent arms. Reference values were computed apart from the package."""

import math

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_acovf
from support import COIN, F, P, agrees, model

import bandit_pp as bp
from bandit_pp.compiled.translate import PLAIN_MODE
from bandit_pp.errors import InputError, ModelError, Unsupported
from bandit_pp.families.builtin.arma_model import Stable
from bandit_pp.families.descriptions import arm_from, family_from

AR, CHAIN = F.AR1(mu=0), F.MarkovChain([0, 1])
PAIR = COIN.restricted_to(p=[0.3, 0.7])
ORDERS = [
    ([0.5], [0.3]),
    ([0.6, -0.3, 0.1], []),
    ([], [0.9, 0.4]),
    ([0.2], [-0.98, 0.1, 0.2]),
    ([], []),
]


@pytest.mark.parametrize(
    ("truth", "rival", "rate"),
    [
        (AR.at(rho=0.145, sigma=8), AR.at(rho=0.09, sigma=10), 0.04413234061),
        (AR.at(rho=0.19, sigma=15), AR.at(rho=0.2, sigma=5), 2.901854565),
        (F.ARMA(mu=0).at(ar=[0.5], ma=[0.3], sigma=1), AR.at(rho=0.7, sigma=1.2), 0.04486785309),
        (
            CHAIN.at(transitions=[[0.999, 0.001], [0.003, 0.997]]),
            CHAIN.at(transitions=[[0.997, 0.003], [0.001, 0.999]]),
            0.001002004343,
        ),
    ],
)
def test_divergence_rates(truth, rival, rate):
    assert bp.kl(truth, rival) == pytest.approx(rate, rel=1e-8)


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
def test_arma_likelihood_is_that_of_statsmodels_and_of_its_pymc_model(ar, ma):
    arm = F.ARMA().at(mu=2, ar=ar, ma=ma, sigma=1.5)
    series = arm.sample(300, seed=1)
    reference = ARIMA(series, order=(len(ar), 0, len(ma)), trend="c")
    reference.ssm.tolerance = 0
    assert_allclose(arm.log_densities(series), reference.loglikeobs([2, *ar, *ma, 2.25]), rtol=1e-9)
    derived = arm.family.from_model().at(**arm.values)
    assert_allclose(derived.log_densities(series), arm.log_densities(series), rtol=1e-10)


def test_an_arma_takes_its_order_from_what_it_is_given():
    arm = F.ARMA().at(mu=0, ar=[0.5, 0.1], sigma=1)
    assert (F.ARMA().order, F.ARMA(ma=[]).order, arm.family.order) == ((1, 1), (1, 0), (2, 0))
    assert repr(arm) == "ARMA().at(mu=0, ar=[0.5, 0.1], ma=[], sigma=1)"
    assert repr(arm.family) == "ARMA(order=[2, 0])"
    assert family_from(arm.family.describe()) == arm.family != F.ARMA()
    assert arm_from(arm.describe()) == arm
    assert arm.family.at(mu=0, ma=[0.3], sigma=1).family.order == (0, 1)
    assert F.ARMA(order=(2, 1)).at(mu=0, ar=[0.5], sigma=1).values["ar"] == (0.5, 0)
    mixed = F.ARMA(mu=0, sigma=1).restricted_to([{"ar": [0.5]}, {"ma": [0.3]}])
    assert mixed.from_model().candidates[0] == {"ar": (0.5,), "ma": (0,)}
    with pytest.raises(InputError, match="has the order"):
        F.ARMA(order=(1, 0)).at(**arm.values)
    with pytest.raises(InputError, match="Make them agree"):
        F.ARMA(ar=[0.5], order=(2, 0))


@pytest.mark.parametrize("sign", [1, -1])
def test_arma_coordinates_cover_the_stable_coefficients_with_their_jacobian(sign):
    transform, point = Stable(4, sign), pt.dvector()
    back = transform.backward(point)
    outputs = [back, transform.forward(back), transform.log_jac_det(point)]
    evaluate = pytensor.function([point], outputs, mode=PLAIN_MODE)
    start = np.array([0.3, -1.2, 0.8, 0.5])
    terms, again, log_jacobian = evaluate(start)
    F.ARMA(**{"ar" if sign > 0 else "ma": terms})
    assert_allclose(again, start)
    slopes = [(evaluate(start + h)[0] - evaluate(start - h)[0]) / 2e-6 for h in 1e-6 * np.eye(4)]
    assert log_jacobian == pytest.approx(np.linalg.slogdet(slopes)[1], rel=1e-7)


def test_processes_start_from_their_stationary_law():
    arm = F.ARMA().at(mu=2, ar=[0.8], ma=[0.5], sigma=1)
    starts = np.array([arm.sample(2, seed=1, run=run) for run in range(4000)]) - 2
    covariances = arma_acovf([1, -0.8], [1, 0.5], 2)
    assert agrees(starts[:, 0] ** 2, covariances[0])
    assert agrees(starts[:, 0] * starts[:, 1], covariances[1])


def test_rates_with_unequal_means_match_spectral_integrals():
    truth, rival = (
        F.ARMA().at(mu=0, ar=[0.5], ma=[0.3], sigma=1),
        F.ARMA().at(mu=0.4, ar=[0.2, 0.3], sigma=1.3),
    )

    def spectrum(arm, w):
        z, values = np.exp(1j * w), arm.values
        top, bottom = (
            np.polyval([*values["ma"][::-1], 1], z),
            np.polyval([*-np.array(values["ar"][::-1]), 1], z),
        )
        return abs(values["sigma"] * top / bottom) ** 2

    def average(f):
        return integrate.quad(
            lambda w: f(spectrum(truth, w) / spectrum(rival, w)), 0, np.pi, epsabs=1e-13
        )[0] / (2 * np.pi)

    def decay(s):
        shift = s * (1 - s) * 0.16 / (2 * (s * spectrum(truth, 0) + (1 - s) * spectrum(rival, 0)))
        return average(lambda r: np.log(1 - s + s * r) - s * np.log(r)) + shift

    assert bp.kl(truth, rival) == pytest.approx(
        average(lambda r: r - 1 - np.log(r)) + 0.08 / spectrum(rival, 0)
    )
    best = optimize.minimize_scalar(lambda s: -decay(s), bounds=(0, 1))
    assert bp.chernoff_rate(truth, rival) == pytest.approx(-best.fun, rel=1e-8)


@pytest.mark.parametrize(
    "arm",
    [
        F.AR1(reward="prediction_error").at(mu=3, rho=0.9, sigma=2),
        F.ARMA(reward="prediction_error").at(mu=3, ar=[0.9], ma=[0.5], sigma=2),
        F.MarkovChain([0, 3], reward="prediction_error").at(transitions=[[0.9, 0.1], [0.4, 0.6]]),
        CHAIN.at(transitions=[[0.9, 0.1], [0.4, 0.6]]),
    ],
    ids=repr,
)
def test_rewards_have_the_arms_mean_from_the_first_pull(arm):
    rewards = bp.simulate(bp.Bandit([arm]), P.Oracle(), horizon=5, runs=20_000, seed=1)["reward"][0]
    assert agrees(rewards.sel(time=1), arm.mean)
    assert agrees(rewards.sel(time=5) / 5, arm.mean)


@pytest.mark.parametrize("known", [{}, {"rho": 0.5}, {"sigma": 2}, {"rho": 0.5, "sigma": 2}])
def test_autoregression_infimum_is_the_least_rate(known):
    truth = {"mu": 0, "rho": 0.5, "sigma": 2}
    arm = F.AR1(**known).at(**truth)

    def rate(point):
        return bp.kl(
            arm,
            F.AR1().at(**{"mu": 1.5, "rho": np.tanh(point[0]), "sigma": np.exp(point[1])} | known),
        )

    least = optimize.minimize(
        rate, [0.5, 0.5], method="Nelder-Mead", options={"fatol": 1e-14, "xatol": 1e-9}
    ).fun
    assert bp.kl_inf(arm, 1.5).value == pytest.approx(least, rel=1e-8)
    twin = F.ARMA(ar=[0.5] if "rho" in known else None, sigma=known.get("sigma")).at(
        mu=0, ar=[0.5], sigma=2
    )
    assert bp.kl_inf(twin, 1.5).value == pytest.approx(least, rel=1e-8)


def test_prediction_errors_cannot_pass_zero():
    arm = F.AR1(reward="prediction_error").at(mu=0, rho=0.3, sigma=2)
    assert bp.kl_inf(arm, -1).value == pytest.approx((3 - math.log(4)) / 2)
    assert bp.kl_inf(arm, 0).value == math.inf


@pytest.mark.parametrize(("up", "down"), [(0.1, 0.3), (0.001, 0.003), (1, 0.9), (0.2, 1)])
def test_two_state_infimum_is_the_least_rate(up, down):
    arm = F.MarkovChain([1, 0]).at(transitions=[[1 - down, down], [up, 1 - up]])

    def rate(speed):
        return bp.kl(
            arm,
            arm.family.at(
                transitions=[[1 - 0.3 * speed, 0.3 * speed], [0.7 * speed, 1 - 0.7 * speed]]
            ),
        )

    found = optimize.minimize_scalar(rate, bounds=(0, 1 / 0.7), options={"xatol": 1e-13})
    assert bp.kl_inf(arm, 0.7).value == pytest.approx(
        min(found.fun, rate(1 / 0.7 - 1e-15)), rel=1e-8
    )
    assert bp.lower_bound(bp.Bandit([arm, COIN.at(p=0.7)], bp.Budget([1, 2], 2))).constant > 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AR.at(rho=1, sigma=1), "not stationary"),
        (lambda: F.ARMA().at(mu=0, ar=[0.5, 0.5], sigma=1), "not stationary"),
        (lambda: F.ARMA().at(mu=0, ma=[2], sigma=1), "not invertible"),
        (lambda: CHAIN.at(transitions=[[1, 0], [0.5, 0.5]]), "reducible"),
        (lambda: CHAIN.at(transitions=[[0.5, 0.6], [0.5, 0.5]]), "Row 0 .* sums to 1.1"),
        (lambda: PAIR.at(p=0.5), "not a candidate"),
        (lambda: COIN.restricted_to(p=[0.3, 0.1 + 0.2]), "duplicates"),
        (lambda: bp.lock_on_times(COIN.at(p=0.5)), "restricted_to"),
        (
            lambda: bp.lock_on_times(
                F.ARMA(mu=0, sigma=1).restricted_to([{"ar": [0.5], "ma": [-0.5]}, {}]).at()
            ),
            "indistinguishable",
        ),
    ],
)
def test_bad_processes(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("slope", [1, 1.05])
def test_a_declared_process_must_be_stationary(slope):
    @bp.family
    def walk(previous):
        pm.Normal("reward", pm.Normal("slope") * previous, 1)

    assert walk.at(slope=0.9).mean == walk.at(slope=0.9).mean.standard_error == 0
    with pytest.raises(ModelError, match="not stationary"):
        walk.at(slope=slope)


def test_a_declared_process_has_its_likelihood_and_a_bound_with_an_error():
    bandit = model("arrivals")["bandit"]
    series = bandit.arms["market"].sample(20, seed=1)
    expected = stats.poisson.logpmf(series, np.append(2 / 0.7, 2 + 0.3 * series[:-1]))
    assert_allclose(bandit.arms["market"].log_densities(series), expected)
    constant = bp.lower_bound(bandit).constant
    assert 0 < constant.standard_error < 0.01 * constant


@pytest.mark.parametrize("policy", [P.UCB1(1), P.Index(lambda mean: mean)], ids=repr)
def test_dependence_is_ignored_only_on_request(policy):
    bandit = bp.Bandit([CHAIN.at(transitions=[[0.6, 0.4], [q, 1 - q]]) for q in (0.1, 0.6)])
    with pytest.raises(Unsupported, match="assume="):
        bp.simulate(bandit, policy)
    pulls = bp.simulate(bandit, P.KLUCB(assume=COIN), runs=20, seed=1)["pulls"][0, :, -1]
    assert (pulls.argmax("arm") == 0).all()


def two_chains(reward):
    family = F.MarkovChain([0, 1], reward=reward)
    return [family.at(transitions=[[0.6, 0.4], [q, 1 - q]]) for q in (0.6, 0.1)]


def two_gaussians(family, **dynamics):
    if family.reward == "observation":
        return [family.at(mu=mu, sigma=1, **dynamics) for mu in (0, 2)]
    return [family.at(sigma=sigma, **dynamics) for sigma in (2, 1)]


@pytest.mark.parametrize(
    "arms",
    [
        two_chains("observation"),
        two_chains("prediction_error"),
        two_gaussians(F.AR1(), rho=0.5),
        two_gaussians(F.AR1(mu=0, reward="prediction_error"), rho=0.5),
        two_gaussians(F.ARMA(), ar=[0.5], ma=[0.3]),
        two_gaussians(F.ARMA(mu=0, reward="prediction_error"), ma=[0.3]),
    ],
    ids=lambda arms: repr(arms[0].family),
)
def test_processes_with_continuous_parameters_are_played(arms):
    assert arms[0].family.from_model().mean(arms[0].values) == pytest.approx(arms[0].mean)
    runs = bp.simulate(bp.Bandit(arms), [P.LeanUCB(), P.Thompson()], horizon=1000, runs=5, seed=1)
    assert (runs["pulls"].values[:, :, -1, 0] < 250).all()


@pytest.mark.parametrize("ma", [[], [0.3]])
def test_fit_serves_an_arma(ma):
    arm = F.ARMA().at(mu=2, ar=[0.5], ma=ma, sigma=1.5)
    series = arm.sample(1000, seed=1)
    fit = bp.fit(pd.DataFrame({"arm": "a", "reward": series}), arm.family, seed=1)
    found, best = fit.bandit.arms["a"].values, ARIMA(series, order=(1, 0, len(ma))).fit()
    medians = [found["mu"], *found["ar"], *found["ma"], found["sigma"] ** 2]
    assert (abs(medians - best.params) < best.bse / 3).all()  # They differ by order 1 / n.


def test_a_process_that_has_not_settled_gives_no_rates():
    @bp.family
    def slow(previous):
        pm.Normal("reward", 1 + pm.Uniform("carry") * previous, 1)

    with pytest.raises(ModelError, match="not settled|not stationary"):
        bp.lower_bound(bp.Bandit([slow(carry=0.9999).at()]))


def test_a_prediction_is_part_of_a_familys_identity():
    def family(weight):
        def step(previous):
            pm.Normal("reward", pm.Uniform("carry") * previous, 1)
            pm.Deterministic("prediction", weight * previous)

        return bp.family(step)(reward="prediction_error")

    assert family(0.5) == family(0.5) != family(0.4)
