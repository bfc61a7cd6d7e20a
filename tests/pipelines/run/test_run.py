"""`sluice run` on generated files, and on cameras that the tests start on loopback."""

import base64
import itertools
import json
import os
import signal
import socket
import urllib.parse
from unittest.mock import ANY

import cv2
import numpy as np
import pytest

from conftest import run
from elements.marker_model import write_marker
from samples import brightness_detector
from worker import Worker, read_records, tables, total, wait_for

ODD_NAME = '<b>"a/#+" ! x'
WHOLE_FRAME = {"name": "<i>all", "points": [[-0.5, -0.5], [1.5, -0.5], [1.5, 1.5], [-0.5, 1.5]]}
# The tracker forgets at once, so that a mark that comes back is a new visit.
TRACK = {"element": "track", "max-age": 0.3, "still-age": 0}
PIPELINE = tables("stage", {"element": "detect", "model": "marker.onnx"}, TRACK)
PIPELINE += tables("output", {"uri": "records.jsonl"})
# scripts/soak sets more.
RESTARTS = int(os.environ.get("SLUICE_TEST_RESTARTS", "8"))
FRAMES = int(os.environ.get("SLUICE_TEST_FRAMES", "4000"))


@pytest.fixture
def configure(tmp_path):
    write_marker(tmp_path / "marker.onnx", 32, 32)

    def write(*parts):
        (tmp_path / "run.toml").write_text("".join(["version = 1\n", *parts]))
        return tmp_path / "run.toml"

    return write


@pytest.fixture
def start(configure, spawn, sluice_path, tmp_path):
    def launch(*parts, token="", env=None):
        command = [sluice_path, "run", configure(*parts), "--listen", "127.0.0.1:0"]
        with (tmp_path / "log.txt").open("w") as log:
            process = spawn(command, {"SLUICE_TOKEN": token} | (env or {}), stderr=log)
        return Worker(process, tmp_path / "log.txt", token)

    return launch


@pytest.fixture
def yard(camera):
    started = camera()
    started.tell("up 96 64")
    return started


@pytest.fixture
def encode(gst_launch, tmp_path):
    """encode(RGB frames, "x264enc ! mp4mux", "name.mp4") gives the file, at 10 frames a second."""

    def write(frames, encoder, name):
        _, height, width, _ = frames.shape
        frames.tofile(tmp_path / "frames.raw")
        parser = f"! rawvideoparse format=rgb width={width} height={height} framerate=10/1 ! videoconvert"
        rest = f"! video/x-raw,format=I420 ! {encoder} ! filesink"
        gst_launch("filesrc", f"location={tmp_path}/frames.raw", parser, rest, f"location={tmp_path / name}")
        return tmp_path / name

    return write


def visits(*spans, length=300):
    """A red square is in sight during each span of frames. Dark noise makes every frame unique."""
    frames = np.random.default_rng(1).integers(0, 60, (length, 48, 64, 3), np.uint8)
    for first, end in spans:
        frames[first:end, 16:32, 24:40] = (255, 0, 0)
    return frames


def decoded(path):
    capture = cv2.VideoCapture(str(path))
    return [
        frame.tobytes() for _, frame in itertools.takewhile(lambda read: read[0], iter(capture.read, None))
    ]


def recordings(folder, ending):
    return sorted(folder.glob(f"sluice-state/recordings/*/*.{ending}"))


@pytest.mark.parametrize("encoder", ["x264enc bframes=2 key-int-max=10 option-string=scenecut=0", "jpegenc"])
def test_a_clip_holds_the_cameras_own_frames_from_before_its_event(
    sluice, configure, encode, tmp_path, encoder
):
    video = encode(visits((105, 115), (125, 135), (240, 300)), f"{encoder} ! qtmux", "yard.mov")
    config = configure(
        PIPELINE,
        '[recording]\nevents = ["line-cross", "zone-enter", "zone-dwell"]\nbefore = 3\nafter = 2\n',
        tables("camera", {"name": ODD_NAME, "uri": "yard.mov"}),
        tables("camera.zone", WHOLE_FRAME | {"dwell": 5}),
    )
    sluice("run", config, "--listen", "127.0.0.1:0")
    records = read_records(tmp_path / "records.jsonl", ODD_NAME)
    assert [record["frame"] for record in records] == list(range(300))
    events = [r["frame"] for r in records if any(event["type"] != "zone-leave" for event in r["events"])]
    assert events == pytest.approx([106, 126, 241, 291], abs=2)

    # Events that are close share a clip, and the end of the file closes the last.
    original = decoded(video)
    spans = []
    for clip in recordings(tmp_path, "mp4"):
        assert urllib.parse.unquote(clip.parent.name) == ODD_NAME
        frames = decoded(clip)
        first = original.index(frames[0])
        assert frames[:20] == original[first:][:20] and set(frames) <= set(original)
        spans.append((first, first + len(frames)))
    for event in events:
        assert any(first <= event - 30 and end >= min(event + 16, 300) for first, end in spans), spans
    assert spans[0][0] >= events[0] - 40 and spans[-1][1] == 300
    assert not any(first <= 180 < end for first, end in spans)

    snapshots = [cv2.imread(str(path)) for path in recordings(tmp_path, "jpg")]
    assert [picture.shape for picture in snapshots] == [(48, 64, 3)] * 4


def test_recordings_stay_within_the_quota_and_records_outlast_a_restart(sluice, configure, encode, tmp_path):
    encode(visits(*((first, first + 10) for first in range(20, 300, 60))), "jpegenc ! qtmux", "yard.mov")
    foreign = tmp_path / "sluice-state/recordings/%2E./holiday.jpg"
    foreign.parent.mkdir(parents=True)
    foreign.write_bytes(bytes(500_000))

    def play(quota):
        settings = '[recording]\nevents = ["zone-enter"]\nsnapshots = false\nbefore = 1\nafter = 1\n'
        settings += f"quota-mb = {quota}\n"
        cameras = tables("camera", {"name": "..", "uri": "yard.mov"}) + tables("camera.zone", WHOLE_FRAME)
        log = sluice("run", configure(PIPELINE, settings, cameras), "--listen", "127.0.0.1:0").stderr
        return {path: path.stat().st_size for path in recordings(tmp_path, "mp4")}, log

    first, _ = play(10)
    assert len(first) == 5
    quota = int(1.5 * sum(first.values()))
    second, _ = play(quota / 1e6)
    kept = sorted(first.keys() & second.keys())
    assert sum(second.values()) <= quota and len(second) == 5 + len(kept)
    assert 0 < len(kept) < 5 and kept == sorted(first)[-len(kept) :]
    third, log = play(0.01)
    assert third == second and log.count("more than the whole quota") == 1
    assert foreign.exists() and len(read_records(tmp_path / "records.jsonl")) == 900


def test_a_file_that_cannot_be_played_fails_the_run_but_not_the_others(sluice, configure, encode, tmp_path):
    encode(visits(length=20), "jpegenc ! qtmux", "good.mov")
    (tmp_path / "bad.mov").write_text("<html>Not found</html>")
    config = configure(PIPELINE, tables("camera", *({"name": n, "uri": f"{n}.mov"} for n in ("bad", "good"))))
    assert (
        "bad failed: cannot play bad.mov" in sluice("run", config, "--listen", "127.0.0.1:0", status=1).stderr
    )
    assert len(read_records(tmp_path / "records.jsonl", "good")) == 20


def test_the_metrics_and_the_status(start, yard, build_dir, tmp_path):
    (tmp_path / "password").write_bytes(yard.password.encode() + b"\r\n")
    uri = yard.uri.replace(yard.password, "${file:password}")
    worker = start(
        PIPELINE,
        "[recording]\nafter = 0.2\n",
        tables("camera", {"name": "absent", "uri": uri + "-absent"}, {"name": ODD_NAME, "uri": uri}),
        tables("camera.zone", WHOLE_FRAME),
    )
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    worker.await_log("absent is down")

    samples = worker.metrics()
    assert [total(samples, "sluice_camera_up", camera=name) for name in (ODD_NAME, "absent")] == [1, 0]
    assert total(samples, "sluice_events_total", camera=ODD_NAME, type="zone-enter", zone="<i>all") == 1
    assert total(samples, "sluice_source_outages_total", camera="absent") == 1
    assert total(samples, "sluice_device_up", device="cpu") == total(samples, "sluice_output_up") == 1
    assert total(samples, "sluice_result_age_seconds_count") == total(samples, "sluice_results_total") > 0
    assert total(samples, "sluice_result_age_seconds_sum") > 0
    assert total(samples, "sluice_stage_inferred_frames_total", camera=ODD_NAME, stage="detect") > 0
    (tmp_path / "metrics.txt").write_bytes(worker.get("/metrics")[1])
    run(
        [
            "sh",
            "-c",
            '"$0" check metrics < "$1"',
            build_dir / "tools/usr/bin/promtool",
            tmp_path / "metrics.txt",
        ]
    )

    wait_for(lambda: worker.ask("events", camera=ODD_NAME))
    [event], [clip] = worker.ask("events", camera=ODD_NAME), recordings(tmp_path, "mp4")
    assert worker.get(event["clip"]) == (200, clip.read_bytes())
    assert (
        worker.get("/api/v1/recordings/../../password")[0] == worker.get("/picture?camera=absent")[0] == 404
    )
    assert worker.get("/status", {"Host": "elsewhere.example"})[0] == 403

    status = worker.get("/status")[1].decode()
    worker_events, cameras = worker.ask("events"), worker.ask("cameras")
    worker.stop()
    for text in (
        json.dumps([worker_events, cameras]),
        status,
        worker.log(),
        *((tmp_path / n).read_text() for n in ("metrics.txt", "records.jsonl")),
    ):
        assert "s3cr" not in text


def test_a_token_guards_all_but_the_probes(start, sluice, tmp_path):
    worker = start(tables("camera", {"name": "a", "uri": "/dev/video-absent"}), token="0pen:sesame")
    login = {"Authorization": "Basic " + base64.b64encode(b"anyone:0pen:sesame").decode()}
    for path in ("/", "/metrics", "/status", "/picture?camera=a", "/api/v1/recordings/a/b?width=1"):
        for headers in ({}, {"Authorization": "Bearer 0pen"}, {"Authorization": "Basic ="}):
            assert worker.get(path, headers)[0] == 401
        assert worker.get(path)[0] == worker.get(path, login)[0] == (404 if "?" in path else 200)
    assert worker.get("/healthz", {}) == (200, b"ok\n")
    assert worker.get("/readyz", {}) in ((200, b"ok\n"), (503, ANY))  # its camera is absent
    second = sluice("run", tmp_path / "run.toml", "--listen", f"127.0.0.1:{worker.port}", status=1)
    assert "Address already in use" in second.stderr
    worker.stop()
    assert "sesame" not in worker.log()


def test_a_reload_touches_only_what_changed_and_a_stop_drains(start, configure, yard, tmp_path):
    def cameras(*names, **changed):
        return tables("camera", *({"name": name, "uri": yard.uri} | changed.get(name, {}) for name in names))

    def reload(*parts):
        reloads = worker.value("sluice_config_reloads_total")
        configure(*parts)
        worker.process.send_signal(signal.SIGHUP)
        wait_for(lambda: worker.value("sluice_config_reloads_total") > reloads)
        samples = worker.metrics()
        names = [labels["camera"] for metric, labels, _ in samples if metric == "sluice_camera_up"]
        return names, total(samples, "sluice_config_last_reload_successful")

    def starts(name):
        return sum(record["frame"] == 0 for record in read_records(tmp_path / "records.jsonl", name))

    worker = start(PIPELINE, cameras("same", "changed", "gone"))
    for name in ("same", "changed", "gone"):
        worker.await_results(name, 2)
    for bad in ("[[camera", PIPELINE.replace("marker", "absent") + cameras("same"), PIPELINE):
        assert reload(bad) == (["same", "changed", "gone"], 0)
    assert "nothing has changed: " in worker.log() and "absent.onnx" in worker.log()

    recording = "[recording]\nafter = 3000\n"
    rest = cameras("changed", "same", "new", changed={"timeout": 20}) + tables("camera.zone", WHOLE_FRAME)
    assert reload("# Every line moves.\n", PIPELINE, recording, rest) == (["changed", "same", "new"], 1)
    worker.await_results("changed", 2)
    wait_for(lambda: worker.value("sluice_events_total") == 1)
    assert [starts(name) for name in ("same", "changed", "gone", "new")] == [1, 2, 1, 1]
    assert worker.value("sluice_source_reconnects_total") == 0
    wait_for(lambda: recordings(tmp_path, "mp4"))
    assert worker.value("sluice_recordings_saved_total") <= 1  # the snapshot: the clip is still open

    write_marker(tmp_path / "marker.onnx", 32, 32, labels=["rose", "leaf", "sky", "snow"])
    reload(PIPELINE, recording, rest)
    wait_for(lambda: worker.value("sluice_events_total") == 1)
    worker.await_results("same", 2)
    sent = worker.value("sluice_source_frames_total", camera="same")
    worker.stop()
    last = read_records(tmp_path / "records.jsonl", "same")[-1]
    assert last["frame"] + 1 >= sent and last["objects"][0]["label"] == "rose"
    assert [len(decoded(clip)) > 0 for clip in recordings(tmp_path, "mp4")] == [True, True]


def test_a_failing_a_slow_and_a_stuck_camera_leave_the_others_alone(start, configure, yard, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    writer = os.open(tmp_path / "pipe", os.O_WRONLY | os.O_NONBLOCK)
    os.write(writer, bytes(1 << 20))  # fills it
    os.close(writer)
    worker = start(
        "watchdog = 1\n",
        PIPELINE,
        tables("camera", {"name": "good", "uri": yard.uri}, {"name": "full", "uri": yard.uri}),
        tables("camera.output", {"uri": "/dev/full"}),
        tables("camera", {"name": "slow", "uri": yard.uri, "max-lag": 0.05}),
        tables(
            "camera.stage",
            {"element": "detect", "model": "marker.onnx", "batch-size": 8, "batch-timeout": 300},
        ),
        tables("camera", {"name": "stuck", "uri": yard.uri}),
        tables("camera.stage", {"element": "identity", "sleep-time": 2_000_000}),
        tables("camera", {"name": "unread", "uri": yard.uri}),
        tables("camera.output", {"uri": "pipe"}),
        tables("camera", {"name": "failing", "uri": yard.uri}),
        tables("camera.stage", {"element": "identity", "error-after": 1}),
    )
    wait_for(lambda: worker.get("/healthz")[0] == 503)
    wait_for(lambda: worker.value("sluice_camera_restarts_total", camera="failing") >= 2)
    wait_for(lambda: worker.value("sluice_source_shed_frames_total", camera="slow") >= 3)
    worker.await_results("slow", 2)
    for name in ("good", "full", "unread"):
        worker.await_results(name, 5)
        assert worker.value("sluice_camera_restarts_total", camera=name) == 0
    assert worker.value("sluice_camera_up", camera="failing") == 0 and "No space left" in worker.log()
    configure("watchdog = 1\n", PIPELINE, tables("camera", {"name": "good", "uri": yard.uri}))
    worker.process.send_signal(signal.SIGHUP)
    worker.await_log("1 unchanged")
    wait_for(lambda: worker.get("/healthz")[0] == 200)
    os.close(reader)
    worker.stop()


def test_sound_is_heard_beside_the_picture(start, yard, data, tmp_path):
    listener = {"element": "audiodetect", "model": data / "models/silero_vad.onnx"}
    worker = start(
        PIPELINE,
        tables("stage", listener),
        tables(
            "camera",
            {"name": "yard", "uri": yard.uri},
            {"name": "talk", "uri": data / "media/speech_60s.wav"},
        ),
        tables("camera.stage", listener),
    )
    wait_for(lambda: worker.value("sluice_events_total", camera="talk", type="speech") >= 2)
    for key in ("scores", "objects"):
        wait_for(lambda key=key: any(r.get(key) for r in read_records(tmp_path / "records.jsonl", "yard")))
    assert worker.value("sluice_camera_up", camera="yard") == 2
    worker.stop()


def test_the_metrics_follow_a_device_down_and_back(start, yard, build_dir, tmp_path):
    detector = {"element": "detect", "model": brightness_detector(tmp_path / "brightness.onnx")}
    worker = start(
        tables("stage", detector | {"device": ["opencl", "cpu"]}),
        tables("camera", {"name": "yard", "uri": yard.uri}),
        env={
            "LD_PRELOAD": str(build_dir / "tests/devices/libfaulty-opencl.so"),
            "POCL_CACHE_DIR": str(build_dir / "pocl-cache"),
            "SLUICE_TEST_FAULTS": str(tmp_path),
        },
    )
    wait_for(lambda: worker.value("sluice_device_up") == 2)
    (tmp_path / "error").touch()
    wait_for(lambda: worker.value("sluice_device_up", device="opencl") == 0)
    worker.await_results("yard", 5)
    assert worker.value("sluice_device_up", device="cpu") == 1
    (tmp_path / "error").unlink()
    wait_for(lambda: worker.value("sluice_device_up") == 2)
    worker.stop()


def test_records_for_an_absent_broker_wait_in_the_state_folder(start, yard, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"mqtt://127.0.0.1:{closed.getsockname()[1]}"
        cameras = tables("camera", *({"name": name, "uri": yard.uri} for name in ("a", ODD_NAME)))
        spooled = 0
        for password in ("old-s3cret", "new-s3cret"):
            output = {"uri": uri, "username": "edge", "password": "${BROKER}", "drain-timeout": 0}
            worker = start(tables("output", output), cameras, env={"BROKER": password})
            worker.await_results("a", 5)
            least = spooled + worker.value("sluice_results_total")
            spooled = worker.value("sluice_output_spooled_records", output=uri)
            assert spooled >= least and worker.value("sluice_output_up") == 0
            worker.stop()
            assert "s3cret" not in worker.log()
    assert len(list(tmp_path.glob("sluice-state/spool/*.db"))) == 1


def test_a_camera_restarts_and_the_file_is_reloaded_and_nothing_grows(start, configure, camera, tmp_path):
    yard = camera()

    def config(turn):
        cameras = [
            {"name": name, "uri": yard.uri, "latency": 20, "max-backoff": 0.1} for name in ("edited", "yard")
        ]
        cameras[0]["timeout"] = 10 + turn
        zone = tables("camera.zone", WHOLE_FRAME | {"timeout": 0})
        return PIPELINE, "[recording]\nquota-mb = 0.1\n", tables("camera", *cameras), zone

    worker = start(*config(0))
    usage = []
    for turn in range(1, RESTARTS + 1):
        worker.await_log("yard is down", turn)
        configure(*config(turn))
        worker.process.send_signal(signal.SIGHUP)
        worker.await_log("1 unchanged", turn)
        yard.tell("up 160 120" if turn % 3 == 0 else "up 64 48")
        for name in ("edited", "yard"):
            worker.await_results(name, 2)
        assert worker.get("/picture?camera=yard")[0] == 200
        usage.append(worker.usage())
        yard.tell("down")
    worker.await_log("yard is down", RESTARTS + 1)
    worker.stop()
    log = worker.log()
    assert (log.count("yard is down"), log.count("yard is up")) == (RESTARTS + 1, RESTARTS), log
    early, middle, late = (
        np.median(part, axis=0) for part in (usage[2:5], usage[RESTARTS // 2 :][:3], usage[-3:])
    )
    print(f"MB, threads and descriptors over {RESTARTS} restarts and reloads: {early}, {middle}, {late}")
    assert np.all(late - early <= [5, 2, 2])


def test_frames_of_changing_sizes_and_objects_add_no_memory(start, encode, tmp_path):
    chance = np.random.default_rng(2)
    parts = []
    for width, height in ((32, 32), (48, 16), (16, 64), (64, 48)):
        frames = np.zeros((250, height, width, 3), np.uint8)
        for first in range(0, 250, 5):
            for colour in chance.permutation([(255, 0, 0), (0, 255, 0), (0, 0, 255)])[: chance.integers(4)]:
                x, y = chance.integers(width - 8), chance.integers(height - 8)
                frames[first : first + 5, y : y + 8, x : x + 8] = colour
        parts.append(
            encode(frames, "x264enc bframes=0 ! video/x-h264,stream-format=byte-stream", "part").read_bytes()
        )
    warm_up, names = 4000, "abcd"
    # With room to spare, since the worker exits at the end.
    (tmp_path / "long.h264").write_bytes(b"".join(parts) * ((warm_up + FRAMES) // 1000 + 50))
    zone = {"name": "left", "points": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]], "dwell": 2}
    worker = start(
        tables("stage", {"element": "detect", "model": "marker.onnx"}, {"element": "track"}),
        tables("output", {"uri": "/dev/null"}),
        '[recording]\nevents = ["zone-dwell"]\nquota-mb = 1\n',
        *(
            tables("camera", {"name": name, "uri": "long.h264"}) + tables("camera.zone", zone)
            for name in names
        ),
    )

    def memory_after(frames):
        wanted = worker.value("sluice_results_total") + frames
        wait_for(lambda: worker.value("sluice_results_total") >= wanted, 600 + frames / 200)
        return worker.usage()[0]

    before, after = memory_after(warm_up), memory_after(FRAMES)
    events, saved = (worker.value(f"sluice_{name}_total") for name in ("events", "recordings_saved"))
    worker.stop()
    print(f"{FRAMES} frames, {events} events and {saved} recordings: {before} MB, then {after} MB")
    assert events > FRAMES / 100 and saved > 0
    assert after - before < 5
