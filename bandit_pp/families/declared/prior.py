"""Draw a declared family's unknown parameters from its prior."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numpy.random import Generator
from pytensor.graph.replace import clone_replace

from bandit_pp.errors import InputError
from bandit_pp.families.members import Parameters, frozen

_PILOT, _RAREST = 2000, 1 / 200


def draw_prior(family: Any, size: int, rng: Generator) -> list[Parameters]:
    """The first ``size`` members of one sequence of draws.

    Potentials, orderings, and known parameters with unknown parents weigh the draws. Those are
    then thinned by rejection, under the largest weight of a pilot sample.
    """
    graph, program = family.program.graph, family.program
    for name in filter(graph.is_improper, family.unknown):
        raise InputError(
            f"The prior of {name} in {family.name} is flat, so no truth can be drawn from it. Give "
            "it a proper prior, or simulate a Bandit or a Fit."
        )
    known = {
        variable: pytensor.shared(
            np.array(family.known[name], variable.dtype), shape=variable.type.shape
        )
        for name, variable in graph.variables.items()
        if name in family.known
    }
    unknown = clone_replace([graph.variables[name] for name in family.unknown], known)
    sample = pm.compile([], unknown, random_seed=int(rng.integers(2**62)), mode="FAST_COMPILE")
    children = [name in family.known and graph.has_parents(name) for name in family.parameters]
    weighs = np.array([*children, bool(graph.model.potentials)])

    transforms = (getattr(graph.transform(name)[0], "name", "") for name in family.unknown)
    ordered = bool({"ordered", "chain"} & {*transforms})  # PyMC's own draws ignore that.

    def draw() -> Parameters:
        return family.known | dict(zip(family.unknown, map(frozen, sample()), strict=True))

    def log_weight(member: Parameters) -> float:
        if ordered and not family.coordinates.reaches(member):
            return -np.inf
        return float(
            np.nan_to_num(
                np.sum(program.log_priors(program.pack(member)), where=weighs), nan=-np.inf
            )
        )

    if not (weighs.any() or ordered):
        return [draw() for _ in range(size)]
    pilot = np.array([log_weight(draw()) for _ in range(_PILOT)])
    if not (pilot.max() > -1e300 and np.exp(pilot - pilot.max()).mean() > _RAREST):
        raise InputError(
            f"The potentials, ordering or known parameters of {family} move its prior so far that "
            "under 1 in 200 draws could be kept. Write that prior directly, or simulate a Bandit "
            "or a Fit."
        )
    members: list[Parameters] = []
    while len(members) < size:
        if log_weight(member := draw()) > pilot.max() - rng.exponential():
            members.append(member)
    return members
