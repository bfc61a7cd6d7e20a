"""Times one model on another engine, and prints what `sluice bench --json` would."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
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


def example_of(path: str, shapes: Shapes) -> tuple[dict[str, npt.NDArray[Any]], list[npt.NDArray[Any]]]:
    """Inputs by name, and what ONNX Runtime makes of them."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    if any(port.type != "tensor(float)" for port in session.get_inputs()):
        raise SystemExit("only models with float inputs are converted")
    inputs = {
        port.name: random_input(port.name, shapes.get(port.name, port.shape), "float32")
        for port in session.get_inputs()
    }
    return inputs, session.run(None, inputs)


def require_right(results: list[npt.NDArray[Any]], expected: list[npt.NDArray[Any]]) -> None:
    """A converter may lose a layer without a word. Outputs may come in another order."""
    for wanted in expected:
        errors = [np.linalg.norm(one.ravel() - wanted.ravel()) for one in results if one.size == wanted.size]
        error, size = min(errors, default=np.inf), np.linalg.norm(wanted)
        if not error <= 1e-2 * size + 1e-4 * np.sqrt(wanted.size):
            raise SystemExit(f"an output of norm {size:.3g} is off by {error:.3g}")


def converted(path: str, suffix: str, command: Callable[[Path], list[object]]) -> Path:
    """Runs a converter once on a link to the model, in the current folder."""
    link = Path(Path(path).stem.replace("-", "_") + ".onnx")
    if not link.exists():
        link.symlink_to(path)
    if not link.with_suffix(suffix).exists():
        subprocess.run([str(word) for word in command(link)], check=True, capture_output=True)
    return link.with_suffix(suffix)


def load_ncnn(path: str, threads: int, shapes: Shapes, _hint: str) -> Inference:
    import ncnn

    inputs, expected = example_of(path, shapes)
    sizes = ",".join(str(list(value.shape)).replace(" ", "") for value in inputs.values())
    pnnx = Path(ncnn.__file__).parents[1] / "pnnx/pnnx"
    graph = converted(path, ".ncnn.param", lambda link: [pnnx, link, f"inputshape={sizes}", "fp16=0"])
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    if net.load_param(str(graph)) != 0:
        raise SystemExit("it cannot load what its converter wrote")
    net.load_model(str(graph.with_suffix(".bin")))
    tensors = [ncnn.Mat(value[0]).clone() for value in inputs.values()]

    def infer() -> list[Any]:
        extractor = net.create_extractor()
        for name, tensor in zip(net.input_names(), tensors, strict=True):
            extractor.input(name, tensor)
        return [extractor.extract(name)[1] for name in net.output_names()]

    require_right([np.array(result) for result in infer()], expected)
    return infer


def load_mnn(path: str, threads: int, shapes: Shapes, _hint: str) -> Inference:
    import MNN

    inputs, expected = example_of(path, shapes)
    # The package's own command also reports its use to a server.
    convert = [
        sys.executable,
        "-c",
        "import _tools, sys; _tools.mnnconvert(sys.argv)",
        "-f",
        "ONNX",
        "--bizCode",
        "x",
    ]
    saved = converted(
        path, ".mnn", lambda link: [*convert, "--modelFile", link, "--MNNModel", link.with_suffix(".mnn")]
    )
    interpreter = MNN.Interpreter(str(saved))
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    ports = {name: interpreter.getSessionInput(session, name) for name in inputs}
    for name, value in inputs.items():
        interpreter.resizeTensor(ports[name], value.shape)
    interpreter.resizeSession(session)

    def on_host(value: npt.NDArray[Any]) -> Any:
        return MNN.Tensor(value.shape, MNN.Halide_Type_Float, value, MNN.Tensor_DimensionType_Caffe)

    tensors = {name: on_host(value) for name, value in inputs.items()}
    outputs = list(interpreter.getSessionOutputAll(session).values())
    results = [on_host(np.zeros(port.getShape(), np.float32)) for port in outputs]

    def infer() -> None:
        for name, tensor in tensors.items():
            ports[name].copyFrom(tensor)
        interpreter.runSession(session)
        for port, result in zip(outputs, results, strict=True):
            port.copyToHostTensor(result)

    infer()
    require_right([result.getNumpyData() for result in results], expected)
    return infer


def time_runs(infer: Inference, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        infer()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    loaders = {"onnxruntime": load_onnxruntime, "openvino": load_openvino, "litert": load_litert}
    loaders |= {"ncnn": load_ncnn, "mnn": load_mnn}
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
