"""Downloads published models as folders, and saves what their publishers' own code makes of real pictures.

scripts/test-exports runs this, and then slow_test_folders.py.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

PICTURES = ["astronaut.png", "cat.png", "coffee.png", "vehicle.png"]
TASKS: dict[str, Any] = {
    "google/vit-base-patch16-224": "image-classification",
    "microsoft/resnet-50": "image-classification",
    "facebook/dinov2-small": "image-feature-extraction",
    "facebook/detr-resnet-50": "object-detection",
}


def export(pipeline: Any, folder: Path) -> None:
    """Lays out an ONNX export as Optimum does."""
    pipeline.model.config.save_pretrained(folder)
    pipeline.image_processor.save_pretrained(folder)
    example = torch.zeros(1, 3, 224, 224)
    names = list(pipeline.model(example))
    options = {"input_names": ["pixel_values"], "output_names": names, "opset_version": 17, "dynamo": False}
    torch.onnx.export(pipeline.model, (example,), folder / "model.onnx", **options)


def timm_results(name: str, pictures: list[Any]) -> list[Any]:
    network = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    best = [network(transform(picture)[None])[0].softmax(0).topk(5) for picture in pictures]
    return [[{"label": str(int(i)), "score": float(s)} for s, i in zip(*top, strict=True)] for top in best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("media", type=Path)
    parser.add_argument("folder", type=Path, help="gets pipelines.json, detr.npz and the ONNX exports")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    pictures = [Image.open(arguments.media / name).convert("RGB") for name in PICTURES]
    report = {}
    for name in [*TASKS, "timm/resnet18.a1_in1k"]:
        folders = {"safetensors": snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])}
        if name not in TASKS:
            results = timm_results(name, pictures)
        else:
            pipeline = transformers.pipeline(TASKS[name], model=folders["safetensors"], device="cpu")
            if TASKS[name] == "object-detection":
                pixels = pipeline.image_processor(
                    pictures[1].resize((640, 480)), return_tensors="pt"
                ).pixel_values
                outputs = pipeline.model(pixels)
                np.savez(
                    arguments.folder / "detr.npz",
                    pixels=pixels,
                    logits=outputs.logits,
                    boxes=outputs.pred_boxes,
                )
                report[name] = {"folders": folders}
                continue
            results = [pipeline(picture) for picture in pictures]
            if TASKS[name] == "image-feature-extraction":
                results = [tokens[0][0] for tokens in results]
            export(pipeline, arguments.folder / name)
            folders["onnx"] = str((arguments.folder / name).resolve())
        report[name] = {"folders": folders, "results": dict(zip(PICTURES, results, strict=True))}
    (arguments.folder / "pipelines.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
