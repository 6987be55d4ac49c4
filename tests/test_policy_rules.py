"""Reference regrets, shortcuts against their direct rules, traces worked by hand, users' rules."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support import (
    FALSE_ALARM,
    FIVE_BUDGET,
    FIVE_MEANS,
    NOISY,
    TEN_ARMS,
    TWO_RESOURCES,
    F,
    P,
    agrees,
    choices,
    coins,
    drive,
    model,
    normals,
    same_mean,
)
from test_policies import BUDGETS, assert_sound

import bandit_pp as bp
from bandit_pp.errors import InputError
from bandit_pp.policies import block_ucb, fund, indices


def test_regrets_on_the_ten_arm_problem():
    runs = bp.simulate(coins(TEN_ARMS), [P.UCB1(), P.KLUCB(), P.Thompson()], runs=1000, seed=1)
    for regrets, reference in zip(
        runs["regret"][:, :, -1], [(500.7, 0.4), (112.0, 0.6), (80.9, 0.5)], strict=True
    ):
        assert agrees(regrets, *reference)


def test_regrets_on_the_five_arm_problem():
    regrets = bp.simulate(
        model("five_arms")["bandit"], P.BlockUCB(), horizon=10**5, runs=300, seed=1
    )["regret"][0]
    for time, *reference in [(10**3, 32, 1.2), (10**4, 48, 1.3), (10**5, 71, 1.7)]:
        assert agrees(regrets.sel(time=time), *reference)


# No vertex is degenerate, since there two bases give one mix but order its pulls differently.
REGULAR = bp.Budget(TWO_RESOURCES[0], {"money": 3.1, "staff": 2.93}, reserve={"staff": 2})


@pytest.mark.parametrize("budget", [None, FIVE_BUDGET, REGULAR], ids=repr)
@pytest.mark.parametrize("policy", [P.KLUCB, P.Agrawal])
def test_ceilings_change_no_choice(policy, budget):
    class Direct(policy):
        def rules(self, setting):
            return indices.every_round(self.compiled_score(), budget is not None), super().rules(
                setting
            )[1]

    bandit = normals([1.5, 3, 4.4, 4, 4.5], budget)
    pulls = bp.simulate(bandit, [policy(), Direct()], horizon=5000, runs=20, seed=1)["pulls"].values
    assert (pulls[0] == pulls[1]).all()


@pytest.mark.parametrize("horizon", [None, 3000])
def test_kept_bonuses_stay_near_the_formula(horizon):
    bandit = normals([0, 0.2, 0.3, 0.35])
    pulled, worst = choices(bandit, P.LeanUCB(horizon=horizon), 3000), 0
    sums = [np.cumsum(arm.sample(3000, seed=0, arm=i)) for i, arm in bandit.arms.items()]
    for t in range(4, 3000):
        pulls = np.bincount(pulled[:t])
        crowds = np.minimum(np.sqrt(pulls / pulls[:, None]), 1).sum(axis=1)
        level = np.log1p((horizon or 3 * t) / (2 * pulls * crowds))
        bonuses = np.sqrt(2 * (level + np.log1p(level**2) / 4) / pulls)
        bounds = np.array([sums[arm][n - 1] / n for arm, n in enumerate(pulls)]) + bonuses
        worst = max(worst, (bounds.max() - bounds[pulled[t]]) / bonuses.max())
    # Pulls and rounds are at most 4% old. A crowd is as old as its bonus, and moves the level less.
    assert 0 < worst < 0.1


@pytest.mark.parametrize("budget", [FIVE_BUDGET, BUDGETS["two"]], ids=repr)
def test_listing_the_vertices_changes_no_choice(budget, monkeypatch):
    def play():
        return bp.simulate(normals(FIVE_MEANS, budget), P.BlockUCB(), horizon=3000, runs=20, seed=1)

    listed = play()
    monkeypatch.setattr(block_ucb, "_MOST_BASES", 0)
    xr.testing.assert_equal(listed, play())


def test_thompson_chooses_with_the_posterior_probability():
    # After a success and a failure, Beta(2, 1) beats Beta(1, 2) with probability 5/6.
    third = (
        bp.simulate(coins([1, 0]), P.Thompson(), horizon=3, runs=20_000, seed=1)["pulls"][
            0, :, -1, 0
        ]
        - 1
    )
    assert stats.binomtest(int(third.sum()), 20_000, 5 / 6).pvalue > FALSE_ALARM
    assert stats.binomtest(int(third.sum()), 20_000, 0.8).pvalue < FALSE_ALARM


# Arm 0 always pays 1 and arm 1 always pays 0, unless a trace says otherwise. Sigma is 1.
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        # 1 + sqrt(2 log t / (t - 1)) first falls below sqrt(2 log t) at t = 6: 1.847 against 1.893.
        (P.KLUCB(), [0, 1, 0, 0, 0, 0, 1]),
        (P.BlockUCB(), [0, 1, 0, 0, 0, 0, 1]),
        # The width doubles: at t = 3, 1 + 2.096 beats 2.965; at t = 4, 1 + 1.923 loses to 3.330.
        (P.UCB1(), [0, 1, 0, 0, 1]),
        # The level is 1.381 at t = 3, so 2.175 beats 1.662, and 2.366 at t = 4: 2.256 beats 2.175.
        # At t = 5 it is 3.037, and 2.232 loses to 2.465.
        (P.Agrawal(), [0, 1, 0, 0, 0, 1]),
        # Arm 1's index is 1/2 after one pull, which log 2 passes, and 1 + log 2 after two: log 6.
        (P.IMED(), [0, 1, 0, 1, 0, 0, 0, 0, 1]),
        # Arm 1 challenges at odd t, with the bound sqrt(2 log t / n): 1.48, 1.27, 1.14, 1.05, 0.98.
        (P.LaiRobbins(), [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0]),
        # The forced times are 2 m^2 + j: 8 and 9, then 18 and 19.
        (P.ForcedSampling(), [0, 1] + [0] * 7 + [1] + [0] * 9 + [1]),
        # At t = 3, 1 + 3/2 loses to 3/1; at t = 4, 1 + 4/2 beats 4/2.
        (P.Index(lambda mean, pulls, t: mean + t / pulls), [0, 1, 0, 1, 0]),
    ],
    ids=repr,
)
def test_traces(policy, expected):
    agent = bp.Agent(policy, bp.Setting([NOISY] * 2), seed=0)
    assert drive(agent, [[1] * 30, [0] * 30], len(expected)) == expected


def test_traces_with_candidates():
    setting = bp.Setting([NOISY.restricted_to(mu=[1, 1.5]), NOISY.restricted_to(mu=[0, 2])])
    # Arm 1's rival falls 2 behind with each pull. The level passes 2 at t = 4, and 4 at t = 11.
    pulled = drive(bp.Agent(P.LikelihoodUCB(), setting), [[1] * 30, [0] * 30], 12)
    assert pulled == [0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1]
    # At t = 3, 1 + 3/4 beats 3/2; at t = 4, 1 + 4/6 loses to 4/2.
    assert drive(bp.Agent(P.LockOnIndex(C=2), setting), [[1] * 30, [0] * 30], 5) == [0, 1, 0, 0, 1]


def test_the_block_policys_trace():
    # The initial block leaves a balance of 1. At S = 6 the bonuses are 1.34 and 1.89, and the best
    # inflated mix is (0, 2) through arm 2, at 3.9 + 0.8 x 1.89; (1, 2) reaches 4 + 2/3 x 1.89.
    # Its block is one pull of arm 0 and four of arm 2.
    agent = bp.Agent(P.BlockUCB(), normals(FIVE_MEANS, FIVE_BUDGET).setting)
    assert drive(agent, [[mean] * 9 for mean in FIVE_MEANS], 11)[6:] == [0, 2, 2, 2, 2]


def test_forced_sampling_draws_from_the_mix_under_the_average_rule():
    bandit = coins([0, 1], bp.Budget([1, 5], 2, rule="average"))
    runs = bp.simulate(bandit, P.ForcedSampling(), horizon=8, runs=4000, seed=1).isel(
        policy=0, time=-1
    )
    assert agrees(runs["pulls"][:, 1], 1 + 6 / 4)
    assert (runs["lowest_balance"] < 0).any()


def test_blocks():
    bandit = normals(FIVE_MEANS, FIVE_BUDGET)
    assert list(P.initial_block(bandit).counts.values()) == [2, 1, 1, 1, 1]
    assert list(
        P.initial_block(normals(FIVE_MEANS, FIVE_BUDGET, F.Normal(), sigma=1)).counts.values()
    ) == [6, 3, 3, 3, 3]
    assert P.lp_block(bandit).arms == (1, 2, 2)
    assert P.self_financing_block(bandit, 4).arms == (0, 0, 4)
    decimals = P.lp_block(coins([0, 1], bp.Budget([0.1, 0.37], 0.2)))
    assert (decimals.counts, decimals.to_frame().iloc[-1, 0]) == ({0: 17, 1: 10}, 0)
    assert len(P.lp_block(coins([0, 1], bp.Budget([0.123456789, 0.987654321], 0.5)))) == 3
    two = P.lp_block(normals([1, 4, 4.5, 3, 5], bp.Budget(*TWO_RESOURCES)))
    assert list(two.counts.values()) == [12, 10, 8, 0, 0]  # One more builds a reserve.
    assert (two.to_frame() >= 0).all(axis=None)


@pytest.mark.parametrize("budget", [None, FIVE_BUDGET], ids=repr)
def test_a_users_index_repeats_the_built_in_one(budget):
    mine = P.Index(lambda mean, pulls, t: mean + math.sqrt(2 * math.log(t) / pulls))
    pulls = bp.simulate(normals(FIVE_MEANS, budget), [mine, P.KLUCB()], runs=10, seed=1)[
        "pulls"
    ].values
    assert (pulls[0] == pulls[1]).all()


def test_a_users_own_rules():
    @dataclass(frozen=True)
    class Turns(P.Policy):
        stride: int = 1

        @staticmethod
        def choose(state):
            return fund(state.ledger, int(state.memory[0, 0]) // int(state.settings[0]) % 2)

        @staticmethod
        def observe(state, arm, reward):
            state.memory[0, 0] += 1

    assert choices(coins([0.5, 0.5]), Turns(stride=3), 8) == [0, 1, 0, 1, 1, 1, 0, 0]
    bandit = coins([0.5, 0.5], bp.Budget([1, 9], 2))
    assert_sound(bp.simulate(bandit, Turns(), runs=2), bandit)


def test_faulty_rules_are_caught():
    class Reckless(P.Policy):
        choose = staticmethod(lambda state: 1)

    class Lost(P.Policy):
        choose = staticmethod(lambda state: 2)

    bandit = coins([0.5, 0.5], bp.Budget([1, 9], 2))
    for policy, message in [
        (Reckless(), "cannot pay"),
        (Lost(), "does not exist"),
        (P.Index(lambda mean: math.sqrt(-1 - mean)), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            bp.simulate(bandit, policy)
    with pytest.raises(InputError, match="numba cannot compile"):
        bp.simulate(bandit, P.Index(lambda mean: stats.norm.cdf(mean)))
    with pytest.raises(InputError, match="takes 'x'"):
        P.Index(lambda x: x)


def test_an_index_never_runs_with_a_stale_constant():
    sign = 1.0
    policy = P.Index(lambda mean: sign * mean)
    assert choices(coins([1, 0]), policy, 3)[-1] == 0
    sign = -1.0
    assert choices(coins([1, 0]), policy, 3)[-1] == 1


def test_the_recommended_policy_beats_the_block_policy_and_grows_like_a_logarithm():
    final = functools.partial(bp.simulate, runs=300, seed=1)
    regrets = final(model("five_arms")["bandit"], [P.LeanUCB(), P.BlockUCB()])["regret"][:, :, -1]
    assert regrets[0].mean() < regrets[1].mean()
    assert not same_mean(*regrets)
    degenerate = final(normals([1, 2.5, 3], bp.Budget([1, 2, 3], 2)), horizon=10**6, runs=20)[
        "regret"
    ][0]
    decades = degenerate.sel(time=[10**4, 10**5, 10**6]).mean("run").diff("time")
    assert decades.max() < 8 * math.log(
        10
    )  # The pair of arms needs 4 log n; a square root gives far more.
