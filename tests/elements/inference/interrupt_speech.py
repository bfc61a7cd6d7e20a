"""Interrupts sluicetranscribe while it works on a file, and prints what happened as JSON.

interrupt_speech.py MODEL FILE flush|stop SECONDS...

Each interruption comes that long after the last began. A flush is a seek to the start, and after the last
one the file plays to its end.
"""

import json
import sys
import time

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

model, path, how, *delays = sys.argv[1:]
Gst.init(None)
pipeline = Gst.parse_launch(
    f"filesrc location={path} ! wavparse ! sluicetranscribe name=speech vad=off model={model} "
    "! fakesink async=false speech.text ! fakesink name=cues async=false signal-handoffs=true"
)
cues = []
pipeline.get_by_name("cues").connect(
    "handoff", lambda _sink, cue, _pad: cues.append(cue.extract_dup(0, cue.get_size()).decode())
)
took = []
for delay in delays:
    pipeline.set_state(Gst.State.PLAYING)
    time.sleep(float(delay))
    start = time.monotonic()
    if how == "flush":
        assert pipeline.seek_simple(Gst.Format.TIME, Gst.SeekFlags.FLUSH, 0)
    else:
        pipeline.set_state(Gst.State.READY)
    took.append(time.monotonic() - start)
# A fast machine may have played the file to its end before.
cues.clear()
assert pipeline.get_bus().pop_filtered(Gst.MessageType.ERROR) is None
pipeline.set_state(Gst.State.PLAYING)
last = pipeline.get_bus().timed_pop_filtered(300 * Gst.SECOND, Gst.MessageType.EOS | Gst.MessageType.ERROR)
assert last.type == Gst.MessageType.EOS
pipeline.set_state(Gst.State.NULL)
print(json.dumps({"seconds": took, "cues": cues}))
