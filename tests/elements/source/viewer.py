"""Watches a camera with gst-launch-1.0."""

import signal

import pytest

from elements.source.scripted_camera import frames_in
from worker import read_records, wait_for


class Viewer:
    """gst-launch-1.0 with one sluicesrc, whose records and frames go to files. A slow machine loses none."""

    def __init__(self, spawn, folder, uri, settings, rest):
        self.folder = folder
        folder.mkdir()
        source = ["sluicesrc", f"uri={uri}", "max-lag=60", "max-backoff=0.2", *settings]
        ending = f"! sluicepublish uri={folder}/out.jsonl ! filesink buffer-mode=2 location={folder}/out.raw"
        with (folder / "log.txt").open("w") as log:
            command = ["gst-launch-1.0", "-e", *source, *ending.split(), *rest.split()]
            self.process = spawn(command, {"GST_DEBUG_DUMP_DOT_DIR": str(folder)}, stdout=log, stderr=log)

    def log(self):
        return (self.folder / "log.txt").read_text()

    def records(self):
        return read_records(self.folder / "out.jsonl")

    def frames(self):
        path = self.folder / "out.raw"
        return frames_in(path.read_bytes()) if path.exists() else []

    def wait(self, condition):
        try:
            wait_for(lambda: condition() or self.process.poll() is not None)
        except AssertionError:
            pytest.fail(f"{len(self.records())} records\n{self.log()}")
        assert condition(), self.log()

    def stop_after(self, condition):
        self.wait(condition)
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(timeout=60) == 0 and "CRITICAL" not in self.log(), self.log()
        return self

    def count(self, records):
        return self.stop_after(lambda: len(self.records()) >= records)

    def says(self, text):
        return self.stop_after(lambda: text in self.log())

    def shows(self, clip, last):
        """Once it has given frame `last`, the numbers of all that it gave; None for a wrong picture."""
        self.stop_after(lambda: clip.frames[last] in self.frames())
        numbers = {frame: number for number, frame in enumerate(clip.frames)}
        shown = [numbers.get(frame) for frame in self.frames()]
        return shown[: shown.index(last) + 1]
