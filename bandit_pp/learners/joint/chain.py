"""Draw from a joint posterior, by one Markov chain that goes on as the data grows.

Where the posterior is nearly normal, proposals from a Student t around its peak are nearly always
accepted, and a draw costs one or two evaluations. Elsewhere slice sampling takes over, along the
frame of that t and along the coordinates. For a hierarchy those are its centred and its
non-centred moves. A second peak, if one is known, is reached by an affine jump.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, fill, set_identity, step
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Cube, Ints, Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.belief import HUGE
from bandit_pp.learners.general.newton import newton
from bandit_pp.learners.general.objective import POSTERIOR, in_frame, slice_step
from bandit_pp.learners.joint.likelihood import (
    JointLikelihood,
    arm_value,
    catch_up,
    mean_here,
    move,
    scatter,
)
from bandit_pp.learners.joint.search import JointSearch, enter_support, evaluate, new_search

_FREEDOM, _WIDER = 12.0, 1.05  # Of the t: its degrees of freedom, less the dimension; its scale.
_FEW = 12  # With more coordinates, no second peak is looked for.
_BURN_IN = 8


class Chain(Struct):
    """The chain's point, and the normal laws that fit up to two peaks."""

    search: JointSearch
    point: Vector
    value: float  # The log posterior there,
    parts: Vector  # each arm's part of it,
    epochs: Ints  # and the data that those allow for.
    rows: Matrix
    means: Vector
    proposed: float  # The log-density of the t there.

    centres: Matrix
    frames: Cube
    peak: int  # The one that the point belongs to.
    peaks: int
    estimates: Vector  # The means at its centre.
    acceptance: float  # A running average.
    proposals: int  # For each draw. With fewer than 1, a sweep is needed as well.
    draws: int  # Since the last fit.
    searched: float  # The observations at the last search for another peak; -1 at first.
    due: int  # 1 if the data has grown since the last fit by enough to matter.

    trial: Vector
    normals: Vector
    refit: Callable[[Stream], None]
    sweep: Callable[[Stream], None]


@inline
def restart(chain: Chain) -> None:
    """Go back to the middle of the prior."""
    joint = chain.search.joint
    copy(joint.start, chain.point)
    copy(joint.start, chain.centres[0])
    set_identity(chain.frames[0])
    chain.peak = chain.draws = 0
    chain.peaks = chain.due = 1
    chain.acceptance, chain.searched = 0.0, -1.0


@inline
def _log_t(normals: Vector) -> float:
    size, squares = len(normals), 0.0
    for z in normals:
        squares += z * z
    return -0.5 * (_FREEDOM + 2 * size) * np.log(1.0 + squares / (_WIDER**2 * (_FREEDOM + size)))


@inline
def _from_frame(chain: Chain, peak: int, out: Vector) -> None:
    copy(chain.centres[peak], out)
    for axis in range(len(out)):
        for k in range(axis + 1):
            out[k] += chain.normals[axis] * chain.frames[peak, axis, k]


@inline
def _keep(chain: Chain, point: Vector, value: float) -> None:
    """Make the chain's point the one at which the model stands."""
    joint = chain.search.joint
    copy(point, chain.point)
    chain.value, chain.proposed = value, _log_t(chain.normals)
    for arm in range(len(joint.arms)):
        chain.parts[arm], chain.epochs[arm] = joint.values[arm], joint.arms[arm].epoch
        copy(joint.rows[arm], chain.rows[arm])
    chain.means[0] = np.nan


@internal
def _settle(chain: Chain) -> None:
    """Take note of the chain's point, after it or the frame has moved."""
    in_frame(chain.centres[chain.peak], chain.frames[chain.peak], chain.point, chain.normals)
    _keep(chain, chain.point, evaluate(chain.search, chain.point))


@inline
def _propose(chain: Chain, stream: Stream) -> None:
    freedom = _FREEDOM + len(chain.point)
    scale = _WIDER * np.sqrt(0.5 * freedom / random.gamma(stream, 0.5 * freedom))
    for axis in range(len(chain.point)):
        chain.normals[axis] = scale * random.normal(stream)
    _from_frame(chain, chain.peak, chain.trial)
    value = evaluate(chain.search, chain.trial)
    odds = value - chain.value - _log_t(chain.normals) + chain.proposed
    accepted = odds > -random.exponential(stream)
    chain.acceptance += 0.03 * (accepted - chain.acceptance)
    if accepted:
        _keep(chain, chain.trial, value)


@internal
def _jump(chain: Chain, stream: Stream) -> None:
    """Propose the point that stands to the other peak as the present one does to its own."""
    own, other = chain.peak, 1 - chain.peak
    in_frame(chain.centres[own], chain.frames[own], chain.point, chain.normals)
    _from_frame(chain, other, chain.trial)
    value = evaluate(chain.search, chain.trial)
    odds = value - chain.value
    for axis in range(len(chain.point)):
        odds += np.log(abs(chain.frames[other, axis, axis] / chain.frames[own, axis, axis]))
    if odds > -random.exponential(stream):
        chain.peak = other
        _keep(chain, chain.trial, value)


@internal
def _sweep(chain: Chain, stream: Stream) -> None:
    search, frame, value = chain.search.plain, chain.frames[chain.peak], chain.value
    plain = random.uniform(stream) < 0.5
    variety = 1.5 if chain.draws < 2 or random.uniform(stream) < 0.15 else 0.1
    fill(chain.trial, 0.0)
    for axis in range(len(frame)):
        chain.trial[axis] = frame[axis, axis]
        direction = chain.trial if plain else frame[axis]
        value = slice_step(search, stream, chain.point, value, direction, variety)
        chain.trial[axis] = 0.0
    _settle(chain)


@internal
def _fit(chain: Chain, peak: int, enough: float) -> float:
    """Fit a normal law from a peak's centre, by Newton's steps while they promise ``enough``."""
    search, centre, frame = chain.search, chain.centres[peak], chain.frames[peak]
    search.highest, search.enough = -np.inf, enough
    value = evaluate(search, centre)
    if value > -np.inf and newton(search.plain, centre, frame, value):
        value = evaluate(search, centre)
        step(centre, 1.0, search.direction, chain.trial)
        reached = evaluate(search, chain.trial)
        if reached > value:
            copy(chain.trial, centre)
            value = reached
    usable = True
    for axis in range(len(frame)):  # A law narrower than rounding has no density to speak of.
        least = 1e-11 * (abs(centre[axis]) + 1e-6 * search.joint.spreads[axis])
        usable &= least < abs(frame[axis, axis]) < np.inf
    if usable:
        return value
    copy(chain.point, centre)
    set_identity(frame)
    return -np.inf


@internal
def _fit_from_point(chain: Chain, enough: float) -> float:
    """Fit the chain's own peak from its point. Returns the log of the mass that the fit holds."""
    copy(chain.point, chain.centres[chain.peak])
    mass = _fit(chain, chain.peak, enough)
    for axis in range(len(chain.point)):
        mass += np.log(abs(chain.frames[chain.peak, axis, axis]))
    return mass


@internal
def _find_other_peak(chain: Chain, stream: Stream) -> None:
    """Climb from some random points, and keep the highest peak that is not the chain's own."""
    own, other = chain.peak, 1 - chain.peak
    best = -np.inf
    for attempt in range(8):
        if attempt or chain.peaks == 1:
            scatter(chain.search.joint, stream, chain.centres[2])
        else:
            copy(chain.centres[other], chain.centres[2])
        set_identity(chain.frames[2])
        value = _fit(chain, 2, 0.1)
        if not value > max(best, chain.value - 30.0):
            continue
        for axis in range(len(chain.point)):
            chain.trial[axis] = 0.5 * (chain.centres[2, axis] + chain.centres[own, axis])
        valley = evaluate(chain.search, chain.trial)
        if valley < min(value, evaluate(chain.search, chain.centres[own])) - 1.0:
            best = value
            copy(chain.centres[2], chain.centres[other])
            for axis in range(len(chain.point)):
                copy(chain.frames[2, axis], chain.frames[other, axis])
    chain.peaks = 2 if best > -np.inf else 1


@inline
def _count(joint: JointLikelihood) -> float:
    total = 0.0
    for data in joint.arms:
        total += data.count
    return total


@internal
def _refit(chain: Chain, stream: Stream) -> None:
    """Fit the normal laws anew. Each time that the data has doubled, look further and burn in."""
    search, size = chain.search, len(chain.point)
    chain.value = enter_support(search, stream, chain.point)
    count = _count(search.joint)
    doubled = count > 2.0 * chain.searched + 4.0 or chain.searched < 0.0
    for _ in range(1 + doubled):
        if (
            chain.acceptance < 0.3
            or evaluate(search, chain.centres[chain.peak]) < chain.value - size
        ):
            here = _fit_from_point(chain, np.inf)
            if _fit_from_point(chain, 2.0 * size + 4.0) < here - 2.0:  # The neck of a funnel.
                set_identity(chain.frames[chain.peak])
                _fit_from_point(chain, np.inf)
        else:
            _fit(chain, chain.peak, 2.0 * size + 4.0)
        if doubled:
            catch_up(search.joint, chain.centres[chain.peak], chain.frames[chain.peak], False)
        _settle(chain)
        for _ in range(_BURN_IN // 2 * doubled):
            _propose(chain, stream)
            chain.sweep(stream)
    if doubled and size <= _FEW:
        _find_other_peak(chain, stream)
    elif chain.peaks == 2:
        _fit(chain, 1 - chain.peak, 2.0 * size + 4.0)
    chain.searched = count if doubled else chain.searched
    move(search.joint, chain.centres[chain.peak])
    for arm in range(len(chain.estimates)):
        chain.estimates[arm] = min(max(mean_here(search.joint, arm), -HUGE), HUGE)
    rate = chain.acceptance
    chain.proposals = 1 if rate > 0.85 else 2 if rate > 0.6 else 3 if rate > 0.45 else 0
    chain.due = chain.draws = 0


@internal
def update(chain: Chain, stream: Stream) -> None:
    """Allow for the new observations."""
    joint = chain.search.joint
    catch_up(joint, chain.centres[chain.peak], chain.frames[chain.peak], True)
    moved = chain.searched < 0.0
    for arm in range(len(joint.arms)):
        data = joint.arms[arm]
        if data.epoch != chain.epochs[arm]:
            row, template = chain.rows[arm], data.likelihood.template
            moved |= row[len(row) - 1] != template[len(row) - 1]  # The reference observation.
            part = arm_value(data, row)
            chain.value += part - chain.parts[arm]
            chain.parts[arm], chain.epochs[arm] = part, data.epoch
    rested = chain.draws > len(chain.point) - _FEW  # A large fit costs as much as many sweeps.
    if moved:
        _settle(chain)
    if not chain.value > -np.inf or (
        chain.due and (rested or _count(joint) > 2.0 * chain.searched)
    ):
        chain.refit(stream)


@internal
def advance(chain: Chain, stream: Stream) -> None:
    """Move to the next draw, and compute its ``means``. One with no mean counts as huge."""
    chain.draws += 1
    if chain.peaks == 2:
        _jump(chain, stream)
    for _ in range(max(chain.proposals, int(len(chain.point) <= _FEW or chain.draws <= 4))):
        _propose(chain, stream)
    if not chain.proposals or random.uniform(stream) < 0.01:
        chain.sweep(stream)
    if np.isnan(chain.means[0]):
        for arm in range(len(chain.means)):
            likelihood = chain.search.joint.arms[arm].likelihood
            mean = likelihood.sign * likelihood.mean(chain.rows[arm])
            chain.means[arm] = max(mean, -HUGE) if mean < HUGE else HUGE


@kernel
def run(chain: Chain, stream: Stream, thin: int, out: Matrix) -> None:
    """Write draws of the coordinates, with a sweep in each step. An empty ``out`` fits anew."""
    if not len(out):
        chain.due, chain.searched = 1, -1.0
        update(chain, stream)
    chain.proposals = 0
    for row in range(len(out)):
        for _ in range(thin):
            advance(chain, stream)
        copy(chain.point, out[row])


def new_chain(joint: JointLikelihood) -> Chain:
    """A chain in the middle of the prior."""
    size, arms = len(joint.start), len(joint.arms)
    chain = Chain(
        search=new_search(joint, POSTERIOR),
        epochs=zeros(arms, dtype=np.int64),
        rows=zeros(*joint.rows.shape),
        centres=zeros(3, size),
        frames=zeros(3, size, size),
        peaks=1,
        refit=_refit,
        sweep=_sweep,
        **vectors(size, "point", "trial", "normals"),
        **vectors(arms, "parts", "means", "estimates"),
    )
    chain.point[:], chain.centres[0], chain.frames[0] = joint.start, joint.start, np.eye(size)
    return chain
