"""Reference values come from exact rational programs and 40-digit arithmetic."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from exact_program import exact_bound
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    COIN,
    FIVE_BUDGET,
    FIVE_MEANS,
    NOISY,
    TEN_ARMS,
    TWO_RESOURCES,
    F,
    coins,
    model,
    normals,
)

import bandit_pp as bp
from bandit_pp.errors import InfeasibleBudget

STROKE = [2199 / 2429, 2200 / 2426, 4407 / 4860, 2238 / 2432, 2204 / 2430, 4406 / 4858]
CHANCES, DICE_BUDGET = [0.3, 0.5, 0.9, 0.8], bp.Budget([3, 4, 8, 10], 5)
FIVE_GAPS = [0.5, 0, 0, 1.5, 1.5]


@pytest.mark.parametrize(
    ("bandit", "constant"),
    [
        (coins([0.1, 0.5, 0.9]), 1.238165689),
        (coins(np.arange(1, 10) / 10), 7.516515542),
        (coins(TEN_ARMS), 17.44517413),
        (bp.Bandit([F.Exponential().at(scale=mean) for mean in range(1, 6)]), 75.68159379),
        (normals([1, 0], family=F.Normal(sigma=2)), 8),
        (coins([0.1 + 0.2, 0.3, 0.1]), 1.719368808),
        (coins([1, 0.5]), 0),
        (coins([0, 0.001]), 0.9994999166),
        (coins([0.5, 0.500001]), 500000.0),
        (coins(STROKE), 56.59710749),
        (bp.Bandit(model("stroke_trial")["bandit"].arms), 56.59710749),
        (coins([0.4]), 0),
    ],
)
def test_constant_without_a_budget(bandit, constant):
    assert bp.lower_bound(bandit).constant == pytest.approx(constant, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("bandit", "value", "gaps", "constant"),
    [
        (coins([0.3, 0.6, 0.9], bp.Budget([1, 4, 10], 5)), 0.65, [0.15, 0, 0], 3.179723887),
        (
            coins([0.2, 0.5, 0.55, 0.8], bp.Budget([1, 2, 4, 5], 3)),
            0.6,
            [0.2, 0, 0.15, 0],
            5.196233808,
        ),
        (
            bp.Bandit([F.Binomial(5).at(p=p) for p in CHANCES], DICE_BUDGET),
            3,
            [0.5, 0, 0, 1.5],
            4.629446564,
        ),
        (
            bp.Bandit(
                [F.Categorical(range(6)).at(p=stats.binom.pmf(range(6), 5, p)) for p in CHANCES],
                DICE_BUDGET,
            ),
            3,
            [0.5, 0, 0, 1.5],
            5.238399171,
        ),
        (model("five_arms")["bandit"], 4, FIVE_GAPS, 6.666666667),
        (normals(FIVE_MEANS, FIVE_BUDGET, F.Normal(), sigma=1), 4, FIVE_GAPS, 9.571968258),
        (normals(FIVE_MEANS, FIVE_BUDGET, F.Poisson()), 4, FIVE_GAPS, 21.90461815),
        (normals([1, 4, 4.5, 3, 5], bp.Budget(*TWO_RESOURCES)), 3, [0, 0, 0, 1, 1.5], 3.333333333),
        (normals([1, 2], bp.Budget([1, 2], 9)), 2, [1, 0], 2),
        (normals([1, 2], bp.Budget([1, 2], 1)), 1, [0, math.inf], 0),
    ],
)
def test_constant_under_a_budget(bandit, value, gaps, constant):
    bound = bp.lower_bound(bandit)
    assert bound.allocation.value == pytest.approx(value, rel=1e-12)
    assert_allclose(bound.gaps, gaps, rtol=1e-12)
    assert bound.constant == pytest.approx(constant, rel=1e-8, abs=0)
    assert abs(bound.allocation.duality_gap) < 1e-12


def test_shares_and_prices_of_two_resources():
    best = bp.allocate(normals([1, 4, 4.5, 3, 5], bp.Budget(*TWO_RESOURCES)))
    assert_allclose(best.shares, np.array([11, 10, 8, 0, 0]) / 29, rtol=1e-12)
    assert best.prices.sel(resource="staff") == pytest.approx(0.5)
    assert not best.degenerate
    assert bp.allocate(normals([1, 2.5, 3], bp.Budget([1, 2, 3], 2))).degenerate


def budget_of(costs, rates):
    names = [f"r{i}" for i in range(len(rates))]
    return (
        bp.Budget(dict(zip(names, costs, strict=True)), dict(zip(names, rates, strict=True)))
        if names
        else None
    )


@pytest.mark.parametrize("resources", range(4))
def test_random_programs_agree_with_rational_arithmetic_in_any_order_and_units(resources):
    rng, degenerate = np.random.default_rng(resources), 0
    for _ in range(70):
        arms = int(rng.integers(1, 7))
        tenths, costs, rates = (
            rng.integers(0, 8, arms),
            rng.integers(0, 5, (resources, arms)),
            rng.integers(1, 4, resources),
        )
        exact = exact_bound([Fraction(int(k), 10) for k in tenths], costs.tolist(), rates.tolist())
        if exact is None:
            with pytest.raises(InfeasibleBudget):
                normals(tenths, budget_of(costs, rates))
            continue
        bound = bp.lower_bound(normals(tenths * 0.1, budget_of(costs, rates)))
        degenerate += bound.allocation.degenerate
        assert bound.allocation.value == pytest.approx(exact[0], abs=1e-12)
        assert_allclose(bound.gaps, exact[1], rtol=1e-10)
        constant, digits = exact[2], 1e-9
        if bound.allocation.degenerate:  # Raising one arm at a time gives only a lower bound.
            assert bound.solved
            assert bound.constant >= constant * (1 - 1e-9)
            constant, digits = bound.constant, 2e-6
        assert bound.constant == pytest.approx(constant, rel=digits, abs=0)

        order = rng.permutation(arms)
        moved = bp.lower_bound(
            normals(tenths[order] * 0.1, budget_of(costs[:, order] * 1e6, rates * 1e6))
        )
        assert moved.constant == pytest.approx(constant, rel=digits, abs=0)
        assert moved.allocation.degenerate == bound.allocation.degenerate
        assert_allclose(moved.allocation.shares, bound.allocation.shares[order], atol=1e-12)
        assert_allclose(moved.allocation.prices * 1e6, bound.allocation.prices, atol=1e-12)
        small = normals(
            tenths * 0.1 * 1e-6, budget_of(costs * 0.1, rates * 0.1), F.Normal(sigma=1e-6)
        )
        assert bp.lower_bound(small).constant == pytest.approx(constant * 1e-6, rel=digits, abs=0)
    assert degenerate >= 5 * bool(resources)


def test_a_near_tie_survives_a_huge_cost_and_a_huge_mean():
    bound = bp.lower_bound(normals([1, 2 - 1e-8, 3, 3], bp.Budget([1, 2, 3, 1e9], 1.5)))
    assert bound.gaps[1] == pytest.approx(1e-8, rel=1e-6)
    far = normals([1e6, 1e6 + 2**-10], family=F.Normal(sigma=1e-3))
    assert bp.lower_bound(far).constant == pytest.approx(2e-6 * 2**10, rel=1e-12)


def test_mixed_families_each_use_their_own_divergence():
    arms = [
        COIN.at(p=0.5),
        F.Poisson().at(mu=1),
        F.Normal(mu=0).at(sigma=1),
        F.Exponential().at(scale=2),
    ]
    bound = bp.lower_bound(bp.Bandit(arms))
    assert_allclose(bound.kl_inf, [math.inf, 1 - math.log(2), math.inf, 0])


def test_a_threshold_that_rounds_to_the_top_is_unreachable():
    assert bp.lower_bound(coins([0.1, 0.4, 0.5], bp.Budget([1, 2, 4], 1.5))).kl_inf[2] == math.inf


THIRDS = F.Categorical([0, 0.5, 1]).at(p=[0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("arm", "threshold", "value"),
    [
        (THIRDS, 0.3, 0.02041099726),
        (THIRDS, 0.6, 0.5697171416),
        (COIN.at(p=0), 0.001, 0.001000500334),
        (F.Binomial(5).at(p=0.3), 2, 5 * stats.entropy([0.3, 0.7], [0.4, 0.6])),
        (F.Poisson().at(mu=0), 2, 2),
        (F.Exponential().at(scale=1), 2, math.log(2) - 0.5),
        (F.Normal().at(mu=0, sigma=2), 2, math.log(2) / 2),
        (NOISY.at(mu=0), 1, 0.5),
    ],
)
def test_infima_agree_with_cvxpy_and_are_reached_by_their_member(arm, threshold, value):
    found = bp.kl_inf(arm, mean_above=threshold)
    assert found.value == pytest.approx(value, rel=1e-8)
    has_formula = not isinstance(arm.family, F.Categorical)
    assert found.method == ("closed form" if has_formula else "cvxpy, polished")
    assert found.solver_value == pytest.approx(value, rel=1e-4)
    assert found.closest.mean == pytest.approx(threshold, rel=1e-10)
    assert bp.kl(arm, found.closest) == pytest.approx(value, rel=1e-8)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6])
def test_tiny_gaps_keep_their_digits(gap):
    with mpmath.workdps(40):
        p, q = mpmath.mpf(0.25), mpmath.mpf(0.25 + gap)
        exact = float(p * mpmath.log(p / q) + (1 - p) * mpmath.log((1 - p) / (1 - q)))
    for arm in (COIN.at(p=0.25), F.Categorical([1, 0]).at(p=[0.25, 0.75])):
        assert bp.kl_inf(arm, 0.25 + gap).value == pytest.approx(exact, rel=1e-10, abs=0)


def test_random_finite_supports_agree_with_cvxpy():
    rng = np.random.default_rng(0)
    for _ in range(40):
        p = rng.dirichlet(np.ones(5)) * (rng.uniform(size=5) < 0.7) + [0.01, 0, 0, 0, 0]
        arm = F.Categorical(np.sort(rng.normal(size=5))).at(p=p / p.sum())
        found = bp.kl_inf(
            arm, arm.mean + rng.uniform(0.05, 0.95) * (arm.family.levels[-1] - arm.mean)
        )
        assert found.value == pytest.approx(found.solver_value, rel=1e-4, abs=1e-7)


def test_infinities_and_zeros_are_kept():
    assert bp.kl(COIN.at(p=0.5), COIN.at(p=1)) == math.inf
    assert bp.kl(COIN.at(p=0), COIN.at(p=0.001)) == pytest.approx(0.001000500334, rel=1e-8)
    assert bp.kl_inf(THIRDS, 1).value == bp.kl_inf(F.Bernoulli(p=0.3).at(), 0.4).value == math.inf
    assert bp.kl_inf(COIN.at(p=0.5), 0.2).value == 0


def test_a_candidate_that_only_ties_does_not_count():
    arm = COIN.restricted_to(p=[0.1, 0.1 + 0.2, 0.6]).at(p=0.1)
    found = bp.kl_inf(arm, 0.3)
    assert (found.method, found.closest.mean) == ("enumeration", 0.6)
    assert bp.kl_inf(arm, 0.6).value == math.inf


def test_a_sweep_equals_the_bound_at_each_point():
    costs, rates = TWO_RESOURCES
    money, means = np.linspace(0.5, 7, 14), [2.0, 4, 6]
    bandit = normals([1, 4, 4.5, 3, 5], bp.Budget(costs, rates), F.Poisson())
    grid = bp.sweep(bandit, per_round={"money": money}, parameters={3: {"mu": means}})
    assert grid["constant"].dims == ("money", "3.mu")
    assert not grid["feasible"][0].any()
    assert grid["constant"][0].isnull().all()
    for i, j in np.argwhere(grid["feasible"].values):
        budget = bp.Budget(costs, rates | {"money": money[i]})
        bound = bp.lower_bound(normals([1, 4, 4.5, means[j], 5], budget, F.Poisson()))
        point = grid.isel({"money": i, "3.mu": j})
        assert point["constant"] == pytest.approx(bound.constant, rel=1e-10)
        assert point["degenerate"] == bound.allocation.degenerate
        assert_allclose(point["shares"], bound.allocation.shares, atol=1e-12)
        assert_allclose(point["gaps"], bound.gaps, atol=1e-12)


def test_a_sweep_marks_where_the_basis_changes():
    rates = np.arange(1.25, 12, 0.5)
    basis = bp.sweep(model("five_arms")["bandit"], per_round=rates)["basis"]
    assert (rates[np.flatnonzero(np.diff(basis))] + 0.25).tolist() == [3, 6, 10]


def test_sweeps_serve_finite_and_declared_families():
    family = COIN.restricted_to(p=[0.2, 0.5, 0.8])
    grid = bp.sweep(
        bp.Bandit([family.at(p=0.2), COIN.at(p=0.6)]), parameters={0: {"p": [0.2, 0.5]}}
    )
    assert grid["constant"][1] == pytest.approx(0.1 / stats.entropy([0.5, 0.5], [0.8, 0.2]))
    lifetimes = model("lifetimes")["bandit"]
    swept = bp.sweep(lifetimes, parameters={"coated": {"scale": [2.6]}})
    assert swept["constant"].item() == pytest.approx(bp.lower_bound(lifetimes).constant)
