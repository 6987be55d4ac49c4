"""The simulation loop, compiled once for every policy and family."""

from bandit_pp.budgets.ledger import holding
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.control import Control, interrupted
from bandit_pp.compiled.laws import Laws, rewind_one
from bandit_pp.compiled.structs import Cube, IntCube, Ints, Matrix, Struct
from bandit_pp.learners.candidates import Candidates, add_observation, is_wrong, reset, ville_bound
from bandit_pp.policies.state import State, ask, begin, tell


class Source(Laws):
    """An arm's true law, or one for each run, which the policy never sees."""

    ahead: float  # The next observation, drawn early so that no round waits for it.
    pays_error: int  # 1 if the reward is minus the squared prediction error.
    shows_reward: int  # 1 if the policy observes the reward in place of the observation.
    truth: int  # The truth's index among the arm's candidates, or -1 if the arm has none.
    truths: Ints  # That index for each law.
    tracker: Candidates  # Follows the maximum-likelihood estimate, for the lock-on time.
    shared: int  # 1 if the tracker is the policy's own belief, which is updated anyway.


class Study(Struct):
    """Consecutive runs of one policy. Arrays run over run, time, and arm or resource."""

    sources: list[Source]
    varies: int  # 1 if each run has its own truth.
    linked: int  # 1 if all arms share one set of candidates, and so one estimate.
    revealed: Matrix  # For an oracle: each truth's means, which become its settings.
    seed: int
    first_run: int
    times: Ints
    batch: int  # Outcomes are told at the start of each batch of rounds,
    delay: int  # once this many more pulls have been made.
    late_arms: Ints  # A ring buffer of delayed outcomes; empty if none is ever delayed.
    late: Matrix  # Each delayed observation, and what the policy is shown for it.
    told: int
    pulls: IntCube
    reward: Matrix
    balance: Cube
    lowest: Cube
    wrong_at_pull: Matrix
    wrong_at_round: Matrix
    ville: Matrix


@inline
def _follow_estimate(state: State, study: Study, run: int, arm: int, observation: float) -> None:
    source = study.sources[arm]
    if not source.shared:
        add_observation(source.tracker, observation)
    pulls = state.arms[arm].pulls
    if study.wrong_at_pull[run, arm] == pulls - 1 and not study.linked:
        study.wrong_at_round[run, arm] = state.round - 1  # It stayed wrong until this pull.
    if is_wrong(source.tracker, source.truth):
        study.wrong_at_pull[run, arm] = pulls
        for other in range(len(state.arms) * study.linked):
            study.wrong_at_pull[run, other] = state.arms[other].pulls
            study.wrong_at_round[run, other] = state.round


@inline
def begin_run(state: State, study: Study, run: int) -> None:
    """Start the policy and the sources afresh."""
    begin(state, study.seed, study.first_run + run)
    law, study.told = run * study.varies, 0
    if len(study.revealed):
        copy(study.revealed[law], state.settings)
    for arm in range(len(study.sources)):
        source = study.sources[arm]
        random.start(source.stream, study.seed, study.first_run + run, random.REWARDS, arm)
        rewind_one(source, law)
        source.ahead = source.sample(law)
        if source.truth >= 0:
            source.truth = source.truths[law]
            reset(source.tracker)


@inline
def pull(source: Source, law: int) -> tuple[float, float]:
    """An arm's next observation, and its reward."""
    observation = source.ahead
    reward = -(source.error**2) if source.pays_error else observation
    source.ahead = source.sample(law)
    return observation, reward


@internal
def _deliver(state: State, study: Study, run: int, until: int) -> None:
    """Tell the policy the delayed outcomes of the rounds before ``until``."""
    while study.told < until:
        place = study.told % len(study.late_arms)
        arm, study.told = study.late_arms[place], study.told + 1
        tell(state, arm, study.late[place, 1])
        if study.sources[arm].truth >= 0:
            _follow_estimate(state, study, run, arm, study.late[place, 0])


@kernel
def play(state: State, study: Study, control: Control) -> None:
    """Simulate every run of a study."""
    for run in range(len(study.reward)):
        begin_run(state, study, run)
        law, total, before = run * study.varies, 0.0, control.done
        for checkpoint in range(len(study.times)):
            for step in range(state.round, study.times[checkpoint]):
                if interrupted(control, step, 1.0):
                    return
                arm = ask(state)
                source = study.sources[arm]
                observation, reward = pull(source, law)
                total += reward
                shown = reward if source.shows_reward else observation
                if len(study.late_arms):
                    place = step % len(study.late_arms)
                    study.late_arms[place] = arm
                    study.late[place, 0], study.late[place, 1] = observation, shown
                    if (step + 1) % study.batch == 0:
                        _deliver(state, study, run, step + 1 - study.delay)
                    continue
                tell(state, arm, shown)
                if source.truth >= 0:
                    _follow_estimate(state, study, run, arm, observation)
            study.reward[run, checkpoint] = total
            for arm in range(len(state.arms)):
                study.pulls[run, checkpoint, arm] = state.arms[arm].asked
            for resource in range(len(state.ledger.balance)):
                study.balance[run, checkpoint, resource] = holding(state.ledger, resource)
                study.lowest[run, checkpoint, resource] = state.ledger.lowest[resource]
        control.done = before + state.round
        _deliver(state, study, run, state.round if len(study.late_arms) else 0)
        for arm in range(len(study.sources)):
            source = study.sources[arm]
            if source.truth >= 0:
                study.ville[run, arm] = ville_bound(source.tracker, source.truth)
                if study.wrong_at_pull[run, arm] == state.arms[arm].pulls and not study.linked:
                    study.wrong_at_round[run, arm] = state.round


@kernel
def weigh_pulls(pulls: IntCube, weights: Matrix, out: Matrix) -> None:
    """Weighted sums of pulls, in a fixed order so that results do not depend on batching."""
    for run in range(pulls.shape[0]):
        for checkpoint in range(pulls.shape[1]):
            total = 0.0
            for arm in range(weights.shape[1]):
                total += weights[run % len(weights), arm] * pulls[run, checkpoint, arm]
            out[run, checkpoint] = total
