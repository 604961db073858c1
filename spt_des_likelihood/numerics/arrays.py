"""Names for the array types used throughout."""

from typing import Any, TypeAlias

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
