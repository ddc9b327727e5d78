"""SIMD vectors of float32 or float64 for compiled code, which LLVM maps onto the processor's own registers.

Numba vectorises only innermost loops, so its running sums go through memory, whereas these vectors stay in registers.
An argument named `place` is an unchecked index into a flat contiguous array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, register_model

from domains.rounding import Array

LANES, DOUBLE_LANES = 32, 16
PART = 8
"""The number of SIMD lanes in which `widen` keeps a running minimum, and likewise a running maximum."""
WIDE_REGISTERS = "+avx512f" in (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
"""Whether the processor has 32 registers of 16 lanes. It may change the speed of a kernel, and never its result."""

Lanes = Any
Emit = Callable[..., Any]


def aligned(size: int, kind: type[np.floating]) -> Array:
    """Return an uninitialised array that starts on a cache line."""
    spare = np.empty(size + 16, dtype=kind)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, double: bool) -> None:
        self.double = double
        super().__init__(name="DoubleLanes" if double else "Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _vector(ir.DoubleType() if kind.double else ir.FloatType()))


register_model(_LanesType)(_LanesModel)
_SINGLE, _DOUBLE = _LanesType(double=False), _LanesType(double=True)
_SINGLES, _DOUBLES, _INTEGERS = (
    types.Array(kind, 1, "C") for kind in (types.float32, types.float64, types.int16)
)


def _operation(*signatures: Any) -> Callable[[Emit], Emit]:
    """Turn `emit(builder, *arguments)`, which writes LLVM IR, into a Numba intrinsic. Arrays arrive as pointers."""

    def define(emit: Emit) -> Emit:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = (
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, arguments, strict=True)
            )
            return emit(builder, *values) or context.get_dummy_value()

        def typed(first: Any) -> Any:
            return next((found for found in signatures if found.args[0] == first), signatures[0]), generate

        # Numba reads the number of arguments from the function's own signature.
        typers = (lambda _, a: typed(a), lambda _, a, b: typed(a), lambda _, a, b, c: typed(a))
        operation: Emit = intrinsic(typers[len(signatures[0].args) - 1])
        return operation

    return define


def _vector(element: Any) -> Any:
    return ir.VectorType(element, DOUBLE_LANES if element == ir.DoubleType() else LANES)


def _address(builder: Any, array: Any, place: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array, [place]), vector.as_pointer())


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    )


def _extreme(builder: Any, order: str, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(order, first, second), first, second)


def _every(builder: Any, number: Any) -> Lanes:
    vector = _vector(number.type)
    return _pick(builder, builder.insert_element(vector(None), number, ir.IntType(32)(0)), [0] * vector.count)


every = _operation(_SINGLE(types.float32))(_every)
"""Broadcasts a number, rounded to float32, to every lane."""
every_double = _operation(_DOUBLE(types.float64))(_every)


@_operation(_SINGLE(_SINGLES, types.intp), _DOUBLE(_DOUBLES, types.intp))
def load(builder: Any, array: Any, place: Any) -> Lanes:
    return builder.load(_address(builder, array, place, _vector(array.type.pointee)), align=4)


@_operation(_SINGLE(_INTEGERS, types.intp))
def load_integers(builder: Any, array: Any, place: Any) -> Lanes:
    address = _address(builder, array, place, _vector(ir.IntType(16)))
    return builder.sitofp(builder.load(address, align=2), _vector(ir.FloatType()))


@_operation(types.void(_SINGLES, types.intp, _SINGLE), types.void(_DOUBLES, types.intp, _DOUBLE))
def store(builder: Any, array: Any, place: Any, value: Lanes) -> None:
    builder.store(value, _address(builder, array, place, value.type), align=4)


@_operation(_SINGLE(_SINGLE, _SINGLE, _SINGLE), _DOUBLE(_DOUBLE, _DOUBLE, _DOUBLE))
def multiply_add(builder: Any, first: Lanes, second: Lanes, third: Lanes) -> Lanes:
    vector = first.type
    name = f"llvm.fmuladd.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
    return builder.call(function, [first, second, third])


@_operation(_SINGLE(_SINGLE, _SINGLE), _DOUBLE(_DOUBLE, _DOUBLE))
def maximum(builder: Any, first: Lanes, second: Lanes) -> Lanes:
    """Take the elementwise maximum of two SIMD vectors. Where either is NaN, the result is `second`."""
    return _extreme(builder, ">", first, second)


@_operation(_DOUBLE(_DOUBLE, _DOUBLE, _DOUBLE))
def where_negative(builder: Any, sign: Lanes, first: Lanes, second: Lanes) -> Lanes:
    return builder.select(builder.fcmp_ordered("<", sign, sign.type(None)), first, second)


@_operation(_DOUBLE(_DOUBLE, _DOUBLE))
def quotient(builder: Any, first: Lanes, second: Lanes) -> Lanes:
    return builder.fdiv(first, second)


@_operation(_DOUBLE(_DOUBLE))
def nearest_whole(builder: Any, value: Lanes) -> Lanes:
    kind, name = ir.FunctionType(value.type, [value.type]), f"llvm.rint.v{DOUBLE_LANES}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


@_operation(_DOUBLE(_DOUBLE))
def power_of_two(builder: Any, exponent: Lanes) -> Lanes:
    """Return 2 ** `exponent`, for whole numbers from -1022 to 1023."""
    bits = ir.VectorType(ir.IntType(64), DOUBLE_LANES)
    # The last bits of this sum are the biased exponent.
    biased = builder.fadd(exponent, exponent.type([2.0**52 + 1023] * DOUBLE_LANES))
    return builder.bitcast(
        builder.shl(builder.bitcast(biased, bits), bits([52] * DOUBLE_LANES)), exponent.type
    )


@_operation(types.boolean(_DOUBLE))
def is_all_zero(builder: Any, value: Lanes) -> Any:
    bits = ir.IntType(DOUBLE_LANES)
    others = builder.bitcast(builder.fcmp_unordered("!=", value, value.type(None)), bits)
    return builder.icmp_unsigned("==", others, bits(0))


@_operation(_SINGLE(_SINGLE, _SINGLE), _DOUBLE(_DOUBLE, _DOUBLE))
def distance(builder: Any, first: Lanes, second: Lanes) -> Lanes:
    return _extreme(builder, ">", builder.fsub(first, second), builder.fsub(second, first))


@_operation(types.void(_SINGLES, types.intp, _SINGLE))
def widen(builder: Any, array: Any, place: Any, value: Lanes) -> None:
    """Update running extremes with the SIMD vector `value`. `array[place:]` holds PART minima, then PART maxima."""
    parts = [_pick(builder, value, list(range(start, start + PART))) for start in range(0, LANES, PART)]
    for order, offset in (("<", 0), (">", PART)):
        address = _address(builder, array, builder.add(place, place.type(offset)), parts[0].type)
        extreme = builder.load(address, align=4)
        for part in parts:
            extreme = _extreme(builder, order, part, extreme)
        builder.store(extreme, address, align=4)
