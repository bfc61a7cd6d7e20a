import contextlib
import functools

import pytest

from elements import films
from elements.marker_model import write_marker
from elements.source.viewer import Viewer


@pytest.fixture
def show(gst_launch, tmp_path):
    """show(pictures, "sluicedetect", ...) gives the records, the pictures and the warnings."""
    return functools.partial(films.show, gst_launch, tmp_path)


@pytest.fixture
def detect(tmp_path):
    """The start of a launch line's detector, which finds marks to the pixel in a picture of 192x128."""
    return f"sluicedetect model={write_marker(tmp_path / 'marker.onnx', 192, 128)}"


@pytest.fixture
def view(spawn, tmp_path):
    """view(uri, "max-rate=5") starts a Viewer."""
    names = iter(range(100))
    return lambda uri, *settings, rest="": Viewer(spawn, tmp_path / f"view{next(names)}", uri, settings, rest)


@pytest.fixture
def serve():
    """serve(server) closes the server after the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
