"""A log, checked against its families and split by arm."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.base import Family
from bandit_pp.families.samples import Sample
from bandit_pp.logs.reading import locate


def with_arms_of(log: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    """The log with a joint model's names for its arms. A number may be spelt in any way."""

    def meaning(name: Any) -> Any:
        try:
            return float(name)
        except ValueError:
            return name

    spelt = {meaning(name): str(name) for name in names} | {str(name): str(name) for name in names}
    found = {name: spelt.get(name, spelt.get(meaning(name))) for name in log["arm"].cat.categories}
    if strange := [name for name, own in found.items() if own is None]:
        raise InputError(
            f"The log has the arm {strange[0]!r}, but the model has {list(names[:20])}. Use the "
            "same names."
        )
    return log.assign(arm=log["arm"].map(found).astype("category"))


def split(
    log: pd.DataFrame,
    families: Mapping[str, Family],
    tests: Mapping[str, Callable[[Floats], Any]] | None = None,
) -> dict[str, Sample]:
    """Split a log that ``read_log`` returned. An impossible reward is reported with its row.

    ``tests`` may take the place of each family's ``impossible``.
    """
    names, codes = log["arm"].cat.categories, log["arm"].cat.codes.to_numpy()
    order = np.argsort(codes, kind="stable")
    edges = np.searchsorted(
        codes[order], np.arange(len(names) + 1).astype(np.result_type(codes, np.int16))
    )
    rewards = log["reward"].to_numpy()
    counts = log["count"].to_numpy(float) if "count" in log else None
    samples = {}
    for name, start, stop in zip(names, edges, edges[1:], strict=False):
        family, rows = families[name], order[start:stop]
        sample = samples[name] = Sample(
            name, rewards[rows], None if counts is None else counts[rows]
        )
        if (wrong := (tests[name] if tests else family.impossible)(sample.values)).any():
            row = int(rows[wrong.argmax()])
            raise InputError(
                f"The reward on {locate(log, row)} is {rewards[row]:g}, but arm {name!r} is "
                f"{family}, whose reward is {family.support}. Correct it, or choose another family."
            )
        if family.dependent and sample.size > len(rows):
            raise InputError(
                f"Arm {name!r} has aggregated counts, but {family} needs the order of its "
                "observations. Give one row for each pull."
            )
    return samples
