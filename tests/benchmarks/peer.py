"""Times one model on ONNX Runtime, OpenVINO or LiteRT, and prints what `sluice bench --json` would."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

WARM_UP_SECONDS = 0.3

Shapes = dict[str, list[int]]
Inference = Callable[[], object]


def random_input(name: str, shape: Sequence[object], dtype: Any) -> npt.NDArray[Any]:
    """An open batch axis is 1."""
    sizes = [size for size in shape if isinstance(size, int) and size >= 0]
    if len(sizes) + 1 == len(shape) and list(shape[1:]) == sizes:
        sizes.insert(0, 1)
    if len(sizes) != len(shape):
        raise SystemExit(f"input {name} has no fixed shape: give --shape {name}=1x...")
    return np.random.default_rng(0).random(sizes).astype(dtype)


def load_onnxruntime(path: str, threads: int, shapes: Shapes, _hint: str) -> Inference:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for port in session.get_inputs():
        element = port.type.removeprefix("tensor(").removesuffix(")")
        value = random_input(
            port.name, shapes.get(port.name, port.shape), "float32" if element == "float" else element
        )
        binding.bind_cpu_input(port.name, value)
    for port in session.get_outputs():
        binding.bind_output(port.name)
    return lambda: session.run_with_iobinding(binding)


def load_openvino(path: str, threads: int, shapes: Shapes, hint: str) -> Inference:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    for port in model.inputs:
        shape = [size.get_length() if size.is_static else None for size in port.partial_shape]
        shapes[port.any_name] = list(
            random_input(port.any_name, shapes.get(port.any_name, shape), "u1").shape
        )
    model.reshape(shapes)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": hint,
        "INFERENCE_NUM_THREADS": threads,
    }
    compiled = core.compile_model(model, "CPU", settings)
    if compiled.get_property("INFERENCE_NUM_THREADS") < threads:
        # It keeps to one thread a physical core unless told otherwise.
        compiled = core.compile_model(model, "CPU", settings | {"ENABLE_HYPER_THREADING": True})
    request = compiled.create_infer_request()
    for port in compiled.inputs:
        value = random_input(port.any_name, list(port.shape), port.element_type.to_dtype())
        request.set_tensor(port, openvino.Tensor(value))
    return lambda: request.infer(share_outputs=True)


def load_litert(path: str, threads: int, shapes: Shapes, _hint: str) -> Inference:
    """The interpreter gives XNNPACK every op that it has."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=path, num_threads=threads)
    for port in interpreter.get_input_details():
        if port["name"] in shapes:
            interpreter.resize_tensor_input(port["index"], shapes[port["name"]])
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(
            port["index"], random_input(port["name"], port["shape"].tolist(), port["dtype"])
        )
    return lambda: interpreter.invoke()


def time_runs(infer: Inference, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        infer()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    loaders = {"onnxruntime": load_onnxruntime, "openvino": load_openvino, "litert": load_litert}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=loaders)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--hint", default="f32", help="OpenVINO's precision")
    arguments = parser.parse_args()

    pairs = (shape.rpartition("=") for shape in arguments.shape)
    shapes = {name: [int(size) for size in sizes.split("x")] for name, _, sizes in pairs}
    infer = loaders[arguments.engine](arguments.model, arguments.threads, shapes, arguments.hint)
    time_runs(infer, WARM_UP_SECONDS)
    print(json.dumps({"median_ms": 1000 * statistics.median(time_runs(infer, arguments.seconds))}))


if __name__ == "__main__":
    main()
