"""Scalar operations that Numba lacks: prefetch, atomics and bit tricks. Indices are flat and unchecked."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32 = ir.IntType(32)


def element_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.data_model_manager[array_type].get(builder, array, "data"), [index])


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _prefetcher(locality: int) -> Any:
    """An intrinsic that starts loading the cache line of `array.flat[index]`. An index out of range is harmless."""

    @intrinsic
    def prefetch(typing: Any, array: Any, index: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
            address = builder.bitcast(element_address(context, builder, array, *args), cgutils.voidptr_t)
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(locality), _I32(1))

        return types.void(array, types.intp), codegen

    return prefetch


prefetch = _prefetcher(locality=3)
prefetch_once = _prefetcher(locality=0)  # into the first cache only, so it pushes out little that will be read again


@intrinsic
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    """Read an integer, and with it all that its writer wrote before. A plain read is hoisted out of loops."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, array, *args)
        return builder.load_atomic(address, "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), codegen


@intrinsic
def atomic_store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, array, *args[:2])
        builder.store_atomic(args[2], address, "release", array.dtype.bitwidth // 8)

    return types.void(array, types.intp, array.dtype), codegen


@intrinsic
def atomic_add(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Add to an integer and return what it held before."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", element_address(context, builder, array, *args[:2]), args[2], "acq_rel")

    return array.dtype(array, types.intp, array.dtype), codegen


@intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the integer still holds `expected`, and return whether it did."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, array, *args[:2])
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), codegen


@intrinsic
def yield_core(typing: Any) -> Any:
    """Let the operating system run another thread on this core."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", _I32)

    return types.void(), codegen


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), codegen


@intrinsic
def leading_zeros(typing: Any, bits: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), codegen


@intrinsic
def count_ones(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def copy_items(typing: Any, target: Any, target_start: Any, source: Any, source_start: Any, count: Any) -> Any:
    """Copy between runs of one type that do not overlap. A loop takes far longer to compile, above all for records."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, origin = (
            element_address(context, builder, target, *args[:2]),
            element_address(context, builder, source, *args[2:4]),
        )
        cgutils.raw_memcpy(builder, into, origin, args[4], context.get_abi_sizeof(context.get_data_type(source.dtype)))

    return types.void(target.copy(dtype=source.dtype), types.intp, source, types.intp, types.intp), codegen


@intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice between two numbers that stays a conditional move, for conditions that cannot be predicted."""
    result = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return result(types.boolean, result, result), codegen
