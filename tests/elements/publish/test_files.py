"""sluicepublish to files and pipes that are rotated, fill up, hang or lose their reader."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from elements.marker_model import write_listeners, write_marker
from elements.publish.fixtures import branch
from elements.publish.servers import wait_for
from worker import read_records, tables

pytest_plugins = ["elements.publish.fixtures"]

# A second output, which shows how far the stream has got.
WITNESS = ["!", "sluicepublish", "uri=witness.jsonl"]


def frames_in(text):
    assert text == b"" or text.endswith(b"\n")
    return [json.loads(line)["frame"] for line in text.splitlines()]


def lines_in(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def await_more(path, count=20):
    wanted = lines_in(path) + count
    wait_for(lambda: lines_in(path) >= wanted)


def test_rotation_loses_no_line(launch, tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    path, parts = folder / "out.jsonl", []
    running = launch(*branch("uri=logs/out.jsonl", *WITNESS))
    for number, way in enumerate(
        ["rename", "create", "delete", "copytruncate", "delete all", "copytruncate"]
    ):
        await_more(path)
        old = folder / f"out.jsonl.{number}"
        if way == "copytruncate":
            shutil.copyfile(path, old)
            # logrotate loses these.
            await_more(path)
            os.truncate(path, 0)
        parts.append((old if way == "copytruncate" else path).open("rb"))
        if way == "delete":
            path.unlink()
        elif way == "delete all":
            folder.rename(tmp_path / "gone")
            shutil.rmtree(tmp_path / "gone")
        elif way != "copytruncate":
            path.rename(old)
        if way == "create":
            path.touch()
    await_more(path)
    running.interrupt()
    frames = []
    for part in (*parts, path.open("rb")):
        with part:
            text = part.read()
        # A copy may end within a line, which the next file then has whole.
        frames += frames_in(text[: text.rfind(b"\n") + 1])
    # One line may overtake those that are written again.
    assert sorted(frames) == list(range(lines_in(tmp_path / "witness.jsonl")))


def test_a_file_that_is_simply_emptied_repeats_nothing(launch, tmp_path):
    path = tmp_path / "out.jsonl"
    running = launch(*branch("uri=out.jsonl"))
    await_more(path)
    before = lines_in(path)
    os.truncate(path, 0)
    await_more(path)
    running.interrupt()
    frames = frames_in(path.read_bytes())
    assert frames[0] >= before and frames == list(range(frames[0], frames[-1] + 1))


def test_a_live_streams_fifo_can_get_a_reader_late_and_another_later(launch, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    running = launch(*branch("uri=pipe", *WITNESS))
    await_more(tmp_path / "witness.jsonl")
    with (tmp_path / "pipe").open("rb", buffering=0) as reader:
        first = b"".join(reader.readline() for _ in range(10))
        reader.read(7)
    running.await_message("Broken pipe|no reader")
    await_more(tmp_path / "witness.jsonl")
    with (tmp_path / "pipe").open("rb") as reader:
        running.await_message("takes records again")
        running.process.send_signal(signal.SIGINT)
        second = reader.read()
    running.end()
    assert frames_in(first + second) == list(range(lines_in(tmp_path / "witness.jsonl")))


@pytest.mark.parametrize("output", ["no reader", "stalled reader", "standard output"])
def test_a_live_stream_drops_and_counts_what_a_pipe_does_not_take(output, launch, stack, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    uri, options = "uri=pipe", {}
    if output != "no reader":
        reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, reader)
    if output == "standard output":
        uri, options = "uri=-", {"stdout": stack.enter_context((tmp_path / "pipe").open("wb"))}
    running = launch(*branch(uri, f"stream={'x' * 100000}", "drain-timeout=0", *WITNESS), **options)
    wait_for(lambda: "have been dropped" in running.log())
    await_more(tmp_path / "witness.jsonl")
    running.interrupt()
    # With records on standard output, gst-launch is quiet, and only the debug log has the warnings.
    count = r"\d+(?= records for .* have been dropped)"
    counts = re.findall(count, running.log()) if options else running.said(count)
    # No line of that length fits in a pipe.
    assert int(counts[-1]) == lines_in(tmp_path / "witness.jsonl")


def test_a_file_waits_for_a_fifos_reader_and_loses_nothing(launch, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    running = launch(
        *branch(*WITNESS[2:], "!", "sluicepublish", "uri=pipe", f"stream={'x' * 50000}", frames=500)
    )
    await_more(tmp_path / "witness.jsonl", 1)
    with (tmp_path / "pipe").open("rb") as reader:
        select.select([reader], [], [])
        assert lines_in(tmp_path / "witness.jsonl") <= 2
        assert frames_in(reader.read()) == list(range(500))
    running.end()


def test_a_file_that_waits_for_a_fifo_can_be_interrupted(spawn, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    words = branch(*WITNESS[2:], "!", "sluicepublish", "uri=pipe", "drain-timeout=0", frames=500)
    process = spawn(["gst-launch-1.0", "-q", *words, "async=false"], cwd=tmp_path)
    await_more(tmp_path / "witness.jsonl", 1)
    # Its handler is set up once the pipeline has started.
    status = Path(f"/proc/{process.pid}/status")
    wait_for(
        lambda: int(re.findall(r"SigCgt:\s*(\w+)", status.read_text())[0], 16) >> (signal.SIGINT - 1) & 1
    )
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) >= 0


@pytest.mark.parametrize("live", [False, True])
def test_visits_that_the_end_closes_are_recorded(live, launch, tmp_path):
    (tmp_path / "zones.toml").write_text(
        '[[zone]]\nname = "all"\npoints = [[-9, -9], [99, -9], [99, 99], [-9, 99]]\n'
    )
    line = (
        f"videotestsrc pattern=red is-live={live} num-buffers=30 ! video/x-raw,width=64,height=64"
        f" ! sluicedetect model={write_marker(tmp_path / 'marker.onnx')} ! sluicetrack"
        " ! sluicezones config=zones.toml ! sluicepublish uri=out.jsonl ! fakesink"
    )
    launch(*line.split()).end()
    *earlier, last = read_records(tmp_path / "out.jsonl")
    assert [record["frame"] for record in earlier] == list(range(30 if live else 29))
    assert not any("closed" in record for record in earlier)
    assert (last["frame"], [visit["zone"] for visit in last["closed"]]) == (len(earlier), ["all"])
    assert last["pts"] == pytest.approx(len(earlier) / 30, abs=1e-3 + earlier[0]["pts"])


def test_a_closed_standard_output_ends_a_live_command(launch):
    running = launch(*branch("uri=-"), stdout=subprocess.PIPE)
    running.process.stdout.readline()
    running.process.stdout.close()
    assert running.process.wait(timeout=60) != 0
    assert "Broken pipe" in running.log()


@pytest.mark.parametrize(("fault", "cause"), [("full", "No space left"), ("hung", "takes no records")])
def test_a_live_stream_outlasts_a_faulty_disk(fault, cause, disk, launch, tmp_path):
    running = launch(*branch("uri=disk/out.jsonl", *WITNESS), env=disk.env)
    await_more(disk.folder / "out.jsonl")
    if fault == "full":
        disk.limit(0)
    else:
        disk.hang.touch()
    running.await_message(cause)
    await_more(tmp_path / "witness.jsonl")
    disk.limit(1 << 30)
    disk.hang.unlink(missing_ok=True)
    running.await_message("takes records again")
    running.interrupt()
    assert frames_in((disk.folder / "out.jsonl").read_bytes()) == list(
        range(lines_in(tmp_path / "witness.jsonl"))
    )


def test_no_output_stops_a_sites_cameras_probes_or_signals(camera, disk, gst_launch, site, stack, tmp_path):
    yard = camera()
    yard.tell("up 96 64")
    gst_launch(f"videotestsrc num-buffers=20 ! jpegenc ! avimux ! filesink location={tmp_path}/clip.avi")
    os.mkfifo(tmp_path / "pipe")
    disk.hang.touch()
    uris = ["pipe", "-", "disk/out.jsonl", "witness.jsonl"]
    outputs = tables("output", *({"uri": uri, "drain-timeout": 0} for uri in uris))
    cameras = tables("camera", {"name": "yard", "uri": yard.uri}, {"name": "clip", "uri": "clip.avi"})
    own = tables("camera.output", {"uri": "pipe", "drain-timeout": 0})
    worker = site(outputs, cameras, own, env=disk.env, stdout=subprocess.PIPE)
    worker.process.stdout.close()
    await_more(tmp_path / "witness.jsonl")
    assert worker.get("/healthz")[0] == 200
    assert worker.value("sluice_output_up", output="pipe") == 0
    worker.stop()
    frames = [record["frame"] for record in read_records(tmp_path / "witness.jsonl")]
    assert frames == list(range(len(frames)))


def stamped(spawn, tmp_path, pipeline):
    command = ["/usr/bin/python3", Path(__file__).with_name("stamped.py"), pipeline]
    assert spawn(command, cwd=tmp_path).wait(timeout=120) == 0
    records = read_records(tmp_path / "out.jsonl")
    return [(record["pts"], datetime.fromisoformat(record["captured"]).timestamp()) for record in records]


def test_a_frames_record_has_its_capture_time(spawn, tmp_path):
    line = "videotestsrc num-buffers=3 ! video/x-raw,framerate=10/1 ! identity name=it"
    times = stamped(spawn, tmp_path, line + " ! sluicepublish uri=out.jsonl ! fakesink")
    assert times == [(n / 10, pytest.approx(1.7e9 + n / 10, abs=1e-4)) for n in range(3)]


@pytest.mark.parametrize("samples", [30, 450])
def test_a_windows_record_has_the_capture_time_of_its_start(samples, spawn, tmp_path):
    write_listeners(tmp_path)
    line = f"audiotestsrc wave=silence samplesperbuffer={samples} num-buffers={900 // samples}"
    line += " ! audio/x-raw,format=F32LE,rate=1000,channels=1 ! identity name=it"
    line += " ! sluiceaudiodetect model=level.onnx ! sluicepublish uri=out.jsonl ! fakesink"
    times = stamped(spawn, tmp_path, line)
    assert times == [(n / 10, pytest.approx(1.7e9 + n / 10, abs=1e-4)) for n in range(9)]
