"""The node tests that ship with the onnx package. Each gives the right answer or a refusal."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from cases import run_cases, write_inputs
from samples import DEVICES

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
MANUAL = Path(__file__).parents[2] / "docs/reference/importing.md"

EXCLUDED_TYPES = re.compile(r"STRING|FLOAT8.*|FLOAT4.*|U?INT[24]")
EXCLUDED_OPS = re.compile(r".*(Sequence(?!$)|ToSequence|FromSequence|Optional|Loss|Random|Bernoulli).*")
TRAINING_DOMAIN = "ai.onnx.preview.training"


@dataclass
class Case:
    name: str
    folder: Path
    in_scope: bool
    expected: list | None


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def has_plain_ports(graph):
    return all(
        port.type.HasField("tensor_type")
        and not EXCLUDED_TYPES.fullmatch(TensorProto.DataType.Name(port.type.tensor_type.elem_type))
        for port in (*graph.input, *graph.output)
    )


def is_in_scope(name, graph):
    """Not strings, sequences, optionals, training, loss or random ops, float8 or narrower types."""
    spells_out_a_loss = name.startswith(("test_nllloss", "test_sce_"))
    trains = "training" in name
    return (
        has_plain_ports(graph)
        and not spells_out_a_loss
        and not trains
        and not any(n.domain == TRAINING_DOMAIN or EXCLUDED_OPS.fullmatch(n.op_type) for n in nodes_of(graph))
    )


def read_tensors(source, kind):
    paths = sorted(source.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: int(p.stem.partition("_")[2]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def prepare(source, folder):
    folder.mkdir()
    (folder / "model.onnx").symlink_to(source / "model.onnx")
    graph = onnx.load(source / "model.onnx").graph
    if not has_plain_ports(graph):
        return Case(source.name, folder, False, None)
    write_inputs(folder, read_tensors(source, "input"))
    return Case(source.name, folder, is_in_scope(source.name, graph), read_tensors(source, "output"))


def difference(output, wanted):
    """With the tolerance of ONNX's own runner. Empty if there is none."""
    if output.dtype.kind == "V":
        output = output.view(wanted.dtype)
    if (output.dtype, output.shape) != (wanted.dtype, wanted.shape):
        return f"{output.dtype}{output.shape} for {wanted.dtype}{wanted.shape}"
    if wanted.dtype.kind in "iub":
        return "" if np.array_equal(output, wanted) else "other integers"
    relative = 2**-6 if wanted.dtype.name == "bfloat16" else 1e-3
    output, wanted = output.astype(np.float64), wanted.astype(np.float64)
    close = np.isclose(output, wanted, rtol=relative, atol=1e-7, equal_nan=True)
    return "" if close.all() else f"{output[~close][0]} for {wanted[~close][0]}, in {(~close).sum()} places"


def the_data_is_at_fault(name, output, wanted):
    """Such a case does not count as passed. test_onnx_ops.py holds both ops to ONNX Runtime."""
    if re.fullmatch(r"test_qlinearmatmul_.D_int8_.*", name):
        # The op must saturate, but the data wraps a value below -128 around.
        return bool((output[output != wanted] == -128).all())
    # The data has rounding noise of 2e-7 where the exact answer is 0.
    return name.startswith("test_dft_inverse") and np.allclose(output, wanted, rtol=1e-3, atol=1e-6)


def judge(case, result):
    """One of "passed", "refused", "disputed" and "wrong", and why."""
    if isinstance(result, str):
        return "refused", result
    if case.expected is None or len(result) != len(case.expected):
        return "wrong", "it has other outputs"
    differences = "; ".join(filter(None, map(difference, result, case.expected)))
    if differences and the_data_is_at_fault(case.name, result[0], case.expected[0]):
        return "disputed", differences
    return ("wrong", differences) if differences else ("passed", "")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("nodes")
    return [prepare(source, root / source.name) for source in sorted(CASES.iterdir())]


@pytest.fixture(scope="module", params=DEVICES)
def verdicts(request, cases, build_dir):
    results = run_cases(build_dir, request.param, [case.folder for case in cases])
    return [(case, *judge(case, result)) for case, result in zip(cases, results, strict=True)]


def test_no_case_gives_a_wrong_answer(verdicts):
    wrong = [f"{case.name}: {why}" for case, verdict, why in verdicts if verdict == "wrong"]
    assert not wrong, "\n".join(wrong)


def test_each_refusal_says_what_is_not_supported(verdicts):
    vague = [
        f"{case.name}: {why}"
        for case, verdict, why in verdicts
        if verdict == "refused" and "support" not in why
    ]
    assert not vague, "\n".join(vague)


def test_as_many_pass_as_the_manual_says(verdicts):
    in_scope = [(case, verdict, why) for case, verdict, why in verdicts if case.in_scope]
    failures = [f"{case.name}: {why}" for case, verdict, why in in_scope if verdict != "passed"]
    passed = len(in_scope) - len(failures)
    claimed, total = map(int, re.search(r"(\d+) of the (\d+)", MANUAL.read_text().replace(",", "")).groups())
    assert total == len(in_scope)
    assert passed >= claimed >= 0.9 * total, "\n".join(failures)
