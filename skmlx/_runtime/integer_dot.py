"""Sums over 16-bit integers, which CPUs do at up to twice the rate of float32."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skmlx._runtime.intrinsics import element_address

_I16, _I32 = ir.IntType(16), ir.IntType(32)


def _pick(builder: Any, vector: Any, order: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(order))(list(order)))


def _halves(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(_I16, 2 * words.type.count))


def _dot_pairs(builder: Any, a: Any, b: Any) -> Any:
    """The portable pattern that LLVM turns into `pmaddwd`, `vpdpwssd`, or `smull` and `addp`."""
    wide = ir.VectorType(_I32, a.type.count)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(_pick(builder, products, range(first, wide.count, 2)) for first in (0, 1)))


def _pairwise(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def accumulate(typing: Any, totals: Any, pairs: Any, index: Any, pair: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = args[0].type
            address = builder.bitcast(element_address(context, builder, pairs, *args[1:3]), words.as_pointer())
            repeated = _pick(builder, builder.insert_element(words(ir.Undefined), args[3], _I32(0)), [0] * words.count)
            a, b = _halves(builder, builder.load(address, align=4)), _halves(builder, repeated)
            return builder.add(args[0], combine(builder, a, b))

        return totals(totals, pairs, types.intp, types.int32), codegen

    return accumulate


def _minus_twice_minima(builder: Any, a: Any, b: Any) -> Any:
    return _dot_pairs(builder, builder.select(builder.icmp_signed("<", a, b), a, b), a.type([-2] * a.type.count))


# Both take (totals, pairs, index, pair), where a pair is two int16 in an int32, and change lane i of the totals by
# `pairs.flat[index + i]` and `pair`: the first adds their products, and the second subtracts twice their minima.
add_pair_products = _pairwise(_dot_pairs)
subtract_pair_minima = _pairwise(_minus_twice_minima)
