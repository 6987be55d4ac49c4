"""An agent's events, and the file that holds them."""

import hashlib
import io
import json
import os
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bandit_pp.errors import InputError
from bandit_pp.execution import FORMAT_VERSION, provenance
from bandit_pp.execution.files import local_path, replacing

_COLUMNS = {"kind": "q", "arm": "q", "value": "d", "count": "q"}
_RECORDS = ("setting", "policy", "seed", "run")
UPDATED_FORMAT = 2  # An agent that was updated also has a "stage". Any other file is of version 1.


class History:
    """Events in order: each has a kind, an arm, an observation, and a number of repeats."""

    def __init__(self) -> None:
        self._columns: list[Any] = [array(code) for code in _COLUMNS.values()]

    def append(self, kind: int, arm: int, value: float) -> None:
        """Add one event."""
        kinds, arms, values, counts = self._columns
        kinds.append(kind), arms.append(arm), values.append(value), counts.append(1)

    def extend(self, *columns: NDArray[Any]) -> None:
        """Add many events."""
        for column, values in zip(self._columns, columns, strict=True):
            column.frombytes(values.astype(column.typecode).tobytes())

    def arrays(self, start: int = 0) -> list[NDArray[Any]]:
        """A copy of each column, from some event on."""
        return [np.array(column[start:] if start else column) for column in self._columns]

    def cut(self, length: int) -> None:
        """Forget all but the first ``length`` events."""
        for column in self._columns:
            del column[length:]

    def __len__(self) -> int:
        return len(self._columns[0])


def _checksum(columns: list[NDArray[Any]], attrs: Mapping[str, Any]) -> str:
    names = _RECORDS + ("stage",) * ("stage" in attrs)
    digest = hashlib.sha256(json.dumps([str(attrs[name]) for name in names]).encode())
    for column in columns:
        digest.update(column.astype(column.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()


def write(path: str | os.PathLike[str], history: History, **records: Any) -> None:
    """Replace the file at ``path`` in one step."""
    columns, attrs = history.arrays(), provenance("agent", **records)
    attrs["format_version"] = UPDATED_FORMAT if "stage" in attrs else FORMAT_VERSION
    attrs["checksum"] = _checksum(columns, attrs)
    events = xr.Dataset(
        {k: ("event", v) for k, v in zip(_COLUMNS, columns, strict=True)}, attrs=attrs
    )
    with replacing(path) as draft:
        events.to_netcdf(draft, engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> tuple[History, dict[str, Any]]:
    """Read a saved agent's events and attributes."""
    if not (file := local_path("path", path)).is_file():
        raise InputError(
            f"path is {str(path)!r}, which is no file. Give one that Agent.save wrote."
        )
    content = io.BytesIO(file.read_bytes())  # HDF5 can leave a damaged file open.
    broken = InputError(
        f"{path} is truncated, damaged, or not a saved agent. Give a whole file that "
        "Agent.save wrote."
    )
    try:
        events = xr.load_dataset(content, engine="h5netcdf", decode_cf=False, phony_dims="sort")
        version, kind = int(events.attrs["format_version"]), events.attrs["kind"]
        if version <= UPDATED_FORMAT and kind == "agent":
            columns = [events[name].values for name in _COLUMNS]
            whole = _checksum(columns, events.attrs) == events.attrs["checksum"]
    except Exception:  # HDF5 reports damage through many kinds of error.
        raise broken from None
    if version > UPDATED_FORMAT:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{UPDATED_FORMAT}. Upgrade bandit_pp."
        )
    if kind != "agent" or not whole:
        raise broken
    history = History()
    history.extend(*columns)
    return history, dict(events.attrs)
