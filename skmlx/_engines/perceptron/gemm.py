"""BLAS matrix products on blocks of flat arrays, which `np.dot` in a kernel would first copy."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from skmlx._runtime.intrinsics import call_llvm, element_address

_CHAR = ir.IntType(8)


@intrinsic
def gemm(typing: Any, A: Any, B: Any, C: Any, sizes: Any, adds: Any) -> Any:
    """C (m, n) becomes A (m, k) @ B (k, n), or gains it if `adds`. `sizes` is (m, n, k).

    Each matrix is (array, start, distance between stored rows); A and B end with whether they are stored transposed.
    """
    dtype = C[0].dtype
    operand = types.Tuple((C[0], types.intp, types.intp, types.boolean))
    result = types.Tuple((C[0], types.intp, types.intp))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, c, (m, n, k) = (cgutils.unpack_tuple(builder, arg) for arg in args[:4])
        one, zero = (context.get_constant(dtype, value) for value in (1, 0))

        def by_reference(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)

        def stored(matrix: Any) -> tuple[Any, Any]:
            return builder.bitcast(element_address(context, builder, C[0], *matrix[:2]), cgutils.voidptr_t), matrix[2]

        # BLAS reads by columns, so ask it for the transpose: B' A'.
        kind = _CHAR(ord("d" if dtype.bitwidth == 64 else "s"))
        flags = [builder.select(matrix[3], _CHAR(ord("t")), _CHAR(ord("n"))) for matrix in (b, a)]
        factors = by_reference(one), *stored(b), *stored(a), by_reference(builder.select(args[4], one, zero))
        call_llvm(builder, "numba_xxgemm", ir.IntType(32), kind, *flags, n, m, k, *factors, *stored(c))

    return types.void(operand, operand, result, types.UniTuple(types.intp, 3), types.boolean), codegen
