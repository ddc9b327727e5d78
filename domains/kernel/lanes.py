"""A vector of LANES float32 numbers for compiled code, which LLVM maps onto the processor's own registers.

Numba vectorises only innermost loops, so its sums go through memory. These stay in registers. Places are
unchecked, and count entries of a flat contiguous array. No lane may be NaN.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32
PART = 8
"""The lanes in which `widen` keeps each extreme."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)

Lanes = Any
Emit = Callable[..., Any]


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(_LanesType)(_LanesModel)
_LANES = _LanesType()
_FLOATS, _INTEGERS = (types.Array(kind, 1, "C") for kind in (types.float32, types.int16))


def _operation(result: Any, *kinds: Any) -> Callable[[Emit], Emit]:
    """Makes `emit(builder, *arguments)` callable from compiled code. It gets each array as a pointer."""

    def define(emit: Emit) -> Emit:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = (
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(kinds, arguments, strict=True)
            )
            return emit(builder, *values) or context.get_dummy_value()

        typed = result(*kinds), generate
        # Numba reads the number of arguments from this function's signature.
        typers = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
        operation: Emit = intrinsic(typers[len(kinds) - 1])
        return operation

    return define


def _address(builder: Any, array: Any, place: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array, [place]), vector.as_pointer())


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    )


def _extreme(builder: Any, order: str, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(order, first, second), first, second)


@_operation(_LANES, _FLOATS, types.intp)
def load(builder: Any, array: Any, place: Any) -> Lanes:
    return builder.load(_address(builder, array, place, _VECTOR), align=4)


@_operation(_LANES, _INTEGERS, types.intp)
def load_integers(builder: Any, array: Any, place: Any) -> Lanes:
    address = _address(builder, array, place, ir.VectorType(ir.IntType(16), LANES))
    return builder.sitofp(builder.load(address, align=2), _VECTOR)


@_operation(types.void, _FLOATS, types.intp, _LANES)
def store(builder: Any, array: Any, place: Any, value: Lanes) -> None:
    builder.store(value, _address(builder, array, place, _VECTOR), align=4)


@_operation(_LANES, types.float32)
def every(builder: Any, number: Any) -> Lanes:
    """The number, rounded to float32, in every lane."""
    return _pick(builder, builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0)), [0] * LANES)


@_operation(_LANES, _LANES, _LANES, _LANES)
def multiply_add(builder: Any, first: Lanes, second: Lanes, third: Lanes) -> Lanes:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [first, second, third])


@_operation(_LANES, _LANES, _LANES)
def maximum(builder: Any, first: Lanes, second: Lanes) -> Lanes:
    return _extreme(builder, ">", first, second)


@_operation(_LANES, _LANES, _LANES)
def distance(builder: Any, first: Lanes, second: Lanes) -> Lanes:
    return _extreme(builder, ">", builder.fsub(first, second), builder.fsub(second, first))


@_operation(types.void, _FLOATS, types.intp, _LANES)
def widen(builder: Any, array: Any, place: Any, value: Lanes) -> None:
    """Lower the PART entries at `place`, and raise the PART after them, until they enclose every lane."""
    parts = [_pick(builder, value, list(range(start, start + PART))) for start in range(0, LANES, PART)]
    for order, offset in (("<", 0), (">", PART)):
        address = _address(builder, array, builder.add(place, place.type(offset)), parts[0].type)
        extreme = builder.load(address, align=4)
        for part in parts:
            extreme = _extreme(builder, order, part, extreme)
        builder.store(extreme, address, align=4)
