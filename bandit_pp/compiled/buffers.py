"""Arrays that compiled code can grow."""

from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic

from bandit_pp.compiled.compiler import inline, internal, kernel, viewing
from bandit_pp.compiled.structs import Matrix, Struct, Vector

_reallocate = types.ExternalFunction("realloc", types.intp(types.intp, types.intp))
_free = types.ExternalFunction("free", types.void(types.intp))
_KEPT = 4096  # A buffer of more numbers than this gives its memory back when it is cleared.


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float64)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(address), build


class Buffer(Struct):
    """A list of floats. A view of it is valid until it next grows."""

    address: int
    capacity: int
    size: int

    def __init__(self) -> None:
        super().__init__()
        self._release = release  # Kept at hand for when the interpreter shuts down.
        release(self)  # Compiled now, since a finaliser is no place for that.

    def __del__(self) -> None:
        self._release(self)


@kernel
def release(buffer: Buffer) -> None:
    """Empty a buffer and give its memory back."""
    _free(buffer.address)
    buffer.address = buffer.capacity = buffer.size = 0


@inline
def clear(buffer: Buffer) -> None:
    """Empty a buffer."""
    if buffer.capacity > _KEPT:
        release(buffer)
    buffer.size = 0


@internal
def _grow(buffer: Buffer, size: int) -> None:
    capacity = max(size, buffer.capacity + buffer.capacity // 2, 64)
    address = _reallocate(buffer.address, 8 * capacity)
    if not address:
        raise MemoryError("The observations do not fit in memory. Use a shorter horizon.")
    buffer.address, buffer.capacity = address, capacity


@inline
def resize(buffer: Buffer, size: int) -> None:
    """Set the length. New entries are uninitialised."""
    if size > buffer.capacity:
        _grow(buffer, size)
    buffer.size = size


@viewing
def entries(buffer: Buffer) -> Vector:
    """A view of the numbers."""
    return numba.carray(_pointer(buffer.address), (buffer.size,), np.float64)


@viewing
def records(buffer: Buffer, width: int) -> Matrix:
    """A view of the numbers as rows."""
    return numba.carray(_pointer(buffer.address), (buffer.size // width, width), np.float64)


@inline
def append(buffer: Buffer, value: float) -> None:
    """Add a number."""
    resize(buffer, buffer.size + 1)
    entries(buffer)[buffer.size - 1] = value
