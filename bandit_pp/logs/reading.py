"""Read a log of pulls into one canonical DataFrame, and remember where each row came from."""

import os
import unicodedata
import warnings
import weakref
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.logs.cells import Column, absent, blank
from bandit_pp.logs.header import find_columns
from bandit_pp.logs.tables import UTF8, Table, key, read_table
from bandit_pp.logs.totals import refuse_totals

Codes = NDArray[np.integer]
Floats = NDArray[np.float64]
_OUTCOMES = ("reward", "successes", "count")


@dataclass(frozen=True)
class _Origin:
    """Where the rows of a log came from, and how many of each arm's were dropped."""

    checksum: int
    table: Table
    dropped: Mapping[str, int]
    outcome: str  # The heading of the column of rewards.


# The origin of each log in memory, by its id. In ``attrs`` it would be copied, compared and saved
# with the frame, and would survive filters that make it wrong.
_ORIGINS: dict[int, _Origin] = {}


def read_log(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    arm: str = "arm",
    reward: str = "reward",
    count: str | Literal[False] | None = None,
    successes: str | None = None,
    cost: str | Sequence[str] | Mapping[str, str] | Literal[False] | None = None,
    spend: str | Sequence[str] | Mapping[str, str] | None = None,
    time: str | Literal[False] | None = None,
    missing: Literal["refuse", "drop"] = "refuse",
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
    spend
        In place of ``cost``: the total cost of a row, over all its pulls. It is given like
        ``cost``, and the result has the cost of one pull. It is never found by its own name.
    time
        Numbers or dates. Like ``count`` and ``cost``, it is found by its own name unless you
        name another column, or pass ``False`` to ignore it.
    missing
        With ``"drop"``, rows whose reward, successes or count is empty or marked as missing
        (``NA``, ``null``, ...) are left out, and a warning gives their number by arm.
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
    validation.choice("missing", missing, ("refuse", "drop"))
    if decimal is not None:
        validation.choice("decimal", decimal, (".", ","))
    if dayfirst not in (None, True, False):
        raise InputError(f"dayfirst is {dayfirst!r}. Give True or False.")
    table = read_table(
        source, {key(arm), key(reward), key(successes or "successes")}, sheet, encoding
    )
    found = find_columns(table, arm, reward, count, successes, cost, spend, time)
    if origin := _origin(source):
        table = replace(origin.table, cells=table.cells.set_axis(origin.table.cells.index))

    table, codes, names = _read_arms(table, found.pop("arm"))
    heading = str(table.cells.columns[found.get("reward", found.get("successes", 0))]).strip()
    outcomes = {role: Column(table, found.pop(role)) for role in _OUTCOMES if role in found}
    values = _read_outcomes(outcomes, decimal, missing == "drop")
    if not origin:
        refuse_totals(table, codes, names, values)
    lost: dict[str, int] = {}
    if missing == "drop" and (gaps := np.isnan(sum(values.values()))).any():
        lost = _count_gaps(table, codes, names, gaps, values.get("count"))
        table, codes = table.take(~gaps), codes[~gaps]
        values = {role: numbers[~gaps] for role, numbers in values.items()}
        refuse_totals(table, codes, names, values)  # A total may leave out the same rows.
    clock = found.pop("time", None)
    for role, position in found.items():
        column = Column(table, position)
        costs = column.numbers(decimal)
        column.require(costs >= 0, "Give a cost of at least 0.")
        if role.startswith("spend"):
            costs = _per_pull(column, costs, values.get("count"), codes)
        values["cost" + "".join(role.partition(":")[1:])] = costs

    log = pd.DataFrame({"arm": codes, **values}, copy=False)
    if clock is not None:
        log["time"] = Column(table, clock).times(decimal, dayfirst).array
        if not log["time"].is_monotonic_increasing:
            log = log.sort_values("time", kind="stable")
    if "successes" in log:
        log = _split_successes(log)
    if "count" in log:
        log = log[log["count"] > 0].astype({"count": "int64"})
        if log.empty:
            raise InputError(f"Every count in {table.name} is 0. Give at least one pull.")

    lines = table.cells.index
    if lost or not log.index.equals(pd.RangeIndex(len(lines))):  # Rows have moved or gone.
        codes, used = pd.factorize(log["arm"].to_numpy())
        lines, names = lines[log.index], [names[i] for i in used]
    log.index = pd.RangeIndex(len(log))
    log["arm"] = pd.Categorical.from_codes(codes, names)
    table = replace(table, cells=pd.DataFrame(index=lines))
    gone = Counter(dropped(source)) + Counter(lost)
    _ORIGINS[id(log)] = _Origin(_checksum(log), table, gone, origin.outcome if origin else heading)
    weakref.finalize(log, _ORIGINS.pop, id(log), None)
    if lost:
        listed = ", ".join(f"{rows:,} of arm {name!r}" for name, rows in islice(lost.items(), 20))
        more = f", and those of {len(lost) - 20:,} more arms" if len(lost) > 20 else ""
        message = f"Dropped the rows of {table.name} that have no outcome: {listed}{more}."
        warnings.warn(message, stacklevel=2)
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
    return origin.table.where(position) if origin else f"row {position}"


def dropped(log: pd.DataFrame) -> dict[str, int]:
    """Count the rows that ``missing="drop"`` left out of a frame from :func:`read_log`, by arm.

    Arms that lost no row are not listed. A frame that has been copied or changed since it was
    read is its own source, and has lost none.

    >>> import pandas as pd, warnings
    >>> pulls = pd.DataFrame({"arm": ["a", "a", "b"], "reward": [1, None, 0]})
    >>> with warnings.catch_warnings(action="ignore"):
    ...     dropped(bp.read_log(pulls, missing="drop"))
    {'a': 1}
    """
    origin = _origin(log)
    return dict(origin.dropped) if origin else {}


def outcome_name(log: pd.DataFrame) -> str:
    """The heading under which :func:`read_log` found a frame's rewards."""
    origin = _origin(log)
    return origin.outcome if origin else "reward"


def _origin(log: Any) -> _Origin | None:
    origin = _ORIGINS.get(id(log))
    if origin is None or list(log.columns[:2]) != ["arm", "reward"]:
        return None
    intact = list(map(str, log.dtypes.iloc[:2])) == ["category", "float64"]
    return origin if intact and _checksum(log) == origin.checksum else None


def _checksum(log: pd.DataFrame) -> int:
    arms, rewards = log.iloc[:, 0].array.codes, log.iloc[:, 1].to_numpy()
    return zlib.crc32(np.ascontiguousarray(rewards).data, zlib.crc32(arms.tobytes()))


def _read_arms(table: Table, position: int) -> tuple[Table, Codes, list[str]]:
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
        folded = unicodedata.normalize("NFKC", name).casefold()
        if (other := spellings.setdefault(folded, code)) != code:
            first, second = (table.where(int(np.argmax(codes == c))) for c in (other, code))
            raise InputError(
                f"The arms {names[other]!r} ({first}) and {name!r} ({second}) differ only by "
                "letter case or form. Spell them alike, or rename one."
            )
    return table, codes, names


def _read_outcomes(
    columns: dict[str, Column], decimal: str | None, drop: bool
) -> dict[str, Floats]:
    """Read rewards, successes and counts. With ``drop``, a missing one is NaN."""
    values = {}
    for role, column in columns.items():
        if drop and (gaps := absent(column.cells)).any():
            values[role] = np.full(len(gaps), np.nan)
            values[role][~gaps] = _read_outcome(role, column.take(~gaps), decimal)
        else:
            values[role] = _read_outcome(role, column, decimal)
    if "successes" in values:
        excess = values["successes"] > values["count"]
        columns["successes"].require(~excess, "Give no more successes than the row has pulls.")
    return values


def _read_outcome(role: str, column: Column, decimal: str | None) -> Floats:
    numbers = column.numbers(
        decimal, if_absent='pass missing="drop" to leave out such rows', whole=role != "reward"
    )
    if role != "reward":
        whole = (numbers >= 0) & (numbers <= 1e15) & (numbers == np.floor(numbers))
        column.require(whole, "Give a whole number of pulls, from 0 to 10**15.")
    return numbers


def _count_gaps(
    table: Table, codes: Codes, names: list[str], gaps: NDArray[np.bool_], pulls: Floats | None
) -> dict[str, int]:
    """Count each arm's rows with no outcome, and refuse an arm that has no other pulls."""
    lost = np.bincount(codes[gaps], minlength=len(names))
    kept = np.bincount(codes, ~gaps if pulls is None else ~gaps & (pulls > 0))
    if (emptied := gaps & (kept == 0)[codes]).any():
        row = int(emptied.argmax())
        raise InputError(
            f"No pull of arm {names[codes[row]]!r} has an outcome (see {table.where(row)}), "
            "so the whole arm would be dropped. Give it an outcome, or delete its rows."
        )
    return {name: int(rows) for name, rows in zip(names, lost, strict=True) if rows}


def _per_pull(column: Column, spend: Floats, pulls: Floats | None, codes: Codes) -> Floats:
    """Divide each row's spend among its pulls or, if it has none, among all those of its arm."""
    if pulls is None:
        return spend
    cost = spend / np.maximum(pulls, 1)
    idle = (pulls == 0) & (spend > 0)
    if idle.any():
        arm_pulls = np.bincount(codes, pulls)[codes]
        column.require(
            ~idle | (arm_pulls > 0),
            "Its arm has no pulls, and so no cost per pull. Give its pulls, or delete the row.",
        )
        cost += np.bincount(codes, spend * idle)[codes] / np.maximum(arm_pulls, 1)
    return cost


def _split_successes(log: pd.DataFrame) -> pd.DataFrame:
    """Give each row's successes and its failures a row of their own."""
    wins, pulls = log["successes"], log["count"]
    rows = log.iloc[np.repeat(np.arange(len(log)), 2)].rename(columns={"successes": "reward"})
    counts = np.column_stack([wins, pulls - wins]).ravel()
    return rows.assign(reward=np.tile([1.0, 0.0], len(log)), count=counts)
