"""Runs the pipeline in its argument, with each buffer stamped at `it` as captured at 1.7e9 s plus its pts."""

import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

Gst.init(None)
before, after = sys.argv[1].split("identity name=it")
reader = Gst.parse_launch(before + "appsink name=it sync=false")
writer = Gst.parse_launch("appsrc name=it format=time" + after)
source = writer.get_by_name("it")
for pipeline in (writer, reader):
    pipeline.set_state(Gst.State.PLAYING)
while sample := reader.get_by_name("it").emit("pull-sample"):
    buffer = sample.get_buffer().copy_deep()
    captured = 1_700_000_000 * Gst.SECOND + buffer.pts
    buffer.add_reference_timestamp_meta(
        Gst.Caps.from_string("timestamp/x-unix"), captured, Gst.CLOCK_TIME_NONE
    )
    source.set_property("caps", sample.get_caps())
    source.emit("push-buffer", buffer)
source.emit("end-of-stream")
end = writer.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR)
assert end.type == Gst.MessageType.EOS, end.parse_error()
for pipeline in (writer, reader):
    pipeline.set_state(Gst.State.NULL)
