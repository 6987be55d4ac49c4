"""A joint model's likelihood and prior, as a sum of factors.

There is one factor for each arm, and one for each group of the prior's terms. A move recomputes
only the factors that read a changed coordinate. So in a hierarchical model, changing one arm's
parameter evaluates only that arm's likelihood.
"""

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, step
from bandit_pp.compiled.buffers import entries
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.machine import Machine
from bandit_pp.compiled.structs import IntMatrix, Ints, Matrix, Struct, Vector
from bandit_pp.learners.general.data import absorb, add, list_counts, log_likelihood
from bandit_pp.learners.general.likelihood import TOTALS, Data, signed_mean
from bandit_pp.learners.general.summary import Summariser, is_condensed, summarise

# Without sufficient statistics, new observations stay pending until they are this share of all.
_LAG = 0.02


class JointLikelihood(Struct):
    """The factors at one point, whose coordinates are the machine's first registers.

    The factors come in this order: the arms, the priors, the walls and the margins. A *wall* is a
    hard constraint: a potential that is minus infinity wherever one of its *margins* is negative.
    """

    machine: Machine
    code: Ints
    starts: Ints  # Where each factor's code starts; then the code for all at once; then its end.
    readers: Ints  # The factors that read each coordinate,
    first_readers: Ints  # and where each coordinate's list starts.
    arguments: IntMatrix  # By arm, the registers of its law's unknown inputs.
    results: Ints  # The register of each other factor.
    walls: int  # The first factor that is a wall,
    margins: int  # and the first that is a margin.
    fits_spread: int  # 1 if the rewards are continuous, and more than their means is unknown.
    start: Vector  # A point in the middle of the prior,
    spreads: Vector  # and the prior's spread along each coordinate.

    arms: list[Data]
    rows: Matrix  # Each arm's member of its law.
    values: Vector  # By factor.
    means: Vector  # Times the sign. NaN until they are asked for.
    stale: Ints
    inputs: Vector
    trial: Vector
    summariser: Summariser
    members: Matrix  # The members at which a summary of the data must be accurate.
    stream: random.Stream


@inline
def _run(joint: JointLikelihood, factor: int) -> None:
    joint.machine.run(joint.code[joint.starts[factor] : joint.starts[factor + 1]])


@inline
def _place(joint: JointLikelihood, arm: int, row: Vector) -> None:
    for k in range(len(joint.inputs)):
        joint.inputs[k] = joint.machine.registers[joint.arguments[arm, k]]
    joint.arms[arm].likelihood.place(row, joint.inputs)


@inline
def arm_value(data: Data, row: Vector) -> float:
    """The log-likelihood of one arm's absorbed observations."""
    return log_likelihood(data, row, False) if data.count else 0.0


@internal
def move(joint: JointLikelihood, point: Vector) -> None:
    """Evaluate the model at a point, recomputing only the factors that change."""
    registers, stale, arms, changed = joint.machine.registers, joint.stale, len(joint.arms), 0
    for axis in range(len(point)):
        if point[axis] != registers[axis]:
            registers[axis] = point[axis]
            first, stop = joint.first_readers[axis], joint.first_readers[axis + 1]
            changed += stop - first
            for i in range(first, stop if changed < arms else first):
                stale[joint.readers[i]] = 1
    whole = changed >= arms
    if whole:
        _run(joint, len(stale))
    for factor in range(len(stale)):
        if whole or stale[factor]:
            stale[factor] = 0
            if not whole:
                _run(joint, factor)
            if factor < arms:
                row = joint.rows[factor]
                _place(joint, factor, row)
                joint.values[factor], joint.means[factor] = (
                    arm_value(joint.arms[factor], row),
                    np.nan,
                )
            else:
                joint.values[factor] = registers[joint.results[factor - arms]]


@inline
def mean_here(joint: JointLikelihood, arm: int) -> float:
    """An arm's mean at the present point, times the sign; NaN if it has none."""
    if np.isnan(joint.means[arm]):
        joint.means[arm] = signed_mean(joint.arms[arm].likelihood, joint.rows[arm])
    return joint.means[arm]


@kernel
def means_at(joint: JointLikelihood, points: Matrix, out: Matrix) -> None:
    """Write each arm's mean at each point."""
    for i in range(len(points)):
        move(joint, points[i])
        for arm in range(len(joint.arms)):
            out[i, arm] = mean_here(joint, arm)


@kernel
def values_at(joint: JointLikelihood, point: Vector) -> None:
    """:func:`move`, callable from Python."""
    move(joint, point)


@inline
def observe(joint: JointLikelihood, arm: int, x: float, repeats: float) -> None:
    """Keep an observation."""
    data = joint.arms[arm]
    add(data, x, repeats)
    if data.likelihood.keeps == TOTALS:
        absorb(data)
    joint.stale[arm] = 1


@kernel
def observe_sample(joint: JointLikelihood, arm: int, values: Vector, counts: Vector) -> None:
    """Absorb a sample given as distinct values and their counts."""
    data = joint.arms[arm]
    for i in range(len(values)):
        observe(joint, arm, values[i], counts[i])
    absorb(data)
    list_counts(data)
    data.points_epoch = data.epoch


@internal
def _sample_members(joint: JointLikelihood, arm: int, centre: Vector, frame: Matrix) -> None:
    """Place the arm's law at points about three standard deviations from the centre."""
    for index in range(len(joint.members)):
        copy(centre, joint.trial)
        for axis in range(len(frame)):
            step(joint.trial, 2.5 * random.normal(joint.stream), frame[axis], joint.trial)
        copy(joint.trial, joint.machine.registers)
        _run(joint, arm)
        _place(joint, arm, joint.members[index])
    for axis in range(len(centre)):
        joint.machine.registers[axis] = np.nan  # So that the next move recomputes everything.


@internal
def catch_up(joint: JointLikelihood, centre: Vector, frame: Matrix, lag: bool) -> None:
    """Absorb pending observations, and rebuild their summaries around ``centre``.

    With ``lag``, an arm's observations stay pending until they are ``_LAG`` of its data.
    """
    for arm in range(len(joint.arms) if joint.arms[0].likelihood.keeps != TOTALS else 0):
        data = joint.arms[arm]
        if len(entries(data.values)) - data.absorbed > lag * _LAG * data.count:
            absorb(data)
        if data.points_epoch != data.epoch or not lag:
            if is_condensed(data):
                _sample_members(joint, arm, centre, frame)
            summarise(joint.summariser, data, joint.members)
            data.epoch = data.points_epoch = data.epoch + 1
            joint.stale[arm] = 1


@internal
def scatter(joint: JointLikelihood, stream: random.Stream, out: Vector) -> None:
    """Write a random point near the prior's middle, on a random scale since it may be vague."""
    reach = 2.0 * 100.0 ** -(random.uniform(stream) ** 2)
    for axis in range(len(out)):
        out[axis] = joint.start[axis] + reach * joint.spreads[axis] * random.normal(stream)
