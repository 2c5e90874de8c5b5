"""Raw memory for Numba: pointer arithmetic, C-like records, stack arrays and constant tables.

The intrinsics work only inside compiled code. Nothing here checks bounds.
"""

import hashlib
import operator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
)
from numpy.typing import ArrayLike, NDArray

# What annotations call the types that exist only in compiled code.
Pointer: TypeAlias = Any
Record: TypeAlias = Any

POINTER = types.CPointer(types.float32)
ALIGNMENT_BYTES = 64  # a vector load that straddles two cache lines is half as fast


def allocate_aligned(float_count: int) -> NDArray[np.float32]:
    """Return zeros that start on a cache line."""
    padded = np.zeros(float_count + ALIGNMENT_BYTES // 4, np.float32)
    start = -padded.ctypes.data % ALIGNMENT_BYTES // 4
    return padded[start : start + float_count]


def emit_element_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the address of values[0][values[1]], for a pointer or a contiguous array."""
    base, base_type = values[0], signature.args[0]
    if isinstance(base_type, types.Array):
        base = context.make_array(base_type)(context, builder, base).data
    return builder.gep(base, [context.cast(builder, values[1], signature.args[1], types.intp)], inbounds=True)


def _type_pointer_sum(pointer: Any, index: Any) -> Any:
    return pointer if isinstance(pointer, types.CPointer) and isinstance(index, types.Integer) else None


for _operator in (operator.add, operator.iadd):  # pointer + index, as in C
    type_callable(_operator)(lambda context: _type_pointer_sum)
    lower_builtin(_operator, types.CPointer, types.Integer)(emit_element_pointer)


@intrinsic
def offset_pointer(typing: Any, floats: Any, index: Any) -> Any:
    """Return a pointer to floats[index], for a pointer or a contiguous array."""
    return POINTER(floats, types.intp), emit_element_pointer


@intrinsic
def to_pointer(typing: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], ir.FloatType().as_pointer())

    return POINTER(types.uintp), lower


@intrinsic
def is_null(typing: Any, pointer: Any) -> Any:
    return types.boolean(pointer), lambda context, builder, _, values: cgutils.is_null(builder, values[0])


@intrinsic
def prefetch(typing: Any, floats: Any, index: Any) -> Any:
    """Start loading floats[index] into the cache. The address need not be valid."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        int32 = ir.IntType(32)
        address = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(2), int32(1)])  # read, level-2 cache, data
        return context.get_dummy_value()

    return types.none(floats, types.intp), lower


@intrinsic
def exchange_flag(typing: Any, pointer: Any, value: Any) -> Any:
    """Atomically replace the int32 at `pointer`, and return its previous value."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("xchg", values[0], values[1], "acq_rel")

    return types.int32(types.CPointer(types.int32), types.int32), lower


@intrinsic(prefer_literal=True)
def allocate_stack(typing: Any, row_count: Any, row_size: Any) -> Any:
    """Return uninitialised float32 storage that lasts until the kernel returns. Both sizes are constants."""
    if not all(isinstance(size, types.IntegerLiteral) for size in (row_count, row_size)):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            storage = builder.alloca(ir.FloatType(), row_count.literal_value * row_size.literal_value)
        storage.align = ALIGNMENT_BYTES
        return storage

    return POINTER(row_count, row_size), lower


class ConstantTable:
    """A read-only float32 array in the machine code. Kernels see a global of this class as a pointer."""

    def __init__(self, values: ArrayLike) -> None:
        self.values = np.asarray(values, np.float32).ravel().tolist()

    if TYPE_CHECKING:

        def __add__(self, index: int) -> Pointer: ...
        def __getitem__(self, index: int) -> float: ...


typeof_impl.register(ConstantTable)(lambda value, context: POINTER)


@lower_constant(types.CPointer)
def _lower_table(context: Any, builder: Any, pointer_type: Any, table: ConstantTable) -> Any:
    values = ir.ArrayType(ir.FloatType(), len(table.values))(table.values)
    variable = cgutils.global_constant(builder, "table", values)
    variable.align, variable.unnamed_addr = ALIGNMENT_BYTES, True
    return builder.bitcast(variable, ir.FloatType().as_pointer())


def get_field_offset(layout: Any, name: str) -> int:
    """Return the offset in bytes of a field of a structured dtype."""
    return layout.fields[name][1]


def define_offset(element: str) -> np.dtype:
    """Return the dtype of a field that holds the distance in bytes from its record to an array."""
    return np.dtype(np.int32, metadata={"element": element})


class RecordType(types.Type):
    """A pointer to a naturally aligned C struct. `record[i]` is the i-th struct from there.

    An array field, or one of `define_offset`, reads as a pointer. An int32 field reads as a native integer.
    """

    def __init__(self, layout: np.dtype) -> None:
        self.layout = layout
        super().__init__(f"record_{hashlib.sha256(repr(layout).encode()).hexdigest()[:8]}")

    def get_field_type(self, name: str) -> Any:
        field = self.layout[name]
        if field.base.names:
            return RecordType(field.base)
        if field.shape or field.metadata:
            return types.CPointer(
                from_dtype(np.dtype(field.metadata["element"] if field.metadata else field.base))
            )
        return types.intp if field == np.int32 else from_dtype(field)

    def emit_field_address(self, builder: Any, record: Any, name: str, pointer_type: Any) -> Any:
        offset = ir.IntType(32)(get_field_offset(self.layout, name))
        return builder.bitcast(builder.gep(record, [offset], inbounds=True), pointer_type)


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, record_type: RecordType) -> None:
        super().__init__(manager, record_type, cgutils.voidptr_t)


@infer_getattr
class _RecordFields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record_type: RecordType, name: str) -> Any:
        return record_type.get_field_type(name) if name in (record_type.layout.names or ()) else None


@lower_getattr_generic(RecordType)
def _load_field(context: Any, builder: Any, record_type: RecordType, record: Any, name: str) -> Any:
    field, field_type = record_type.layout[name], record_type.get_field_type(name)
    if field.shape or field.names:
        return record_type.emit_field_address(builder, record, name, context.get_value_type(field_type))
    stored_type = from_dtype(field)
    pointer_type = context.get_value_type(stored_type).as_pointer()
    value = builder.load(record_type.emit_field_address(builder, record, name, pointer_type))
    if field.metadata:
        return builder.bitcast(builder.gep(record, [value]), context.get_value_type(field_type))
    return context.cast(builder, value, stored_type, field_type)


@lower_setattr_generic(RecordType)
def _store_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    record_type, value_type = signature.args
    value = context.cast(builder, values[1], value_type, from_dtype(record_type.layout[name]))
    builder.store(value, record_type.emit_field_address(builder, values[0], name, value.type.as_pointer()))


@type_callable(operator.getitem)
def _type_record_item(context: Any) -> Any:
    return lambda record, index: record if isinstance(record, RecordType) else None


@lower_builtin(operator.getitem, RecordType, types.Integer)
def _lower_record_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    record, index = values
    return builder.gep(record, [builder.mul(index, index.type(signature.args[0].layout.itemsize))])


def make_record_view(layout: np.dtype) -> Any:
    """Return an intrinsic that reads the memory at a pointer as a record of this structured dtype."""

    @intrinsic
    def view(typing: Any, pointer: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.bitcast(values[0], cgutils.voidptr_t)

        return RecordType(layout)(pointer), lower

    return view
