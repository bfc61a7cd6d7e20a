"""Runs MediaPipe's own graph for hands, the face mesh or pose on RGB pictures. Prints each one's subjects.

    run_solution.py FOLDER hands|mesh|pose PICTURES.npz

FOLDER holds the unpacked wheel, of which only the native library is loaded, as in run_mediapipe.py.
"""

import importlib.util
import json
import struct
import sys
from pathlib import Path

import numpy as np

GRAPHS = {
    "hands": (
        "hand_landmark/hand_landmark_tracking_cpu",
        "multi_hand_landmarks",
        {"num_hands": 4, "model_complexity": 1},
    ),
    "mesh": (
        "face_landmark/face_landmark_front_cpu",
        "multi_face_landmarks",
        {"num_faces": 4, "with_attention": False},
    ),
    "pose": (
        "pose_landmark/pose_landmark_cpu",
        "pose_landmarks",
        {"smooth_landmarks": False, "model_complexity": 1},
    ),
}


def points_of(message):
    """A NormalizedLandmarkList is short messages of floats, each after a tag byte: x, y and z first."""
    while message:
        yield struct.unpack_from("<xfxfxf", message, 2)
        message = message[2 + message[1] :]


def main(folder, job, path):
    library = next(Path(folder).glob("mediapipe/python/_framework_bindings*"))
    spec = importlib.util.spec_from_file_location("_framework_bindings", library)
    bindings = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(bindings)
    create, get = bindings._packet_creator, bindings._packet_getter
    bindings.resource_util.set_resource_dir(folder)
    name, stream, settings = GRAPHS[job]
    graph = bindings.calculator_graph.CalculatorGraph(
        binary_graph_path=f"{folder}/mediapipe/modules/{name}.binarypb"
    )
    pictures = list(np.load(path).values())
    subjects = [[] for _ in pictures]

    def keep(_, packet):
        messages = (
            [get._get_serialized_proto(packet)] if job == "pose" else get._get_serialized_proto_list(packet)
        )
        height, width = pictures[packet.timestamp.value].shape[:2]
        subjects[packet.timestamp.value] = [
            (np.array(list(points_of(one))) * [width, height, width]).tolist() for one in messages
        ]

    graph.observe_output_stream(stream, keep)
    settings |= {"use_prev_landmarks": False}
    graph.start_run(
        {
            key: (create.create_bool if isinstance(value, bool) else create.create_int)(value)
            for key, value in settings.items()
        }
    )
    for number, picture in enumerate(pictures):
        packet = create._create_image_frame_from_pixel_data(
            bindings.image_frame.ImageFormat.SRGB, picture, True
        )
        graph.add_packet_to_input_stream("image", packet.at(number))
        graph.wait_until_idle()
    graph.close()
    print(json.dumps(subjects))


if __name__ == "__main__":
    main(*sys.argv[1:])
