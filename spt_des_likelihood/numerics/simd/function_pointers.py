"""Let one compiled kernel call any formula, so that a new formula needs no change to the kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.simd.jit import callback
from spt_des_likelihood.numerics.simd.lanes import WIDTH, as_lanes

_POINTER = types.CPointer(types.float64)


@cache
def _compiled(function: Callable[[Real, Real], Real]) -> Any:
    def apply(value_pointer: Any, count: int, data_pointer: Any, rows: int) -> None:
        values = as_lanes(numba.carray(value_pointer, count * WIDTH))
        data = as_lanes(numba.carray(data_pointer, rows * WIDTH))
        for index in range(count):
            values[index] = function(values[index], data)

    apply.__qualname__ = function.__name__  # a cache file of its own, so that no two writers race
    return callback(types.void(_POINTER, types.intp, _POINTER, types.intp), apply, source=function)


def address_of(function: Callable[[Real, Real], Real]) -> int:
    """Compile the `@formula` function(x, data) for `apply_at`."""
    return int(_compiled(function).address)


@intrinsic
def apply_at(typingctx: Any, address: Any, values: Any, data: Any) -> Any:
    """Replace each of the lanes `values` by function(value, data). Both arrays are contiguous."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = []
        for array_type, argument in zip(signature.args[1:], args[1:], strict=True):
            array = context.make_array(array_type)(context, builder, argument)
            arguments += [array.data, builder.extract_value(array.shape, 0)]
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(args[0], function_type.as_pointer()), arguments)
        return context.get_dummy_value()

    return (types.void(types.int64, values, data), emit) if values.layout == data.layout == "C" else None
