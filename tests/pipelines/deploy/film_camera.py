"""An RTSP camera on loopback that plays a Matroska film of H.265 and A-law to each client.

Run it with Debian's Python: film_camera.py FILM. It prints its port.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f'( filesrc location="{sys.argv[1]}" ! matroskademux name=film'
    " film.video_0 ! queue ! h265parse ! rtph265pay name=pay0 config-interval=-1"
    " film.audio_0 ! queue ! rtppcmapay name=pay1 )"
)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
server.get_mount_points().add_factory("/camera", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
