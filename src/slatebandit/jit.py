"""How kernels are compiled, cached and called."""

import contextlib
import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import typeof_impl
from numpy.typing import NDArray
from platformdirs import user_cache_path

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])

_config: Any = numba.config


@functools.cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """Return a file's text, and the files of this package that it imports from."""
    text, imported = path.read_bytes(), []
    for name in re.findall(rb"^from slatebandit\.([\w.]+) import", text, re.MULTILINE):
        stem = Path(__file__).parent.joinpath(*name.decode().split("."))
        imported += sorted(stem.glob("*.py")) or [stem.with_suffix(".py")]
    return text, imported


@functools.cache
def _cache_folder(path: Path) -> str:
    """Return a writable folder named by a file and all that it imports, or "" if there is none.

    Numba's own cache misses a change to a kernel or a constant that comes from another file.
    """
    paths, digest = [path], hashlib.sha256()
    for known in paths:
        text, imported = _source(known)
        digest.update(text)
        paths += [other for other in imported if other not in paths]
    folder = Path(_config.CACHE_DIR or user_cache_path("slatebandit")) / digest.hexdigest()[:16]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else ""


class _Kernel:
    """Two compilations, each made when it is first needed.

    Most kernels are called only by others, and the code that unpacks Python's arguments would take
    longer to compile than they do.
    """

    def __init__(self, function: Callable[..., Any], fastmath: set[str]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.fastmath = function, fastmath

    __call__ = property(attrgetter("outer"))  # as a method would do, without its frame

    @functools.cached_property
    def outer(self) -> Any:
        """The one that Python calls."""
        return self._dispatcher("outer")

    @functools.cached_property
    def inner(self) -> Any:
        """The one that kernels call."""
        return self._dispatcher("inner", no_cpython_wrapper=True)

    def _dispatcher(self, name: str, **options: Any) -> Any:
        options |= {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
        folder = _cache_folder(Path(self.function.__code__.co_filename))
        with global_compiler_lock:
            theirs, _config.CACHE_DIR = _config.CACHE_DIR, str(Path(folder, name))
            try:
                return numba.njit(cache=bool(folder), fastmath=self.fastmath, **options)(
                    self.function
                )
            finally:
                _config.CACHE_DIR = theirs


typeof_impl.register(_Kernel, lambda held, context: typeof_impl(held.inner, context))


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the result on disk.

    A kernel runs without Numba's reference counts, which would cost more than most rounds do.
    So it cannot allocate: its scratch space comes in its arguments.
    """
    return cast(Function, _Kernel(function, set()))


def vector_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered, so that they run on vector units."""
    return cast(Function, _Kernel(function, {"reassoc", "contract", "nsz", "arcp"}))


def direct(function: Function, *arguments: object) -> Function:
    """Return a kernel's entry for arguments typed like these, which it then takes unchecked.

    Working out the type of a tuple of arrays takes 2 µs a call; the entry takes 0.1 µs.
    """
    if _config.DISABLE_JIT:
        return function
    return cast(Function, cast(Any, function).outer.compile(tuple(map(numba.typeof, arguments))))


def unchecked(function: Function) -> Function:
    """Return a function that calls the kernel's `direct` entry for its first call's types.

    Every later call must pass the same types, and arrays just as contiguous.
    """
    entry = None

    def call(*arguments: object) -> object:
        nonlocal entry
        entry = entry or direct(function, *arguments)
        return entry(*arguments)

    return cast(Function, call)


class _Notice(event.Listener):
    """Explains the first compilation's pause to someone at a terminal."""

    given = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__ or ""
        if ours.startswith("slatebandit") and not self.given and os.isatty(2):
            self.given = True
            print("slatebandit: compiling kernels; later runs skip this", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]
