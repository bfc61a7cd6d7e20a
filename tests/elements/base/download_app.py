"""Plays a launch line, and prints its progress and how it ended. The end of standard input stops it."""

import select
import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

Gst.init(None)
pipeline = Gst.parse_launch(sys.argv[1])
bus = pipeline.get_bus()
bus.enable_sync_message_emission()
bus.connect("sync-message::progress", lambda _, message: print(message.parse_progress()[0].value_nick))
print("started", pipeline.set_state(Gst.State.PLAYING).value_nick)
while not select.select([sys.stdin], [], [], 0)[0]:
    if message := bus.timed_pop_filtered(20 * Gst.MSECOND, Gst.MessageType.EOS | Gst.MessageType.ERROR):
        print("ended" if message.type == Gst.MessageType.EOS else message.parse_error().gerror.message)
        break
pipeline.set_state(Gst.State.NULL)
print("stopped")
