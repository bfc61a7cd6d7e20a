"""Copies records from standard input to a file, showing progress, then says what was found and how fast."""

import json
import signal
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

PROGRESS_SECONDS = 5


@dataclass
class Findings:
    frames: int = 0
    frames_with: Counter[str] = field(default_factory=Counter)
    most_at_once: Counter[str] = field(default_factory=Counter)
    tracks: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    times: list[float] = field(default_factory=list)  # of the first frame and the last

    def add(self, line: bytes) -> None:
        record = json.loads(line)
        labels = Counter(found["label"] for found in record["objects"])
        self.frames += 1
        self.frames_with.update(labels.keys())
        self.most_at_once |= labels
        for found in record["objects"]:
            if "track" in found:
                self.tracks[found["label"]].add(found["track"])
        if record.get("pts") is not None:
            self.times[1:] = [record["pts"]]

    def show(self) -> None:
        print(f"Found in {self.frames} frames:" + ("" if self.frames_with else " nothing"))
        for label, frames in self.frames_with.most_common():
            tracks = len(self.tracks[label])
            print(
                f"  {label}: in {frames} frame{'s' * (frames > 1)}, up to {self.most_at_once[label]} at once,"
                f" on {tracks} track{'s' * (tracks != 1)}"
            )


def main(path: str) -> int:
    # After Ctrl-C the pipeline still sends the records of the frames in flight.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    findings = Findings()
    start = shown = first = last = time.monotonic()
    with open(path, "wb") as copy:
        for record in sys.stdin.buffer:
            copy.write(record)
            findings.add(record)
            last = time.monotonic()
            if findings.frames == 1:
                first = last
            if last - shown >= PROGRESS_SECONDS:
                shown = last
                print(f"  frame {findings.frames}", flush=True)
    if findings.frames == 0:
        return 1
    findings.show()
    print(f"First result after {first - start:.1f} s")
    if len(findings.times) == 2 and last > first:
        speed = (findings.times[1] - findings.times[0]) / (last - first)
        rate = (findings.frames - 1) / (last - first)
        print(f"Then {rate:.1f} frames a second, {speed:.1f} times as fast as it plays")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
