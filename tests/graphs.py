"""Models written in ONNX's text form, and the commands that they compile to."""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper


def text_model(path, text, inputs, constants):
    """`text` is "(outputs) { nodes }". The inputs take the types of the given arrays."""
    graph = onnx.parser.parse_graph(f"sample () => {text}")
    for name, array in inputs.items():
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def commands_of(sluice, model, inputs):
    """What `sluice inspect` lists for the CPU. Writes the inputs beside the model."""
    bindings = []
    for index, (name, array) in enumerate(inputs.items()):
        np.save(model.with_name(f"{index}.npy"), array)
        bindings += ["--input", f"{name}={model.with_name(f'{index}.npy')}"]
    return json.loads(sluice("inspect", model, "--json", *bindings).stdout)["commands"]


def kernels(commands):
    return [command["kernel"] for command in commands]
