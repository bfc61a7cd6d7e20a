"""Teaching Sluice to read a detector whose outputs none of its own decoders fits."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sluice._arrays import Array, Port, array_of, ports_of
from sluice._binding import native


class Decoded(NamedTuple):
    """One picture's candidates, in the pixels of the model's input."""

    xyxy: ArrayLike
    """(count, 4)"""
    scores: ArrayLike
    classes: ArrayLike
    keypoints: ArrayLike | None = None
    """(count, points, 3), of x, y and confidence"""


Decoder = Callable[[list[Array], float], Decoded | tuple[ArrayLike, ArrayLike, ArrayLike]]


class DecoderSetup:
    """What a decoder is told as a model loads. Its methods work during that call only."""

    def __init__(self, setup: "native.DecoderSetup") -> None:
        self._native = setup
        self.outputs: list[Port] = ports_of(setup.outputs())
        """As the decoder will get them: for one picture."""
        self.width, self.height = setup.size()

    def number(self, key: str, default: float) -> float:
        """One of the decoder's own keys, from the description's `[detect]`."""
        return self._native.number(key, default)

    def numbers(self, key: str, default: Sequence[float] = ()) -> list[float]:
        """The same for a list."""
        return self._native.numbers(key, default)

    def text(self, key: str, default: str = "") -> str:
        """The same for a text."""
        return self._native.text(key, default)

    def set_classes(self, count: int) -> None:
        """Lets Sluice check the labels before the first frame."""
        self._native.set_classes(count)


def _table(decoded: Decoded) -> Array:
    count = np.size(decoded.scores)
    if count == 0:
        return np.zeros((0, 6), np.float32)
    corners = np.reshape(decoded.xyxy, (count, 4))
    columns = [
        corners[:, :2],
        corners[:, 2:] - corners[:, :2],
        np.reshape(decoded.scores, (count, 1)),
        np.reshape(decoded.classes, (count, 1)),
    ]
    if decoded.keypoints is not None:
        if np.shape(decoded.keypoints)[-1] != 3:
            raise ValueError(
                f"keypoints have the shape (count, points, 3), not {np.shape(decoded.keypoints)}"
            )
        columns.append(np.reshape(decoded.keypoints, (count, -1)))
    return np.ascontiguousarray(np.hstack(columns), np.float32)


def register_decoder(name: str, make: Callable[[DecoderSetup], Decoder], keys: Iterable[str] = ()) -> None:
    """Lets descriptions in this process say `decoder = "NAME"` under `[detect]`, and use `keys` there.

    `make(setup)` is called as such a model loads, and gives `decode(outputs, threshold)`, which gives
    corners, scores and classes. That runs on the device's threads, so it must not run a model. Sluice then
    applies the threshold, suppresses overlaps, names the classes and maps the boxes to the frame.
    """

    def on_load(setup: "native.DecoderSetup") -> Callable[[list["native.Tensor"], float], Array]:
        decode = make(DecoderSetup(setup))
        # The next run overwrites the outputs, and Python may keep them.
        return lambda outputs, threshold: _table(
            Decoded(*decode([array_of(one).copy() for one in outputs], threshold))
        )

    native.register_decoder(name, on_load, list(keys))
