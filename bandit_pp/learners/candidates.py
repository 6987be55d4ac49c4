"""The exact likelihood of a finite set of candidates, for independent and dependent arms alike.

Log-likelihoods are stored relative to the largest, with a bound on their accumulated rounding
error. Two that differ by less than that bound count as tied, so rounding never breaks a tie.
"""

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import fill, weighted_quantile
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.laws import Laws, rewind
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Matrix, Vector
from bandit_pp.learners.belief import Belief

ROUNDING = 64 * 2.0**-53


class Candidates(Belief):
    """A belief about which of several laws an arm has."""

    laws: Laws
    means: Vector
    log_likelihoods: Vector
    log_priors: Vector  # Empty if the candidates are equally likely.
    scratch: Vector
    cumulative: int  # 1 while ``scratch`` holds the cumulative posterior.
    best: int  # Of tied maximisers, the one with the highest mean.
    ties: int  # The number of maximisers.
    tolerance: float  # The bound on the accumulated rounding error.
    skipped: int  # Observations that every candidate rules out, or of infinite density.


@internal
def reset(belief: Candidates) -> None:
    """Make all candidates equally likely."""
    rewind(belief.laws)
    fill(belief.log_likelihoods, 0.0)
    belief.best = belief.cumulative = belief.skipped = 0
    belief.ties = len(belief.means)
    belief.estimate = belief.means[0] if belief.ties == 1 else belief.estimate
    belief.tolerance = 0.0


@inline
def add_term(log_likelihood: float, term: float) -> float:
    """Add one observation's log-density to a log-likelihood. NaN rules the candidate out."""
    total = log_likelihood + term
    return total if total == total else -np.inf


@inline
def rounding_error(term: float) -> float:
    """A bound on the rounding error that one term adds to a difference of log-likelihoods."""
    return ROUNDING * (1.0 + abs(term))


@inline
def add_observation(belief: Candidates, observation: float) -> None:
    """Add an observation to each candidate's log-likelihood."""
    values, fresh, laws = belief.log_likelihoods, belief.scratch, belief.laws
    top, best, second = -np.inf, 0, -np.inf
    belief.cumulative = 0
    for member in range(len(values)):
        value = values[member]
        if value > -np.inf:
            value = add_term(value, laws.log_density(member, observation))
        fresh[member] = value
        second = max(second, min(top, value))
        best = member if value > top else best
        top = max(top, value)
    if abs(top) == np.inf:
        belief.skipped += 1
        return
    belief.tolerance += rounding_error(top)
    for member in range(len(values)):
        values[member] = fresh[member] - top
    belief.ties = 1
    if second - top >= -belief.tolerance:
        belief.ties = 0
        for member in range(len(values)):
            if values[member] >= -belief.tolerance:
                belief.ties += 1
                best = member if belief.means[member] > belief.means[best] else best
    belief.best = best


@internal
def learn(belief: Candidates, observation: float) -> None:
    """Update the likelihoods and the estimate."""
    add_observation(belief, observation)
    belief.estimate = belief.means[belief.best]


@inline
def is_wrong(belief: Candidates, truth: int) -> bool:
    """Whether the truth fails to be the only maximiser."""
    return belief.best != truth or belief.ties > 1


@inline
def ville_bound(belief: Candidates, truth: int) -> float:
    """The sum of the rivals' likelihood ratios, which bounds the chance of a later mistake."""
    total, values = 0.0, belief.log_likelihoods
    for member in range(len(values)):
        if member != truth:
            total += np.exp(values[member] - values[truth])
    return min(total, 1.0)


@internal
def upper(belief: Candidates, level: float) -> float:
    """The highest mean among candidates within ``level`` of the largest log-likelihood."""
    highest, floor = belief.estimate, -level - belief.tolerance
    for member in range(len(belief.means)):
        if belief.log_likelihoods[member] >= floor:
            highest = max(highest, belief.means[member])
    return highest


@internal
def divergence(belief: Candidates, mean: float) -> float:
    """The smallest drop in log-likelihood among candidates whose mean is above ``mean``."""
    if belief.estimate >= mean:
        return 0.0
    least, bar = np.inf, mean + ROUNDING * abs(mean)
    for member in range(len(belief.means)):
        if belief.means[member] > bar:
            least = min(least, -belief.log_likelihoods[member])
    return least


@inline
def log_marginal(belief: Candidates) -> float:
    """The log of the candidates' average likelihood, divided by their largest."""
    total = 0.0
    for value in belief.log_likelihoods:
        total += np.exp(value) if value > -30.0 else 0.0
    return np.log(total / len(belief.means))


@internal
def evidence(belief: Candidates, mean: float) -> float:
    """The log of the average likelihood over the largest with a mean of at least ``mean``."""
    least, bar = np.inf, mean - ROUNDING * abs(mean)
    for member in range(len(belief.means)):
        if belief.means[member] >= bar:
            least = min(least, -belief.log_likelihoods[member])
    return least + log_marginal(belief)


@inline
def _accumulate(belief: Candidates) -> None:
    """Put the cumulative posterior into ``scratch``."""
    if not belief.cumulative:
        logs, total = belief.log_likelihoods, 0.0
        if len(belief.log_priors):
            logs, top = belief.scratch, -np.inf
            for member in range(len(logs)):
                logs[member] = belief.log_likelihoods[member] + belief.log_priors[member]
                top = max(top, logs[member])
            for member in range(len(logs)):
                logs[member] -= top
        for member in range(len(logs)):
            total += np.exp(logs[member])
            belief.scratch[member] = total
        belief.cumulative = 1


@inline
def pick(belief: Candidates, stream: Stream) -> int:
    """Draw a candidate from the posterior."""
    _accumulate(belief)
    return random.pick(stream, belief.scratch)


@internal
def draw(belief: Candidates, stream: Stream) -> float:
    """Draw a candidate's mean from the posterior."""
    return belief.means[pick(belief, stream)]


@internal
def quantile(belief: Candidates, chance: float) -> float:
    """A quantile of the mean's posterior."""
    _accumulate(belief)
    return weighted_quantile(belief.means, belief.scratch, chance)


@kernel
def trace(belief: Candidates, series: Vector, relative: Matrix, best: Ints, ties: Ints) -> int:
    """Record the relative log-likelihoods and the estimate after each observation of a series.

    Returns the position of the first observation that had to be skipped, or -1.
    """
    reset(belief)
    for i in range(len(series)):
        add_observation(belief, series[i])
        if belief.skipped:
            return i
        best[i], ties[i] = belief.best, belief.ties
        for member in range(len(belief.means)):
            value = belief.log_likelihoods[member]
            relative[i, member] = 0.0 if value >= -belief.tolerance else value
    return -1
