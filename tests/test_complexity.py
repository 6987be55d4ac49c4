"""T*, against published values and a direct optimisation."""

import numpy as np
import pytest
from scipy import optimize, special
from support import FIVE_BUDGET, FIVE_MEANS, F, coins, linear, normals

import bandit_pp as bp

ROWS = {
    "two normal arms": (lambda: normals([1, 0]), 8),
    "four coins": (lambda: coins([0.5, 0.45, 0.43, 0.4]), 989.79214),
    "five coins": (lambda: coins([0.3, 0.21, 0.2, 0.19, 0.18]), 326.64211),
    "five arms": (lambda: normals(FIVE_MEANS, FIVE_BUDGET), 91.21127),
    "degenerate": (lambda: normals([1, 2.5, 3], bp.Budget([1, 2, 3], 2)), 32),
    "a small rate": (lambda: normals([0.92, 0.91, 0.8], bp.Budget([5, 1, 0], 0.5)), 1408.7563),
}


@pytest.mark.parametrize("row", ROWS)
def test_known_values(row):
    make, expected = ROWS[row]
    found = bp.sample_complexity(bandit := make())
    assert found.solved
    assert found.constant == pytest.approx(expected, rel=2e-6)
    assert (found.shares.values @ bandit.setting.costs <= bandit.setting.per_round + 1e-7).all()


def test_known_shares():
    shares = bp.sample_complexity(coins([0.5, 0.45, 0.43, 0.4])).shares
    assert shares.values == pytest.approx([0.4165, 0.3903, 0.1362, 0.0570], abs=3e-4)


def best_shares(worst_case, size):
    """Maximise the least of some smooth functions of the shares."""
    found = optimize.minimize(
        lambda x: -x[-1],
        np.append(np.full(size, 1 / size), 0),
        bounds=[(1e-9, 1)] * size + [(0, None)],
        constraints=[
            {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
            {"type": "ineq", "fun": lambda x: 100 * worst_case(x[:-1]) - x[-1]},
        ],
        tol=1e-13,
    )
    return 100 / found.x[-1]


@pytest.mark.parametrize("minimize", [False, True])
def test_poisson_arms_against_pooled_means(minimize):
    means = np.sort(np.random.default_rng(3).uniform(1, 6, 4))[:: 1 if minimize else -1]

    def worst_case(w):
        pooled = (w[0] * means[0] + w[1:] * means[1:]) / (w[0] + w[1:])
        return w[0] * special.kl_div(means[0], pooled) + w[1:] * special.kl_div(means[1:], pooled)

    bandit = bp.Bandit([F.Poisson().at(mu=mu) for mu in means], minimize=minimize)
    assert bp.sample_complexity(bandit).constant == pytest.approx(
        best_shares(worst_case, 4), rel=1e-5
    )


def test_a_linear_model_against_its_design_problem():
    features, theta = np.vander(np.arange(5.0), 3, increasing=True), np.array([0, 1.1, -0.25])
    leads = features[2] - np.delete(features, 2, axis=0)

    def worst_case(w):
        spread = (leads * np.linalg.solve(features.T * w @ features, leads.T).T).sum(axis=1)
        return (leads @ theta) ** 2 / (2 * spread)

    found = bp.sample_complexity(bp.Bandit(linear(features).at(theta=theta)))
    assert found.constant == pytest.approx(best_shares(worst_case, 5), rel=1e-4)


def test_a_tie_needs_a_tolerance():
    assert bp.sample_complexity(normals([1, 1])).constant == np.inf
    assert bp.sample_complexity(normals([1, 1]), tolerance=0.1).constant == pytest.approx(800)


def test_a_limit_on_a_share_slows_identification():
    capped = bp.sample_complexity(normals([1, 0], bp.Budget(max_share={1: 0.1})))
    assert capped.constant == pytest.approx(2 * (1 / 0.1 + 1 / 0.9), rel=1e-6)


def test_a_hundred_arms_with_whole_costs():
    rng = np.random.default_rng(100)
    chances, costs = rng.uniform(0.05, 0.6, 100), rng.integers(1, 11, 100)
    found = bp.sample_complexity(coins(chances * (0.4 + 0.1 * costs), bp.Budget(costs, 5)))
    assert found.solved
    assert found.shares.values @ costs <= 5 + 1e-6
