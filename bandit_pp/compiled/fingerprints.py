"""Digests of users' code, with the outside values that it reads.

Compilation freezes those values, so compiled code is reused only while they are unchanged.
"""

import hashlib
import inspect
import pickle
import sysconfig
from collections.abc import Collection
from pathlib import Path
from typing import Any

_LIBRARIES = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)


def fingerprint(value: Any, names: Collection[str] = (), depth: int = 6) -> str:
    """Digest a value. Of a module, class or object, ``names`` are the attributes that matter."""
    value = getattr(value, "py_func", value) if callable(value) else value
    parts = [getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else ""]
    if inspect.isfunction(value):
        if depth and (depth == 6 or not value.__code__.co_filename.startswith(_LIBRARIES)):
            parts = _of_function(value, depth - 1)
    elif isinstance(value, tuple | list | dict) and depth:
        entries = value.items() if isinstance(value, dict) else value
        parts += [fingerprint(entry, names, depth - 1) for entry in entries]
    elif isinstance(value, int | float | str | None):
        parts.append(repr(value))
    else:
        if not (inspect.ismodule(value) or inspect.isclass(value)):
            try:
                parts.append(hashlib.sha256(pickle.dumps(value)).hexdigest())
            except Exception:  # Pickling fails in many ways; rely on the attributes then.
                parts.append(type(value).__qualname__)
        if depth and not str(
            vars(value).get("__file__") if inspect.ismodule(value) else ""
        ).startswith(_LIBRARIES):
            found = [inspect.getattr_static(value, name, None) for name in names]
            parts += [
                fingerprint(each, names, min(depth - 1, 2)) for each in found if each is not None
            ]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def _of_function(function: Any, depth: int) -> list[str]:
    codes, parts = [function.__code__], []
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        constants = [c for c in code.co_consts if not inspect.iscode(c)]
        constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in constants]
        parts.append(repr((code.co_code, constants, code.co_names)))
    names = sorted({name for code in codes for name in code.co_names})
    outside = [
        function.__defaults__,
        function.__kwdefaults__,
        *map(function.__globals__.get, names),
    ]
    outside += [cell.cell_contents for cell in function.__closure__ or ()]
    return parts + [fingerprint(value, names, depth) for value in outside]
