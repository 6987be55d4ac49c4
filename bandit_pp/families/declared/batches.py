"""Means and K for many members of a declared family, by the general learner's compiled code.

K is computed as the drop in profile log-likelihood, per observation, on data that represents the
member. That data is the nodes of its quadrature rule or, for a process, a long simulated path.
"""

import math
from typing import Any

import numpy as np

from bandit_pp.compiled.arrays import copy
from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.structs import Floats, Matrix, Vector
from bandit_pp.families.declared.means import DeclaredLikelihood
from bandit_pp.families.declared.measure import Measure
from bandit_pp.families.members import Parameters
from bandit_pp.learners.general.belief import General, divergence_for_gap, learn_sample
from bandit_pp.learners.general.likelihood import COUNTS

_DROP = 5000.0  # About this much log-likelihood makes the search's own tolerance negligible.


@kernel
def _means(likelihood: DeclaredLikelihood, table: Matrix, row: Vector, out: Vector) -> None:
    for i in range(len(out)):
        copy(table[i], row)
        out[i] = likelihood.mean(row) if likelihood.complete(row) > -np.inf else np.nan


def batch_means(family: Any, batch: Parameters, size: int, sample: Floats) -> Floats:
    """The members' means. A sample from one of them gives the scale of their rewards."""
    code, program = family.likelihood_code, family.program
    likelihood, table, out = (
        code.likelihood(family.known),
        np.empty((size, program.size)),
        np.empty(size),
    )
    likelihood.set(centre=sample.mean(), spread=sample.std(), careful=1, complete=code.complete)
    for name, place in program.places.items():
        table[:, place] = np.reshape(batch[name], (-1, place.stop - place.start))
    _means(likelihood, table, np.zeros(code.width), out)
    return out


def log_likelihood_drop(belief: General, values: Floats, counts: Floats, gap: float) -> float:
    """The drop in log-likelihood, per observation, when the fitted mean is raised by ``gap``."""
    learn_sample(belief, values, counts)
    try:
        return divergence_for_gap(belief, gap) / counts.sum()
    except ArithmeticError:
        return math.nan


def belief_for_weighted_data(family: Any) -> General | None:
    """A belief that accepts weighted data; ``None`` if the support depends on the parameters."""
    belief = family.learner(("divergence",))
    likelihood = belief.data.likelihood
    likelihood.set(keeps=min(likelihood.keeps, COUNTS), smooth=0)
    return None if likelihood.irregular else belief


def infimum_on_nodes(belief: General, law: Measure, gap: float) -> float:
    """K for a law of independent rewards."""
    weight = min(max(2 * _DROP * (law.moments[1] / gap) ** 2, _DROP), 1e11)
    nodes, weights = law.few_nodes  # The first is the reference for the statistics.
    return log_likelihood_drop(belief, nodes, weight * weights, gap)
