"""Where compiled kernels are kept between runs."""

import fcntl
import hashlib
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numpy.typing import DTypeLike, NDArray


@cache
def cache_folder() -> Path | None:
    """A folder for this engine's source and compiler options, or None if it cannot be written.

    Numba checks only the file that defines a kernel, so it would miss an edit to a callee.
    """
    options = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_"))
    digest = hashlib.sha256(repr((sys.version, sys.prefix, options)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    try:
        caches = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        folder = Path(caches or Path.home() / ".cache") / "gxgscan" / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


# Two changes to how Numba builds machine code. Neither changes a result.


CACHE_LINE = 64


class _Aligned(JITCodeLibrary):  # type: ignore[misc]
    """Without an aligned stack, the vectors that LLVM spills to it straddle cache lines and pages."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.alignstack = CACHE_LINE
                function.attributes.add("nounwind")  # llvmlite leaves out an alignment that stands alone.
        super().add_ir_module(module)


class _Part(_Aligned):
    """Code that only kernels call. Numba would optimise and assemble it again for each function above it."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for shared, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration:
                # The kernels link the copy, and what is internal and unused is dropped at once.
                shared.linkage, own.linkage = "linkonce_odr", "internal"
        super()._optimize_final_module()


class KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        kind = _Part if self.state.flags.no_cpython_wrapper else _Aligned
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


# The compiler options of every kernel, and the memory that kernels like.
#
# Numba compiles a routine again for each literal that it is called with, so kernels pass `int64(0)`
# or `boolean(True)`. An index that cannot be negative is made unsigned where the check would cost.


Function = TypeVar("Function", bound=Callable[..., Any])
Array = NDArray[Any]

# Without reference counts (_nrt) a kernel cannot allocate, so its caller hands it scratch arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which takes a third of a second."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Two processes that save at once could otherwise give one file name to different machine code."""
        try:
            self._impl.locator.ensure_cache_path()
            with open(f"{self.cache_path}.lock", "w") as lock:  # noqa: PTH123
                fcntl.flock(lock, fcntl.LOCK_EX)
                super().save_overload(signature, compiled)
        except OSError:
            pass  # A full disk only means compiling again next time.


def _part(function: Function, *, forceinline: bool) -> Function:
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": forceinline}
    return cast(Function, numba.njit(pipeline_class=KernelCompiler, **options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk."""
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    if folder := cache_folder():
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        dispatcher._cache = _KernelCache(function)
        numba.config.CACHE_DIR = users_folder
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. By default it would inherit its caller's inlining."""
    return _part(function, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a function into its callers, so that vectors stay in registers."""
    return _part(function, forceinline=True)


def pasted(function: Function) -> Function:
    """Paste a function's text into its callers. Only such a function may return part of an array."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def unrolled(function: Function) -> Function:
    """Compile a routine three times, for a first argument of 2, of 3 and of any other value.

    Loops over the states of a feature are so short that only unrolled ones are fast.
    """
    body, int64 = inline(function), numba.int64

    def choose(n_states: int, *rest: Any) -> Any:
        if n_states == 2:
            return body(int64(2), *rest)
        if n_states == 3:
            return body(int64(3), *rest)
        return body(n_states, *rest)

    # Kernels from the cache are linked by name.
    choose.__qualname__ = f"{function.__name__}_unrolled"
    return cast(Function, inline(choose))


@contextmanager
def compile_clock() -> Iterator[Callable[[], float]]:
    """Gives a function that tells how long kernels have been compiled or loaded since."""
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
    """Calls `announce` once, if a kernel turns out not to be in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
