"""Records what transformers and timm compute for tiny seeded networks and for image processors' settings.

The tests compare with the file that this writes, so they need no PyTorch. After adding a case, run it with
the Python that scripts/test-exports sets up, and with tests/ in PYTHONPATH.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from hugging_face import RECORDED, probed, seeded, textured_picture, weights_of, write_folder


def resnet11(**options: Any) -> Any:
    return tiny_timm("resnet11", timm.models.resnet.Bottleneck, **options)


def resnet12(**options: Any) -> Any:
    return tiny_timm("resnet12", timm.models.resnet.BasicBlock, **options)


def resnext11_2x32d(**options: Any) -> Any:
    return tiny_timm(
        "resnext11_2x32d", timm.models.resnet.Bottleneck, cardinality=2, base_width=32, **options
    )


def tiny_timm(name: str, block: Any, pretrained: bool = False, **options: Any) -> Any:
    sizes = {"layers": (1, 1, 1, 2), "channels": (4, 4, 8, 8)}
    return timm.models.build_model_with_cfg(timm.models.ResNet, name, False, block=block, **sizes, **options)


DETR = {"d_model": 16, "num_queries": 3, "num_labels": 2, "encoder_layers": 1, "decoder_layers": 2}
DETR |= {f"{s}coder_{k}": n for s in ("en", "de") for k, n in (("ffn_dim", 24), ("attention_heads", 2))}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 16], "depths": [1, 2]}
VIT = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 32, "patch_size": 8}
TIMM_BACKBONE = {"model_type": "timm_backbone", "backbone": "resnet11", "out_indices": [1, 2, 3, 4]}

# Name: transformers' class, or timm's name; the config; the picture's height and width.
NETWORKS: dict[str, tuple[str, dict[str, Any], list[int]]] = {
    "detr": ("DetrForObjectDetection", DETR | {"backbone_config": TIMM_BACKBONE}, [70, 97]),
    "detr-dilated": ("DetrForObjectDetection", DETR | {"backbone": "resnet11", "dilation": True}, [70, 97]),
    "detr-own-backbone": (
        "DetrForObjectDetection",
        DETR | {"backbone_config": RESNET | {"model_type": "resnet"}, "activation_function": "gelu"},
        [30, 41],
    ),
    "resnet": ("ResNetForImageClassification", RESNET | {"num_labels": 3}, [30, 41]),
    "resnet-early-stride": ("ResNetModel", RESNET | {"downsample_in_bottleneck": True}, [30, 41]),
    "resnet-basic": (
        "ResNetModel",
        RESNET | {"layer_type": "basic", "downsample_in_first_stage": True},
        [30, 41],
    ),
    "timm-basic": ("resnet12", {"num_classes": 3}, [70, 97]),
    "timm-resnext": ("resnext11_2x32d", {"num_classes": 0}, [70, 97]),
    "vit": ("ViTForImageClassification", VIT | {"intermediate_size": 20, "num_labels": 3}, [32, 32]),
    "vit-features": (
        "ViTModel",
        VIT | {"intermediate_size": 20, "qkv_bias": False, "image_size": 16},
        [16, 16],
    ),
    "dinov2": ("Dinov2Model", VIT, [17, 24]),
    "dinov2-classifier": ("Dinov2ForImageClassification", VIT | {"num_labels": 3}, [48, 40]),
}


def sides(height: int, width: int, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}height": height, f"{prefix}width": width}


# The model_type in config.json, and preprocessor_config.json. The first of each class has only its defaults.
MODEL_TYPES = (
    "beit bit clip conditional_detr convnext deformable_detr deit detr dinov3_vit dpt efficientnet levit"
)
MODEL_TYPES += " mobilenet_v1 mobilenet_v2 poolformer pvt rf_detr rt_detr segformer siglip vit yolos"
PROCESSORS: list[tuple[str, dict[str, Any]]] = [(name, {"do_resize": True}) for name in MODEL_TYPES.split()]
PROCESSORS += [
    ("mobilevit", {"size": 288}),
    ("vit", {"image_processor_type": "BlipImageProcessor"}),
    ("vit", {"image_processor_type": "ChineseCLIPImageProcessor"}),
    ("vit", {"size": 96, "do_normalize": False, "resample": 3}),
    ("vit", {"size": [64, 80], "do_rescale": False, "image_mean": [120, 110, 100], "image_std": 60}),
    ("vit", {"size": sides(50, 70), "rescale_factor": 0.5, "do_normalize": False, "resample": 0}),
    ("resnet", {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 100, "crop_pct": 0.9}),
    (
        "dinov2",
        {"image_processor_type": "BitImageProcessorFast", "size": {"shortest_edge": 127}, "crop_size": 98},
    ),
    ("clip", {"feature_extractor_type": "CLIPFeatureExtractor", "size": 75, "crop_size": 75}),
    ("poolformer", {"size": sides(90, 90), "crop_size": 90}),
    ("efficientnet", {"size": 60, "rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": False}),
    ("detr", {"feature_extractor_type": "DetrFeatureExtractor", "size": 90, "max_size": 100}),
    ("yolos", {"size": {"shortest_edge": 100, "longest_edge": 400}}),
    (
        "rt_detr",
        {"size": sides(96, 96, "max_"), "do_pad": True, "pad_size": sides(96, 96), "do_normalize": True},
    ),
]
TIMM_PROCESSORS: list[dict[str, Any]] = [
    {"input_size": [3, 96, 96], "crop_pct": 0.95, "interpolation": "bicubic"},
    {"input_size": [3, 75, 75], "crop_pct": 0.875, "interpolation": "bilinear", "mean": [0.5] * 3},
    {"input_size": [3, 64, 64], "crop_pct": 0.8, "interpolation": "bicubic", "crop_mode": "squash"},
]


def rounded(tensor: Any) -> Any:
    return [float(f"{value:.7g}") for value in tensor.flatten().tolist()]


def record_network(kind: str, config: dict[str, Any], size: list[int], folder: Path) -> dict[str, Any]:
    pixels = torch.from_numpy(seeded("pixels", [2, 3, *size]))
    if kind.islower():
        network = timm.create_model(kind, **config)
        shapes = {name: list(tensor.shape) for name, tensor in network.state_dict().items()}
        network.load_state_dict({name: torch.from_numpy(seeded(name, s)) for name, s in shapes.items()})
        config, outputs = config | {"architecture": kind}, [network.eval()(pixels)]
    else:
        # Saving and loading gives the names that a user's file has.
        model = getattr(transformers, kind)
        model(model.config_class(**config)).save_pretrained(folder)
        shapes = {
            name: list(tensor.shape) for name, tensor in load_file(folder / "model.safetensors").items()
        }
        config = config | {"model_type": model.config_class.model_type, "architectures": [kind]}
        result = model.from_pretrained(write_folder(folder, weights_of({"shapes": shapes}), config=config))(
            pixels
        )
        outputs = [result[name] for name in ("logits", "pred_boxes") if name in result]
        outputs = outputs or [result.pooler_output.flatten(1) if kind == "ResNetModel" else result[0]]
    recorded = [{"shape": list(output.shape), "values": rounded(output)} for output in outputs]
    return {"config": config, "shapes": shapes, "size": size, "outputs": recorded}


def record_processor(pixels: Any, **files: Any) -> dict[str, Any]:
    return {
        "files": files,
        "shape": list(pixels.shape),
        "values": rounded(pixels.flatten()[probed(pixels.numel())]),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    for network in (resnet11, resnet12, resnext11_2x32d):
        timm.models.register_model(network)
    picture = Image.fromarray(textured_picture())
    networks, processors = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in NETWORKS.items():
            networks.append(f'"{name}":' + compact(record_network(*case, Path(scratch, name))))
        for model_type, settings in PROCESSORS:
            files = {"config": {"model_type": model_type}, "preprocessor_config": settings}
            processor = AutoImageProcessor.from_pretrained(write_folder(Path(scratch), None, **files))
            processors.append(record_processor(processor(picture, return_tensors="pt").pixel_values, **files))
    for settings in TIMM_PROCESSORS:
        transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=settings))
        processors.append(record_processor(transform(picture)[None], config={"pretrained_cfg": settings}))
    lines = [",\n".join(networks), ",\n".join(map(compact, processors))]
    RECORDED.write_text('{{"networks":{{\n{}\n}},"processors":[\n{}\n]}}\n'.format(*lines))


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    main()
