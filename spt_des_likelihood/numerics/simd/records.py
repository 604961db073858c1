"""Records: named tuples whose methods are formulas. Kernels get them as tables, with a row for each field.

A kernel calls a record's method by its address. So a new kind of record needs no change to any kernel,
and compiles in a second where the kernel would take twenty. numba has no public way to build a named tuple
from rows, or to call an address without reference counting, so both are lowered here.
"""

import re
from collections.abc import Callable
from functools import cache
from inspect import isfunction
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, lower_builtin, overload, overload_method, type_callable

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.simd.jit import INLINED, callback, formula
from spt_des_likelihood.numerics.simd.lanes import WIDTH, as_lanes, empty_lanes

Record = TypeVar("Record", bound=Any)
#: The type of a record's last field, if that is to hold all of the table's remaining rows.
Rows: TypeAlias = Annotated[Any, "rows"]
_POINTER = types.CPointer(types.float64)


def record(fields: type[Record]) -> type[Record]:
    """Let compiled code call the public methods of a named tuple. Each takes one argument."""
    for name, method in vars(fields).items():
        if isfunction(method) and not name.startswith("_"):
            _define_method(name)
    return fields


@cache
def _define_method(name: str) -> None:
    """For the base of all tuples, so that a field of the same name is found first."""
    define = overload_method(types.BaseTuple, name, jit_options=INLINED, strict=False)
    define(lambda self, argument: getattr(self.instance_class, name, None))


@cache
def _indices(fields: Any) -> list[int | slice]:
    last = len(fields._fields) - 1
    return [*range(last), slice(last, None) if fields.__annotations__[fields._fields[last]] == Rows else last]


def named(fields: Callable[..., Record], table: Any) -> Record:
    """The first rows of `table` as the fields of a named tuple, in Python or in compiled code."""
    return fields(*(table[index] for index in _indices(fields)))


def table_of(fields: Any, columns: int) -> Floats:
    """The inverse of `named`, shape (rows, columns). A field that is one number fills its row."""
    table = np.empty((len(fields), columns))
    for row, values in enumerate(fields):
        table[row] = values
    return table


def scratch(fields: Any, columns: int) -> Any:
    """In a kernel: a named tuple with so many empty lanes in each field."""
    return named(fields, empty_lanes(len(fields._fields), columns))


@type_callable(named)
def _type_named(typingctx: Any) -> Callable[..., Any]:
    def result(fields: Any, table: Any) -> Any:
        kinds = [_indexing(typingctx, table, index).return_type for index in _indices(fields.instance_class)]
        return types.BaseTuple.from_types(kinds, fields.instance_class)

    return result


@lower_builtin(named, types.NamedTupleClass, types.Array)
def _emit_named(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Written into its caller, so that it counts references in a kernel and not in a formula."""
    (fields, table), rows = signature.args, []
    for index in _indices(fields.instance_class):
        indexing = _indexing(context.typing_context, table, index)
        place = context.get_constant_generic(builder, indexing.args[1], index)
        rows.append(context.get_function(getitem, indexing)(builder, (args[1], place)))
    return context.make_tuple(builder, signature.return_type, rows)


def _indexing(typingctx: Any, table: Any, index: int | slice) -> Any:
    return typingctx.resolve_function_type(getitem, (table, numba.typeof(index)), {})


@overload(scratch, strict=False)
def _compile_scratch(fields: Any, columns: Any) -> Callable[..., Any]:
    rows = len(fields.instance_class._fields)
    return lambda fields, columns: named(fields, empty_lanes(rows, columns))


@cache
def _compiled(fields: Any, name: str) -> Any:
    method = formula(getattr(fields, name))

    def apply(value_pointer: Any, count: int, table_pointer: Any, rows: int) -> None:
        values = as_lanes(numba.carray(value_pointer, count * WIDTH))
        own = named(fields, as_lanes(numba.carray(table_pointer, rows * WIDTH)))
        for index in range(count):
            values[index] = method(own, values[index])

    # Another's record may hold constants or formulas from anywhere, so no digest can tell when it is stale.
    is_ours = (
        fields.__module__.startswith(f"{__name__.partition('.')[0]}.")
        and "<locals>" not in fields.__qualname__
    )
    # A cache file of its own, so that no two writers race, and a symbol that no cached code has.
    apply.__qualname__ = f"{fields.__name__}_{name}" + f"_{id(fields)}" * (not is_ours)
    signature = types.void(_POINTER, types.intp, _POINTER, types.intp)
    try:
        return callback(signature, apply, method if is_ours else None)
    except (NumbaError, UnsupportedBytecodeError) as error:
        if is_ours:
            raise
        raise InputError(
            f"{fields.__name__}.{name} cannot be compiled: {_cause(error)}. "
            "A record's method takes one argument, and may use its fields, + - * / < >, abs, any @formula, "
            "and numpy's exp, log, sqrt, minimum, maximum and where; it has no ** and no `if` on the values"
        ) from None


def _cause(error: Exception) -> str:
    """From numba's pages of nested messages, the innermost, and the first line that is not in this file."""
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    innermost = re.split(r"Failed in \w+ mode pipeline \(step: .*\)", text)[-1].strip()
    places = [
        line
        for file, line in re.findall(r'File "(.*)", line (\d+)', innermost)
        if Path(file).name != "records.py"
    ]
    said = " ".join(re.split(r"\n\s*\n|\n\s*During:", innermost)[0].split())[:300].rstrip(".:")
    return f"at line {places[0]}, numba says: {said}" if places else f"numba says: {said}"


def address_of(fields: type, method: str) -> int:
    """Compile a record's method for `apply_at`."""
    return int(_compiled(fields, method).address)


@intrinsic
def apply_at(typingctx: Any, address: Any, values: Any, table: Any) -> Any:
    """Replace each of the lanes `values` by record.method(value). Both arrays are contiguous."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = []
        for array_type, argument in zip(signature.args[1:], args[1:], strict=True):
            array = context.make_array(array_type)(context, builder, argument)
            arguments += [array.data, builder.extract_value(array.shape, 0)]
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(args[0], function_type.as_pointer()), arguments)
        return context.get_dummy_value()

    return (types.void(types.int64, values, table), emit) if values.layout == table.layout == "C" else None
