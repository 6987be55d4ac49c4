"""On many arms, each policy that skips arms against the rule that looks at all of them."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import COIN, FALSE_ALARM, NOISY, F, P, same_mean

import bandit_pp as bp
from bandit_pp.budgets import shortlist
from bandit_pp.compiled.compiler import internal
from bandit_pp.policies import block_ucb, imed, indices, lean_ucb, thompson, ucb1

ARMS = 70
RNG = np.random.default_rng(16)
MEANS, COSTS = RNG.uniform(0.05, 0.7, ARMS), RNG.uniform(1, 10, (2, ARMS))
BUDGETS = {
    "none": None,
    "one": bp.Budget(COSTS[0], 2.7),
    "two": bp.Budget({"a": COSTS[0], "b": COSTS[1]}, {"a": 3.9, "b": 4.3}, rule="average"),
    "total": bp.Budget(COSTS[0], total=16_000, rounds=4000),
}
# Ties between Bernoulli arms test the order of random numbers. In a program they would only let
# two equal bases differ, so budgets get normal arms.
CASES = [(COIN, "none", {}), (COIN, "none", {"delay": 7}), (NOISY, "none", {"batch": 5})]
CASES += [(NOISY, name, {}) for name in ("one", "two", "total")] + [(NOISY, "one", {"delay": 3})]


def problem(family, budget, minimize=False):
    arms = [family.at(**{family.unknown[0]: mean}) for mean in MEANS]
    return bp.Bandit(arms, BUDGETS[budget], minimize=minimize)


def pulls(bandit, policy, **options):
    return bp.simulate(bandit, policy, horizon=4000, runs=4, seed=1, **options)["pulls"].values


@pytest.mark.parametrize(("family", "budget", "options"), CASES, ids=str)
@pytest.mark.parametrize("name", ["UCB1", "KLUCB", "IMED"])
def test_skipping_arms_changes_no_choice(name, family, budget, options, monkeypatch):
    bandit = problem(family, budget, minimize=bool(options))
    skipping = pulls(bandit, getattr(P, name)(), **options)
    for module in (ucb1, imed):
        monkeypatch.setattr(module, "_MANY_ARMS", 10**9)

    def every_arm(self, setting):
        return indices.every_round(self.compiled_score(), bool(setting.budget)), None

    monkeypatch.setattr(P.KLUCB, "rules", every_arm)
    assert (skipping == pulls(bandit, getattr(P, name)(), **options)).all()


@pytest.mark.parametrize(("family", "budget"), [(COIN, "none"), (NOISY, "none"), (NOISY, "one")])
def test_the_default_policy_takes_the_highest_bound(family, budget, monkeypatch):
    bandit = problem(family, budget)
    skipping = pulls(bandit, P.LeanUCB())

    def every_arm(self, setting):
        choose = indices.every_round(lean_ucb._stored, bool(setting.budget))

        @internal
        def direct(state):
            if state.round >= state.expiry:
                lean_ucb._update_all(state)
            for arm in state.usable:
                lean_ucb._update(state, arm)
            return choose(state)

        return direct, lean_ucb._observe

    monkeypatch.setattr(P.LeanUCB, "rules", every_arm)
    assert (skipping == pulls(bandit, P.LeanUCB())).all()


@pytest.mark.parametrize("resources", [1, 2, 5])
@pytest.mark.parametrize("name", ["UCB1", "KLUCB", "LeanUCB", "IMED", "BlockUCB"])
def test_a_shortlist_in_the_program_changes_no_choice(name, resources, monkeypatch):
    rng, names = np.random.default_rng(resources), list("abcde")[:resources]
    costs = {each: [1, *rng.uniform(1, 10, 249)] for each in names}
    amounts = {each: 4000 * rng.uniform(3, 5) for each in names}
    budget = (
        bp.Budget(costs, total=amounts, rounds=4000)
        if resources == 2
        else bp.Budget(costs, dict.fromkeys(names, 4.1))
    )
    bandit = bp.Bandit([NOISY.at(mu=mu) for mu in rng.normal(size=250)], budget)
    shortlisted = pulls(bandit, getattr(P, name)(), workers=2)
    assert (shortlisted == pulls(bandit, getattr(P, name)(), workers=1)).all()
    monkeypatch.setattr(shortlist, "_FEWEST_ARMS", 10**9)
    assert (shortlisted == pulls(bandit, getattr(P, name)())).all()


def test_the_block_policy_inflates_the_best_arm(monkeypatch):
    bandit = problem(NOISY, "one")
    skipping = pulls(bandit, P.BlockUCB())
    monkeypatch.setattr(block_ucb, "_MOST_BASES", 10**9)
    assert (skipping == pulls(bandit, P.BlockUCB())).all()


@pytest.mark.parametrize(
    ("family", "truth", "budget"),
    [
        (COIN, {}, "none"),
        (COIN, {}, "one"),
        (NOISY, {}, "two"),
        (F.Normal(), {"sigma": 0.3}, "none"),
        (F.Poisson(), {}, "none"),
        (F.Exponential(), {}, "none"),
    ],
    ids=str,
)
@pytest.mark.parametrize("minimize", [False, True])
def test_skipping_draws_keeps_thompsons_pulls(family, truth, budget, minimize, monkeypatch):
    def by_rank():
        runs = bp.simulate(bandit, P.Thompson(), horizon=1500, runs=400, seed=1, checkpoints=[1500])
        return runs["pulls"].values[0, :, -1, np.argsort(MEANS)].reshape(7, 10, -1).sum(axis=1)

    arms = [family.at(**{family.unknown[0]: mean}, **truth) for mean in MEANS]
    bandit = bp.Bandit(arms, BUDGETS[budget], minimize=minimize)
    skipping = by_rank()
    monkeypatch.setattr(thompson, "_MANY_ARMS", 10**9)
    assert all(map(same_mean, skipping, by_rank(), strict=True))


def test_a_poor_arm_wins_with_its_posterior_probability():
    successes, size = np.round(40 * MEANS), 200_000
    log = pd.DataFrame({"arm": range(ARMS), "successes": successes, "count": 40})
    agent = bp.Agent(P.Thompson(), problem(COIN, "none").setting, log=log, seed=1)
    seen = np.bincount(agent.ask(size), minlength=ARMS)
    grid = np.linspace(1e-4, 1, 4000, endpoint=False)[:, None]

    def expected(prior):
        laws = stats.beta(prior + successes, prior + 40 - successes)
        below = laws.logcdf(grid)
        wins = np.exp(laws.logpdf(grid) + below.sum(axis=1, keepdims=True) - below)
        return integrate.trapezoid(wins, grid[:, 0], axis=0)

    def fits(chances):
        rare = chances * size < 10
        observed, due = (np.append(x[~rare], x[rare].sum()) for x in (seen, chances))
        return stats.chisquare(observed, size * due / due.sum()).pvalue > FALSE_ALARM

    assert fits(expected(1))
    assert not fits(expected(3))


@pytest.mark.parametrize("policy", [P.Thompson(), P.IMED(), P.KLUCB(), P.LeanUCB()], ids=repr)
def test_an_explanation_scores_every_arm(policy):
    agent, rng = bp.Agent(policy, problem(NOISY, "none").setting, seed=1), np.random.default_rng(1)
    for _ in range(3000):
        agent.tell(arm := agent.ask(), rng.normal(5 * MEANS[arm]))
    scores = agent.explain().table["score"]
    assert scores.notna().all()
    assert scores.idxmax() == arm


@pytest.mark.parametrize("policy", [P.UCB1(), P.KLUCB()], ids=repr)
def test_equal_arms_have_equal_chances_under_a_budget(policy):
    setting = bp.Setting([COIN] * 300, bp.Budget([1, 4, 10, 4, 2, 12] * 50, 4, reserve=30))
    log = pd.DataFrame({"arm": range(300), "successes": [4, 10, 16, 10, 12, 18] * 50, "count": 20})
    first = np.array([bp.Agent(policy, setting, seed=seed, log=log).ask() for seed in range(80)])
    assert stats.chisquare(np.bincount(first // 60, minlength=5)).pvalue > FALSE_ALARM
