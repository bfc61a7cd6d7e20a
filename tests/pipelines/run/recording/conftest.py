import pytest

from elements.marker_model import write_marker
from pipelines.run.recording.footage import HEIGHT, WIDTH, Webcam
from worker import Worker


class Site:
    """A folder in which `sluice run` is run, with a model that finds the films' visitor as "red"."""

    def __init__(self, folder, sluice, sluice_path, spawn):
        self.folder, self.sluice, self.sluice_path, self.spawn = folder, sluice, sluice_path, spawn
        self.state = folder / "state"
        write_marker(folder / "marker.onnx", WIDTH, HEIGHT)

    def arguments(self, parts):
        (self.folder / "site.toml").write_text("".join(["version = 1\n", *parts]))
        return ["run", self.folder / "site.toml", "--listen", "127.0.0.1:0", "--state-dir", self.state]

    def run(self, *parts, flags=(), **options):
        """Until its files have ended. Gives the log."""
        return self.sluice(*self.arguments(parts), *flags, **options).stderr

    def start(self, *parts, env=None):
        with (self.folder / "log.txt").open("w") as log:
            process = self.spawn([self.sluice_path, *self.arguments(parts)], env, stderr=log)
        return Worker(process, self.folder / "log.txt")

    def files(self, ending="*", camera="*"):
        """In the order in which this run made them."""
        found = self.state.glob(f"recordings/{camera}/*Z-*.{ending}")
        return sorted(found, key=lambda path: (path.name.split("-")[0], int(path.name.split("-")[1])))


@pytest.fixture
def site(tmp_path, sluice, sluice_path, spawn):
    return Site(tmp_path, sluice, sluice_path, spawn)


@pytest.fixture
def webcam():
    with Webcam() as server:
        yield server
        server.down = True
        server.shutdown()
