"""Lock-on times, simulated until Ville's inequality rules out a later mistake."""

import numpy as np

from bandit_pp.kernels import random
from bandit_pp.kernels.belief import Laws, rewind
from bandit_pp.kernels.candidates import Candidates, is_wrong, reset, ville_bound, weigh
from bandit_pp.kernels.compiler import allocating, kernel
from bandit_pp.kernels.control import Control, interrupted
from bandit_pp.kernels.structs import Ints, Matrix, Struct, Vector


class Experiment(Struct):
    """Runs of one arm. The arrays receive one entry for each run."""

    source: Laws
    belief: Candidates
    truth: int
    seed: int
    first_run: int
    tolerance: float
    max_steps: int
    last_wrong: Ints
    steps: Ints
    bound: Vector


@kernel
def lock_on(trial: Experiment, control: Control) -> None:
    """Simulate every run of an experiment."""
    source, belief, truth = trial.source, trial.belief, trial.truth
    level = np.log(trial.tolerance)
    for run in range(len(trial.steps)):
        random.start(source.stream, trial.seed, trial.first_run + run, random.REWARDS, 0)
        rewind(source)
        reset(belief)
        step = last_wrong = 0
        while step < trial.max_steps:
            if interrupted(control, step, 0.0):
                return
            step += 1
            weigh(belief, source.sample(0))
            if is_wrong(belief, truth):
                last_wrong = step
            elif belief.runner_up < level and ville_bound(belief, truth) < trial.tolerance:
                break
        trial.last_wrong[run], trial.steps[run] = last_wrong, step
        trial.bound[run] = ville_bound(belief, truth)
        control.done += 1.0


@allocating
def log_moments(pair: Laws, power: float, seed: int, particles: int, out: Matrix) -> None:
    """Estimate each step's increment of log E L^power by a particle filter, once for each row.

    ``pair`` holds the truth, the truth again and the rival, with histories of one width.
    """
    width = pair.histories.shape[1]
    cumulative = np.empty(particles)
    for replicate in range(len(out)):
        random.start(pair.stream, seed, replicate, random.REWARDS, 0)
        current, moved = np.zeros((particles, 3, width)), np.empty((particles, 3, width))
        for step in range(out.shape[1]):
            total = 0.0
            for i in range(particles):
                for member in range(3):
                    for k in range(width):
                        pair.histories[member, k] = current[i, member, k]
                x = pair.sample(0)
                total += np.exp(power * (pair.log_density(2, x) - pair.log_density(1, x)))
                cumulative[i] = total
                for member in range(3):
                    for k in range(width):
                        moved[i, member, k] = pair.histories[member, k]
            out[replicate, step] = np.log(total / particles)
            offset, parent = random.uniform(pair.stream), 0
            for i in range(particles):  # Systematic resampling.
                while (
                    parent < particles - 1
                    and cumulative[parent] <= (i + offset) * total / particles
                ):
                    parent += 1
                for member in range(3):
                    for k in range(width):
                        current[i, member, k] = moved[parent, member, k]


@kernel
def count_mistakes(trial: Experiment, runs: int, times: Ints, out: Ints, control: Control) -> None:
    """Count the runs in which the estimate is wrong at each of the sorted times."""
    source, belief = trial.source, trial.belief
    for run in range(runs):
        random.start(source.stream, trial.seed, run, random.REWARDS, 0)
        rewind(source)
        reset(belief)
        for checkpoint in range(len(times)):
            for step in range(times[checkpoint - 1] if checkpoint else 0, times[checkpoint]):
                if interrupted(control, step, 0.0):
                    return
                weigh(belief, source.sample(0))
            out[checkpoint] += is_wrong(belief, trial.truth)
        control.done += 1.0
