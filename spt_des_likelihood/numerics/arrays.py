"""Names for the array types used throughout, and named tuples of columns."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Complexes: TypeAlias = NDArray[np.complex128]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Strings: TypeAlias = NDArray[np.str_]
#: What a `@formula` takes and returns: a float, an array or, in compiled code, lanes.
Real: TypeAlias = Any
#: An array whose elements are lanes. It exists in compiled code only.
LaneArray: TypeAlias = Any
Columns = TypeVar("Columns", bound=Any)


def select_rows(columns: Columns, rows: Mask | Integers | slice) -> Columns:
    """These `rows` of every column in a named tuple."""
    return columns._make(column[rows] for column in columns)


def joined_rows(parts: Sequence[Columns]) -> Columns:
    """The rows of all `parts`, in order: at least one named tuple, all of one kind."""
    return parts[0]._make(map(np.concatenate, zip(*parts, strict=True)))


def read_only(array: Floats) -> Floats:
    """A view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view
