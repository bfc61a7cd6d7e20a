"""What `sluice process` writes, as other tools read it."""

import csv
import json
import xml.etree.ElementTree as ElementTree

import cv2
import motmetrics
import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

from conftest import ROOT, run
from elements.films import is_sharp, striped
from elements.marker_model import write_marker
from samples import assert_six_visits, box, masking_detector, read_records, samples_of

BEEP_AT_ONE = ("-f", "lavfi", "-i", "aevalsrc=if(between(t\\,1\\,1.2)\\,sin(3000*t)\\,0):d=2")


def probe(path, entries):
    flags = ["-v", "error", "-of", "json", "-show_entries", entries]
    return json.loads(run(["ffprobe", *flags, path]).stdout)


def times_of(path):
    frames = probe(path, "frame=media_type,best_effort_timestamp_time")["frames"]
    return [float(frame["best_effort_timestamp_time"]) for frame in frames if frame["media_type"] == "video"]


def beep_in(path):
    """When it begins, in the file's own time."""
    resampling = ["-af", "aresample=8000:first_pts=0:async=1:min_hard_comp=0.001", "-ac", "1"]
    run(["ffmpeg", "-v", "error", "-y", "-copyts", "-i", path, *resampling, path.with_suffix(".wav")])
    return np.argmax(np.abs(samples_of(path.with_suffix(".wav"))) > 0.15) / 8000


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.avi", "a.mkv"])
def test_a_video_keeps_its_sound_and_is_one_that_browsers_play(process, film, out, name):
    source = film(name, *BEEP_AT_ONE, "-ac", "6" if name == "a.mkv" else "2")
    process(source)
    video, audio = probe(out / "a.mp4", "stream=codec_name,pix_fmt,profile,nb_frames")["streams"]
    assert (video["codec_name"], video["profile"], video["pix_fmt"], video["nb_frames"]) == (
        "h264",
        "High",
        "yuv420p",
        "20",
    )
    assert (audio["codec_name"], audio["profile"]) == ("aac", "LC")
    data = (out / "a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert beep_in(out / "a.mp4") - times_of(out / "a.mp4")[0] == pytest.approx(
        beep_in(source) - times_of(source)[0], abs=0.03
    )


@pytest.mark.parametrize("channels", [3, 4, 8])
def test_sound_in_many_channels_is_kept_in_time(process, film, out, channels):
    spread = f"pan={channels}c|" + "|".join(f"c{channel}=c0" for channel in range(channels))
    process(film("a.mov", *BEEP_AT_ONE, "-af", spread, "-ar", "8000", "-c:a", "pcm_s16le"))
    assert beep_in(out / "a.mp4") == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("pixels", ["gray", "yuvj420p", "yuv420p", "yuv444p10le"])
def test_a_video_keeps_its_levels(process, out, tmp_path, pixels):
    source = tmp_path / "a.mkv"
    run(
        [
            "ffmpeg",
            "-f",
            "lavfi",
            "-i",
            "color=0x303030:s=64x64:d=0.2",
            "-pix_fmt",
            pixels,
            "-c:v",
            "libx264",
            source,
        ]
    )
    process(source)
    run(["ffmpeg", "-i", out / "a.mp4", "-frames:v", "1", tmp_path / "first.png"])
    assert cv2.imread(tmp_path / "first.png")[32, 32] == pytest.approx([0x30] * 3, abs=2)


def test_a_second_run_leaves_no_labels_of_the_first(process, film, out):
    process(film("a.mp4"), "--format", "yolo")
    process(film("a.mp4", "-frames:v", "5"), "--format", "yolo")
    assert len(list((out / "labels/a.frames").iterdir())) == 5


def test_uneven_times_and_sound_that_starts_late_are_kept(process, film, out):
    source = film(
        "a.mkv",
        "-itsoffset",
        "0.5",
        *BEEP_AT_ONE,
        "-vf",
        "settb=1/1000,setpts=N*N*10",
        "-fps_mode",
        "passthrough",
        "-enc_time_base:v",
        "1/1000",
        "-c:a",
        "flac",
    )
    process(source)
    assert times_of(out / "a.mp4") == pytest.approx([number**2 / 100 for number in range(20)], abs=0.002)
    assert beep_in(out / "a.mp4") == pytest.approx(1.5, abs=0.03)


def test_a_phones_video_comes_out_upright(process, film, out, tmp_path):
    run(
        [
            "ffmpeg",
            "-i",
            film("flat.mp4", "-vf", "crop=128:64:0:0"),
            "-c",
            "copy",
            "-metadata:s:v",
            "rotate=90",
            tmp_path / "a.mp4",
        ]
    )
    shown = cv2.VideoCapture(str(tmp_path / "a.mp4")).read()[1]
    process("a.mp4", "--draw", "none")
    (stream,) = probe(out / "a.mp4", "stream=width,height:stream_side_data=rotation")["streams"]
    assert stream == {"width": 64, "height": 128}
    assert np.abs(cv2.VideoCapture(str(out / "a.mp4")).read()[1].astype(int) - shown).mean() < 3


def test_streams_without_times_or_one_size_give_every_frame(process, film, out, tmp_path):
    (tmp_path / "joined.h264").write_bytes(
        film("a.h264").read_bytes() + film("b.h264", "-s", "320x96", "-r", "20").read_bytes()
    )
    (tmp_path / "twice.ts").write_bytes(film("a.ts").read_bytes() * 2)
    film("odd.mjpeg", "-s", "127x9", "-strict", "unofficial")
    film("moving.gif")
    process("joined.h264", "twice.ts", "odd.mjpeg", "moving.gif")
    for name, frames in {"joined": 60, "twice": 40, "odd": 20, "moving": 20}.items():
        times = times_of(out / f"{name}.mp4")
        assert (len(times), len(read_records(out / f"{name}.jsonl"))) == (frames, frames), name
        assert np.diff(times).min() > 0.02, name


def test_sound_that_cannot_be_decoded_is_a_warning(process, film):
    source = film("a.mkv", *BEEP_AT_ONE, "-c:a", "flac")
    source.write_bytes(source.read_bytes().replace(b"A_FLAC", b"A_NONE"))
    assert "sound is left out" in process(source).stderr
    assert not process(film("silent.mp4")).stderr


def test_a_photo_is_upright_blurred_and_rid_of_its_metadata(process, out, tmp_path):
    red, green = ("red", 16, 16, 48, 48), ("green", 80, 160, 40, 64)
    exif = Image.Exif()
    exif.update({0x112: 6, 0x10F: "A camera's make"})
    Image.fromarray(np.rot90(striped(128, 256, red, green))).save(tmp_path / "a.png", exif=exif)
    process("a.png", "--blur", "red")
    written = Image.open(out / "a.png")
    assert not written.getexif()
    assert [is_sharp(np.asarray(written), mark) for mark in (red, green)] == [False, True]


def test_small_faces_are_blurred_by_default(process, data, out, tmp_path):
    head = cv2.resize(
        cv2.imread(str(data / "media/astronaut.png"))[:256, 100:356], (74, 74), None, 0, 0, cv2.INTER_AREA
    )
    frame = cv2.resize(cv2.imread(str(data / "media/coffee.png")), (1920, 1080))
    corners = [(x, y) for x in range(3, 1840, 403) for y in range(5, 1000, 297)]
    for x, y in corners:
        frame[y : y + 74, x : x + 74] = head
    cv2.imwrite(str(tmp_path / "a.png"), frame)
    process("a.png", "--blur", "face", model=data / "models/yunet_n_320.onnx")
    after = cv2.imread(str(out / "a.png"))
    for x, y in corners:
        detail = [
            cv2.Laplacian(one[y + 22 : y + 48, x + 26 : x + 46, 1], cv2.CV_32F).std()
            for one in (after, frame)
        ]
        assert detail[0] < 0.2 * detail[1]


def test_all_formats_agree_with_the_records(process, film, out):
    process(film("a.mp4"), "--format", "jsonl,csv,mot", "--format", "coco,yolo")
    records = read_records(out / "a.jsonl")
    boxes = np.array([box(found) for record in records for found in record["objects"]])
    assert boxes == pytest.approx(np.array([[4 * number, 16, 32, 32] for number in range(20)]), abs=2)

    rows = rows_of(out / "a.csv")
    assert list(rows[0]) == ["frame", "pts", "label", "confidence", "x", "y", "w", "h", "track"]
    assert [(int(row["frame"]), float(row["pts"]), row["label"], row["track"]) for row in rows] == [
        (n, n / 10, "red", "1") for n in range(20)
    ]
    assert np.array([box(row) for row in rows], float) == pytest.approx(boxes)

    tracks = motmetrics.io.loadtxt(out / "a.mot.txt")
    assert list(tracks.index) == [(number + 1, 1) for number in range(20)]
    assert tracks[["X", "Y", "Width", "Height"]].to_numpy() == pytest.approx(boxes, abs=0.06)

    coco = COCO(out / "coco.json")
    assert [coco.imgs[one["image_id"]]["frame"] for one in coco.anns.values()] == list(range(20))
    assert np.array([one["bbox"] for one in coco.anns.values()]) == pytest.approx(boxes, abs=0.06)
    assert {coco.cats[one["category_id"]]["name"] for one in coco.anns.values()} == {"red"}

    labels = np.array([np.loadtxt(path) for path in sorted((out / "labels/a.frames").iterdir())])
    assert 128 * labels[:, 1:] == pytest.approx(np.c_[boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]], abs=0.1)
    assert yaml.safe_load((out / "names.yaml").read_text())["names"][labels[0, 0]] == "red"


def test_coco_gets_its_own_ids_and_keypoints(process, data, out, tmp_path):
    (tmp_path / "000000000139.png").symlink_to(data / "media/astronaut.png")
    (tmp_path / "000000000285.png").symlink_to(data / "media/cat.png")
    faces = f"{data}/models/yunet_n_320.onnx@person"
    process(
        "000000000139.png",
        "000000000285.png",
        "--classes",
        "person,cat,dog,cup",
        "--model",
        faces,
        "--format",
        "coco",
        model=data / "models/yolox_nano_416.onnx",
    )
    found = [
        (one["image_id"], one["category_id"], len(one.get("keypoints", "")))
        for one in COCO(out / "coco.json").anns.values()
    ]
    assert found == [(139, 1, 0), (139, 142, 15), (285, 17, 0)]


def test_coco_gets_masks(process, picture, out, tmp_path):
    model, mask = masking_detector(tmp_path / "masks.onnx")
    process(picture("a.png"), "--format", "coco", model=model)
    coco = COCO(out / "coco.json")
    np.testing.assert_array_equal(coco.annToMask(coco.anns[1]), mask)


def test_names_and_labels_stay_text(process, picture, film, out, tmp_path):
    label = '=cmd|"a";<b>,&\u00e9'
    model = write_marker(tmp_path / "odd.onnx", labels=[label, "b", "c", "d"])
    film(name := "@a ! b=c,<&>.mp4")
    process(name, "--format", "csv,yolo,coco", model=model)
    assert {row["label"] for row in rows_of(out / name.replace("mp4", "csv"))} == {"'" + label}
    assert [(row["file"], row["name"], row["frames"]) for row in rows_of(out / "summary.csv")] == [
        ("'" + name, "'" + label, "20")
    ]
    assert yaml.safe_load((out / "names.yaml").read_text())["names"][0] == label
    assert {name, label} <= set(ElementTree.parse(out / name.replace("mp4", "svg")).getroot().itertext())


def test_settings_go_to_the_model_before_them(process, marker, out, tmp_path):
    Image.fromarray(striped(64, 64, ("red", 4, 4, 16, 16), ("green", 30, 30, 16, 16))).save(
        tmp_path / "a.png"
    )
    process("a.png", "--classes", "green", "--model", marker, "--set", "classes=red")
    assert [(one["stage"], one["label"]) for one in read_records(out / "a.jsonl")[0]["objects"]] == [
        (0, "green"),
        (1, "red"),
    ]


def test_pictures_have_nothing_to_do_with_each_other(process, out, tmp_path):
    for name, side in {"a": 640, "b": 64, "c": 1280}.items():
        Image.fromarray(striped(side, side, ("red", 0, 0, side // 4, side // 4))).save(
            tmp_path / f"{name}.png"
        )
    process("a.png", "b.png", "c.png", "--jobs", 1, "--set", "min-size=100", "--set", "inference-interval=2")
    assert [len(read_records(out / f"{name}.jsonl")[0]["objects"]) for name in "abc"] == [1, 0, 1]


def test_a_classifier_runs_on_what_a_detector_found(process, data, out):
    classifier = [
        "--model",
        f"{data}/models/shufflenet_v2_int8.onnx@cat",
        "--labels-file",
        data / "labels/imagenet_1000.txt",
    ]
    process(data / "media/cat.png", *classifier, "--format", "csv", model=data / "models/yolox_nano_416.onnx")
    (row,) = rows_of(out / "cat.csv")
    assert row["label"] == "cat"
    assert "cat" in row["attributes"] or "tabby" in row["attributes"]


def test_visits_are_counted_and_summed_up(process, data, out):
    zones = ROOT / "tests/core/media/tracking/table.toml"
    process(
        data / "media/people.mp4",
        "--classes",
        "person",
        "--set",
        "inference-interval=3",
        "--zones",
        zones,
        "--format",
        "jsonl",
        model=data / "models/yolox_nano_416.onnx",
    )
    records = read_records(out / "people.jsonl")
    assert_six_visits(records)
    total = json.loads((out / "summary.json").read_text())["total"]
    assert total["counts"] == {
        name: {"in": own["in"], "out": own["out"]} for name, own in records[-1]["counts"].items()
    }
    assert total["labels"]["person"]["frames"] == sum(bool(record["objects"]) for record in records)
    assert "Counted so far" in (out / "people.svg").read_text()


def test_speech_becomes_cues_beside_a_films_objects(process, data, film, out):
    source = film("a.mkv", "-t", "10", "-i", data / "media/speech_60s.wav", "-c:a", "flac")
    process(source, "--model", data / "models/silero_vad.onnx", "--format", "jsonl,csv,srt,vtt,media")
    records = read_records(out / "a.jsonl")
    events = np.array([(event["start"], event["end"]) for record in records for event in record["events"]])
    assert len(events) >= 3
    assert sum("objects" in record for record in records) == 20
    for ending in ("srt", "vtt"):
        cues = probe(out / f"a.{ending}", "packet=pts_time,duration_time")["packets"]
        assert np.cumsum(
            [[float(cue["pts_time"]), float(cue["duration_time"])] for cue in cues], 1
        ) == pytest.approx(events, abs=0.002)
    assert np.array(
        [(row["pts"], row["end"]) for row in rows_of(out / "a.csv") if row["label"] == "speech"], float
    ) == pytest.approx(events)
    assert float(probe(out / "a.mp4", "format=duration")["format"]["duration"]) == pytest.approx(10, abs=0.1)


def test_a_filter_gives_clean_sound_alone_or_in_its_film(process, data, film, out):
    noisy = data / "media/noisy_speech.wav"
    process(noisy, film("a.mkv", "-i", noisy, "-c:a", "flac"), model=data / "models/gtcrn_stream.onnx")
    clean, expected = (
        samples_of(path) for path in (out / "noisy_speech.wav", data / "media/noisy_speech_gtcrn_out.wav")
    )
    assert np.corrcoef(clean[: len(expected)], expected[: len(clean)])[0, 1] > 0.99
    assert [one["codec_name"] for one in probe(out / "a.mp4", "stream=codec_name")["streams"]] == [
        "h264",
        "aac",
    ]
    assert (
        "has no sound"
        in process(film("silent.mp4"), model=data / "models/gtcrn_stream.onnx", status=1).stderr
    )
