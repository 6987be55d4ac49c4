"""Each error names the argument, its value and the remedy."""

import math

import pytest
from support import COIN, F, P, coins

import bandit_pp as bp

ARM = COIN.at(p=0.5)
TWO = coins([0.2, 0.4])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: COIN.at(p=1.2), "p is 1.2. Give .* between 0 and 1"),
        (lambda: COIN.at(p=math.nan), "p is nan"),
        (lambda: COIN.at(p="0.5"), "p is '0.5'"),
        (lambda: COIN.at(), "needs a value for p"),
        (lambda: COIN.at(q=0.5), "no parameter 'q'"),
        (lambda: F.Normal(sigma=0), "sigma is 0. Give .* above 0"),
        (lambda: F.Normal(sigma=1).at(mu=0, sigma=2), "sigma is 2, but .* knows it"),
        (lambda: F.Binomial(), r"Binomial\(n=...\)"),
        (lambda: F.Binomial(2.5), "n is 2.5. Give a whole number"),
        (lambda: F.Categorical([0, 0]), "values is .* each of them once"),
        (lambda: F.Categorical([0, 1]).at(p=[0.5, 0.6]), "sums to 1.1"),
        (lambda: F.Categorical([0, 1]).at(p=[1]), "one probability for each value"),
        (lambda: COIN.restricted_to([]), "no candidates"),
        (lambda: COIN.restricted_to([0.3]), "A candidate is 0.3"),
        (lambda: F.Normal().restricted_to(mu=range(10**4), sigma=range(1, 10**4)), "over 100,000"),
        (lambda: bp.Budget([1, -1], 2), r"costs\[1\] is -1. Give .* at least 0"),
        (lambda: bp.Budget([1, 2], math.nan), "per_round is nan"),
        (lambda: bp.Budget([1, 2], 2, rule="soft"), "rule is 'soft'. Give one of"),
        (lambda: bp.Budget([1, 2], 2, reserve=-1), "reserve is -1"),
        (lambda: bp.Budget({"a": [1], "b": [1]}, {"a": 1}), "same resources"),
        (lambda: bp.Budget({"a": [1], "b": [1]}, 1), "per_round is 1"),
        (lambda: coins([0.2, 0.4], bp.Budget([1, 2, 3], 2)), "costs has 3 entries.* for 2 arms"),
        (lambda: coins([0.2, 0.4], bp.Budget({"x": 1, "y": 2}, 2)), "costs names"),
        (
            lambda: coins([0.2, 0.4], bp.Budget([3, 4], 2)),
            "costs 3 but per_round is 2. Raise per_round to 3",
        ),
        (
            lambda: coins([0.2, 0.4], bp.Budget({"a": [0, 5], "b": [5, 0]}, {"a": 1, "b": 1})),
            "all resources at once",
        ),
        (lambda: bp.Bandit([]), "arms has 0 entries"),
        (lambda: bp.Bandit([COIN]), r"Arm 0 is Bernoulli\(\). Give a family at its truth"),
        (lambda: bp.Bandit([("a", ARM), ("a", ARM)]), "duplicate name 'a'"),
        (lambda: bp.Bandit({1: ARM, "1": ARM}), "duplicate name '1'"),
        (lambda: bp.lower_bound([ARM]), "bandit is"),
        (lambda: bp.simulate(TWO, horizon=0), "horizon is 0. Give a whole number from 1"),
        (lambda: bp.simulate(TWO, runs=2.5), "runs is 2.5"),
        (lambda: bp.simulate(TWO, seed=-1), "seed is -1"),
        (lambda: bp.simulate(TWO, workers=0), "workers is 0"),
        (lambda: bp.simulate(TWO, horizon=5, checkpoints=[6]), "checkpoints is 6"),
        (lambda: bp.simulate(TWO, [P.Thompson]), "policies is"),
        (lambda: bp.simulate(TWO, P.LaiRobbins(delta=0.6)), "delta is 0.6"),
        (lambda: bp.simulate(TWO, P.LikelihoodUCB()), "restricted_to.*KLUCB"),
        (lambda: bp.simulate(bp.Bandit([F.Poisson().at(mu=3)]), P.UCB1()), "no known range"),
        (
            lambda: bp.simulate(bp.Bandit([F.Poisson().at(mu=3)]), P.KLUCB(assume=COIN)),
            "rewards such as",
        ),
        (lambda: bp.summarize(bp.simulate(TWO, horizon=50), time=49), "time is 49"),
        (lambda: bp.sweep(TWO), "nothing to sweep"),
        (lambda: bp.sweep(TWO, per_round=[1]), "resources are"),
        (lambda: bp.sweep(TWO, parameters={0: {"p": [0.5, 2]}}), "p is 2.0"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
