"""The proposal for importance sampling: a heavy-tailed mixture, with a component for each peak.

Along each axis of a component's frame it is Student's t with four degrees of freedom, with a
scale of its own on each side.
"""

import numpy as np

from bandit_pp.compiled.arrays import copy, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Cube, Matrix, Struct, Vector, zeros
from bandit_pp.learners.general.objective import in_frame


class Proposal(Struct):
    """The components. Each gets an equal share of the points."""

    size: int
    centres: Matrix
    frames: Cube
    scales: Cube  # By component, axis and side: up, down.
    rest: Vector


def new_proposal(components: int, size: int) -> Proposal:
    """An empty proposal with room for ``components`` components in ``size`` dimensions."""
    return Proposal(
        centres=zeros(components, size),
        frames=zeros(components, size, size),
        scales=zeros(components, size, 2),
        rest=zeros(size),
    )


@inline
def _half_quantile(p: float) -> float:
    """The x at which P(|T| > x) = p, for Student's t with four degrees of freedom."""
    root = np.sqrt(p * (2.0 - p))
    return 2.0 * np.sqrt(max(np.cos(np.arccos(root) / 3.0) / root - 1.0, 0.0))


@internal
def propose(proposal: Proposal, component: int, uniforms: Vector, point: Vector) -> None:
    """Map a point of the unit cube to a draw from one component, by inverting its CDF."""
    copy(proposal.centres[component], point)
    for axis in range(len(proposal.frames[component])):
        direction = proposal.frames[component][axis]
        up, down = proposal.scales[component, axis, 0], proposal.scales[component, axis, 1]
        place = max(uniforms[axis], 1e-16) * (up + down)
        if place < down:
            step(point, -down * _half_quantile(place / down), direction, point)
        else:
            step(
                point, up * _half_quantile(max(1.0 - (place - down) / up, 1e-16)), direction, point
            )


@internal
def log_density(proposal: Proposal, point: Vector) -> float:
    """The mixture's log-density, up to a constant."""
    total = -np.inf
    for component in range(proposal.size):
        frame, rest = proposal.frames[component], proposal.rest
        in_frame(proposal.centres[component], frame, point, rest)
        volume = tails = 1.0
        for axis in range(len(rest)):
            up, down = proposal.scales[component, axis, 0], proposal.scales[component, axis, 1]
            tails *= 1.0 + 0.25 * (rest[axis] / (up if rest[axis] > 0.0 else down)) ** 2
            volume *= (up + down) * abs(frame[axis, axis]) if proposal.size > 1 else 1.0
        value = -2.5 * np.log(tails) - (np.log(volume) if proposal.size > 1 else 0.0)
        total = np.logaddexp(total, value) if component else value
    return total


@inline
def log_normaliser(proposal: Proposal) -> float:
    """The constant to add to :func:`log_density` to normalise it."""
    total = len(proposal.rest) * np.log(0.75) - np.log(proposal.size)
    for axis in range(len(proposal.rest) if proposal.size == 1 else 0):
        width = proposal.scales[0, axis, 0] + proposal.scales[0, axis, 1]
        total -= np.log(width * abs(proposal.frames[0, axis, axis]))
    return total


@internal
def match_moments(proposal: Proposal, component: int, points: Matrix, weights: Vector) -> None:
    """Give a component the mean and covariance of some points. Their weights must sum to 1."""
    centre, frame, size = (
        proposal.centres[component],
        proposal.frames[component],
        len(proposal.rest),
    )
    for i in range(size):
        shift = 0.0
        for n in range(len(weights)):
            shift += weights[n] * (points[n, i] - proposal.centres[0, i]) if weights[n] else 0.0
        centre[i] = proposal.centres[0, i] + shift
    for i in range(size):
        for k in range(size):
            frame[i, k] = 0.0
            for n in range(len(weights) if k <= i else 0):
                if weights[n]:
                    frame[i, k] += (
                        weights[n] * (points[n, i] - centre[i]) * (points[n, k] - centre[k])
                    )
        frame[i, i] *= 1.0 + 1e-6
    for i in range(size - 1, -1, -1):  # A Cholesky factorisation, from the last coordinate.
        usable = 0.0 < frame[i, i] < np.inf
        root = np.sqrt(frame[i, i])
        for k in range(i + 1):
            frame[i, k] = frame[i, k] / root if usable else proposal.frames[0, i, k]
        for j in range(i if usable else 0):
            for k in range(j + 1):
                frame[j, k] -= frame[i, j] * frame[i, k]
        proposal.scales[component, i, 0] = proposal.scales[component, i, 1] = 1.0
