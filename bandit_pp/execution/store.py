"""A Zarr store that a study fills part by part, and resumes after any interruption.

A part is marked as finished only after all its arrays are written, and the store itself appears
by one rename. So a kill at any moment loses at most the parts in progress. The marks
are not trusted alone: a part whose chunks cannot all be read is unfinished too.
"""

import json
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp.errors import InputError
from bandit_pp.execution.files import local_path
from bandit_pp.execution.plan import Arrays, Part, Plan
from bandit_pp.execution.records import is_same

try:
    import zarr
    from zarr.codecs import ZstdCodec
    from zarr.storage import LocalStore
except ModuleNotFoundError:
    raise InputError("store= needs the zarr package. Install bandit_pp's 'zarr' extra.") from None

_OPTIONAL = {"batch", "delay"}  # Attributes that are left out at their defaults.
_MARKS = "progress/finished"  # In a subgroup, which xarray leaves out of the dataset.


def stored_attributes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The attributes of the study at a path; none if there is no study."""
    file = local_path("store", path) / "zarr.json"
    try:
        return json.loads(file.read_bytes()).get("attributes", {})
    except OSError, ValueError:
        return {}


def _agrees(stored: Any, given: Any) -> bool:
    try:
        return stored == given or is_same(json.loads(stored), json.loads(given))
    except TypeError, ValueError:  # They are no JSON.
        return False


class _Strict(LocalStore):
    """A folder in which a lost chunk is an error. Zarr would read it as fill values."""

    whole: Collection[str] = ()  # The arrays for which a missing chunk is an error.

    async def get(self, key: str, *args: Any, **options: Any) -> Any:
        value = await super().get(key, *args, **options)
        if value is None and key.partition("/c/")[0] in self.whole:
            raise InputError(
                f"The store {str(self.root)!r} has lost {key!r}. Repeat the call that made it."
            )
        return value


class Store:
    """The store of one plan."""

    def __init__(self, path: str | os.PathLike[str], plan: Plan) -> None:
        self.path, self.plan = local_path("store", path), plan
        try:
            if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
                self._create()
        except OSError as error:
            raise InputError(
                f"store is {str(path)!r}, where no store can be made ({error}). Give a new folder "
                "inside one that you can write to."
            ) from None
        found = stored_attributes(self.path)
        for name, value in (dict.fromkeys(found.keys() & _OPTIONAL) | dict(plan.attrs)).items():
            if name != "versions" and not _agrees(found.get(name), value):
                what = f"a study with another {name!r}" if "kind" in found else "something else"
                raise InputError(
                    f"store is {str(path)!r}, which holds {what}. It is untouched. "
                    "Give a new path, or repeat the call that started it."
                )
        is_ours = found["versions"] == plan.attrs["versions"]
        self._reader = _Strict(self.path, read_only=True)
        self._reader.whole = [  # The first release left out chunks of flags that were all true.
            name for name, (_, dtype) in plan.variables.items() if is_ours or dtype is not bool
        ]
        try:
            self._open_arrays()
        except Exception as error:  # Zarr and its codecs report damage in many ways.
            raise InputError(
                f"store is {str(path)!r}, whose labels or metadata are damaged ({error!r}). "
                "Restore it from a copy, or give a new path."
            ) from None
        self.unfinished = [part for part in plan.parts(self._chunk) if not self._holds(part)]
        if self.unfinished and not is_ours:
            raise InputError(
                f"store is {str(path)!r}, an unfinished or damaged study begun with "
                f"{found['versions']}, which may draw other numbers. Finish it with those "
                "versions, or give a new path."
            )

    def _open_arrays(self) -> None:
        group, reading = (
            zarr.open_group(self.path, mode="r+"),
            zarr.open_group(self._reader, mode="r"),
        )
        self._marks: Any = group[_MARKS]
        self._chunk: Any = self._marks.attrs["chunk"]
        self._stored: list[Any] = [reading[name] for name in self.plan.variables]
        with zarr.config.set({"array.write_empty_chunks": True}):
            self._arrays: dict[str, Any] = {name: group[name] for name in self.plan.variables}
        labels = self.open().coords
        for name, values in self.plan.coords.items():
            if name not in labels or (labels[name].values != np.array(values)).any():
                raise KeyError(name)

    def _create(self) -> None:
        plan = self.plan
        if self.path == Path.cwd():
            raise OSError("it would replace the working folder")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".partial-") as folder:
            draft = Path(folder) / "store"
            coords = {
                k: np.array(v, object if isinstance(v[0], str) else None)
                for k, v in plan.coords.items()
            }
            xr.Dataset(plan.given, coords, attrs=plan.attrs).to_zarr(
                LocalStore(draft), consolidated=False
            )
            group, part = zarr.open_group(draft, mode="r+"), plan.parts(plan.chunk)[0]
            for name, (_, dtype) in plan.variables.items():
                group.create_array(
                    name,
                    shape=plan.shape(name),
                    chunks=plan.shape(name, part),
                    dtype=dtype,
                    fill_value={"f": np.nan, "i": -1, "b": True}[np.dtype(dtype).kind],
                    dimension_names=plan.dims(name),
                    compressors=ZstdCodec(checksum=True),
                )
            shape = (
                *(len(plan.coords[dim]) for dim in plan.leading[:-1]),
                -(-plan.length // plan.chunk),
            )
            marks: dict[str, Any] = {"chunk": plan.chunk}
            group.create_array(
                _MARKS, shape=shape, chunks=(1,) * len(shape), dtype=bool, attributes=marks
            )
            if self.path.exists():
                self.path.rmdir()
            draft.rename(self.path)

    def _mark(self, part: Part) -> tuple[int, ...]:
        return (*(span.start for span in part[:-1]), part[-1].start // self._chunk)

    def _holds(self, part: Part) -> bool:
        try:
            finished = bool(self._marks[self._mark(part)])
            for array in self._stored if finished else ():
                array[part]
        except Exception:  # A chunk is lost, cut short or altered.
            return False
        return finished

    def write(self, part: Part, arrays: Arrays) -> None:
        """Keep a computed part."""
        mark = self._mark(part)
        for name, values in arrays.items():
            chunk = mark + (0,) * (values.ndim - len(mark))
            # Zarr may read a chunk before it replaces it, which fails on a damaged one.
            self.path.joinpath(name, "c", *map(str, chunk)).unlink(missing_ok=True)
            self._arrays[name][part] = values
        self._marks[mark] = True

    def open(self) -> xr.Dataset:
        """The dataset, whose values are read only when they are used."""
        source: Any = self._reader
        return xr.open_dataset(source, engine="zarr", consolidated=False, cache=False)
