"""Plays a launch line, and prints each warning and the first error as [type, domain, code, text].

A second argument names a file to make once the first frame has reached the sink.
"""

import json
import sys
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

Gst.init(None)
CODES = {
    "core": Gst.CoreError,
    "library": Gst.LibraryError,
    "resource": Gst.ResourceError,
    "stream": Gst.StreamError,
}


def show(kind, error):
    domain = error.domain.split("-")[1]
    print(json.dumps([kind, domain, CODES[domain](error.code).value_nick, error.message]))


pipeline = Gst.parse_launch(sys.argv[1])
if sys.argv[2:]:
    pipeline.set_state(Gst.State.PAUSED)
    assert pipeline.get_state(Gst.CLOCK_TIME_NONE).state == Gst.State.PAUSED
    Path(sys.argv[2]).touch()
pipeline.set_state(Gst.State.PLAYING)
wanted = Gst.MessageType.EOS | Gst.MessageType.ERROR | Gst.MessageType.WARNING
while (
    message := pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, wanted)
).type == Gst.MessageType.WARNING:
    show("warning", message.parse_warning().gerror)
if message.type == Gst.MessageType.ERROR:
    show("error", message.parse_error().gerror)
pipeline.set_state(Gst.State.NULL)
