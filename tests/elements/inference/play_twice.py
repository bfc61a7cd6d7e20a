"""Plays a file of RGB frames through some elements twice.

play_twice.py ELEMENTS FILE WIDTH HEIGHT flush|stream
"""

import sys
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

elements, path, width, height, restart = sys.argv[1:]
Gst.init(None)
pipeline = Gst.parse_launch(f"identity name=entry ! {elements} ! appsink name=exit sync=false async=false")
entry, sink = pipeline.get_by_name("entry").sinkpads[0], pipeline.get_by_name("exit")
pipeline.set_state(Gst.State.PLAYING)
pixels, size = Path(path).read_bytes(), 3 * int(width) * int(height)
segment = Gst.Segment()
segment.init(Gst.Format.TIME)
entry.send_event(Gst.Event.new_stream_start("first"))
entry.send_event(
    Gst.Event.new_caps(
        Gst.Caps.from_string(f"video/x-raw,format=RGB,width={width},height={height},framerate=10/1")
    )
)
for _ in range(2):
    entry.send_event(Gst.Event.new_segment(segment))
    for start in range(0, len(pixels), size):
        entry.chain(Gst.Buffer.new_wrapped(pixels[start : start + size]))
        assert sink.emit("try-pull-sample", 60 * Gst.SECOND)
    if restart == "flush":
        entry.send_event(Gst.Event.new_flush_start())
        entry.send_event(Gst.Event.new_flush_stop(True))
    else:
        entry.send_event(Gst.Event.new_stream_start("next"))
entry.send_event(Gst.Event.new_eos())
pipeline.get_bus().timed_pop_filtered(60 * Gst.SECOND, Gst.MessageType.EOS | Gst.MessageType.ERROR)
pipeline.set_state(Gst.State.NULL)
