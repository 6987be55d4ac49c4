"""Problems and statistical assertions that the tests share."""

import functools
import io
import runpy
from pathlib import Path

import numpy as np
import openpyxl
from scipy import stats

import bandit_pp as bp

ROOT = Path(__file__).parents[1]
FALSE_ALARM = 1e-4  # For each statistical assertion.
SIGMAS = stats.norm.isf(FALSE_ALARM / 2)

F, P = bp.families, bp.policies
COIN, NOISY = F.Bernoulli(), F.Normal(sigma=1)
TEN_ARMS = [0.1] + [0.05] * 3 + [0.02] * 3 + [0.01] * 3
FIVE_MEANS, FIVE_BUDGET = [1.5, 3, 4.5, 4, 5], bp.Budget([1, 3, 6, 8, 10], 5)
TWO_RESOURCES = {"money": [1, 6, 2, 4, 7], "staff": [1, 2, 7, 4, 6]}, {"money": 3, "staff": 3}
CLEAN = "arm,reward\nb,0.5\na,-2\nb,1200.25\n"  # A log with no faults.


@functools.cache
def model(name):
    return runpy.run_path(str(ROOT / "models" / f"{name}.py"))


def coins(chances, budget=None):
    return bp.Bandit([COIN.at(p=p) for p in chances], budget)


def normals(means, budget=None, family=NOISY, **truth):
    return bp.Bandit([family.at(mu=mean, **truth) for mean in means], budget)


@functools.cache
def _linear(arms, size):
    import pymc as pm

    @bp.family(arms=arms)
    def linear():
        features, theta = pm.Flat("x", shape=(arms, size)), pm.Normal("theta", 0, 3, shape=size)
        pm.Normal("reward", features @ theta, 1, dims="arm")

    return linear


def linear(features):
    """Normal arms whose means are linear in theta. The features are known, so one model serves."""
    return _linear(*np.shape(features))(x=features)


def agrees(sample, expected, expected_error=0.0):
    """Whether a sample's mean is within the standard errors of a value."""
    sample = np.asarray(sample, dtype=float)
    error = np.hypot(sample.std(ddof=1) / np.sqrt(sample.size), expected_error)
    return abs(sample.mean() - expected) <= SIGMAS * error


def same_mean(one, other):
    other = np.asarray(other, dtype=float)
    return agrees(one, other.mean(), other.std(ddof=1) / np.sqrt(other.size))


def choices(bandit, policy, horizon, seed=0, run=0):
    """The arm pulled in each round of one simulated run."""
    runs = bp.simulate(
        bandit, policy, horizon=horizon, runs=run + 1, seed=seed, checkpoints=range(1, horizon + 1)
    )
    return np.diff(runs["pulls"].values[0, run], axis=0, prepend=0).argmax(axis=1).tolist()


def drive(agent, rewards, rounds):
    """Let an agent play, with each arm's rewards taken in order. Returns the arms' positions."""
    streams, pulled = [iter(each) for each in rewards], []
    for _ in range(rounds):
        pulled.append(agent.setting.index(agent.ask()))
        agent.tell(pulled[-1], next(streams[pulled[-1]]))
    return pulled


def workbook(**sheets):
    book, stream = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def timed(*times):
    return "arm;reward;time\n" + "".join(f"a;{i};{time}\n" for i, time in enumerate(times))
