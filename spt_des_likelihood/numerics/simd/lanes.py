"""A numba number type that holds `WIDTH` floats, its lanes, in vector registers.

A kernel written for one cluster runs on `WIDTH` clusters at once when its numbers are lanes.
They support arithmetic, `<`, `>`, `abs`, and numpy's `exp`, `log`, `sqrt`, `minimum`, `maximum`,
`where` and `any`, and mix freely with floats. Unlike LLVM's loop vectoriser, which gives up
silently, this always yields vector code. `exp` and `log` are good to 1e-10.

numba has no vector type, so all of this is written against its low-level typing and lowering.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_model,
    type_callable,
)
from numba.np.arrayobj import populate_array

from spt_des_likelihood.numerics.arrays import Integers, LaneArray, Real
from spt_des_likelihood.numerics.polynomials import fit_polynomial, horner
from spt_des_likelihood.numerics.simd.jit import allocating

WIDTH = 16

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)
_NUMBERS = (types.Float, types.Integer)


class _LanesType(types.Type):
    def can_convert_from(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _NUMBERS) else None

    def unify(self, typingctx: Any, other: Any) -> Any:
        return self if isinstance(other, _NUMBERS) else None


class _MaskType(types.Type):
    """The result of comparing lanes."""


_lanes = _LanesType("lanes")
_mask = _MaskType("lane_mask")
register_model(_LanesType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _FLOATS))
register_model(_MaskType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _BITS))


@lower_cast(types.Number, _LanesType)
def _broadcast(context: Any, builder: Any, from_type: Any, to_type: Any, value: Any) -> Any:
    number = context.cast(builder, value, from_type, types.float64)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Teach numba `function` for lanes; `emit(builder, *arguments)` writes its instructions."""

    def resolve(*given: Any) -> Any:
        vector = (_LanesType, _MaskType)
        if any(isinstance(type_, vector) for type_ in given):
            return signature if all(isinstance(t, vector + _NUMBERS) for t in given) else None
        return None

    typers = (lambda a: resolve(a), lambda a, b: resolve(a, b), lambda a, b, c: resolve(a, b, c))
    type_callable(function)(lambda context: typers[len(signature.args) - 1])
    lower_builtin(function, *signature.args)(lambda _, builder, __, args: emit(builder, *args))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{WIDTH}f64")
        return builder.call(function, [value])

    return emit


def _any_lane(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


_unary, _binary = _lanes(_lanes), _lanes(_lanes, _lanes)
for _name in ("add", "sub", "mul", "truediv"):
    for _prefix in ("", "i"):
        _instruction = "f" + _name.removeprefix("true")
        _define(getattr(operator, _prefix + _name), _binary, _arithmetic(_instruction))
_define(operator.neg, _unary, lambda builder, a: builder.fneg(a))
_define(operator.lt, _mask(_lanes, _lanes), lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.gt, _mask(_lanes, _lanes), lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(abs, _unary, _llvm("llvm.fabs"))
_define(np.sqrt, _unary, _llvm("llvm.sqrt"))
_define(np.rint, _unary, _llvm("llvm.rint"))
_define(np.any, types.boolean(_mask), _any_lane)
_define(np.where, _lanes(_mask, _lanes, _lanes), lambda builder, m, a, b: builder.select(m, a, b))
# A NaN in the first argument passes through, so that a bug cannot hide behind a clamp.
_define(np.minimum, _binary, lambda ir_, a, b: ir_.select(ir_.fcmp_ordered("<", b, a), b, a))
_define(np.maximum, _binary, lambda ir_, a, b: ir_.select(ir_.fcmp_ordered(">", b, a), b, a))

# Adding this to a small whole number leaves its biased exponent in the float's lowest bits.
_EXPONENT_IN_LOW_BITS = 2.0**52 + 1023


@intrinsic
def _power_of_two(typingctx: Any, whole_number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shifted = builder.fadd(args[0], _FLOATS([_EXPONENT_IN_LOW_BITS] * WIDTH))
        bits = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([52] * WIDTH))
        return builder.bitcast(bits, _FLOATS)

    return _unary, emit


@intrinsic
def _binary_exponent(typingctx: Any, positive: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], _INTEGERS), _INTEGERS([52] * WIDTH))
        bits = builder.or_(biased, builder.bitcast(_FLOATS([2.0**52] * WIDTH), _INTEGERS))
        return builder.fsub(builder.bitcast(bits, _FLOATS), _FLOATS([_EXPONENT_IN_LOW_BITS] * WIDTH))

    return _unary, emit


_LN_2 = math.log(2)
_SQRT_2 = math.sqrt(2)
_EXP_SERIES = fit_polynomial(np.exp, -_LN_2 / 2, _LN_2 / 2, degree=7)
_ATANH_SERIES = fit_polynomial(lambda s: 2 * np.arctanh(np.sqrt(s)) / np.sqrt(s), 0, 0.03, degree=4)
_EXACTLY_INLINED = {"forceinline": True, "error_model": "numpy"}


def _exp(x: Real) -> Real:
    """Saturates at exp(-700) and exp(700)."""
    bounded = np.minimum(np.maximum(x, -700.0), 700.0)
    exponent = np.rint(bounded * (1 / _LN_2))
    return horner(bounded - exponent * _LN_2, _EXP_SERIES) * _power_of_two(exponent)


def _log(x: Real) -> Real:
    """For positive `x` only."""
    exponent = _binary_exponent(x * _SQRT_2)
    mantissa = x * _power_of_two(-exponent)
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * _LN_2 + ratio * horner(ratio * ratio, _ATANH_SERIES)


overload(np.exp, _EXACTLY_INLINED, strict=False)(lambda x: _exp if x == _lanes else None)
overload(np.log, _EXACTLY_INLINED, strict=False)(lambda x: _log if x == _lanes else None)


@intrinsic
def as_lanes(typingctx: Any, array: Any) -> Any:
    """View a C-contiguous float array of shape (..., n * WIDTH) as lanes of shape (..., n)."""
    if array.layout != "C" or array.dtype != types.float64:
        return None
    view_type = types.Array(_lanes, array.ndim, "C", aligned=False)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        shape = cgutils.unpack_tuple(builder, source.shape)
        strides = cgutils.unpack_tuple(builder, source.strides)
        width = shape[-1].type(WIDTH)
        shape[-1], strides[-1] = builder.sdiv(shape[-1], width), builder.mul(strides[-1], width)
        view = context.make_array(view_type)(context, builder)
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data, shape, strides, strides[-1], source.meminfo)
        if context.enable_nrt:
            context.nrt.incref(builder, array, args[0])
        return view._getvalue()

    return view_type(array), emit


@intrinsic
def in_every_lane(typingctx: Any, number: Any) -> Any:
    """Lanes from a float, for a variable that is compared before numba would see it become lanes."""
    return _unary, lambda context, builder, signature, args: args[0]


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[tuple[Any, Any]]:
    """Each lane's number, with the address of its element of `row[indices]`."""
    row, indices = (
        context.make_array(t)(context, builder, a).data
        for t, a in zip(signature.args[:2], args, strict=False)
    )
    for lane in map(ir.IntType(32), range(WIDTH)):
        yield lane, builder.gep(row, [builder.load(builder.gep(indices, [lane]))])


@intrinsic
def gather(typingctx: Any, row: Any, indices: Any) -> Any:
    """Lanes that hold `row[indices]`, for contiguous one-dimensional arrays and `WIDTH` indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = _FLOATS(ir.Undefined)
        for lane, address in _addresses(context, builder, signature, args):
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return (_lanes(row, indices), emit) if row.layout == indices.layout == "C" else None


@intrinsic
def scatter(typingctx: Any, row: Any, indices: Any, values: Any) -> Any:
    """`row[indices] = values`: the inverse of `gather`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for lane, address in _addresses(context, builder, signature, args):
            builder.store(builder.extract_element(args[2], lane), address)
        return context.get_dummy_value()

    return (types.void(row, indices, _lanes), emit) if row.layout == indices.layout == "C" else None


@allocating
def empty_lanes(rows: int, columns: int) -> LaneArray:
    """Allocate lanes of shape (rows, columns), aligned on cache lines."""
    size = rows * columns * WIDTH
    memory = np.empty(size + 8)
    start = (8 - np.int64(memory.ctypes.data) // 8 % 8) % 8
    return as_lanes(memory[start : start + size].reshape(rows, columns * WIDTH))


def in_batches(indices: Integers) -> Integers:
    """Reshape to (batches, WIDTH), repeating the last index to fill the last batch."""
    return np.pad(indices, (0, -len(indices) % WIDTH), mode="edge").reshape(-1, WIDTH)
