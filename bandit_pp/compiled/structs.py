"""Mutable records that Python and compiled code share by pointer.

A subclass of :class:`Struct` lists its fields as annotations: numbers, arrays, other structs,
lists of structs, and methods. A method is a slot that holds the address of a compiled function.
So one compiled loop serves every policy and family, users' own included, and a call costs about
as much as a virtual call in C++. Python owns the memory; compiled code only borrows it.

A subclass's layout starts with its base's, so it can stand wherever the base is expected.
"""

import ctypes
import functools
import hashlib
import math
import struct as packing
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from typing import Annotated, Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.errors import NumbaError
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, ConcreteTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Vector = Annotated[NDArray[np.float64], "f8", 1]
Matrix = Annotated[NDArray[np.float64], "f8", 2]
Cube = Annotated[NDArray[np.float64], "f8", 3]
Ints = Annotated[NDArray[np.int64], "i8", 1]
IntMatrix = Annotated[NDArray[np.int64], "i8", 2]
IntCube = Annotated[NDArray[np.int64], "i8", 3]

CompileError = NumbaError  # Raised on setting a method to a function that numba cannot compile.

_WORD = ir.IntType(64)
_PADDING = 16  # Words on each side of a buffer, so that no two threads write to one cache line.
_SCALARS = {int: types.int64, float: types.float64, np.uint64: types.uint64, type(None): types.none}
_LAYOUTS: dict[str, dict[str, tuple[int, Any]]] = {}  # By type name: each field's offset and type.


def zeros(*shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Allocate working memory for one thread."""
    padded = np.zeros(math.prod(shape) + 2 * _PADDING, dtype)[_PADDING:-_PADDING]
    return padded if len(shape) == 1 else padded.reshape(shape)


def vectors(size: int, *names: str) -> dict[str, Floats]:
    """Working memory of one length for several fields."""
    return {name: zeros(size) for name in names}


class _Pointer(types.Type):
    """The numba type of a struct."""

    plain: "_Pointer | None" = None  # For a guarded view, the type that it is a view of.


register_model(_Pointer)(models.OpaqueModel)


def _numba_type(hint: Any, owner: _Pointer) -> Any:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return types.Array(numba.from_dtype(np.dtype(args[1])), args[2], "C")
    if origin is list:
        return types.Array(args[0]._numba_type_, 1, "C")
    if origin is tuple:
        return types.Tuple([_numba_type(arg, owner) for arg in args])
    if origin is Callable:
        result = _numba_type(type(None) if args[1] is None else args[1], owner)
        return result(owner, *(_numba_type(arg, owner) for arg in args[0]))
    return _SCALARS.get(hint) or hint._numba_type_


def _type_name(cls: type, hints: dict[str, Any]) -> str:
    """A name that differs between layouts, and is the same in every process, for the disk cache."""
    fields = [f"{name}: {_numba_type(hint, _Pointer('self'))}" for name, hint in hints.items()]
    return f"{cls.__name__}_{hashlib.sha256(', '.join(fields).encode()).hexdigest()[:12]}"


def _register(type_name: str, layout: dict[str, tuple[int, Any]]) -> None:
    _LAYOUTS[type_name] = layout
    for name, (_, kind) in layout.items():
        if _is_method(kind):
            lower_builtin(f"{type_name}.{name}", _Pointer, types.VarArg(types.Any))(
                functools.partial(_call, name)
            )


class Struct:
    """Base of all shared records. Fields start at zero or empty. An unset method that returns
    nothing does nothing.
    """

    _numba_type_: ClassVar[Any]
    _size: ClassVar[int]
    _setters: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        hints = typing.get_type_hints(cls, include_extras=True)
        hints = {name: hint for name, hint in hints.items() if not name.startswith("_")}
        type_name = _type_name(cls, hints)
        cls._numba_type_ = _Pointer(type_name)
        layout, offset = {}, 0
        for name, hint in hints.items():
            kind = _numba_type(hint, cls._numba_type_)
            layout[name] = offset, kind
            setattr(cls, name, _field(name, offset, kind))
            offset += 1 + getattr(kind, "ndim", 0)
        cls._size, cls._setters = offset, {name: getattr(cls, name).fset for name in hints}
        _register(type_name, layout)

    def __init__(self, **fields: Any) -> None:
        self._occupy(bytearray(8 * (self._size + 2 * _PADDING)), {})
        for name, value in fields.items():
            self._setters[name](self, value)

    def _occupy(self, memory: bytearray, held: dict[str, Any]) -> None:
        self._memory, self._held = memory, held
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + 8 * _PADDING

    def clone(self) -> typing.Self:
        """A struct with the same fields. Arrays and inner structs are shared, not copied."""
        other = object.__new__(type(self))
        other._occupy(self._memory[:], self._held.copy())
        return other

    def set(self, **fields: Any) -> None:
        """Set fields by name. Setting a method compiles it."""
        for name, value in fields.items():
            self._setters[name](self, value)

    def inherit(self, base: type["Struct"], **methods: Any) -> None:
        """Set methods that were written for a base, so that they are not compiled again."""
        for name, method in methods.items():
            getattr(base, name).fset(self, method)

    def __reduce__(self) -> Any:
        raise TypeError("A struct holds addresses, so it cannot be copied or pickled.")


def upcast[S: Struct](struct: S, base: type[Struct]) -> S:
    """Make a struct enter kernels as its base, so that they compile once for all subclasses.

    Its methods still receive it as its own subclass.
    """
    vars(struct)["_numba_type_"] = base._numba_type_
    return struct


def _view(plain: _Pointer, opened: dict[_Pointer, Collection[str]]) -> _Pointer:
    layout = {}
    for name, (offset, kind) in _LAYOUTS[plain.name].items():
        if name not in opened.get(plain, ()):
            if _is_method(kind):
                continue
            if isinstance(kind, _Pointer):
                kind = _view(kind, opened)
            elif isinstance(kind, types.Array):
                is_list = isinstance(kind.dtype, _Pointer)
                kind = kind.copy(_view(kind.dtype, opened) if is_list else None, readonly=True)
        layout[name] = offset, kind
    view = _Pointer(f"guarded_{plain.name}")
    view.plain = plain
    _register(view.name, layout)
    return view


def guard(base: type[Struct], opened: Mapping[type[Struct], Collection[str]]) -> Any:
    """Build a compiled function that turns a ``base`` into a view of it for users' code.

    All that can be reached from the view is read-only and has no methods, but for the ``opened``
    arrays, structs and methods. Reading a struct that is not set is an error.
    """
    view = _view(base._numba_type_, {cls._numba_type_: names for cls, names in opened.items()})

    def guarded(context: Any, struct: Any) -> Any:
        return view(struct), _same_address

    return intrinsic(guarded)


def _same_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return args[0]


@intrinsic
def unguarded(context: Any, struct: Any) -> Any:
    """In compiled code, the struct behind a view."""
    return (getattr(struct, "plain", None) or struct)(struct), _same_address


def _is_method(kind: Any) -> bool:
    return hasattr(kind, "return_type")


def _entry(function: Any, signature: Any) -> int:
    function.compile(signature)
    result = function.overloads[signature.args]
    if result.signature != signature:
        raise TypeError(f"{function.__name__} has the type {result.signature}, not {signature}.")
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _field(name: str, offset: int, kind: Any) -> property:
    """The Python side of a field. A problem sets thousands, so each kind has its own setter."""
    start, words = 8 * (_PADDING + offset), 1 + getattr(kind, "ndim", 0)
    code = {"float64": "d", "uint64": "Q"}.get(getattr(kind, "name", ""), f"{words}q")
    layout, cast = packing.Struct(code), float if code == "d" else int
    dtype = getattr(getattr(kind, "dtype", None), "name", None)
    entry = functools.lru_cache(maxsize=256)(lambda function: _entry(function, kind))

    def set_number(self: Struct, value: Any) -> None:
        layout.pack_into(self._memory, start, cast(value))

    def set_array(self: Struct, value: Any) -> None:
        data = self._held[name] = np.ascontiguousarray(value, dtype)
        layout.pack_into(self._memory, start, data.ctypes.data, *data.shape)

    def set_list(self: Struct, value: Any) -> None:
        data = np.array([item._address for item in value], np.int64)
        self._held[name], self._held[name + " addresses"] = value, data
        layout.pack_into(self._memory, start, data.ctypes.data, len(data))

    def set_method(self: Struct, value: Any) -> None:
        layout.pack_into(self._memory, start, 0 if value is None else entry(value))
        self._held[name] = value

    def set_struct(self: Struct, value: Any) -> None:
        layout.pack_into(self._memory, start, 0 if value is None else value._address)
        self._held[name] = value

    if isinstance(kind, types.Number):
        return property(lambda self: layout.unpack_from(self._memory, start)[0], set_number)
    if isinstance(kind, types.Array):
        setter = set_list if isinstance(kind.dtype, _Pointer) else set_array
    else:
        setter = set_method if _is_method(kind) else set_struct
    return property(lambda self: self._held.get(name), setter)


@unbox(_Pointer)
def _unbox(kind: _Pointer, obj: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(obj, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _Pointer

    def generic_resolve(self, owner: _Pointer, name: str) -> Any:
        _, kind = _LAYOUTS[owner.name].get(name, (0, None))
        if not _is_method(kind):
            return kind
        method = kind.replace(args=kind.args[1:], recvr=owner)
        members = {"key": f"{owner.name}.{name}", "cases": [method]}
        return types.BoundFunction(type("Method", (ConcreteTemplate,), members), owner)


def _slot(builder: Any, base: Any, offset: int, stored: Any) -> Any:
    word = builder.gep(builder.bitcast(base, _WORD.as_pointer()), [_WORD(offset)], inbounds=True)
    return builder.bitcast(word, stored.as_pointer())


def _fixed(builder: Any, slot: Any) -> Any:
    """Load a word that only Python sets, so that LLVM may keep it in a register."""
    value = builder.load(slot)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _refuse_null(context: Any, builder: Any, pointer: Any, message: str) -> None:
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, pointer)):
        context.call_conv.return_user_exc(builder, ValueError, (message,))


@lower_getattr_generic(_Pointer)
def _get(context: Any, builder: Any, owner: _Pointer, base: Any, name: str) -> Any:
    offset, kind = _LAYOUTS[owner.name][name]
    if not isinstance(kind, types.Array):
        slot = _slot(builder, base, offset, context.get_value_type(kind))
        if not isinstance(kind, _Pointer):
            return builder.load(slot)
        struct = _fixed(builder, slot)
        if owner.plain:
            _refuse_null(
                context, builder, struct, f"{name} is not set in this problem. Do without it."
            )
        return struct
    view = context.make_array(kind)(context, builder)
    data = _fixed(builder, _slot(builder, base, offset, view.data.type))
    shape = [_fixed(builder, _slot(builder, base, offset + 1 + k, _WORD)) for k in range(kind.ndim)]
    strides = [_WORD(8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(view, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None)
    return view._getvalue()


@lower_setattr_generic(_Pointer)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, kind = _LAYOUTS[signature.args[0].name][name]
    if not isinstance(kind, types.Number):
        raise CompileError(f"{name} cannot be replaced. Write into it, as in {name}[:] = ...")
    if signature.args[0].plain:
        raise CompileError(f"{name} is read-only. Keep your own numbers in state.memory.")
    value = context.cast(builder, args[1], signature.args[1], kind)
    builder.store(value, _slot(builder, args[0], offset, value.type))


def _call(name: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    offset, kind = _LAYOUTS[signature.args[0].name][name]
    convention = context.call_conv
    stored = convention.get_function_type(kind.return_type, kind.args).as_pointer()
    target = _fixed(builder, _slot(builder, args[0], offset, stored))
    optional = kind.return_type == types.none
    if not optional:
        message = f"{name}() is not available here. List it in the policy's `needs`."
        _refuse_null(context, builder, target, message)
    with builder.if_then(cgutils.is_not_null(builder, target)) if optional else nullcontext():
        status, result = convention.call_function(
            builder, target, kind.return_type, kind.args, args
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
    return context.get_dummy_value() if optional else result
