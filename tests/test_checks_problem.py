"""Checks that need no study of policies: each passes a sound case and catches a planted fault."""

import dataclasses
import math

import numpy as np
import pytest

import bandit_pp as bp
from bandit_pp import checks, policies
from bandit_pp.errors import InputError, Unsupported

COIN, NOISY = bp.families.Bernoulli(), bp.families.Normal(sigma=1)
TRIAL = bp.Bandit([COIN.at(p=p) for p in (0.3, 0.6, 0.9)], bp.Budget([1, 4, 10], 5))
PAIR = NOISY.restricted_to(mu=[0, 1]).at(mu=0)
MACHINE = (
    bp.families.AR1(mu=0, reward="prediction_error")
    .restricted_to([{"rho": 0.145, "sigma": 8}, {"rho": 0.09, "sigma": 10}])
    .at(rho=0.145, sigma=8)
)
TWINS = (
    bp.families.ARMA(mu=0, ar=[], sigma=1)
    .restricted_to([{"ma": [0.5]}, {"ma": [0.5, 0]}])
    .at(ma=[0.5])
)
SEPARATION = [checks.estimator_consistent, checks.lock_on_moments, checks.identifiable, checks.swac]


def altered(record, **values):
    labelled = {k: getattr(record, k).copy(data=v) for k, v in values.items() if np.ndim(v)}
    return dataclasses.replace(record, **values | labelled)


@pytest.mark.parametrize("check", [checks.allocation_optimal, checks.complementary_slackness])
@pytest.mark.parametrize(
    "fault",
    [
        {"shares": [5 / 9, 0, 4 / 9]},  # Feasible, but plays the arm with a gap.
        {"shares": [0, 1, 0]},  # Leaves a priced resource over.
        {"shares": [0, 0, 1], "value": 0.9},  # Overspends.
        {"prices": [0.050001]},
        {"baseline": math.nan},
    ],
)
def test_certificates_catch_a_wrong_solution(check, fault):
    assert check(TRIAL).verdict == "holds"
    assert check(TRIAL, altered(bp.allocate(TRIAL), **fault)).verdict == "fails"


def test_slackness_alone_does_not_certify_optimality():
    first_two = altered(bp.allocate(TRIAL), shares=[0, 1, 0], prices=[0], baseline=0.6, value=0.6)
    assert checks.complementary_slackness(TRIAL, first_two).verdict == "holds"
    assert checks.allocation_optimal(TRIAL, first_two).numbers["dual violation"] > 0.1


@pytest.mark.parametrize(("rival", "possible"), [(0.5, True), (0.6, True), (0.7, False)])
def test_finite_regret_needs_every_worse_arm_to_be_dismissible(rival, possible):
    bandit = bp.Bandit([COIN.restricted_to(p=[0.3, rival]).at(p=0.3), COIN.at(p=0.6)])
    assert bool(checks.finite_regret_possible(bandit)) == possible
    assert bool(checks.finite_regret_impossible(bandit)) != possible


def test_a_wrong_constant_is_caught():
    bound = altered(bp.lower_bound(TRIAL), constant=0.0)
    assert checks.run_all(TRIAL, bound=bound)["finite_regret_possible"].verdict == "fails"


@pytest.mark.parametrize("check", [*SEPARATION, checks.absolutely_continuous, checks.submartingale])
def test_the_thesis_example_meets_its_assumptions(check):
    assert check(MACHINE).verdict == "holds"
    with pytest.raises(Unsupported, match="candidates"):
        check(TRIAL)


@pytest.mark.parametrize("check", SEPARATION)
def test_a_rival_with_the_same_law_is_named(check):
    with pytest.raises(checks.CheckFailed, match=r"ma=\[0.5, 0\]"):
        check(TWINS).require()


@pytest.mark.parametrize("truth", [0.5, 1])
def test_another_support_fails_a5_but_not_consistency(truth):
    arm = COIN.restricted_to(p=[0.5, 1]).at(p=truth)
    assert checks.absolutely_continuous(arm).verdict == "fails"
    assert checks.estimator_consistent(arm).verdict == "holds"
    # When the truth is p = 1, the rival's ratio is 1/2 at every step.
    assert checks.identifiable(arm).verdict == ("inconsistent" if truth == 1 else "holds")


def test_a_wider_rival_drains_the_maximum_likelihood_ratio():
    narrow, wide = [0.5, 0.5, 0], [0.75, 0, 0.25]
    family = bp.families.Categorical(values=[0, 1, 2])
    arm = family.restricted_to(p=[narrow, wide]).at(p=narrow)
    assert checks.submartingale(arm).verdict == "inconsistent"
    arm = family.restricted_to(p=[narrow, [0.4, 0.3, 0.3]]).at(p=[0.4, 0.3, 0.3])
    assert checks.submartingale(arm).verdict == "holds"


def test_lock_on_times_are_held_against_their_bound():
    times = bp.lock_on_times(PAIR, runs=4000, seed=1, workers=1)
    assert checks.lock_on_tail(times, PAIR).verdict == "consistent"
    slow = times.assign(lock_on_time=3 * times["lock_on_time"])
    assert checks.lock_on_tail(slow, PAIR).verdict == "inconsistent"
    censored = bp.lock_on_times(PAIR, runs=100, seed=1, workers=1, max_steps=5)
    assert checks.lock_on_tail(censored, PAIR).verdict == "inconclusive"
    with pytest.raises(InputError, match="not that of"):
        checks.lock_on_tail(times, MACHINE)


@policies.Index
def hoeffding(mean, pulls, t):
    return mean + np.sqrt(4 * np.log(t) / pulls)


@pytest.mark.parametrize(
    ("policy", "arm"),
    [
        (policies.KLUCB(), NOISY.at(mu=1)),
        (policies.KLUCB(), bp.families.Normal().at(mu=1, sigma=2)),
        (policies.KLUCB(), COIN.at(p=0.4)),
        (policies.KLUCB(assume=bp.families.Normal()), MACHINE),
        (policies.Agrawal(), bp.families.Poisson().at(mu=2)),
        (policies.UCB1(), TRIAL),
        (policies.LeanUCB(), NOISY.at(mu=1)),
        (policies.LikelihoodUCB(), MACHINE),
        (policies.LockOnIndex(score=lambda sigma: 2 / sigma), MACHINE),
        (hoeffding, NOISY.at(mu=1)),
    ],
)
def test_upper_confidence_indices_pass(policy, arm):
    assert checks.index_monotone(policy, arm).verdict == "consistent"
    assert checks.index_optimistic(policy, arm, runs=500)


@pytest.mark.parametrize(
    "formula",
    [lambda mean, t: mean + 1 / t, lambda mean, t: mean + np.sqrt(np.log(1000 / t))],
    ids=["falls", "turns NaN"],
)
def test_a_shrinking_bonus_fails_a1(formula):
    assert checks.index_monotone(policies.Index(formula), PAIR).verdict == "fails"


@pytest.mark.parametrize(
    ("width", "verdict"), [(0.1, "inconsistent"), (0.5, "inconclusive"), (2, "consistent")]
)
def test_a2_tells_a_narrow_bonus_from_a_wide_one(width, verdict):
    policy = policies.UCB1(reward_range=width)  # Misses decay like T to the power -width**2.
    assert checks.index_optimistic(policy, NOISY.at(mu=0)).verdict == verdict


def test_a_policy_without_an_index_is_refused():
    with pytest.raises(Unsupported, match="no index"):
        checks.index_monotone(policies.ForcedSampling(), TRIAL)
