"""A Zarr store that a study fills part by part, and resumes after any interruption.

A part is marked as finished only after all its arrays are written, and the store itself appears
by one rename. So a kill at any moment loses at most the parts in progress.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp.errors import InputError
from bandit_pp.execution.plan import Arrays, Part, Plan
from bandit_pp.execution.records import is_same

try:
    import zarr
except ModuleNotFoundError:
    raise InputError("store= needs the zarr package. Install bandit_pp's 'zarr' extra.") from None

_MARKS = "progress/finished"  # In a subgroup, which xarray leaves out of the dataset.


def stored_attributes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The attributes of the study at a path; none if there is no study."""
    try:
        return json.loads((Path(path) / "zarr.json").read_bytes()).get("attributes", {})
    except (OSError, ValueError):
        return {}


def _agrees(stored: Any, given: Any) -> bool:
    try:
        return stored == given or is_same(json.loads(stored), json.loads(given))
    except (TypeError, ValueError):  # They are no JSON.
        return False


class Store:
    """The store of one plan."""

    def __init__(self, path: str | os.PathLike[str], plan: Plan) -> None:
        self.path, self.plan = Path(path), plan
        if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
            self._create()
        found = stored_attributes(self.path)
        for name, value in plan.attrs.items():
            if name != "versions" and not _agrees(found.get(name), value):
                what = f"a study with another {name!r}" if "kind" in found else "something else"
                raise InputError(
                    f"store is {str(path)!r}, which holds {what}. It is untouched. "
                    "Give a new path, or repeat the call that started it."
                )
        group = zarr.open_group(self.path, mode="r+")
        self._marks: Any = group[_MARKS]
        self._arrays: dict[str, Any] = {name: group[name] for name in plan.variables}
        self._chunk: Any = self._marks.attrs["chunk"]
        if found["versions"] != plan.attrs["versions"] and self.unfinished():
            raise InputError(
                f"store is {str(path)!r}, a study begun with {found['versions']}, which may draw "
                "other numbers. Finish it with those versions, or give a new path."
            )

    def _create(self) -> None:
        plan = self.plan
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".partial-") as folder:
            draft = Path(folder) / "store"
            coords = {
                k: np.array(v, object if isinstance(v[0], str) else None)
                for k, v in plan.coords.items()
            }
            xr.Dataset(coords=coords, attrs=plan.attrs).to_zarr(draft, consolidated=False)
            group, part = zarr.open_group(draft, mode="r+"), plan.parts(plan.chunk)[0]
            for name, (_, dtype) in plan.variables.items():
                group.create_array(
                    name,
                    shape=plan.shape(name),
                    chunks=plan.shape(name, part),
                    dtype=dtype,
                    fill_value={"f": np.nan, "i": -1, "b": True}[np.dtype(dtype).kind],
                    dimension_names=plan.dims(name),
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

    def unfinished(self) -> list[Part]:
        """The parts still to compute."""
        finished = self._marks[...]
        return [part for part in self.plan.parts(self._chunk) if not finished[self._mark(part)]]

    def write(self, part: Part, arrays: Arrays) -> None:
        """Keep a computed part."""
        for name, values in arrays.items():
            self._arrays[name][part] = values
        self._marks[self._mark(part)] = True

    def open(self) -> xr.Dataset:
        """The dataset, whose values are read only when they are used."""
        return xr.open_dataset(self.path, engine="zarr", consolidated=False, cache=False)
