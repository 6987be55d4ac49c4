"""Decide which column of a table plays which role in a log."""

from collections.abc import Mapping
from typing import Any

from bandit_pp.errors import InputError
from bandit_pp.logs.tables import Table, key

_WIDE = (
    " If there is one column for each arm (a wide layout), stack these into a column of arms and "
    "one of rewards, as DataFrame.melt(var_name='arm', value_name='reward') does."
)


def find_columns(
    table: Table,
    arm: Any,
    reward: Any,
    count: Any,
    successes: Any,
    cost: Any,
    spend: Any,
    time: Any,
) -> dict[str, int]:
    """Map each role, such as ``arm`` or ``spend:staff``, to its position in the table."""
    header = [str(name).strip() if key(name) else "" for name in table.cells.columns]
    keys = [key(name) for name in header]
    if successes is None and reward == "reward" and "reward" not in keys and "successes" in keys:
        successes = "successes"
    wanted = {"arm": arm} | ({"reward": reward} if successes is None else {"successes": successes})

    costs, spends = _by_resource("cost", cost), _by_resource("spend", spend)
    # A column that was asked for in one role is not picked up in another.
    taken = {
        key(name) for name in [*wanted.values(), count, time, *costs.values(), *spends.values()]
    }
    free = [name for name in keys if name not in taken]
    if count is None and successes is not None:
        count = "trials" if "trials" in free else "count"
        if "trials" in free and "count" in free:
            raise InputError(f"{table.name} has both 'count' and 'trials'. Choose one with count=.")
    elif count is None and "count" in free:
        count = "count"
    elif count is False and successes is not None:
        raise InputError("Successes need a number of pulls. Name its column with count=.")
    if cost is None:
        several = [name for name in header if key(name) in free and key(name).startswith("cost:")]
        plain = "cost" in free and not spends
        if several and plain:
            raise InputError(f"{table.name} has both 'cost' and {several}. Choose with cost=.")
        costs = _by_resource("cost", "cost" if plain else several)
        costs = {role: name for role, name in costs.items() if not _matching_spend(role, spends)}
    for role, name in costs.items():
        if match := _matching_spend(role, spends):
            raise InputError(
                f"cost= names {name!r} and spend= names {spends[match]!r}. Give one of them for "
                "each resource. For several resources, give both as dicts from resource to column."
            )
    if time is None and "time" in free:
        time = "time"
    optional = {"count": count, **costs, **spends, "time": time}
    wanted |= {
        role: name for role, name in optional.items() if name is not None and name is not False
    }

    for role, name in wanted.items():
        if key(name) not in keys:
            listed = ", ".join(repr(name[:40]) for name in header[:50] if name) or "none"
            raise InputError(
                f"There is no column {name!r} in {table.name}. Its columns are: {listed}. "
                f"Name the right one with {role.partition(':')[0]}=."
                + (_WIDE if role == "arm" and len(header) > 1 else "")
            )
        if keys.count(key(name)) > 1:
            raise InputError(
                f"There are {keys.count(key(name))} columns named {name!r} in {table.name}. "
                "Rename or delete all but one."
            )
    return {role: keys.index(key(name)) for role, name in wanted.items()}


def _by_resource(option: str, given: Any) -> dict[str, Any]:
    """Map the roles that ``cost=`` or ``spend=`` asks for to column names."""
    if isinstance(given, list | tuple):
        given = {_resource(option, str(name)): name for name in given}
    if isinstance(given, Mapping):
        return {f"{option}:{resource}": name for resource, name in given.items()}
    return {} if given is None or given is False else {option: given}


def _resource(option: str, column: str) -> str:
    prefixed = key(column).startswith(("cost:", f"{option}:"))
    return (column.partition(":")[2] if prefixed else column).strip()


def _matching_spend(cost: str, spends: Mapping[str, Any]) -> str | None:
    """Find a spend column for this cost's resource. A resource with no name matches any."""
    for spend in spends:
        ours, theirs = (key(role.partition(":")[2]) for role in (cost, spend))
        if ours == theirs or not ours or not theirs:
            return spend
    return None
