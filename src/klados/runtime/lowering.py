"""LLVM instructions for the operations of `simd`, `bits`, `arrays` and `jobs`, through Numba's extension API.

Each operation has a typer, which gives the type of its result or None if it does not apply, and an emitter.
LLVM maps lanes to whatever registers the processor has. Numba's and LLVM's objects have no static types.
"""

import math
import operator
from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from klados.runtime import arrays, bits, jobs, simd

type Type = Any  # of Numba
type Value = Any  # of LLVM
type Context = Any  # Numba's target context or data model manager
type Builder = Any  # llvmlite's IRBuilder
I32, I64 = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Context, numba_type: LanesType) -> None:
        element = manager.lookup(numba_type.dtype).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(element, numba_type.count))


class Call(NamedTuple):
    """A call that is being lowered: the instruction builder, the arguments with their types, and the return type."""

    context: Context
    builder: Builder
    argument_types: tuple[Type, ...]
    values: tuple[Value, ...]
    return_type: Type

    def cast_argument(self, index: int, target: Type) -> Value:
        """Return the argument at `index`, cast to `target`. A scalar is broadcast to every lane."""
        builder, value, source = self.builder, self.values[index], self.argument_types[index]
        if not isinstance(target, LanesType):
            return self.context.cast(builder, value, source, target)
        vector = self.context.get_value_type(target)
        if not isinstance(source, LanesType):
            first_lane = builder.insert_element(vector(ir.Undefined), self.cast_argument(index, target.dtype), I32(0))
            return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(I32, target.count)(None))
        if value.type == vector:
            return value
        is_wider = target.dtype.bitwidth > source.dtype.bitwidth
        if _is_float(source):
            return (builder.fpext if is_wider else builder.fptrunc)(value, vector)
        if _is_float(target):
            return builder.uitofp(value, vector)
        return (builder.zext if is_wider else builder.trunc)(value, vector)

    def get_array(self, index: int) -> Value:
        return self.context.make_array(self.argument_types[index])(self.context, self.builder, self.values[index])

    def call_intrinsic(self, name: str, return_type: Value, *arguments: Value) -> Value:
        """Call one of LLVM's intrinsic functions."""
        function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, function_type, name), arguments)

    def call_vector_intrinsic(self, name: str, *arguments: Value) -> Value:
        """Call the overload of the LLVM intrinsic `name` for the vector type of `arguments`."""
        vector = arguments[0].type
        return self.call_intrinsic(f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}", vector, *arguments)


type Emitter = Callable[[Call], Value]


def _register_lowering(
    function: Callable[..., object], typer: Callable[..., Type], *signatures: tuple[Type, ...]
) -> Callable[[Emitter], Emitter]:
    """Return a decorator that registers an emitter for `function`. `signatures` default to any argument types."""

    def register(emit: Emitter) -> Emitter:
        def lower(context: Context, builder: Builder, call_signature: Type, values: tuple[Value, ...]) -> Value:
            return emit(Call(context, builder, call_signature.args, values, call_signature.return_type))

        type_callable(function)(lambda _: typer)
        for argument_classes in signatures or [(types.Any,) * len(signature(typer).parameters)]:
            lower_builtin(function, *argument_classes)(lower)
        return emit

    return register


def _is_float(numba_type: Type) -> bool:
    return isinstance(getattr(numba_type, "dtype", numba_type), types.Float)


def _find_common_type(*numba_types: Type) -> Type:
    """Return the first vector type in `numba_types` or, for scalars, float64 if any is a float and else int64."""
    vector_type = next((numba_type for numba_type in numba_types if isinstance(numba_type, LanesType)), None)
    return vector_type or (types.float64 if any(map(_is_float, numba_types)) else types.int64)


# Operators

_VECTOR_SIGNATURES = (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)


def _cast_operands(call: Call) -> tuple[Value, Value, bool]:
    """Return both arguments cast to their common type, and whether that is a floating-point type."""
    numba_type = _find_common_type(*call.argument_types)
    return call.cast_argument(0, numba_type), call.cast_argument(1, numba_type), _is_float(numba_type)


def _infer_arithmetic_type(left: Type, right: Type) -> Type:
    numba_type = _find_common_type(left, right)
    return numba_type if isinstance(numba_type, LanesType) else None


def _infer_comparison_type(left: Type, right: Type) -> Type:
    numba_type = _infer_arithmetic_type(left, right)
    return numba_type and LanesType(types.boolean, numba_type.count)


def _create_arithmetic_emitter(instruction: str) -> Emitter:
    def emit(call: Call) -> Value:
        left, right, is_float = _cast_operands(call)
        return getattr(call.builder, f"f{instruction}" if is_float else instruction)(left, right)

    return emit


def _emit_comparison(builder: Builder, symbol: str, left: Value, right: Value, is_float: bool) -> Value:
    """Emit a comparison. As in Python, only != is true for NaN."""
    if not is_float:
        return builder.icmp_unsigned(symbol, left, right)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)


def _create_comparison_emitter(symbol: str) -> Emitter:
    return lambda call: _emit_comparison(call.builder, symbol, *_cast_operands(call))


def _emit_extremum(builder: Builder, symbol: str, left: Value, right: Value, is_float: bool) -> Value:
    return builder.select(_emit_comparison(builder, symbol, right, left, is_float), right, left)


_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "lshift": "shl", "rshift": "lshr"}
_INSTRUCTIONS |= {"iadd": "add", "isub": "sub", "imul": "mul", "and_": "and_", "or_": "or_"}
for _name, _instruction in _INSTRUCTIONS.items():
    _register_lowering(getattr(operator, _name), _infer_arithmetic_type, *_VECTOR_SIGNATURES)(
        _create_arithmetic_emitter(_instruction)
    )
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_lowering(getattr(operator, _name), _infer_comparison_type, *_VECTOR_SIGNATURES)(
        _create_comparison_emitter(_symbol)
    )


@_register_lowering(simd.minimum, lambda left, right: _find_common_type(left, right))
def _emit_minimum(call: Call) -> Value:
    return _emit_extremum(call.builder, "<", *_cast_operands(call))


@_register_lowering(simd.maximum, lambda left, right: _find_common_type(left, right))
def _emit_maximum(call: Call) -> Value:
    return _emit_extremum(call.builder, ">", *_cast_operands(call))


# Functions of lanes


def _infer_same_type(numba_type: Type) -> Type:
    return numba_type if isinstance(numba_type, LanesType) else None


_register_lowering(abs, _infer_same_type, (LanesType,))(lambda call: call.call_vector_intrinsic("fabs", *call.values))
_register_lowering(simd.sqrt, _infer_same_type)(lambda call: call.call_vector_intrinsic("sqrt", *call.values))
_register_lowering(simd.popcount, _infer_same_type)(lambda call: call.call_vector_intrinsic("ctpop", *call.values))
_register_lowering(simd.to_float64, lambda numba_type: LanesType(types.float64, numba_type.count))(
    lambda call: call.cast_argument(0, call.return_type)
)


@_register_lowering(simd.multiply_add, lambda left, right, addend: left)
def _emit_multiply_add(call: Call) -> Value:
    return call.call_vector_intrinsic("fma", *(call.cast_argument(index, call.return_type) for index in range(3)))


@_register_lowering(
    simd.reinterpret_bits,
    lambda numba_type: LanesType(types.uint64 if _is_float(numba_type) else types.float64, numba_type.count),
)
def _emit_reinterpret(call: Call) -> Value:
    return call.builder.bitcast(call.values[0], call.context.get_value_type(call.return_type))


@_register_lowering(simd.pack_mask, lambda mask: types.int64)
def _emit_pack_mask(call: Call) -> Value:
    return call.builder.zext(call.builder.bitcast(call.values[0], ir.IntType(call.argument_types[0].count)), I64)


@_register_lowering(simd.extract_lane, lambda numba_type, index: numba_type.dtype)
def _emit_extract_lane(call: Call) -> Value:
    return call.builder.extract_element(call.values[0], call.cast_argument(1, types.intp))


def _infer_where_type(condition: Type, if_true: Type, if_false: Type) -> Type:
    numba_type = _find_common_type(if_true, if_false)
    return numba_type if isinstance(numba_type, LanesType) else LanesType(numba_type, condition.count)


@_register_lowering(simd.where, _infer_where_type)
def _emit_where(call: Call) -> Value:
    return call.builder.select(
        call.values[0], call.cast_argument(1, call.return_type), call.cast_argument(2, call.return_type)
    )


def _create_reduction_emitter(combine: Callable[[Builder, Value, Value], Value]) -> Emitter:
    def emit(call: Call) -> Value:
        (vector,) = call.values
        while half := vector.type.count // 2:
            shuffle_masks = (ir.VectorType(I32, half)(list(range(start, start + half))) for start in (0, half))
            low, high = (call.builder.shuffle_vector(vector, vector, mask) for mask in shuffle_masks)
            vector = combine(call.builder, low, high)
        return call.builder.extract_element(vector, I32(0))

    return emit


_register_lowering(simd.reduce_sum, lambda numba_type: numba_type.dtype)(
    _create_reduction_emitter(lambda builder, low, high: builder.fadd(low, high))
)
_register_lowering(simd.reduce_min, lambda numba_type: numba_type.dtype)(
    _create_reduction_emitter(lambda builder, a, b: _emit_extremum(builder, "<", a, b, True))
)
_register_lowering(simd.reduce_max, lambda numba_type: numba_type.dtype)(
    _create_reduction_emitter(lambda builder, a, b: _emit_extremum(builder, ">", a, b, True))
)


# Loads and stores


def _infer_vector_type(dtype: Type, count: Type) -> Type:
    """Return None unless `count` is a literal, so that Numba retries with the constant's value."""
    return LanesType(types.unliteral(dtype), count.literal_value) if isinstance(count, types.IntegerLiteral) else None


def _emit_vector_pointer(call: Call, count: int) -> Value:
    """Return a pointer to `count` lanes at `array[index]`, where `array` and `index` are the first two arguments."""
    context, builder, (array_type, index_type, _) = call.context, call.builder, call.argument_types
    if isinstance(index_type, types.BaseTuple):
        components = zip(cgutils.unpack_tuple(builder, call.values[1]), index_type)
        index = [context.cast(builder, value, numba_type, types.intp) for value, numba_type in components]
    else:
        index = [call.cast_argument(1, types.intp)]
    array = call.get_array(0)
    if context.enable_boundscheck:
        last_index = [*index[:-1], builder.add(index[-1], I64(count - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last_index, boundscheck=True)
    vector = context.get_value_type(LanesType(array_type.dtype, count))
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), vector.as_pointer())


_register_lowering(simd.broadcast_scalar, _infer_vector_type)(lambda call: call.cast_argument(0, call.return_type))


@_register_lowering(simd.load, lambda array, index, count: _infer_vector_type(array.dtype, count))
def _emit_load(call: Call) -> Value:
    return call.builder.load(_emit_vector_pointer(call, call.return_type.count), align=1)


@_register_lowering(simd.store, lambda array, index, numba_type: types.none)
def _emit_store(call: Call) -> Value:
    count = call.argument_types[2].count
    call.builder.store(
        call.cast_argument(2, LanesType(call.argument_types[0].dtype, count)),
        _emit_vector_pointer(call, count),
        align=1,
    )
    return call.context.get_dummy_value()


# Scalar intrinsics

_register_lowering(arrays.signed, lambda value: types.int64)(lambda call: call.cast_argument(0, types.int64))
_register_lowering(arrays.unsigned, lambda value: types.uint64)(lambda call: call.cast_argument(0, types.uint64))


@_register_lowering(bits.find_lowest_bit, lambda word: types.int64)
def _emit_lowest_bit(call: Call) -> Value:
    return call.builder.cttz(call.cast_argument(0, types.int64), cgutils.false_bit)


@_register_lowering(bits.find_highest_bit, lambda word: types.int64)
def _emit_highest_bit(call: Call) -> Value:
    return call.builder.sub(I64(63), call.builder.ctlz(call.cast_argument(0, types.int64), cgutils.false_bit))


@_register_lowering(bits.prefetch, lambda array, index: types.none)
def _emit_prefetch(call: Call) -> Value:
    element = call.builder.gep(call.get_array(0).data, [call.cast_argument(1, types.intp)])
    address = call.builder.bitcast(element, cgutils.voidptr_t)
    # The constants mean: for reading, into every cache level, as data.
    call.call_intrinsic("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
    return call.context.get_dummy_value()


@_register_lowering(bits.call_address, lambda address, values: types.float64)
def _emit_call_address(call: Call) -> Value:
    builder = call.builder
    result, error = (cgutils.alloca_once(builder, llvm_type) for llvm_type in (ir.DoubleType(), cgutils.voidptr_t))
    arguments = [result, error, *cgutils.unpack_tuple(builder, call.values[1])]
    llvm_type = ir.FunctionType(I32, [value.type for value in arguments])
    status = builder.call(builder.inttoptr(call.values[0], llvm_type.as_pointer()), arguments)
    return builder.select(cgutils.is_null(builder, status), builder.load(result), ir.DoubleType()(math.nan))


@_register_lowering(jobs.advance_progress, lambda progress: types.boolean)
def _emit_advance(call: Call) -> Value:
    """Use atomics, so that threads share the counter and LLVM does not hoist the stop flag's load out of a loop."""
    context, builder = call.context, call.builder
    members = zip(call.argument_types[0], cgutils.unpack_tuple(builder, call.values[0]))
    done, stop = (context.make_array(numba_type)(context, builder, array).data for numba_type, array in members)
    builder.atomic_rmw("add", done, I64(1), "monotonic")
    return builder.icmp_signed("!=", builder.load_atomic(stop, "monotonic", 8), I64(0))
