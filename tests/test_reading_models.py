"""A declared model means what PyTensor and PyMC say that it means."""

import json
import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import COIN, ROOT, SIGMAS, F, P

import bandit_pp as bp
from bandit_pp.checks.reading import require_same_problem
from bandit_pp.compiled.translate import PLAIN_MODE
from bandit_pp.errors import InputError, ModelError


def coin_within(*intervals):
    def coin():
        parts = [pm.Uniform.dist(*each) for each in intervals]
        pm.Bernoulli("reward", pm.Mixture("p", [0.5, 0.5], parts))

    return bp.family(coin)


def test_the_search_stays_in_the_support_of_a_prior_with_no_transform():
    arm = coin_within((0, 0.4), (0.2, 0.6)).at(p=0.3)
    assert bp.lower_bound(bp.Bandit([arm, COIN.at(p=0.8)])).constant == 0
    assert bp.kl_inf(arm, 0.59).value == pytest.approx(stats.entropy([0.3, 0.7], [0.59, 0.41]))


@pytest.mark.parametrize(("threshold", "closest"), [(0.5, 0.7), (0.75, 0.75), (0.35, 0.35)])
def test_the_search_crosses_a_gap_in_the_support(threshold, closest):
    found = bp.kl_inf(coin_within((0, 0.4), (0.7, 0.8)).at(p=0.3), threshold)
    assert found.value == pytest.approx(stats.entropy([0.3, 0.7], [closest, 1 - closest]))


@pytest.mark.parametrize(("rounding", "mean"), [(pt.floor, 2.5), (pt.ceil, 3.5), (pt.round, 3)])
def test_a_rounded_reward_is_discrete(rounding, mean):
    @bp.family
    def rounded():
        def law(mu, size):
            return rounding(pm.Normal.dist(mu, 1, size=size))

        pm.CustomDist("reward", pm.Normal("mu"), dist=law)

    assert rounded.at(mu=3).mean == pytest.approx(mean, rel=1e-8)


def long_run_mean(moves, means):
    return np.linalg.matrix_power(np.array(moves), 500)[0] @ means


def test_a_negative_index_wraps():
    @bp.family
    def signed(previous):
        means = pt.stack([0, pm.Normal("a"), 5])
        pm.Normal("reward", means[pt.sign(previous).astype(int)], 1)

    means = np.array([-1, 5])  # After a positive observation, and after a negative one.
    expected = long_run_mean(np.c_[stats.norm.cdf(means), stats.norm.sf(means)], means)
    found = signed.at(a=-1).mean
    assert abs(found - expected) < SIGMAS * found.standard_error < 0.02


def test_a_bitwise_operation_sees_whole_numbers():
    @bp.family
    def parity(previous):
        pm.Poisson("reward", pt.switch(previous.astype(int) & 1, pm.HalfNormal("odd", 9), 2))

    rates = np.array([2, 8])
    even = (1 + np.exp(-2 * rates)) / 2
    found = parity.at(odd=8).mean
    expected = long_run_mean(np.c_[even, 1 - even], rates)
    assert abs(found - expected) < SIGMAS * found.standard_error < 0.05


LEVELS, TABLE = pt.as_tensor(np.arange(5.0) ** 2), pt.as_tensor(np.arange(12.0).reshape(3, 4))
FORMULAS = {
    "cast": lambda t: (3 * t).astype("int64") + 0.5,
    "cumsum of booleans": lambda t: pt.cumsum(t > np.array([-2, 0, 1, 2]))[-1] * 1.0,
    "sum of booleans": lambda t: pt.sum(t > np.array([-2, 0, 1, 2])) * 1.0,
    "slice": lambda t: LEVELS[: (t + 3).astype("int64")].sum(),
    "table": lambda t: TABLE[t.astype("int64"), (2 * t).astype("int64")],
    "remainder": lambda t: t.astype("int64") % 3 + (7 * t) // 2,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_an_operation_gives_what_pytensor_gives(name):
    formula = FORMULAS[name]

    @bp.family
    def shifted():
        pm.Normal("reward", formula(pm.Normal("t")), 1)

    for t in (-1.4, 0.3, 1.7):
        mean = formula(pt.constant(t, dtype="float64")).eval(mode=PLAIN_MODE)
        arm = shifted.at(t=t)
        assert arm.mean == pytest.approx(mean, abs=1e-9)
        assert_allclose(arm.log_densities([0.5]), stats.norm.logpdf(0.5, mean))


def log_tail(law, x):
    """The log of the mass above x, by a quadrature that cannot underflow."""
    if hasattr(law, "logpmf"):
        return special.logsumexp(law.logpmf(np.arange(x, x + 5000)))
    top, rate = law.logpdf(x), (law.logpdf(x) - law.logpdf(x + 1e-6)) / 1e-6
    scale = 1 / max(rate, 0.1)
    rest = integrate.quad(lambda u: np.exp(law.logpdf(x + scale * u) - top), 0, np.inf)[0]
    return top + math.log(scale * rest)


CENSORED = {  # PyMC's law at a scale, SciPy's, the limit, and the rivals' scales.
    "Gamma": (
        lambda s: pm.Gamma.dist(2, 1 / s),
        lambda s: stats.gamma(2, scale=s),
        30,
        [0.7, 0.02],
    ),
    "Weibull": (lambda s: pm.Weibull.dist(3, s), lambda s: stats.weibull_min(3, scale=s), 12, [1]),
    "Exponential": (lambda s: pm.Exponential.dist(1 / s), lambda s: stats.expon(0, s), 30, [0.01]),
    "Normal": (lambda s: pm.Normal.dist(0, s), lambda s: stats.norm(0, s), 12, [0.1]),
    "HalfNormal": (lambda s: pm.HalfNormal.dist(s), lambda s: stats.halfnorm(0, s), 12, [0.1]),
    "LogNormal": (
        lambda s: pm.LogNormal.dist(0, s / 10),
        lambda s: stats.lognorm(s / 10),
        5,
        [0.3],
    ),
    "Logistic": (lambda s: pm.Logistic.dist(0, s), lambda s: stats.logistic(0, s), 12, [0.01]),
    "Laplace": (lambda s: pm.Laplace.dist(0, s), lambda s: stats.gennorm(1, 0, s), 12, [0.2, 0.01]),
    "Gumbel": (lambda s: pm.Gumbel.dist(s, 0.5), lambda s: stats.gumbel_r(s, 0.5), 12, [-500]),
    "StudentT": (lambda s: pm.StudentT.dist(30, mu=s), lambda s: stats.t(30, s), 12, [-50]),
    "Poisson": (pm.Poisson.dist, stats.poisson, 15, [0.1, 1e-25]),
    "NegativeBinomial": (
        lambda s: pm.NegativeBinomial.dist(s, 2),
        lambda s: stats.nbinom(2, 2 / (2 + s)),
        30,
        [0.1, 1e-5],
    ),
}


@pytest.mark.parametrize("name", CENSORED)
def test_a_censored_tail_gives_no_false_infinity(name):
    declare, law, limit, rivals = CENSORED[name]

    @bp.family
    def censored():
        pm.Censored("reward", declare(pm.Flat("s")), None, limit)

    for scale in rivals:
        own, rival = law(10), law(scale)
        density = "logpmf" if hasattr(own, "logpmf") else "logpdf"

        def ratio(x, own=own, rival=rival, density=density):
            return getattr(own, density)(x) - getattr(rival, density)(x)

        below = own.expect(ratio, lb=own.ppf(1e-14), ub=limit - (density == "logpmf"))
        tails = log_tail(own, limit), log_tail(rival, limit)
        expected = below + math.exp(tails[0]) * (tails[0] - tails[1])
        found = censored().kl({"s": 10.0}, {"s": scale})
        assert found == pytest.approx(expected, rel=1e-6)


def test_a_tail_that_underflows_is_refused():
    @bp.family
    def censored():
        pm.Censored("reward", pm.StudentT.dist(500, mu=pm.Flat("mu")), None, 12)

    with pytest.raises(ModelError, match="loses its digits in a tail"):
        bp.kl(censored.at(mu=11), censored.at(mu=-200))


def lifetime(prior=3, limit=None, reward=pm.Weibull):
    def lifetime():
        shape, scale = pm.Gamma("shape", alpha=4, beta=2), pm.HalfNormal("scale", sigma=prior)
        if limit is None:
            reward("reward", alpha=shape, beta=scale)
        else:
            pm.Censored("reward", reward.dist(alpha=shape, beta=scale), None, limit)

    return bp.family(lifetime)()


@pytest.mark.parametrize(
    "change", [{"prior": 3.1}, {"limit": 12.5}, {"reward": pm.Gamma}], ids=lambda each: [*each][0]
)
def test_an_agent_refuses_another_model_of_the_same_name(change, tmp_path):
    def setting(**changes):
        return bp.Setting([lifetime(**{"limit": 12} | changes)] * 2)

    bp.Agent(P.ForcedSampling(), setting()).save(path := tmp_path / "agent.nc")
    bp.Agent.load(path, setting=setting())
    with pytest.raises(InputError, match="saved with"):
        bp.Agent.load(path, setting=setting(**change))


def test_a_signature_is_the_same_under_every_version():
    stored = json.loads((ROOT / "tests/stored/signatures.json").read_text())
    families = lifetime(), lifetime(limit=12), F.ARMA(), F.MarkovChain([0, 1]), F.Binomial(5)
    found = [family.from_model().describe()["signature"] for family in families]
    assert_allclose(found, stored, rtol=1e-9, atol=1e-8)


def test_a_study_knows_its_model_by_its_signature(tmp_path):
    def study(family):
        bandit = bp.Bandit([family.at(shape=2, scale=scale) for scale in (1, 2)])
        options = {"horizon": 20, "runs": 4, "seed": 1, "store": tmp_path / "runs.zarr"}
        return bandit, bp.simulate(bandit, P.ForcedSampling(), **options)

    bandit, runs = study(lifetime())
    other = bp.Bandit([lifetime(prior=4).at(shape=2, scale=scale) for scale in (1, 2)])
    with pytest.raises(InputError, match="another 'problem'"):
        study(lifetime(prior=4))
    with pytest.raises(InputError, match="another problem"):
        require_same_problem(runs, other)

    # Format version 1 first had other digests, and no signatures.
    problem, file = json.loads(runs.attrs["problem"]), tmp_path / "runs.zarr/zarr.json"
    for arm in problem["arms"]:
        arm["model"] = arm.pop("signature") and "0123456789abcdef"
    group = json.loads(file.read_text())
    group["attributes"]["problem"] = json.dumps(problem)
    file.write_text(json.dumps(group))
    require_same_problem(study(lifetime())[1], bandit)


def test_an_agent_stored_with_the_normal_approximation_loads():
    path = ROOT / "tests/stored/agent-normal-approximation-1.nc"
    agent = bp.Agent.load(path, setting=bp.Setting({"old": lifetime(), "new": lifetime()}))
    assert agent.policy.name == "LeanUCB (normal approximation)"
    assert sum(agent.pulls.values()) == 10
