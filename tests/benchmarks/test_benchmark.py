"""The benchmark command runs and fills its tables. Nothing here depends on speed."""

from samples import brightness_detector, convolution_model


def rows(markdown):
    return [line.strip("| ").split(" | ") for line in markdown.splitlines() if line.startswith("|")][2:]


def test_models_are_timed_on_three_engines(script, tmp_path):
    model = convolution_model(tmp_path / "small.onnx", size=("height", "width"))
    options = ["--shape", "x=1x3x256x256", "--threads", 1, "--rounds", 1, "--seconds", 0.05]
    [[name, threads, *times, ratio, spread, rate]] = rows(
        script("benchmark", "models", model, *options).stdout
    )
    assert (name, threads, len(times), spread) == ("small", "1", 3, f"{ratio} to {ratio}")
    assert all(float(time) > 0 for time in [*times, rate])


def test_a_pipeline_is_measured(script, gst_launch, tmp_path):
    gst_launch("videotestsrc num-buffers=20 ! jpegenc ! avimux ! filesink", f"location={tmp_path}/clip.avi")
    model = brightness_detector(tmp_path / "small.onnx")
    [row] = rows(script("benchmark", "pipeline", model, tmp_path / "clip.avi", "--rounds", 1).stdout)
    assert row[:4] == ["Sluice", "clip.avi", "1", "20"]
    assert all(float(figure) > 0 for figure in row[4:])


def test_streams_and_chains_are_measured(script, gst_launch, tmp_path):
    clip, model = tmp_path / "a clip.avi", brightness_detector(tmp_path / "small.onnx")
    gst_launch("videotestsrc num-buffers=30 ! jpegenc ! avimux ! filesink", f"location={clip}")
    options = ["--frames", 30, "--rounds", 1]
    one, three = rows(script("benchmark", "streams", model, clip, "--streams", 3, *options).stdout)
    assert (one[0], three[0]) == ("1", "3") and float(three[1]) > 0
    table = rows(script("benchmark", "chain", clip, f"detect:{model}", f"infer:{model}", *options).stdout)
    assert [row[0] for row in table] == ["1. small", "2. small", "chained"]
