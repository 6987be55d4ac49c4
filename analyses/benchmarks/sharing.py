"""The section on joint models, with the particle filter that it is timed against."""

import numpy as np
import pandas as pd
import pymc as pm
from timing import RNG, P, model, per_pull, random_coins, row, seconds

import bandit_pp as bp

FEATURES = np.vander(np.linspace(0, 1, 8), 3, increasing=True)
THETA, PRIOR_SD = np.array([0, 4, -3.5]), 5.0
DRAWS, REPEATS = 1000, 200


def linear(features, theta):
    @bp.family(arms=len(features))
    def family():
        weights = pm.Normal("theta", 0, PRIOR_SD, shape=len(theta))
        pm.Normal("reward", features @ weights, 1, dims="arm")

    return bp.Bandit(family.at(theta=theta))


class ParticleFilter:
    """Reweight at each pull; resample and move once half the particles are spent (Chopin 2002)."""

    def __init__(self, size):
        self.particles = RNG.normal(0, PRIOR_SD, (size, 3))
        self.means, self.weights = FEATURES @ self.particles.T, np.full(size, 1 / size)
        self.pulls, self.totals = np.zeros((2, len(FEATURES)))

    def log_posterior(self, particles):
        means = FEATURES @ particles.T
        prior = (particles**2).sum(axis=1) / (2 * PRIOR_SD**2)
        return self.totals @ means - self.pulls @ means**2 / 2 - prior

    def ask(self):
        cumulative = self.weights.cumsum()
        return self.means[:, cumulative.searchsorted(RNG.random() * cumulative[-1])].argmax()

    def tell(self, arm, reward):
        self.pulls[arm] += 1
        self.totals[arm] += reward
        self.weights *= np.exp(-0.5 * (reward - self.means[arm]) ** 2)
        self.weights /= self.weights.sum()
        if self.weights @ self.weights > 2 / len(self.weights):
            self.move()

    def move(self):
        size = len(self.weights)
        spread = np.cov(self.particles.T, aweights=self.weights, ddof=0) + 1e-9 * np.eye(3)
        particles = RNG.choice(self.particles, size, p=self.weights)
        values = self.log_posterior(particles)
        for _ in range(5):
            tried = particles + RNG.normal(size=(size, 3)) @ np.linalg.cholesky(spread).T
            reached = self.log_posterior(tried)
            moved = reached - values > -RNG.exponential(size=size)
            particles[moved], values[moved] = tried[moved], reached[moved]
        self.particles, self.means = particles, FEATURES @ particles.T
        self.weights[:] = 1 / size


def play(size, horizon):
    sampler, means = ParticleFilter(size), FEATURES @ THETA
    for noise in RNG.normal(size=horizon):
        arm = sampler.ask()
        sampler.tell(arm, means[arm] + noise)


def accuracy(bandit):
    """Our error in the chances of choosing each arm, and a function that gives the filter's.

    It is the mean squared error of the frequencies in ``DRAWS`` choices after 200 pulls.
    """
    arms = np.arange(200) % len(FEATURES)
    rows, rewards = FEATURES[arms], RNG.normal(bandit.means[arms])
    spread = np.linalg.inv(rows.T @ rows + np.eye(3) / PRIOR_SD**2)
    exact = RNG.multivariate_normal(spread @ rows.T @ rewards, spread, 10**6) @ FEATURES.T

    def frequencies(chosen):
        return np.bincount(chosen, minlength=len(FEATURES)) / len(chosen)

    def error(start):
        chances, errors = frequencies(exact.argmax(axis=1)), []
        for sampler in map(start, range(REPEATS)):
            errors.append(frequencies([sampler.ask() for _ in range(DRAWS)]) - chances)
        return np.square(errors).mean()

    def taught(size):
        sampler = ParticleFilter(size)
        for arm, reward in zip(arms, rewards, strict=True):
            sampler.tell(arm, reward)
        return sampler

    log = pd.DataFrame({"arm": arms, "reward": rewards})
    ours = error(lambda seed: bp.Agent(P.Thompson(), bandit.setting, log=log, seed=seed))
    return ours, lambda size: error(lambda _: taught(size))


def joint():
    coins = random_coins(10, 0)
    ordinary = seconds(lambda: bp.lower_bound(coins))
    problems = [linear(RNG.normal(size=(10, 4)), RNG.normal(size=4)) for _ in range(7)]
    ratios = [seconds(lambda each=each: bp.lower_bound(each), 2) / ordinary for each in problems]
    row(
        "Joint bound, 10 arms, 4 parameters: time over an ordinary one",
        f"{np.median(ratios):.0f}x, worst {max(ratios):.0f}x",
        "at most 100x",
    )
    curve = model("migraine")["bandit"]
    row(
        "The same for the Emax curve, with 8 arms",
        f"{seconds(lambda: bp.lower_bound(curve), 2) / ordinary:.0f}x",
    )
    bandit = linear(FEATURES, THETA)
    ours, (error, error_of) = per_pull(bandit, P.Thompson(), 40, 5000), accuracy(bandit)
    matched = 256
    while error_of(matched) > 1.5 * error:  # The smallest filter that is nearly as accurate.
        matched *= 2
    for size, target in ((matched, "target 20x"), (256, "")):
        row(
            f"Joint Thompson, {1e6 * ours:.1f} µs a pull: against {size:,} particles",
            f"{seconds(lambda size=size: play(size, 5000), 2) / 5000 / ours:.0f}x",
            target,
        )
