"""Check that outcomes are possible under an arm's family before an agent accepts them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bandit_pp.agent import events
from bandit_pp.budgets.budget import Name
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.base import Family
from bandit_pp.families.samples import columns_of
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.general.belief import General, best_fit
from bandit_pp.problem import Setting

MOST_LOGGED_PULLS = 10**9


def rules_out(real: Family, believed: Family) -> Callable[[Floats], Any]:
    """The test for rewards that an arm cannot give, or that the policy cannot learn from."""
    if believed is real or real.reward != believed.reward:
        return believed.impossible
    return lambda x: believed.cannot_stand_for(x) | (believed.impossible(x) & real.impossible(x))


def logged_events(log: Any, setting: Setting, believed: Sequence[Family]) -> list[Any]:
    """A log as the columns of an agent's history."""
    from bandit_pp.logs.reading import read_log
    from bandit_pp.logs.samples import split, with_arms_of

    log, positions = read_log(log), {str(name): i for i, name in enumerate(setting.names)}
    if setting.model.joint:
        log = with_arms_of(log, setting.names)
    if strange := [name for name in log["arm"].cat.categories if name not in positions]:
        raise InputError(
            f"The log has the arm {strange[0]!r}, but the setting has {list(positions)}. "
            "Use the same names."
        )
    tests = {name: rules_out(setting.families[i], believed[i]) for name, i in positions.items()}
    samples = split(log, {name: believed[i] for name, i in positions.items()}, tests).values()
    if sum(sample.size for sample in samples) > MOST_LOGGED_PULLS:
        raise InputError(f"The log has over {MOST_LOGGED_PULLS:,} pulls. Start from a part of it.")
    arms, values, counts = columns_of(samples, positions)
    return [np.full(len(arms), events.OUTSIDE), arms, values, counts]


def require_possible(setting: Setting, believed: Sequence[Family], columns: list[Any]) -> None:
    """Raise if a new setting's family cannot give an outcome among some events."""
    kinds, arms, values, _ = columns
    told = pd.Series(values[kinds != events.PENDING]).groupby(arms[kinds != events.PENDING])
    for arm, seen in told.unique().items():
        if (strange := seen[rules_out(setting.families[arm], believed[arm])(seen)]).size:
            raise InputError(
                f"Arm {setting.names[arm]!r} has given {strange[0]:g}, which {believed[arm]} "
                "cannot. Give it a family that can, or a new name."
            )


def may_leave_family(belief: Belief, family: Family, *values: float) -> bool:
    """Whether new values may make the arm's rewards jointly impossible.

    Where the support depends on the parameters, rewards that are each possible may be impossible
    together.
    """
    if not (isinstance(belief, General) and belief.data.likelihood.irregular):
        return False
    inside = all(belief.data.smallest <= value <= belief.data.largest for value in values)
    return not (values and inside) or family.dependent


def require_member(
    name: Name, family: Family, rewards: Floats, counts: Floats, *values: float
) -> None:
    """Raise unless some member can give an arm's rewards so far, and these new ones."""
    sample = np.append(rewards, values), np.append(counts, np.ones(len(values)))
    if len(sample[0]) and best_fit(family.belief(("estimate",)), *sample) is None:  # type: ignore[arg-type]
        raise InputError(
            f"No member of {family} can give {''.join(f'{v:g} and ' for v in values)}the other "
            f"rewards of arm {name!r}. Check them, or widen the family."
        )
