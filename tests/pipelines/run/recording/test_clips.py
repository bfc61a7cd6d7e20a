"""What clips and snapshots show, as FFmpeg plays them."""

import datetime
import stat
import time

import cv2
import numpy as np
import pytest

from elements.marker_model import Graph, port
from pipelines.run.recording.footage import (
    BLUR,
    DETECT,
    DETECTOR,
    HEIGHT,
    WIDTH,
    X264,
    X265,
    camera_table,
    ffmpeg,
    film,
    look_of,
    number_of,
    numbers_in,
    play,
    recording,
    save,
)
from worker import read_records, tables, wait_for

ENCODED = "encoded from its frames"


@pytest.mark.parametrize(
    ("name", "options", "decoder"),
    [
        ("a.mp4", f"{X264} -bf 3 -b_strategy 0", "avdec_h264"),
        ("a.mp4", f"{X264} -profile:v baseline", "openh264dec"),
        ("a.ts", f"{X264} -bf 2 -b_strategy 0 -x264-params open-gop=1:slices=3", "avdec_h264"),
        ("a.mp4", X265, "avdec_h265"),
        ("a.ts", X265, "libde265dec"),
        ("a.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj420p", "jpegdec"),
        ("a.mp4", "-c:v mpeg4 -q:v 2 -g 10", "avdec_mpeg4"),
        ("a.webm", "-c:v libvpx -g 10 -b:v 1M", "vp8dec"),
    ],
)
def test_clips_are_the_cameras_packets_whatever_the_decoder(site, name, options, decoder):
    video = save(film(80, (45, 55)), site.folder / name, options)
    env = {"GST_PLUGIN_FEATURE_RANK": f"{decoder}:MAX"}
    assert ENCODED not in site.run(DETECT, recording(), camera_table("yard", name), env=env)
    [clip] = site.files("mp4")
    numbers, (frames, times) = numbers_in(clip), play(clip)
    assert 25 <= numbers[0] <= 36 and 52 <= numbers[-1] <= 60
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert np.diff(times) == pytest.approx(0.1, abs=0.002)
    original = play(video)[0]
    if decoder != "jpegdec":  # FFmpeg takes the colours of JPEG from its container
        assert all(np.array_equal(frame, original[n]) for frame, n in zip(frames, numbers, strict=True))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("no-times.h264", f"{X264} -bf 3 -b_strategy 0"),
        ("decoding-times.avi", f"{X264} -bf 2 -b_strategy 0"),
        ("raw.y4m", ""),
        ("lossless.mkv", "-c:v ffv1"),
    ],
)
def test_video_that_cannot_be_copied_is_encoded(site, name, options):
    save(film(80, (45, 55)), site.folder / name, options)
    assert site.run(DETECT, recording(), camera_table("yard", name)).count(ENCODED) == 1
    [clip] = site.files("mp4")
    numbers = numbers_in(clip)
    assert numbers[0] <= 36 and 55 <= numbers[-1] <= 60
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_clip_goes_on_through_new_parameter_sets_and_a_new_size(site):
    frames = film(60, (45, 60))
    changes = ("", "-x264-params chroma-qp-offset=3:cabac=0", "-s 320x192")
    parts = (
        save(frames[20 * n :][:20], site.folder / "part.ts", f"{X264} -bf 0 {change}").read_bytes()
        for n, change in enumerate(changes)
    )
    (site.folder / "parts.ts").write_bytes(b"".join(parts))
    ffmpeg("-i", site.folder / "parts.ts", "-c", "copy", site.folder / "yard.ts")
    assert ENCODED not in site.run(DETECT, recording(before=9, after=9), camera_table("yard", "yard.ts"))
    assert [numbers_in(clip) for clip in site.files("mp4")] == [list(range(40)), list(range(40, 60))]


@pytest.mark.parametrize("degrees", [90, 180])
def test_recordings_of_a_turned_camera_are_upright(site, degrees):
    stored = save(np.rot90(film(30, (5, 30)), -degrees // 90, (1, 2)), site.folder / "stored.mp4", X264)
    ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", site.folder / "turned.mp4")
    ffmpeg("-i", site.folder / "turned.mp4", "-frames:v", 1, "-ss", 2.1, site.folder / "player.png")
    assert number_of(cv2.imread(str(site.folder / "player.png"))) == 21
    site.run(DETECT, recording(), camera_table("yard", "turned.mp4"))
    [clip], [snapshot] = site.files("mp4"), site.files("jpg")
    assert numbers_in(clip)[:15] == list(range(15))
    assert play(clip)[0][0].shape == play(snapshot)[0][0].shape == (HEIGHT, WIDTH, 3)


@pytest.mark.parametrize(
    "stages",
    [
        BLUR,
        tables("stage", {"element": "overlay", "keep": "green", "draw": "none"}),
        BLUR + tables("stage", {"element": "queue"}, {"element": "overlay", "draw": "zones"}),
    ],
    ids=["blur", "keep", "not-last"],
)
def test_where_a_stage_blurs_nothing_stored_is_sharp(site, stages):
    video = save(film(80, (0, 80)), site.folder / "yard.mp4", X264)
    assert {look_of(frame) for frame in play(video)[0]} == {"sharp"}
    settings = recording(events=["zone-dwell"], before=2)
    site.run(DETECT, stages, settings, camera_table("yard", "yard.mp4", dwell=5))
    [clip], [snapshot] = site.files("mp4"), site.files("jpg")
    frames, times = play(clip)
    assert {look_of(frame) for frame in frames + play(snapshot)[0]} == {"blurred"}
    assert 30 <= len(frames) <= 52 and np.diff(times) == pytest.approx(0.1, abs=0.002)
    for path in (clip, snapshot, clip.parent, clip.parent.parent):
        assert path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) == 0


def test_a_snapshot_draws_nothing_on_what_a_stage_has_blurred(site):
    save(film(20, (5, 20)), site.folder / "yard.mp4", X264)
    site.run(DETECT, BLUR, recording(), camera_table("yard", "yard.mp4"))
    [clip], [snapshot] = site.files("mp4"), site.files("jpg")
    drawn, plain = play(snapshot)[0][0], play(clip)[0][-1]
    assert np.abs(drawn.astype(int) - plain)[16:72, 48:112].mean(axis=2).max() < 60


def test_a_live_camera_stays_blurred_through_a_new_size_and_on_the_page(site, webcam):
    worker = site.start(DETECT, BLUR, recording(after=600), camera_table("door", f"{webcam.address}/mjpeg"))
    worker.await_results("door", 3)
    webcam.visitor = True
    wait_for(lambda: site.files("mp4"))
    webcam.scale = 2
    wait_for(lambda: len(site.files("mp4")) == 2)
    worker.await_results("door", 3)
    (site.folder / "page.jpg").write_bytes(worker.get("/picture?camera=door")[1])
    worker.stop()
    assert look_of(play(site.folder / "page.jpg")[0][0]) == "blurred"
    small, large = (play(clip)[0] for clip in site.files("mp4"))
    assert (small[0].shape[1], large[0].shape[1]) == (WIDTH, 2 * WIDTH)
    assert {look_of(frame) for frame in small} == {"absent", "blurred"}
    assert {look_of(frame) for frame in large} == {"blurred"}


def test_encoding_is_bounded_in_size_and_rate(site):
    save(film(120, (0, 120)), site.folder / "fast.mp4", X264, rate=60)
    save(film(6, (0, 6)), site.folder / "large.mp4", f"{X264} -preset ultrafast -s 2560x1536")
    save(film(6, (0, 6)), site.folder / "odd.mp4", f"{X264} -s 161x97 -pix_fmt yuv444p")
    cameras = (camera_table(name, f"{name}.mp4") for name in ("fast", "large", "odd"))
    site.run(DETECT, BLUR, recording(after=5, snapshots=False), *cameras)
    fast, large, odd = (play(site.files("mp4", name)[0]) for name in ("fast", "large", "odd"))
    assert 58 <= len(fast[0]) <= 70 and fast[1][-1] == pytest.approx(2, abs=0.1)
    assert [frame.shape for frame in large[0]] == [(1152, 1920, 3)] * 6
    assert [frame.shape for frame in odd[0]] == [(96, 160, 3)] * 6


def test_a_sound_is_recorded_from_its_start_and_from_the_last_stage(site, camera):
    graph = Graph()
    graph.node("ReduceMax", "x", axes=[1], output="score")
    ports = [(11, port("x", [1, 800])), (12, port("score", [1, 1]))]
    description = '[audio]\nrate = 8000\nwindow = 800\n[detect]\nthreshold = 0.3\nlabels = ["tone"]\n'
    graph.write(site.folder / "tone.onnx", ports, description)
    yard = camera()
    yard.tell("up 96 64")  # red, with a tone that never ends
    grey = {"element": "videobalance", "saturation": 0}
    worker = site.start(
        tables("stage", grey, {"element": "audiodetect", "model": "tone.onnx"}),
        recording(events=["tone"], after=0),
        tables("camera", {"name": "yard", "uri": yard.uri}),
    )
    wait_for(lambda: site.files("mp4"))
    worker.await_results("yard", 10)
    frames = worker.value("sluice_results_total", media="video")
    wait_for(lambda: worker.value("sluice_results_total", media="video") > frames + 100)
    assert worker.value("sluice_events_total") == 0
    worker.stop()
    pictures = [frame for clip in site.files("mp4") for frame in play(clip)[0]]
    assert len(pictures) >= 90 and np.ptp(np.stack(pictures), axis=3).max() < 10


@pytest.mark.parametrize("path", ["mjpeg", "still.jpg"])
def test_clips_of_a_jpeg_camera_play_at_its_pace(site, webcam, path):
    began = time.monotonic()
    worker = site.start(
        DETECT, recording(before=60, after=600), camera_table("pier", f"{webcam.address}/{path}")
    )
    worker.await_results("pier", 1)
    webcam.visitor = True
    wait_for(lambda: site.files("mp4"))
    worker.await_results("pier", 2)
    worker.stop()
    [clip] = site.files("mp4")
    numbers, times = numbers_in(clip), play(clip)[1]
    assert len(numbers) >= 4 and numbers == list(range(numbers[0], numbers[-1] + 1))
    assert 0.2 < times[-1] < time.monotonic() - began and ENCODED not in worker.log()


@pytest.mark.parametrize("stages", ["", BLUR], ids=["copied", "encoded"])
def test_a_clip_outlasts_sigkill_and_is_listed_afterwards(site, camera, stages):
    yard = camera()
    yard.tell("up 96 64")
    config = DETECT, stages, recording(after=600, snapshots=False), camera_table("yard", yard.uri)
    worker = site.start(*config)
    wait_for(lambda: worker.value("sluice_events_total") > 0)
    worker.await_results("yard", 75)
    results = worker.value("sluice_results_total")
    worker.process.kill()
    worker.process.wait()
    [clip] = site.files("mp4")
    assert len(play(clip)[0]) >= results - 50  # 2 s

    yard.tell("down")
    worker = site.start(*config)
    assert [entry["path"] for entry in worker.ask("recordings")] == [f"yard/{clip.name}"]
    assert worker.value("sluice_recordings_bytes") == clip.stat().st_size
    assert worker.get(f"/api/v1/recordings/yard/{clip.name}") == (200, clip.read_bytes())
    worker.stop()


def test_a_clip_shows_when_a_late_event_happened(site):
    save(film(200, (20, 60)), site.folder / "yard.mp4", f"{X264} -bf 0")
    site.run(
        tables("stage", DETECTOR, {"element": "track", "max-age": 9, "still-age": 0}),
        tables("output", {"uri": "records.jsonl"}),
        recording(events=["zone-leave"]),
        camera_table("yard", "yard.mp4"),
    )
    records = read_records(site.folder / "records.jsonl")
    [reported] = (r["frame"] for r in records if any(event["type"] == "zone-leave" for event in r["events"]))
    [clip] = site.files("mp4")
    numbers = numbers_in(clip)
    assert reported > 140 and numbers[0] <= 50 and 68 <= numbers[-1] <= 72


@pytest.mark.alone
def test_a_visit_that_an_outage_ends_is_recorded(site, webcam):
    webcam.visitor = True
    worker = site.start(
        DETECT, recording(events=["zone-leave"]), camera_table("door", f"{webcam.address}/mjpeg")
    )
    wait_for(lambda: worker.value("sluice_zone_tracks") == 1)
    worker.await_results("door", 3)
    webcam.down = True
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    wait_for(lambda: worker.ask("events", type="zone-leave"))
    [event] = worker.ask("events", type="zone-leave")
    assert (event["type"], worker.value("sluice_zone_tracks")) == ("zone-leave", 0)
    assert datetime.datetime.fromisoformat(event["time"]).timestamp() == pytest.approx(time.time(), abs=60)
    assert numbers_in(site.state / event["clip"].removeprefix("/api/v1/"))[-1] >= webcam.sent - 3
    worker.stop()


@pytest.mark.parametrize("seed", range(3))
def test_every_event_of_a_random_film_is_in_a_clip(site, seed):
    chance = np.random.default_rng(seed)
    starts = np.cumsum(chance.integers(40, 90, 6))
    before, after, gop = chance.integers(0, 4), chance.integers(0, 6), chance.integers(3, 40)
    length = starts[-1] + 20
    options = f"-c:v libx264 -preset veryfast -crf 12 -g {gop} -bf {seed}"
    save(film(length, *((start, start + 8) for start in starts)), site.folder / "yard.mp4", options)
    site.run(
        DETECT,
        BLUR if seed == 1 else "",
        tables("output", {"uri": "records.jsonl"}),
        recording(before=int(before), after=int(after)),
        camera_table("yard", "yard.mp4"),
    )
    records = read_records(site.folder / "records.jsonl")
    events = [
        r["frame"] - round(10 * event.get("ago", 0))
        for r in records
        for event in r["events"]
        if event["type"] == "zone-enter"
    ]
    clips = [numbers_in(clip) for clip in site.files("mp4")]
    assert len(events) >= 3 and all(clip == list(range(clip[0], clip[-1] + 1)) for clip in clips)
    for event in events:
        first, last = max(event - 10 * before, 0), min(event + 10 * after, length - 1)
        assert any(clip[0] <= first and clip[-1] >= last for clip in clips), (event, clips)
    for number in (number for clip in clips for number in clip):
        assert any(-10 * before - max(gop, 20) <= number - event <= 10 * after + 4 for event in events)
