"""A hardware decoder inside sluicesrc and `sluice run`: its context, its pool, and its failures."""

import pytest

from conftest import run
from elements.source.scripted_camera import RtspCamera, encode
from pipelines.run.recording.conftest import Site
from pipelines.run.recording.footage import DETECT, camera_table, look_of, numbers_in, play, recording
from worker import read_records, tables, wait_for

FALLBACK = "is decoded in software, since the hardware decoder standindec failed on it"


@pytest.fixture
def site(tmp_path, sluice, sluice_path, spawn):
    return Site(tmp_path, sluice, sluice_path, spawn)


@pytest.mark.parametrize("frames", [0, 33])
def test_a_file_goes_on_in_software_with_no_frame_lost_or_repeated(
    gst_launch, card, video, marker, tmp_path, frames
):
    (card.folder / "decoder").write_text(str(frames))
    line = f"sluicesrc uri={video} ! sluicedetect model={marker} device=opencl"
    said = gst_launch(
        line, f"! sluicepublish uri={tmp_path}/out ! fakesink", env=card.env | {"GST_DEBUG": "sluice*:2"}
    ).stderr
    assert said.count(FALLBACK) == 1
    records = read_records(tmp_path / "out")
    assert [round(10 * record["pts"]) for record in records] == list(range(80))
    assert [record["frame"] for record in records if record["objects"]] == list(range(45, 55))


def test_decoders_that_start_together_share_one_context_of_each_kind(card, video):
    line = f"sluicesrc uri={video} ! sluicetrack ! fakesink".split() * 8
    said = run(["gst-launch-1.0", *line], env=card.env).stdout
    assert said.count("gst.cuda.context=context") == said.count("gst.gl.GLDisplay=context") == 1


@pytest.mark.parametrize("fails", [False, True])
def test_a_camera_stays_up_on_either_decoder(site, card, serve, fails):
    (card.folder / "no-delay").touch()
    if fails:
        (card.folder / "decoder").write_text("0")
    camera = serve(RtspCamera(encode(site.folder / "clip.mp4", 600)))
    worker = site.start(DETECT, tables("camera", {"name": "yard", "uri": camera.uri}), env=card.env)
    worker.await_results("yard", 30)
    assert worker.value("sluice_source_outages_total") == 0
    worker.stop()
    assert worker.log().count(FALLBACK) == fails
    calls = card.calls()
    assert bool(calls["flags"]) != fails
    assert len(calls["allocation"]) < 25, "buffers go back to the decoder's pool"


def test_cameras_wait_for_a_plugin_that_another_is_loading(site, card, serve):
    run(["gst-inspect-1.0", "standindec"], env=card.env)  # so that it is in the registry, and not loaded
    (card.folder / "slow-plugin").touch()
    clip = encode(site.folder / "clip.mp4", 600)
    cameras = [{"name": f"c{number}", "uri": serve(RtspCamera(clip)).uri} for number in range(3)]
    worker = site.start(DETECT, tables("camera", *cameras), env=card.env)
    for camera in cameras:
        worker.await_results(camera["name"], 5)
    worker.stop()
    assert FALLBACK not in worker.log()


@pytest.mark.parametrize("memory", ["CUDAMemory", "VAMemory"])
@pytest.mark.parametrize("blurred", [False, True])
def test_cameras_share_a_context_and_record_from_a_devices_frames(site, card, video, memory, blurred):
    card.gives(memory)
    blur = tables("stage", {"element": "overlay", "blur": "red", "draw": "none"}) * blurred
    cameras = [camera_table(name, video) for name in ("yard", "gate")]
    log = site.run(DETECT, blur, recording(), *cameras, env=card.env)
    assert "encoded from its frames" not in log and FALLBACK not in log
    assert len(card.calls()["context"]) == (memory == "CUDAMemory")
    look = "blurred" if blurred else "sharp"
    assert [look_of(play(snapshot)[0][0]) for snapshot in site.files("jpg")] == [look] * 2
    assert len(site.files("mp4")) == 2
    for clip in site.files("mp4"):
        numbers = numbers_in(clip)
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        assert look_of(play(clip)[0][numbers.index(50)]) == look


def test_a_fixed_pool_is_large_enough_for_a_pipeline_that_stands_still(spawn, card, serve, tmp_path):
    """With fewer buffers than the source queues, its decoder would wait for ever, and so would its end."""
    card.gives("VAMemory")
    camera = serve(RtspCamera(encode(tmp_path / "clip.mp4", 600)))
    line = f"sluicesrc uri={camera.uri} max-lag=60 ! sluicepublish uri={tmp_path}/out"
    line += " ! identity sleep-time=3000000"
    process = spawn(["gst-launch-1.0", "-q", *line.split(), "!", "fakesink"], card.env)
    wait_for(lambda: len(camera.sent) > 20 and read_records(tmp_path / "out"))
    process.send_signal(2)
    assert process.wait(timeout=60) == 0
