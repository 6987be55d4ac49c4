"""A few numbers that tell one model from another, however its formulas are written.

They sum the log-prior, the log-density and the stated means over fixed members and observations.
So a stored file can recognise its model under other versions of PyMC and of this package. Stored
files depend on every constant here.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from pymc.distributions.distribution import support_point

from bandit_pp.compiled.structs import Floats
from bandit_pp.compiled.translate import Untranslatable
from bandit_pp.families.declared.graph import double_precision
from bandit_pp.families.declared.program import Program

_SIZES = np.array([0.013, 0.11, 0.25, 0.5, 0.87, 1, 1.6, 2, 3, 4, 5, 7, 10, 17, 41, 130, 1100])
_OBSERVATIONS = np.concatenate([[0.0], _SIZES, -_SIZES[::2]])
_FLOOR = 500.0  # Below minus this, one version may round a log-density to minus infinity.


def _centre(program: Program, variable: Any, row: Floats) -> Floats:
    """A typical value of a variable, given the parameters in the row; NaN if PyMC has none."""
    with contextlib.suppress(NotImplementedError, Untranslatable), double_precision():
        terms = list(program.translate(support_point(variable)).flat)
        remembered = ", ".join(["row", "previous=0.0", *(f"{m.name}=1.0" for m in program.memory)])
        return np.array(program.tape.function(remembered, terms)(row), float)
    return np.array([np.nan])


def _member(program: Program, shift: float) -> Floats:
    """The row of a member near the middle of the prior."""
    graph, row = program.graph, program.pack({})
    for name, place in program.places.items():
        centre = np.nan_to_num(_centre(program, graph.cut(graph.variables[name], name), row))
        steps = shift * np.cos(np.arange(place.start, place.stop))
        moved = (centre + steps * np.where(centre == 0, 1, centre)).reshape(graph.shapes[name])
        if "int" in graph.inputs[name].dtype:
            moved = np.rint(moved)
        elif getattr(graph.transform(name)[0], "name", "") == "simplex":
            moved /= moved.sum(axis=-1, keepdims=True)
        row[place] = np.ravel(moved)
    return row


def _summed(values: Any) -> float:
    terms = np.nan_to_num(np.array(values, float), nan=-_FLOOR).clip(-_FLOOR, 1e300)
    return float(np.arcsinh(terms) @ np.cos(np.arange(len(terms))))


def _ends(program: Program, row: Floats, log_density: Callable[[float], float]) -> list[float]:
    """Where the support ends, which the fixed observations would only bracket."""
    found = set()
    for edge in filter(np.isfinite, np.array(program.edges(row), float)):
        step, edge = (1.0, np.rint(edge)) if program.graph.discrete else (1e-9 * abs(edge), edge)
        for x in (edge - 1, edge, edge + 1) if program.graph.discrete else (edge,):
            below, here, above = (log_density(x + k * step) > -np.inf for k in (-1, 0, 1))
            if (here and not (below and above)) if program.graph.discrete else below != above:
                found.add(float(f"{x:.9g}"))
    return sorted(found - {0.0})


@functools.lru_cache(maxsize=256)
def signature(program: Program) -> tuple[float, ...]:
    """Four numbers for each of three members."""
    tape, past = program.tape, ", ".join(["previous", *(each.name for each in program.memory)])
    stated = [each for each in (program.stated_mean, program.prediction) if each is not None]
    step = tape.function(f"row, x, {past}", [*program.densities, *stated, *program.next_memory])
    size = len(program.densities) + len(stated)
    numbers: list[float] = []
    for shift in (0.0, 0.07, -0.19):
        row = _member(program, shift)
        typical = np.nan_to_num(_centre(program, program.graph.observation(), row))
        with np.errstate(over="ignore"):
            nearby = 1.013 * typical + 0.6
        points = np.concatenate([_OBSERVATIONS, typical, nearby, row[: program.size]])
        points = np.rint(points) if program.graph.discrete else points
        start = [np.float64(1), *tape.function("row", program.first_memory)(row)]
        results = []
        for x in points:  # Each as a first observation, and then after itself.
            first = step(row, x, *start)
            results.append([*first[:size], *step(row, x, x, *first[size:])[:size]])
        table, count = np.array(results, float).reshape(-1, size), len(program.densities)
        ends = _ends(program, row, lambda x, row=row, start=start: step(row, x, *start)[0])  # type: ignore[misc]
        parts = program.log_priors(row), table[:, :count].ravel(), table[:, count:].ravel(), ends
        numbers += map(_summed, parts)
    return tuple(numbers)


@functools.lru_cache(maxsize=256)
def joint_signature(program: Any) -> tuple[float, ...]:
    """Three numbers for each of three members of a joint model."""
    law, numbers = program.law, list[float]()
    density = law.tape.function("row, x", law.densities)
    for shift in (0.03, 0.07, -0.19):
        row = _member(program, shift)
        typical = np.nan_to_num(_centre(program, program.graph.observation(), row))
        inputs = program.inputs_at(program.unpack(row))
        points = np.add.outer(1.013 * np.broadcast_to(typical, len(inputs)), [0, 0.6, -1.3, 4])
        points = np.column_stack([points, np.tile([0, 0.25, 1, 2], (len(points), 1))])
        points = np.rint(points) if program.graph.discrete else points
        heights = [density(own, x)[0] for own, xs in zip(inputs, points, strict=True) for x in xs]
        stated = inputs[:, law.mean_place] if program.states_means else []
        numbers += map(_summed, (program.log_priors(row), heights, stated))
    return tuple(numbers)
