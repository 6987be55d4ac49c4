"""Draw means from the posterior, through a pool of weighted members.

The pool is an importance sample, taken on a randomly shifted lattice from a proposal fitted to the
peaks. If its weights are too uneven, slice sampling (Neal 2003) moves its members over the
posterior. The pool is renewed at each refit. It also grows while the arm is not pulled, since many
draws from one pool need its tails to be well covered.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy
from bandit_pp.compiled.buffers import Buffer, entries, records, resize
from bandit_pp.compiled.compiler import inline, internal, viewing
from bandit_pp.compiled.structs import Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.belief import HUGE
from bandit_pp.learners.general.likelihood import signed_mean
from bandit_pp.learners.general.objective import in_frame, slice_step
from bandit_pp.learners.general.probes import Probes, measure_axes, prepare_search
from bandit_pp.learners.general.proposal import (
    Proposal,
    log_density,
    match_moments,
    new_proposal,
    propose,
)

_CHAIN, _BURN_IN = 16, 4  # Sweeps of slice sampling kept, and discarded, in each chain.

# The columns after a member's coordinates. Its mean is NaN until it is first drawn.
VALUE, LOG_WEIGHT, MEAN, COLUMNS = range(4)


class Pool(Struct):
    """A weighted sample of members from the posterior."""

    probes: Probes
    proposal: Proposal
    members: Buffer
    weights: Buffer  # The members' cumulative weights.
    effective: float  # A conservative effective sample size.
    slopes: Vector  # The probes' ``slopes`` and ``growth`` when the weights were last set.
    growth: float

    strides: Vector  # Of the lattice.
    shifts: Vector
    uniforms: Vector
    lengths: Matrix
    falls: Matrix

    renew: Callable[[random.Stream, int], None]


@viewing
def members_of(pool: Pool) -> Matrix:
    """Each member's coordinates, followed by its columns."""
    return records(pool.members, len(pool.slopes) + COLUMNS)


@internal
def _fit_proposal(pool: Pool, wide: bool) -> None:
    modes, proposal = pool.probes.modes, pool.proposal
    proposal.size = 0
    for mode in range(modes.size):
        if modes.values[0] - modes.values[mode] > 15.0:
            break
        lengths, falls = pool.probes.lengths, pool.probes.falls
        if mode:
            lengths, falls = pool.lengths, pool.falls
            measure_axes(modes, mode, lengths, falls, pool.probes.rows[:0])
        copy(modes.points[mode], proposal.centres[mode])
        for axis in range(len(lengths)):
            copy(modes.frames[mode, axis], proposal.frames[mode, axis])
            scales = proposal.scales[mode, axis]
            for side in range(2):
                scales[side] = (
                    1.1 * abs(lengths[axis, side]) / np.sqrt(2.0 * max(falls[axis, side], 0.5))
                )
            if not scales[0] + scales[1]:
                scales[0] = scales[1] = 1.0
            for side in range(2 if len(lengths) > 1 else 0):  # An edge may slant across the axis.
                scales[side] = max(scales[side], 0.3 * scales[1 - side])
        proposal.size += 1
    if wide:  # Add a wider component, for a funnel that opens along several axes at once.
        copy(proposal.centres[0], proposal.centres[proposal.size])
        for axis in range(len(pool.slopes)):
            copy(proposal.frames[0, axis], proposal.frames[proposal.size, axis])
            for side in range(2):
                proposal.scales[proposal.size, axis, side] = 3.0 * proposal.scales[0, axis, side]
        proposal.size += 1


@internal
def _normalise(pool: Pool, tilted: bool) -> None:
    """Set weights that sum to 1. With ``tilted``, allow for the pending observations."""
    probes, members, weights = pool.probes, members_of(pool), entries(pool.weights)
    size, top, modes = len(pool.slopes), -np.inf, pool.probes.modes
    for n in range(len(members)):
        member = members[n]
        weights[n] = member[size + LOG_WEIGHT]
        if tilted and weights[n] > -np.inf:
            in_frame(modes.points[0], modes.frames[0], member[:size], pool.uniforms)
            weights[n] += probes.growth * (member[size + VALUE] - modes.values[0])
            for axis in range(size):
                weights[n] += probes.slopes[axis] * min(max(pool.uniforms[axis], -8.0), 8.0)
        top = max(top, weights[n])
    total = squares = 0.0
    for n in range(len(weights)):
        weights[n] = np.exp(weights[n] - top) if top > -np.inf else 0.0
        total, squares = total + weights[n], squares + weights[n] ** 2
    for n in range(len(weights) if total else 0):
        weights[n] /= total
    pool.effective = total * total / squares if total else 0.0


@inline
def _accumulate(pool: Pool) -> None:
    weights = entries(pool.weights)
    for n in range(1, len(weights)):
        weights[n] += weights[n - 1]


@internal
def _sample(pool: Pool, stream: random.Stream) -> None:
    """Fill the pool by importance sampling."""
    members, proposal, size = members_of(pool), pool.proposal, len(pool.slopes)
    for component in range(proposal.size):
        count = (len(members) + proposal.size - 1 - component) // proposal.size
        for axis in range(size):
            pool.shifts[axis] = random.uniform(stream)
        for k in range(count):
            for axis in range(size):
                place = pool.shifts[axis] + k * (pool.strides[axis] if axis else 1.0 / count)
                pool.uniforms[axis] = place - np.floor(place)
            member = members[k * proposal.size + component]
            propose(proposal, component, pool.uniforms, member[:size])
            value = member[size + VALUE] = pool.probes.modes.search.objective(member[:size])
            weight = value - log_density(proposal, member[:size])
            member[size + LOG_WEIGHT] = weight if abs(weight) < np.inf else -np.inf
            member[size + MEAN] = np.nan
    _normalise(pool, False)


@internal
def _resample_move(pool: Pool, stream: random.Stream, frame: Matrix) -> None:
    """Replace the pool by short slice-sampling chains, from resampled members or the peak."""
    size, modes, count = len(pool.slopes), pool.probes.modes, pool.weights.size
    chains = (count + _CHAIN - 1) // _CHAIN
    resize(pool.members, (count + chains) * (size + COLUMNS))
    members, weights = members_of(pool), entries(pool.weights)
    n, left = 0, weights[0] - random.uniform(stream) / chains
    for chain in range(chains):
        start = members[count + chain]
        while left <= 0.0 and n + 1 < count:
            n, left = n + 1, left + weights[n + 1]
        left -= 1.0 / chains
        copy(members[n] if weights[n] else modes.points[0], start)
        start[size + VALUE] = members[n, size + VALUE] if weights[n] else modes.values[0]
        start[size + LOG_WEIGHT], start[size + MEAN] = 0.0, np.nan
    for chain in range(chains):
        for sweep in range(-_BURN_IN, min(_CHAIN, count - chain * _CHAIN)):
            for index in range(len(frame)):
                moving, direction = members[count + chain], frame[index]
                moving[size + VALUE] = slice_step(
                    modes.search, stream, moving[:size], moving[size + VALUE], direction, 1.5
                )
            if sweep >= 0:
                copy(members[count + chain], members[chain * _CHAIN + sweep])
    resize(pool.members, count * (size + COLUMNS))
    _normalise(pool, False)


@internal
def _adapt_proposal(pool: Pool, stream: random.Stream, extra: int) -> None:
    """Fit one more proposal component to the pool's mean and covariance.

    If the effective sample size is too small for that, first move the members by slice sampling,
    and repeat until the fitted scales stop growing.
    """
    proposal, size = pool.proposal, len(pool.slopes)
    frame, few = proposal.frames[extra], pool.effective < 0.15 * 0.88**size * pool.weights.size
    few |= pool.probes.modes.search.data.likelihood.irregular != 0
    for axis in range(size if proposal.size == extra else 0):
        scales = proposal.scales[0, axis]
        for k in range(size):
            frame[axis, k] = proposal.frames[0, axis, k] * max(scales[0], scales[1])
    for _ in range(30):
        for axis in range(size):
            pool.shifts[axis] = abs(frame[axis, axis])
        if few:
            _resample_move(pool, stream, frame)
        match_moments(proposal, extra, members_of(pool), entries(pool.weights))
        growing = False
        for axis in range(size):
            growing |= abs(frame[axis, axis]) > 3.0 * pool.shifts[axis]
        if not (few and growing):
            return


@internal
def _renew(pool: Pool, stream: random.Stream, count: int) -> None:
    """Make a new pool of ``count`` members. No observation may be pending."""
    proposal, size = pool.proposal, len(pool.slopes)
    resize(pool.members, count * (size + COLUMNS))
    resize(pool.weights, count)
    prepare_search(pool.probes)
    _fit_proposal(
        pool, size > 1 and (count > 64 * (1 + size) or pool.probes.modes.search.data.count < 10)
    )
    _sample(pool, stream)
    extra, enough = proposal.size, 0.45 * 0.88**size * count / proposal.size
    if pool.effective < enough:
        _adapt_proposal(pool, stream, extra)
        proposal.size = extra + 1
        _sample(pool, stream)
    if pool.effective < enough:
        _adapt_proposal(pool, stream, extra)
        _resample_move(pool, stream, proposal.frames[extra])
        pool.effective /= _CHAIN
    _accumulate(pool)
    copy(pool.probes.slopes, pool.slopes)
    pool.growth = 0.0


@internal
def reweigh(pool: Pool) -> None:
    """Allow for the pending observations, once they would move the posterior noticeably."""
    probes, change = pool.probes, 0.5 * (pool.probes.growth - pool.growth) ** 2
    for axis in range(len(pool.slopes)):
        change += (probes.slopes[axis] - pool.slopes[axis]) ** 2
    if change > 0.003:
        _normalise(pool, True)
        _accumulate(pool)
        copy(probes.slopes, pool.slopes)
        pool.growth = probes.growth


@inline
def mean_of_member(pool: Pool, n: int) -> float:
    """A member's mean, which is computed once; NaN if it has none."""
    member, size, search = members_of(pool)[n], len(pool.slopes), pool.probes.modes.search
    if np.isnan(member[size + MEAN]) and member[size + LOG_WEIGHT] > -np.inf:
        search.data.likelihood.place(search.row, member[:size])
        mean = signed_mean(search.data.likelihood, search.row)
        member[size + MEAN] = HUGE * np.sign(mean) if abs(mean) > HUGE else mean
    return member[size + MEAN]


@internal
def pick_member(pool: Pool, stream: random.Stream) -> int:
    """Draw a member's index and compute its mean. Skip members with no mean; -1 if all are so."""
    while entries(pool.weights)[pool.weights.size - 1] > 0.0:
        n = random.pick(stream, entries(pool.weights))
        if not np.isnan(mean_of_member(pool, n)):
            return n
        members_of(pool)[n, len(pool.slopes) + LOG_WEIGHT] = -np.inf
        _normalise(pool, True)
        _accumulate(pool)
    return -1


def new_pool(probes: Probes, needed: bool) -> Pool:
    """A pool around a posterior's peaks. One that is not needed is not compiled."""
    size, ratio = len(probes.slopes), 2.0
    for _ in range(40):  # A generalised golden ratio, whose powers make an even lattice.
        ratio = (1.0 + ratio) ** (1.0 / max(size, 2))
    return Pool(
        probes=probes,
        proposal=new_proposal(len(probes.modes.values) + 1, size),
        members=Buffer(),
        weights=Buffer(),
        strides=ratio ** -np.arange(float(size)),
        lengths=zeros(size, 2),
        falls=zeros(size, 2),
        renew=_renew if needed else None,
        **vectors(size, "slopes", "shifts", "uniforms"),
    )
