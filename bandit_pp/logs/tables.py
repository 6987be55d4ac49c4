"""Turn a CSV, Excel or Parquet file into a table whose rows remember where they stood."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bandit_pp.errors import InputError

UTF8 = "utf-8-sig"
UNSAVED = "a formula with no saved value"  # stands in for such a cell
_SEPARATORS = ",;\t|"
_TOP = 100  # rows that are searched for the header


@dataclass(frozen=True)
class Table:
    """Cells as they were found, indexed by the line or row that they came from."""

    cells: pd.DataFrame
    name: str = "the DataFrame"
    place: str = "row "  # goes before a row's number
    suffix: str = ""  # goes after it
    separator: str = ","

    def where(self, position: int) -> str:
        """Say where a row came from."""
        return f"{self.place}{self.cells.index[position]}{self.suffix}"

    def take(self, rows: Any) -> "Table":
        """Keep the given rows."""
        return replace(self, cells=self.cells.iloc[rows])


def key(name: Any) -> str:
    """Reduce a column name to what matters for matching it.

    >>> key(" Reward ")
    'reward'
    """
    return "" if name is None else " ".join(str(name).split()).casefold()


def read_table(source: Any, names: set[str], sheet: str | int | None, encoding: str) -> Table:
    """Read a path or DataFrame. The header is the row that holds most of ``names``.

    >>> read_table(pd.DataFrame({"arm": ["a", "b"]}), {"arm"}, None, "utf-8").where(1)
    'row 1'
    """
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if key(name) in names and name not in source]
        return Table((source.reset_index(levels) if levels else source).reset_index(drop=True))
    try:
        path = Path(source)
    except TypeError:
        raise InputError(
            f"The log is a {type(source).__name__}. Give a file's path or a pandas DataFrame."
        ) from None
    try:
        data = path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {path}: {reason}. Check the path.") from None
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")) or path.suffix.lower() == ".xlsx":
        return _excel(data, path.name, names, sheet)
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _parquet(data, path.name)
    try:
        codecs.lookup(encoding)
    except LookupError, TypeError:
        raise InputError(f"encoding is {encoding!r}. Give a name such as 'cp1252'.") from None
    try:
        return _csv(data if encoding == UTF8 else data.decode(encoding).encode(), path.name, names)
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding} text. Save it as CSV in UTF-8, "
            "or name its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None


def _likeness(row: Sequence[Any], names: set[str]) -> tuple[int, int]:
    """Rank a row as the header: by the names that it holds, then by its width."""
    keys = [key(cell) for cell in row]
    return len(names.intersection(keys)), max((i + 1 for i, k in enumerate(keys) if k), default=0)


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), UTF8, newline="")


def _csv(data: bytes, name: str, names: set[str]) -> Table:
    top = [line[: csv.field_size_limit()] for line in islice(_lines(data), _TOP)] or [""]
    header, above, separator = max(
        (
            (next(csv.reader([line], delimiter=separator, skipinitialspace=True)), i, separator)
            for i, line in enumerate(top)
            for separator in _SEPARATORS
        ),
        key=lambda candidate: _likeness(candidate[0], names),
    )
    if not any(map(key, header)):
        raise InputError(f"{name} is empty. Give a header and one row for each pull.")
    if _likeness(header, names)[0]:
        cells = _regular_rows(data, separator, above + 1, len(header))
        if cells is None:
            cells = _irregular_rows(data, separator, above + 1, len(header), name)
    elif _spaced(top, len(header)):
        raise InputError(
            f"The cells of {name} are separated by spaces, as in {top[0].strip()[:80]!r}. "
            "Save it with commas (in R, with write.csv), or give the DataFrame from "
            r"pandas.read_csv(path, sep=r'\s+')."
        )
    else:  # Report the missing column later, whatever the other lines hold.
        cells = pd.DataFrame(columns=range(len(header)))
    return Table(cells.set_axis(header, axis=1), name, "line ", f" of {name}", separator)


def _spaced(top: list[str], width: int) -> bool:
    """Tell whether lines hold quoted names between spaces, or have no separator but spaces."""
    several = [len(line.split()) > 1 for line in top if line.strip()]
    return bool(re.match('"[^"]*" +"', top[0])) or (width == 1 and all(several))


def _regular_rows(data: bytes, separator: str, skip: int, width: int) -> pd.DataFrame | None:
    """Split quickly, if every line is one full row."""
    quoted = b'"' in data
    if quoted and f'{separator} "'.encode() in data:  # Arrow would keep these quotes as text.
        return None
    columns = [str(i) for i in range(width)]
    try:
        rows = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=columns),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowException:
        return None
    if quoted and skip + len(rows) != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    lines = pd.RangeIndex(skip + 1, skip + 1 + len(rows))
    return rows.to_pandas(types_mapper=pd.ArrowDtype).set_axis(lines)


def _irregular_rows(data: bytes, separator: str, skip: int, width: int, name: str) -> pd.DataFrame:
    """Split row by row, following quoted line breaks and naming the line that does not fit."""
    stream = islice(_lines(data), skip, None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, skip + 1
    try:
        for row in reader:
            if len(row) == width:
                rows[line] = row
            elif "".join(row).strip():
                labelled = not rows and len(row) == width + 1
                raise InputError(
                    f"The header has {width} cells but line {line} of {name} has {len(row)}: "
                    f"{separator.join(row)[:80]!r}. Complete or delete the line, "
                    f"or put quotes around a value that contains {separator!r}."
                    + (" If the lines begin with R's row names, use write.csv." if labelled else "")
                )
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot split line {line} of {name} into cells ({error}). Check its quotation marks."
        ) from None
    return pd.DataFrame(
        list(rows.values()), index=list(rows), columns=range(width), dtype="string[pyarrow]"
    )


def _excel(data: bytes, name: str, names: set[str], sheet: str | int | None) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other decoration
            titles, grids = _sheets(data, sheet)
    except Exception as error:  # Damage surfaces as zip, zlib, XML, key or type errors.
        raise InputError(
            f"{name} is not a readable .xlsx workbook ({error}). "
            "Save it again as .xlsx, without a password, or as CSV."
        ) from None
    if not grids:
        raise InputError(f"{name} has no sheet {sheet!r}. Give sheet= one of {titles}.")
    ranks = {title: [_likeness(row, names) for row in grids[title][:_TOP]] for title in grids}
    title = max(ranks, key=lambda title: max(ranks[title]))
    best = max(ranks[title])
    rivals = [title for title in ranks if max(ranks[title])[0] == best[0]]
    if best[0] and len(rivals) > 1:
        raise InputError(f"Several sheets of {name} hold a log. Give sheet= one of {rivals}.")
    above = ranks[title].index(best)
    width = max(map(len, grids[title]))
    header, *rows = ([*row, *[None] * (width - len(row))] for row in grids[title][above:])
    lines = pd.RangeIndex(above + 2, above + 2 + len(rows))
    cells = pd.DataFrame(rows, index=lines, columns=header, dtype=object)
    name = f"sheet {title!r} of {name}" if len(titles) > 1 else name
    return Table(cells, name, suffix=f" of {name}")


def _sheets(data: bytes, sheet: str | int | None) -> tuple[list[str], dict[str, list[list[Any]]]]:
    """Return the titles of all worksheets, and the rows of those that ``sheet`` allows."""
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    def rows(title: str, book: Any) -> Any:
        book[title].reset_dimensions()  # Some programs record a wrong size.
        return book[title].rows

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    titles, grids = [page.title for page in book.worksheets], {}
    for i, title in enumerate(titles):
        if not (key(sheet) == key(title) if isinstance(sheet, str) else sheet in (None, i)):
            continue
        # A cell with no value may hold a format or a formula. Only a second reading tells which.
        # A formula whose saved value is empty text has the type "str".
        grid, hollow = [], set()
        for row in rows(title, book):
            grid.append([cell.value for cell in row])
            hollow |= {
                (len(grid) - 1, j)
                for j, cell in enumerate(row)
                if cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str"
            }
        if hollow:
            formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
            for k, row in enumerate(rows(title, formulas)):
                for j, cell in enumerate(row):
                    if cell.data_type == "f" and (k, j) in hollow:
                        grid[k][j] = UNSAVED
        grids[title] = grid or [[]]
    return titles, grids


def _parquet(data: bytes, name: str) -> Table:
    from pyarrow.parquet import ParquetFile

    try:
        rows = ParquetFile(pa.BufferReader(data)).read()
        rows.validate(full=True)
        return Table(rows.to_pandas(ignore_metadata=True), name, suffix=f" of {name}")
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{name} is not a readable Parquet file ({error}). Copy or export it again."
        ) from None
