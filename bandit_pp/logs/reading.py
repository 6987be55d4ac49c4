"""Read a log of pulls into one canonical DataFrame, and remember where each row came from."""

import os
import weakref
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.logs.cells import Column, blank
from bandit_pp.logs.tables import UTF8, Table, key, read_table

# The checksum and origin of each living log, by its id. In ``attrs`` they would be copied,
# compared and saved with the frame, and would follow it through filters that make them wrong.
_ORIGINS: dict[int, tuple[int, Table]] = {}
_TOTALS = {"total", "totals", "grand total", "sum", "all", "overall"}


def read_log(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    arm: str = "arm",
    reward: str = "reward",
    count: str | Literal[False] | None = None,
    successes: str | None = None,
    cost: str | Sequence[str] | Mapping[str, str] | Literal[False] | None = None,
    time: str | Literal[False] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str = UTF8,
) -> pd.DataFrame:
    """Read pulls from a CSV, Excel or Parquet file, or from a DataFrame.

    The result has the columns ``arm`` and ``reward`` and, if the log has them, ``count``,
    ``cost`` (or ``cost:<resource>``) and ``time``. Rows keep their order, or are stably sorted
    by time. A cell that cannot be used raises ``InputError`` with its row.

    Parameters
    ----------
    arm, reward
        Column names; letter case and surrounding spaces do not matter.
    count
        The number of pulls that a row stands for, **each** with the row's reward. A total or a
        rate is not such a reward, and cannot be told from one: use ``successes`` for those.
    successes
        In place of ``reward``: how many of ``count`` pulls gave 1. The others gave 0.
    cost
        The cost of one pull: a column, a list of columns, or a dict from resource to column.
    time
        Numbers or dates. Like ``count`` and ``cost``, it is found by its own name unless you
        name another column, or pass ``False`` to ignore it.
    sheet
        A worksheet's name or position. Needed only if several sheets hold a log.
    decimal, dayfirst
        The decimal mark, and the order of day and month. Needed only if the cells leave it open.
    encoding
        The encoding of a CSV file.

    Examples
    --------
    >>> import pandas as pd
    >>> bp.read_log(pd.DataFrame({"Arm": ["a", "b"], "successes": [3, 0], "trials": [10, 5]}))
      arm  reward  count
    0   a     1.0      3
    1   a     0.0      7
    2   b     0.0      5
    """
    if decimal is not None:
        validation.choice("decimal", decimal, (".", ","))
    if dayfirst not in (None, True, False):
        raise InputError(f"dayfirst is {dayfirst!r}. Give True or False.")
    table = read_table(
        source, {key(arm), key(reward), key(successes or "successes")}, sheet, encoding
    )
    found = _find_columns(table, arm, reward, count, successes, cost, time)
    if origin := _origin(source):
        table = replace(origin, cells=table.cells.set_axis(origin.cells.index))

    table, codes, names = _read_arms(table, found.pop("arm"))
    columns = {role: Column(table, position) for role, position in found.items()}
    clock = columns.pop("time", None)
    values = _read_numbers(columns, decimal)
    if not isinstance(source, pd.DataFrame):
        _refuse_totals(table, codes, names, values)
    log = pd.DataFrame({"arm": codes, **values}, copy=False)
    if clock:
        log["time"] = clock.times(decimal, dayfirst).array
        if not log["time"].is_monotonic_increasing:
            log = log.sort_values("time", kind="stable")
    if "successes" in log:
        log = _split_successes(log)
    if "count" in log:
        log = log[log["count"] > 0].astype({"count": "int64"})
        if log.empty:
            raise InputError(f"Every count in {table.name} is 0. Give at least one pull.")

    lines = table.cells.index
    if not log.index.equals(pd.RangeIndex(len(lines))):  # Rows have moved or gone.
        codes, used = pd.factorize(log["arm"].to_numpy())
        lines, names = lines[log.index], [names[i] for i in used]
    log.index = pd.RangeIndex(len(log))
    log["arm"] = pd.Categorical.from_codes(codes, names)
    _ORIGINS[id(log)] = _checksum(log), replace(table, cells=pd.DataFrame(index=lines))
    weakref.finalize(log, _ORIGINS.pop, id(log), None)
    return log


def locate(log: pd.DataFrame, position: int) -> str:
    """Say where a row of a frame from :func:`read_log` came from: "line 17 of pilot.csv".

    Rows of a DataFrame count from 0. A frame that has been copied or changed since it was read
    is its own source.

    >>> import pandas as pd
    >>> log = bp.read_log(pd.DataFrame({"arm": ["a", "b"], "reward": [1, 0], "time": [9, 2]}))
    >>> locate(log, 0)
    'row 1'
    """
    origin = _origin(log)
    return origin.where(position) if origin else f"row {position}"


def _origin(log: Any) -> Table | None:
    checksum, origin = _ORIGINS.get(id(log), (0, None))
    intact = origin and list(log.columns[:2]) == ["arm", "reward"]
    intact = intact and list(map(str, log.dtypes.iloc[:2])) == ["category", "float64"]
    return origin if intact and _checksum(log) == checksum else None


def _checksum(log: pd.DataFrame) -> int:
    arms, rewards = log.iloc[:, 0].array.codes, log.iloc[:, 1].to_numpy()
    return zlib.crc32(np.ascontiguousarray(rewards).data, zlib.crc32(arms.tobytes()))


def _find_columns(
    table: Table, arm: Any, reward: Any, count: Any, successes: Any, cost: Any, time: Any
) -> dict[str, int]:
    """Map each column of the result to its position in the table."""
    header = [str(name).strip() if key(name) else "" for name in table.cells.columns]
    keys = [key(name) for name in header]
    if successes is None and reward == "reward" and "reward" not in keys and "successes" in keys:
        successes = "successes"
    wanted = {"arm": arm} | ({"reward": reward} if successes is None else {"successes": successes})

    if isinstance(cost, list | tuple):
        cost = {_resource(str(name)): name for name in cost}
    if isinstance(cost, Mapping):
        costs = {f"cost:{resource}": name for resource, name in cost.items()}
    else:
        costs = {"cost": cost}
    # A column that was asked for in one role is not picked up in another.
    taken = {key(name) for name in [*wanted.values(), count, time, *costs.values()]}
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
        if several and "cost" in free:
            raise InputError(f"{table.name} has both 'cost' and {several}. Choose with cost=.")
        costs = {f"cost:{_resource(name)}": name for name in several}
        costs |= {"cost": "cost"} if "cost" in free else {}
    if time is None and "time" in free:
        time = "time"
    optional = {"count": count, **costs, "time": time}
    wanted |= {
        role: name for role, name in optional.items() if name is not None and name is not False
    }

    for role, name in wanted.items():
        if key(name) not in keys:
            listed = ", ".join(repr(name[:40]) for name in header[:50] if name) or "none"
            raise InputError(
                f"There is no column {name!r} in {table.name}. Its columns are: {listed}. "
                f"Name the right one with {role.partition(':')[0]}=."
            )
        if keys.count(key(name)) > 1:
            raise InputError(
                f"There are {keys.count(key(name))} columns named {name!r} in {table.name}. "
                "Rename or delete all but one."
            )
    return {role: keys.index(key(name)) for role, name in wanted.items()}


def _resource(column: str) -> str:
    return (column.partition(":")[2] if key(column).startswith("cost:") else column).strip()


def _read_arms(table: Table, position: int) -> tuple[Table, NDArray[np.integer], list[str]]:
    """Drop the rows that are wholly empty, and return the others with their arms."""
    codes, names = Column(table, position).names()
    named = codes >= 0
    if not named.all():
        nameless = table.take(~named)
        empty = np.all([blank(cells) for _, cells in nameless.cells.items()], axis=0)
        Column(nameless, position).require(empty, "Name the arm, or delete the row.")
        table, codes = table.take(named), codes[named]
    if not len(codes):
        raise InputError(f"There are no pulls in {table.name}. Give a row for each pull.")
    spellings: dict[str, int] = {}
    for code, name in enumerate(names):
        if (other := spellings.setdefault(name.casefold(), code)) != code:
            first, second = (table.where(int(np.argmax(codes == c))) for c in (other, code))
            raise InputError(
                f"The arms {names[other]!r} ({first}) and {name!r} ({second}) differ only by "
                "letter case. Spell them alike, or rename one."
            )
    return table, codes, names


def _read_numbers(columns: dict[str, Column], decimal: str | None) -> dict[str, Any]:
    values = {role: column.numbers(decimal) for role, column in columns.items()}
    for role, numbers in values.items():
        if role in ("count", "successes"):
            whole = (numbers >= 0) & (numbers <= 1e15) & (numbers == np.floor(numbers))
            columns[role].require(whole, "Give a whole number of pulls, from 0 to 10**15.")
        elif role != "reward":
            columns[role].require(numbers >= 0, "Give a cost of at least 0.")
    if "successes" in values:
        possible = values["successes"] <= values["count"]
        columns["successes"].require(possible, "Give no more successes than the row has pulls.")
    return values


def _refuse_totals(
    table: Table, codes: NDArray[np.integer], names: list[str], values: dict[str, Any]
) -> None:
    """Keep a spreadsheet's last row of sums from becoming an arm."""
    name = names[codes[-1]]
    if key(name).rstrip(":") not in _TOTALS or len(codes) < 3 or codes[-1] in codes[:-1]:
        return
    sums = [values[role] for role in ("successes", "count") if role in values] or [values["reward"]]
    if all(np.isclose(numbers[:-1].sum(), numbers[-1], rtol=1e-2) for numbers in sums):
        raise InputError(
            f"{name!r} in {table.where(-1)} is the sum of the rows above it. "
            "Delete this row of totals or, if it is an arm, rename it."
        )


def _split_successes(log: pd.DataFrame) -> pd.DataFrame:
    """Give each row's successes and its failures a row of their own."""
    wins, pulls = log["successes"], log["count"]
    rows = log.iloc[np.repeat(np.arange(len(log)), 2)].rename(columns={"successes": "reward"})
    counts = np.column_stack([wins, pulls - wins]).ravel()
    return rows.assign(reward=np.tile([1.0, 0.0], len(log)), count=counts)
