"""Vectors of int32 sums of int8 × int16 products, in portable LLVM IR that x86 compiles to `pmaddwd`.

A Cortex-M has no vectors, and uses its dual multiply-add, `smlad`, on sums in memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .simd import LANES, VectorType, emit_shuffle, emit_splat

SUM_LANES = min(4 * LANES, 16)

_INT8, _INT16, _INT32 = map(ir.IntType, (8, 16, 32))
_SUMS = ir.VectorType(_INT32, SUM_LANES)


class _SumsType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"int32x{SUM_LANES}")


@register_model(_SumsType)
class _SumsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _SumsType) -> None:
        super().__init__(manager, numba_type, _SUMS)


@intrinsic
def create_sums(typing: Any) -> Any:
    """Return SUM_LANES int32 zeros."""
    return _SumsType()(), lambda *_: _SUMS(None)


@intrinsic
def multiply_add_pairs(typing: Any, sums: Any, weights: Any, inputs: Any, pair_index: Any) -> Any:
    """Return sums[i] + weights[2 i] * x + weights[2 i + 1] * y for each lane i.

    `weights` points to int8. x and y are the two int16 in the 32-bit word inputs[pair_index].
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = 2 * SUM_LANES
        wide = ir.VectorType(_INT32, count)
        narrow = builder.load(builder.bitcast(values[1], ir.VectorType(_INT8, count).as_pointer()), align=4)
        word = builder.load(builder.gep(builder.bitcast(values[2], _INT32.as_pointer()), [values[3]]))
        pairs = builder.bitcast(emit_splat(builder, word, SUM_LANES), ir.VectorType(_INT16, count))
        products = builder.mul(builder.sext(narrow, wide), builder.sext(pairs, wide))
        even, odd = (emit_shuffle(builder, products, products, range(first, count, 2)) for first in (0, 1))
        return builder.add(values[0], builder.add(even, odd))

    return sums(sums, weights, inputs, types.intp), lower


@intrinsic
def convert_sums(typing: Any, sums: Any) -> Any:
    """Return the sums as a float32 vector."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(signature.return_type))

    return VectorType(SUM_LANES)(sums), lower


@intrinsic(prefer_literal=True)
def accumulate_blocks(typing: Any, sums: Any, blocks: Any, inputs: Any, indices: Any, count: Any) -> Any:
    """On a Cortex-M, add the products of a constant `count` of blocks to the 16 int32 at `sums`.

    A block is 16 pairs of int16 weights. Block i multiplies the pair of int16 in the word inputs[indices[i]].
    """
    if not isinstance(count, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(_INT32, [_INT32] * 3)
        smlad = cgutils.get_or_insert_function(builder.module, function_type, "llvm.arm.smlad")
        two_words = ir.VectorType(_INT32, 2)
        sums, weights = (builder.bitcast(pointer, two_words.as_pointer()) for pointer in values[:2])
        words, pairs = builder.bitcast(values[2], _INT32.as_pointer()), []
        for block in range(count.literal_value):
            index = builder.zext(builder.load(builder.gep(values[3], [_INT32(block)])), _INT32)
            pairs.append(builder.load(builder.gep(words, [index])))
        for offset in range(8):
            address = builder.gep(sums, [_INT32(offset)])
            result = builder.load(address, align=4)
            for block, pair in enumerate(pairs):
                weight = builder.load(builder.gep(weights, [_INT32(8 * block + offset)]), align=4)
                for lane in map(_INT32, range(2)):
                    operands = (
                        builder.extract_element(weight, lane),
                        pair,
                        builder.extract_element(result, lane),
                    )
                    result = builder.insert_element(result, builder.call(smlad, operands), lane)
            builder.store(result, address, align=4)
        return context.get_dummy_value()

    return types.none(sums, blocks, inputs, indices, count), lower


@intrinsic
def store_int16(typing: Any, pointer: Any, index: Any, biased: Any) -> Any:
    """Store n from the index-th int16 after `pointer`, where biased = n + ROUNDING_BIAS."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[2], ir.VectorType(_INT32, biased.lanes))
        narrow = builder.trunc(bits, ir.VectorType(_INT16, biased.lanes))
        address = builder.gep(builder.bitcast(values[0], _INT16.as_pointer()), [values[1]])
        builder.store(narrow, builder.bitcast(address, narrow.type.as_pointer()), align=2)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, biased), lower
