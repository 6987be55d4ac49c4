"""Moments of a process's likelihood ratio, by a particle filter."""

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import allocating
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Matrix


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
