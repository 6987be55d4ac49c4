"""One contract over every policy and every family that it accepts."""

import math
from fractions import Fraction

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import (
    COIN,
    FIVE_BUDGET,
    FIVE_MEANS,
    NOISY,
    TWO_RESOURCES,
    F,
    P,
    agrees,
    choices,
    coins,
    drive,
    model,
    normals,
)

import bandit_pp as bp
from bandit_pp.errors import InfeasibleBudget, Unsupported


@P.Index
def hoeffding(belief, t):
    return belief.upper(2 * math.log(t + 1))


BUILT_IN = [
    each()
    for each in map(vars(P).get, P.__all__)
    if isinstance(each, type)
    and issubclass(each, P.Policy)
    and each not in (P.Policy, P.Index, P.BayesOptimal)
]
POLICIES = [*BUILT_IN, hoeffding]
LINEAR = ["LockOnIndex", "EqualSplit", "Identify"]  # Their regret is linear by design.
LEVELS = [0.1, 0.5, 0.9, 0.3, 0.7]
FAMILIES = {
    "bernoulli": lambda q: COIN.at(p=q),
    "binomial": lambda q: F.Binomial(4).at(p=q),
    "normal": lambda q: NOISY.at(mu=3 * q),
    "normal, sigma unknown": lambda q: F.Normal().at(mu=3 * q, sigma=1),
    "poisson": lambda q: F.Poisson().at(mu=5 * q),
    "exponential": lambda q: F.Exponential().at(scale=math.exp(3 * q)),
    "categorical": lambda q: F.Categorical([0, 1, 3]).at(p=[1 - q, 0, q]),
    "bounded": lambda q: F.Bounded(-1, 4).at(sample=[4 * q - 0.8, 3 * q, 3 * q + 0.3, 4 * q]),
    "candidates": lambda q: COIN.restricted_to(p=LEVELS).at(p=q),
    "ar1": lambda q: F.AR1(rho=0.5, sigma=0.3).restricted_to(mu=LEVELS).at(mu=q),
    "declared": lambda q: model("lifetimes")["wearing"].at(scale=math.exp(2 * q)),
}
BUDGETS = {
    "none": None,
    "strict": bp.Budget([0.1, 0.37, 0.8, 0.6, 1], 0.5),
    "average": bp.Budget([1, 3, 6, 8, 10], 5, rule="average"),
    "two": bp.Budget(*TWO_RESOURCES, reserve={"staff": 2}),
}


def accepted(bandit):
    chosen = []
    for policy in POLICIES:
        try:
            bp.simulate(bandit, policy, horizon=1, runs=1)
        except Unsupported:
            continue
        chosen.append(policy)
    return chosen


def assert_sound(runs, bandit):
    assert (runs["pulls"].sum("arm") == runs["time"]).all()
    value = bp.allocate(bandit).value
    assert_allclose(
        runs["regret"], runs["time"].values * value - runs["pulls"].values @ bandit.means, atol=1e-8
    )
    if bandit.budget:
        assert_allclose(
            runs["regret"], runs["optimality_effect"] + runs["feasibility_effect"], atol=1e-8
        )
        left = bandit.budget.reserve + runs["pulls"].values @ (
            bandit.budget.per_round - bandit.setting.costs
        )
        assert_allclose(runs["balance"], left, atol=1e-8)
        assert bandit.budget.rule == "average" or (runs["lowest_balance"] >= 0).all()


def assert_sublinear(runs, variable, start=0.0):
    """Linear growth multiplies tenfold over a decade, and a square root 3.2 times."""
    late, early = (start + runs[variable].isel(time=k).mean("run") for k in (-1, -2))
    growing = (late > 6 * abs(early) + 10) & ~runs["policy"].isin(LINEAR)
    assert not growing.any(), late.to_series()


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("family", FAMILIES)
def test_contract(family, budget):
    bandit = bp.Bandit(map(FAMILIES[family], LEVELS), BUDGETS[budget])
    policies = accepted(bandit)
    assert {"KLUCB", "IMED", "Thompson", "BlockUCB", "LeanUCB", "ForcedSampling", "hoeffding"} <= {
        p.name for p in policies
    }
    size = {"horizon": 20_000, "runs": 8, "seed": 1, "checkpoints": [3, 2000]}
    runs = bp.simulate(bandit, policies, **size)
    assert_sound(runs, bandit)
    assert_sublinear(runs, "optimality_effect" if bandit.budget else "regret")
    if bandit.setting.strict:
        assert_sublinear(runs, "feasibility_effect")
    for policy in policies:
        xr.testing.assert_equal(
            bp.simulate(bandit, policy, **size | {"runs": 1}),
            runs.sel(policy=[policy.name], run=[0]),
        )


@pytest.mark.parametrize(
    "budget", [None, bp.Budget([2, 2, 0], 1), bp.Budget([2, 2, 0], 1, rule="average")], ids=repr
)
@pytest.mark.parametrize("family", ["bernoulli", "normal", "categorical", "candidates"])
def test_ties_split_evenly(family, budget):
    twin = {"bernoulli": COIN.at(p=1 if budget else 0)}.get(family) or FAMILIES[family](0.9)
    bandit = bp.Bandit(
        [
            twin,
            twin,
            *[COIN.restricted_to(p=[0]).at(p=0) if family == "candidates" else COIN.at(p=0)]
            * bool(budget),
        ],
        budget,
    )
    policies = [
        policy
        for policy in accepted(bandit)
        if policy.name not in ("LaiRobbins", "ForcedSampling", "Identify", "EqualSplit")
    ]
    lead = (
        -bp.simulate(bandit, policies, horizon=41, runs=1000, seed=1)["pulls"]
        .isel(time=-1, arm=[0, 1])
        .diff("arm")
    )
    for row in lead.values[..., 0]:
        assert agrees(row, 0)
    # These visit the arms in turn, so one arm can be a pull ahead by design.
    turns = bp.simulate(
        bandit, [P.LaiRobbins(), P.ForcedSampling(), P.Identify()], horizon=400, runs=1000, seed=1
    )["pulls"]
    for row in turns.isel(time=-1, arm=[0, 1]).diff("arm").values[..., 0]:
        assert abs(row.mean()) <= 1 or agrees(row - np.sign(row.mean()), 0)


HARD = {
    "nine decimals": (
        bp.Budget([0.123456789, 0.3, 0.987654321, 0.5, 0.700000001], 0.456789123),
        FIVE_MEANS,
    ),
    "every digit": (bp.Budget(np.exp([0, 1, 2, 1.5, 2.5]), math.pi), FIVE_MEANS),
    "cost equal to the rate": (bp.Budget([1, 2, 3], 2), [1, 1.5, 3]),
    "equal costs": (
        bp.Budget({"a": [1, 3, 3, 4, 9], "b": [2, 6, 6, 8, 1]}, {"a": 5.5, "b": 5.5}),
        FIVE_MEANS,
    ),
    "never affordable": (bp.Budget([2, 2, 3], 2), [1, 2, 9]),
    "a very dear best arm": (bp.Budget([1, 3, 200], 2), [0, 1, 400]),
    "each overdraws another": (
        bp.Budget({"a": [0, 4, 1], "b": [0, 1, 4]}, {"a": 2.5, "b": 2.5}),
        [0, 2, 2],
    ),
    "a chain of savers": (bp.Budget({"a": [0, 3, 2], "b": [2, 1, 4]}, {"a": 2, "b": 2}), [0, 1, 5]),
    "circulating": (
        bp.Budget({"a": [3, 1, 5], "b": [3, 5, 1]}, {"a": 3, "b": 3}, reserve={"a": 2}),
        [0, 1, 2],
    ),
    "no safe arm": (
        bp.Budget({"a": [1, 4, 9], "b": [4, 1, 9]}, {"a": 3, "b": 3}, reserve=1),
        [0, 1, 5],
    ),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_budgets(case):
    bandit = normals(*HARD[case][::-1])
    runs = bp.simulate(
        bandit, accepted(bandit), horizon=100_000, runs=4, seed=1, checkpoints=[1, 2, 3, 10_000]
    )
    assert_sound(runs, bandit)
    assert_sublinear(runs, "feasibility_effect")
    assert_sublinear(runs, "regret")


@pytest.mark.parametrize("resources", [2, 3])
def test_random_budgets_are_spent(resources):
    rng, names, played = np.random.default_rng(resources), "abc"[:resources], 0
    for _ in range(40):
        costs = dict(zip(names, rng.integers(0, 8, (resources, 6)), strict=True))
        try:
            bandit = normals(
                5.0 * rng.integers(0, 7, 6),
                bp.Budget(costs, dict.fromkeys(names, 3.5), reserve=int(rng.choice([0, 12]))),
            )
            runs = bp.simulate(
                bandit,
                [P.LeanUCB(), P.Oracle(), P.Thompson(), P.BlockUCB(), P.IMED()],
                horizon=30_000,
                runs=3,
                seed=1,
                checkpoints=[3000],
            )
        except InfeasibleBudget:
            continue
        played += 1
        assert_sound(runs, bandit)
        reserve = bp.allocate(bandit).prices.values @ bandit.budget.reserve
        assert_sublinear(runs, "feasibility_effect", reserve)  # The worth of the whole balance.
        assert (runs["regret"].sel(policy="Oracle").diff("time") < 30).all()
    assert played >= 15


def test_accounting_is_exact():
    bandit = coins([0, 1], bp.Budget([0, 1], 0.1))
    assert choices(bandit, P.Oracle(), 20) == ([0] * 9 + [1]) * 2
    thirds = coins([0, 1], bp.Budget([0, 1], 1 / 3))
    assert choices(thirds, P.Oracle(), 6) == [0, 0, 1] * 2
    costs, rate = [0.1234567891234, 0.9], 1000.0000000001  # The balance outgrows 64 bits of units.
    runs = bp.simulate(coins([1, 0], bp.Budget(costs, rate)), P.Oracle(), horizon=10**6, runs=1)
    assert runs["balance"].values.ravel()[-1] == pytest.approx(
        float(10**6 * (Fraction("1000.0000000001") - Fraction("0.1234567891234"))), rel=1e-12
    )


@pytest.mark.parametrize(
    ("costs", "culprit"), [({"a": [3, 1, 5], "b": [3, 5, 1]}, 1), ({"a": [1, 4], "b": [4, 1]}, 0)]
)
def test_a_strict_budget_that_cannot_start_names_a_reserve_that_can(costs, culprit):
    means, rates = [1, 2, 3][: len(costs["a"])], {"a": 3, "b": 3}
    with pytest.raises(InfeasibleBudget, match=f"never pay for {culprit} .*reserve=") as caught:
        bp.simulate(normals(means, bp.Budget(costs, rates)))
    reserve = eval(str(caught.value).split("reserve=")[1].split("}")[0] + "}")
    bandit = normals(means, bp.Budget(costs, rates, reserve=reserve))
    assert_sound(bp.simulate(bandit, runs=3), bandit)


@pytest.mark.parametrize("family", [NOISY, F.Normal()], ids=repr)
@pytest.mark.parametrize("budget", [None, FIVE_BUDGET], ids=repr)
def test_rescaling_rewards_changes_no_choice(family, budget):
    def problem(shift, scale):
        kind = F.Normal(sigma=scale) if family is NOISY else family
        return normals(shift + scale * np.array(FIVE_MEANS), budget, kind, sigma=scale)

    # Identify gives two arms exactly equal scores, so rounding orders them.
    policies = [policy for policy in accepted(problem(0, 1)) if policy != P.Identify()]
    pulls = [
        bp.simulate(problem(*units), policies, horizon=500, runs=5, seed=1)["pulls"]
        for units in ((0, 1), (-3, 1e-4), (1e4, 250))
    ]
    xr.testing.assert_equal(pulls[0], pulls[1])
    xr.testing.assert_equal(pulls[0], pulls[2])


@pytest.mark.parametrize(
    "policy", [P.KLUCB(), P.IMED(), P.Thompson(), P.LeanUCB(), P.BlockUCB()], ids=repr
)
def test_zero_sample_variance_starves_no_arm(policy):
    agent = bp.Agent(policy, bp.Setting([F.Normal()] * 2, bp.Budget([1, 1], 1)), seed=1)
    pulled = drive(agent, [[1, 1, 1] + [5] * 500, [2] * 500], 500)
    assert pulled.count(0) > 400


def test_a_very_dear_first_pull_is_not_saved_for_with_the_worst_arm():
    bandit = coins([0.2, 0.5, 0.8], bp.Budget([1, 4, 10**6], 5))
    assert bp.simulate(bandit, runs=20, seed=1)["regret"][0, :, -1].mean() < 0.3 * 2 * 10_000**0.5
