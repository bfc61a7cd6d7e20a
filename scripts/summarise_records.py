"""Copies records from standard input to a file, showing progress, then says what was found and how fast."""

import json
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass, field

PROGRESS_SECONDS = 5


@dataclass
class Findings:
    frames: int = 0
    frames_with: Counter[str] = field(default_factory=Counter)
    most_at_once: Counter[str] = field(default_factory=Counter)

    def add(self, record: bytes) -> None:
        labels = Counter(found["label"] for found in json.loads(record)["objects"])
        self.frames += 1
        self.frames_with.update(labels.keys())
        self.most_at_once |= labels

    def show(self) -> None:
        print(f"Found in {self.frames} frames:" + ("" if self.frames_with else " nothing"))
        for label, frames in self.frames_with.most_common():
            print(
                f"  {label}: in {frames} frame{'s' * (frames > 1)}, up to {self.most_at_once[label]} at once"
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
    print(f"First result after {first - start:.1f} s", end="")
    print(f", then {(findings.frames - 1) / (last - first):.1f} frames a second" if last > first else "")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
