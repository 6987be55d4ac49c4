"""Users' PyMC families, against SciPy's densities and closed forms."""

import math
import types

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats
from support import FALSE_ALARM, F, P, agrees, same_mean

import bandit_pp as bp
from bandit_pp.errors import InputError, ModelError, Unsupported


def declare(reward, **priors):
    """A family from its reward's declaration. Priors are real, positive or unit."""
    kinds = {"real": (pm.Normal, 0, 10), "positive": (pm.HalfNormal, 3), "unit": (pm.Beta, 1, 1)}

    def law():
        reward(**{name: kinds[kind][0](name, *kinds[kind][1:]) for name, kind in priors.items()})

    return bp.family(law)


TWO, LOCATED = {"a": "positive", "b": "positive"}, {"m": "real", "s": "positive"}
WEIBULL = declare(lambda a, b: pm.Weibull("reward", a, b), **TWO)
GAMMA = declare(lambda a, b: pm.Gamma("reward", a, b), **TWO)
BETA = declare(lambda a, b: pm.Beta("reward", a, b), **TWO)
PARETO = declare(lambda a, b: pm.Pareto("reward", a, b), **TWO)
COUNTS = declare(lambda a, b: pm.NegativeBinomial("reward", mu=a, alpha=b), **TWO)
CUT = declare(lambda a, b: pm.Truncated("reward", pm.Gamma.dist(a, b), 1, 3), **TWO)
LOG_NORMAL = declare(lambda m, s: pm.LogNormal("reward", m, s), **LOCATED)
LAPLACE = declare(lambda m, s: pm.Laplace("reward", m, s), **LOCATED)
NORMAL = declare(lambda m, s: pm.Normal("reward", m, s), **LOCATED)
SKEWED = declare(lambda m, s: pm.SkewNormal("reward", mu=m, sigma=s, alpha=2), **LOCATED)
HALF = declare(lambda m, s: pm.TruncatedNormal("reward", m, s, lower=0), **LOCATED)
CENSORED = declare(lambda m, s: pm.Censored("reward", pm.Normal.dist(m, s), 0, 2), **LOCATED)
BAND = declare(lambda m, s: pm.Uniform("reward", m - s, m + s), **LOCATED)
FLAT = declare(lambda top: pm.Uniform("reward", 0, top), top="positive")
STUDENT = declare(
    lambda nu, m, s: pm.StudentT("reward", nu=nu, mu=m, sigma=s), nu="positive", **LOCATED
)
INFLATED = declare(lambda w, a: pm.ZeroInflatedPoisson("reward", w, a), w="unit", a="positive")
POSITIVE = declare(lambda a: pm.Truncated("reward", pm.Poisson.dist(a), 1), a="positive")
MIXTURE = declare(
    lambda w, m: pm.NormalMixture("reward", w=[1 - w, w], mu=[0, m], sigma=1), w="unit", m="real"
)


@pytest.mark.parametrize(
    ("family", "law", "truth", "rival"),
    [
        (WEIBULL, lambda a, b: stats.weibull_min(a, scale=b), (1.5, 2), (2.5, 3)),
        (GAMMA, lambda a, b: stats.gamma(a, scale=1 / b), (0.3, 2), (0.5, 1)),
        (GAMMA, lambda a, b: stats.gamma(a, scale=1 / b), (1e4, 1e-3), (1.01e4, 1e-3)),
        (BETA, stats.beta, (0.5, 2), (2, 3)),
        (PARETO, lambda a, b: stats.pareto(a, scale=b), (2.5, 2), (2, 1)),
        (LOG_NORMAL, lambda m, s: stats.lognorm(s, scale=math.exp(m)), (-20, 1.5), (-19, 1)),
        (LAPLACE, stats.laplace, (1, 2), (2, 1)),
        (SKEWED, lambda m, s: stats.skewnorm(2, m, s), (0, 1.5), (2, 1.5)),
        (HALF, lambda m, s: stats.truncnorm(-m / s, math.inf, m, s), (0.5, 1), (1, 2)),
        (STUDENT, stats.t, (2.5, 1, 2), (4, 0, 1)),
        (BAND, lambda m, s: stats.uniform(m - s, 2 * s), (1, 1), (1.5, 2)),
        (COUNTS, lambda a, b: stats.nbinom(b, b / (a + b)), (3, 2), (4, 1)),
        (COUNTS, lambda a, b: stats.nbinom(b, b / (a + b)), (3000, 0.5), (4000, 0.6)),
    ],
)
def test_mean_divergence_and_samples_match_scipy(family, law, truth, rival):
    arm, other = (
        family.at(**dict(zip(family().parameters, each, strict=True))) for each in (truth, rival)
    )
    own, their, drawn = law(*truth), law(*rival), arm.sample(20_000, seed=1)
    if hasattr(own, "pmf"):
        points = np.arange(own.isf(1e-15))
        expected = own.pmf(points) @ (own.logpmf(points) - their.logpmf(points))
        levels = own.cdf(drawn) - np.random.default_rng(0).uniform(size=len(drawn)) * own.pmf(drawn)
    else:
        ratio = lambda u: own.logpdf(own.ppf(u)) - their.logpdf(own.ppf(u))  # noqa: E731
        expected, levels = integrate.quad(ratio, 0, 1, limit=200, epsrel=1e-9)[0], own.cdf(drawn)
    assert arm.mean == pytest.approx(own.mean(), rel=1e-9, abs=0)
    assert bp.kl(arm, other) == pytest.approx(expected, rel=1e-6)
    assert stats.kstest(levels, "uniform").pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    ("arm", "mean"),
    [
        (
            lambda: CENSORED.at(m=0, s=1),
            stats.norm.pdf(0) - stats.norm.pdf(2) + 2 * stats.norm.sf(2),
        ),
        (lambda: CUT.at(a=2, b=1), stats.gamma(2).expect(lb=1, ub=3, conditional=True)),
        (lambda: POSITIVE.at(a=2), 2 / -math.expm1(-2)),
        (lambda: INFLATED.at(w=0.6, a=300), 180),
        (lambda: MIXTURE.at(w=0.3, m=1e4), 3000),
        (lambda: BETA.at(a=2, b=0.1), 2 / 2.1),
    ],
)
def test_means_of_composite_laws(arm, mean):
    assert arm().mean == pytest.approx(mean, rel=1e-8)
    assert agrees(arm().sample(50_000, seed=1), mean)


def censored_kl(m, other):
    ends = [(stats.norm.cdf(-x), stats.norm.sf(2 - x)) for x in (m, other)]
    inside = integrate.quad(
        lambda x: stats.norm.pdf(x, m) * ((x - other) ** 2 - (x - m) ** 2) / 2, 0, 2
    )[0]
    return inside + special.rel_entr(*ends).sum()


def inflated_infimum(w, a, threshold):
    def law(w, a):
        return w * stats.poisson.pmf(np.arange(60), a) + (1 - w) * (np.arange(60) == 0)

    divergence = lambda b: stats.entropy(law(w, a), law(threshold / b, b))  # noqa: E731
    return optimize.minimize_scalar(divergence, bounds=(threshold, 20), options={"xatol": 1e-9}).fun


@pytest.mark.parametrize(
    ("arm", "threshold", "value"),
    [
        (lambda: WEIBULL(a=1.5).at(b=2), 2.5, 0.1019253159),
        (lambda: LOG_NORMAL.at(m=0, s=0.5), 1.5, 0.09938413588),
        (lambda: FLAT.at(top=2), 1.5, 0.4054651081),
        (lambda: FLAT.at(top=2), 1 + 2**-31, 2**-31),
        (lambda: BAND.at(m=1, s=1), 1.5, math.log(1.5)),
        (lambda: NORMAL.at(m=1e6, s=1e-3), 1e6 + 1e-3, math.log(2) / 2),
        (lambda: NORMAL(s=1).at(m=0), 1e-5, 5e-11),
        (lambda: LAPLACE(s=1e-3).at(m=1e6), 1e6 + 1e-3, math.exp(-1)),
        (lambda: LAPLACE.at(m=0, s=1), 1, math.log(1 + math.exp(-1))),
        (lambda: PARETO.at(a=3, b=1), 2, math.log(1.5) - 1 / 3),
        (lambda: INFLATED.at(w=0.6, a=3), 2.5, inflated_infimum(0.6, 3, 2.5)),
        (lambda: INFLATED(a=3).at(w=0.6), 3, math.inf),
        (lambda: BETA.at(a=2, b=3), 1, math.inf),
        (lambda: CENSORED.at(m=1, s=1), 2, math.inf),
        (lambda: NORMAL(m=1).at(s=1), 2, math.inf),
        (lambda: BAND(s=1).at(m=0), 0.5, math.inf),
        (lambda: MIXTURE.at(w=0, m=1), 1, 0),
    ],
)
def test_infima(arm, threshold, value):
    found = bp.kl_inf(arm(), mean_above=threshold)
    assert found.value == pytest.approx(value, rel=1e-6, abs=0)
    assert "search" in found.method
    if 0 < value < math.inf:
        assert found.closest.mean == pytest.approx(threshold, rel=1e-8)


def test_atoms_and_supports_count_in_a_divergence():
    assert bp.kl(CENSORED.at(m=1, s=1), CENSORED.at(m=2, s=1)) == pytest.approx(
        censored_kl(1, 2), rel=1e-8
    )
    assert bp.kl(FLAT.at(top=2), FLAT.at(top=2 - 1e-9)) == math.inf
    assert bp.kl(CENSORED.at(m=1, s=1), F.Normal().at(mu=1, sigma=1)) == math.inf
    assert bp.kl(F.Poisson().at(mu=1), F.Exponential().at(scale=1)) == math.inf
    expected = stats.entropy([0.7, 0.3, 0], [0.5, 0.25, 0.25])
    assert bp.kl(
        F.Bernoulli().at(p=0.3), F.Categorical([0, 1, 2]).at(p=[0.5, 0.25, 0.25])
    ) == pytest.approx(expected)


def test_a_free_tail_makes_the_constant_infinite():
    assert (
        bp.lower_bound(bp.Bandit([MIXTURE.at(w=0, m=1), F.Normal().at(mu=1, sigma=1)])).constant
        == math.inf
    )


def test_equal_means_from_quadrature_tie():
    arms = [GAMMA(a=0.3).at(b=0.15), WEIBULL(a=1).at(b=2), F.Poisson().at(mu=2)]
    assert bp.lower_bound(bp.Bandit(arms)).constant == 0


def test_operations_without_a_scalar_form_fall_back_on_pytensor():
    knots = np.array([0.0, 1, 3])
    family = declare(
        lambda a: pm.CustomDist(
            "reward",
            a,
            logp=lambda x, a: (
                pm.logp(pm.Interpolated.dist(knots, np.array([0, 1.0, 0])), x / a) - pm.math.log(a)
            ),
            random=lambda a, rng, size: a * rng.triangular(0, 1, 3, size),
        ),
        a="positive",
    )
    arm = family.at(a=2)
    assert arm.mean == pytest.approx(8 / 3, rel=1e-6)
    assert agrees(arm.sample(500, seed=1), 8 / 3)
    assert (arm.sample(5, seed=1) == arm.sample(5, seed=1)).all()


def test_a_changed_constant_is_never_stale():
    scale = 1.0

    @bp.family
    def scaled():
        pm.Exponential("reward", scale=scale * pm.HalfNormal("a"))

    before = scaled.at(a=1)
    scale = 2.0
    assert (before.mean, scaled.at(a=1).mean) == pytest.approx((1, 2))


@pytest.mark.parametrize("policy", [P.KLUCB(), P.BlockUCB(), P.Thompson(), P.IMED()], ids=repr)
def test_a_declared_family_plays_like_its_built_in_twin(policy):
    budget = bp.Budget([1, 3, 5], 3)
    regrets = [
        bp.simulate(
            bp.Bandit([f.at(scale=s) for s in (1, 1.3, 3)], budget),
            policy,
            horizon=1000,
            runs=400,
            seed=seed,
        )["regret"][0, :, -1]
        for seed, f in enumerate((F.Exponential(), F.Exponential().from_model()))
    ]
    assert same_mean(*regrets)


def test_a_family_that_a_policy_cannot_serve_is_refused_with_an_alternative():
    @bp.family
    def trials():
        pm.Binomial("reward", n=pm.DiscreteUniform("n", 1, 9), p=0.5)

    with pytest.raises(Unsupported, match="n is unknown and discrete.*restricted_to"):
        bp.simulate(bp.Bandit([trials.at(n=3), trials.at(n=4)]), P.KLUCB())


def improper(m):
    pm.CustomDist("reward", m, logp=lambda x, m: -((x - m) ** 2))


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda m: pm.Normal("y", m), "no random variable named 'reward'"),
        (lambda m: pm.Normal("reward", m, observed=1.0), "'reward' is observed"),
        (lambda m: pm.Normal("reward", m, shape=2), r"vector of shape \(2,\)"),
        (lambda m: pm.Cauchy("reward", m, 1), "no finite mean"),
        (lambda m: pm.StudentT("reward", nu=0.7, mu=m), "no finite mean"),
        (lambda m: pm.Pareto("reward", 1, m), "no finite mean"),
        (improper, "total probability of 1.77"),
        (lambda m: (pm.Normal("reward", m), pm.Deterministic("mean", 2 * m)), "declared mean"),
        (lambda m: pm.Potential("tilt", -pm.Normal("reward", m)), "depends on the observations"),
    ],
)
def test_bad_models(reward, message):
    with pytest.raises(ModelError, match=message):
        declare(reward, m="real").at(m=1)


def test_bad_parameters():
    with pytest.raises(InputError, match="b=-1 is outside the support"):
        GAMMA.at(a=1, b=-1)
    with pytest.raises(InputError, match="a=-1 is outside the support"):
        GAMMA(a=-1)
    with pytest.raises(InputError, match="no parameter 'c'"):
        GAMMA(c=1)


def components(sizes, **fixed):
    @bp.family
    def mixture():
        weights = pm.Dirichlet("w", np.ones(sizes))
        pm.NormalMixture(
            "reward", w=weights, **{"sigma": 1} | (fixed or {"mu": pm.Normal("mu", shape=sizes)})
        )

    return mixture


def test_a_mixture_hides_one_component_and_refits_the_other():
    def ratio(x):
        own = (stats.norm.pdf(x) + stats.norm.pdf(x, 2)) / 2
        return own * (np.log(own) - stats.norm.logpdf(x, 1))

    found = bp.kl_inf(components(2).at(w=[0.5, 0.5], mu=[0, 2]), mean_above=3)
    assert found.value == pytest.approx(integrate.quad(ratio, -12, 14)[0], rel=1e-6)
    assert bp.kl_inf(components(2).at(w=[0.5, 0.5], mu=[0, 0]), mean_above=3).value == 0


def test_truths_on_the_edge_of_their_domain():
    arm = components(3, mu=[0, 100, 1000]).at(w=[0.5, 0.5, 0])
    twin = F.Categorical([0, 100, 1000]).at(p=[0.5, 0.5, 0])
    assert bp.kl_inf(arm, 300).value == pytest.approx(bp.kl_inf(twin, 300).value, rel=1e-6)
    assert bp.kl_inf(INFLATED.at(w=0, a=2), 3).value == 0


@pytest.mark.parametrize(
    ("reward", "values", "chances"),
    [
        (
            lambda a: pm.BetaBinomial("reward", alpha=a, beta=3, n=20),
            np.arange(21),
            stats.betabinom(20, 0.5, 3).pmf,
        ),
        (
            lambda a: pm.Censored("reward", pm.BetaBinomial.dist(alpha=a, beta=3, n=8), None, 3),
            np.minimum(np.arange(9), 3),
            stats.betabinom(8, 0.5, 3).pmf,
        ),
        (
            lambda a: pm.Truncated("reward", pm.Geometric.dist(a), upper=6),
            np.arange(7),
            stats.geom(0.5).pmf,
        ),
    ],
)
def test_less_common_counts(reward, values, chances):
    arm, mean = (
        declare(reward, a="positive").at(a=0.5),
        np.average(values, weights=chances(range(len(values)))),
    )
    assert arm.mean == pytest.approx(mean, rel=1e-9)
    assert agrees(arm.sample(2000, seed=1), mean)


@pytest.mark.parametrize("random", [None, lambda m, rng, size: rng.normal(m, 3, size)])
def test_a_missing_or_wrong_sampler_is_refused(random):
    def reward(m):
        pm.CustomDist("reward", m, logp=lambda x, m: pm.logp(pm.Normal.dist(m), x), random=random)

    with pytest.raises(ModelError, match="cannot be sampled, or its draws"):
        bp.simulate(bp.Bandit([declare(reward, m="real").at(m=1)]), P.ForcedSampling())


def test_potentials_and_transforms_shape_the_domain():
    @bp.family
    def capped(law):
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered)
        pm.Potential("cap", pm.math.switch(mu[1] < 1, 0, -np.inf))
        law("reward", mu[0], 1)

    arm = capped(law=pm.Normal).at(mu=[0, 0.9])
    assert bp.kl_inf(arm, 0.5).value == pytest.approx(0.125, rel=1e-6)
    assert bp.kl_inf(arm, 2).value == math.inf
    with pytest.raises(InputError, match="potentials"):
        arm.family.at(mu=[0, 5])


def test_values_read_through_objects_are_never_stale():
    row, options = pd.Series({"scale": 1.0}), types.ModuleType("options")
    options.factor = 1.0

    @bp.family
    def scaled():
        pm.Exponential("reward", scale=row["scale"] * options.factor * pm.HalfNormal("a"))

    means = [scaled.at(a=1).mean]
    row["scale"] = 2.0
    means.append(scaled.at(a=1).mean)
    options.factor = 3.0
    assert [*means, scaled.at(a=1).mean] == pytest.approx([1, 2, 6])


@pytest.mark.parametrize("middle", [0.05, 0.5, 0.95])
def test_a_point_mass_is_not_confused_with_the_density_beside_it(middle):
    @bp.family
    def inflated():
        m, ends = pm.Beta("m", 2, 2), [pm.DiracDelta.dist(end) for end in (0.0, 1.0)]
        pm.Mixture("reward", [0.1, 0.3, 0.6], [*ends, pm.Beta.dist(8 * m, 8 * (1 - m))])

    arm, a, b = inflated().at(m=0.02), np.array([0.16, 7.84]), 8 * np.array([middle, 1 - middle])
    exact = special.betaln(*b) - special.betaln(*a) + (a - b) @ (special.psi(a) - special.psi(8))
    assert inflated().at(m=middle).mean == pytest.approx(0.3 + 0.6 * middle)
    assert float(bp.kl_inf(arm, 0.3 + 0.6 * middle)) == pytest.approx(0.6 * exact, rel=1e-5)
