"""Move chosen lanes of a vector to its front, by a table of permutations, which AVX2 applies in one instruction."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_PICKS = [lane for mask in range(256) for lane in sorted(range(8), key=lambda lane: not mask >> lane & 1)]


@intrinsic
def compress(typing: Any, vector: Any, mask: Any) -> Any:
    """The eight lanes, with those first whose bits are set in `mask`, which is below 256."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.insert_const_bytes(builder.module, bytes(_PICKS))
        rows = builder.bitcast(table, ir.VectorType(cgutils.int8_t, 8).as_pointer())
        picks = builder.zext(builder.load(builder.gep(rows, [args[1]]), align=1), ir.VectorType(cgutils.int32_t, 8))
        moved = args[0]
        for lane in map(cgutils.int32_t, range(8)):
            value = builder.extract_element(args[0], builder.extract_element(picks, lane))
            moved = builder.insert_element(moved, value, lane)
        return moved

    return vector(vector, types.int64), codegen
