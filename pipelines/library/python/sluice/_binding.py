"""The C++ library, with its pipelines if GStreamer is installed, and its way of taking options."""

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

why_no_pipelines = ""
if TYPE_CHECKING:
    from sluice import _native as native
else:
    try:
        native = importlib.import_module("sluice._native")
    except ImportError as error:
        why_no_pipelines = str(error)
        native = importlib.import_module("sluice._native_core")

__all__ = ["native", "options_of", "text_of", "why_no_pipelines"]


def text_of(value: object) -> bytes:
    """A value as an element's property is written."""
    if isinstance(value, np.ndarray | np.bool_):
        value = value.tolist()
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, Mapping):
        return b",".join(text_of(key) + b"=" + text_of(item) for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset | range):
        return b",".join(map(text_of, value))
    return os.fsencode(value if isinstance(value, bytes | os.PathLike) else str(value))


def options_of(given: Mapping[str, object]) -> dict[str, bytes]:
    """`labels_file` is the property `labels-file`. None leaves an option unset."""
    sizes = ("input_size", "min_size", "max_size", "tiles")
    return {
        name.replace("_", "-"): b"x".join(map(text_of, value))
        if name in sizes and isinstance(value, list | tuple)
        else text_of(value)
        for name, value in given.items()
        if value is not None
    }
