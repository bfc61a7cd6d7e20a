"""Drives a pipeline as an application does. Run it with Debian's Python: camera_program.py LAUNCH_LINE

It obeys lines on standard input, each the name of a state or `EOS`, and answers `done`. For each buffer that
reaches the fakesink named `end`, it prints by how many seconds its time is ahead of the running time.
"""

import os
import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402


def report(sink, buffer, _pad):
    os.write(1, f"{(buffer.pts - sink.get_current_running_time()) / Gst.SECOND}\n".encode())


Gst.init(None)
pipeline = Gst.parse_launch(sys.argv[1])
pipeline.get_by_name("end").set_property("signal-handoffs", True)
pipeline.get_by_name("end").connect("handoff", report)
for line in sys.stdin:
    if line.strip() == "EOS":
        # Not before that sink has prerolled.
        pipeline.get_by_name("end").get_state(Gst.CLOCK_TIME_NONE)
        pipeline.send_event(Gst.Event.new_eos())
        pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS)
    else:
        assert pipeline.set_state(getattr(Gst.State, line.strip())) != Gst.StateChangeReturn.FAILURE
    os.write(1, b"done\n")
pipeline.set_state(Gst.State.NULL)
