"""Numba's pipeline, shortened for a quicker cold start."""

import gc
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import infer, infer_global, make_overload_template


class KernelCompiler(Compiler):
    """Pauses the garbage collector, which would spend a tenth of the time going over the compiler's live objects."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class _UnbuiltLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkOnlyCompiler(Compiler):
    """Takes a helper only as far as LLVM's intermediate form, which saves a quarter of the time.

    Numba optimises every function and generates machine code for it, and then does both again inside each caller. A
    helper is never called from Python, so only the kernel's turn is needed.
    """

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _UnbuiltLibrary(state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        # Numba finds a callee by its entry point, which must be some built-in function and is never called.
        entry_point = [result.fndesc].copy
        state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


def _implementation(template: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """Numba would compile a helper anew for each set of its callers' flags, but it inherits only `nrt`."""
    key = template.context, tuple(args), tuple(keywords.items()), getattr(ConfigStack.top_or_none(), "nrt", True)
    return template._impl_cache.get(key) or template._build_impl(key, args, keywords)


def register_helper(function: Any, options: dict[str, Any]) -> None:
    """`numba.extending.overload`, for a function that is its own implementation."""
    options = options | {"nopython": True, "no_cpython_wrapper": True, "pipeline_class": _LinkOnlyCompiler}
    template = make_overload_template(function, lambda *args, **kwargs: function, options, strict=False, inline="never")
    template._get_impl = _implementation
    infer_global(function, types.Function(infer(template)))
