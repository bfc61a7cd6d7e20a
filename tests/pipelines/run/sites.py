"""Site files and workers for the tests of `sluice run` as a service."""

import contextlib
import http.client

from elements.marker_model import write_marker
from worker import Worker, tables

DETECT = tables("stage", {"element": "detect", "model": "marker.onnx"})
ABSENT_CAMERA = tables("camera", {"name": "absent", "uri": "/dev/video-absent"})


class Site:
    """A folder with a site file and a model, and the workers that run there."""

    def __init__(self, folder, spawn, sluice_path):
        self.folder, self.spawn, self.sluice_path = folder, spawn, sluice_path
        write_marker(folder / "marker.onnx", 32, 32)

    def write(self, *parts):
        (self.folder / "run.toml").write_text("".join(["version = 1\n", *parts]))
        return self.folder / "run.toml"

    def launch(self, *parts, port=0, env=None, prefix=(), **options):
        """Gives the process at once."""
        command = [*prefix, self.sluice_path, "run", self.write(*parts), "--listen", f"127.0.0.1:{port}"]
        return self.spawn(command, {"SLUICE_TOKEN": ""} | (env or {}), **options)

    def start(self, *parts, **options):
        """Gives the worker once its cameras have been started."""
        with (self.folder / "log.txt").open("w") as log:
            return Worker(self.launch(*parts, stderr=log, **options), self.folder / "log.txt")


def fetch(port, path, method="GET", **options):
    """The response, with its `body` read. None if nothing listens yet."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request(method, path, **options)
        except ConnectionRefusedError:
            return None
        response = connection.getresponse()
        response.body = response.read()
        return response
