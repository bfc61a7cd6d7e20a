"""Exports published models to ONNX with PyTorch, as a user would. scripts/test-exports runs this."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

PICTURE = (1, 3, 224, 224)


def whisper_encoder() -> Any:
    return transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder


def mobilenet() -> Any:
    """With random weights: it serves for speed and for its ops."""
    network = timm.create_model("mobilenetv2_100")
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    network(torch.randn(8, *PICTURE[1:]))  # sets the batch norms, so that values keep a usual size
    return network


# File name: how to load the network, its input's shape, and its outputs' names.
MODELS: dict[str, tuple[Callable[[], Any], tuple[int, ...], list[str]]] = {
    "resnet50": (lambda: timm.create_model("resnet50.a1_in1k", pretrained=True), PICTURE, ["logits"]),
    "mobilenet_v2": (mobilenet, PICTURE, ["logits"]),
    "vit": (
        lambda: transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"),
        PICTURE,
        ["logits"],
    ),
    "detr": (
        lambda: transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"),
        (1, 3, 384, 512),
        ["logits", "pred_boxes"],
    ),
    "whisper_tiny_encoder": (whisper_encoder, (1, 80, 3000), ["last_hidden_state"]),
}


class Outputs(torch.nn.Module):
    """Picks named results from a network that returns a dictionary."""

    def __init__(self, network: Any, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, x: Any) -> Any:
        result = self.network(x)
        return result if torch.is_tensor(result) else tuple(result[name] for name in self.names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="files that are already there are kept")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, (load, shape, outputs) in MODELS.items():
        path = folder / f"{name}.onnx"
        if path.exists():
            continue
        torch.manual_seed(0)
        partial = path.with_suffix(".part")
        torch.onnx.export(
            Outputs(load(), outputs).eval(),
            (torch.randn(shape),),
            partial,
            input_names=["input"],
            output_names=outputs,
            opset_version=17,
            dynamo=False,
        )
        partial.rename(path)


if __name__ == "__main__":
    main()
