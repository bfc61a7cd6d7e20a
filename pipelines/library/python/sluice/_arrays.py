"""Between NumPy's arrays and the library's tensors."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sluice._binding import native
from sluice.errors import InputError

Array = NDArray[Any]

# In the order of the library's element types. NumPy has no bfloat16 of its own.
TYPES = (
    "float32",
    "float16",
    "bfloat16",
    "float64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
)
ELEMENTS = {np.dtype(name): index for index, name in enumerate(TYPES) if name != "bfloat16"}


class Port(NamedTuple):
    """An input or an output of a model. A size that is open is -1."""

    name: str
    dtype: str
    shape: tuple[int, ...]


def ports_of(ports: list[tuple[str, int, list[int]]]) -> list[Port]:
    return [Port(name, TYPES[element], tuple(shape)) for name, element, shape in ports]


def dense(given: ArrayLike) -> tuple[Array, int]:
    """The array, copied only if the library cannot read it in place, and the number of its element type."""
    array = np.asarray(given)
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    element = ELEMENTS.get(array.dtype)
    if element is not None:
        return array, element
    if array.dtype.name == "bfloat16":
        return array.view(np.uint16), TYPES.index("bfloat16")
    raise InputError(f"an array of {array.dtype} is not a tensor")


def array_of(tensor: "native.Tensor", writable: bool = False) -> Array:
    """Shares the tensor's memory, except that bfloat16 is widened."""
    array: Array = np.asarray(tensor)
    if tensor.is_bf16:
        return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    if not writable:
        array.flags.writeable = False
    return array
