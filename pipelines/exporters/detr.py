"""Writes DETR with a ResNet backbone as ONNX, from its publisher's safetensors file, without PyTorch.

The network is that of "End-to-End Object Detection with Transformers" (Carion et al., 2020). Depths and
widths are read from the weights. The input size is fixed, which makes the position embedding a constant.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import numpy.typing as npt
    import onnx
    from onnx import helper, numpy_helper
except ImportError as missing:
    sys.exit(f"{missing}: install python3-numpy and python3-onnx")

Array = npt.NDArray[Any]

HEADS = 8
EPSILON = 1e-5
BACKBONE = "model.backbone.conv_encoder.model"
BACKBONE_STRIDE = 32

# COCO's category ids. DETR has a column for each, even those COCO never used, and a last for "no object".
LABELS = (
    "N/A,person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,street sign,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,hat,backpack,"
    "umbrella,shoe,eye glasses,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,plate,wine glass,cup,fork,knife,spoon,bowl,"
    "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,"
    "mirror,dining table,window,desk,toilet,door,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,"
    "toaster,sink,refrigerator,blender,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)


def read_safetensors(path: Path) -> dict[str, Array]:
    """The float tensors. The file is an 8-byte length, a JSON index of that length, then the data."""
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    tensors = {}
    for name, entry in json.loads(contents[8:start]).items():
        if entry.get("dtype") == "F32":
            begin, end = entry["data_offsets"]
            tensors[name] = np.frombuffer(contents, "<f4", (end - begin) // 4, start + begin).reshape(
                entry["shape"]
            )
    return tensors


def position_embedding(rows: int, columns: int, width: int) -> Array:
    """[1, rows * columns, width]: sines and cosines of the row, then those of the column."""

    def waves(count: int) -> Array:
        channel = np.arange(width // 2)
        position = np.arange(1, count + 1) / count * 2 * np.pi
        angle = position[:, None] / 10000 ** (2 * (channel // 2) / len(channel))
        return np.where(channel % 2 == 0, np.sin(angle), np.cos(angle))

    halves = [np.repeat(waves(rows), columns, axis=0), np.tile(waves(columns), (rows, 1))]
    return np.concatenate(halves, axis=1)[None].astype(np.float32)


class Network:
    """Each method adds a layer's nodes and returns the name of its result."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self.queries = weights["model.query_position_embeddings.weight"][None]
        self.width: int = self.queries.shape[2]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def op(self, kind: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        name = name or f"{kind}_{len(self.nodes)}"
        operands = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        return name

    def numbered(self, prefix: str) -> Iterator[str]:
        index = 0
        while any(name.startswith(f"{prefix}.{index}.") for name in self.weights):
            yield f"{prefix}.{index}"
            index += 1

    def parameters(self, layer: str) -> tuple[Array, Array]:
        return self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, np.array(shape, np.int64))

    def conv(self, x: str, layer: str, norm: str, stride: int = 1) -> str:
        """A convolution with the frozen batch norm after it folded in."""
        gain, bias = self.parameters(norm)
        scale = gain / np.sqrt(self.weights[f"{norm}.running_var"] + EPSILON)
        kernel = self.weights[f"{layer}.weight"] * scale[:, None, None, None]
        shift = bias - self.weights[f"{norm}.running_mean"] * scale
        size = kernel.shape[2]
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.op("Conv", x, kernel, shift, name=layer, **window)

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.op("Relu", self.conv(x, f"{block}.conv1", f"{block}.bn1"))
        y = self.op("Relu", self.conv(y, f"{block}.conv2", f"{block}.bn2", stride))
        y = self.conv(y, f"{block}.conv3", f"{block}.bn3")
        if f"{block}.downsample.0.weight" in self.weights:
            x = self.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return self.op("Relu", self.op("Add", y, x))

    def backbone(self, x: str) -> str:
        """From a picture to [1, positions, width]."""
        x = self.op("Relu", self.conv(x, f"{BACKBONE}.conv1", f"{BACKBONE}.bn1", 2))
        x = self.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
        for stage in range(1, 5):
            for index, block in enumerate(self.numbered(f"{BACKBONE}.layer{stage}")):
                x = self.bottleneck(x, block, 2 if stage > 1 and index == 0 else 1)
        x = self.op("Conv", x, *self.parameters("model.input_projection"), kernel_shape=[1, 1])
        return self.op("Transpose", self.reshape(x, 1, self.width, -1), perm=[0, 2, 1])

    def linear(self, x: str, layer: str, scale: float = 1.0, name: str = "") -> str:
        matrix, bias = self.parameters(layer)
        return self.op("Add", self.op("MatMul", x, matrix.T * scale, name=layer), bias * scale, name=name)

    def norm(self, x: str, layer: str) -> str:
        return self.op("LayerNormalization", x, *self.parameters(layer), axis=-1, epsilon=EPSILON)

    def attend(self, x: str, layer: str, query: str, key: str, value: str) -> str:
        """Multi-head attention, added to `x` and normalised."""
        depth = self.width // HEADS

        def heads(y: str, order: list[int]) -> str:
            return self.op("Transpose", self.reshape(y, 1, -1, HEADS, depth), perm=order)

        query = heads(self.linear(query, f"{layer}.q_proj", depth**-0.5), [0, 2, 1, 3])
        key = heads(self.linear(key, f"{layer}.k_proj"), [0, 2, 3, 1])
        value = heads(self.linear(value, f"{layer}.v_proj"), [0, 2, 1, 3])
        y = self.op("MatMul", self.op("Softmax", self.op("MatMul", query, key), axis=-1), value)
        y = self.reshape(self.op("Transpose", y, perm=[0, 2, 1, 3]), 1, -1, self.width)
        return self.norm(self.op("Add", self.linear(y, f"{layer}.out_proj"), x), f"{layer}_layer_norm")

    def attend_to_self(self, x: str, layer: str, positions: str) -> str:
        placed = self.op("Add", x, positions)
        return self.attend(x, f"{layer}.self_attn", placed, placed, x)

    def feed_forward(self, x: str, layer: str) -> str:
        y = self.linear(self.op("Relu", self.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        return self.norm(self.op("Add", y, x), f"{layer}.final_layer_norm")

    def transformer(self, memory: str, positions: str) -> str:
        for layer in self.numbered("model.encoder.layers"):
            memory = self.feed_forward(self.attend_to_self(memory, layer, positions), layer)
        keys = self.op("Add", memory, positions)
        queries, x = self.constant(self.queries), self.constant(np.zeros_like(self.queries))
        for layer in self.numbered("model.decoder.layers"):
            x = self.attend_to_self(x, layer, queries)
            x = self.attend(x, f"{layer}.encoder_attn", self.op("Add", x, queries), keys, memory)
            x = self.feed_forward(x, layer)
        return self.norm(x, "model.decoder.layernorm")

    def predict(self, x: str) -> None:
        self.linear(x, "class_labels_classifier", name="logits")
        *hidden, last = self.numbered("bbox_predictor.layers")
        for layer in hidden:
            x = self.op("Relu", self.linear(x, layer))
        self.op("Sigmoid", self.linear(x, last), name="pred_boxes")


def export(weights: dict[str, Array], width: int, height: int) -> onnx.ModelProto:
    network = Network(weights)
    rows, columns = (-(-side // BACKBONE_STRIDE) for side in (height, width))
    positions = network.constant(position_embedding(rows, columns, network.width))
    network.predict(network.transformer(network.backbone("pixel_values"), positions))

    def port(name: str, *shape: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    labels = dict(enumerate(LABELS.split(",")))
    count = network.queries.shape[1]
    inputs = [port("pixel_values", 1, 3, height, width)]
    outputs = [port("logits", 1, count, len(labels) + 1), port("pred_boxes", 1, count, 4)]
    graph = helper.make_graph(network.nodes, "detr", inputs, outputs, network.constants)
    model = helper.make_model(
        graph, producer_name="sluice", ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    )
    helper.set_model_props(model, {"names": repr(labels)})
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--height", type=int, default=384)
    arguments = parser.parse_args()
    model = export(read_safetensors(arguments.weights), arguments.width, arguments.height)
    arguments.output.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
