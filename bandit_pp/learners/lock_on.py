"""Lock-on times, simulated until Ville's inequality rules out a later mistake."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.control import Control, interrupted
from bandit_pp.compiled.laws import Laws, rewind
from bandit_pp.compiled.structs import Ints, Struct, Vector
from bandit_pp.learners.candidates import (
    Candidates,
    add_observation,
    add_term,
    is_wrong,
    reset,
    rounding_error,
)


class Experiment(Struct):
    """Runs of one arm. The arrays receive one entry for each run."""

    source: Laws
    belief: Candidates
    truth: int
    rivals: Ints  # Working memory: the rivals not yet dropped.
    seed: int
    first_run: int
    tolerance: float
    max_steps: int
    last_wrong: Ints
    steps: Ints
    bound: Vector


@functools.lru_cache(maxsize=64)
def lock_on_for(sample: Any, log_density: Any) -> Callable[[Experiment, Control], None]:
    """Build the loop around one family's kernels.

    The loop knows the truth, so it keeps likelihood ratios relative to the truth and drops hopeless
    rivals. A belief can do neither, and would visit every candidate in every step.
    """

    @kernel
    def lock_on(trial: Experiment, control: Control) -> None:
        source, laws, truth = trial.source, trial.belief.laws, trial.truth
        ratios, rivals = trial.belief.log_likelihoods, trial.rivals
        level = np.log(trial.tolerance)
        hopeless = level - np.log(1000.0 * len(ratios))
        for run in range(len(trial.steps)):
            random.start(source.stream, trial.seed, trial.first_run + run, random.REWARDS, 0)
            rewind(source)
            rewind(laws)
            for k in range(len(rivals)):
                rivals[k], ratios[k] = k + (k >= truth), 0.0
            active, step, last_wrong, rounding, retired, bound = len(rivals), 0, 0, 0.0, 0.0, 1.0
            while step < trial.max_steps and bound >= trial.tolerance:
                if interrupted(control, step, 0.0):
                    return
                step += 1
                x = sample(source, 0)
                own, worst, k = log_density(laws, truth, x), -np.inf, 0
                if not abs(own) < np.inf:  # The draw was rounded onto a pole, and says nothing.
                    continue
                rounding += rounding_error(own)
                while k < active:
                    ratio = add_term(ratios[k], log_density(laws, rivals[k], x) - own)
                    if ratio > hopeless:
                        ratios[k], worst = ratio, ratio if ratio > worst else worst
                        k += 1
                    else:  # Drop the rival. Its ratio stays in the bound, by Ville's inequality.
                        retired += np.exp(ratio)
                        active -= 1
                        ratios[k], rivals[k] = ratios[active], rivals[active]
                last_wrong = step if worst >= -rounding else last_wrong
                if worst < level or step == trial.max_steps:
                    bound = retired
                    for k in range(active):
                        bound += np.exp(ratios[k])
            trial.last_wrong[run], trial.steps[run] = last_wrong, step
            trial.bound[run] = min(bound, 1.0)
            control.done += 1.0

    return lock_on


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
                add_observation(belief, source.sample(0))
            out[checkpoint] += is_wrong(belief, trial.truth)
        control.done += 1.0
