"""A total, limits on shares, batches and delays."""

import numpy as np
import pytest
from scipy import optimize
from support import SIGMAS, P, coins, normals

import bandit_pp as bp
from bandit_pp.errors import InfeasibleBudget, InputError

POLICIES = [P.LeanUCB(), P.Thompson(), P.KLUCB(), P.IMED(), P.Identify(), P.EqualSplit()]
CHANCES, COSTS = [0.3, 0.6, 0.9], [1, 4, 10]


def every_round(bandit, policies, horizon, **options):
    rounds = range(1, horizon + 1)
    return bp.simulate(bandit, policies, horizon=horizon, checkpoints=rounds, seed=1, **options)


@pytest.mark.parametrize("seed", range(12))
def test_no_path_overspends_a_total_or_passes_a_limit(seed):
    rng = np.random.default_rng(seed)
    arms, rounds = rng.integers(3, 7), int(rng.integers(30, 400))
    costs = rng.integers(1, 40, (1 + seed % 2, arms))
    costs[:, 0] = 1
    totals = np.ceil(rounds * rng.uniform(0.5, 1, len(costs)) * costs.mean(axis=1) + 4 * rounds)
    limits = {"min_share": {0: 0.15}, "max_share": {1: 0.2}} if seed % 3 else {}
    names = ["money", "staff"][: len(costs)]
    budget = bp.Budget(
        dict(zip(names, costs, strict=True)),
        total=dict(zip(names, totals, strict=True)),
        rounds=rounds,
        **limits,
    )
    bandit = coins(rng.uniform(0.1, 0.9, arms), budget)
    runs = every_round(bandit, POLICIES, rounds, runs=8, batch=int(rng.integers(1, 20)))
    pulls, n = runs["pulls"].values, runs["time"].values
    assert (pulls @ costs.T <= totals).all()
    assert runs["balance"].values[..., : len(costs)] == pytest.approx(totals - pulls @ costs.T)
    if limits:
        assert (pulls[..., 0] >= 0.15 * n - bandit.setting.leeway["min_share[0]"] - 1e-9).all()
        assert (pulls[..., 1] <= 0.2 * n + bandit.setting.leeway["max_share[1]"] + 1e-9).all()
    assert bp.checks.budget_never_exceeded(runs, bandit).verdict == "holds"


def test_a_total_is_there_from_the_start_and_is_used_up():
    bandit = coins(CHANCES, bp.Budget(COSTS, total=10_000, rounds=2000))
    runs = bp.simulate(bandit, runs=200, seed=1).isel(policy=0)
    assert runs["time"][-1] == 2000
    last = runs.isel(time=-1)
    assert last["regret"].values == pytest.approx(2000 * 0.65 - last["pulls"].values @ CHANCES)
    assert last["regret"].min() >= -1e-9
    assert last["balance"].median() < max(COSTS)
    with pytest.raises(InputError, match="rounds"):
        bp.simulate(bandit, horizon=2001)


def test_limits_are_constraints_of_the_program():
    budget = bp.Budget(COSTS, 5, min_share={0: 0.2}, max_share={2: 0.1})
    best = bp.allocate(coins(CHANCES, budget))
    rows, ends = [COSTS, [-1, 0, 0], [0, 0, 1]], [5, -0.2, 0.1]
    plain = optimize.linprog(-np.array(CHANCES), rows, ends, [[1, 1, 1]], [1])
    assert best.shares.values == pytest.approx(plain.x)
    assert best.prices.values == pytest.approx(-plain.ineqlin.marginals)


@pytest.mark.parametrize("rule", ["strict", "average"])
def test_policies_learn_under_limits_and_pass_the_checks(rule):
    bandit = coins(CHANCES, bp.Budget(COSTS, 5, min_share={0: 0.2}, rule=rule))
    runs = bp.simulate(bandit, [P.LeanUCB(), P.Thompson()], horizon=5000, runs=40, seed=1)
    assert (
        runs["pulls"].sel(arm=0) >= 0.2 * runs["time"] - bandit.setting.leeway["min_share[0]"]
    ).all()
    shares = runs["pulls"].isel(time=-1).mean("run") / 5000
    assert abs(shares - bp.allocate(bandit).shares).max() < 0.1
    bp.checks.run_all(bandit, runs).require()


def test_limits_that_no_mix_meets_are_refused():
    with pytest.raises(InfeasibleBudget, match="share limit"):
        coins(CHANCES, bp.Budget(COSTS, 5, min_share={2: 0.6}))
    with pytest.raises(InputError, match="min_share names 'x'"):
        coins(CHANCES, bp.Budget(min_share={"x": 0.1}))


@pytest.mark.parametrize(("batch", "delay"), [(10, 0), (1, 7), (10, 15)])
def test_a_simulated_batch_is_what_an_agent_does(batch, delay):
    bandit, horizon = normals([0, 0.3, 0.5]), 120
    runs = every_round(bandit, P.Thompson(), horizon, runs=1, batch=batch, delay=delay)
    agent = bp.Agent(P.Thompson(), bandit.setting, seed=1)
    rewards = [iter(a.sample(horizon, seed=1, arm=i)) for i, a in enumerate(bandit.arms.values())]
    asked, told = [], 0
    while len(asked) < horizon:
        known = asked[told : max(len(asked) - delay, 0)]
        agent.tell(known, [next(rewards[arm]) for arm in known])
        told += len(known)
        asked += agent.ask(batch)
    assert asked == np.diff(runs["pulls"].values[0, 0], axis=0, prepend=0).argmax(axis=1).tolist()


def test_in_batches_the_default_keeps_up_with_thompson():
    bandit = coins([0.5, 0.45, 0.43, 0.4, 0.3])
    policies = [P.recommended(bandit, horizon=10_000), P.Thompson()]
    regret = bp.simulate(bandit, policies, batch=200, runs=300, seed=1)["regret"].values[..., -1]
    excess = regret[0] - regret[1]
    assert excess.mean() < SIGMAS * excess.std() / np.sqrt(len(excess))


@pytest.mark.parametrize("seed", range(20))
def test_pivoting_finds_every_vertex(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    costs, limits = [1, *rng.integers(1, 7, 6)], dict.fromkeys(range(1, 4), 0.25)
    budget = bp.Budget(costs, 3, min_share={0: 0.25, 4: 0.05 * (seed % 2)}, max_share=limits)
    arms = [bp.families.Bernoulli()] * 7
    listed = bp.Setting(arms, budget).vertices
    monkeypatch.setattr("bandit_pp.budgets.vertices._AT_ONCE", 0)
    reached = bp.Setting(arms, budget).vertices
    assert np.array_equal(np.sort(listed.columns), np.sort(reached.columns))


def test_a_floor_for_each_of_thirty_arms_can_be_decided():
    budget = bp.Budget(min_share=dict.fromkeys(range(30), 0.02))
    agent = bp.Agent(None, bp.Setting([bp.families.Bernoulli()] * 30, budget))
    for arm in range(30):
        agent.tell(arm, [arm == 7] * 100, charge=False)
    decision = agent.decide()
    assert decision.settled
    assert decision.shares.values == pytest.approx(0.02 + 0.4 * (np.arange(30) == 7))


def test_a_decision_says_when_the_total_is_too_short():
    budget = bp.Budget([1, 1], total=50, rounds=50)
    agent = bp.Agent(None, bp.Setting([bp.families.Bernoulli()] * 2, budget))
    agent.tell([0, 1] * 20, [1, 0, 0, 0, 0, 1, 1, 0] * 5)
    assert agent.decide().headline().endswith("only 10 of its rounds left.")
