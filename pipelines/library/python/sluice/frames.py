"""Pictures in arrays and in files."""

import importlib
import os
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sluice._arrays import Array, array_of
from sluice._binding import native
from sluice.errors import InputError, SettingError

PixelFormat = Literal["rgb", "bgr", "i420", "nv12", "nv21", "yuy2", "uyvy", "p010"]
FilePath = str | os.PathLike[str]

# In the library's order.
FORMATS = ("gray8", "rgb", "bgr", "rgba", "bgra", "i420", "nv12", "nv21", "yuy2", "uyvy", "p010")
MATRICES = ("bt601", "bt709", "bt2020")
REVERSED = {"rgb": "bgr", "bgr": "rgb"}


def _packed(array: Array, format: str) -> "native.Frame":
    channels = array.shape[2] if array.ndim == 3 else 1
    allowed = (1, 3, 4) if format in REVERSED else (2,)
    if array.ndim not in (2, 3) or channels not in allowed:
        wanted = "(height, width) or (height, width, 3 or 4)" if format in REVERSED else "(height, width, 2)"
        raise InputError(f"a picture in {format} has the shape {wanted}, not {array.shape}")
    if channels == 3 and array.strides[2] == -1:
        array, format = array[..., ::-1], REVERSED[format]
    height, width = array.shape[:2]
    if format not in REVERSED and width % 2:
        raise InputError(f"a picture in {format} has an even width, not {width}")
    row, pixel, sample = (*array.strides, 1)[:3]
    if pixel != channels or (channels > 1 and sample != 1) or not width * channels <= row <= 1 << 20:
        array, row = np.ascontiguousarray(array), 0
    name = "gray8" if channels == 1 else format + "a" * (channels == 4)
    return native.Frame(array, FORMATS.index(name), width, height, row)


def _planar(array: Array, format: str) -> "native.Frame":
    if array.ndim != 2 or array.shape[0] % 3 or array.shape[1] % 2:
        raise InputError(
            f"a picture in {format} has the shape (height * 3 / 2, width), with even sides, not {array.shape}"
        )
    return native.Frame(
        np.ascontiguousarray(array), FORMATS.index(format), array.shape[1], array.shape[0] * 2 // 3, 0
    )


def _as_shown(image: Any) -> Array:
    """A Pillow image as its file would be read: upright, in bytes, and over white or else black."""
    image = importlib.import_module("PIL.ImageOps").exif_transpose(image)
    if image.mode.startswith("I;16"):
        return np.asarray(np.asarray(image) >> 8, np.uint8)
    if "A" not in image.mode.upper().removesuffix("AB") and "transparency" not in image.info:
        return np.asarray(image.convert("RGB"))
    pixels = np.array(image.convert("RGBA"))
    native.flatten_rgba(pixels)
    return pixels[..., :3]


def frame_of(picture: "ArrayLike | Frame", format: str) -> "native.Frame":
    if isinstance(picture, Frame):
        return picture._native
    if hasattr(picture, "getbands"):
        picture, format = _as_shown(picture), "rgb"
    if format not in FORMATS or format in ("gray8", "rgba", "bgra"):
        raise SettingError(f"the format must be rgb, bgr, {', '.join(FORMATS[5:])}, not {format!r}")
    array = np.asarray(picture)
    wanted = np.uint16 if format == "p010" else np.uint8
    if array.dtype != wanted:
        given = f"of {array.dtype}" if array.ndim else type(picture).__name__
        raise InputError(f"a picture in {format} is an array of {wanted.__name__}, not {given}")
    return (_packed if format in ("rgb", "bgr", "yuy2", "uyvy") else _planar)(array, format)


class Frame:
    """An array, and how its pixels are coded. It is read where it lies, if its pixels are side by side.

    `rgb` and `bgr` take (height, width), (height, width, 3) or, ignoring alpha, (height, width, 4). YUV has
    the shapes that OpenCV gives it. Without a `matrix`, YUV is BT.601 up to 576 rows and BT.709 beyond.
    """

    __slots__ = ("_array", "_coding", "_native")

    def __init__(
        self,
        array: ArrayLike,
        format: PixelFormat = "rgb",
        *,
        matrix: Literal["bt601", "bt709", "bt2020"] | None = None,
        full_range: bool = False,
    ) -> None:
        self._array, self._coding = array, {"format": format, "matrix": matrix, "full_range": full_range}
        self._native: native.Frame = frame_of(array, format)
        if format in REVERSED or not (matrix or full_range):
            return
        matrix = matrix or ("bt709" if self._native.height() > 576 else "bt601")
        if matrix not in MATRICES:
            raise SettingError(f"the matrix must be one of {', '.join(MATRICES)}, not {matrix!r}")
        self._native = self._native.with_colours(MATRICES.index(matrix), full_range)


def copy_of(picture: Any) -> Any:
    """For pixels that are read later, since whoever made them may fill the same memory again."""
    if isinstance(picture, Frame):
        coding: dict[str, Any] = picture._coding
        return Frame(copy_of(picture._array), **coding)
    if isinstance(picture, str | os.PathLike):
        return picture
    return picture.copy() if hasattr(picture, "copy") else np.asarray(picture).copy()


def read_picture(path: FilePath) -> Array:
    """A JPEG, PNG, TIFF, BMP, WebP or GIF as a viewer shows it, in RGB."""
    return array_of(native.read_picture(os.fsencode(path)).rgb(), writable=True)
