"""Measures `sluice run` on RTSP cameras of 768x432 at 10 frames a second, with detection and tracking."""

import argparse
import collections
import datetime
import itertools
import math
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rtsp_player import Player, read_frames

from worker import Sample, Worker, read_records, tables, total

RATE, GROUP, KILOBITS, FRAMES = 10, 20, 1000, 600
TARGET_AGE = 0.3
COLUMNS = (
    "Cameras | Settings | Inferred a second | Of all frames | Fewest and most of a camera"
    " | Age, median and 99%, ms | Cores used | Player's | Memory, MB | Shed while starting | Carried"
)


@dataclass
class Load:
    sluice: Path
    model: Path
    frames: list[list[bytes]]
    rate: int
    group: int
    target_age: float
    warm_up: float
    seconds: float


def print_columns() -> None:
    print(f"| {COLUMNS} |\n|{'---|' * len(COLUMNS.split('|'))}")


def encode(video: Path, output: Path) -> list[list[bytes]]:
    """As a camera would: no reordering, and a key frame every two seconds."""
    line = (
        f"! decodebin ! videoconvert ! videoscale ! videorate ! identity eos-after={FRAMES + 1}"
        f" ! video/x-raw,format=I420,width=768,height=432,framerate={RATE}/1"
        f" ! x264enc speed-preset=superfast tune=zerolatency sliced-threads=false bitrate={KILOBITS}"
        f" key-int-max={GROUP} option-string=scenecut=0 ! video/x-h264,profile=main"
        " ! rtph264pay config-interval=-1 ! rtpstreampay ! filesink"
    )
    command = ["gst-launch-1.0", "-q", "filesrc", f"location={video}", *line.split(), f"location={output}"]
    subprocess.run(command, check=True)
    frames = read_frames(output)
    return frames[: len(frames) // GROUP * GROUP]


def age_bound(before: list[Sample], after: list[Sample], share: float) -> float:
    """The bound of the histogram's bucket that holds this share of the ages."""
    counts: dict[float, float] = collections.defaultdict(float)
    for sign, samples in ((-1, before), (1, after)):
        for name, labels, value in samples:
            if name == "sluice_result_age_seconds_bucket":
                counts[float(labels["le"])] += sign * value
    return min(bound for bound, count in counts.items() if count >= share * counts[math.inf])


def measure(load: Load, case: str, folder: Path) -> str:
    count, *settings = case.split(",")
    names = [f"camera{number}" for number in range(int(count))]
    player = Player(load.frames, load.rate, load.group)
    detector = {"element": "detect", "model": load.model.resolve()}
    for key, _, value in (setting.partition("=") for setting in settings):
        detector[key] = Path(value).resolve() if key == "model" else value
    (folder / "run.toml").write_text(
        "version = 1\n"
        + tables("stage", detector, {"element": "track"})
        + tables("output", {"uri": "records.jsonl"})
        + tables(
            "camera", *({"name": name, "uri": f"rtsp://127.0.0.1:{player.port}/{name}"} for name in names)
        )
    )
    command: list[str | Path] = [
        load.sluice,
        "run",
        folder / "run.toml",
        "--listen",
        "127.0.0.1:0",
    ]
    with (folder / "log.txt").open("w") as log, subprocess.Popen(command, stderr=log, text=True) as process:
        try:
            worker = Worker(process, folder / "log.txt")
            # An overloaded model must first work off the frames that all cameras queued as they connected.
            time.sleep(load.warm_up + len(names) / 7)
            before, start, player_start = worker.metrics(), time.time(), time.process_time()
            time.sleep(load.seconds / 2)
            halfway = worker.value("process_resident_memory_bytes") / 1e6
            time.sleep(load.seconds / 2)
            after, end, player_end = worker.metrics(), time.time(), time.process_time()
            worker.stop()
        finally:
            process.kill()

    def grown(name: str, **labels: str) -> float:
        return total(after, name, **labels) - total(before, name, **labels)

    def count_of(samples: list[Sample], name: str) -> float:
        return total(samples, f"sluice_source_{name}_total")

    inferred = np.array([grown("sluice_stage_inferred_frames_total", camera=name) for name in names])
    # A record's number, with those shed before the window, is its frame's while no more are left out. The
    # process's own measure begins later, when a frame has been read from the socket.
    records = read_records(folder / "records.jsonl")
    waiting = count_of(after, "decoded_frames") - count_of(after, "frames")
    shed = {name: total(before, "sluice_source_shed_frames_total", camera=name) for name in names}
    lost = grown("sluice_source_shed_frames_total") + count_of(after, "outages")
    whole = lost == 0 and waiting <= 1 + len(names) // 10
    if whole:
        starts = {name: player.starts[name] + shed[name] / load.rate for name in names}
        due = np.array([starts[record["stream"]] + record["frame"] / load.rate for record in records])
        written = np.array([datetime.datetime.fromisoformat(record["utc"]).timestamp() for record in records])
        timed = (due >= start) & (due <= end - 1)
        median, worst = np.percentile((written - due)[timed], [50, 99])
        share = float(np.mean([record["inferred"] for record in itertools.compress(records, timed)]))
        ages = f"{1000 * median:.0f}, {1000 * worst:.0f}"
    else:
        median, worst = (age_bound(before, after, part) for part in (0.5, 0.99))
        share = inferred.sum() / (len(names) * load.rate * (end - start))
        ages = f"under {1000 * median:.0f}, under {1000 * worst:.0f}"
    cells = [
        count,
        " ".join(
            setting.partition("=")[0] + "=" + Path(setting.partition("=")[2]).name for setting in settings
        ),
        f"{inferred.sum() / (end - start):.0f}",
        f"{100 * share:.1f}%",
        f"{inferred.min():.0f}, {inferred.max():.0f}",
        ages,
        f"{grown('process_cpu_seconds_total') / (end - start):.2f}",
        f"{(player_end - player_start) / (end - start):.2f}",
        f"{halfway:.0f}, then {total(after, 'process_resident_memory_bytes') / 1e6:.0f}",
        f"{sum(shed.values()):.0f}",
        "yes" if whole and share == 1 and worst < load.target_age else "no",
    ]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark cameras", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument(
        "cases", nargs="+", metavar="CAMERAS[,PROPERTY=VALUE...]", help="such as 16,precision=bf16"
    )
    parser.add_argument("--seconds", type=float, default=12, help="how long to measure each case")
    parser.add_argument(
        "--warm-up", type=float, default=2, help="seconds before that, and 1 for every 7 cameras"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        frames = encode(arguments.video, Path(scratch) / "camera.rtp")
        kilobits = 8 * RATE * sum(len(payload) for frame in frames for payload in frame) / len(frames) / 1000
        print(f"Each camera sends {kilobits:.0f} kbit/s of H.264.\n")
        print_columns()
        sluice = arguments.build / "pipelines/cli/sluice"
        load = Load(
            sluice, arguments.model, frames, RATE, GROUP, TARGET_AGE, arguments.warm_up, arguments.seconds
        )
        for case in arguments.cases:
            print(f"| {measure(load, case, Path(tempfile.mkdtemp(dir=scratch)))} |", flush=True)


if __name__ == "__main__":
    main()
