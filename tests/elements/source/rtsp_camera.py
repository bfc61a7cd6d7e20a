"""An RTSP camera on loopback, with video and audio. Run it with Debian's Python: rtsp_camera.py USER PASSWORD

It prints its port, then obeys lines on standard input, and answers each: `up WIDTH HEIGHT` or `down`.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstBase", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstBase, GstRtspServer  # noqa: E402

STREAMS = (
    "( videotestsrc is-live=true pattern=red ! video/x-raw,format=I420,width={},height={},framerate=25/1"
    " ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=5 threads=1 ! rtph264pay name=pay0"
    " audiotestsrc is-live=true ! alawenc ! rtppcmapay name=pay1 )"
)


def skip_preroll(_pipeline, _parent, element):
    if isinstance(element, GstBase.BaseSink):
        element.set_async_enabled(False)


def configure(_factory, media):
    """The server adds its sinks at PLAY. If they preroll, its pipeline now and then stays paused for good."""
    media.get_element().get_parent().connect("deep-element-added", skip_preroll)


def obey(channel, _condition):
    words = channel.readline().split()
    if not words:
        loop.quit()
        return False
    if words[0] == "up":
        factory = GstRtspServer.RTSPMediaFactory()
        factory.connect("media-configure", configure)
        factory.set_launch(STREAMS.format(*words[1:]))
        factory.add_role_from_structure(Gst.Structure.new_from_string(RIGHTS))
        server.get_mount_points().add_factory("/camera", factory)
    else:
        server.get_mount_points().remove_factory("/camera")
        server.client_filter(lambda *_: GstRtspServer.RTSPFilterResult.REMOVE)
    print("done", flush=True)
    return True


RIGHTS = "viewer, media.factory.access=true, media.factory.construct=true"
Gst.init(None)
token = GstRtspServer.RTSPToken()
token.set_string("media.factory.role", "viewer")
auth = GstRtspServer.RTSPAuth()
auth.add_basic(GstRtspServer.RTSPAuth.make_basic(*sys.argv[1:]), token)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
server.set_auth(auth)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.io_add_watch(GLib.IOChannel.unix_new(0), GLib.PRIORITY_DEFAULT, GLib.IO_IN | GLib.IO_HUP, obey)
loop = GLib.MainLoop()
loop.run()
