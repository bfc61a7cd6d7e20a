"""Writes small TFLite files with LiteRT's own schema, and runs them on its interpreter.

file = TfliteFile()
x = file.input(noise(1, 8, 8, 3))
y = file.op("CONV_2D", [x, weights, None], options("Conv2D", strideW=1, strideH=1))
path = file.save(tmp_path / "model.tflite", [y])
expected = run_litert(path, file.feeds)
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


@dataclass
class Value:
    """A tensor of a subgraph. `table` is the schema's object, for a test to change."""

    index: int
    table: schema.TensorT


def options(name, **fields):
    """options("Pool2D", strideW=2) is that table of the schema, with the fields in its spelling."""
    table = getattr(schema, f"{name}OptionsT")()
    for field, value in fields.items():
        assert hasattr(table, field), field
        setattr(table, field, value)
    return table


def tensor_type(kind):
    """From a NumPy type, or the schema's own name for one that NumPy lacks, such as "RESOURCE"."""
    return getattr(schema.TensorType, kind if isinstance(kind, str) else np.dtype(kind).name.upper())


class Subgraph:
    def __init__(self, model):
        self.model = model
        self.index = len(model.subgraphs)
        self.table = schema.SubGraphT()
        self.table.tensors, self.table.inputs, self.table.outputs, self.table.operators = [], [], [], []
        self.feeds = {}  # the array of each input, by name
        model.subgraphs.append(self.table)

    def tensor(self, kind=np.float32, shape=(), name=None, scale=None, zero=0, axis=0):
        """With `scale`, one number or one for each index on `axis`, it is quantised."""
        table = schema.TensorT()
        table.name = name or f"t{len(self.table.tensors)}"
        table.type, table.shape = tensor_type(kind), list(shape)
        if scale is not None:
            table.quantization = schema.QuantizationParametersT()
            table.quantization.scale = np.float32(scale).reshape(-1)
            table.quantization.zeroPoint = np.full(np.size(scale), zero, np.int64)
            table.quantization.quantizedDimension = axis
        self.table.tensors.append(table)
        return Value(len(self.table.tensors) - 1, table)

    def input(self, array, **details):
        """An input with the type and shape of `array`."""
        value = self.tensor(array.dtype, array.shape, **details)
        self.table.inputs.append(value.index)
        self.feeds[value.table.name] = array
        return value

    def buffer(self, data):
        table = schema.BufferT()
        table.data = np.frombuffer(data, np.uint8)
        self.model.buffers.append(table)
        return len(self.model.buffers) - 1

    def constant(self, array, **details):
        """Python's numbers, and lists of them, become int32 or float32."""
        if not isinstance(array, np.ndarray | np.generic):
            array = np.array(array, np.float32 if np.array(array).dtype.kind == "f" else np.int32)
        value = self.tensor(array.dtype, array.shape, **details)
        value.table.buffer = self.buffer(array.tobytes())
        return value

    def op(self, name, inputs, table=None, to=np.float32, custom_options=None):
        """Adds an op; a name that is no builtin's is a custom op's.

        An input is a Value, data for a constant, or None. `to` is the result, as a Value or a type, or a
        list of those. LiteRT works the shapes of results out for itself.
        """
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = name
        self.model.operatorCodes.append(code)

        operands = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        wanted = to if isinstance(to, list) else [to]
        results = [y if isinstance(y, Value) else self.tensor(y) for y in wanted]
        op = schema.OperatorT()
        op.opcodeIndex = len(self.model.operatorCodes) - 1
        op.inputs = [-1 if x is None else x.index for x in operands]
        op.outputs = [y.index for y in results]
        kind = type(table).__name__.removesuffix("T")
        if hasattr(schema.BuiltinOptions2, kind):
            op.builtinOptions2Type, op.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), table
        elif table is not None:
            op.builtinOptionsType, op.builtinOptions = getattr(schema.BuiltinOptions, kind), table
        if custom_options is not None:
            op.customOptions = np.frombuffer(custom_options, np.uint8)
        self.table.operators.append(op)
        return results if isinstance(to, list) else results[0]

    def returns(self, outputs):
        self.table.outputs = [value.index for value in outputs]


class TfliteFile(Subgraph):
    """A model, and its main subgraph. `model` is the schema's object, for a test to change."""

    def __init__(self):
        model = schema.ModelT()
        model.version, model.operatorCodes, model.subgraphs, model.buffers = 3, [], [], [schema.BufferT()]
        super().__init__(model)

    def subgraph(self):
        """Another, for a branch or a loop."""
        return Subgraph(self.model)

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, path, outputs):
        self.returns(outputs)
        path.write_bytes(self.to_bytes())
        return path


def open_litert(path, reference=True):
    """`reference` takes LiteRT's plain kernels; else it is as users get it, with XNNPACK."""
    kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
    return Interpreter(model_path=str(path), num_threads=1, experimental_op_resolver_type=kernels)


def run_litert(path, feeds, reference=True):
    """The outputs in the model's order, for a dictionary of inputs of any shapes."""
    interpreter = open_litert(path, reference)
    inputs = {port["name"]: port["index"] for port in interpreter.get_input_details()}
    for name, array in feeds.items():
        interpreter.resize_tensor_input(inputs[name], array.shape)
    interpreter.allocate_tensors()
    for name, array in feeds.items():
        interpreter.set_tensor(inputs[name], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
