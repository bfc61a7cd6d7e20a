"""scripts/demo, with a generated model and clip so that nothing is downloaded."""

import cv2
import pytest

from samples import brightness_detector, read_records

AWKWARD = 'it\'s a "b" ! $c \\ é'


@pytest.fixture
def clip(gst_launch, tmp_path):
    """Twelve white frames with odd sides, behind a sound track."""
    gst_launch(
        "audiotestsrc num-buffers=50 ! matroskamux name=mux ! filesink",
        f"location={tmp_path}/clip",
        "videotestsrc num-buffers=12 pattern=white ! video/x-raw,format=I420,width=129,height=129",
        "! jpegenc ! mux.",
    )
    return (tmp_path / "clip").rename(tmp_path / f"{AWKWARD}.mkv")


@pytest.fixture
def demo(script, tmp_path):
    model = brightness_detector(tmp_path / f"{AWKWARD}.onnx")
    return lambda *words, **options: script(
        "demo", "--model", model, "--output", AWKWARD, *words, cwd=tmp_path, **options
    )


@pytest.mark.parametrize(("limit", "frames"), [([], 12), (["--frames", 5], 5)])
def test_writes_a_video_and_records_and_says_what_it_found(demo, clip, tmp_path, limit, frames):
    said = demo(*limit, clip.name).stdout
    video, records = tmp_path / AWKWARD / "annotated.mp4", tmp_path / AWKWARD / "records.jsonl"
    assert [len(record["objects"]) for record in read_records(records)] == [4] * frames
    assert cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == frames
    for words in (
        str(video),
        str(records),
        f"1: in {frames} frames, up to 4 at once, on 4 tracks",
        "--model yolox-nano",
    ):
        assert words in said


def test_tracks_fill_the_frames_between_detections(demo, clip, tmp_path):
    demo("--interval", 4, clip.name)
    records = read_records(tmp_path / AWKWARD / "records.jsonl")
    assert [(record["inferred"], len(record["objects"])) for record in records] == [
        (number % 4 == 0, 4) for number in range(12)
    ]


def test_a_file_that_is_no_video_keeps_earlier_results(demo, clip, tmp_path):
    demo(clip)
    earlier = {path: path.read_bytes() for path in (tmp_path / AWKWARD).iterdir()}
    clip.write_text("not a video")
    assert f"could not process {clip}" in demo(clip, status=1).stderr
    assert {path: path.read_bytes() for path in (tmp_path / AWKWARD).iterdir()} == earlier


@pytest.mark.parametrize(
    ("words", "status"),
    [(["absent.mp4"], 1), (["--frames", "0"], 2), (["--interval", "x"], 2), (["--fast"], 2)],
)
def test_mistakes_are_reported_before_any_work(demo, words, status):
    result = demo(*words, status=status)
    assert result.stdout == ""
    assert words[0] in result.stderr
