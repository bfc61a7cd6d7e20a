"""sluicesrc on the codecs, descriptions and addresses of many makers. FFmpeg packetizes the streams."""

import random
import re
from urllib.parse import unquote

import numpy as np
import pytest

from elements.source.scripted_camera import (
    HEIGHT,
    RATE,
    SCENE,
    WIDTH,
    Digest,
    ReplayCamera,
    RtpTrack,
    RtspCamera,
    Server,
    encode,
    ffmpeg,
    number_in,
    packetize,
)

METADATA = RtpTrack("m=application 0 RTP/AVP 107\r\na=rtpmap:107 vnd.onvif.metadata/90000", [])
VIDEO = {
    "h264": "-c:v libx264 -bf 2",
    "hevc": "-c:v libx265 -x265-params bframes=3:log-level=none:pools=1",
    "mpeg4": "-c:v mpeg4 -q:v 2 -bf 2",
    "mpeg2": "-c:v mpeg2video -q:v 2",
    "jpeg": "-c:v mjpeg -pix_fmt yuvj420p -huffman default -force_duplicated_matrix 1 -q:v 2",
    "vp8": "-c:v libvpx -deadline realtime",
}


def film(path, codec, count=40):
    scene = ["-f", "lavfi", "-i", SCENE, "-frames:v", count, "-pix_fmt", "yuv420p"]
    ffmpeg(*scene, "-g", 10, "-threads", 1, *VIDEO[codec].split(), path)
    return path


def shown_until(viewer, last):
    viewer.stop_after(lambda: len(viewer.frames()) > last + 1)
    assert "is down" not in viewer.log()
    return [number_in(frame) for frame in viewer.frames()[: last + 1]]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("clip") / "plain.mp4", 30)


@pytest.mark.parametrize("codec", VIDEO)
def test_any_codec_keeps_its_frames_and_times_after_a_metadata_track(view, serve, tmp_path, codec):
    """The parameter sets of H.264, H.265 and MPEG-4 are only in the description."""
    viewer = view(serve(ReplayCamera(METADATA, packetize(film(tmp_path / "clip.mkv", codec)))).uri)
    assert shown_until(viewer, 25) == [*range(26)]
    assert np.diff([record["pts"] for record in viewer.records()[:26]]) == pytest.approx(1 / RATE, abs=0.004)


@pytest.mark.parametrize("codec", ["h264", "hevc", "mpeg4", "mpeg2", "vp8"])
def test_any_codec_waits_for_a_key_frame(view, serve, tmp_path, codec):
    track = packetize(film(tmp_path / "clip.mkv", codec))
    track.packets = [packet for packet in track.packets if packet[0] > 0]
    shown = shown_until(view(serve(ReplayCamera(track)).uri), 10)
    assert 8 <= shown[0] <= 12 and shown == [*range(shown[0], shown[0] + 11)]


@pytest.mark.parametrize(
    ("codec", "rate"), [("aac", 16000), ("pcm_alaw", 8000), ("pcm_mulaw", 16000), ("libopus", 48000)]
)
def test_sound_of_any_codec_comes_with_the_video(view, serve, clip, tmp_path, codec, rate):
    ffmpeg("-f", "lavfi", "-i", f"sine=500:r={rate}:d=1.5", "-c:a", codec, tmp_path / "sound.mka")
    camera, sound = (
        serve(ReplayCamera(packetize(tmp_path / "sound.mka"), packetize(clip.path))),
        tmp_path / "raw",
    )
    convert = "! audioconvert ! audioresample ! audio/x-raw,format=S16LE,rate=8000,channels=1"
    listener = f"sluicesrc max-lag=60 uri={camera.uri} {convert} ! filesink buffer-mode=2 location={sound}"
    viewer = view(camera.uri, rest=listener)
    viewer.wait(lambda: sound.exists() and sound.stat().st_size > 8000)
    assert shown_until(viewer, 20) == [*range(21)] and camera.connections == 1
    assert np.abs(np.fft.rfft(np.fromfile(sound, np.int16)[:4000])).argmax() * 2 == 500


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_the_size_may_change_in_mid_stream_and_differ_from_the_description(view, serve, tmp_path, codec):
    clips = [
        encode(tmp_path / f"{width}.mp4", 10, codec, scene=f"testsrc2=s={width}x{HEIGHT}:r={RATE}")
        for width in (64, 128, 96)
    ]
    stale = packetize(clips[2].path).description
    clips[0].packets += [(10 * at + n, units) for at in (1, 2) for n, units in clips[at].packets]
    camera = serve(RtspCamera(clips[0]))
    camera.describe = lambda _track: stale
    viewer = view(camera.uri).count(25)
    assert [record["width"] for record in viewer.records()[:25]] == [64] * 10 + [128] * 10 + [96] * 5
    assert "is down" not in viewer.log()


@pytest.mark.parametrize("codec", VIDEO)
def test_damaged_packets_do_no_lasting_harm(view, serve, tmp_path, codec):
    track, chance = packetize(film(tmp_path / "clip.mkv", codec, 90)), random.Random(codec)
    for index, (due, data) in enumerate(track.packets):
        packet = bytearray(data)
        if 5 < due * RATE < 55:
            for _ in range(3):
                packet[12 + chance.randrange(min(len(packet) - 12, 24))] = chance.randrange(256)
            del packet[chance.choice([len(packet), chance.randint(13, len(packet))]) :]
        track.packets[index] = due / 4, bytes(packet)
    viewer = view(serve(ReplayCamera(track)).uri)
    viewer.stop_after(lambda: (records := viewer.records()) and records[-1]["pts"] - records[0]["pts"] > 3)
    assert (viewer.records()[-1]["width"], viewer.records()[-1]["height"]) == (WIDTH, HEIGHT)


@pytest.mark.parametrize("protocol", ["rtsp", "http"])
def test_a_redirection_is_followed_with_the_login(view, serve, clip, protocol):
    picture = ffmpeg("-i", clip.path, "-frames:v", 1, "-pix_fmt", "yuvj420p", "-f", "mjpeg", "-")
    login = Digest("secret", ["SHA-256"], qop=True)
    camera = serve(RtspCamera(clip, login=login))
    camera.protocol = "RTSP/1.0" if protocol == "rtsp" else "HTTP/1.1"

    def talk(link, method, address, asked):
        if address.endswith("/old") and method != "OPTIONS":
            camera.answer(link, asked, "302 Found", f"Location: {protocol}://{camera.host}/main\r\n")
        elif protocol == "rtsp":
            camera.serve(link, method, address, asked)
        else:
            camera.answer(link, asked, body=picture)

    camera.talk = talk
    assert "is down" not in view(f"{protocol}://admin:secret@{camera.host}/old").count(2).log()


def test_two_sources_may_read_one_address(view, serve, clip):
    camera = serve(RtspCamera(clip))
    viewer = view(camera.uri, rest=f"sluicesrc stream=twin uri={camera.uri} ! fakesink")
    viewer.wait(lambda: sum(request[0] == "PLAY" for request in camera.requests) == 2)
    assert shown_until(viewer, 20) == [*range(21)]


@pytest.mark.parametrize("protocol", ["rtsp", "http"])
@pytest.mark.parametrize(
    "path", ['user=a_password=p w#é"<[|%zz_1.sdp', 'video?pwd=p w#é"<[|+%zz&n=1', "a_%ab%40"]
)
def test_odd_characters_in_a_path_or_query_arrive(view, serve, protocol, path):
    server = serve(Server(lambda link, _method, _address, asked: server.answer(link, asked, "404 Not Found")))
    server.protocol = "RTSP/1.0" if protocol == "rtsp" else "HTTP/1.1"
    log = view(f"{protocol}://{server.host}/{path}").says("is down").log()
    assert unquote(server.requests[0][1]).endswith(unquote(path)) and not re.search("%(25)?(zz|ab)", log)


@pytest.mark.parametrize("user", ["a@b.example", "dom%5Cé x"])
def test_odd_characters_in_the_user_and_path_pass_a_digest(view, serve, clip, user):
    camera = serve(RtspCamera(clip, login=Digest("secret", user=unquote(user))))
    view(f"rtsp://{user}:secret@{camera.host}/50%/main").count(2)
    assert all("/50%/" in address for _, address, _ in camera.requests) and camera.login.failures == 0
