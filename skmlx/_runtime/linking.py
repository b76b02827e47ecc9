"""Numba's pipeline, shortened for a quicker cold start."""

import contextlib
import functools
import gc
import threading
from collections.abc import Iterator
from typing import Any

import numba
from numba.core import transforms, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.postproc import PostProcessor, VariableLifetime
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import _OverloadFunctionTemplate, infer, infer_global, make_overload_template

_resolve_call, _trace_lifetimes = types.Function.get_call_type, PostProcessor.run
_resolved: dict[Any, tuple[Any, Any]] = {}


def _resolve_call_once(function: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Numba tries every template of an operator at each use, in each round of typing, and again to lower it."""
    flags = ConfigStack().top()
    inherited = flags.nrt, bool(flags.fastmath), flags.error_model, flags.forceinline
    key = function, tuple(args), tuple(dict(keywords).items()), inherited
    if key not in _resolved:
        signature = _resolve_call(function, context, args, keywords)
        _resolved[key] = signature, function.get_impl_key(signature)
    signature, function._impl_keys[signature.args] = _resolved[key]
    return signature


def _trace_lifetimes_if_needed(processor: Any, *args: Any, **kwargs: Any) -> None:
    """Most passes end by finding where each variable dies, which matters only to reference counts and generators."""
    code = processor.func_ir
    if ConfigStack().top().nrt or code.is_generator:
        _trace_lifetimes(processor, *args, **kwargs)
    else:
        code.blocks = transforms.canonicalize_cfg(code.blocks)
        code.variable_lifetime, code.generator_info = VariableLifetime(code.blocks), None


def _link_only(template: Any) -> Any:
    """The decorator for overloads, such as Numba's own of `min` and `int`."""
    return functools.partial(numba.jit, pipeline_class=_LinkOnlyCompiler)


def _in_this_thread(shortcut: Any, otherwise: Any) -> Any:
    """Some of Numba runs outside the compiler's lock, as when another thread defines a `@stencil`."""
    thread = threading.get_ident()
    return lambda *args, **kwargs: (shortcut if threading.get_ident() == thread else otherwise)(*args, **kwargs)


@contextlib.contextmanager
def _shortcuts() -> Iterator[None]:
    """In force only while a kernel holds Numba's compiler lock, so other libraries compile as they always do."""
    with contextlib.ExitStack() as undo:
        for owner, name, shortcut in [
            (types.Function, "get_call_type", _resolve_call_once),
            (PostProcessor, "run", _trace_lifetimes_if_needed),
            (_OverloadFunctionTemplate, "_get_jit_decorator", _link_only),
        ]:
            undo.callback(setattr, owner, name, before := getattr(owner, name))
            setattr(owner, name, _in_this_thread(shortcut, before))
        if gc.isenabled():  # it would spend a tenth of the time going over the compiler's live objects
            undo.callback(gc.enable)
            gc.disable()
        yield


class _Library(JITCodeLibrary):
    """Numba would also set up LLVM's passes for each function that is only declared, which is nine in ten."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _UnbuiltLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _shortcuts():
            return super().compile_extra(function)


class _LinkOnlyCompiler(Compiler):
    """Takes a helper only as far as LLVM's intermediate form, which saves a quarter of the time.

    Numba optimises every function and generates machine code for it, and then does both again inside each caller. A
    helper is never called from Python, so only the kernel's turn is needed.
    """

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = state.flags.no_cpython_wrapper = state.flags.no_cfunc_wrapper = True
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
    options = options | {"nopython": True, "pipeline_class": _LinkOnlyCompiler}
    template = make_overload_template(function, lambda *args, **kwargs: function, options, strict=False, inline="never")
    template._get_impl = _implementation
    infer_global(function, types.Function(infer(template)))
