"""Find the peaks of a joint posterior, and fit a mixture of Student t laws to them."""

import math

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, dot, set_identity, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Cube, Matrix, Struct, Vector
from bandit_pp.learners.general.newton import newton
from bandit_pp.learners.general.objective import in_frame
from bandit_pp.learners.joint.likelihood import scatter
from bandit_pp.learners.joint.search import JointSearch, evaluate

MOST_PEAKS = 24
# Each t has _FREEDOM + dimension degrees of freedom, and is _WIDER times the normal fit's scale.
_FREEDOM, _WIDER = 12.0, 1.05
_NEGLIGIBLE = 30.0  # A peak whose log mass is this far below another's is dropped.


class Mixture(Struct):
    """A normal approximation at each peak, given by its centre and a frame of its axes."""

    search: JointSearch
    point: Vector  # A point where the posterior is positive.
    peaks: int
    peak: int  # The peak nearest to ``point`` at the last fit.
    centres: Matrix  # The row after the last peak is room for a new one.
    frames: Cube
    masses: Vector  # The log of each peak's mass, by Laplace's approximation.
    weights: Vector  # Cumulative.
    heights: Vector  # The log of each weight over its frame's volume.
    trial: Vector
    normals: Vector


@inline
def _log_t(normals: Vector) -> float:
    size, squares = len(normals), 0.0
    for z in normals:
        squares += z * z
    return -0.5 * (_FREEDOM + 2 * size) * np.log(1.0 + squares / (_WIDER**2 * (_FREEDOM + size)))


@inline
def _log_component(mixture: Mixture, peak: int, point: Vector) -> float:
    in_frame(mixture.centres[peak], mixture.frames[peak], point, mixture.normals)
    return mixture.heights[peak] + _log_t(mixture.normals)


@internal
def log_mixture(mixture: Mixture, point: Vector) -> float:
    """The mixture's log-density, up to a constant."""
    total = _log_component(mixture, 0, point)
    for peak in range(1, mixture.peaks):
        total = np.logaddexp(total, _log_component(mixture, peak, point))
    return total


@inline
def log_normaliser(mixture: Mixture) -> float:
    """The constant to add to :func:`log_mixture` to normalise it."""
    size = len(mixture.point)
    freedom = _FREEDOM + size
    ratio = math.lgamma(0.5 * (freedom + size)) - math.lgamma(0.5 * freedom)
    volume = 0.5 * size * np.log(freedom * np.pi * _WIDER**2)
    return ratio - volume - np.log(mixture.weights[mixture.peaks - 1])


@inline
def _from_frame(mixture: Mixture, peak: int, out: Vector) -> None:
    copy(mixture.centres[peak], out)
    for axis in range(len(out)):
        for k in range(axis + 1):
            out[k] += mixture.normals[axis] * mixture.frames[peak, axis, k]


@inline
def _log_volume(frame: Matrix) -> float:
    total = 0.0
    for axis in range(len(frame)):
        total += np.log(abs(frame[axis, axis]))
    return total


@internal
def fit_peak(mixture: Mixture, peak: int, enough: float) -> float:
    """Fit Laplace's approximation, starting at a peak's centre. Returns the log of its mass.

    Newton's method continues while a step's expected gain is at least ``enough``.
    """
    search, centre, frame = mixture.search, mixture.centres[peak], mixture.frames[peak]
    search.highest, search.enough = -np.inf, enough
    value = evaluate(search, centre)
    if value > -np.inf and newton(search.plain, centre, frame, value):
        value = evaluate(search, centre)
        step(centre, 1.0, search.direction, mixture.trial)
        reached = evaluate(search, mixture.trial)
        if reached > value:
            copy(mixture.trial, centre)
            value = reached
    usable = True
    for axis in range(len(frame)):  # Reject a fit that is narrower than rounding error.
        least = 1e-11 * (abs(centre[axis]) + 1e-6 * search.joint.spreads[axis])
        usable &= least < abs(frame[axis, axis]) < np.inf
    if not usable:
        copy(mixture.point, centre)
        set_identity(frame)
    mixture.masses[peak] = value + _log_volume(frame) if usable else -np.inf
    return mixture.masses[peak]


@internal
def _is_new(mixture: Mixture, peak: int) -> bool:
    """Whether a peak holds some mass, and lies apart from the others."""
    for other in range(mixture.peaks):
        if other != peak:
            in_frame(
                mixture.centres[other],
                mixture.frames[other],
                mixture.centres[peak],
                mixture.normals,
            )
            small = not mixture.masses[peak] > mixture.masses[other] - _NEGLIGIBLE
            if small or dot(mixture.normals, mixture.normals) < 4.0:
                return False
    return True


@internal
def refit_other_peaks(mixture: Mixture) -> None:
    """Refit every peak but the current one, and drop those that have merged or lost their mass."""
    for peak in range(mixture.peaks):
        if peak != mixture.peak:
            fit_peak(mixture, peak, 0.5)
    for peak in range(mixture.peaks - 1, -1, -1):
        if peak != mixture.peak and not _is_new(mixture, peak):
            last = mixture.peaks = mixture.peaks - 1
            copy(mixture.centres[last], mixture.centres[peak])
            for axis in range(len(mixture.point)):
                copy(mixture.frames[last, axis], mixture.frames[peak, axis])
            mixture.masses[peak] = mixture.masses[last]
            mixture.peak = peak if mixture.peak == last else mixture.peak


@internal
def find_peaks(mixture: Mixture, stream: Stream, patience: int) -> None:
    """Climb from random points. Each peak that is found earns more attempts.

    Every other start is the best of many points, which finds a narrow peak on a plateau.
    """
    attempt = 0
    while attempt < patience * (2 * mixture.peaks - 1) and mixture.peaks < MOST_PEAKS:
        attempt, best, centre = attempt + 1, -np.inf, mixture.centres[mixture.peaks]
        for _ in range(1 if attempt % 2 else 32):
            scatter(mixture.search.joint, stream, mixture.trial)
            value = evaluate(mixture.search, mixture.trial)
            if value >= best:
                best = value
                copy(mixture.trial, centre)
        set_identity(mixture.frames[mixture.peaks])
        fit_peak(mixture, mixture.peaks, 0.1)
        mixture.peaks += _is_new(mixture, mixture.peaks)


@internal
def weigh_peaks(mixture: Mixture) -> int:
    """Set the mixture's weights, and return the peak with the most mass.

    The weights are more even than the masses, because the masses will shift before the next fit.
    """
    largest, total = 0, 0.0
    for peak in range(mixture.peaks):
        largest = peak if mixture.masses[peak] > mixture.masses[largest] else largest
    for peak in range(mixture.peaks):
        below = 0.0 if peak == largest else mixture.masses[peak] - mixture.masses[largest]
        log_weight = 0.7 * below if below > -_NEGLIGIBLE else -_NEGLIGIBLE
        total += np.exp(log_weight)
        mixture.weights[peak] = total
        mixture.heights[peak] = log_weight - _log_volume(mixture.frames[peak])
    return largest


@inline
def draw_trial(mixture: Mixture, stream: Stream) -> float:
    """Draw ``trial`` from the mixture, and return its log-density."""
    freedom = _FREEDOM + len(mixture.point)
    scale = _WIDER * np.sqrt(0.5 * freedom / random.gamma(stream, 0.5 * freedom))
    for axis in range(len(mixture.point)):
        mixture.normals[axis] = scale * random.normal(stream)
    if mixture.peaks == 1:
        _from_frame(mixture, 0, mixture.trial)
        return mixture.heights[0] + _log_t(mixture.normals)
    _from_frame(mixture, random.pick(stream, mixture.weights[: mixture.peaks]), mixture.trial)
    return log_mixture(mixture, mixture.trial)


@inline
def note_nearest_peak(mixture: Mixture) -> None:
    """Set ``peak`` to the component with the highest weighted density at ``point``."""
    for peak in range(mixture.peaks if mixture.peaks > 1 else 0):
        own = _log_component(mixture, mixture.peak, mixture.point)
        mixture.peak = peak if _log_component(mixture, peak, mixture.point) > own else mixture.peak
