"""`sluice models`, against a server on the loopback interface."""

import ast
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest

from samples import DEVICES, assert_close, convolution_model, noise, run_onnxruntime


class Publisher(BaseHTTPRequestHandler):
    """Sends /file on to /storage, as model hubs do."""

    def do_GET(self):
        server = self.server
        server.requests += 1
        if self.path == "/file":
            self.send_response(302)
            self.send_header("Location", "/storage")
            self.end_headers()
            return
        self.send_response(server.status)
        self.send_header("Content-Length", len(server.body))
        self.end_headers()
        self.wfile.write(server.body[: server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Publisher) as http:
        http.requests, http.status, http.cut = 0, 200, None
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.shutdown()


@pytest.fixture
def publish(server, tmp_path, monkeypatch):
    """Serves the bytes, and lists them as "sample" in the catalogue in force."""

    def serve(body, **changes):
        server.body = body
        entry = {
            "name": "sample",
            "licence": "MIT",
            "url": f"http://127.0.0.1:{server.server_port}/file",
            "sha256": hashlib.sha256(body).hexdigest(),
            "bytes": len(body),
        }
        (tmp_path / "catalogue.json").write_text(json.dumps({"models": [entry | changes]}))

    monkeypatch.setenv("SLUICE_CATALOGUE", str(tmp_path / "catalogue.json"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return serve


@pytest.fixture
def model(tmp_path):
    return convolution_model(tmp_path / "model.onnx")


def test_the_shipped_catalogue_has_open_licences_and_secure_addresses(sluice):
    entries = json.loads(sluice("models", "list", "--json").stdout)
    table = sluice("models", "list").stdout
    assert "detr-resnet-50" in [entry["name"] for entry in entries]
    for entry in entries:
        assert entry["licence"] in ("Apache-2.0", "MIT", "BSD-3-Clause")
        assert entry["url"].startswith("https://")
        assert entry["path"] is None
        assert entry["name"] in table


def test_a_pulled_model_runs_by_name(sluice, infer, publish, server, model):
    publish(model.read_bytes())
    assert "sluice models pull sample" in sluice("inspect", "sample", status=1).stderr
    assert server.requests == 0

    result = sluice("models", "pull", "sample")
    path = Path(result.stdout.strip())
    assert "100%" in result.stderr
    assert path.read_bytes() == model.read_bytes()
    assert json.loads(sluice("models", "list", "--json").stdout)[0]["path"] == str(path)
    inputs = {"x": noise(1, 3, 24, 20)}
    assert_close(infer("sample", inputs), run_onnxruntime(model, inputs))

    server.requests = 0
    assert sluice("models", "pull", "sample").stdout == result.stdout
    assert server.requests == 0


def test_a_file_wins_over_a_name(sluice, publish, model, tmp_path):
    publish(b"never pulled")
    model.rename(tmp_path / "sample")
    assert json.loads(sluice("inspect", "sample", "--json", cwd=tmp_path).stdout)["commands"]


def test_an_element_says_how_to_pull(gst_launch):
    result = gst_launch(
        "videotestsrc num-buffers=1 ! sluicedetect model=detr-resnet-50 ! fakesink", status=None
    )
    assert result.returncode > 0
    assert "sluice models pull detr-resnet-50" in result.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"body": b"A" * 1000}, "SHA-256"),
        ({"body": b"a" * 999}, "SHA-256"),
        ({"body": b"a" * 1001}, "more than the expected 1000 bytes"),
        ({"cut": 500}, "500 bytes"),
        ({"status": 404}, "404"),
    ],
)
def test_a_bad_download_leaves_nothing(sluice, publish, server, cache_dir, fault, message):
    publish(b"a" * 1000)
    vars(server).update(fault)
    assert message in sluice("models", "pull", "sample", status=1).stderr
    assert not list((cache_dir / "models").iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "other"}, "sluice models list"),
        ({"name": "../sample"}, "catalogue.json"),
        ({"bytes": "many"}, "catalogue.json"),
        ({"bytes": 1 << 40}, "limit"),
        ({"exporter": "unheard-of"}, "unheard-of"),
    ],
)
def test_a_bad_entry_is_refused_before_any_download(sluice, publish, server, changes, message):
    publish(b"a", **changes)
    assert message in sluice("models", "pull", "sample", status=1).stderr
    assert server.requests == 0


def small_detr_weights():
    """The tensors of the published DETR, with one narrow block to a stage and one layer to a stack."""
    layers, norms = {}, {}
    backbone = "model.backbone.conv_encoder.model"
    layers[f"{backbone}.conv1"], norms[f"{backbone}.bn1"] = (8, 3, 7, 7), 8
    for block in (f"{backbone}.layer{stage}.0" for stage in range(1, 5)):
        for index, size in enumerate((1, 3, 1), 1):
            layers[f"{block}.conv{index}"], norms[f"{block}.bn{index}"] = (8, 8, size, size), 8
        layers[f"{block}.downsample.0"], norms[f"{block}.downsample.1"] = (8, 8, 1, 1), 8
    for stack, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        layer = f"model.{stack}.layers.0"
        layers |= {f"{layer}.{a}.{p}_proj": (32, 32) for a in attentions for p in ("q", "k", "v", "out")}
        layers |= {f"{layer}.fc1": (48, 32), f"{layer}.fc2": (32, 48)}
        norms |= {f"{layer}.{part}_layer_norm": 32 for part in (*attentions, "final")}
    norms["model.decoder.layernorm"] = 32
    layers |= {
        "model.input_projection": (32, 8, 1, 1),
        "model.query_position_embeddings": (10, 32),
        "class_labels_classifier": (92, 32),
        "bbox_predictor.layers.0": (32, 32),
        "bbox_predictor.layers.1": (4, 32),
    }
    tensors = {}
    for seed, (name, shape) in enumerate(layers.items()):
        tensors[f"{name}.weight"] = noise(*shape, seed=seed, scale=np.prod(shape[1:]) ** -0.5)
        tensors[f"{name}.bias"] = noise(shape[0], seed=seed, scale=0.1)
    for seed, (name, size) in enumerate(norms.items()):
        for part, centre in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{name}.{part}"] = centre + noise(size, seed=seed, scale=0.1)
    return tensors


def safetensors(tensors):
    index, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors.items():
        index[name] = {
            "dtype": "F32",
            "shape": tensor.shape,
            "data_offsets": [len(data), len(data) + tensor.nbytes],
        }
        data += tensor.tobytes()
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + data


@pytest.mark.parametrize("device", DEVICES)
def test_detr_is_exported_and_runs(sluice, infer, publish, device):
    publish(safetensors({n: t.astype(np.float32) for n, t in small_detr_weights().items()}), exporter="detr")
    path = sluice("models", "pull", "sample").stdout.strip()

    exported = onnx.load(path)
    onnx.checker.check_model(exported, full_check=True)
    names = ast.literal_eval({item.key: item.value for item in exported.metadata_props}["names"])
    assert (len(names), names[1], names[90]) == (91, "person", "toothbrush")
    inputs = {"pixel_values": noise(1, 3, 384, 512)}
    assert_close(infer("sample", inputs, "--device", device), run_onnxruntime(path, inputs))


def test_a_failed_export_leaves_nothing(sluice, publish, cache_dir):
    publish(safetensors({}), exporter="detr")
    assert "conversion to ONNX failed" in sluice("models", "pull", "sample", status=1).stderr
    assert not list((cache_dir / "models").iterdir())
