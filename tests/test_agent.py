"""The live agent: the simulator's choices, late outcomes, bad input, and its file."""

import math
import subprocess
import sys

import pandas as pd
import pytest
import xarray as xr
from support import COIN, NOISY, ROOT, F, P, choices, coins, drive, model
from test_policies import BUDGETS, FAMILIES, LEVELS, accepted

import bandit_pp as bp
from bandit_pp.errors import InfeasibleBudget, InputError

TRIAL = bp.Bandit(
    {"usual": COIN.at(p=0.3), "drug": COIN.at(p=0.6), "surgery": COIN.at(p=0.9)},
    bp.Budget([1, 4, 10], 5),
)


def rewards_of(bandit, seed, run=0):
    return [
        iter(arm.sample(200, seed=seed, run=run, arm=j))
        for j, arm in enumerate(bandit.arms.values())
    ]


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(
    "family", ["bernoulli", "normal, sigma unknown", "candidates", "ar1", "declared"]
)
def test_agent_repeats_the_simulator_across_a_save(family, budget, tmp_path):
    bandit = bp.Bandit(map(FAMILIES[family], LEVELS), BUDGETS[budget])
    for policy in (each for each in accepted(bandit) if each.name != "Oracle"):
        agent, rewards = bp.Agent(policy, bandit.setting, seed=3, run=1), rewards_of(bandit, 3, 1)
        pulled = drive(agent, rewards, 50)
        agent.save(tmp_path / "agent.nc")
        code = {"policy": policy} if isinstance(policy, P.Index) else {}
        code |= {"setting": bandit.setting} if family == "declared" else {}
        pulled += drive(bp.Agent.load(tmp_path / "agent.nc", **code), rewards, 50)
        assert pulled == choices(bandit, policy, 100, seed=3, run=1), policy


def test_an_agent_goes_on_in_another_process_with_outcomes_pending(tmp_path):
    agent = bp.Agent(P.Thompson(assume={"drug": F.Normal(sigma=0.5)}), TRIAL.setting, seed=1)
    drive(agent, rewards_of(TRIAL, 1), 30)
    late = [agent.ask() for _ in range(4)]
    agent.save(tmp_path / "agent.nc")
    rest = (
        f"[agent.tell(arm, 1) for arm in {late}] and [agent.ask() for _ in range(30)], "
        "agent.balance"
    )
    script = (
        f"import bandit_pp as bp; agent = bp.Agent.load({str(tmp_path / 'agent.nc')!r}); "
        f"print(({rest}))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == str(eval(rest, {"agent": agent}))


def test_a_file_of_format_version_1_opens_whole():
    agent = bp.Agent.load(ROOT / "tests/stored/agent-1.nc")
    assert (agent.pulls, agent.pending) == (
        {"usual": 3, "drug": 2, "surgery": 1},
        {"usual": 0, "drug": 1, "surgery": 0},
    )
    assert agent.balance == {"cost": 1.0}
    assert agent.log["reward"].tolist() == [0, 1, 1, 0, 0, 1]
    runs = xr.load_dataset(ROOT / "tests/stored/runs-1.nc")
    assert bp.summarize(runs).at["Oracle", "mean"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "policy", [p for p in accepted(coins([0.5] * 3)) if p.name != "Oracle"], ids=repr
)
def test_an_agent_told_only_about_the_first_arm_asks_for_the_second(policy):
    agent = bp.Agent(policy, bp.Setting([COIN] * 3))
    for _ in range(5):
        agent.tell(0, 1)
    assert agent.ask() == 1


@pytest.mark.parametrize(
    ("arm", "reward"),
    [
        ("drug", 0.5),
        ("drug", -1),
        ("drug", math.nan),
        ("drug", None),
        ("drug", "1"),
        ("pill", 1),
        (3, 1),
        ([], 1),
    ],
)
def test_a_bad_tell_changes_nothing(arm, reward):
    agent, twin = (bp.Agent(P.Thompson(), TRIAL.setting, seed=1) for _ in range(2))
    assert [agent.ask(), agent.ask()] == [twin.ask(), twin.ask()]
    with pytest.raises(InputError, match="(reward|arm) is"):
        agent.tell(arm, reward)
    assert (agent.pending, agent.balance) == (twin.pending, twin.balance)
    assert drive(agent, rewards_of(TRIAL, 1), 40) == drive(twin, rewards_of(TRIAL, 1), 40)


def test_an_outcome_that_rules_out_every_candidate_changes_nothing():
    agent = bp.Agent(None, bp.Setting([COIN.restricted_to(p=[0, 1])]))
    agent.tell(0, 1)
    with pytest.raises(InputError, match="no remaining candidate"):
        agent.tell(0, 0)
    agent.tell(0, 1)
    assert agent.pulls == {0: 2}


def test_costs_are_charged_on_asking_and_late_outcomes_spread_the_first_pulls():
    agent = bp.Agent(None, TRIAL.setting, seed=1)
    asked = [agent.ask() for _ in range(60)]
    assert min(agent.pending.values()) >= 10
    left = 5 * 60 - sum({"usual": 1, "drug": 4, "surgery": 10}[arm] for arm in asked)
    assert agent.balance == {"cost": left}
    for arm in reversed(asked):
        agent.tell(arm, True)
    assert (agent.balance, sum(agent.pending.values())) == ({"cost": left}, 0)


def test_an_unasked_pull_is_charged_unless_it_came_from_outside():
    agent = bp.Agent(None, TRIAL.setting)
    with pytest.raises(InfeasibleBudget, match="charge=False"):
        agent.tell("surgery", 1)
    agent.tell("surgery", 1, charge=False)
    agent.tell("usual", 0)
    assert agent.balance == {"cost": 4}


def test_an_agent_starts_from_a_log_and_explains_itself():
    log = pd.DataFrame({"arm": ["old", "new"], "successes": [300, 30], "count": [1000, 100]})
    agent = bp.Agent(P.UCB1(), bp.Setting({"old": COIN, "new": COIN}), log=log)
    assert agent.ask() == "new"
    agent.tell("new", 1)
    why = agent.explain()
    assert why.table["score"].tolist() == pytest.approx(
        [0.3 + math.sqrt(2 * math.log(1100) / n) for n in (1000, 100)]
    )
    assert "'new', because it has the best score" in repr(why)
    assert bp.fit(agent.log, COIN).to_frame()["pulls"].tolist() == [1000, 101]


def test_a_sorted_log_does_not_mislead_a_declared_family():
    wearing = model("lifetimes")["wearing"]
    rewards = sorted(wearing.at(scale=2).sample(5000, seed=1))
    agent = bp.Agent(
        None, bp.Setting({"a": wearing}), log=pd.DataFrame({"arm": "a", "reward": rewards})
    )
    agent.ask()
    best = wearing.at(scale=(sum(x**1.5 for x in rewards) / 5000) ** (1 / 1.5))
    assert agent.explain().table.at["a", "estimate"] == pytest.approx(
        best.mean, abs=0.1 * 1.2 / 5000**0.5
    )


def test_bad_files_get_a_clear_error(tmp_path):
    path, agent = tmp_path / "agent.nc", bp.Agent(None, TRIAL.setting, seed=1)
    drive(agent, rewards_of(TRIAL, 1), 100)
    agent.save(path)
    whole, events = path.read_bytes(), xr.load_dataset(path)
    spoilers = [
        lambda n=n: path.write_bytes(whole[:n]) for n in (0, 100, len(whole) // 2, len(whole) - 1)
    ]
    spoilers += [
        lambda: path.write_text("arm,reward"),
        lambda: bp.simulate(TRIAL, horizon=1).to_netcdf(path),
    ]
    spoilers += [lambda: events.assign(value=1 - events["value"]).to_netcdf(path)]
    for spoil in spoilers:
        spoil()
        with pytest.raises(InputError, match="truncated, damaged, or not a saved agent"):
            bp.Agent.load(path)
    events.assign_attrs(format_version=3).to_netcdf(path)
    with pytest.raises(InputError, match="Upgrade"):
        bp.Agent.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path, agent = tmp_path / "agent.nc", bp.Agent(None, TRIAL.setting)
    agent.save(path)
    before = path.read_bytes()

    def fail(self, draft, **options):
        draft.write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(xr.Dataset, "to_netcdf", fail)
    with pytest.raises(OSError, match="disk full"):
        agent.save(path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == {path: before}


def test_users_code_must_be_passed_again_and_be_the_same(tmp_path):
    path, agent = (
        tmp_path / "agent.nc",
        bp.Agent(P.Index(lambda mean: mean), bp.Setting([NOISY] * 2)),
    )
    drive(agent, [[1] * 9, [0] * 9], 5)
    agent.save(path)
    with pytest.raises(InputError, match=r"load\(path, policy=...\)"):
        bp.Agent.load(path)
    with pytest.raises(InputError, match="do not repeat the choices"):
        bp.Agent.load(path, policy=P.Index(lambda mean: -mean))
