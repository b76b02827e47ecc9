"""Compile a helper only as far as LLVM's intermediate form.

Numba optimises every function and generates machine code for it, and then does both again inside each caller. A
helper is never called from Python, so only the kernel's turn is needed. That saves a quarter of a cold start.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnbuiltLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _UnbuiltLibrary(state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        # Numba finds a callee by its entry point, which must be some built-in function and is never called.
        entry_point = [result.fndesc].copy
        state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
