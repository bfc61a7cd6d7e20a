"""`sluice inspect --try`, on trained models that no shipped description knows any more."""

import json
import tomllib

import cv2
import numpy as np
import onnx
import pytest

from agreement import agreement
from graphs import text_model


def disguised(model, path):
    """The same network with other names for its ports, and its outputs in one more axis's worth of doubt."""
    export = onnx.load(model)
    weights = {tensor.name for tensor in export.graph.initializer}
    ports = [port for port in (*export.graph.input, *export.graph.output) if port.name not in weights]
    names = {port.name: f"port_{number}" for number, port in enumerate(ports)}
    for port in ports:
        port.name = names[port.name]
    for node in export.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    onnx.save(export, path)
    return path
