"""Reads a detector's results in a pad probe, and adds its own, which sluicepublish then writes.

Usage: python3 probe.py yolox-nano yard.mp4
"""

import sys

import gi

gi.require_versions({"Gst": "1.0", "Sluice": "0"})
from gi.repository import Gst, Sluice  # noqa: E402


def on_buffer(_pad: Gst.Pad, info: Gst.PadProbeInfo) -> Gst.PadProbeReturn:
    for index, found in enumerate(Sluice.buffer_get_results(info.get_buffer()).objects):
        # found.mask.array and found.tensors["name"].array are NumPy arrays, where the model gives them.
        posture = "upright" if found.box.h > found.box.w else "lying"
        additions = Sluice.Results()
        additions.add_attribute(Sluice.Attribute.new_label("posture", posture, 0, found.confidence))
        Sluice.probe_add_results(info, additions, index)
    return Gst.PadProbeReturn.OK


def main(model: str, video: str) -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch("sluicesrc name=source ! sluicedetect name=detect ! sluicepublish ! fakesink")
    pipeline.get_by_name("source").set_property("uri", video)
    detect = pipeline.get_by_name("detect")
    detect.set_property("model", model)
    detect.get_static_pad("src").add_probe(Gst.PadProbeType.BUFFER, on_buffer)

    pipeline.set_state(Gst.State.PLAYING)
    last = pipeline.get_bus().timed_pop_filtered(
        Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR
    )
    pipeline.set_state(Gst.State.NULL)
    if last.type == Gst.MessageType.ERROR:
        sys.exit(last.parse_error()[0].message)


if __name__ == "__main__":
    main(*sys.argv[1:])
