"""MediaPipe's custom ops, against the kernels in MediaPipe's own wheel."""

import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from flatbuffers import flexbuffers

from samples import assert_close, noise
from tflites import TfliteFile

SAME, VALID = 1, 2
CROP = {"left_rotation_idx": 1, "right_rotation_idx": 4, "output_height": 5, "output_width": 7}


@pytest.fixture(scope="module")
def mediapipe(wheels, tmp_path_factory):
    """mediapipe(model, x, like) gives the model's outputs in the shapes of the arrays `like`."""
    folder = tmp_path_factory.mktemp("mediapipe")
    with zipfile.ZipFile(next(wheels.glob("mediapipe-*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if ".so" in name])
    library = next(folder.glob("mediapipe/python/_framework_bindings*"))

    def run(model, x, like):
        np.save(folder / "x.npy", x)
        script = Path(__file__).with_name("run_mediapipe.py")
        arguments = [library, model, folder / "x.npy", str(len(like)), folder / "y.npz"]
        subprocess.run([sys.executable, script, *arguments], check=True, timeout=120)
        return [
            y.reshape(other.shape) for y, other in zip(np.load(folder / "y.npz").values(), like, strict=True)
        ]

    return run


def struct(*fields):
    return np.int32([*fields, 0, 0, 0, 0]).tobytes()


def flex(**fields):
    builder = flexbuffers.Builder()
    with builder.Map():
        for key, value in fields.items():
            builder.Key(key)
            (builder.TypedVectorFromElements if isinstance(value, list) else builder.Add)(value)
    return bytes(builder.Finish())


def version_2(file, name, inputs, shape=(), **fields):
    y = file.op(name, inputs, to=file.tensor(shape=shape), custom_options=flex(**fields))
    file.model.operatorCodes[-1].version = 2
    return y


def crop_matrix(file, landmarks, **changes):
    fields = {**CROP, "subset_idxs": [0, 2, 3, 5, 7], "scale_x": 1.5, "scale_y": 1.25, **changes}
    return version_2(file, "Landmarks2TransformMatrix", [landmarks], **fields)


def test_transposed_convolutions_pools_and_resampling(infer, mediapipe, tmp_path):
    file = TfliteFile()
    x = file.input(np.round(noise(2, 7, 10, 3) * 2), name="x")  # whole numbers, so that maxima tie
    outputs = []
    for padding in (SAME, VALID):
        for size, strides in [((2, 2), (2, 2)), ((3, 4), (2, 3)), ((3, 3), (1, 1))]:
            operands = [x, noise(4, *size, 3, seed=1), noise(4, seed=2)]
            outputs.append(
                file.op(
                    "Convolution2DTransposeBias", operands, custom_options=struct(padding, *strides[::-1])
                )
            )
        for size, strides, activation in [((2, 2), (2, 2), 0), ((3, 2), (3, 2), 1), ((3, 4), (2, 1), 0)]:
            pool = struct(padding, *strides[::-1], *size[::-1], activation)
            pooled = file.op("MaxPoolingWithArgmax2D", [x], to=[np.float32] * 2, custom_options=pool)
            outputs += pooled
            if size == strides:
                outputs.append(file.op("MaxUnpooling2D", pooled, custom_options=pool))
    outputs.append(file.op("Resampler", [x, noise(2, 7, 10, 2, seed=3, scale=4) + 4]))
    model = file.save(tmp_path / "model.tflite", outputs)
    found = infer(model, file.feeds)
    assert_close(found, mediapipe(model, file.feeds["x"], found))


def test_crops_that_follow_landmarks(infer, mediapipe, tmp_path):
    file = TfliteFile()
    landmarks = file.input(noise(1, 8, 3, scale=3) + 5, name="x")
    outputs = []
    # With one landmark at both ends the line has no direction.
    for changes in [{}, {"target_rotation_radians": 1.1}, {"left_rotation_idx": 4}]:
        matrix = crop_matrix(file, landmarks, **changes)
        outputs += [
            matrix,
            version_2(file, "TransformTensorBilinear", [noise(1, 9, 12, 3), matrix], (1, 5, 7, 3), **CROP),
            version_2(file, "TransformLandmarks", [landmarks, matrix]),
            version_2(file, "TransformLandmarks", [noise(1, 6, 2), matrix]),
        ]
    model = file.save(tmp_path / "model.tflite", outputs)
    found = infer(model, file.feeds)
    assert_close(found, mediapipe(model, file.feeds["x"], found))
    assert 0 < np.count_nonzero(found[1]) < found[1].size, "the crop lies partly outside"


def test_the_face_mesh_with_attention(infer, mediapipe, wheels, data):
    model = wheels / "face_landmark_with_attention.tflite"
    face = cv2.imread(str(data / "media/astronaut.png"))[40:200, 145:305, ::-1]
    x = np.float32(cv2.resize(face, (192, 192))[None] / 255)
    found = infer(model, {"input_1": x})
    assert_close(found, mediapipe(model, x, found))
    assert found[-1].item() > 5, "it sees a face"


def test_each_picture_of_a_batch_has_its_own_crop(infer, tmp_path):
    def crops(first):
        file = TfliteFile()
        matrix = crop_matrix(file, file.input(noise(2, 8, 3, scale=3)[first:] + 5))
        picture = file.input(noise(2, 9, 12, 3)[first:])
        crop = version_2(file, "TransformTensorBilinear", [picture, matrix], **CROP)
        return infer(file.save(tmp_path / f"{first}.tflite", [crop]), file.feeds)[0]

    assert_close([crops(0)[1:]], [crops(1)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda file, x: crop_matrix(file, x, subset_idxs=[0, 8]), "there is no landmark 8"),
        (lambda file, x: crop_matrix(file, x, output_width=0), "the option output_width cannot be 0"),
        (lambda file, x: version_2(file, "Landmarks2TransformMatrix", [x]), "left_rotation_idx is missing"),
        (lambda file, x: file.op("TransformLandmarks", [x, x]), "version 1 of the op is not supported"),
        (lambda file, x: file.op("MaxUnpooling2D", [x, x], custom_options=b"\1"), "options are missing"),
    ],
)
def test_absurd_options_are_named(sluice, tmp_path, build, message):
    file = TfliteFile()
    model = file.save(tmp_path / "model.tflite", [build(file, file.input(noise(1, 8, 3)))])
    assert message in sluice("bench", model, status=1).stderr
