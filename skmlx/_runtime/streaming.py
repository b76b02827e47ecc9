"""Reading data that passes by once, without pushing out of the caches what will be read again."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from skmlx._runtime.intrinsics import call_llvm, element_address


@intrinsic
def prefetch_once(typing: Any, array: Any, index: Any) -> Any:
    """Start loading the line of `array.flat[index]` into the first cache only. An index out of range is harmless."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(element_address(context, builder, array, *args), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(cgutils.int32_t, (0, 0, 1)))

    return types.void(array, types.intp), codegen
