"""Computing boxes only where scores pass changes no result."""

import pytest

from samples import read_records

THRESHOLD = 0.3


def confident_objects(gst_launch, data, path, model, threshold):
    gst_launch(
        *("filesrc", f"location={data}/media/people.mp4", "! decodebin ! identity eos-after=310"),
        *("! sluicedetect", f"model={data}/models/{model}.onnx", f"threshold={threshold}"),
        *("! sluicepublish", f"uri={path}", "! fakesink"),
    )
    return [
        [one for one in record["objects"] if one["confidence"] > THRESHOLD + 0.001]
        for record in read_records(path)[:300]
    ]


@pytest.mark.parametrize("model", ["yolox_nano_416", "picodet_s_320", "ultraface_rfb_320"])
def test_results_are_those_of_the_whole_network(gst_launch, data, tmp_path, model):
    sparse = confident_objects(gst_launch, data, tmp_path / "sparse.jsonl", model, THRESHOLD)
    # So low a threshold has every cell computed.
    whole = confident_objects(gst_launch, data, tmp_path / "whole.jsonl", model, 0.01)
    assert sum(map(len, whole)) > 10
    for found, expected in zip(sparse, whole, strict=True):
        assert [one["label"] for one in found] == [one["label"] for one in expected]
        for one, other in zip(found, expected, strict=True):
            assert [one[key] for key in "xywh"] == pytest.approx([other[key] for key in "xywh"], abs=0.11)
