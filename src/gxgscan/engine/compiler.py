"""Two changes to how Numba builds machine code. Neither changes a result."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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
