"""Drives core/media/tracking/replay.cpp: the tracker and zones on stored detections, without a model."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def replay(
    build: Path, frames: Sequence[list[Record]], rate: float, *arguments: object, interval: int = 1
) -> tuple[list[Record], list[float]]:
    """Gives the records, and each frame's milliseconds. `arguments` are the width, height and zones."""
    lines = []
    for number, objects in enumerate(frames):
        inferred = number % interval == 0
        lines.append(f"{number / rate} {int(inferred)} {len(objects) * inferred}")
        if inferred:
            lines += ['"{label}" {confidence} {x} {y} {w} {h}'.format(**found) for found in objects]
    command = [str(word) for word in (build / "tests/core/media/tracking/replay", *arguments)]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()], [float(t) for t in done.stderr.split()]
