"""Maximise a joint model's weighted likelihood, or its posterior, under constraints.

The constraints are enforced by an augmented Lagrangian (Hestenes 1969; Powell 1969), whose inner
maximisation is the general learner's. There are three kinds of constraint:

- the *rise*: a weighted sum of the means must reach a target;
- the model's margins, which must not be negative; and
- *pins*: an arm's log-density at a given value must stay as it is.
"""

from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import copy, dot, fill, step
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.structs import Ints, Matrix, Vector, vectors, zeros
from bandit_pp.errors import ModelError
from bandit_pp.learners.general.likelihood import Data, Likelihood, density_at
from bandit_pp.learners.general.objective import (
    LIKELIHOOD,
    POSTERIOR,
    Search,
    along,
    extent,
    recorded,
)
from bandit_pp.learners.general.search import maximise
from bandit_pp.learners.joint.likelihood import JointLikelihood, mean_here, move, scatter

ARM, VALUE, LOG_DENSITY, SCALE = range(4)  # The columns of a pin.
_STIFF_MARGIN = 100.0  # So that a margin holds closely even where the rise is met roughly.


class JointSearch(Search):
    """A search whose ``log_likelihood`` is the weighted sum over arms, less their ``origins``."""

    plain: Search  # This same object, typed as the general learner's code expects.
    joint: JointLikelihood
    free: Ints  # The coordinates that it moves. If it is empty, all of them.
    whole: Vector  # All coordinates, where only some are free.
    weights: Vector
    origins: Vector
    penalised: int  # 1 if the log prior, less its own origin, counts as part of the log-likelihood.
    prior_origin: float

    combination: Vector  # The rise is this times the means, less ``base``.
    base: float
    target: float  # 0 for no such constraint.
    pins: Matrix
    violations: Vector  # Of the rise, the margins and the pins, in turn.
    multipliers: Vector
    stiffness: float  # The augmented Lagrangian's penalty weight.
    anchor: Vector  # A weak pull towards this point gives curvature to flat directions.
    slopes: Matrix  # Of the violations, along each direction of the frame.


@inline
def _inequalities(search: JointSearch) -> int:
    return 1 + len(search.joint.values) - search.joint.margins


@inline
def _whole_axis(search: JointSearch, axis: int) -> int:
    return search.free[axis] if len(search.free) else axis


@internal
def _penalty(search: JointSearch) -> float:
    joint, violations, rise = search.joint, search.violations, -search.base
    for arm in range(len(joint.arms) if search.target else 0):
        if search.combination[arm]:
            rise += search.combination[arm] * mean_here(joint, arm)
    violations[0] = 1.0 - rise / search.target if search.target else 0.0
    count = _inequalities(search)
    for i in range(1, count):
        violations[i] = _STIFF_MARGIN * (1e-9 - joint.values[joint.margins + i - 1])
    for i in range(len(search.pins)):
        pin = search.pins[i]
        arm = int(pin[ARM])
        height = density_at(joint.arms[arm].likelihood, joint.rows[arm], pin[VALUE])
        violations[count + i] = pin[SCALE] * (height - pin[LOG_DENSITY])
    total = 0.0
    for i in range(count + len(search.pins)):
        floor = -search.multipliers[i] / search.stiffness
        if i < count and violations[i] < floor:
            violations[i] = floor
        total += violations[i] * (search.multipliers[i] + 0.5 * search.stiffness * violations[i])
    return total


@internal
def evaluate(search: JointSearch, point: Vector) -> float:
    """The value at a point; minus infinity outside the family."""
    joint = search.joint
    for i in range(len(search.free)):
        search.whole[search.free[i]] = point[i]
    move(joint, search.whole if len(search.free) else point)
    value = prior = 0.0
    for arm in range(len(joint.arms)):
        if search.weights[arm]:
            value += search.weights[arm] * (joint.values[arm] - search.origins[arm])
    for factor in range(
        len(joint.arms), joint.margins if search.goal == POSTERIOR else joint.walls
    ):
        prior += joint.values[factor]
    search.log_likelihood = value + (prior - search.prior_origin if search.penalised else 0.0)
    if not (value > -np.inf and prior > -np.inf):
        return -np.inf
    value = value + prior if search.goal == POSTERIOR else search.log_likelihood - _penalty(search)
    for axis in range(len(point) if search.pull else 0):
        distance = (point[axis] - search.anchor[axis]) / joint.spreads[_whole_axis(search, axis)]
        value -= search.pull * np.log1p(distance * distance) if distance else 0.0
    if not abs(value) < np.inf:
        return -np.inf
    return recorded(search, point, value)


@kernel
def solve(
    search: JointSearch, point: Vector, frame: Matrix, tolerance: float, limit: float
) -> bool:
    """Move a point to the constrained peak. Returns whether the constraints could be met.

    The search gives up once the log-likelihood has dropped by more than ``limit``. The model is
    left evaluated at the point.
    """
    before, lost_before, stalls = np.inf, np.inf, 0
    for _ in range(40):
        copy(point, search.anchor)
        if search.plain.maximise(point, frame) == -np.inf or evaluate(search, point) == -np.inf:
            search.log_likelihood = -np.inf
            return False
        worst, lost = 0.0, -search.log_likelihood
        for i in range(_inequalities(search) + len(search.pins)):
            worst = max(worst, abs(search.violations[i]))
            search.multipliers[i] += search.stiffness * search.violations[i]
        if worst <= tolerance:
            return True
        stalls = stalls + 1 if worst > 0.8 * before and lost <= 3.0 * lost_before else 0
        if lost > limit or stalls == 3:
            break
        if worst > 0.003 * before or before == np.inf:
            search.stiffness *= 10.0
        before, lost_before = worst, lost
    return False


@kernel
def project(search: JointSearch, point: Vector, frame: Matrix, tolerance: float) -> bool:
    """Project a nearly feasible point onto the constraints. Returns whether that succeeded.

    The method is steepest descent on the squared violations. In the frame of a heavily penalised
    search it converges at once, and changes the likelihood only to second order.
    """
    violations, slopes = search.violations, search.slopes
    for axis in range(len(frame)):
        along(search.plain, point, -0.05, frame[axis])
        copy(violations, slopes[axis])
        along(search.plain, point, 0.05, frame[axis])
        for i in range(len(violations)):
            slopes[axis, i] = (violations[i] - slopes[axis, i]) / 0.1
    for _ in range(30):
        if evaluate(search, point) == -np.inf:
            return False
        if extent(violations) <= tolerance:
            return True
        descent = curvature = 0.0
        for axis in range(len(frame)):
            search.gradient[axis] = dot(slopes[axis], violations)
            descent += search.gradient[axis] ** 2
        for i in range(len(violations)):
            curvature += dot(slopes[:, i], search.gradient) ** 2
        for axis in range(len(frame)):
            step(point, -search.gradient[axis] * descent / curvature, frame[axis], point)
    return False


@inline
def aim(search: JointSearch, target: float, stiffness: float) -> None:
    """Set a new target for the rise."""
    search.target, search.stiffness = target, stiffness
    fill(search.multipliers, 0.0)


@kernel
def is_stationary(search: JointSearch, point: Vector, others: Ints) -> bool:
    """Whether, after a search, moving any one of the coordinates ``others`` gains nothing."""
    value = evaluate(search, point)
    for axis in others:
        kept = search.whole[axis]
        for power in range(2, 10):
            for side in (-1.0, 1.0):
                search.whole[axis] = kept + side * 0.1**power * search.joint.spreads[axis]
                if evaluate(search, point) > value + 0.01:
                    return False
        search.whole[axis] = kept
    return True


@internal
def enter_support(search: JointSearch, stream: random.Stream, point: Vector) -> float:
    """If the data is impossible at a point, move to one where it is not. Returns the value."""
    joint, value = search.joint, evaluate(search, point)
    for attempt in range(20_000):
        if value > -np.inf:
            return value
        scatter(joint, stream, search.trial)
        reach = 10.0 ** (5.0 * random.uniform(stream) - 4.0)
        for axis in range(len(point)):
            shift = reach * (search.trial[axis] - joint.start[axis])
            search.trial[axis] = point[axis] + shift if attempt % 2 else search.trial[axis]
        value = evaluate(search, search.trial)
        if value > -np.inf:
            copy(search.trial, point)
    raise ModelError(
        "No parameters of the joint model were found that can give all the observations. Check "
        "them, and that the priors allow the parameters which they need."
    )


def new_search(
    joint: JointLikelihood, goal: int = LIKELIHOOD, free: Any = (), pins: Any = ()
) -> JointSearch:
    """A search with unit weights and no target."""
    start, arms = joint.start[free] if len(free) else joint.start, len(joint.arms)
    size, irregular = len(start), joint.arms[0].likelihood.irregular
    constraints = 1 + len(joint.values) - joint.margins + len(pins)
    search = JointSearch(
        # The general search reads only these fields. Marking the arm as dependent stops it from
        # looking for the support, which ``enter_support`` does here.
        data=Data(likelihood=Likelihood(start=start, irregular=irregular, dependent=1)),
        goal=goal,
        joint=joint,
        free=free,
        whole=zeros(len(joint.start)),
        pins=np.reshape(pins, (-1, 4)),
        stiffness=1.0,
        curvature=zeros(size, size),
        simplex=zeros(size + 1, size + 1),
        slopes=zeros(size, constraints),
        objective=evaluate,
        **vectors(size, "best", "trial", "direction", "gradient", "ahead", "anchor"),
        **vectors(arms, "weights", "origins", "combination"),
        **vectors(constraints, "violations", "multipliers"),
    )
    search.plain, search.weights[:] = search, 1.0
    search.inherit(Search, maximise=maximise)
    return search
