"""Every TFLite file of the test data and of MediaPipe's wheel, on real pictures and sound, against LiteRT."""

import cv2
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from samples import assert_close, samples_of
from tflites import open_litert, run_litert

MEDIAPIPE = [
    *(
        "face_detection_full_range_sparse",
        "face_detection_short_range",
        "face_landmark",
        "hand_landmark_full",
    ),
    *("hand_landmark_lite", "hand_recrop", "iris_landmark", "palm_detection_full", "palm_detection_lite"),
    *("pose_detection", "pose_landmark_full", "selfie_segmentation", "selfie_segmentation_landscape"),
]
NEEDS_MEDIAPIPE = "face_landmark_with_attention"  # LiteRT lacks its custom ops


def input_of(model):
    port = open_litert(model, reference=False).get_input_details()[0]
    return port["name"], port["shape"]


def resized(picture, shape):
    """RGB bytes, in a batch of one."""
    return cv2.resize(picture[..., ::-1], (shape[2], shape[1]), interpolation=cv2.INTER_AREA)[None]


def stills(data):
    return [cv2.imread(str(data / "media" / name)) for name in ("astronaut.png", "cat.png", "coffee.png")]


def frames(data, *numbers):
    clip, found = cv2.VideoCapture(str(data / "media/people.mp4")), []
    for number in numbers:
        clip.set(cv2.CAP_PROP_POS_FRAMES, number)
        found.append(clip.read()[1])
    return found


def test_no_file_is_left_out(data, wheels):
    assert {path.stem for path in wheels.glob("*.tflite")} == {*MEDIAPIPE, NEEDS_MEDIAPIPE}
    assert {path.stem for path in data.glob("models/*.tflite")} >= {
        "movenet_lightning_int8",
        "vww_96_int8",
        "yamnet",
    }


@pytest.mark.parametrize("name", MEDIAPIPE)
def test_float_models(infer, data, wheels, name):
    model = wheels / f"{name}.tflite"
    port, shape = input_of(model)
    feeds = {port: np.float32(resized(stills(data)[0], shape) / 255)}
    assert_close(infer(model, feeds), run_litert(model, feeds, reference=False))


def with_float_weights(path):
    """The same file with its int8 weights as the floats that they stand for."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for tensor in model.subgraphs[0].tensors:
        if tensor.type != schema.TensorType.INT8:
            continue
        stored, scales = model.buffers[tensor.buffer], tensor.quantization
        along = [-1 if axis == scales.quantizedDimension else 1 for axis in range(len(tensor.shape))]
        weights = stored.data.view(np.int8).reshape(tensor.shape) * np.float32(scales.scale).reshape(along)
        stored.data, tensor.type, tensor.quantization = (
            weights.ravel().view(np.uint8),
            schema.TensorType.FLOAT32,
            None,
        )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return builder.Output()


@pytest.mark.parametrize("recording", ["speech_60s", "noisy_speech"])
def test_yamnet(infer, data, tmp_path, recording):
    """Only its weights are quantised. LiteRT rounds each layer's data to bytes too, and Sluice does not."""
    model = data / "models/yamnet.tflite"
    (tmp_path / "float.tflite").write_bytes(with_float_weights(model))
    feeds = {"waveform": samples_of(data / f"media/{recording}.wav")[16000:31600]}
    (scores,), (rounded,) = infer(model, feeds), run_litert(model, feeds, reference=False)
    assert np.argmax(scores) == np.argmax(rounded) and np.array_equal(scores > 0.5, rounded > 0.5)
    assert_close([scores], run_litert(tmp_path / "float.tflite", feeds, reference=False))


def test_visual_wake_words(infer, data):
    """In one batch, which the file leaves open."""
    model = data / "models/vww_96_int8.tflite"
    port, shape = input_of(model)
    pictures = np.concatenate(
        [resized(picture, shape) for picture in stills(data) + frames(data, 5, 130, 330)]
    )
    feeds = {port: np.int8(pictures - np.int16(128))}
    (scores,), (expected,) = infer(model, feeds), run_litert(model, feeds, reference=False)
    assert set(expected.argmax(1)) == {0, 1}
    assert scores.dtype == np.int8 and list(scores.argmax(1)) == list(expected.argmax(1))
    assert np.abs(np.int16(scores) - expected).max() <= 8


def test_movenet(infer, data):
    """Its first layer meets exact halves, and it picks its points among scores that often tie. So LiteRT's
    own two sets of kernels put some points apart, and they are the measure."""
    model = data / "models/movenet_lightning_int8.tflite"
    port, shape = input_of(model)
    ours, theirs = [], []
    for picture in stills(data)[:1] + frames(data, 130, 560, 1000):
        feeds = {port: resized(picture, shape)}
        expected = run_litert(model, feeds, reference=False)[0][0, 0]
        seen = expected[:, 2] > 0.3
        for distances, points in ((ours, infer(model, feeds)), (theirs, run_litert(model, feeds))):
            distances.extend(np.hypot(*(points[0][0, 0] - expected)[seen, :2].T))
    assert len(ours) > 40
    assert np.median(ours) < 1 / 48  # one cell of its heat maps
    assert np.mean(ours) < 1.5 * np.mean(theirs)
