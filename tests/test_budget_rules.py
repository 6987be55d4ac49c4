"""One contract over every budget rule: what is payable, and how a pull is settled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import COIN, TWO_RESOURCES

import bandit_pp as bp
from bandit_pp.budgets.ledger import charge, fund, payable, reopen
from bandit_pp.compiled.compiler import kernel

COSTS = {
    "one resource": ([0.1, 0.37, 0.8, 0.6, 1], 0.5, 0),
    "two resources": (*TWO_RESOURCES, {"staff": 2}),
    "resources that only circulate": (
        {"a": [0, 2, 0, 2, 1], "b": [2, 0, 2, 0, 1]},
        {"a": 1, "b": 1},
        1,
    ),
}
allows = kernel(lambda ledger, arm: payable(ledger, arm))
settle = kernel(lambda ledger, arm: charge(ledger, arm))
restart = kernel(lambda ledger: reopen(ledger))


@pytest.fixture(params=["strict", "average"])
def rule(request):
    return request.param


@pytest.fixture(params=COSTS)
def setting(request, rule):
    costs, per_round, reserve = COSTS[request.param]
    return bp.Setting([COIN] * 5, bp.Budget(costs, per_round, rule=rule, reserve=reserve))


def balance(ledger, setting):
    return ledger.balance / setting.units.per_one


def test_pulls_are_settled_exactly_and_only_the_average_rule_overdraws(setting, rule):
    ledger, pulls = setting.ledger(), np.zeros(5)
    restart(ledger)
    for wanted in np.random.default_rng(1).integers(5, size=500).tolist():
        arm = fund(ledger, wanted)
        assert allows(ledger, arm)
        assert (arm == wanted) == allows(ledger, wanted)
        settle(ledger, arm)
        pulls[arm] += 1
    left = setting.budget.reserve + pulls @ (setting.per_round - setting.costs)
    assert_allclose(balance(ledger, setting), left, atol=1e-9)
    assert (ledger.lowest >= 0).all() == (rule == "strict")
    restart(ledger)
    assert_allclose(balance(ledger, setting), setting.budget.reserve)


def test_saving_up_reaches_every_usable_arm(setting):
    ledger = setting.ledger()
    restart(ledger)
    for wanted in setting.usable.tolist() * 2:
        for _ in range(50):
            settle(ledger, arm := fund(ledger, wanted))
            if arm == wanted:
                break
        assert arm == wanted


def test_without_a_budget_every_arm_is_payable():
    ledger = bp.Setting([COIN] * 2).ledger()
    assert [fund(ledger, arm) for arm in (0, 1)] == [0, 1]
