"""sluicesrc on cameras as they really are. Frames are compared with FFmpeg's of the whole clip."""

import base64
import signal
import socket
import ssl
import subprocess
import threading
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from elements.marker_model import write_marker
from elements.source.scripted_camera import (
    HEIGHT,
    RATE,
    SCENE,
    STILL,
    WIDTH,
    Digest,
    RtspCamera,
    Server,
    encode,
    ffmpeg,
    frames_in,
)
from worker import read_records, wait_for

PASSWORD = "p@s/s%w:o#r?dé"
ENCODE = "! videoconvert ! x264enc tune=zerolatency speed-preset=ultrafast threads=1 ! h264parse"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("clip") / "plain.mp4", 50)


@pytest.fixture(scope="module")
def jpeg():
    return ffmpeg("-f", "lavfi", "-i", SCENE, "-frames:v", 1, "-pix_fmt", "yuvj420p", "-f", "mjpeg", "-")


def at_once(_index):
    return 0


def with_password(uri, password=PASSWORD):
    return uri.replace("admin@", f"admin:{password}@")


def snapshots(picture, **options):
    server = Server(
        lambda link, _method, _address, asked: server.answer(link, asked, body=picture), **options
    )
    return server


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("params", ["bframes=0:open-gop=0", "bframes=3:b-adapt=0:open-gop=1"])
def test_frames_are_given_from_a_key_frame_on_at_the_start_and_after_a_loss(
    view, serve, tmp_path, codec, params
):
    clip = encode(tmp_path / "clip.mp4", 70, codec, f"keyint=20:min-keyint=20:{params}")
    # With the headers, a decoder could make grey frames of it.
    clip.packets[5][1][:0] = clip.packets[0][1][:-1]
    viewer = view(serve(RtspCamera(clip, first=5, lost=[30], due=lambda index: index / 100)).uri)
    shown = viewer.shows(clip, 55)
    assert shown[:6] == [*range(20, 26)] and shown[-16:] == [*range(40, 56)]
    assert None not in shown and shown == sorted(set(shown))


@pytest.mark.parametrize(("codec", "period"), [("h264", 15), ("h264", 16), ("hevc", 16)])
def test_intra_refresh_gives_frames_once_a_sweep_is_over(view, serve, tmp_path, codec, period):
    """x264 announces its sweeps, and x265 does not. Sweeps of 16 begin where frame numbers wrap."""
    params = f"keyint={period}:intra-refresh=1:bframes=0:ref=1"
    clip = encode(tmp_path / "clip.mp4", 80, codec, params, scene=STILL)
    viewer = view(serve(RtspCamera(clip, first=5, due=lambda index: index / 100)).uri).count(10)
    true = np.array([np.frombuffer(frame, np.uint8) for frame in clip.frames], int)
    for frame in viewer.frames():
        assert np.abs(true - np.frombuffer(frame, np.uint8)).mean(axis=1).min() < 1


def test_a_transport_stream_over_udp_gives_no_frame_that_follows_a_loss(view, clip):
    data = ffmpeg("-i", clip.path, "-c", "copy", "-f", "mpegts", "-")
    packets = [data[at : at + 188] for at in range(0, len(data), 188)]
    starts = [at for at, packet in enumerate(packets) if packet[1:3] == b"\x41\x00"]
    del packets[starts[23]]
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
    viewer = view(f"udp://127.0.0.1:{address[1]}")
    viewer.wait(lambda: f"0100007F:{address[1]:04X}" in Path("/proc/net/udp").read_text())
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for at in range(0, len(packets), 7):
            sender.sendto(b"".join(packets[at : at + 7]), address)
    shown = viewer.shows(clip, 45)
    assert None not in shown and shown[:10] == [*range(10)] and shown[-16:] == [*range(30, 46)]
    times = [record["pts"] for record in viewer.records()]
    assert times[len(shown) - 1] - times[0] == pytest.approx(45 / RATE, abs=0.1)


@pytest.mark.alone
def test_times_are_the_cameras_through_b_frames_and_a_stall(view, serve, tmp_path):
    clip = encode(tmp_path / "clip.mp4", 100, params="keyint=25:bframes=2:b-adapt=0")
    camera = serve(RtspCamera(clip, due=lambda index: max(index, 90 * (index >= 25)) / RATE))
    viewer = view(camera.uri)
    assert viewer.shows(clip, 90) == [*range(91)]
    records = viewer.records()[:91]
    assert np.diff([record["pts"] for record in records]) == pytest.approx(1 / RATE, abs=0.004)
    # What the network held back was still taken at its time.
    captured = [datetime.fromisoformat(record["captured"]).timestamp() for record in records]
    assert captured[40] < camera.sent[40] - 1 and captured[40] > camera.sent[0]


@pytest.mark.alone
def test_a_burst_loses_nothing_but_overload_does(gst_launch, serve, tmp_path):
    """The reader takes 15 ms a frame, so the burst waits for longer than max-lag allows an overload to."""
    clip = encode(tmp_path / "clip.mp4", 150, params="keyint=5:bframes=0")

    def read(due, microseconds, count):
        source = f"uri={serve(RtspCamera(clip, due=due)).uri}", f"num-buffers={count}"
        rest = f"! identity sleep-time={microseconds} ! filesink", f"location={tmp_path}/out.raw"
        gst_launch("sluicesrc", *source, *rest, timeout=60)
        return [clip.frames.index(frame) for frame in frames_in((tmp_path / "out.raw").read_bytes())]

    assert read(lambda index: 110 / RATE * (index > 0), 15_000, 110) == [*range(110)]
    assert read(None, 400_000, 7)[-1] > 12


def test_a_camera_that_sends_only_udp_works_and_one_that_sends_nothing_says_so(view, serve, clip):
    viewer = view(serve(RtspCamera(clip, transports=["UDP"])).uri)
    assert viewer.shows(clip, 15)[-6:] == [*range(10, 16)] and "is down" not in viewer.log()
    assert "plug" not in view(serve(RtspCamera(clip, transports=[])).uri).says("over UDP").log()


def test_one_connection_carries_the_first_video_and_the_sound(view, serve, clip, tmp_path):
    camera = serve(RtspCamera(clip, tracks=["video", "video", "audio"]))
    sound = tmp_path / "sound.raw"
    listener = f"sluicesrc uri={camera.uri} ! audioconvert ! filesink buffer-mode=2 location={sound}"
    viewer = view(camera.uri, rest=listener)
    viewer.wait(lambda: sound.exists() and sound.stat().st_size > 8000)
    assert viewer.shows(clip, 20) == [*range(21)]
    samples = np.fromfile(sound, np.int16)[:4000]
    assert np.abs(np.fft.rfft(samples)).argmax() * 2 == 500
    assert camera.connections == 1 and set(camera.routes) == {0, 2}


def test_missing_sound_does_not_disturb_the_video(view, serve, clip):
    camera = serve(RtspCamera(clip))
    viewer = view(camera.uri, rest=f"sluicesrc stream=ear uri={camera.uri} ! audioconvert ! fakesink")
    viewer.wait(lambda: "ear is down. It has no audio" in viewer.log())
    assert viewer.shows(clip, 20) == [*range(21)] and camera.connections == 1


@pytest.mark.parametrize("protocol", ["rtsp", "http"])
@pytest.mark.parametrize(
    ("algorithms", "qop"),
    [(["MD5"], False), (["MD5"], True), (["SHA-256"], True), (["MD5", "SHA-256"], False)],
)
def test_any_password_passes_any_digest(view, serve, clip, jpeg, protocol, algorithms, qop):
    login = Digest(PASSWORD, algorithms, qop)
    server = (
        RtspCamera(clip, login=login, due=at_once) if protocol == "rtsp" else snapshots(jpeg, login=login)
    )
    viewer = view(f"{protocol}://admin:{PASSWORD}@{serve(server).host}/main").count(2)
    assert login.failures == 0 and "is down" not in viewer.log()


def test_an_unknown_digest_is_named(view, serve, clip):
    camera = serve(RtspCamera(clip, login=Digest(PASSWORD, ["SHA-512-256"])))
    view(with_password(camera.uri)).says("digest login with SHA-512-256")


def test_a_basic_login_is_sent_as_utf8(view, serve, jpeg):
    class Basic:
        def challenge(self, _method, headers, _nonce):
            good = (
                headers.get("authorization")
                == "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
            )
            return None if good else 'WWW-Authenticate: Basic realm="cam"\r\n'

    view(f"http://admin:{PASSWORD}@{serve(snapshots(jpeg, login=Basic())).host}/").count(1)


@pytest.mark.parametrize("protocol", ["rtsp", "http"])
def test_a_refused_password_is_tried_once_and_a_new_one_at_once(view, serve, clip, jpeg, tmp_path, protocol):
    login, file = Digest("%41 "), tmp_path / "password.txt"
    server = (
        RtspCamera(clip, login=login, due=at_once) if protocol == "rtsp" else snapshots(jpeg, login=login)
    )
    file.write_text("wrong\n")
    start = time.monotonic()
    viewer = view(f"{protocol}://admin@{serve(server).host}/main", f"password-file={file}")
    viewer.wait(lambda: "Check the user and password" in viewer.log())
    time.sleep(0.7)  # several times max-backoff
    assert 1 <= login.failures <= 1 + (time.monotonic() - start) // 10
    file.write_bytes(b"\xef\xbb\xbf%41 \r\n")
    viewer.count(1)


@pytest.mark.parametrize("protocol", ["rtsp", "http"])
@pytest.mark.parametrize("path", ["user=a_password=Tree9_channel=1.sdp", "live/a/Tree9", "video?pwd=Tree9@x"])
def test_a_secret_in_the_path_or_query_arrives_and_never_shows(view, serve, protocol, path):
    server = serve(Server(lambda link, _method, _address, asked: server.answer(link, asked, "404 Not Found")))
    server.protocol = "RTSP/1.0" if protocol == "rtsp" else "HTTP/1.1"
    viewer = view(f"{protocol}://{server.host}/{path}").says("is down")
    assert server.requests[0][1].endswith(path)
    written = [file.read_text() for file in viewer.folder.iterdir()]
    assert any(server.host in text and "digraph" in text for text in written)
    assert not any("Tree9" in text for text in written)


@pytest.mark.parametrize("protocol", ["rtsps", "https"])
def test_tls_trusts_only_what_it_is_told_to(view, serve, clip, jpeg, tmp_path, protocol):
    for name in ("own", "other"):
        command = (
            f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=camera -keyout {name}.key -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "own.pem", tmp_path / "own.key")
    server = serve(RtspCamera(clip, tls=tls) if protocol == "rtsps" else snapshots(jpeg, tls=tls))
    uri = f"{protocol}://{server.host}/main"
    view(uri).says("name it in ca-file")
    view(uri, f"ca-file={tmp_path}/other.pem").says("name it in ca-file")
    assert server.requests == []
    view(uri, f"ca-file={tmp_path}/own.pem").count(1)
    view(uri, "tls-verify=false").count(1)
    if protocol == "rtsps":
        server.transports = ["UDP"]
        view(uri, "tls-verify=false").says("does not send inside TLS")
        assert all(
            "interleaved" in asked["transport"] for method, _, asked in server.requests if method == "SETUP"
        )


@pytest.mark.parametrize(
    "part",
    [
        b"--edge\r\nContent-Type: image/jpeg\r\nContent-Length: SIZE\r\n\r\nJPEG\r\n",
        b"edge\ncontent-type:image/jpeg\n\nJPEG",
        b"JPEG",
    ],
)
def test_motion_jpeg_gives_each_picture_before_the_next_is_sent(view, serve, jpeg, part):
    wanted = threading.Semaphore()

    def talk(link, *_):
        link.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=--edge\r\n\r\n")
        while wanted.acquire(timeout=60):
            link.sendall(part.replace(b"SIZE", b"%d" % len(jpeg)).replace(b"JPEG", jpeg))

    viewer = view(f"http://{serve(Server(talk)).host}/video", "timeout=60")
    for count in range(1, 5):
        viewer.wait(lambda count=count: len(viewer.records()) == count)
        wanted.release()
    assert {(record["width"], record["height"]) for record in viewer.count(5).records()} == {(WIDTH, HEIGHT)}


@pytest.mark.parametrize("container", ["flv", "mpegts", "matroska"])
def test_a_live_container_gives_its_first_video_without_waiting_for_more(view, serve, clip, container):
    second = ["-f", "lavfi", "-t", 2, "-i", "color=s=32x32", "-map", "0", "-map", "1", "-c:v:1", "libx264"]
    data = bytearray(
        ffmpeg("-i", clip.path, *second * (container != "flv"), "-c:v:0", "copy", "-f", container, "-")
    )
    if container == "flv":
        data[4] |= 4  # the header promises sound that never comes

    def talk(link, *_):
        link.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + data)
        server.closed.wait()

    server = serve(Server(talk))
    assert view(f"http://{server.host}/live", "timeout=60").shows(clip, 45) == [*range(46)]
    assert server.connections == 1


@pytest.mark.parametrize("kind", ["mjpeg", "png"])
def test_a_snapshot_address_is_polled_at_max_rate_without_outages(view, serve, kind):
    picture = ffmpeg("-f", "lavfi", "-i", SCENE, "-frames:v", 1, "-c:v", kind, "-f", "image2pipe", "-")
    server, start = serve(snapshots(picture)), time.monotonic()
    viewer = view(f"http://{server.host}/snapshot", "max-rate=20").count(10)
    assert len(server.requests) <= 20 * (time.monotonic() - start) + 1
    assert server.connections == 1 and "is down" not in viewer.log()


def test_a_web_page_is_called_one(view, serve):
    view(f"http://{serve(snapshots(b'<html><body>Log in</body></html>')).host}/").says("such as a web page")


@pytest.mark.parametrize("name", ["clip.mp4", "clip.m3u8"])
def test_a_recording_or_playlist_on_a_web_server_plays_by_the_clock(view, serve, clip, tmp_path, name):
    ffmpeg("-i", clip.path, "-c", "copy", *["-movflags", "faststart"] * name.endswith("mp4"), tmp_path / name)
    server = serve(
        Server(
            lambda link, _, path, asked: server.answer(link, asked, body=(tmp_path / path[1:]).read_bytes())
        )
    )
    start = time.monotonic()
    assert view(f"http://{server.host}/{name}").shows(clip, 30) == [*range(31)]
    assert time.monotonic() - start > 30 / RATE


def test_max_rate_thins_cameras_and_files(view, serve, clip, gst_launch, tmp_path):
    assert view(serve(RtspCamera(clip, due=at_once)).uri, "max-rate=5").shows(clip, 45) == [*range(0, 46, 5)]
    gst_launch("sluicesrc max-rate=5", f"uri={clip.path}", "! filesink", f"location={tmp_path}/out.raw")
    assert frames_in((tmp_path / "out.raw").read_bytes()) == clip.frames[::5]


@pytest.mark.parametrize(
    ("codec", "params"),
    [
        ("h264", "b-pyramid=none"),
        ("h264", "b-pyramid=normal"),
        ("hevc", "b-pyramid=1"),
        ("hevc", "temporal-layers=1"),
    ],
)
def test_max_rate_leaves_undecoded_what_nothing_refers_to(view, serve, gst_launch, tmp_path, codec, params):
    clip = encode(tmp_path / "clip.mp4", 100, codec, f"keyint=50:bframes=3:b-adapt=0:{params}")
    ffmpeg("-i", clip.path, "-c", "copy", tmp_path / "clip.ts")
    for path in [clip.path, tmp_path / "clip.ts"]:
        line = [
            "sluicesrc max-rate=5 decoder-threads=1",
            f"uri={path}",
            "! filesink",
            f"location={tmp_path}/out.raw",
        ]
        log = gst_launch(*line, env={"GST_DEBUG": "videodecoder:6"}).stderr
        assert frames_in((tmp_path / "out.raw").read_bytes()) == clip.frames[::5]
        assert 40 < log.count("Created new frame") < 75
    camera = serve(RtspCamera(clip, due=at_once))
    assert view(camera.uri, "max-rate=5").shows(clip, 90) == [*range(0, 91, 5)]


def test_a_devices_mode_can_be_chosen(view):
    """GStreamer's test source stands in for a V4L2 device, and is asked in the same way."""
    viewer = view("testbin://video,is-live=true", "width=96", "height=72", "framerate=15").count(5)
    assert {(record["width"], record["height"]) for record in viewer.records()} == {(96, 72)}
    assert np.diff([record["pts"] for record in viewer.records()]) == pytest.approx(1 / 15, abs=0.007)


def test_a_muxer_records_video_while_the_sound_is_down(serve, clip, gst_launch, tmp_path):
    uri = serve(RtspCamera(clip)).uri
    video = f"sluicesrc uri={uri} max-lag=60 num-buffers=45 {ENCODE} ! flvmux name=all ! filesink"
    sound = f"sluicesrc uri={uri} num-buffers=10 ! audioconvert ! avenc_aac ! all."
    gst_launch(video, f"location={tmp_path}/all.flv", sound, timeout=60)
    assert len(frames_in(ffmpeg("-i", tmp_path / "all.flv", "-vsync", 0, "-f", "rawvideo", "-"))) == 45


@pytest.mark.parametrize("when", ["at the start", "later"])
@pytest.mark.parametrize("mixer", ["matroskamux", "mpegtsmux", "compositor"])
def test_a_camera_that_is_down_stalls_no_muxer_and_makes_no_records(camera, spawn, tmp_path, mixer, when):
    steady, shaky, out = camera(), camera(), tmp_path / "out.jsonl"
    model = write_marker(tmp_path / "marker.onnx")
    steady.tell("up 64 48")
    if when == "later":
        shaky.tell("up 64 48")
    line = f"{mixer} name=all ! filesink location={tmp_path}/all"
    for name, source in {"steady": steady, "shaky": shaky}.items():
        line += f" sluicesrc stream={name} uri={source.uri} ! sluicedetect model={model}"
        line += f" ! sluicepublish uri={out} {ENCODE * (mixer != 'compositor')} ! all."
    process = spawn(["gst-launch-1.0", "-e", *line.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if when == "later":
        wait_for(lambda: len(read_records(out, "shaky")) > 5)
        shaky.tell("down")
    assert any("shaky is down" in line for line in process.stdout)
    wanted = len(read_records(out, "steady")) + 40
    wait_for(lambda: len(read_records(out, "steady")) > wanted)
    if when == "later":
        shaky.tell("up 64 48")
        wanted = len(read_records(out, "shaky")) + 5
        wait_for(lambda: len(read_records(out, "shaky")) > wanted)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 0, process.stdout.read()
    assert all(record["objects"] for record in read_records(out) if record["inferred"])
    assert bool(read_records(out, "shaky")) == (when == "later")
