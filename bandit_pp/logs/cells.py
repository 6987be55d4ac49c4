"""Read one column of a table as names, numbers or times, or say which cell cannot be read."""

import contextlib
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bandit_pp.errors import InputError
from bandit_pp.logs import zones
from bandit_pp.logs.tables import UNSAVED, Table

_FRACTIONAL = float | np.floating | Decimal
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# A dash is not among these: in accounts it stands for 0.
_ABSENT = [
    "",
    ".",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "missing",
    r"\n",
]
# What spreadsheets show in place of a value. The last line has other languages' #N/A and #REF!.
_ERRORS = {
    UNSAVED,
    *("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#ERROR!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA"),
    *(f"Err:{code}" for code in range(501, 541)),
    *("#NV", "#N/D", "#N/B", "#BEZUG!", "#¡REF!", "#RIF!", "#VERW!"),
}
_GROUPS = {".": "[, ']", ",": "[. ']"}  # what may stand between thousands, by decimal mark
_NUMBER = {
    mark: f"[+-]?(?:(?:[0-9]+|[1-9][0-9]?[0-9]?(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    f"|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
    for mark, group in _GROUPS.items()
}
_DATED = r"\d{4}|\d[ ./-]\w+[ ./-]\d\d(?:$| )"  # not 10:30 or "now"


@dataclass(frozen=True)
class Column:
    """The column of ``table`` at ``position``."""

    table: Table
    position: int

    @property
    def cells(self) -> pd.Series:
        return self.table.cells.iloc[:, self.position]

    def take(self, rows: Any) -> "Column":
        """Keep the given rows."""
        return Column(replace(self.table, cells=self.cells.iloc[rows].to_frame()), 0)

    def require(self, good: Any, remedy: str) -> None:
        """Report the first row that is not ``good``."""
        good = np.asarray(good, dtype=bool)
        if good.all():
            return
        row, others = int(good.argmin()), int((~good).sum()) - 1
        cell = self.cells.iloc[[row]]
        value = cell.tolist()[0]
        shown = "empty" if blank(cell)[0] else repr(value) if isinstance(value, str) else value
        if shown == repr(UNSAVED):
            shown, remedy = UNSAVED, "Open the file in a spreadsheet program and save it again."
        more = f" (the first of {others + 1:,} such rows)" if others else ""
        raise InputError(
            f"Column {str(self.cells.name).strip()!r} is {str(shown)[:80]} "
            f"in {self.table.where(row)}{more}. {remedy}"
        )

    def names(self) -> tuple[NDArray[np.integer], list[str]]:
        """Return each row's code (-1 if empty) and the names, in order of appearance."""
        try:
            codes, values = self.cells.factorize()
        except TypeError, pa.ArrowException:
            self.require(self.cells.map(pd.api.types.is_scalar), "Give one name in each cell.")
            raise
        names = [*map(_name, values), ""]  # The code of a missing value is -1.
        index = {name: i for i, name in enumerate(dict.fromkeys(filter(None, names)))}
        recode = np.array([index.get(name, -1) for name in names], np.min_scalar_type(-len(names)))
        codes = recode.take(codes)
        if errors := [i for name, i in index.items() if name in _ERRORS]:
            self.require(
                ~np.isin(codes, errors),
                "That is a spreadsheet's error, not a name. Correct the cell, or delete the row.",
            )
        return codes, list(index)

    def numbers(
        self, decimal: str | None, if_absent: str = "", whole: bool = False
    ) -> NDArray[np.float64]:
        """Return finite floats. ``if_absent`` is another remedy for a missing value.

        ``whole`` says that they are counts, which can settle what a comma or a point means.
        """
        values = self._floats(decimal, whole)
        if not (finite := np.isfinite(values)).all():
            written = f" written with decimal={decimal!r}" if decimal else ""
            gap = if_absent and absent(self.cells.iloc[[finite.argmin()]])[0]
            other = f"delete the row, or {if_absent}" if gap else "or delete the row"
            self.require(finite, f"Give a plain finite number{written}, {other}.")
        return values

    def times(self, decimal: str | None, dayfirst: bool | None) -> pd.Series:
        """Return numbers or datetimes, whichever the first cell holds."""
        cells = self.cells
        if cells.dtype.kind in "iumM":
            self.require(cells.notna(), "Give every row a time, or pass time=False.")
            return cells.astype("int64") if cells.dtype.kind in "iu" else cells
        if cells.dtype.kind == "f":
            return pd.Series(self.numbers(decimal))
        first = _tidy(_text(cells.iloc[:1]))
        numeric = any(first.str.fullmatch(pattern).all() for pattern in _NUMBER.values())
        text = _text(cells)
        with contextlib.suppress(pa.ArrowInvalid):  # Floats would round a count of nanoseconds.
            return pa.array(text).cast(pa.int64() if numeric else pa.timestamp("us")).to_pandas()
        if not numeric:
            with contextlib.suppress(pa.ArrowInvalid):
                return pa.array(text).cast(pa.timestamp("us", "UTC")).to_pandas()
            return self._dates(text, dayfirst)
        values = self._floats(decimal)
        self.require(np.isfinite(values), "Give only numbers or only dates, or pass time=False.")
        return pd.Series(values)

    def _floats(self, decimal: str | None, whole: bool = False) -> NDArray[np.float64]:
        cells = self.cells
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if cells.dtype == object or isinstance(cells.dtype, pd.CategoricalDtype):
            # A cell that is already a number has no ambiguous decimal mark.
            cells = cells.astype(object)
            typed = np.array([isinstance(cell, _FRACTIONAL) for cell in cells], dtype=bool)
            values = np.empty(len(cells))
            values[typed] = cells[typed].astype(float)
            values[~typed] = self.take(~typed)._parse(decimal, whole)
            return values
        return self._parse(decimal, whole)

    def _parse(self, decimal: str | None, whole: bool) -> NDArray[np.float64]:
        """Read text with the one decimal mark that suits the whole column."""
        cells = self.cells
        # In a comma-separated file, 1.234 is a decimal. Elsewhere the point may separate thousands.
        trusted = decimal == "." or (decimal is None and self.table.separator == ",")
        if decimal != "," and pd.api.types.is_string_dtype(cells) and cells.dtype != object:
            with contextlib.suppress(pa.ArrowInvalid):
                values = _cast(cells)
                if trusted or not _text(cells.iloc[:1000]).str.fullmatch(_NUMBER[","]).all():
                    return values
        codes, distinct = _text(cells).factorize()
        text = _without_currency(_tidy(pd.Series(distinct)))
        if decimal:
            return _with_mark(text, decimal)[codes]
        point, comma = (_with_mark(text, mark) for mark in ".,")
        if np.array_equal(point, comma, equal_nan=True):
            return point[codes]
        point, comma = point[codes], comma[codes]
        only_point = np.isnan(comma) & ~np.isnan(point)
        only_comma = np.isnan(point) & ~np.isnan(comma)
        if only_point.any() and only_comma.any():
            odd = only_comma if only_comma.sum() <= only_point.sum() else only_point
            self.require(~odd, "The column mixes decimal points and commas. Use one of them.")
        if only_comma.any():
            return comma
        if whole and len(fits := [x for x in (point, comma) if not (x % 1 > 0).any()]) == 1:
            return point if only_point.any() else fits[0]
        if not only_point.any() and (not trusted or text.str.contains(",").any()):
            self.require(
                (point == comma) | np.isnan(point),
                "Its mark may set off decimals or thousands. Pass decimal='.' or decimal=','.",
            )
        return point

    def _dates(self, text: pd.Series, dayfirst: bool | None) -> pd.Series:
        codes, distinct = text.factorize()
        text, zoned, hours = self._zones(pd.Series(distinct).str.strip(), codes)
        # Left to itself, pandas settles the order of day and month cell by cell.
        pair = text.str.extract(r"(?:^|\s)([0-9]{1,2})[./-] ?([0-9]{1,2})[./-] ?[0-9]{2}")
        left, right = pair.astype("Float64").to_numpy(dtype=float, na_value=np.nan).T
        if dayfirst is None:
            if not ((left > 12) | (right > 12)).any():
                self.require(
                    ~(abs(left - right) > 0)[codes],
                    "The day may come first or second. Pass dayfirst=True or dayfirst=False.",
                )
            dayfirst = bool((left > 12).any())
        self.require(
            ~((right if dayfirst else left) > 12)[codes],
            f"The column is read with dayfirst={dayfirst}. Write all its dates in one order.",
        )
        dated = text.str.contains(_DATED)
        dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us, UTC]")
        for rows, first in [(dated & np.isnan(left), False), (dated & ~np.isnan(left), dayfirst)]:
            found = pd.to_datetime(
                text[rows], format="mixed", dayfirst=first, utc=True, errors="coerce"
            )
            dates[rows] = found.dt.as_unit("us")
        self.require(
            dates.notna().to_numpy()[codes],
            "Give numbers, or dates such as 2024-01-31 14:30, or pass time=False.",
        )
        zoned = zoned[codes]
        self.require(zoned == zoned[0], "Give a time zone in every row or in none.")
        dates -= hours.astype("timedelta64[h]")
        return (dates if zoned[0] else dates.dt.tz_localize(None)).iloc[codes]

    def _zones(
        self, text: pd.Series, codes: NDArray[np.intp]
    ) -> tuple[pd.Series, NDArray[np.bool_], NDArray[np.int64]]:
        """Return dates without zone names, which of them have a zone, and the names' hours."""
        names = pd.Series("", index=text.index, dtype=text.dtype)
        worded = text.str.contains(zones.MAY_BE_NAMED)
        if worded.any():
            rows = np.flatnonzero(worded & text.str.contains(_DATED))
            split = [zones.split_zone(date) for date in text.iloc[rows]]
            text.iloc[rows] = [date for date, _ in split]
            names.iloc[rows] = [name for _, name in split]
        offset = text.str.contains(zones.OFFSET).to_numpy(dtype=bool)
        named = (names != "").to_numpy(dtype=bool) & ~offset  # An offset outranks a name.
        hours = np.zeros(len(text))
        hours[named] = names[named].str.upper().map(zones.HOURS).astype(float)
        if (unknown := np.isnan(hours)).any():
            self.require(
                ~unknown[codes],
                f"The time zone {names[unknown].iloc[0]!r} is unknown, or has several meanings. "
                "Replace it with an offset such as +02:00, or pass time=False.",
            )
        return text, offset | named, hours.astype(np.int64)


def blank(cells: pd.Series) -> NDArray[np.bool_]:
    """Mark the cells that hold nothing, or only spaces.

    >>> blank(pd.Series([0, " ", None])).tolist()
    [False, True, True]
    """
    return (_text(cells).str.strip() == "").to_numpy(dtype=bool)


def absent(cells: pd.Series) -> NDArray[np.bool_]:
    """Mark the cells that are blank or marked as missing.

    >>> absent(pd.Series([0, " ", "N/A", "#REF!"])).tolist()
    [False, True, True, False]
    """
    if cells.dtype.kind in "biuf":
        return np.isnan(cells.to_numpy(dtype=float, na_value=np.nan))
    return _text(cells).str.strip().str.lower().isin(_ABSENT).to_numpy(dtype=bool)


def _name(value: Any) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)  # One empty cell makes pandas turn the arms 1, 2 into 1.0, 2.0.
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip("\0").strip()


def _text(cells: pd.Series) -> pd.Series:
    if cells.dtype == object:
        cells = cells.map(str, na_action="ignore")
    return cells.astype("string[pyarrow]").fillna("")


def _tidy(text: pd.Series) -> pd.Series:
    text = text.str.strip().str.lower().str.replace("\u2212", "-")
    return text.str.replace("[\xa0\u202f\u2019]", " ", regex=True).replace(_WORDS)


def _without_currency(text: pd.Series) -> pd.Series:
    """Drop a currency sign before or after each number, if the column has only that one."""
    if len(signs := [sign for sign in "$€£¥₹" if text.str.contains(sign, regex=False).any()]) != 1:
        return text
    return text.str.replace(f"^([+-]?)[{signs[0]}] ?| ?[{signs[0]}]$", r"\1", regex=True)


def _with_mark(text: pd.Series, mark: str) -> NDArray[np.float64]:
    """Read numbers that have this decimal mark, and give NaN for other text."""
    text = text.where(text.str.fullmatch(_NUMBER[mark]), "nan")
    return _cast(text.str.replace(_GROUPS[mark], "", regex=True).str.replace(mark, "."))


def _cast(text: pd.Series) -> NDArray[np.float64]:
    values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.require(values, requirements="W")
