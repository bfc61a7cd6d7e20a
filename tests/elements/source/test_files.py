"""sluicesrc and the command on files as they really are, against what FFmpeg and OpenCV show of them."""

import contextlib
import functools
import http.server
import json
import random
import struct
import subprocess
import threading
import zlib

import cv2
import numpy as np
import pytest

from elements.marker_model import write_colour_meter, write_marker
from samples import convolution_model

WIDTH, HEIGHT = 96, 64
SOURCE = f"-f lavfi -i testsrc=s={WIDTH}x{HEIGHT}:r=10:d=3"
H264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p -g 10"
H265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none"


def ffmpeg(*parts):
    """Text is split at spaces, and paths are not. Gives the standard output."""
    words = [word for part in parts for word in (part.split() if isinstance(part, str) else [part])]
    command = ["ffmpeg", "-v", "fatal", "-nostdin", "-y", *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def first_frame_shown(path):
    png = ffmpeg("-i", path, "-frames:v 1 -c:v png -pix_fmt rgb24 -f image2pipe -")
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB)


def scene():
    """Unlike itself however it is turned or mirrored."""
    rgb = np.full((HEIGHT, WIDTH, 3), 90, np.uint8)
    rgb[:16, :32], rgb[:16, -16:], rgb[-32:, :16] = (250, 10, 10), (10, 250, 10), (10, 10, 250)
    return rgb


def encoded(suffix, pixels, *options):
    order = [2, 1, 0, 3][: pixels.shape[2]] if pixels.ndim == 3 else slice(None)
    return cv2.imencode(suffix, pixels[..., order], options)[1].tobytes()


def assert_alike(actual, expected, mean=1.5):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() <= mean


@pytest.fixture
def play(gst_launch, tmp_path):
    """play(path) gives the records, the frames as RGB, and the errors."""

    def run(uri, *properties, output="! videoconvert ! video/x-raw,format=RGBx"):
        raw = tmp_path / "frames.raw"
        # A filesink drops what it has buffered if the error stops it while it handles the end of the stream.
        sink = [f"! sluicepublish {output} ! filesink buffer-mode=unbuffered", f"location={raw}"]
        result = gst_launch("sluicesrc", f"uri={uri}", *properties, *sink, status=None)
        errors = [line for line in result.stderr.splitlines() if line.startswith("ERROR: from")]
        assert (result.returncode != 0) == bool(errors) and "CRITICAL" not in result.stderr, result.stderr
        records = [json.loads(line) for line in result.stdout.splitlines()]
        frames = np.fromfile(raw, np.uint8)
        if records and output:
            frames = frames.reshape(len(records), records[0]["height"], records[0]["width"], 4)[..., :3]
        return records, frames, errors

    return run


@pytest.fixture
def shown(play, tmp_path):
    """The one picture that sluicesrc makes of a file's contents."""

    def run(contents):
        (tmp_path / "picture").write_bytes(contents)
        records, frames, errors = play(tmp_path / "picture")
        assert ([record["pts"] for record in records], errors) == ([0], [])
        return frames[0]

    return run


@contextlib.contextmanager
def web_server(folder, most=None):
    """With `most`, it hangs up after that many bytes of a file."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            output.write(source.read(most))

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def tiff_directory(fields, order="<"):
    """A TIFF header and one directory of 16-bit fields."""
    entries = [struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in sorted(fields.items())]
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(entries))
    return head + b"".join(entries) + bytes(4)


def tiff(pixels, photometric=2, **more):
    height, width, samples = pixels.shape
    fields = {256: width, 257: height, 258: 8, 262: photometric, 273: 200, 277: samples, 279: pixels.size}
    fields |= {{"orientation": 274, "alpha": 338}[name]: value for name, value in more.items()}
    return tiff_directory(fields).ljust(200, b"\0") + pixels.tobytes()


def segment(marker, payload):
    return bytes([255, marker]) + struct.pack(">H", len(payload) + 2) + payload


def with_segment(jpeg, marker, payload):
    return jpeg[:2] + segment(marker, payload) + jpeg[2:]


def photo(orientation):
    """A JPEG whose EXIF data ends in a thumbnail, as a camera's does."""
    exif = b"Exif\0\0" + tiff_directory({274: orientation}, "<>"[orientation % 2])
    return with_segment(encoded(".jpg", scene()), 0xE1, exif + encoded(".jpg", scene()[::8, ::8]))


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def cmyk_jpeg(inks):
    """One flat 8x8 block for each of C, M, Y and K, inverted as Adobe stores them."""
    bits = ""
    for ink in inks:
        level = 255 - ink - 128
        size = abs(level).bit_length()
        bits += f"{size:04b}" + f"{level if level > 0 else level + 2**size - 1:0{size}b}" + "0"
    scan = int(bits.ljust(64, "1"), 2).to_bytes(8, "big").replace(b"\xff", b"\xff\0")
    return b"".join(
        [
            b"\xff\xd8" + segment(0xEE, b"Adobe\0\x64" + bytes(5)) + segment(0xDB, b"\0" + b"\x08" * 64),
            segment(0xC0, struct.pack(">BHHB", 8, 8, 8, 4) + b"C\x11\0M\x11\0Y\x11\0K\x11\0"),
            segment(0xC4, b"\0\0\0\0\x0c" + bytes(12) + bytes(range(12))),
            segment(0xC4, b"\x10\x01" + bytes(16)),
            segment(0xDA, b"\x04C\0M\0Y\0K\0\0\x3f\0") + scan + b"\xff\xd9",
        ]
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_shown_upright(shown, orientation):
    expected = cv2.imdecode(np.frombuffer(photo(orientation), np.uint8), cv2.IMREAD_COLOR_RGB)
    assert expected.shape[0] == (HEIGHT if orientation < 5 else WIDTH)
    png = encoded(".png", scene())
    png = png[:33] + png_chunk(b"eXIf", tiff_directory({274: orientation})) + png[33:]
    assert_alike(shown(photo(orientation)), expected)
    assert_alike(shown(png), expected, 3)
    assert_alike(shown(tiff(scene(), orientation=orientation)), expected, 3)


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".bmp", ".webp", ".jpg"])
def test_depths_and_odd_sizes(shown, suffix):
    rgb = scene()[:61, :93]
    lossy = suffix == ".jpg"
    options = (cv2.IMWRITE_JPEG_PROGRESSIVE, 1) if lossy else ()
    assert_alike(shown(encoded(suffix, rgb, *options)), rgb, 3 if lossy else 0)
    assert_alike(shown(encoded(suffix, rgb[..., 0])), rgb[..., [0, 0, 0]], 3 if lossy else 0)
    if suffix in (".png", ".tiff"):
        deep = rgb.astype(np.uint16) * 257
        assert_alike(shown(encoded(suffix, deep)), rgb, 0)
        assert_alike(shown(encoded(suffix, deep[..., 0])), rgb[..., [0, 0, 0]], 0)


def test_cmyk(shown):
    inks = (10, 200, 100, 50)
    expected = cv2.imdecode(np.frombuffer(cmyk_jpeg(inks), np.uint8), cv2.IMREAD_COLOR_RGB)
    assert_alike(expected[0, 0], (255 - np.array(inks[:3])) * (255 - inks[3]) / 255)
    assert_alike(shown(cmyk_jpeg(inks)), expected)
    assert_alike(shown(tiff(np.full((8, 8, 4), inks, np.uint8), photometric=5)), expected)


@pytest.mark.parametrize(
    ("ink", "background"), [((0, 0, 0), 255), ((200, 30, 90), 255), ((255, 255, 255), 0)]
)
def test_transparency_lies_over_a_background_that_shows_the_ink(shown, ink, background):
    alpha = np.tile(np.linspace(0, 255, WIDTH).astype(np.uint8), (HEIGHT, 1))[..., None]
    rgba = np.dstack([np.full((HEIGHT, WIDTH, 3), ink, np.uint8), alpha])
    expected = rgba[..., :3] * (alpha / 255) + background * (1 - alpha / 255)
    deep = rgba.astype(np.uint16) * 257
    for contents in (
        encoded(".png", rgba),
        encoded(".png", deep),
        encoded(".webp", rgba),
        tiff(rgba, alpha=2),
    ):
        assert_alike(shown(contents), expected, 1)
    if len(set(ink)) == 1:
        assert_alike(shown(tiff(rgba[..., 2:], photometric=1, alpha=2)), expected, 1)


def test_what_follows_a_photo_is_not_a_frame_but_a_stream_of_them_is(shown, play, tmp_path):
    plain = encoded(".jpg", scene())
    large_headers = functools.reduce(lambda jpeg, _: with_segment(jpeg, 0xE5, bytes(65533)), range(3), plain)
    with_gain_map = with_segment(plain, 0xE2, b"MPF\0") + plain
    with_clip = plain + random.Random(0).randbytes(9000) + plain[:50]
    for contents in (large_headers, with_gain_map, with_clip, plain + bytes(100)):
        assert_alike(shown(contents), scene(), 3)
    (tmp_path / "stream.mjpeg").write_bytes(plain * 7)
    records, _, errors = play(tmp_path / "stream.mjpeg")
    assert (len(records), errors) == (7, [])


@pytest.mark.parametrize("loops", [0, -1])
def test_a_gif_plays_once(play, tmp_path, loops):
    ffmpeg(SOURCE, f"-t 0.5 -loop {loops} -f gif", tmp_path / "animation")
    expected = np.frombuffer(ffmpeg("-i", tmp_path / "animation", "-pix_fmt rgb24 -f rawvideo -"), np.uint8)
    records, frames, errors = play(tmp_path / "animation")
    assert ([record["pts"] for record in records], errors) == ([0, 0.1, 0.2, 0.3, 0.4], [])
    assert_alike(frames, expected.reshape(5, HEIGHT, WIDTH, 3), 0)


def test_an_animated_webp_is_refused(play, tmp_path):
    ffmpeg(SOURCE, "-t 0.5 -f webp", tmp_path / "animation")
    records, _, [error] = play(tmp_path / "animation")
    assert not records and "animated WebP" in error


def test_exif_holds_for_a_polled_picture_and_for_motion_jpeg(play, tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.jpg").write_bytes(photo(6))
    ffmpeg("-i", tmp_path / "%d.jpg", "-c copy", tmp_path / "clip.avi")
    with web_server(tmp_path) as site:
        for source in ([tmp_path / "clip.avi"], [f"{site}/0.jpg", "num-buffers=3"]):
            _, frames, errors = play(*source)
            assert (len(frames), errors) == (3, [])
            for frame in frames:
                assert_alike(frame, np.rot90(scene(), -1), 6)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tiff", ".webp", ".gif"])
def test_a_cut_picture_is_an_error(play, tmp_path, suffix):
    whole = encoded(suffix, np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8))
    for length in (len(whole) // 2, len(whole) - 30):
        (tmp_path / "cut").write_bytes(whole[:length])
        records, _, [error] = play(tmp_path / "cut")
        assert not records and "cut short" in error


def test_a_whole_picture_that_looks_like_a_cut_stream_is_read(shown):
    sync_bytes = np.full((HEIGHT, WIDTH, 3), 0x47, np.uint8)
    assert_alike(shown(encoded(".bmp", sync_bytes)), sync_bytes, 0)
    exif_offsets = b"\0\0\1\xba" + bytes(8) + b"\0\0\1\xc2\x92\x04"
    assert_alike(shown(with_segment(encoded(".jpg", scene()), 0xE5, exif_offsets)), scene(), 3)


def test_a_picture_of_absurd_size_is_refused(play, tmp_path):
    png = encoded(".png", scene())
    header = png_chunk(b"IHDR", struct.pack(">II", 20000, 20000) + png[24:29])
    (tmp_path / "huge.png").write_bytes(png[:8] + header + png[33:])
    assert "400000000 pixels" in play(tmp_path / "huge.png")[2][0]


def with_matrix(path, a, b, c, d):
    """Sets how an MP4's track is to be shown."""
    head, mark, tracks = path.read_bytes().partition(b"tkhd")
    matrix = struct.pack(">5i", *(value << 16 for value in (a, b, 0, c, d)))
    path.write_bytes(head + mark + tracks[:40] + matrix + tracks[60:])
    return path


ROTATIONS = [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)]
MIRRORINGS = [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)]


@pytest.mark.parametrize(
    ("pixels", "matrices"),
    [("yuv420p", ROTATIONS + MIRRORINGS), ("yuv422p", ROTATIONS), ("yuv420p10", ROTATIONS[:1])],
)
def test_video_is_turned_as_ffmpeg_turns_it(play, tmp_path, pixels, matrices):
    path = tmp_path / "phone.mp4"
    ffmpeg(SOURCE, f"-t 0.3 {H264} -pix_fmt {pixels}", path)
    for matrix in matrices:
        records, frames, errors = play(with_matrix(path, *matrix))
        assert ([record["pts"] for record in records], errors) == ([0, 0.1, 0.2], [])
        assert_alike(frames[0], first_frame_shown(path), 8)


def test_packed_video_is_turned(play, tmp_path):
    ffmpeg(SOURCE, "-t 0.1 -c:v rawvideo -pix_fmt uyvy422", tmp_path / "raw.mov")
    path = with_matrix(tmp_path / "raw.mov", *ROTATIONS[0])
    assert_alike(play(path)[1][0], first_frame_shown(path), 8)


@pytest.mark.parametrize(("yaw", "roll"), [(0, 90), (0, -90), (0, 180), (180, 0), (180, 90)])
def test_matroska_is_turned_by_its_projection(play, tmp_path, yaw, roll):
    """The track's title makes room for a projection, which is added to its video settings."""
    path = tmp_path / "phone.mkv"
    ffmpeg(SOURCE, f"-t 0.1 {H264} -write_crc32 0 -metadata:s:v title={'x' * 14}", path)
    stored = first_frame_shown(path)
    projection = b"\x76\x70\x8e" + struct.pack(">3sf3sf", b"\x76\x73\x84", yaw, b"\x76\x75\x84", roll)
    head, tracks = path.read_bytes().split(b"\x53\x6e\x8e" + b"x" * 14)
    at = tracks.index(b"\xb0\x81\x60\xba\x81\x40")  # the width and height, which the settings start with
    path.write_bytes(head + tracks[: at - 1] + bytes([tracks[at - 1] + 17]) + projection + tracks[at:])
    assert_alike(play(path)[1][0], np.rot90(stored[:, ::-1] if yaw else stored, roll // 90), 8)


def test_a_turned_clip_is_written_upright_and_is_not_turned_twice(gst_launch, tmp_path):
    path, out = tmp_path / "phone.mp4", tmp_path / "out.mp4"
    ffmpeg(SOURCE, f"-t 0.3 {H264}", path)
    with_matrix(path, *ROTATIONS[0])
    for flip in ("identity", "videoflip video-direction=auto"):
        gst_launch(f"sluicesrc uri={path} ! {flip} ! x264enc ! mp4mux ! filesink location={out}")
        assert_alike(first_frame_shown(out), first_frame_shown(path), 8)


@pytest.mark.parametrize(
    ("chain", "found"),
    [
        ("videoflip video-direction=auto", True),
        ("videoflip method=automatic ! queue ! videoconvert", True),
        ("videoflip method=clockwise ! sluiceoverlay", True),
        ("videoflip method=none", True),
        ("videoflip video-direction=auto ! taginject tags=image-orientation=rotate-180", False),
    ],
)
def test_a_tag_that_videoflip_has_applied_is_not_applied_again(gst_launch, tmp_path, chain, found):
    # Upright, the blue is at the top left, which is all that this model sees.
    model = write_marker(tmp_path / "corner.onnx", window=(32, 32))
    (tmp_path / "scene.png").write_bytes(encoded(".png", scene()))
    ffmpeg("-i", tmp_path / "scene.png", H264, tmp_path / "phone.mp4")
    source = f"filesrc location={with_matrix(tmp_path / 'phone.mp4', *ROTATIONS[0])} ! decodebin"
    result = gst_launch(f"{source} ! {chain} ! sluicedetect model={model} ! sluicepublish ! fakesink")
    assert ([each["label"] for each in json.loads(result.stdout)["objects"]] == ["blue"]) == found


@pytest.mark.parametrize("decoder", ["pngdec", "decodebin ! videoconvert ! queue"])
def test_gstreamers_own_png_decoder_never_gives_wrong_colours(gst_launch, tmp_path, decoder):
    model = write_colour_meter(tmp_path / "meter.onnx")
    line = f"filesrc location={tmp_path}/a.png ! {decoder} ! sluicedetect model={model} threshold=0.01"
    rgba = np.full((8, 8, 4), (200, 20, 60, 128), np.uint8)
    for pixels, expected in ((rgba, (227, 137, 157)), (rgba[..., :3].astype(np.uint16) * 257, (200, 20, 60))):
        (tmp_path / "a.png").write_bytes(encoded(".png", pixels))
        result = gst_launch(line, "! sluicepublish ! fakesink", status=None)
        if pixels.dtype == np.uint16 and result.returncode != 0:  # on GStreamer 1.22
            assert "read the file with sluicesrc" in result.stderr and not result.stdout
            continue
        levels = {each["label"]: 255 * each["confidence"] for each in json.loads(result.stdout)["objects"]}
        assert [levels[name] for name in ("red", "green", "blue")] == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(
    ("name", "order", "pixels"), [("a.ts", "tff", "yuv420p"), ("a.mp4", "bff", "yuv422p10")]
)
def test_each_field_of_interlaced_h265_is_a_frame(play, tmp_path, name, order, pixels):
    (tmp_path / "scene.png").write_bytes(encoded(".png", scene()))
    fields = f"-t 0.4 -vf setfield={order},separatefields -pix_fmt {pixels} {H265}:interlace={order}"
    ffmpeg("-loop 1 -framerate 10 -i", tmp_path / "scene.png", fields, tmp_path / name)
    records, frames, errors = play(tmp_path / name)
    assert ([record["pts"] for record in records], errors) == (pytest.approx(np.arange(8) / 20), [])
    for frame in frames:
        assert_alike(frame, scene(), 8)


@pytest.mark.parametrize("flags", ["", "-movflags faststart"])
def test_a_clip_that_was_trimmed_without_encoding_plays_whole(play, tmp_path, flags):
    whole, trimmed = tmp_path / "whole.mp4", tmp_path / "trimmed.mp4"
    ffmpeg(SOURCE, H264, "-g 30", whole)
    ffmpeg("-ss 2 -i", whole, "-c copy", flags, trimmed)
    with web_server(tmp_path) as server:
        for uri in [trimmed, f"{server}/trimmed.mp4"][: 2 if flags else 1]:
            records, frames, errors = play(uri, "live=false")
            assert ([record["pts"] for record in records], errors) == (pytest.approx(np.arange(10) / 10), [])
            assert_alike(frames[0], first_frame_shown(trimmed), mean=6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv"])
@pytest.mark.parametrize(
    "coding",
    [
        "-pix_fmt yuvj420p",
        "-pix_fmt yuvj420p -colorspace smpte170m -color_primaries smpte170m -color_trc smpte170m",
        "-pix_fmt yuv420p -colorspace smpte170m -color_primaries smpte170m -color_trc smpte170m",
    ],
)
def test_levels_are_read_in_the_range_that_the_stream_has(play, tmp_path, name, coding):
    ffmpeg("-f lavfi -i color=0x20c040:s=96x64:d=0.2", H264, coding, tmp_path / name)
    assert_alike(play(tmp_path / name)[1][0], first_frame_shown(tmp_path / name), mean=2)


@pytest.mark.parametrize("muxer", ["mpegpsmux", "vob", "mpeg"])
@pytest.mark.parametrize("codec", [H264, H265, "-c:v mpeg2video -bf 2"])
def test_a_recorders_program_stream_gives_every_frame(gst_launch, play, tmp_path, codec, muxer):
    """GStreamer's muxer writes a stream map, as most recorders do, and FFmpeg's writes none."""
    path = tmp_path / "export.mp4"
    if muxer == "mpegpsmux" and codec == H264:
        ffmpeg(SOURCE, codec, tmp_path / "clip.ts")
        gst_launch(
            f"filesrc location={tmp_path}/clip.ts ! tsdemux ! h264parse ! {muxer} ! filesink location={path}"
        )
    else:
        ffmpeg(SOURCE, "-f lavfi -i sine=d=3", codec, f"-f {muxer.replace('mpegpsmux', 'dvd')}", path)
    path.write_bytes(b"IMKH\1\1\0\0\2\0\0\1" + bytes(28) + path.read_bytes())
    records, frames, errors = play(path)
    assert (len(records), errors) == (30, [])
    assert records[0]["pts"] < 0.05
    assert_alike(frames[0], first_frame_shown(path), 8)
    if codec == H264:
        path.write_bytes(b"\0\0\1\xb9".join([path.read_bytes().removesuffix(b"\0\0\1\xb9")] * 4))
        assert len(play(path)[0]) == 120


NOISY = f"{SOURCE} -f lavfi -i sine=d=3 -vf noise=alls=30:allf=t"
CONTAINERS = {
    "mp4": f"{H264} -bf 2 -movflags faststart -f mp4",
    "fragmented mp4": f"{H264} -movflags frag_keyframe+empty_moov -f mp4",
    "matroska": f"{H264} -c:a mp2 -f matroska",
    "piped matroska": f"{H264} -c:a mp2 -f matroska",
    "avi": "-c:v mpeg4 -c:a mp2 -f avi",
    "piped avi": "-c:v mjpeg -c:a mp2 -f avi",
    "ts": f"{H264} -f mpegts",
    "m2ts": f"{H265} -mpegts_m2ts_mode 1 -f mpegts",
    "ps": "-c:v mpeg2video -q:v 2 -f vob",
    "flv": f"{H264} -c:a aac -f flv",
    "asf": "-c:v wmv2 -q:v 2 -f asf",
    "ogg": "-c:v libtheora -q:v 8 -f ogg",
    "y4m": "-pix_fmt yuv420p -f yuv4mpegpipe",
}


def write_container(path, inputs, kind, options):
    if kind.startswith("piped"):
        path.write_bytes(ffmpeg(inputs, options, "-"))
    else:
        ffmpeg(inputs, options, path)
    return path.read_bytes()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_cut_clip_gives_its_good_frames_and_then_one_error(play, tmp_path, kind):
    path = tmp_path / "clip"
    whole = write_container(path, NOISY, kind, CONTAINERS[kind])
    records, frames, errors = play(path)
    assert (len(records), errors) == (30, [])
    good = {record["pts"]: frame for record, frame in zip(records, frames, strict=True)}
    path.write_bytes(whole + b"Recorded by a camera, which adds a trailer" * 9)
    assert kind == "y4m" or play(path)[2] == []  # whose decoder refuses a trailer

    for share in (0.5, random.Random(kind).uniform(0.6, 0.9)):
        path.write_bytes(whole[: int(len(whole) * share) // 4 * 4 + 5])
        records, frames, [error] = play(path)
        assert "cut short" in error
        assert 30 * share - 9 <= len(records) < 30
        assert all(
            (frame == good[record["pts"]]).all() for record, frame in zip(records, frames, strict=True)
        )


@pytest.mark.parametrize("kind", ["wav", "piped wav", "rf64", "aiff", "flac", "mp3", "ogg", "ipod"])
def test_cut_sound_is_an_error_after_its_samples(gst_launch, tmp_path, kind):
    path, raw = tmp_path / "sound", tmp_path / "sound.raw"
    options = {"piped wav": "-f wav", "rf64": "-rf64 always -f wav", "ipod": "-movflags faststart -f ipod"}
    whole = write_container(
        path, "-f lavfi -i anoisesrc=d=5:r=32000:seed=1", kind, options.get(kind, f"-f {kind}")
    )
    line = f"sluicesrc uri={path} ! audioconvert ! audio/x-raw,format=S16LE ! filesink location={raw}"
    gst_launch(line)
    assert raw.stat().st_size == pytest.approx(5 * 64000, rel=0.02)
    path.write_bytes(whole[: len(whole) * 2 // 3])
    result = gst_launch(line, status=0 if kind == "piped wav" else 1)  # which never said how long it is
    assert ("cut short" in result.stderr) == (kind != "piped wav")
    assert 2.5 * 64000 < raw.stat().st_size < 3.5 * 64000


def test_a_transport_stream_cut_between_packets_shows_by_the_length_of_its_last_frame(play, tmp_path):
    whole = write_container(tmp_path / "clip", NOISY, "ts", f"{H264} -omit_video_pes_length 0 -f mpegts")
    assert play(tmp_path / "clip")[2] == []
    starts = [at for at in range(0, len(whole), 188) if whole[at : at + 3] == b"\x47\x41\0"]
    (tmp_path / "clip").write_bytes(whole[: starts[20] + 2 * 188])
    records, _, [error] = play(tmp_path / "clip")
    assert len(records) == 20 and "cut short" in error


def test_an_mp4_without_its_index_says_so(play, tmp_path):
    whole = write_container(tmp_path / "clip", NOISY, "mp4", f"{H264} -f mp4")
    (tmp_path / "clip").write_bytes(whole[: len(whole) // 2])
    records, _, [error] = play(tmp_path / "clip")
    assert not records and "the index of its frames is missing" in error


@pytest.mark.parametrize("kind", ["mp4", "matroska", "ts"])
def test_a_cut_download_is_an_error_too(play, tmp_path, kind):
    whole = write_container(tmp_path / "whole", NOISY, kind, CONTAINERS[kind])
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 8 * 4 + 5])
    with web_server(tmp_path) as site:
        assert play(f"{site}/whole", "live=false")[2] == []
        records, _, [error] = play(f"{site}/cut", "live=false")
    assert "cut short" in error and len(records) == len(play(tmp_path / "cut")[0])
    with web_server(tmp_path, most=(tmp_path / "cut").stat().st_size) as site:
        before_hanging_up, _, errors = play(f"{site}/whole", "live=false")
    assert (len(before_hanging_up), len(errors)) == (len(records), 1)


def test_the_error_waits_for_results_output_files_and_other_sources(gst_launch, play, tmp_path):
    whole = write_container(tmp_path / "whole", NOISY, "mp4", f"{H264} -movflags faststart -f mp4")
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 3])
    model, out = write_marker(tmp_path / "marker.onnx"), tmp_path / "out.mp4"
    result = gst_launch(
        f"sluicesrc uri={tmp_path}/cut stream=cut ! sluicedetect model={model} ! sluicepublish",
        f"! queue ! x264enc ! mp4mux ! filesink location={out}",
        f"sluicesrc uri={tmp_path}/whole stream=whole ! identity sleep-time=20000 ! sluicepublish ! fakesink",
        status=1,
    )
    streams = [json.loads(line)["stream"] for line in result.stdout.splitlines()]
    count = len(play(tmp_path / "cut")[0])
    assert (streams.count("cut"), streams.count("whole")) == (count, 30)
    assert len(play(out)[0]) == count > 0
    assert result.stderr.count("ERROR: from") == 1


def test_the_command_reads_pictures_and_clips_the_same_way(sluice, tmp_path):
    """What it calibrates on shows in the model that it writes."""
    model = convolution_model(tmp_path / "model.onnx")
    model.with_suffix(".toml").write_text(
        '[input]\nresize = "stretch"\n[classify]\ndecoder = "labels"\noutput = "pooled"\n'
    )

    def quantize(contents, status=0):
        (tmp_path / "footage").write_bytes(contents)
        out = tmp_path / "out.slb"
        result = sluice("quantize", model, "--calibrate", tmp_path / "footage", "-o", out, status=status)
        return result.stderr if status else out.read_bytes()

    grey = scene() // 2
    expected = quantize(encoded(".png", grey))
    assert quantize(encoded(".png", scene())) != expected
    assert quantize(encoded(".png", grey.astype(np.uint16) * 257)) == expected
    assert quantize(tiff(np.rot90(grey), orientation=6)) == expected
    assert "cut short" in quantize(photo(1)[:-300], status=1)
    whole = write_container(tmp_path / "clip", NOISY, "mp4", CONTAINERS["mp4"])
    assert "cut short" in quantize(whole[: len(whole) // 2], status=1)
