import subprocess
from pathlib import Path

import pytest

from elements.marker_model import write_marker
from pipelines.run.recording.footage import HEIGHT, WIDTH
from worker import Worker


class Site:
    """A folder in which `sluice run` is run, with a model that finds the films' visitor as "red"."""

    def __init__(self, folder, sluice, sluice_path, spawn):
        self.folder, self.sluice, self.sluice_path, self.spawn = folder, sluice, sluice_path, spawn
        self.state, self.prefix = folder / "state", []
        write_marker(folder / "marker.onnx", WIDTH, HEIGHT)

    def arguments(self, parts):
        (self.folder / "site.toml").write_text("".join(["version = 1\n", *parts]))
        return [
            "run",
            self.folder / "site.toml",
            "--listen",
            "127.0.0.1:0",
            "--state-dir",
            self.folder / "state",
        ]

    def run(self, *parts, flags=(), **options):
        """Until its files have ended. Gives the log."""
        return self.sluice(*self.arguments(parts), *flags, prefix=self.prefix, **options).stderr

    def start(self, *parts, env=None):
        with (self.folder / "log.txt").open("w") as log:
            process = self.spawn([*self.prefix, self.sluice_path, *self.arguments(parts)], env, stderr=log)
        return Worker(process, self.folder / "log.txt")

    def files(self, ending="*", camera="*"):
        """In the order in which this run made them."""
        found = self.state.glob(f"recordings/{camera}/*Z-*.{ending}")
        return sorted(found, key=lambda path: (path.name.split("-")[0], int(path.name.split("-")[1])))


@pytest.fixture
def site(tmp_path, sluice, sluice_path, spawn):
    return Site(tmp_path, sluice, sluice_path, spawn)


@pytest.fixture
def small_disk(site, spawn):
    """Puts the state folder on a 2 MB file system, which a process holds in a namespace of its own."""
    mount = 'mount -t tmpfs -o size=2m none "$0" && echo mounted && exec sleep 600'
    site.state.mkdir()
    holder = spawn(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, site.state], stdout=subprocess.PIPE
    )
    assert holder.stdout.readline() == "mounted\n"
    site.prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
    site.state = Path(f"/proc/{holder.pid}/root{site.state}")
