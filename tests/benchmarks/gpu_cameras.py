"""Live 1080p cameras through `sluice run`, with NVDEC."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import cameras
import cv2
from gpu_files import device_megabytes
from gpu_networks import output_of
from rtsp_player import Player, read_frames

from worker import Worker, tables, wait_for

RATE, GROUP = 25, 50


def packets() -> list[list[bytes]]:
    line = "filesrc location=h264.mp4 ! qtdemux ! h264parse ! rtph264pay config-interval=-1 ! rtpstreampay"
    output_of("gst-launch-1.0", "-q", *line.split(), "!", "filesink", "location=camera.rtp")
    return read_frames(Path("camera.rtp"))


def measure_cameras(count: int) -> None:
    load = cameras.Load(
        Path("sluice"), Path("yolox.onnx"), packets(), RATE, GROUP, 0.1, warm_up=10, seconds=10
    )
    cameras.print_columns()
    print(f"| {cameras.measure(load, f'{count},device=auto', Path(tempfile.mkdtemp()))} |")


def measure_reconnections(count: int = 25, rounds: int = 17) -> None:
    """The cameras record clips and snapshots. Tuning is off: its scratch memory would hide a leak."""
    player, folder = Player(packets(), RATE, GROUP), Path(tempfile.mkdtemp())
    zone = tables("camera.zone", {"name": "all", "points": [[0, 0], [1, 0], [1, 1.5], [0, 1.5]]})
    detector = {"element": "detect", "model": Path("yolox.onnx").resolve(), "device": "auto"}
    (folder / "run.toml").write_text(
        "version = 1\n[recording]\nbefore = 1\nafter = 1\n"
        + tables("stage", detector, {"element": "track"})
        + "".join(
            tables("camera", {"name": f"c{n}", "uri": f"rtsp://127.0.0.1:{player.port}/c{n}"}) + zone
            for n in range(count)
        )
    )
    command = [
        "sluice",
        "run",
        str(folder / "run.toml"),
        "--listen",
        "127.0.0.1:0",
        "--state-dir",
        str(folder),
    ]
    megabytes = []
    env = os.environ | {"SLUICE_OPENCL_TUNE": "0"}
    with (
        (folder / "log.txt").open("w") as log,
        subprocess.Popen(command, stderr=log, env=env, text=True) as process,
    ):
        try:
            worker = Worker(process, folder / "log.txt")
            for done in range(rounds):
                if done > 0:
                    player.hang_up()
                    worker.await_log("is up.", done * count)
                wait_for(lambda: worker.value("sluice_results_total") > count * RATE)
                time.sleep(1)
                megabytes.append(round(device_megabytes()))
            reconnections = worker.value("sluice_source_reconnects_total")
            worker.stop()
        finally:
            process.kill()
    print(f"Over {reconnections:.0f} reconnections, the GPU's megabytes are", *megabytes)
    clips, snapshots = (sorted(folder.glob(f"recordings/*/*.{ending}")) for ending in ("mp4", "jpg"))
    playing = sum(cv2.VideoCapture(str(clip)).read()[0] for clip in clips)
    print(f"{playing} of {len(clips)} clips play, beside {len(snapshots)} snapshots, in {folder}.")
    print(*{line for line in worker.log().splitlines() if "encoded" in line or "software" in line}, sep="\n")
