"""What a model found in a frame. Positions are in the frame's pixels."""

from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sluice._arrays import Array, array_of
from sluice._binding import native
from sluice.errors import InputError


class Box(NamedTuple):
    """By its top left corner."""

    x: float
    y: float
    w: float
    h: float


class RotatedBox(NamedTuple):
    """A rectangle, turned clockwise about its centre."""

    centre_x: float
    centre_y: float
    w: float
    h: float
    degrees: float


class Score(NamedTuple):
    """One class, and how sure the model is of it."""

    label: str
    label_id: int
    confidence: float


class Attribute(NamedTuple):
    """What one head of a model says: a label or a text with its confidence, or a vector's `values`."""

    name: str
    text: str
    label_id: int
    confidence: float
    runners_up: list[Score]
    values: Array


class Mask(NamedTuple):
    """A grid of `cells`, stretched over `area`. A class mask's cells are class numbers, named by `labels`."""

    name: str
    area: Box
    cells: Array
    labels: list[str]

    def pixels(self, width: int, height: int) -> Array:
        """The cell under each pixel of a picture of that size; 0 outside the area."""

        def along(start: float, length: float, cells: int, pixels: int) -> tuple[Array, Array]:
            under = np.floor((np.arange(pixels) + 0.5 - start) * cells / max(length, 1e-6))
            inside = np.flatnonzero((under >= 0) & (under < cells))
            return inside, under[inside].astype(np.intp)

        ys, rows = along(self.area.y, self.area.h, self.cells.shape[0], height)
        xs, columns = along(self.area.x, self.area.w, self.cells.shape[1], width)
        whole = np.zeros((height, width, *self.cells.shape[2:]), self.cells.dtype)
        whole[np.ix_(ys, xs)] = self.cells[np.ix_(rows, columns)]
        return whole


def mask_of(name: str, area: tuple[float, ...], cells: "native.Tensor", labels: list[str]) -> Mask:
    return Mask(name, Box(*area), array_of(cells), labels)


Native = TypeVar("Native", "native.Object", "native.Results")


class Findings(Generic[Native]):
    """What both an object and a whole frame may have."""

    __slots__ = ("_native",)
    _native: Native

    def _changed(self, changed: Native) -> Self:
        raise NotImplementedError

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("results cannot be pickled: pass on their arrays, json() or to_supervision()")

    @property
    def attributes(self) -> dict[str, Attribute]:
        """What classifiers, readers and embedders said, by name."""
        return {
            name: Attribute(
                name,
                text,
                label_id,
                confidence,
                [Score(*one) for one in others],
                np.array(values, np.float32),
            )
            for name, text, label_id, confidence, others, values in self._native.attributes()
        }

    @property
    def class_masks(self) -> dict[str, Mask]:
        """What segmenters said, by name."""
        return {fields[0]: mask_of(*fields) for fields in self._native.class_masks()}

    @property
    def tensors(self) -> dict[str, Array]:
        """The outputs of models that were run with no decoder, by name. They are read-only."""
        return {tensor.name: array_of(tensor) for tensor in self._native.tensors()}

    def with_attribute(
        self, name: str, value: str | ArrayLike, confidence: float = 1, label_id: int | None = None
    ) -> Self:
        """A copy that has a text, a label if there is a `label_id`, or a vector of numbers."""
        label, text, vector = range(3)
        fields: tuple[Any, ...]
        if isinstance(value, str):
            fields = (text if label_id is None else label, value, label_id or 0, confidence, [])
        else:
            fields = (vector, "", 0, 0, np.asarray(value, np.float32).ravel().tolist())
        return self._changed(self._native.with_attribute(name, *fields))


class Object(Findings["native.Object"]):
    """One thing in a frame. It never changes: the `with_` methods give copies."""

    __slots__ = ()

    def __init__(self, label: str, box: Iterable[float], confidence: float = 1, label_id: int = 0) -> None:
        """For what you have found yourself. `box` is x, y, width and height."""
        self._native = native.Object(label, label_id, confidence, Box(*box))

    @classmethod
    def _of(cls, found: "native.Object") -> Self:
        made = cls.__new__(cls)
        made._native = found
        return made

    def _changed(self, changed: "native.Object") -> Self:
        return self._of(changed)

    @property
    def label(self) -> str:
        """The name of its class."""
        return self._native.label()

    @property
    def label_id(self) -> int:
        """The number of its class."""
        return self._native.label_id()

    @property
    def confidence(self) -> float:
        """From 0 to 1."""
        return self._native.confidence()

    @property
    def box(self) -> Box:
        """Of a rotated object, its bounds."""
        return Box(*self._native.box())

    @property
    def rotated(self) -> RotatedBox | None:
        """None unless the model gives angles."""
        fields = self._native.rotated()
        return RotatedBox(*fields) if fields else None

    @property
    def track(self) -> int:
        """From 1; 0 if it has none."""
        return self._native.track()

    @property
    def predicted(self) -> bool:
        """Whether the tracker placed it, and the detector did not see it in this frame."""
        return self._native.predicted()

    @property
    def keypoints(self) -> Array:
        """Rows of x, y and confidence."""
        return np.array(self._native.keypoints(), np.float32).reshape(-1, 3)

    @property
    def keypoints_z(self) -> Array:
        """The depth of each keypoint, or NaN: in the unit of x, growing away from the camera."""
        return np.array(self._native.keypoints_z(), np.float32)

    @property
    def mask(self) -> Mask | None:
        """A cell of 128 or more is part of the object."""
        fields = self._native.mask()
        return mask_of(*fields) if fields else None

    @property
    def children(self) -> list["Object"]:
        """What was found inside it."""
        return [Object._of(child) for child in self._native.children()]

    def with_label(self, label: str, label_id: int | None = None) -> Self:
        """A copy of another class."""
        return self._of(self._native.with_label(label, self.label_id if label_id is None else label_id))

    def with_track(self, track: int) -> Self:
        """A copy with another tracker's id, from 1."""
        return self._of(self._native.with_track(track))

    def with_keypoints(self, keypoints: ArrayLike) -> Self:
        """A copy with these rows of x, y and confidence."""
        rows = np.asarray(keypoints, np.float32)
        if rows.size and (rows.ndim != 2 or rows.shape[1] != 3):
            raise InputError(f"keypoints have the shape (count, 3), not {rows.shape}")
        return self._of(self._native.with_keypoints(rows.tolist()))

    def with_children(self, children: Iterable["Object"]) -> Self:
        """A copy with these in place of its own."""
        return self._of(self._native.with_children([child._native for child in children]))

    def _key(self) -> tuple[object, ...]:
        return self.label, self.label_id, self.confidence, self.box, self.track

    def __eq__(self, other: object) -> bool:
        """By class, confidence, box and track."""
        return isinstance(other, Object) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        track = f" #{self.track}" if self.track else ""
        return "<{}{} {:.2f} at {:.0f},{:.0f} {:.0f}x{:.0f}>".format(
            self.label, track, self.confidence, *self.box
        )
