"""An addition that rounds alike on every device. CUDA's compiler would fuse a plain one with a product."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic, overload


def plus(a: Any, b: Any) -> Any:
    """`a + b`, for two float64 numbers or vectors."""
    return a + b


@intrinsic
def _add(typing: Any, a: Any, b: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not builder.module.triple.startswith("nvptx"):
            return builder.fadd(*args)
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        return builder.asm(kind, "add.rn.f64 $0, $1, $2;", "=d,d,d", args, side_effect=False)

    return a(a, a), codegen


@overload(plus, jit_options={"forceinline": True}, strict=False)
def _plus(a: Any, b: Any) -> Any:
    return lambda a, b: _add(a, b)
