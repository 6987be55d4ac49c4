"""A dataset to be computed, and its division into parts that can be computed independently."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.control import Control

FORMAT_VERSION = 1

Part = tuple[slice, ...]
Arrays = dict[str, NDArray[Any]]


@functools.cache
def _versions() -> str:
    return json.dumps({name: metadata.version(name) for name in ("bandit_pp", "numba", "numpy")})


def provenance(kind: str, **records: Any) -> dict[str, Any]:
    """Attributes that netCDF and Zarr can hold: numbers and text as they are, the rest as JSON."""
    plain = {
        k: v if isinstance(v, str | int | float) else json.dumps(v, default=repr)
        for k, v in records.items()
    }
    return {"kind": kind, "format_version": FORMAT_VERSION, **plain, "versions": _versions()}


@dataclass(frozen=True)
class Plan:
    """A description of a dataset, and the function that fills it.

    Every variable starts with the ``leading`` dimensions. A *part* spans a range of the last
    leading dimension, and one index of each of the others.
    """

    leading: tuple[str, ...]
    variables: Mapping[str, tuple[tuple[str, ...], Any]]  # Further dimensions, and the dtype.
    coords: Mapping[str, Any]
    attrs: Mapping[str, Any]
    fill: Callable[[Part, Arrays, Control], None]
    work: float  # The progress that one index of the last leading dimension adds.
    unit: str
    steps: float  # Roughly how many loop steps that index takes.
    prepare: Callable[[], object]  # Checks and compiles, on the thread that hears Ctrl-C.
    given: Mapping[str, Any] = field(default_factory=dict)  # Variables that need no computing.

    def dims(self, name: str) -> tuple[str, ...]:
        """A variable's dimensions."""
        return self.leading + self.variables[name][0]

    def shape(self, name: str, part: Part = ()) -> tuple[int, ...]:
        """A variable's shape, within a part if one is given."""
        whole = tuple(len(self.coords[dim]) for dim in self.dims(name))
        return tuple(span.stop - span.start for span in part) + whole[len(part) :]

    def allocate(self, part: Part = ()) -> Arrays:
        """Zeroed arrays for a part, or for everything."""
        return {k: np.zeros(self.shape(k, part), dtype) for k, (_, dtype) in self.variables.items()}

    @property
    def length(self) -> int:
        """The length of the last leading dimension."""
        return len(self.coords[self.leading[-1]])

    @property
    def count(self) -> int:
        """The number of indices of all leading dimensions together."""
        return math.prod(len(self.coords[dim]) for dim in self.leading)

    @property
    def nbytes(self) -> int:
        """The size of the result."""
        return sum(
            math.prod(self.shape(k)) * np.dtype(v[1]).itemsize for k, v in self.variables.items()
        )

    @property
    def chunk(self) -> int:
        """A part's length for stores and clusters: about a second, and at most 32 MB."""
        limit = min(2e7 / self.steps, 32e6 * self.count / self.nbytes, self.length / 4)
        return max(int(limit), 1)

    def parts(self, chunk: int) -> list[Part]:
        """Divide the work."""
        outer = [
            [slice(i, i + 1) for i in range(len(self.coords[dim]))] for dim in self.leading[:-1]
        ]
        inner = [slice(i, min(i + chunk, self.length)) for i in range(0, self.length, chunk)]
        return list(itertools.product(*outer, inner))

    def compute(self, part: Part, control: Control | None = None) -> Arrays:
        """Compute one part into fresh arrays."""
        arrays = self.allocate(part)
        self.fill(part, arrays, control or Control())
        return arrays
