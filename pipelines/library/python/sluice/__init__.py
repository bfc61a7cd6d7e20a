"""Neural network inference on arrays, pictures and media streams.

detector = sluice.Analyser("yolox-nano", threshold=0.3)
results = detector.run("street.jpg")
print(results.labels, results.boxes)
"""

from sluice._binding import native
from sluice.decoders import Decoded, DecoderSetup, register_decoder
from sluice.errors import (
    DeviceError,
    Error,
    FileError,
    InputError,
    ModelError,
    NotAllowedError,
    NotFoundError,
    SettingError,
)
from sluice.frames import Frame, read_picture
from sluice.models import Analyser, Model, Port
from sluice.objects import Attribute, Box, Mask, Object, RotatedBox, Score
from sluice.pipelines import Message, Pipeline
from sluice.results import Count, Event, Results
from sluice.tracking import Tracker, Zones

__version__: str = native.version()

__all__ = [
    "Analyser",
    "Attribute",
    "Box",
    "Count",
    "Decoded",
    "DecoderSetup",
    "DeviceError",
    "Error",
    "Event",
    "FileError",
    "Frame",
    "InputError",
    "Mask",
    "Message",
    "Model",
    "ModelError",
    "NotAllowedError",
    "NotFoundError",
    "Object",
    "Pipeline",
    "Port",
    "Results",
    "RotatedBox",
    "Score",
    "SettingError",
    "Tracker",
    "Zones",
    "read_picture",
    "register_decoder",
]
