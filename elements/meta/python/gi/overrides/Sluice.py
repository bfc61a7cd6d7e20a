"""PyGObject's override for Sluice: adds properties, lists and NumPy arrays to the C API."""

import itertools
from collections.abc import Callable
from typing import Any

from gi.module import get_introspection_module

Sluice = get_introspection_module("Sluice")

# The introspected classes are extended in place, so there is nothing for PyGObject to replace.
__all__ = ["windows"]


def _all(get: Callable[[Any, int], Any], owner: Any) -> list[Any]:
    """A C function ends its list with NULL or FALSE, which comes first if it has out parameters."""
    items = (get(owner, index) for index in itertools.count())
    is_item = lambda item: (item[0] if isinstance(item, tuple) else item) not in (None, False)  # noqa: E731
    return list(itertools.takewhile(is_item, items))


def _list_of(get: Callable[[Any, int], Any], convert: Callable[[Any], Any] = lambda item: item) -> property:
    return property(lambda self: [convert(item) for item in _all(get, self)])


def _by_name(get: Callable[[Any, int], Any]) -> property:
    return property(lambda self: {item.get_name(): item for item in _all(get, self)})


def _fields(structure: Any) -> dict[str, Any]:
    names = map(structure.nth_field_name, range(structure.n_fields()))
    return {name: structure.get_value(name) for name in names}


def windows(buffer: Any) -> list[Any]:
    """The windows that an audio buffer completes."""
    return _all(Sluice.buffer_get_window, buffer)


class _Memory:
    """Shows NumPy read-only memory, and keeps its owner for as long as an array uses it."""

    def __init__(self, owner: Any, address: int, shape: tuple[int, ...], dtype: str) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "data": (address, True), "shape": shape, "typestr": dtype}


def _array(owner: Any, address: int | None, shape: tuple[int, ...], dtype: str) -> Any:
    import numpy as np

    return (
        np.asarray(_Memory(owner, address, shape, np.dtype(dtype).str)) if address else np.empty(shape, dtype)
    )


def _tensor_array(tensor: Any) -> Any:
    """Shares the data, except for bf16, which NumPy lacks: that is widened to f32."""
    element, (address, _), shape = tensor.get_element(), tensor.get_data(), tuple(tensor.get_shape())
    if element == "bf16":
        return (_array(tensor, address, shape, "u2").astype("u4") << 16).view("f4")
    return _array(
        tensor, address, shape, "?" if element == "bool" else f"{element[0]}{int(element[1:]) // 8}"
    )


def _map_array(values: Any) -> Any:
    address, rows, columns, channels = values.get_cells()
    return _array(values, address, (rows, columns) if channels == 1 else (rows, columns, channels), "f4")


def _mask_array(mask: Any) -> Any:
    address, rows, columns = mask.get_cells()
    return _array(mask, address, (rows, columns), "u1")


def _vector_array(attribute: Any) -> Any:
    import numpy as np

    return np.array(attribute.get_values(), np.float32)


def _keypoints_z(owner: Any) -> list[float | None]:
    return [z if known else None for known, z in map(owner.get_keypoint_z, range(len(owner.keypoints)))]


for _class, _names in {
    Sluice.Results: ["inferred"],
    Sluice.Object: ["label", "label_id", "confidence", "box", "track", "predicted", "mask"],
    Sluice.Attribute: ["name", "text", "label_id", "confidence"],
    Sluice.Tensor: ["name"],
    Sluice.Mask: ["area"],
    Sluice.ClassMask: ["name", "mask"],
    Sluice.Map: ["name", "area"],
    Sluice.Window: ["start", "end"],
}.items():
    for _name in _names:
        setattr(
            _class, _name, property(getattr(_class, f"get_{_name}", None) or getattr(_class, f"is_{_name}"))
        )

for _class in (Sluice.Results, Sluice.Object):
    _class.attributes = _by_name(_class.get_attribute)
    _class.class_masks = _by_name(_class.get_class_mask)
    _class.tensors = _by_name(_class.get_tensor)

Sluice.Results.objects = _list_of(Sluice.Results.get_object)
Sluice.Results.events = _list_of(Sluice.Results.get_event, _fields)
Sluice.Results.counts = _list_of(Sluice.Results.get_count, _fields)
Sluice.Object.children = _list_of(Sluice.Object.get_child)
Sluice.Object.keypoints = _list_of(Sluice.Object.get_keypoint, lambda found: found[1:])
Sluice.Object.keypoints_z = property(_keypoints_z)
Sluice.Object.rotated = property(lambda self: found[1:] if (found := self.get_rotated())[0] else None)
Sluice.Attribute.runners_up = _list_of(Sluice.Attribute.get_runner_up, tuple)
Sluice.Attribute.array = property(_vector_array)
Sluice.Tensor.array = property(_tensor_array)
Sluice.Results.maps = _by_name(Sluice.Results.get_map)
Sluice.Map.array = property(_map_array)
Sluice.Mask.array = property(_mask_array)
Sluice.ClassMask.array = property(lambda self: _mask_array(self.get_mask()))
Sluice.ClassMask.labels = _list_of(Sluice.ClassMask.get_label)
Sluice.Window.events = _list_of(Sluice.Window.get_event, _fields)
Sluice.Window.scores = property(
    lambda self: {label: score for label, _, score in _all(Sluice.Window.get_score, self)}
)
