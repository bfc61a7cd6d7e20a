"""OpenVINO as the writer of IR files and as their oracle."""

import functools

import numpy as np
import openvino as ov
from openvino import opset1


@functools.cache
def core():
    return ov.Core()


def save_ir(path, build, inputs, half=False):
    """`build` takes one parameter for each input array, and gives nodes or their outputs."""
    parameters = [opset1.parameter(value.shape, value.dtype, name=name) for name, value in inputs.items()]
    built = build(*parameters)
    outputs = [part.output(0) if isinstance(part, ov.Node) else part for part in built]
    ov.save_model(ov.Model(outputs, parameters), path, compress_to_fp16=half)
    return path


def openvino_request(path):
    """Left alone, OpenVINO computes in bf16 where the CPU has it, and quantises the inputs of products."""
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    return core().compile_model(path, "CPU", settings).create_infer_request()


def run_openvino(path, inputs):
    return [np.array(output) for output in openvino_request(path).infer(list(inputs.values())).to_tuple()]
