"""Measures a whole site: `cameras` with two streams each, and `history` with ten million events."""

import argparse
import contextlib
import datetime
import itertools
import json
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rtsp_player import Player, read_frames

from worker import Worker, tables, total

HOUR = 3_600_000
LABELS = ("person", "car", "bicycle")
KINDS = (
    ("line-cross", "door", "in"),
    ("line-cross", "door", "out"),
    ("zone-enter", "till", ""),
    ("zone-leave", "till", ""),
)
WATCHED = tables("camera.line", {"name": "door", "points": [[0.3, 0], [0.3, 1]]}) + tables(
    "camera.zone", {"name": "till", "points": [[0.4, 0.3], [0.9, 0.3], [0.9, 1], [0.4, 1]]}
)


def stream(video: Path, folder: Path, size: tuple[int, int], rate: int, kilobits: int, sound: bool) -> Player:
    """A minute of the video as a camera would send it: at a constant bit rate, with a key frame every 2 s."""
    output = folder / f"{size[0]}.rtp"
    line = (
        f"! decodebin ! videoconvertscale ! videorate ! identity eos-after={60 * rate + 1}"
        f" ! video/x-raw,format=I420,width={size[0]},height={size[1]},framerate={rate}/1"
        f" ! x264enc speed-preset=superfast tune=zerolatency sliced-threads=false bitrate={kilobits}"
        f" key-int-max={2 * rate} option-string=scenecut=0 ! video/x-h264,profile=main"
        " ! rtph264pay config-interval=-1 ! rtpstreampay ! filesink"
    )
    if not output.exists():
        subprocess.run(
            ["gst-launch-1.0", "-q", "filesrc", f"location={video}", *line.split(), f"location={output}"],
            check=True,
        )
    frames = read_frames(output)[: 60 * rate]
    sent = sum(len(payload) for frame in frames for payload in frame) * 8 / 60_000
    print(f"A stream of {size[0]}x{size[1]} at {rate} frames a second has {sent:.0f} kbit/s.")
    return Player(frames, rate, 2 * rate, sound)


@contextlib.contextmanager
def running(sluice: Path, folder: Path, *parts: str) -> Iterator[Worker]:
    (folder / "site.toml").write_text(
        "".join(['version = 1\ntoken = "t"\ntime-zone = "Europe/Berlin"\n', *parts])
    )
    command: list[str | Path] = [sluice, "run", folder / "site.toml", "--listen", "127.0.0.1:0"]
    with (folder / "log.txt").open("w") as log, subprocess.Popen(command, stderr=log, text=True) as process:
        try:
            worker = Worker(process, folder / "log.txt", "t")
            yield worker
            worker.stop()
        finally:
            process.kill()


def site_of(model: Path, count: int, analysed: Player, recorded: Player | None) -> str:
    text = tables("stage", {"element": "detect", "model": model.resolve()}, {"element": "track"})
    for number in range(count):
        uris = [f"rtsp://127.0.0.1:{player.port}/camera{number}" for player in (recorded, analysed) if player]
        text += (
            tables(
                "camera", dict(zip(("name", "uri", "detect-uri"), (f"camera{number}", *uris), strict=False))
            )
            + WATCHED
        )
    return text


def measure_cameras(sluice: Path, arguments: argparse.Namespace, folder: Path) -> None:
    main = stream(arguments.video, arguments.streams or folder, (1920, 1080), 25, 4000, True)
    sub = stream(arguments.video, arguments.streams or folder, (640, 360), 5, 300, False)
    with running(
        sluice, folder, "[recording]\n", site_of(arguments.model, arguments.cameras, sub, main)
    ) as worker:
        time.sleep(15)
        before, start, player_start = worker.metrics(), time.time(), time.process_time()
        time.sleep(arguments.seconds)
        after, seconds, player = worker.metrics(), time.time() - start, time.process_time() - player_start
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[0])
        tracks = len(worker.ask("tracks", limit=1000))

    def grown(name: str, **labels: str) -> float:
        return total(after, name, **labels) - total(before, name, **labels)

    results = grown("sluice_results_total")
    inferred = grown("sluice_stage_inferred_frames_total", stage="detect")
    cores = grown("process_cpu_seconds_total") / seconds
    saved, lost, size = (
        total(after, f"sluice_recordings_{name}") for name in ("saved_total", "lost_total", "bytes")
    )
    print(f"Frames a second: {results / seconds:.1f} of {5 * arguments.cameras}")
    print(f"Inferred: {inferred / results:.1%}; shed: {grown('sluice_source_shed_frames_total'):.0f}")
    print(f"Results under 200 ms old: {grown('sluice_result_age_seconds_bucket', le='0.2') / results:.1%}")
    print(f"Cores: {cores:.2f}, and {player / seconds:.2f} for the cameras' stand-in")
    print(f"Peak resident memory: {peak * 1024 / 1e6:.0f} MB; threads: {total(after, 'process_threads'):.0f}")
    print(f"Events: {total(after, 'sluice_events_total'):.0f}; tracks: {tracks}")
    print(f"Recordings: {saved:.0f} saved, {lost:.0f} lost, {size / 1e6:.0f} MB on the disk")


def fill(path: Path, events: int, end: int) -> None:
    """Ninety days of 16 cameras, evenly, but for one bear at the very start."""
    kinds = [
        (f"camera{n}", kind, zone, label, way)
        for n in range(16)
        for kind, zone, way in KINDS
        for label in LABELS
    ]
    first = end - 90 * 24 * HOUR
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA cache_size = -1000000")
        database.executemany(
            "INSERT INTO kinds VALUES(NULL,?,?,?,?,?)",
            [*kinds, ("camera0", "zone-enter", "till", "bear", "")],
        )
        database.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :events)"
            " INSERT INTO events SELECT :first * 1000 + i, :first + i * :span / :events,"
            " iif(i = 1, :kinds + 1, 1 + i * 7919 % 1000003 % :kinds),"
            """ '{"track":1234,"clip_offset":5.2}', 'camera0/20261231T010621.511Z-1-line-cross.jpg',"""
            " 'camera0/20261231T010621.511Z-2-line-cross.mp4' FROM n",
            {"events": events, "first": first, "span": end - first, "kinds": len(kinds)},
        )
        counters = sorted({(camera, zone, label) for camera, _, zone, label, _ in kinds})
        database.executemany("INSERT INTO counters VALUES(NULL,?,?,?,0,0)", counters)
        hours = itertools.product(range(1, len(counters) + 1), range(first, end, HOUR))
        database.executemany("INSERT INTO counts VALUES(?,?,24,24)", hours)


def measure_history(sluice: Path, arguments: argparse.Namespace, folder: Path) -> None:
    with running(sluice, folder):
        pass
    end = int(time.time()) * 1000 // HOUR * HOUR
    path = folder / "sluice-state/history.db"
    fill(path, arguments.events, end)
    print(f"{arguments.events} events take {path.stat().st_size / 1e6:.0f} MB.\n")
    chance = random.Random(1)

    def span(days: int) -> str:
        first = datetime.date.fromtimestamp(end / 1000) - datetime.timedelta(days=chance.randrange(days, 89))
        return f"from={first}&to={first + datetime.timedelta(days=days)}"

    questions: dict[str, Callable[[], str]] = {
        "the latest 100": lambda: "events",
        "1,000 of any day": lambda: f"events?limit=1000&{span(1)}",
        "a camera, zone and class": lambda: (
            f"events?camera=camera{chance.randrange(16)}&zone=door&label=car&{span(7)}"
        ),
        "the one event of its class": lambda: "events?label=bear",
        "a month by hour, one camera": lambda: f"counts?camera=camera{chance.randrange(16)}&{span(30)}",
        "a month by hour, all cameras": lambda: f"counts?{span(30)}",
        "a month by day, all cameras": lambda: f"counts?step=day&{span(30)}",
    }
    sub = stream(arguments.video, arguments.streams or folder, (640, 360), 5, 300, False)
    with running(sluice, folder, site_of(arguments.model, arguments.cameras, sub, None)) as worker:
        time.sleep(8)
        before = worker.metrics()
        print("| Question | Rows | Median, ms | Slowest of 50, ms |\n|---|---|---|---|")
        for name, question in questions.items():
            times = []
            for _ in range(50):
                start = time.perf_counter()
                body = worker.get(f"/api/v1/{question()}")[1]
                times.append(1000 * (time.perf_counter() - start))
            rows = len(next(iter(json.loads(body).values())))
            print(f"| {name} | {rows} | {statistics.median(times):.1f} | {max(times):.1f} |")
        after = worker.metrics()
    results, fresh, shed = (
        total(after, name, **labels) - total(before, name, **labels)
        for name, labels in (
            ("sluice_results_total", {}),
            ("sluice_result_age_seconds_bucket", {"le": "0.2"}),
            ("sluice_source_shed_frames_total", {}),
        )
    )
    print(f"\nMeanwhile {arguments.cameras} cameras gave {results:.0f} results, and shed {shed:.0f} frames.")
    print(f"Results under 200 ms old: {fresh / results:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark site", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("what", choices=["cameras", "history"])
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument(
        "--streams", type=Path, help="a folder that keeps the encoded streams for the next run"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure = measure_cameras if arguments.what == "cameras" else measure_history
        measure(arguments.build / "pipelines/cli/sluice", arguments, Path(scratch))


if __name__ == "__main__":
    main()
