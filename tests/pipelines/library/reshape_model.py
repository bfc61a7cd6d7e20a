"""Writes a model that doubles "x" and gives it the shape that "sizes" holds: reshape_model.py OUTPUT.onnx"""

import sys
from pathlib import Path

from elements.marker_model import Graph, message, port

INT64 = 7

graph = Graph()
graph.node("Reshape", graph.node("Mul", "x", 2), "sizes", output="y")
sizes = message((1, "sizes"), (2, message((1, message((1, INT64), (2, message((1, message((1, 2))))))))))
ports = [(11, port("x", ["count"])), (11, sizes), (12, port("y", ["rows", "columns"]))]
Path(sys.argv[1]).write_bytes(message((1, 7), (7, message(*graph.fields, *ports)), (8, message((2, 13)))))
