"""Clips with sound, a camera's two streams, playing in browsers, and restreaming."""

import contextlib
import json
import re
import subprocess

import numpy as np
import pytest

from conftest import run
from elements.source.scripted_camera import ReplayCamera, packetize
from pipelines.run.recording.footage import (
    BLUR,
    DETECT,
    EVERYWHERE,
    HEIGHT,
    WIDTH,
    X264,
    X265,
    camera_table,
    ffmpeg,
    film,
    look_of,
    numbers_in,
    play,
    recording,
    save,
)
from pipelines.run.sites import fetch
from worker import read_records, tables, wait_for

VISIT = 25


def beep(path, codec, rate):
    """It begins with the visit."""
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        f"aevalsrc='0.5*sin(3000*t)*gte(t,{VISIT / 10})':s={rate}:d=6",
        "-c:a",
        codec,
        path,
    )
    return path


def streams_of(clip):
    streams = json.loads(run(["ffprobe", "-v", "error", "-of", "json", "-show_streams", clip]).stdout)[
        "streams"
    ]
    return [stream["codec_name"] for stream in streams]


def lag_of_sound(clip):
    """Seconds from the visit's first frame to its beep."""
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-i",
        clip,
        "-af",
        "aresample=8000:async=1:min_hard_comp=0.001:first_pts=0",
        "-ac",
        "1",
        "-f",
        "f32le",
        "-",
    ]
    sound = np.frombuffer(subprocess.check_output(command), np.float32)
    return np.argmax(np.abs(sound) > 0.15) / 8000 - play(clip)[1][numbers_in(clip).index(VISIT)]


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *paths: stack.enter_context(
            ReplayCamera(*(packetize(path, "-muxdelay", 0) for path in paths))
        )


@pytest.mark.parametrize(
    ("name", "codec", "rate", "stages"),
    [
        ("a.mp4", "aac", 44100, ""),
        ("a.ts", "aac", 16000, ""),
        ("a.mkv", "pcm_s16le", 8000, ""),
        ("a.mkv", "libopus", 48000, BLUR),
    ],
    ids=["aac", "adts", "pcm", "opus-blurred"],
)
def test_a_files_sound_is_in_step_in_its_clip(site, name, codec, rate, stages):
    video = save(film(60, (VISIT, 40)), site.folder / "video.mp4", X264)
    ffmpeg(
        "-i",
        video,
        "-i",
        beep(site.folder / "beep.wav", "pcm_s16le", rate),
        "-c:v",
        "copy",
        "-c:a",
        codec,
        site.folder / name,
    )
    site.run(DETECT, stages, recording(sound=True), camera_table("yard", name))
    [clip] = site.files("mp4")
    assert streams_of(clip) == ["h264", "aac"] and lag_of_sound(clip) == pytest.approx(0, abs=0.05)


def test_sound_is_left_out_on_request_and_where_a_stage_blurs(site):
    video = save(film(60, (VISIT, 40)), site.folder / "video.mp4", X264)
    ffmpeg(
        "-i", video, "-i", beep(site.folder / "beep.mka", "aac", 8000), "-c", "copy", site.folder / "a.mp4"
    )
    site.run(DETECT, BLUR, recording(), camera_table("blurred", "a.mp4"))
    site.run(DETECT, recording(sound=False), camera_table("silent", "a.mp4"))
    assert [streams_of(clip) for clip in site.files("mp4")] == [["h264"], ["h264"]]


@pytest.mark.alone
@pytest.mark.parametrize(("codec", "rate"), [("pcm_alaw", 8000), ("aac", 16000)])
def test_the_main_stream_is_recorded_with_its_sound_and_never_decoded(site, serve, codec, rate):
    frames = film(60, (VISIT, 40))
    large = save(frames, site.folder / "main.mp4", f"{X265}:repeat-headers=1 -s 640x384")
    main = serve(large, beep(site.folder / "beep.mka", codec, rate))
    small = serve(save(frames, site.folder / "sub.mp4", f"{X264} -bf 0 -x264-params repeat-headers=1"))
    camera = tables("camera", {"name": "yard", "uri": main.uri, "detect-uri": small.uri}) + tables(
        "camera.zone", EVERYWHERE
    )
    no_decoders = {"GST_PLUGIN_FEATURE_RANK": "avdec_h265:NONE,libde265dec:NONE"}
    worker = site.start(
        DETECT, tables("output", {"uri": "records.jsonl"}), recording(), camera, env=no_decoders
    )
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    assert worker.value("sluice_camera_recorded_stream_up") == 1
    [event] = worker.ask("events", type="zone-enter")
    worker.stop()
    [clip] = site.files("mp4")
    shown, numbers, original = play(clip)[0], numbers_in(clip), play(large)[0]
    assert (
        numbers[0] <= VISIT - 9
        and numbers == list(range(numbers[0], numbers[-1] + 1))
        and numbers[-1] >= VISIT + 8
    )
    assert all(np.array_equal(frame, original[n]) for frame, n in zip(shown, numbers, strict=True))
    assert streams_of(clip) == ["hevc", "aac"] and lag_of_sound(clip) == pytest.approx(0, abs=0.15)
    assert event["clip_offset"] == pytest.approx((VISIT - numbers[0]) / 10, abs=0.4)
    assert {record["width"] for record in read_records(site.folder / "records.jsonl")} == {WIDTH}
    assert (main.connections, small.connections) == (1, 1)


@pytest.mark.alone
@pytest.mark.parametrize("sent", [(0, 0), (0, 30), (70, 100)], ids=["down", "stalls", "late"])
def test_an_event_that_the_main_stream_misses_is_in_a_clip_of_the_substream(site, serve, sent):
    frames = film(100, (10, 20), (55, 65), (85, 100))
    options = f"{X264} -bf 0 -x264-params repeat-headers=1"
    main = serve(save(frames, site.folder / "main.mp4", f"{options} -s 320x192"))
    main.tracks[0].packets = [
        packet for packet in main.tracks[0].packets if sent[0] <= packet[0] * 10 < sent[1]
    ]
    small = serve(save(frames, site.folder / "sub.mp4", options))
    uri = main.uri if sent[1] else "rtsp://127.0.0.1:1/main"
    camera = tables("camera", {"name": "yard", "uri": uri, "detect-uri": small.uri})
    worker = site.start(DETECT, recording(before=2, after=3), camera, tables("camera.zone", EVERYWHERE))
    wait_for(lambda: len(worker.ask("events", type="zone-enter")) == 3)
    events = worker.ask("events", type="zone-enter", order="oldest")
    assert (
        len(worker.ask("events", type="main-stream-down"))
        == (sent[1] == 0)
        == 1 - worker.value("sluice_camera_recorded_stream_up")
    )
    worker.stop()
    for first, event in zip((10, 55, 85), events, strict=True):
        clip = site.state / event["clip"].removeprefix("/api/v1/")
        numbers, width = numbers_in(clip), play(clip)[0][0].shape[1]
        assert width == (2 * WIDTH if sent[0] <= first < sent[1] else WIDTH) and first in numbers
        assert numbers[0] + 10 * event["clip_offset"] == pytest.approx(first, abs=4)
        assert numbers[0] <= max(first - 18, sent[0] * (width > WIDTH))


def test_a_clip_that_sigkill_cuts_off_has_its_sound(site, serve):
    video = save(film(60, (VISIT, 60)), site.folder / "a.mp4", f"{X264} -bf 0 -x264-params repeat-headers=1")
    camera = serve(video, beep(site.folder / "beep.mka", "pcm_alaw", 8000))
    worker = site.start(DETECT, recording(after=600), camera_table("yard", camera.uri))
    wait_for(lambda: worker.value("sluice_results_total") >= 50)
    worker.process.kill()
    worker.process.wait()
    [clip] = site.files("mp4")
    assert streams_of(clip) == ["h264", "aac"] and lag_of_sound(clip) == pytest.approx(0, abs=0.5)


def test_the_main_stream_of_a_blurred_camera_is_never_read(site, serve, webcam):
    webcam.visitor = True
    main = serve(save(film(10, (0, 10)), site.folder / "main.mp4", X264))
    camera = {"name": "yard", "uri": main.uri, "detect-uri": f"{webcam.address}/mjpeg"}
    worker = site.start(
        DETECT, BLUR, recording(), tables("camera", camera), tables("camera.zone", EVERYWHERE)
    )
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    worker.stop()
    assert {look_of(frame) for frame in play(site.files("mp4")[0])[0]} == {
        "blurred"
    } and main.connections == 0


def test_a_camera_that_refuses_its_sound_still_gives_video(site, serve):
    camera = serve(
        save(film(60, (0, 60)), site.folder / "a.mp4", f"{X264} -bf 0 -x264-params repeat-headers=1"),
        beep(site.folder / "beep.mka", "pcm_alaw", 8000),
    )

    def talk(connection, method, address, asked):
        refused = method == "SETUP" and address.endswith("1")
        camera.answer(connection, asked, "404 Not Found") if refused else camera.serve(
            connection, method, address, asked
        )

    camera.talk = talk
    worker = site.start(DETECT, recording(), camera_table("yard", camera.uri))
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    worker.stop()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", X264),
        ("a.mp4", f"{X265} -s 1600x960"),
        ("a.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj420p"),
        ("a.webm", "-c:v libvpx-vp9 -g 10"),
        ("a.ts", "-c:v mpeg2video -q:v 2"),
    ],
    ids=["h264", "h265", "jpeg", "vp9", "mpeg2"],
)
def test_any_clip_is_served_as_h264_in_ranges(site, webcam, name, options):
    video = save(film(45, (VISIT, 40)), site.folder / f"video-{name}", options)
    ffmpeg(
        "-i",
        video,
        "-i",
        beep(site.folder / "beep.mka", "libopus" if "webm" in name else "mp2", 48000),
        "-c",
        "copy",
        site.folder / name,
    )
    site.run(DETECT, recording(), camera_table("yard", name))
    [clip] = site.files("mp4")
    worker = site.start(DETECT, camera_table("door", f"{webcam.address}/mjpeg"))
    address = worker.ask("events", type="zone-enter")[0]["clip"] + "/h264"
    whole, played = fetch(worker.port, address).body, site.folder / "played.mp4"
    played.write_bytes(whole)
    assert (whole == clip.read_bytes()) == (options == X264) and streams_of(played) == ["h264", "aac"]
    assert numbers_in(played) == numbers_in(clip) and play(played)[0][0].shape[1] <= 1280
    assert lag_of_sound(played) == pytest.approx(lag_of_sound(clip), abs=0.02)
    size = len(whole)
    for asked, (first, last) in {
        "0-0": (0, 0),
        "100-": (100, size - 1),
        "-50": (size - 50, size - 1),
        "7-99999999": (7, size - 1),
    }.items():
        part = fetch(worker.port, address, headers={"Range": f"bytes={asked}"})
        assert (part.status, part.headers["Content-Range"], part.body) == (
            206,
            f"bytes {first}-{last}/{size}",
            whole[first : last + 1],
        )
    assert fetch(worker.port, address, headers={"Range": f"bytes={size}-"}).status == 416
    worker.stop()


def test_a_finished_clip_is_a_plain_mp4_that_gstreamer_reads_too(site, gst_launch):
    save(film(60, (VISIT, 40)), site.folder / "a.mp4", f"{X264} -bf 3 -b_strategy 0")
    site.run(DETECT, recording(), camera_table("yard", "a.mp4"))
    [clip] = site.files("mp4")
    data, boxes = clip.read_bytes(), []
    while data:
        boxes.append(data[4:8])
        data = data[int.from_bytes(data[:4]) :]
    assert boxes == [b"ftyp", b"mdat", b"moov"]
    gst_launch("sluicesrc", f"uri={clip}", f"! sluicepublish uri={site.folder}/again.jsonl ! fakesink")
    assert np.diff([record["pts"] for record in read_records(site.folder / "again.jsonl")]) == pytest.approx(
        np.diff(play(clip)[1])
    )


@pytest.mark.parametrize("blurs", [False, True])
def test_a_camera_is_restreamed_to_those_with_the_token(site, webcam, blurs):
    webcam.visitor = True
    settings = 'token = "sesame"\nrestream = "127.0.0.1:0"\n'
    worker = site.start(
        settings, DETECT, BLUR * blurs, tables("camera", {"name": "a b/c", "uri": f"{webcam.address}/mjpeg"})
    )
    host = re.findall(r"restreamed at rtsp://(\S+)/NAME", worker.log())[0]

    def watch(login, path):
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-i",
            f"rtsp://{login}{host}/a%20b%2Fc",
            "-frames:v",
            "10",
            "-c",
            "copy",
            site.folder / path,
        ]
        return site.spawn(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)

    for login in ("", "sluice:wrong@"):
        assert "401" in watch(login, "none.mkv").communicate(timeout=60)[1]
    for viewer in [watch("sluice:sesame@", f"{number}.mkv") for number in range(2)]:
        assert viewer.wait(60) == 0, viewer.stderr.read()
    for number in range(2):
        frames = play(site.folder / f"{number}.mkv")[0]
        assert frames[0].shape == (HEIGHT, WIDTH, 3) and {look_of(frame) for frame in frames} == {
            "blurred" if blurs else "sharp"
        }
        # The scene is red and grey, so another colour is a box or its caption.
        assert (np.abs(frames[-1][..., 1].astype(int) - frames[-1][..., 2]).max() > 80) != blurs
    worker.stop()
