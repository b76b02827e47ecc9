"""Rare branches of a large kernel, which are compiled when they are first reached.

The caller holds a null pointer for each. On finding it so, it takes the GIL and asks Python for the code. So a GPU
kernel cannot call one.
"""

import functools
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from skmlx._runtime.jit import Function, kernel

_RESULTS = {None: types.void, bool: types.boolean, int: types.int64, float: types.float64}
KERNELS: dict[Function, Any] = {}


def _address(function: Function, signature: Any) -> int:
    KERNELS[function].compile(signature)
    result = KERNELS[function].overloads[signature.args]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _call(function: Function, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    convention, python = context.call_conv, context.get_python_api(builder)
    pointer = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, builder.module.get_unique_name("code"))
    pointer.linkage, pointer.initializer = "internal", cgutils.voidptr_t(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(pointer))):
        gil = python.gil_ensure()
        request = python.unserialize(python.serialize_object(functools.partial(_address, function, signature)))
        address = python.call_function_objargs(request, [])
        python.decref(request)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            python.gil_release(gil)
            convention.return_exc(builder)
        builder.store(python.long_as_voidptr(address), pointer)
        python.decref(address)
        python.gil_release(gil)
    kind = convention.get_function_type(signature.return_type, signature.args).as_pointer()
    code = builder.bitcast(builder.load(pointer), kind)
    status, result = convention.call_function(builder, code, signature.return_type, signature.args, args)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def on_demand(function: Function) -> Any:
    """As `helper`, for a function annotated to return None or a number. Compiling may raise, as at Ctrl-C."""
    KERNELS[function] = kernel(function)

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kwargs: Any) -> Any:
            return _RESULTS[function.__annotations__["return"]](*map(types.unliteral, args))

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lambda *parts: _call(function, *parts))
    return function
