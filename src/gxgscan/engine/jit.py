"""How kernels are compiled and cached, and the aligned memory that they work on.

Every compiled function has one of the five decorators below. Numba compiles a function again for each
literal that it is called with, so kernels pass `int64(0)` or `boolean(True)`. An index that cannot be
negative is made unsigned where Numba's check for negative indices would cost time.

`_RoutineCompiler` and `_KernelCache` use private parts of Numba, which is why its version has a ceiling.
docs/engine.md says what they buy.
"""

import hashlib
import math
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import event, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numpy.typing import DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = NDArray[Any]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""A function like `map`, which may use threads."""

CACHE_LINE = 64
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
"""Without reference counts (_nrt) a kernel cannot allocate, so its caller hands it scratch arrays."""


@cache
def cache_folder() -> Path | None:
    """Return the folder for the kernels of this source, compiler and options, or None without a home.

    Its name depends on every file of the engine, since a kernel holds the code of all that it calls.
    """
    options = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_"))
    versions = sys.version, sys.prefix, numba.__version__, llvmlite.__version__
    digest = hashlib.sha256(repr((versions, options)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    try:
        caches = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        return Path(caches or Path.home() / ".cache") / "gxgscan" / digest.hexdigest()[:16]
    except RuntimeError:
        return None


class _KernelCache(NullCache):  # type: ignore[misc]
    """Keeps one kernel's machine code on disk, in one file for each signature and CPU.

    A file is a SHA-256 checksum of its name and its contents, followed by those contents. A file that
    fails the check is never unpickled or run: the kernel is compiled again, and the file replaced. There
    is no index, and a file appears in one step, so processes that share the folder need no lock.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode())
        return self._folder / f"{self._name}.{key.hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None to have Numba compile it."""
        path = self._path(signature, context.codegen())
        with suppress(OSError), path.open("rb") as file:
            checksum, contents = file.read(hashlib.sha256().digest_size), file.read()
            if checksum == _checksum(path, contents):
                return CompileResult._rebuild(context, *pickle.loads(contents))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save a kernel if the disk allows. If it does not, the next process compiles it again."""
        assert not compiled.library.has_dynamic_globals, "addresses would not hold in another process"
        path, contents = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as staging:
                unfinished = Path(staging) / path.name
                unfinished.write_bytes(_checksum(path, contents) + contents)
                unfinished.replace(path)


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


class _RoutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The code of a function that only kernels call, which is optimised only as a part of them.

    Numba would optimise and assemble it once alone, and again for each function above it.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for shared, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration:
                # The kernels link the copy, and what is internal and unused is dropped at once.
                shared.linkage, own.linkage = "linkonce_odr", "internal"
        super()._optimize_final_module()


class _RoutineCompiler(Compiler):  # type: ignore[misc]
    """Numba's compiler, with a `_RoutineLibrary` to hold the code."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _RoutineLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def _callee(function: Function, *, forceinline: bool) -> Function:
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": forceinline}
    return cast(Function, numba.njit(pipeline_class=_RoutineCompiler, **options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if folder := cache_folder():
        dispatcher._cache = _KernelCache(folder, function)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. It stays a function, unless LLVM chooses to inline it."""
    return _callee(function, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a function into its callers, so that vectors stay in registers."""
    return _callee(function, forceinline=True)


def pasted(function: Function) -> Function:
    """Paste a function's text into its callers. Only such a function may return part of an array."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def unrolled(function: Function) -> Function:
    """Compile a routine four times, for a first argument of 2, of 3, of 4 and of any other value.

    Loops over the states of a feature are so short that only unrolled ones are fast.
    """
    body, int64 = inline(function), numba.int64

    def choose(n_states: int, *rest: Any) -> Any:
        if n_states == 2:
            return body(int64(2), *rest)
        if n_states == 3:
            return body(int64(3), *rest)
        if n_states == 4:
            return body(int64(4), *rest)
        return body(n_states, *rest)

    # Kernels from the cache are linked by name.
    choose.__qualname__ = f"{function.__name__}_unrolled"
    return cast(Function, inline(choose))


@contextmanager
def compile_clock() -> Iterator[Callable[[], float]]:
    """Yield a function that returns the seconds spent on compiling or loading kernels since."""
    listener = event.TimingListener()
    with event.install_listener("numba:compiler_lock", listener):
        yield lambda: listener.duration if listener.done else 0.0


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._waiting = [announce]

    def on_start(self, _: Any) -> None:
        if self._waiting:
            self._waiting.pop()()

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, if a kernel turns out not to be in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
