"""Short vectors for kernels. They are LLVM's portable vectors, so they lower on x86-64 and AArch64 alike.

`+`, `-`, `*`, `/`, `&`, `|` and comparisons work lane by lane on two vectors of one type. A comparison gives a
mask, for `where` and `mask_bits`. Lane counts are constants. Indices are flat and unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from skmlx._runtime.intrinsics import call_llvm, element_address

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        super().__init__(f"{dtype}x{lanes}")

    @property
    def llvm_suffix(self) -> str:
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _constant(number: Any) -> int:
    if not isinstance(number, types.IntegerLiteral):
        raise errors.TypingError("The number of lanes must be a constant.")
    return number.literal_value


def _operation(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code, from `emit(builder, LLVM type of the result, *arguments)`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, context.get_value_type(result), *args)

    return result(*arguments), codegen


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, _constant(lanes))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, array, *args[:2])
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, types.intp, lanes), codegen


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, array, *args[:2])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.lanes)), codegen


@intrinsic
def add_to(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(element_address(context, builder, array, *args[:2]), args[2].type.as_pointer())
        add = builder.fadd if vector.is_float else builder.add
        builder.store(add(builder.load(address, align=1), args[2]), address, align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.lanes)), codegen


@intrinsic(prefer_literal=True)
def lane_numbers(typing: Any, dtype: Any, lanes: Any) -> Any:
    """The vector 0, 1, 2, ..."""
    vector = Vector(dtype.instance_type, _constant(lanes))
    return _operation(vector, (dtype, lanes), lambda builder, result, *_: result(list(range(vector.lanes))))


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(types.unliteral(value), _constant(lanes))

    def emit(builder: Any, result: Any, value: Any, _: Any) -> Any:
        first = builder.insert_element(result(ir.Undefined), value, _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.lanes)(None))

    return _operation(vector, (vector.dtype, lanes), emit)


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return _operation(vector.dtype, (vector, types.int32), lambda builder, _, *args: builder.extract_element(*args))


@intrinsic(prefer_literal=True)
def shuffle(typing: Any, first: Any, second: Any, picks: Any) -> Any:
    """The lanes that a tuple of constants picks, counting through `first` and then `second`."""
    order = [_constant(pick) for pick in picks]

    def emit(builder: Any, _: Any, first: Any, second: Any, picks: Any) -> Any:
        return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))

    return _operation(Vector(first.dtype, len(order)), (first, first, picks), emit)


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same numbers in another type; floats are truncated to integers."""
    target = Vector(dtype.dtype, vector.lanes)
    widens = target.dtype.bitwidth > vector.dtype.bitwidth
    if vector.is_float and target.is_float:
        name = "fpext" if widens else "fptrunc"
    elif vector.is_float:
        name = "fptosi" if target.is_signed else "fptoui"
    elif target.is_float:
        name = "sitofp" if vector.is_signed else "uitofp"
    else:
        name = ("sext" if vector.is_signed else "zext") if widens else "trunc"
    return _operation(target, (vector, dtype), lambda builder, result, value, _: getattr(builder, name)(value, result))


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    target = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return _operation(target, (vector, dtype), lambda builder, result, value, _: builder.bitcast(value, result))


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the CPU can."""
    name = f"llvm.fmuladd.{a.llvm_suffix}"
    return _operation(a, (a, a, a), lambda builder, result, *args: call_llvm(builder, name, result, *args))


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    name, flags = ("fabs", ()) if vector.is_float else ("abs", (cgutils.false_bit,))
    name = f"llvm.{name}.{vector.llvm_suffix}"
    return _operation(vector, (vector,), lambda builder, result, value: call_llvm(builder, name, result, value, *flags))


@intrinsic
def where(typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return _operation(if_true, (mask, if_true, if_true), lambda builder, _, *args: builder.select(*args))


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i of the mask."""

    def emit(builder: Any, result: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), result)

    return _operation(types.uint64, (mask,), emit)


def _compare(builder: Any, vector: Vector, symbol: str, a: Any, b: Any) -> Any:
    if vector.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _add(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.fadd(a, b) if vector.is_float else builder.add(a, b)


def _lesser(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, vector, "<", a, b), a, b)


def _greater(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, vector, ">", a, b), a, b)


def _lanewise(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _operation(a, (a, a), lambda builder, _, *args: combine(builder, a, *args))

    return apply


def _reduction(combine: Callable[..., Any]) -> Any:
    """Fold the lanes by halves: a fixed order, so the result is the same on every CPU."""

    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(builder: Any, _: Any, value: Any) -> Any:
            while half := value.type.count // 2:
                picks = (ir.VectorType(_I32, half)(list(range(start, start + half))) for start in (0, half))
                value = combine(builder, vector, *[builder.shuffle_vector(value, value, pick) for pick in picks])
            return builder.extract_element(value, _I32(0))

        return _operation(vector.dtype, (vector,), emit)

    return reduce


# Where either lane is NaN, these two give the second argument's.
minimum, maximum = _lanewise(_lesser), _lanewise(_greater)
shift_right = _lanewise(lambda builder, _, a, b: builder.lshr(a, b))  # fills with zeros
sum_lanes, min_lanes, max_lanes = _reduction(_add), _reduction(_lesser), _reduction(_greater)


def _define(function: Any, combine: Callable[..., Any], gives_mask: bool = False) -> None:
    """Type and lower an operator directly: an `overload` would compile a function for each use."""

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: Any, kwargs: Any) -> Any:
            a, b = args
            if isinstance(a, Vector) and a == b:
                return (Vector(types.boolean, a.lanes) if gives_mask else a)(a, a)

    @lower_builtin(function, Vector, Vector)
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return combine(builder, signature.args[0], *args)


def _define_arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def combine(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        return getattr(builder, on_floats if vector.is_float else on_integers)(a, b)

    _define(getattr(operator, f"__{name}__"), combine)
    _define(getattr(operator, f"__i{name}__"), combine)


def _define_comparison(name: str, symbol: str) -> None:
    _define(getattr(operator, name), lambda builder, vector, a, b: _compare(builder, vector, symbol, a, b), True)


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", "sdiv")
_define_arithmetic("and", "and_", "and_")
_define_arithmetic("or", "or_", "or_")
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(_name, _symbol)
