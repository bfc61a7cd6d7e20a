"""Runs a TFLite model of one float input in MediaPipe, which has custom ops that LiteRT lacks.

    run_mediapipe.py LIBRARY MODEL INPUT.npy OUTPUT_COUNT OUTPUTS.npz

LIBRARY is the wheel's _framework_bindings. The wheel's Python code needs older NumPy and protobuf than the
tests have, so only that library is loaded, and in a process of its own. The outputs are flat.
"""

import importlib.util
import sys

import numpy as np


def node(calculator, *lines):
    return f'node {{ calculator: "{calculator}" {" ".join(lines)} }}'


def graph_text(model, count):
    ranges = " ".join(f"ranges {{ begin: {i} end: {i + 1} }}" for i in range(count))
    return "\n".join(
        [
            'input_stream: "values"',
            node(
                "TensorConverterCalculator",
                'input_stream: "IMAGE:values" output_stream: "TENSORS:input"',
                "options { [mediapipe.TensorConverterCalculatorOptions.ext]",
                "{ use_custom_normalization: true custom_div: 1 custom_sub: 0 } }",
            ),
            node("TfLiteCustomOpResolverCalculator", 'output_side_packet: "OP_RESOLVER:ops"'),
            node(
                "InferenceCalculator",
                'input_stream: "TENSORS:input" output_stream: "TENSORS:all"',
                'input_side_packet: "OP_RESOLVER:ops"',
                "options { [mediapipe.InferenceCalculatorOptions.ext]",
                f'{{ model_path: "{model}" delegate {{ tflite {{}} }} }} }}',
            ),
            node(
                "SplitTensorVectorCalculator",
                'input_stream: "all"',
                *[f'output_stream: "tensor{i}"' for i in range(count)],
                f"options {{ [mediapipe.SplitVectorCalculatorOptions.ext] {{ {ranges} }} }}",
            ),
            *[
                node(
                    "TensorsToFloatsCalculator",
                    f'input_stream: "TENSORS:tensor{i}" output_stream: "FLOATS:out{i}"',
                )
                for i in range(count)
            ],
        ]
    )


def main(library, model, input_path, count, output_path):
    spec = importlib.util.spec_from_file_location("_framework_bindings", library)
    bindings = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(bindings)
    graph = bindings.calculator_graph.CalculatorGraph(graph_config=graph_text(model, int(count)))
    outputs = {}

    def keep(stream, packet):
        outputs[stream] = np.float32(bindings._packet_getter.get_float_list(packet))

    for i in range(int(count)):
        graph.observe_output_stream(f"out{i}", keep)
    graph.start_run()
    # As one row of a grey picture: the library's matrices crash with NumPy 2.
    grey, row = bindings.image_frame.ImageFormat.VEC32F1, np.load(input_path).reshape(1, -1)
    packet = bindings._packet_creator._create_image_frame_from_pixel_data(grey, row, True)
    graph.add_packet_to_input_stream("values", packet.at(0))
    graph.close()
    np.savez(output_path, *[outputs[f"out{i}"] for i in range(int(count))])


if __name__ == "__main__":
    main(*sys.argv[1:])
