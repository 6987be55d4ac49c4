"""The information program, against published values and against other forms of it."""

import itertools

import cvxpy as cp
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.special import expit, rel_entr
from support import COIN, FIVE_MEANS, NOISY, F, coins, linear, model, normals

import bandit_pp as bp
from bandit_pp.theory import challenges, information

STEPS = np.arange(5.0)
QUADRATIC, THETA = np.vander(STEPS, 3, increasing=True), [0, 1.1, -0.25]


def five_arms(rate):
    return normals(FIVE_MEANS, bp.Budget([1, 3, 6, 8, 10], rate))


def quadratic(rate=None):
    return bp.Bandit(linear(QUADRATIC).at(theta=THETA), rate and bp.Budget(STEPS + 1, rate))


@bp.family(arms=5)
def counts():
    pm.Poisson("reward", pm.math.exp(QUADRATIC @ pm.Normal("theta", shape=3)), dims="arm")


@pytest.mark.parametrize(
    ("problem", "constant", "digits"),
    [
        (lambda: five_arms(3), 7.787650, 2e-6),
        (lambda: five_arms(6), 4.980636, 2e-6),
        (lambda: normals([1, 2.5, 3], bp.Budget([0.1, 0.1 + 0.2, 0.5], 0.3)), 4, 2e-6),
        (lambda: bp.Bandit(linear([[1, 0], [0, 1], [0.99, 0.08]]).at(theta=[1, 0])), 128, 2e-6),
        (quadratic, 15.096596, 2e-6),
        (lambda: quadratic(1.5), 2 / 3, 2e-6),
        (lambda: quadratic(2.5), 4 / 3, 2e-6),
        (lambda: bp.Bandit(counts.at(theta=THETA)), 16.609, 1e-4),
        (lambda: bp.Bandit(linear([[1, 0], [2, 0], [3, 0]]).at(theta=[1, 0])), 0, 0),
    ],
)
def test_reference_constants(problem, constant, digits):
    bound = bp.lower_bound(problem())
    assert bound.solved
    assert "cvxpy" in bound.method
    assert (bound.constant, bound.upper) == pytest.approx((constant, constant), rel=digits, abs=0)
    assert sum(rival.part for rival in bound.rivals) == pytest.approx(constant, rel=digits)
    for rival in bound.rivals:  # Each is just ruled out, and just ties with the best mix.
        arms = {**bound.bandit.arms, **rival.arms}
        divergences = list(map(bp.kl, bound.bandit.arms.values(), arms.values(), strict=True))
        assert bound.exploration.values @ divergences == pytest.approx(1, rel=1e-5)
        other = bp.allocate(normals([arm.mean for arm in arms.values()], bound.bandit.budget))
        assert other.value == pytest.approx(bound.allocation.value, rel=1e-5)


def vertices(net):
    """Every vertex of the feasible mixes."""
    arms, resources = net.shape
    columns = np.block([[net.T, np.eye(resources)], [np.ones(arms), np.zeros(resources)]])
    for basis in map(list, itertools.combinations(range(arms + resources), resources + 1)):
        if abs(np.linalg.det(columns[:, basis])) > 1e-9:
            point = np.zeros(arms + resources)
            point[basis] = np.linalg.inv(columns[:, basis])[:, -1]
            if point.min() > -1e-12:
                yield point[:arms]


def costs_of(bound, pulls):
    """The cost of some pulls at the worst optimal prices, as the dual program in cvxpy."""
    setting, means, value = bound.bandit.setting, bound.bandit.means, bound.allocation.value
    extra, gapless = cp.Variable(len(means)), bound.gaps.values == 0
    net = setting.costs - setting.per_round
    rules = [extra[~gapless] >= 0, pulls[np.isinf(bound.gaps.values) | gapless] == 0]
    return (value - means) @ (pulls + extra), rules + [net.T @ (pulls + extra) <= 0] * bool(
        net.size
    )


def convex_form(bound, features):
    """M for unit normal arms with linear means, as one convex program over all vertices."""
    setting, means = bound.bandit.setting, bound.bandit.means
    open_ = features @ null_space(features[bound.gaps.values == 0])
    pulls = cp.Variable(len(means), nonneg=True)
    cost, rules = costs_of(bound, pulls)
    for vertex in vertices(setting.costs - setting.per_round):
        if np.linalg.norm(vertex @ open_) > 1e-9:
            short = bound.allocation.value - vertex @ means
            precision = open_.T @ cp.diag(pulls) @ open_
            rules.append(cp.matrix_frac(vertex @ open_ / short, precision) <= 1 / 2)
    return cp.Problem(cp.Minimize(cost), rules).solve(solver=cp.CLARABEL)


def random_budget(rng, resources):
    """The second arm costs the rate exactly, so the program is degenerate if it is played alone."""
    costs = rng.integers(1, 8, (resources, 5))
    costs[:, 0], costs[:, 1] = 1, 4
    return bp.Budget(dict(zip("ab", costs, strict=False)), dict.fromkeys("ab"[:resources], 4))


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("joint", [False, True])
def test_random_problems_agree_with_the_convex_form(joint):
    rng, degenerate = np.random.default_rng(1), 0
    for case in range(12):
        features = rng.normal(size=(5, 3)) if joint else np.eye(5)
        theta = features[1] + rng.normal(0, 0.4, features.shape[1])
        budget = random_budget(rng, 1 + case % 2) if case % 3 or not joint else None
        arms = linear(features).at(theta=theta) if joint else [NOISY.at(mu=mu) for mu in theta]
        bound = bp.lower_bound(bp.Bandit(arms, budget))
        degenerate += bound.allocation.degenerate
        assert bound.constant == pytest.approx(convex_form(bound, features), rel=1e-5, abs=1e-7)
    assert degenerate >= 4


def over_rivals(bound, means, divergences):
    """M from one linear program over those of some parameters that beat the best mix."""
    setting = bound.bandit.setting
    mixes = np.array(list(vertices(setting.costs - setting.per_round)))
    better = (setting.sign * (means @ mixes.T - bound.allocation.value)).max(axis=1) > 1e-12
    net, short = (
        setting.costs - setting.per_round,
        setting.sign * (bound.allocation.value - bound.bandit.means),
    )
    rows = np.vstack([-divergences[better], net.T])
    limits = [(None, None) if gap == 0 else (0, None) for gap in bound.gaps.values]
    sides = np.append(-np.ones(better.sum()), np.zeros(net.shape[1]))
    return linprog(short, rows, sides, bounds=limits).fun


GRID = np.linspace(0.05, 0.95, 10)


@pytest.mark.parametrize(
    ("family", "minimize"),
    [(COIN, False), (COIN, True), (COIN.restricted_to(p=GRID), False), (COIN.from_model(), False)],
    ids=["formula", "minimize", "candidates", "search"],
)
def test_a_degenerate_program_of_coins_agrees_with_a_grid_of_rivals(family, minimize):
    chances = GRID[[8, 3, 1] if minimize else [1, 6, 8]]
    budget = bp.Budget([1, 2, 4], 2)
    bound = bp.lower_bound(bp.Bandit([family.at(p=p) for p in chances], budget, minimize=minimize))
    cheap = GRID if family.members else np.linspace(0.001, 0.999, 3000)
    tying = (3 * chances[1] - 2 * cheap)[:, None] + (-1e-9 if minimize else 1e-9)
    dear = np.tile(GRID, (10, 1)) if family.members else tying.clip(1e-9, 1 - 1e-9)
    means = np.column_stack(
        [np.repeat(cheap, dear.shape[1]), 0 * dear.ravel() + chances[1], dear.ravel()]
    )
    divergences = rel_entr(chances, means) + rel_entr(1 - chances, 1 - means)
    assert bound.solved
    assert bound.allocation.degenerate
    assert bound.constant == pytest.approx(over_rivals(bound, means, divergences), rel=1e-5)


def test_categorical_and_bounded_arms_have_the_constant_of_the_same_coins():
    chances, budget = (0.7, 0.5, 0.4), bp.Budget([4, 7, 1], 4)
    listed = [F.Categorical([0, 1]).at(p=[1 - p, p]) for p in chances]
    bounded = [F.Bounded(0, 1).at(sample=[0, 1], counts=[1 - p, p]) for p in chances]
    expected = bp.lower_bound(coins(chances, budget)).constant
    for arms in (listed, bounded):
        assert bp.lower_bound(bp.Bandit(arms, budget)).constant == pytest.approx(expected, rel=2e-6)


def test_an_emax_curve_agrees_with_a_grid_of_rivals():
    bandit, doses = model("migraine")["bandit"], model("migraine")["DOSES"]
    bound, true = bp.lower_bound(bandit), bandit.means
    shapes = doses / (np.geomspace(1e-3, 1e5, 200_000)[:, None] + doses)
    low, high = np.log(true / (1 - true))[[4, 5]]  # The mix's doses fix the other parameters.
    means = expit(
        low + (high - low) * (shapes - shapes[:, [4]]) / (shapes[:, [5]] - shapes[:, [4]])
    )
    means[:, [4, 5]] = true[[4, 5]]
    divergences = (rel_entr(true, means) + rel_entr(1 - true, 1 - means)).clip(max=100)
    kept = slice(None, None, 10)
    assert bound.constant == pytest.approx(
        over_rivals(bound, means[kept], divergences[kept]), rel=1e-3
    )


def test_a_model_that_shares_nothing_and_a_hierarchy_give_the_ordinary_constant():
    @bp.family(arms=3)
    def apart():
        pm.Normal("reward", pm.Normal("mu", dims="arm"), pm.HalfNormal("sigma", dims="arm"))

    joint = bp.lower_bound(bp.Bandit(apart.at(mu=[0, 1, 0.5], sigma=[2, 1, 0.3])))
    alone = [F.Normal().at(mu=mu, sigma=sigma) for mu, sigma in [(0, 2), (1, 1), (0.5, 0.3)]]
    headlines = model("headlines")["bandit"]
    for one, other in [
        (joint, bp.Bandit(alone)),
        (bp.lower_bound(headlines), coins(headlines.means)),
    ]:
        ordinary = bp.lower_bound(other)
        assert one.constant == pytest.approx(ordinary.constant, rel=1e-5)
        assert_allclose(one.exploration, ordinary.exploration, rtol=1e-5)
        assert_allclose(one.kl_inf, ordinary.kl_inf, rtol=1e-5)


def test_a_lipschitz_potential_narrows_the_rivals():
    @bp.family(arms=4)
    def smooth():
        mu = pm.Normal("mu", 0, 3, dims="arm")
        pm.Potential("slope", pm.math.switch(abs(mu[1:] - mu[:-1]) <= 0.5, 0, -np.inf).sum())
        pm.Normal("reward", mu, 1, dims="arm")

    # Magureanu, Combes and Proutiere (2014): one arm rises, and others as little as they must.
    means, places = np.array([0, 0.1, 0.55, 1]), np.arange(4)
    raised = np.maximum(means, 1 - 0.5 * abs(places - places[:3, None]))
    expected = linprog(1 - means[:3], -((raised - means) ** 2)[:, :3] / 2, -np.ones(3)).fun
    assert bp.lower_bound(bp.Bandit(smooth.at(mu=means))).constant == pytest.approx(
        expected, rel=1e-5
    )


def test_joint_candidates_need_one_linear_program():
    thetas = np.array([THETA, [0.1, 0.65, -0.05], [1.2, 0.2, -0.1], [0, 2, -0.25], [-1, 1.5, -0.2]])
    bound = bp.lower_bound(bp.Bandit(linear(QUADRATIC).restricted_to(theta=thetas).at(theta=THETA)))
    means = thetas[[1, 2, 4]] @ QUADRATIC.T  # The other one changes the best arm's law.
    expected = over_rivals(bound, means, (means - bound.bandit.means) ** 2 / 2)
    assert 0 < bound.constant == pytest.approx(expected, rel=1e-9)


def test_sweeps_agree_with_single_bounds():
    swept = bp.sweep(five_arms(5), per_round=[1, 3, 4, 6])
    assert_allclose(swept["constant"], [0, 7.787650, 20 / 3, 4.980636], rtol=2e-6)
    swept = bp.sweep(quadratic(1.5), per_round=[1.5, 2.5], parameters={"theta[2]": [-0.25, -0.2]})
    assert_allclose(swept["constant"][:, 0], [2 / 3, 4 / 3], rtol=2e-6)
    other = bp.Bandit(linear(QUADRATIC).at(theta=[0, 1.1, -0.2]), bp.Budget(STEPS + 1, 2.5))
    assert swept["constant"][1, 1] == pytest.approx(bp.lower_bound(other).constant, rel=2e-6)


@pytest.mark.parametrize("limit", [(information, "MOST_ROUNDS", 2), (challenges, "MOST_GROUPS", 1)])
def test_an_unfinished_program_says_so_and_stays_a_lower_bound(limit, monkeypatch):
    monkeypatch.setattr(*limit)
    bound = bp.lower_bound(five_arms(3))
    assert 4.68 < bound.constant < 7.78 < bound.upper
    assert not bound.solved
    assert "a lower bound" in repr(bound)


def test_cvxpy_runs_for_a_formula_only_when_asked(monkeypatch):
    calls, solve = [], cp.Problem.solve
    monkeypatch.setattr(cp.Problem, "solve", lambda *a, **k: calls.append(1) or solve(*a, **k))
    found = bp.lower_bound(coins([0.3, 0.6])).infima[0]
    assert (len(calls), found.method) == (1, "closed form")
    assert found.solver_value == pytest.approx(found.value, rel=1e-4)
    assert len(calls) == 2


def test_the_plot_shows_the_truth_and_its_rivals():
    bound = bp.lower_bound(quadratic())
    truth, *rivals = (line.get_ydata() for line in bp.plots.rivals(bound).lines)
    assert_allclose(truth, bound.bandit.means)
    assert len(rivals) == 2
    assert all(np.sort(each)[-2] == pytest.approx(1.2, rel=1e-5) for each in rivals)


@pytest.mark.parametrize("shape", ["wave", "bump"])
def test_no_rival_is_missed_on_a_curve_that_turns_back(shape):
    x, rng = np.array([-1, -0.4, 0.1, 0.7, 1.3]), np.random.default_rng(1)

    def curve(b, math):
        return math.sin(3 * b * x) if shape == "wave" else 2 * math.exp(-50 * (x - b) ** 2)

    @bp.family(arms=5)
    def family():
        level, b = pm.Uniform("a", -3, 3), pm.Uniform("b", -3, 3)
        pm.Bernoulli("reward", logit_p=level + curve(b, pm.math), dims="arm")

    curves = curve(np.linspace(-3, 3, 100_001)[:, None], np)
    for a, b in [(0.81, 0.08), (-1.17, -0.89), (-1.21, 0.72), *rng.uniform(-1, 1, (5, 2))]:
        bandit = bp.Bandit(family.at(a=a, b=b))
        p, best = bandit.means, bandit.means.argmax()
        levels = a + curve(b, np)[best] - curves[:, [best]]  # They keep the best arm's law.
        q = expit(levels + curves)
        q = q[(abs(levels[:, 0]) < 3) & (q.max(axis=1) > p[best] * (1 + 1e-6))]
        evidence = (rel_entr(p, q) + rel_entr(1 - p, 1 - q)) @ bp.lower_bound(
            bandit
        ).exploration.values
        assert 1 - 1e-4 < evidence.min() < 1.02
