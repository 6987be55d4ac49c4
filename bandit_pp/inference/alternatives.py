"""Find a family that fits a log, to suggest when the user's family is refused."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.random import Generator

from bandit_pp import families
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.base import Family
from bandit_pp.families.samples import Sample
from bandit_pp.inference.adequacy import Adequacy, check_adequacy
from bandit_pp.inference.posteriors import fit_arm

_MOST_ARMS, _DRAWS = 40, 400
_FEW_VALUES = 6


def _independent(values: Floats) -> Iterator[Family]:
    """Built-in families that can give these distinct values, the most specific first."""
    whole, least = (values == np.rint(values)).all(), values[0]
    if np.isin(values, (0, 1)).all():
        yield families.Bernoulli()
    elif whole and least >= 0:
        yield from (families.Poisson(), families.NegativeBinomial())
    elif least > 0:
        yield from (families.Gamma(), families.LogNormal())
    elif least == 0:
        yield families.HurdleLogNormal()
    if len(values) > _FEW_VALUES:
        yield families.Normal()


def _dependent(values: Floats) -> list[Family]:
    if len(values) <= _FEW_VALUES:
        return [families.MarkovChain(values)]
    return [families.AR1(), families.ARMA(order=(2, 1))]


def remedy(samples: Mapping[str, Sample], refused: Family, timed: bool, rng: Generator) -> str:
    """Advice on which family fits. Only the first arms are tried, so put the worst fits first."""
    values = np.unique(np.concatenate([each.values for each in samples.values()]))
    tried = dict(list(samples.items())[:_MOST_ARMS])
    low = min(values[0], 0)
    any_law = families.Bounded(low, values[-1] if values[-1] > low else low + 1)
    bounded = f"{any_law} with its limits widened to all that could occur"

    def check(family: Family) -> Adequacy:
        arms = {name: fit_arm(family, each, _DRAWS, 1.0, rng) for name, each in tried.items()}
        return check_adequacy(arms, timed, rng)

    def fits(family: Family) -> bool:
        with contextlib.suppress(InputError):
            found = check(family)
            vague = [each.is_vague for each in found.comparisons.values()]
            return not found.misfit and 2 * sum(vague) <= len(vague)
        return False

    some = f" the {len(tried)} arms that were tried" * (len(tried) < len(samples))
    dependent = timed and any(each.outside(0).any() for each in check(any_law).comparisons.values())
    for family in _dependent(values) if dependent else _independent(values):
        if family != refused and fits(family):
            return f"{family} fits{some}. Use that{f', or {bounded}' * (not dependent)}"
    if dependent:
        return (
            "The rewards depend on those before them, and no built-in process was found to fit. "
            "Declare one with bp.family, or fit means over longer periods"
        )
    return f"Use {bounded}: it fits any independent rewards"
