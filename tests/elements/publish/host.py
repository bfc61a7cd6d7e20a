"""Runs the pipeline in its argument to its end, and prints the properties of its element `it` as JSON."""

import json
import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

Gst.init(None)
pipeline = Gst.parse_launch(sys.argv[1])
element = pipeline.get_by_name("it")
pipeline.set_state(Gst.State.PLAYING)
end = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR)
assert end.type == Gst.MessageType.EOS, end.parse_error()
stats = element.get_property("stats")
shown = {spec.name: str(element.get_property(spec.name)) for spec in element.list_properties()}
pipeline.set_state(Gst.State.NULL)
counts = {name: stats.get_value(name) for name in ("published", "spooled", "dropped", "connected")}
print(json.dumps(shown | {"stats": counts}))
