"""Pipeline, and stages in Python."""

import gc
import weakref

import cv2
import numpy as np
import pytest

from elements.films import is_sharp, striped
from samples import read_records, samples_of


@pytest.fixture
def playing(sluice, clip, marker):
    def make(rest="! appsink", **options):
        pipeline = sluice.Pipeline(f"sluicesrc ! sluicedetect model={marker} {rest}", **options)
        pipeline.set("sluicesrc", uri=clip)
        return pipeline

    return make


def test_it_is_an_iterator_that_knows_how_far_it_is(playing, red_at):
    pipeline = playing("! sluicetrack ! appsink")
    assert (pipeline.duration, pipeline.position) == (None, None)
    for number, results in enumerate(pipeline):
        assert (results.number, results[0].box.x, results[0].track) == (number, 2 * number, 1)
        assert (pipeline.position, pipeline.duration) == pytest.approx((number / 10, 2))
        np.testing.assert_array_equal(results.picture, red_at(2 * number))
    assert number == 19


def test_only_the_latest_results_keep_their_pictures(sluice, playing):
    all = list(playing(frame_memory=5 * 64 * 64 * 3))
    assert [results._repr_png_() is not None for results in all] == [False] * 15 + [True] * 5
    with pytest.raises(sluice.Error, match="frame_memory"):
        next(playing(frame_memory=0)).plot()


def test_an_analyser_streams_a_video_with_its_options(sluice, marker, clip):
    assert [
        results.tracks.tolist() for results in sluice.Analyser(marker, threads=1).stream(clip, track=True)
    ] == [[1]] * 20
    assert not any(sluice.Analyser(marker, classes="blue").stream(clip))


def test_a_stage_adds_changes_and_removes_for_the_elements_after_it(sluice, marker, tmp_path):
    red, green, grey = ("red", 16, 16, 48, 48), ("green", 96, 16, 48, 48), ("grey", 40, 150, 64, 64)

    def stage(results):
        brightest = str(results.picture.max())
        kept = [found.with_attribute("brightest", brightest) for found in results if found.label != "red"]
        return results.with_objects([*kept, sluice.Object("plate", grey[1:])])

    launch = f"appsrc ! sluicedetect model={marker} ! identity name=mine ! sluicetrack"
    launch += " ! sluiceoverlay blur=red,plate draw=none ! appsink"
    with sluice.Pipeline(launch, stages={"mine": stage}) as pipeline:
        pipeline.push(striped(256, 256, red, green, grey), 0)
        pipeline.end()
        (results,) = pipeline
    assert (results.labels, results.tracks.all()) == (["green", "plate"], True)
    assert results[0].attributes["brightest"].text == "255"
    assert [is_sharp(results.picture, mark) for mark in (red, green, grey)] == [True, True, False]


@pytest.mark.parametrize(
    ("stage", "kind"),
    [
        (lambda results: 1 / (5 - results.number) and None, ZeroDivisionError),
        (len, TypeError),
        (lambda _: next(iter(())), RuntimeError),
    ],
)
def test_what_a_stage_raises_ends_the_pipeline_and_comes_out(playing, stage, kind):
    seen = []
    with pytest.raises(kind), playing("! identity ! appsink", stages={"identity": stage}) as pipeline:
        seen.extend(pipeline)
    assert len(seen) == (5 if kind is ZeroDivisionError else 0)


def test_an_array_may_be_filled_again_once_it_is_pushed(sluice, marker, red_at):
    pixels = red_at(0)
    with sluice.Pipeline(f"appsrc ! sluicedetect model={marker} ! appsink") as pipeline:
        for x in range(40):
            pixels[:] = red_at(x)[..., ::-1]
            pipeline.push(pixels, x / 10, format="bgr")
        pipeline.end()
        assert [results[0].box.x for results in pipeline] == list(range(40))


def test_leaving_the_block_finishes_files(sluice, marker, tmp_path):
    film = (
        f"t. ! queue ! videoconvert ! x264enc tune=zerolatency ! mp4mux ! filesink location={tmp_path}/a.mp4"
    )
    launch = f"videotestsrc ! sluicedetect model={marker} ! sluicepublish uri={tmp_path}/a.jsonl"
    launch += f" ! tee name=t ! queue ! appsink {film}"
    with sluice.Pipeline(launch) as pipeline:
        assert next(results for results in pipeline if results.number == 10)
    assert (
        cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT)
        == len(read_records(tmp_path / "a.jsonl"))
        > 10
    )


def test_errors_have_types_and_messages_a_callback(sluice, playing):
    with pytest.raises(sluice.SettingError, match="absent"):
        sluice.Pipeline("absent ! appsink")
    with (
        pytest.raises(sluice.NotFoundError, match=r"absent\.mp4"),
        sluice.Pipeline("sluicesrc uri=absent.mp4 ! appsink") as pipeline,
    ):
        next(pipeline)
    messages = []
    playing("! sluiceoverlay blur=blue ! fakesink", on_message=messages.append).wait()
    assert any(message.kind == "warning" and "blue" in message.text for message in messages)


def test_samples_give_scores_and_events(sluice, data):
    with sluice.Pipeline(
        f"appsrc ! sluiceaudiodetect model={data}/models/silero_vad.onnx ! appsink"
    ) as pipeline:
        pipeline.push_samples(samples_of(data / "media/speech_60s.wav")[:160_000], 16_000)
        pipeline.end()
        windows = list(pipeline)
    expected = np.loadtxt(data / "expected/speech_60s_silero.txt")[:300]
    assert [window.scores[0] for window in windows[:300]] == pytest.approx(expected, abs=1e-4)
    assert {event.type for window in windows for event in window.events} == {"speech"}


def test_a_pipeline_whose_stage_refers_to_it_is_collected(playing):
    class Owner:
        def __init__(self):
            self.pipeline = playing("! identity ! appsink", stages={"identity": self.stage})

        def stage(self, results):
            return results

    owner = Owner()
    assert len(list(owner.pipeline)) == 20
    pipeline = weakref.ref(owner.pipeline)
    del owner
    gc.collect()
    assert pipeline() is None


def test_a_with_block_starts_it(playing, tmp_path):
    with playing(f"! filesink location={tmp_path}/frames"):
        assert (tmp_path / "frames").exists()
