"""Draw from a joint posterior, with one Markov chain that continues as the data grows.

Where the posterior is nearly normal, Metropolis-Hastings proposals from a Student t around its peak
are nearly always accepted, and a draw costs one or two evaluations. Elsewhere slice sampling takes
over, either along the axes of that t or along the coordinates. In a hierarchical model these act as
centred and non-centred moves. With several peaks, the proposal is a mixture with a t for each.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, fill, set_identity
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Ints, Matrix, Vector, vectors, zeros
from bandit_pp.learners.belief import HUGE
from bandit_pp.learners.general.objective import POSTERIOR, slice_step
from bandit_pp.learners.joint.likelihood import (
    JointLikelihood,
    arm_value,
    catch_up,
    mean_here,
    move,
)
from bandit_pp.learners.joint.peaks import (
    MOST_PEAKS,
    Mixture,
    draw_trial,
    find_peaks,
    fit_peak,
    log_mixture,
    note_nearest_peak,
    refit_other_peaks,
    weigh_peaks,
)
from bandit_pp.learners.joint.search import enter_support, evaluate, new_search

_FEW = 12  # With more coordinates, no second peak is looked for.
_BURN_IN = 8


class Chain(Mixture):
    """A chain at its ``point``, with the mixture that proposes its moves."""

    value: float  # The log posterior there,
    parts: Vector  # each arm's part of it,
    epochs: Ints  # and the ``epoch`` of the data behind each part.
    rows: Matrix
    means: Vector
    proposed: float  # The proposal's log-density there.

    estimates: Vector  # The arms' means at the centre of the peak with the most mass.
    acceptance: float  # A running average of the acceptance rate.
    proposals: int  # Proposals per draw. At 0, each draw takes a sweep of slice sampling.
    draws: int  # Since the last fit.
    searched: float  # The number of observations at the last search for more peaks; -1 at first.
    due: int  # 1 if the data has grown since the last fit by enough to matter.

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
def _keep(chain: Chain, point: Vector, value: float, proposed: float) -> None:
    """Move the chain to ``point``, at which the model must have just been evaluated."""
    joint = chain.search.joint
    copy(point, chain.point)
    chain.value, chain.proposed = value, proposed
    for arm in range(len(joint.arms)):
        chain.parts[arm], chain.epochs[arm] = joint.values[arm], joint.arms[arm].epoch
        copy(joint.rows[arm], chain.rows[arm])
    chain.means[0] = np.nan


@internal
def _reevaluate(chain: Chain) -> None:
    """Recompute the values stored for the chain's point, after it or the frame has moved."""
    value = evaluate(chain.search, chain.point)
    _keep(chain, chain.point, value, log_mixture(chain, chain.point))


@inline
def _propose(chain: Chain, stream: Stream) -> None:
    proposed = draw_trial(chain, stream)
    value = evaluate(chain.search, chain.trial)
    accepted = value - chain.value - proposed + chain.proposed > -random.exponential(stream)
    chain.acceptance += 0.03 * (accepted - chain.acceptance)
    if accepted:
        _keep(chain, chain.trial, value, proposed)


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
    _reevaluate(chain)


@internal
def _fit_from_point(chain: Chain, enough: float) -> float:
    """Fit the chain's own peak from its point."""
    copy(chain.point, chain.centres[chain.peak])
    return fit_peak(chain, chain.peak, enough)


@inline
def _count(joint: JointLikelihood) -> float:
    total = 0.0
    for data in joint.arms:
        total += data.count
    return total


@internal
def _refit(chain: Chain, stream: Stream) -> None:
    """Refit the proposal. Whenever the data has doubled, also seek new peaks and burn in."""
    search, size = chain.search, len(chain.point)
    chain.value = enter_support(search, stream, chain.point)
    count = _count(search.joint)
    doubled = count > 2.0 * chain.searched + 4.0 or chain.searched < 0.0
    note_nearest_peak(chain)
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
            fit_peak(chain, chain.peak, 2.0 * size + 4.0)
        if doubled:
            catch_up(search.joint, chain.centres[chain.peak], chain.frames[chain.peak], False)
        weigh_peaks(chain)
        _reevaluate(chain)
        for _ in range(_BURN_IN // 2 * doubled):
            _propose(chain, stream)
            chain.sweep(stream)
    several = chain.peaks > 1
    refit_other_peaks(chain)
    if size <= _FEW and (doubled or several):
        find_peaks(chain, stream, 8 if doubled else 1)
    largest = weigh_peaks(chain)
    if doubled or several:
        _reevaluate(chain)
    for _ in range(_BURN_IN * (chain.peaks > 1)):
        _propose(chain, stream)
    chain.searched = count if doubled else chain.searched
    move(search.joint, chain.centres[largest])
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
        _reevaluate(chain)
    if not chain.value > -np.inf or (
        chain.due and (rested or _count(joint) > 2.0 * chain.searched)
    ):
        chain.refit(stream)


@internal
def advance(chain: Chain, stream: Stream) -> None:
    """Move to the next draw, and compute its ``means``. An undefined mean counts as huge."""
    chain.draws += 1
    least = 3 if chain.peaks > 1 else int(len(chain.point) <= _FEW or chain.draws <= 4)
    for _ in range(max(chain.proposals, least)):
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
    """Write draws of the coordinates, with a sweep in each step. An empty ``out`` only refits."""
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
        centres=zeros(MOST_PEAKS, size),
        frames=zeros(MOST_PEAKS if size <= _FEW else 1, size, size),
        peaks=1,
        refit=_refit,
        sweep=_sweep,
        **vectors(size, "point", "trial", "normals"),
        **vectors(MOST_PEAKS, "masses", "weights", "heights"),
        **vectors(arms, "parts", "means", "estimates"),
    )
    chain.point[:], chain.centres[0], chain.frames[0] = joint.start, joint.start, np.eye(size)
    return chain
