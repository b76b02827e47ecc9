"""Dot products of 16-bit integers, which CPUs do at twice the rate of float32."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skmlx._runtime.intrinsics import element_address

_I16, _I32 = ir.IntType(16), ir.IntType(32)


@intrinsic
def add_pair_products(typing: Any, totals: Any, pairs: Any, index: Any, pair: Any) -> Any:
    """Add to lane i of `totals` the dot product of `pairs.flat[index + i]` and `pair`, each two int16 in an int32.

    This is the portable pattern that LLVM turns into `pmaddwd`, `vpdpwssd` or `smull` and `addp`.
    """
    lanes = totals.lanes

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(vector: Any, order: Any) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, lanes)(list(order)))

        def widen(vector: Any) -> Any:
            return builder.sext(builder.bitcast(vector, ir.VectorType(_I16, 2 * lanes)), ir.VectorType(_I32, 2 * lanes))

        words = args[0].type
        address = builder.bitcast(element_address(context, builder, pairs, *args[1:3]), words.as_pointer())
        repeated = pick(builder.insert_element(words(ir.Undefined), args[3], _I32(0)), [0] * lanes)
        products = builder.mul(widen(builder.load(address, align=4)), widen(repeated))
        even, odd = (pick(products, range(first, 2 * lanes, 2)) for first in (0, 1))
        return builder.add(args[0], builder.add(even, odd))

    return totals(totals, pairs, types.intp, types.int32), codegen
