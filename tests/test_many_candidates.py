"""A long list of candidates is screened in compiled code, and gives the answers of a short one."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, gamma, rel_entr
from scipy.stats import binom
from support import F

import bandit_pp as bp
from bandit_pp.errors import InputError, ModelError
from bandit_pp.families.candidate_table import CandidateTable
from bandit_pp.families.declared.candidate_table import ScreenedTable


@bp.family
def weibull():
    pm.Weibull("reward", pm.LogNormal("shape"), pm.LogNormal("scale"))


@bp.family
def corner():
    pm.Laplace("reward", pm.Normal("middle"), pm.LogNormal("scale"))


@bp.family
def band():
    low = pm.Normal("low")
    pm.Uniform("reward", low, low + pm.LogNormal("width"))


@bp.family
def trials():
    pm.Binomial("reward", pm.DiscreteUniform("n", 1, 400), pm.Beta("p", 1, 1))


@bp.family(arms=3)
def counts():
    pm.Poisson("reward", pm.math.exp(pm.Normal("a") + pm.Normal("b") * np.arange(3)), dims="arm")


@bp.family
def process(previous):
    mu, rho = pm.Normal("mu"), pm.Uniform("rho", -1, 1)
    pm.Normal("reward", mu + rho * (previous - mu), 1)


def span(low, high, size=23):
    return np.linspace(low, high, size)


GRIDS = {
    "smooth": (weibull, {"shape": span(0.7, 3), "scale": span(0.5, 3)}),
    "moving corner": (corner, {"scale": span(0.5, 2), "middle": span(0, 2)}),
    "moving support": (band, {"width": span(0.5, 2), "low": span(0, 2)}),
    "whole parameter": (trials, {"n": span(10, 32), "p": span(0.1, 0.6)}),
    "joint": (counts, {"a": span(0, 1), "b": span(-0.33, 0.33)}),
    "built in": (F.Gamma, {"alpha": span(0.5, 3), "beta": span(2, 0.5)}),
}


@pytest.mark.parametrize("name", GRIDS)
def test_screening_changes_no_answer(name, monkeypatch):
    def answers():
        family = declaration().restricted_to(**grid)
        arms = [family.at(**family.candidates[11 * 23 + k]) for k in (5, 10, 16)]
        bound = bp.lower_bound(bp.Bandit(arms[0] if family.arms else arms))
        rates = [family.nearest_rival(arms[1].values)[0], bp.chernoff_rate(arms[1])]
        return type(family.table), [bound.constant, *rates, *family.table.means[0]]

    declaration, grid = GRIDS[name]
    kind, screened = answers()
    monkeypatch.setattr(ScreenedTable, "fewest", 10**9)
    direct_kind, direct = answers()
    assert kind is not direct_kind is CandidateTable
    assert_allclose(screened, direct, rtol=1e-7, atol=1e-14)  # Some means are 0.


def test_many_weibulls_against_their_closed_form():
    shapes, scales = span(0.7, 3, 150), np.geomspace(0.01, 100, 150)
    family = weibull().restricted_to(shape=shapes, scale=scales)
    k, b = (each.ravel() for each in np.meshgrid(shapes, scales, indexing="ij"))
    k0, b0, means = shapes[40], scales[70], b * gamma(1 + 1 / k)
    kl = np.log(k0 / k) + k * np.log(b / b0) - np.euler_gamma * (k0 - k) / k0
    kl += (b0 / b) ** k * gamma(1 + k / k0) - 1
    assert_allclose(family.table.means[0], means, rtol=1e-8)
    for mean in (1.0, 3.0, 50.0):
        found = bp.kl_inf(family.at(shape=k0, scale=b0), mean_above=mean)
        assert found.value == pytest.approx(kl[means > mean].min(), rel=1e-8)


def test_a_process_against_the_built_in_one():
    grid = {"mu": span(0, 2), "rho": span(-0.5, 0.82)}
    ours, exact = (
        bp.kl_inf(each.restricted_to(**grid).at(mu=0, rho=-0.5), mean_above=0.4).value
        for each in (process(), F.AR1(sigma=1))
    )
    assert abs(ours - exact) < 4 * ours.standard_error < 0.02 * exact


def test_a_nonlinear_process_against_its_transition_matrix():
    @bp.family
    def beds(previous):
        pm.Binomial("reward", 12, logit_p=pm.Normal("a") + pm.Normal("b") * previous)

    def moves(a, b):
        return binom.pmf(np.arange(13), 12, expit(a + b * np.arange(13))[:, None])

    family = beds().restricted_to(a=span(-1.5, -0.5, 11), b=span(0.1, 0.2, 9))
    tables = np.array([moves(**each) for each in family.candidates])
    laws = np.linalg.matrix_power(tables, 1024)[:, 0]
    means, rates = laws @ np.arange(13), rel_entr(tables[20], tables).sum(axis=2) @ laws[20]
    assert_allclose([family.at(**each).mean for each in family.candidates[:9]], means[:9], 1e-7)
    for threshold in np.sort(means)[[50, 70, 90]] - 1e-4:  # Closer than a simulation could tell.
        found = bp.kl_inf(family.at(**family.candidates[20]), threshold).value
        assert abs(found - rates[means > threshold].min()) < 4 * found.standard_error


@pytest.mark.parametrize("rate", [0.002, 0.01])
def test_a_process_of_rare_events_keeps_its_nearest_candidate(rate):
    @bp.family
    def alarms(previous):
        pm.Bernoulli("reward", pm.Uniform("rate", 0, 0.1) + pm.Uniform("echo", 0, 0.9) * previous)

    family = alarms().restricted_to(rate=rate * span(1, 4, 7), echo=span(0.1, 0.6, 6))
    truth, among = family.members[2], np.arange(6, 42)
    assert (
        family.table.nearest(truth, among)[0]
        == CandidateTable.nearest(family.table, truth, among)[0]
    )


def test_a_process_with_a_memory_and_no_mean_is_simulated():
    @bp.family
    def smoothed():
        memory = pm.Data("memory", np.zeros(1))
        reward = pm.Normal("reward", pm.Normal("level") + 0.5 * memory[0], 1)
        pm.Deterministic("next_memory", 0.5 * memory + 0.5 * reward)

    mean = smoothed().restricted_to(level=span(0, 39, 40)).at(level=3).mean
    assert abs(mean - 6) < 4 * mean.standard_error


def test_the_tail_bound_leaves_out_only_what_is_negligible():
    means, times = span(0, 30, 301), np.array([10, 1000, 5000])
    arm = F.Normal(sigma=1).restricted_to(mu=means).at(mu=10)
    exact = np.exp(-np.outer(times, (np.delete(means, 100) - 10) ** 2) / 8).sum(axis=1)
    assert_allclose(bp.lock_on_tail_bound(arm, times), exact.clip(max=1), rtol=1e-9)


def test_one_bad_candidate_among_many_is_named():
    @bp.family
    def power():
        pm.Pareto("reward", pm.LogNormal("a") * pm.LogNormal("b"), 1)

    listed = [{"a": a, "b": b} for a, b in zip(span(0.5, 4, 600), span(4, 0.5, 600), strict=True)]
    with pytest.raises(ModelError, match=r"a=0\.9, b=0\.9"):
        power().restricted_to([*listed[:301], {"a": 0.9, "b": 0.9}, *listed[301:]])
    with pytest.raises(InputError, match="a=-1 is outside"):
        power().restricted_to([*listed[:301], {"a": -1, "b": -2}, *listed[301:]])
