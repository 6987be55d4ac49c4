"""Joint models: reading them, learning them, and fitting them."""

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
    ROOT,
    SIGMAS,
    P,
    agrees,
    choices,
    drive,
    linear,
    model,
    same_mean,
)

import bandit_pp as bp
from bandit_pp.compiled.compiler import allocating
from bandit_pp.errors import InputError, Misfit, ModelError, Unsupported

X = np.vander(np.arange(5.0), 3, increasing=True)
THETA, STEPS = [0, 1.1, -0.25], np.arange(3.0)
CANDIDATES = [THETA, [0.1, 0.65, -0.05], [1, -0.1, 0.1], [0, 1.2, -0.3]]


def curve(budget=None, **options):
    return bp.Bandit(linear(X).at(theta=THETA), budget, **options)


def log_of(bandit, pulls):
    rewards = [
        arm.sample(n, seed=1, arm=i)
        for i, (arm, n) in enumerate(zip(bandit.arms.values(), pulls, strict=True))
    ]
    return pd.DataFrame({"arm": np.repeat(bandit.names, pulls), "reward": np.concatenate(rewards)})


def regression(log, prior=1 / 9):
    """The exact posterior of theta, or with no prior its likelihood."""
    rows = X[log["arm"]]
    covariance = np.linalg.inv(rows.T @ rows + prior * np.eye(3))
    return covariance @ rows.T @ log["reward"], covariance


LAWS = {
    "binomial": (
        lambda a: pm.Binomial("reward", [1, 5, 40], logit_p=a * STEPS - 1, dims="arm"),
        lambda a, j: stats.binom([1, 5, 40][j], 1 / (1 + np.exp(1 - a * j))),
    ),
    "student": (
        lambda a: pm.StudentT("reward", 4, mu=a * STEPS, sigma=[1, 2, 0.5], dims="arm"),
        lambda a, j: stats.t(4, a * j, [1, 2, 0.5][j]),
    ),
    "zero-inflated": (
        lambda a: pm.ZeroInflatedPoisson(
            "reward", psi=[1, 1, 1.0], mu=1 + a**2 * STEPS, dims="arm"
        ),
        lambda a, j: stats.poisson(1 + a**2 * j),
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_each_arm_has_its_own_law(name):
    declare, law = LAWS[name]
    family = bp.family(lambda: declare(pm.Normal("a")), arms=3)
    for j, arm in enumerate(bp.Bandit(family.at(a=0.7)).arms.values()):
        exact, sample = law(0.7, j), arm.sample(5000, seed=1)
        density = getattr(exact, "logpmf", None) or exact.logpdf
        assert arm.mean == pytest.approx(exact.mean(), abs=1e-9)
        assert agrees(sample, exact.mean())
        assert_allclose(arm.log_densities(sample[:20]), density(sample[:20]), rtol=1e-10)


@allocating
def _draws(state, out):
    for row in range(len(out)):
        state.learner.draw(state.stream, state.usable, out[row])


@pytest.mark.parametrize("pulls", [[1, 0, 0, 0, 0], [3, 0, 400, 50, 1]], ids=str)
def test_draws_follow_the_exact_posterior(pulls):
    log, out = log_of(curve(), pulls), np.empty((20_000, 5))
    _draws(bp.Agent(P.Thompson(), curve().setting, log=log, seed=1)._state, out)
    mean, covariance = regression(log)
    for contrast in (np.eye(5)[4], np.eye(5)[2] - np.eye(5)[3]):
        exact = stats.norm(contrast @ X @ mean, np.sqrt(contrast @ X @ covariance @ X.T @ contrast))
        assert stats.kstest(out[::5] @ contrast, exact.cdf).pvalue > FALSE_ALARM
        assert stats.kstest(out[::5] @ contrast + 0.1 * exact.std(), exact.cdf).pvalue < FALSE_ALARM


@pytest.mark.parametrize("pulls", [100, 5000])
@pytest.mark.parametrize("shape", ["wave", "bump"])
def test_draws_visit_every_peak_in_proportion(shape, pulls):
    def chances(w, math):
        x = np.array([1, 1.37, 0.61, 2.2])
        return 0.5 + 0.4 * (math.sin(w * x) if shape == "wave" else math.exp(-30 * (w - x) ** 2))

    @bp.family(arms=4)
    def family():
        pm.Bernoulli("reward", chances(pm.Uniform("w", 0, 12), pm.math), dims="arm")

    grid = chances(np.linspace(0, 12, 200_001)[:, None], np)
    weights = stats.binom.pmf(0.75 * pulls, pulls, grid[:, 0])
    log = pd.DataFrame({"arm": [0], "successes": [3 * pulls // 4], "count": [pulls]})
    for seed in range(3):
        out = np.empty((6000, 4))
        _draws(bp.Agent(P.Thompson(), bp.Setting(family), log=log, seed=seed)._state, out)
        assert agrees(out[:, 1].reshape(30, -1).mean(axis=1), weights @ grid[:, 1] / weights.sum())


def test_thompson_has_the_regret_of_the_conjugate_sampler():
    rng, runs, means = np.random.default_rng(0), 600, curve().means
    spread, centre, regret = np.tile(9 * np.eye(3), (runs, 1, 1)), np.zeros((runs, 3)), 0
    for _ in range(300):
        drawn = centre + (np.linalg.cholesky(spread) @ rng.normal(size=(runs, 3, 1)))[..., 0]
        arms = (drawn @ X.T).argmax(axis=1)
        gain = (spread @ X[arms][..., None])[..., 0]
        scaled = gain / (1 + (gain * X[arms]).sum(axis=1))[:, None]
        centre += scaled * (rng.normal(means[arms]) - (centre * X[arms]).sum(axis=1))[:, None]
        spread -= gain[:, :, None] * scaled[:, None]
        regret += means.max() - means[arms]
    ours = bp.simulate(
        curve(), [P.Thompson(), P.Thompson(assume=NOISY)], horizon=300, runs=runs, seed=1
    )
    assert same_mean(ours["regret"][0, :, -1], regret)
    assert not same_mean(ours["regret"][1, :, -1], regret)


@pytest.mark.parametrize("minimize", [False, True])
def test_upper_bounds_are_those_of_the_regression(minimize):
    log, sign = log_of(curve(), [3, 1, 40, 20, 2]), -1 if minimize else 1
    agent = bp.Agent(P.KLUCB(), curve(minimize=minimize).setting, log=log)
    agent.ask()
    mean, covariance = regression(log, 0)
    widths = np.sqrt(2 * np.log(66) * np.diag(X @ covariance @ X.T))
    assert_allclose(agent.explain().table["estimate"], X @ mean, atol=1e-3)
    assert_allclose(agent.explain().table["score"], X @ mean + sign * widths, atol=1e-2)


@pytest.mark.parametrize("budget", [None, bp.Budget([1, 2, 3, 4, 5], 2.5)], ids=repr)
@pytest.mark.parametrize("finite", [False, True])
def test_policies_learn_and_agents_repeat_them(budget, finite, tmp_path):
    family = linear(X).restricted_to(theta=CANDIDATES) if finite else linear(X)
    bandit = bp.Bandit(family.at(theta=THETA), budget)
    policies = [P.Tracking(), P.Thompson(), P.LeanUCB(), P.IMED(), P.BlockUCB(), P.EqualSplit()]
    size = {"horizon": 1500, "seed": 0, "checkpoints": 1}
    runs = bp.simulate(bandit, policies, runs=8, **size)
    assert (runs["regret"][:-1].mean("run") < runs["regret"][-1].mean() / 5).all()
    assert not budget or runs["lowest_balance"].min() >= 0
    fewer = bp.simulate(bandit, policies, runs=3, workers=1, **size)
    xr.testing.assert_equal(fewer, runs.isel(run=slice(3)))
    rewards = [arm.sample(200, seed=0, run=2, arm=i) for i, arm in bandit.arms.items()]
    for policy in policies[:3]:
        agent = bp.Agent(policy, bandit.setting, seed=0, run=2)
        assert drive(agent, rewards, 200) == choices(bandit, policy, 200, run=2)
    agent.save(tmp_path / "agent.nc")
    assert bp.Agent.load(tmp_path / "agent.nc", setting=bandit.setting).ask() == agent.ask()
    with pytest.raises(InputError, match="was saved with"):
        bp.Agent.load(tmp_path / "agent.nc", setting=bp.Setting(linear(2 * X), budget))


def test_tracking_explores_where_the_program_does():
    bandit = bp.Bandit(linear([[1, 0], [0, 3], [0.9, 0.5]]).at(theta=[1, 0]))
    assert bp.lower_bound(bandit).exploration.values == pytest.approx([0, 50 / 9, 0], rel=1e-5)
    runs = bp.simulate(bandit, horizon=300_000, runs=60, seed=1, checkpoints=[3000])
    assert runs["policy"] == "Tracking"
    slopes = runs["pulls"][0].diff("time")[:, 0] / np.log(100)
    assert 0.5 < slopes[:, 1].mean() / (50 / 9) < 1.5
    assert 0.1 * slopes[:, 2].median() < 0.2 * 50 / 9


def test_a_fit_has_the_exact_posterior_and_speaks_for_an_untried_arm():
    log = log_of(curve(), [30, 0, 40, 20, 10])
    fit, (mean, covariance) = bp.fit(log, linear(X), searched_draws=2, seed=1), regression(log)
    errors = np.sqrt(np.diag(covariance) / float(fit.tree["diagnostics"]["effective_draws"]))
    assert (abs(fit.posterior["theta"].mean(("chain", "draw")) - mean) < SIGMAS * errors).all()
    assert_allclose(
        fit.posterior["theta"].std(("chain", "draw")), np.sqrt(np.diag(covariance)), 0.08
    )
    assert fit.to_frame()["pulls"].tolist() == [30, 0, 40, 20, 10]
    assert fit.to_arviz(40).log_likelihood["reward"].shape == (4, 10, 100)
    drawn = bp.simulate(fit, P.Thompson(), horizon=10, runs=5, seed=1)
    assert_allclose(drawn["true_theta"].values @ X.T, drawn["true_mean"])
    log.loc[log["arm"] == 3, "reward"] += 4
    with pytest.raises(Misfit, match="Change the model's curve"):
        bp.fit(log, linear(X), searched_draws=2, seed=1)


def test_the_migraine_trial_agrees_with_importance_sampling():
    found, rng = model("migraine"), np.random.default_rng(0)
    log = bp.read_log(ROOT / "models" / "migraine.csv", arm="dose")
    fit = bp.fit(log, found["response"], found["budget"], searched_draws=2, seed=1)
    table, doses = pd.read_csv(ROOT / "models" / "migraine.csv"), found["DOSES"]
    base, top, half = rng.normal([-2, 0, 3], [1.5, 2, 1.5], (400_000, 3)).T[..., None]
    chances = 1 / (1 + np.exp(-base - top * doses / (np.exp(half) + doses)))
    weights = stats.binom.pmf(table["successes"], table["trials"], chances).prod(axis=1)
    weights /= weights.sum()
    draws = fit.tree["bound"]["means"].values.reshape(-1, 8)
    errors = draws.std(axis=0) * np.sqrt(weights @ weights + 1 / 400)  # A fit promises 400 draws.
    assert (abs(draws.mean(axis=0) - weights @ chances) < SIGMAS * errors).all()


def test_a_hierarchy_is_drawn_from_its_prior_and_learnt():
    setting = model("headlines")["bandit"].setting
    assert P.recommended(setting) == P.Thompson()
    runs = bp.simulate(setting, horizon=60, runs=60, seed=1)
    assert stats.kstest(runs["true_appeal"].values.ravel(), "norm").pvalue > FALSE_ALARM
    assert agrees(
        runs["reward"][0, :, -1] - (runs["pulls"][0, :, -1] * runs["true_mean"]).sum("arm"), 0
    )
    with pytest.raises(Unsupported, match="42 unknown numbers.*Use Thompson"):
        bp.Agent(P.LeanUCB(), setting)


def test_a_centred_hierarchy_does_not_collapse_into_its_funnel():
    @bp.family(arms=4)
    def centred():
        effects = pm.Normal("effects", pm.Normal("centre"), pm.HalfNormal("tau"), dims="arm")
        pm.Bernoulli("reward", logit_p=effects, dims="arm")

    successes, rng = [10, 25, 22, 45], np.random.default_rng(0)
    log = pd.DataFrame({"arm": range(4), "successes": successes, "count": 100})
    draws = bp.fit(log, centred, searched_draws=1, seed=1).posterior["tau"].values
    centre, tau, *noise = rng.normal(size=(6, 1_000_000))
    chances = 1 / (1 + np.exp(-centre - abs(tau) * np.array(noise)))
    weights = stats.binom.pmf(successes, 100, chances.T).prod(axis=1)
    weights /= weights.sum()
    error = draws.std() * np.sqrt(weights @ weights + 1 / 400)
    assert abs(draws.mean() - weights @ abs(tau)) < SIGMAS * error


def test_truths_keep_to_an_ordered_prior():
    @bp.family(arms=3)
    def rising():
        ordered = pm.distributions.transforms.ordered
        pm.Normal("reward", pm.Normal("mu", dims="arm", transform=ordered, initval=STEPS), 1)

    means = bp.simulate(bp.Setting(rising), P.EqualSplit(), horizon=1, runs=300, seed=1)[
        "true_mean"
    ]
    assert agrees(means[:, 2], 1.5 / np.sqrt(np.pi))  # The largest of three standard normals.


def test_candidates_lock_on_when_pulled_in_turn():
    truth = linear(X).restricted_to(theta=CANDIDATES[:2]).at(theta=THETA)
    squares = (X @ np.subtract(*CANDIDATES[:2])) ** 2
    assert bp.chernoff_rate(truth) == pytest.approx(squares.mean() / 8)
    wrong = bp.error_probability(truth, 7, runs=20_000)
    exact = stats.norm.sf(np.sqrt(squares.sum() + squares[:2].sum()) / 2)
    assert abs(wrong - exact) < SIGMAS * wrong.standard_error
    bandit, times = bp.Bandit(truth), bp.lock_on_times(truth, runs=2000, seed=1)
    runs = bp.simulate(bandit, P.EqualSplit(), horizon=300, runs=2000, seed=1, checkpoints=1)
    assert same_mean(runs["lock_on_round"][0, :, 0], times["lock_on_time"])
    assert (runs["lock_on_time"].sum("arm") == runs["lock_on_round"][..., 0]).all()
    assert bp.checks.run_all(bandit).require()["identifiable"].verdict == "holds"


def declared(body, arms=3):
    return bp.family(body, arms=arms)()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: declared(lambda: pm.Normal("reward", pm.Normal("a"))), ModelError, "3 arms"),
        (
            lambda: declared(lambda: pm.MvNormal("reward", STEPS, np.eye(3))),
            ModelError,
            "univariate",
        ),
        (lambda: declared(lambda: pm.Normal("reward", STEPS), None), ModelError, "arms="),
        (lambda: declared(lambda previous: pm.Normal("reward", STEPS)), ModelError, "a past"),
        (lambda: bp.family(arms=["a", "a"]), InputError, "duplicate"),
        (lambda: bp.family(arms=10**9), InputError, "1 to 1,000 arms"),
        (lambda: bp.Setting([linear(X), COIN]), InputError, "give it alone"),
        (lambda: bp.Bandit(list(curve().arms.values())[:2]), InputError, "part of a joint"),
        (lambda: bp.sweep(curve(), parameters={"theta": [1]}), InputError, r"theta\[0\]"),
        (lambda: bp.fit(pd.DataFrame({"arm": [7], "reward": [1]}), linear(X)), InputError, "'7'"),
        (lambda: bp.kl_inf(curve().arms[0], 3), InputError, "lower_bound"),
        (lambda: bp.Agent(P.Tracking(), bp.Setting([COIN] * 2)), Unsupported, "no joint model"),
    ],
)
def test_refusals(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
