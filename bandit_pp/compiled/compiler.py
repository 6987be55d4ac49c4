"""Compile functions with numba, and cache them on disk under a digest of their source.

numba's own cache watches one file and never hits for a closure. Ours is keyed on the function's
file, the files of the kernels that it closes over, and all that those import, so an edit cannot
leave stale code. Code generated from a model is keyed on a digest of that code. Users' own Python
functions are never cached.
"""

import contextlib
import functools
import hashlib
import logging
import math
import pickle
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import config, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

_PACKAGE = Path(__file__).parents[1]
_BOUNDSCHECK = config.BOUNDSCHECK  # numba's setting from the environment.
_IMPORT = re.compile(r"^from bandit_pp([\w.]*) import (\([^)]*\)|.*)", re.M)
_MOST_MODEL_FILES = 5000  # Enough for some 200 models, in about 100 MB.


@functools.cache
def imported_by(path: Path) -> frozenset[Path]:
    """A file, and every file of the package that it imports at the top, however indirectly."""
    found = {path}
    for module, names in _IMPORT.findall(path.read_text("utf-8")):
        place = _PACKAGE.joinpath(*module.split("."))
        for name in re.findall(r"(\w+)(?: as \w+)?", names.partition("#")[0]):
            options = place / f"{name}.py", place.with_suffix(".py"), place / "__init__.py"
            found |= imported_by(next(filter(Path.is_file, options)))
    return frozenset(found)


@functools.cache
def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


class _Files(IndexDataCacheFile):
    """Cache files that each hold their own key and checksum, since the index is unreliable.

    numba writes the index first and reuses file names. After a failed write, or a race with another
    process, the index points to the code of an older source or of another signature.
    """

    def _label(self, key: Any, code: bytes) -> Any:
        return self._version, self._source_stamp, key, hashlib.sha256(code).digest()

    def save(self, key: Any, data: Any) -> None:
        code = self._dump(data)
        super().save(key, (self._label(key, code), code))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # The file is absent or damaged: compile afresh.
            label, code = super().load(key)
            if label == self._label(key, code):
                return pickle.loads(code)
        return None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # It is cut short, or names the classes of another release.
            return {}


class _Notice:
    """Says once that the package is compiling, when that has gone on for a while."""

    began = latest = -math.inf
    given = False

    @classmethod
    def compiling(cls) -> None:
        now = time.monotonic()
        cls.began, cls.latest = now if now - cls.latest > 5 else cls.began, now
        if now - cls.began > 1.5 and not cls.given:
            cls.given = True
            logging.getLogger("bandit_pp").warning(
                "bandit_pp is compiling what this call needs. That can take a minute, and the "
                "result is kept on disk for next time."
            )


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any], sources: set[Path]) -> None:
        super().__init__(function)
        files = sorted(set().union(*map(imported_by, sources)))
        self._stamp = hashlib.sha256(b"".join(map(_digest, files))).hexdigest()[:24]
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, self._stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (found := super().load_overload(sig, target_context)) is None:
            _Notice.compiling()
        return found

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs time, not the result.
            super().save_overload(sig, data)


class _ModelCache(_Cache):
    """The cache of one generated function. It lies beside that of the package's own code."""

    def __init__(self, digest: str) -> None:
        here = Path(__file__)
        super().__init__(generated, {here.with_name("tape.py"), here.with_name("random.py")})
        name = f"model-{digest}.{sys.implementation.cache_tag}"
        self._cache_file = _Files(self._cache_path, name, self._stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        if data.library.has_dynamic_globals or data.lifted:  # It holds addresses of this process.
            return
        super().save_overload(sig, data)
        with contextlib.suppress(OSError):
            files = list(Path(self._cache_path).glob("model-*.nb?"))
            if len(files) > _MOST_MODEL_FILES:
                for file in sorted(files, key=lambda each: each.stat().st_mtime)[: len(files) // 4]:
                    file.unlink()


class Kernel(CPUDispatcher):
    """A compiled function that remembers which files it came from."""

    sources: set[Path]

    @global_compiler_lock
    def compile(self, sig: Any) -> Any:
        # Only numba's global switch also checks indices in the ``njit`` functions that users call.
        before = config.BOUNDSCHECK
        config.BOUNDSCHECK = self.targetoptions.get("boundscheck") or _BOUNDSCHECK
        try:
            return super().compile(sig)
        finally:
            config.BOUNDSCHECK = before

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # One version serves every literal argument.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


def _build(function: Any, **options: Any) -> Any:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [cell for cell in cells if isinstance(cell, Kernel)]
    # Specialisations of one closure need distinct names, for their symbols and cache files.
    tags = [f"{c.__module__}.{c.__qualname__}" if isinstance(c, Kernel) else repr(c) for c in cells]
    if tags:
        function.__qualname__ += "_" + hashlib.sha256(" ".join(tags).encode()).hexdigest()[:12]
    options = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True} | options
    compiled = Kernel(function, targetoptions={"error_model": "numpy", **options})
    compiled.sources = {Path(function.__code__.co_filename)}.union(*(p.sources for p in parts))
    if all(path.is_relative_to(_PACKAGE) for path in compiled.sources):
        with contextlib.suppress(RuntimeError):  # No folder is writable: compile each time.
            compiled._cache = _Cache(function, compiled.sources)
    return compiled


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates nothing, without reference counting."""
    return _build(function, _nrt=False)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a small helper that only other kernels call."""
    return _build(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def reordering[F: Callable[..., Any]](function: F) -> F:
    """Compile a small helper whose sums may be taken in any order, and so be vectorised."""
    options = {"forceinline": True, "no_cpython_wrapper": True}
    return _build(function, _nrt=False, fastmath={"reassoc", "contract"}, **options)


def compile_for(function: Any, *arguments: Any) -> None:
    """Compile a function for these arguments now, without calling it."""
    function.compile(tuple(map(function.typeof_pyval, arguments)))


def in_python[F: Callable[..., Any]](function: F) -> F:
    """The plain function behind a compiled one."""
    return function.py_func  # type: ignore[attr-defined]


def viewing[F: Callable[..., Any]](function: F) -> F:
    """Compile a small helper that returns a view. numba allows that only where it may allocate."""
    return _build(function, _nrt=True, forceinline=True, no_cpython_wrapper=True)


def internal[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other kernels call."""
    return _build(function, _nrt=False, no_cpython_wrapper=True)


def allocating[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that may create arrays."""
    return _build(function, _nrt=True)


def foreign[F: Callable[..., Any]](function: F, checked: bool = True) -> F:
    """Compile code from outside the package. Checked code may also create arrays."""
    if isinstance(function, Kernel):
        return function
    return _build(getattr(function, "py_func", function), _nrt=checked, boundscheck=checked)


def generated(function: Any, digest: str | None, from_python: bool = False) -> Any:
    """Compile generated code, which may call PyTensor's operations. Those may allocate.

    With a ``digest`` of everything that its result depends on, it is cached on disk.
    """
    function.__qualname__ += f"_{digest}"  # Cached code must not share a symbol with other code.
    compiled = _build(function, _nrt=True, no_cpython_wrapper=not from_python)
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _ModelCache(digest) if digest else compiled._cache
    return compiled
