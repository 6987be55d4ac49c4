"""An agent that works in batches, and whose arms and budget change."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from support import COIN, NOISY, ROOT, F, P, linear

import bandit_pp as bp
from bandit_pp.errors import InfeasibleBudget, InputError

CHANCES = {"a": 0.3, "b": 0.5, "c": 0.6, "d": 0.8}
COSTS = {"a": 1, "b": 3, "c": 6, "d": 5}


def setting(names, costs=COSTS, **budget):
    own = bp.Budget({name: costs[name] for name in names}, **budget) if budget else None
    return bp.Setting(dict.fromkeys(names, COIN), own)


def play(agent, count, rng):
    arms = agent.ask(count)
    agent.tell(arms, [rng.random() < CHANCES[arm] for arm in arms])
    return arms


def test_the_default_spreads_a_batch():
    pilot = pd.DataFrame({"arm": list("abc"), "successes": [20, 22, 21], "count": 50})
    asked = Counter(bp.Agent(None, setting("abc"), log=pilot, seed=1).ask(100))
    assert len(asked) == 3
    assert max(asked.values()) < 70


@pytest.mark.parametrize("policy", [None, P.Thompson()], ids=repr)
def test_a_new_arm_shares_its_first_batch_with_the_best_old_ones(policy):
    pilot = pd.DataFrame({"arm": list("abc"), "successes": [100, 500, 510], "count": 1000})
    agent = bp.Agent(policy, setting("abc"), log=pilot, seed=1)
    agent.update(setting("abcd"))
    assert Counter(agent.ask(300)) == dict.fromkeys("bcd", 100)


def test_a_reserve_is_added_once():
    agent, balances = bp.Agent(None, setting("ab", per_round=2, reserve=10)), []
    for reserve in (0, 10, 25.5, 0, 25.5):
        agent.update(setting("ab", per_round=2, reserve=reserve))
        balances.append(agent.balance["cost"])
    assert balances == [10, 10, 25.5, 25.5, 25.5]


def test_many_outcomes_are_kept_together_or_not_at_all():
    agent = bp.Agent(None, setting("ab", per_round=2), seed=1)
    arms = agent.ask(6)
    before = agent.pending, agent.balance
    with pytest.raises(InputError, match="position 4"):
        agent.tell(arms, [1, 0, 1, 1, 7, 0])
    with pytest.raises(InputError, match="got a dict"):
        agent.tell(["a", "b"], {0: 1, 1: 0})
    assert (agent.pending, agent.balance, len(agent.log)) == (*before, 0)
    agent.tell(pd.Series(arms, index=range(9, 3, -1)), np.array([1, 0, 1, 1, 0, 0]))
    assert agent.log["arm"].tolist() == arms


@pytest.mark.parametrize("policy", [None, P.Thompson(), P.Identify(), P.BlockUCB()], ids=repr)
def test_an_update_keeps_history_balance_and_pending_pulls(policy, tmp_path):
    agent, rng = bp.Agent(policy, setting("abc", per_round=4), seed=1), np.random.default_rng(1)
    spent = sum(map(COSTS.get, play(agent, 30, rng) + (late := agent.ask(40))))
    waiting, log = agent.pending, agent.log
    assert waiting["c"] or policy == P.BlockUCB()
    dearer = COSTS | {"b": 4}
    agent.update(setting("dba", dearer, per_round=4.5))
    assert agent.balance == {"cost": 70 * 4 - spent}
    assert agent.pending == {"d": 0} | {k: v for k, v in waiting.items() if v or k != "c"}
    pd.testing.assert_frame_equal(agent.log, log)
    spent += sum(map(dearer.get, after := play(agent, 50, rng)))
    assert "c" not in after
    assert "d" in after
    agent.save(tmp_path / "agent.nc")
    for each in (agent, twin := bp.Agent.load(tmp_path / "agent.nc")):
        each.tell(late, [0] * 40)
        assert each.balance == {"cost": 70 * 4 + 50 * 4.5 - spent}
        assert len(each.log) == 120
        with pytest.raises(InputError, match="'c'"):
            each.tell("c", 1)
    assert twin.ask(30) == agent.ask(30)
    assert twin.decide().evidence == agent.decide().evidence


def test_an_arm_that_returns_has_its_old_outcomes():
    agent = bp.Agent(None, setting("abc"), seed=1)
    play(agent, 30, np.random.default_rng(1))
    before = agent.pulls
    agent.update(setting("ab"))
    agent.update(setting("cab"))
    assert agent.pulls == before


def test_a_total_holds_across_updates(tmp_path):
    total = {"total": 700, "rounds": 200}
    agent, rng = bp.Agent(None, setting("abc", **total), seed=1), np.random.default_rng(1)
    asked = play(agent, 70, rng)
    agent.update(setting("abcd", **total))
    asked += play(agent, 70, rng)
    agent.update(setting("abd", total=800, rounds=220))
    agent.save(tmp_path / "agent.nc")
    agent = bp.Agent.load(tmp_path / "agent.nc")
    asked += play(agent, 80, rng)
    assert 0 <= agent.balance["cost"] == 800 - sum(map(COSTS.get, asked))
    with pytest.raises(InfeasibleBudget, match="0 of its 220 rounds"):
        agent.ask()


def test_a_limit_is_not_renewed_by_updates():
    limited = bp.Setting(dict.fromkeys("ad", COIN), bp.Budget(max_share={"d": 0.1}))
    agent, rng, asked = bp.Agent(None, limited, seed=1), np.random.default_rng(1), []
    for _ in range(40):
        asked += play(agent, 5, rng)
        agent.update(limited)
    assert 15 <= asked.count("d") <= 20 + limited.leeway["max_share[d]"]


@pytest.mark.parametrize(
    "refused",
    [
        bp.Setting({"a": F.Exponential(), "b": COIN}),
        setting("ab", total=30, rounds=10),
        "no setting",
    ],
)
def test_a_refused_update_changes_nothing(refused):
    agents = [bp.Agent(P.Thompson(), setting("ab", total=300, rounds=100), seed=1) for _ in "12"]
    for agent in agents:
        agent.tell(agent.ask(20), [0] * 20)
    with pytest.raises(InputError):
        agents[0].update(refused)
    assert agents[0].ask(50) == agents[1].ask(50)


def test_a_joint_model_gains_an_arm(tmp_path):
    old, new = (bp.Setting(linear([[1, dose] for dose in range(size)])) for size in (3, 4))
    agent = bp.Agent(P.Thompson(), old, seed=1)
    agent.tell([0, 1, 2] * 20, np.random.default_rng(1).normal([0, 1, 2] * 20))
    agent.update(new)
    agent.save(tmp_path / "agent.nc")
    assert bp.Agent.load(tmp_path / "agent.nc", setting=new).ask(5) == agent.ask(5) == [3] * 5
    assert agent.decide().settled


def test_a_family_can_be_widened():
    agent = bp.Agent(None, setting("ab"), seed=1)
    agent.tell(["a", "b"], [0, 1])
    agent.update(bp.Setting(dict.fromkeys("ab", NOISY)))
    agent.tell("a", 2.5)
    assert agent.log["reward"].tolist() == [0, 1, 2.5]


def test_a_file_of_format_version_2_opens_whole():
    agent = bp.Agent.load(ROOT / "tests/stored/agent-2.nc")
    assert agent.log["arm"].tolist() == ["a", "b", "c"] * 2
    assert agent.pending == {"a": 0, "b": 0, "d": 1}
    assert agent.balance == {"cost": 100 - 2 * (1 + 3 + 6) - 5}
