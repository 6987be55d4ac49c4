"""Find a formula for a declared family's mean, as a term in its parameters."""

import contextlib
import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as pymc_mean

from bandit_pp.compiled.statistics import ONE, ZERO, Separator
from bandit_pp.compiled.tape import Term, is_static
from bandit_pp.compiled.translate import Translator
from bandit_pp.families.declared.graph import double_precision
from bandit_pp.families.declared.program import Program


def _cut_normal(censored: bool, mu: Any, sigma: Any, lower: Any, upper: Any) -> Any:
    """The mean of a censored or a truncated normal; NaN so far out that it loses its digits."""
    a, b = (lower - mu) / sigma, (upper - mu) / sigma
    shift = sigma * (pt.exp(-(a**2) / 2) - pt.exp(-(b**2) / 2)) / math.sqrt(2 * math.pi)
    below, above = pt.erfc(-a / math.sqrt(2)) / 2, pt.erfc(b / math.sqrt(2)) / 2
    inside = pt.switch(
        a > 0, pt.erfc(a / math.sqrt(2)) / 2 - above, pt.erfc(-b / math.sqrt(2)) / 2 - below
    )
    if not censored:
        return pt.switch((inside > 1e-200) & (b - a > 1e-3), mu + shift / inside, np.nan)
    ends = (
        pt.switch(pt.eq(chance, 0), 0.0, chance * end)
        for chance, end in ((below, lower), (above, upper))
    )
    return pt.switch(b - a > 1e-3, sum(ends) + mu * inside + shift, np.nan)


def _mean_graph(variable: Any) -> Any:
    kind, inputs = type(variable.owner.op).__name__, variable.owner.inputs
    if kind == "TruncatedNormalRV":
        return _cut_normal(False, *inputs[2:])
    if kind == "CensoredRV" and type(inputs[0].owner.op).__name__ == "NormalRV":
        return _cut_normal(True, *inputs[0].owner.inputs[2:], *inputs[1:])
    if kind == "TruncatedRV" and "int" in variable.dtype:  # As in a hurdle: counts from 1 on.
        base = variable.owner.op.base_rv_op.make_node(*inputs[:-2]).default_output()
        above = pymc_mean(base) / -pt.expm1(pm.logp(base, 0))
        return pt.switch(pt.eq(inputs[-2], 1) & pt.isinf(inputs[-1]), above, np.nan)
    if kind not in ("MixtureRV", "_HurdleRV"):
        return pymc_mean(variable)
    _, weights, *components = inputs
    means = list(map(_mean_graph, components))
    parts = weights * (means[0] if len(means) == 1 else pt.stack(means, axis=-1))
    return pt.switch(pt.eq(weights, 0), 0.0, parts).sum(axis=-1)


def next_mean(program: Program) -> Any:
    """The mean of the next observation, if PyMC knows its distribution's; otherwise None.

    A joint model's is an array by arm.
    """
    with contextlib.suppress(Exception), double_precision():
        # Where PyMC has no formula, it fails in several ways.
        strict = Translator(program.tape, callbacks=False)
        term = program.translate(_mean_graph(program.graph.observation()), (), strict)[()]
        return term + np.float64(0)
    return None


def fixed_point(program: Program) -> Any:
    """A process's long-run mean, if the next mean is linear in the previous value; or None."""
    tape, term = program.tape, next_mean(program)
    if term is None or program.memory or is_static(term):
        return term if is_static(term) else None
    sources = {source for source in term.sources if source != "previous"}
    form = Separator(tape, sources, {}, ()).form(term)
    statistics = {key for key in form.coefficients if isinstance(key, Term)}
    if not form.is_linear or statistics != {program.previous}:
        return None
    base, carry = form.coefficients.get(ONE, ZERO), form.coefficients[program.previous]
    stable = tape.apply(ps.lt, tape.apply(ps.abs, carry), ONE)
    return tape.apply(
        ps.switch, stable, tape.apply(ps.true_div, base, tape.apply(ps.sub, ONE, carry)), math.nan
    )
