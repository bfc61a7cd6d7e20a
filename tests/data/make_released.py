"""Has a build of release 0.1.0 write one of each kind of file that it stored, for later releases to open.

Usage: make_released.py BUILD OUTPUT
"""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from elements.marker_model import write_marker

# Nothing may listen there, so that records stay in the spools.
ABSENT_BROKER = "mqtt://127.0.0.1:23201"
SITE = f"""version = 1
listen = "127.0.0.1:0"
token = "${{YARD_TOKEN}}"
state-dir = "state"
stage = [{{ element = "detect", model = "marker.onnx", classes = ["white"] }}, {{ element = "track" }}]
output = [{{ uri = "records.jsonl" }}, {{ uri = "{ABSENT_BROKER}", drain-timeout = 0.5 }}]
recording = {{ events = ["zone-enter", "line-cross"], snapshots = true, clips = true, before = 1, after = 1 }}

[[camera]]
name = "yard"
uri = "yard.mp4"
zone = [{{ name = "door", points = [[0, 0], [32, 0], [32, 64], [0, 64]] }}]
line = [{{ name = "gate", points = [[0.4, 0.0], [0.4, 1.0]], anchor = "centre" }}]
"""
ELEMENTS = "src detect classify segment infer track zones overlay publish audiodetect audiofilter"
LIST_PROPERTIES = """
import gi, sys; gi.require_version('Gst', '1.0'); from gi.repository import Gst; Gst.init()
for name in sys.argv[1:]:
    for spec in Gst.ElementFactory.make(name).list_properties():
        print(name, spec.name, spec.value_type.name)
"""


def run(*command: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def write_network(name: str, nodes: list[onnx.NodeProto], shape: list[int], weights: list[int]) -> None:
    """From "x" to four scores, and an input for it."""
    random = np.random.default_rng(0)
    ports = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s)]
        for n, s in (("x", shape), ("y", [1, 4]))
    ]
    constant = numpy_helper.from_array(random.uniform(0, 0.1, weights).astype(np.float32), "w")
    graph = helper.make_graph(nodes, name, ports[0], ports[1], [constant])
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), f"{name}.onnx"
    )
    np.save(f"{name}_x.npy", random.uniform(0, 1, shape).astype(np.float32))


def write_clip() -> None:
    """A white square that enters the site's zone and crosses its line."""
    frames = np.zeros((6, 64, 64), np.uint8)
    for number, frame in enumerate(frames):
        frame[20:44, 8 + 4 * number : 32 + 4 * number] = 255
    reading = ["-f", "rawvideo", "-pix_fmt", "gray", "-s", "64x64", "-r", "10", "-i", "-"]
    run("ffmpeg", "-v", "error", *reading, "-pix_fmt", "yuv420p", "yard.mp4", given=frames.tobytes())


def save_models(sluice: Path) -> None:
    pooled = [
        helper.make_node("Conv", ["x", "w"], ["planes"]),
        helper.make_node("GlobalAveragePool", ["planes"], ["means"]),
        helper.make_node("Flatten", ["means"], ["y"]),
    ]
    write_network("tiny", pooled, [1, 3, 8, 8], [4, 3, 3, 3])
    write_network("dense", [helper.make_node("MatMul", ["x", "w"], ["y"])], [1, 8], [8, 4])
    for name in ("tiny", "tiny_int8"):
        Path(f"{name}.toml").write_text(
            'input.range = [0, 1]\nclassify = { name = "tiny", labels = ["a", "b", "c", "d"] }'
        )
    run(sluice, "compile", "tiny.onnx", "-o", "tiny.slb")
    run(sluice, "quantize", "tiny.onnx", "--calibrate", "yard.mp4", "-o", "tiny_int8.slb")
    run(
        sluice,
        "quantize",
        "dense.onnx",
        "--device",
        "lowpower",
        "--calibrate",
        "x=dense_x.npy",
        "-o",
        "dense_int16.slb",
    )
    for name, device in (("tiny", "cpu"), ("tiny_int8", "cpu"), ("dense_int16", "lowpower")):
        given = f"x={name.partition('_')[0]}_x.npy"
        with tempfile.TemporaryDirectory() as outputs:
            run(sluice, "infer", f"{name}.slb", "--device", device, "--input", given, "--output-dir", outputs)
            shutil.move(next(Path(outputs).iterdir()), f"{name}_y_sluice.npy")


def count_spooled(spool: str) -> int:
    """Reads a copy, since the publisher holds the file's lock."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError, sqlite3.Error):
        for ending in ("", "-wal"):
            shutil.copyfile(spool + ending, f"{folder}/copy{ending}")
        with contextlib.closing(sqlite3.connect(f"{folder}/copy")) as copy:
            return int(copy.execute("SELECT count(*) FROM records").fetchone()[0])
    return 0


def kill_a_publisher() -> None:
    line = (
        "gst-launch-1.0 -q videotestsrc num-buffers=5 ! sluicedetect model=marker.onnx ! sluicepublish "
        f"uri={ABSENT_BROKER} spool=killed/spool.db stream=yard drain-timeout=90 ! fakesink"
    )
    Path("killed").mkdir()
    with subprocess.Popen(line.split()) as publisher:
        while count_spooled("killed/spool.db") < 5:
            if publisher.poll() is not None:
                sys.exit("The publisher ended before its records were spooled.")
            time.sleep(0.1)
        publisher.kill()


def main(build: Path, output: Path) -> None:
    output.mkdir(parents=True)
    os.chdir(output)
    os.environ.update(
        GST_PLUGIN_PATH=str(build / "elements"),
        GST_REGISTRY=str(build / "registry.bin"),
        SLUICE_CACHE_DIR=str(build / "cache"),
        YARD_TOKEN="x",
    )
    sluice = build / "pipelines/cli/sluice"
    write_clip()
    save_models(sluice)
    write_marker(Path("marker.onnx"))
    Path("site.toml").write_text(SITE)
    run(sluice, "run", "site.toml")
    kill_a_publisher()
    elements = [f"sluice{name}" for name in ELEMENTS.split()]
    Path("properties.txt").write_bytes(run("/usr/bin/python3", "-c", LIST_PROPERTIES, *elements))
    libraries = [next(build.rglob(f"{name}.so.0")) for name in ("libsluice", "libsluice-meta")]
    symbols = run("nm", "-D", "--defined-only", *libraries).decode()
    # Functions, and what describes a class. Templates' instances come and go with the optimiser.
    names = re.findall(r"(?:(?<= T )|_ZT[ISV]N6sluice)\S+", symbols)
    Path("symbols.txt").write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
