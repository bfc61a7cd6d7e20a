"""What `meson install` gives: the examples, Python, the exported symbols, the man page and the completion."""

import json
import re
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime
import pytest
from onnx import helper

from conftest import ROOT, run
from elements.marker_model import write_marker
from samples import convolution_model, save_model

HERE = Path(__file__).parent
SYSTEM_PYTHON = "/usr/bin/python3"  # the one that has PyGObject
LEFTS = [4, 8, 12, 16, 20, 24]


@pytest.fixture(scope="module")
def installed(build_dir, tmp_path_factory):
    """A staged copy, and an environment in which nothing else of Sluice can be found."""
    stage = tmp_path_factory.mktemp("installed")
    run(["meson", "install", "-C", build_dir, "--no-rebuild", "--destdir", stage])

    def find(pattern):
        return next(path for path in stage.rglob(pattern) if path.is_file())

    for description in stage.rglob("*.pc"):
        description.write_text(description.read_text().replace("prefix=/", f"prefix={stage}/", 1))
    env = {
        "LD_LIBRARY_PATH": find("libsluice.so").parent,
        "PKG_CONFIG_PATH": find("sluice.pc").parent,
        "GST_PLUGIN_PATH": find("libgstsluice.so").parent,
        "GST_REGISTRY": stage / "registry.bin",
        "GI_TYPELIB_PATH": find("Sluice-0.typelib").parent,
        "PYTHONPATH": f"{find('Sluice.py').parents[2]}:{sysconfig.get_path('platlib')}",
    }

    def build(name, *packages):
        flags = run(["pkg-config", "--cflags", "--libs", *packages], env=env).stdout.split()
        compiler = ["gcc", "-std=c99"] if name.endswith(".c") else ["g++", "-std=c++17"]
        program = stage / Path(name).stem
        run(
            [*compiler, "-Wall", "-Wextra", "-Werror", find(f"examples/{name}"), *flags, "-o", program],
            env=env,
        )
        return program

    return SimpleNamespace(find=find, env=env, build=build)


@pytest.fixture
def marker(tmp_path):
    return write_marker(tmp_path / "a marker.onnx")


@pytest.fixture
def frames():
    """A red square of 16 pixels that moves right."""
    pictures = np.zeros((len(LEFTS), 64, 64, 3), np.uint8)
    for picture, left in zip(pictures, LEFTS, strict=True):
        picture[8:24, left : left + 16, 0] = 255
    return pictures


@pytest.fixture
def clip(tmp_path, frames):
    path = tmp_path / "clip.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"FFV1"), 10, (64, 64))
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path


def piped(source, *command):
    return ["sh", "-c", 'exec "$@" < "$0"', source, *command]


def test_cpp_with_its_own_frames_needs_no_plugin_path(installed, marker, frames, tmp_path):
    program = installed.build("frames.cpp", "sluice")
    frames.tofile(tmp_path / "frames.rgb")
    env = installed.env | {"GST_PLUGIN_PATH": "", "GST_REGISTRY": tmp_path / "registry.bin"}
    env |= {"GST_PLUGIN_SYSTEM_PATH": tmp_path / "stock"}
    (tmp_path / "stock").mkdir()
    stock = Path(run(["pkg-config", "--variable=pluginsdir", "gstreamer-1.0"]).stdout.strip())
    (tmp_path / "stock/libgstapp.so").symlink_to(stock / "libgstapp.so")
    done = run(piped(tmp_path / "frames.rgb", program, marker, 64, 64), env=env)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [row[:2] + row[3:] for row in rows] == [
        [str(number), "red", str(left), "8", "16", "16"] for number, left in enumerate(LEFTS)
    ]
    assert rows[-1][2] == "1"
    assert "absent.onnx" in run([program, "absent.onnx", 64, 64], env=env, status=1).stderr


def test_cpp_with_its_own_samples(installed, data, gst_launch, tmp_path):
    speech, model = data / "media/speech_60s.wav", data / "models/silero_vad.onnx"
    decode = ["filesrc", f"location={speech}", "! wavparse ! audioconvert ! audioresample !"]
    gst_launch(
        *decode, "audio/x-raw,format=S16LE,rate=16000,channels=1 ! filesink", f"location={tmp_path}/raw"
    )
    records = gst_launch(*decode, "sluiceaudiodetect", f"model={model}", "! sluicepublish ! fakesink").stdout
    events = [event for line in records.splitlines() for event in json.loads(line)["events"]]
    expected = np.array([(event["start"], event["end"]) for event in events])
    assert len(events) > 5

    done = run(
        piped(tmp_path / "raw", installed.build("samples.cpp", "sluice"), model, 16000), env=installed.env
    )
    assert {line.split()[0] for line in done.stdout.splitlines()} == {"speech"}
    assert np.loadtxt(done.stdout.splitlines(), usecols=(1, 2)) == pytest.approx(expected, abs=1e-3)

    seen = in_python(installed, "listen", model, speech)
    for source in ("windows", "messages"):
        assert np.array([(one["start"], one["end"]) for one in seen[source]]) == pytest.approx(
            expected, abs=1e-3
        )
    assert seen["scores"][:1000] == pytest.approx(
        np.loadtxt(data / "expected/speech_60s_silero.txt")[:1000], abs=1e-4
    )


def test_cmake_finds_the_package(installed, marker, frames, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\nfind_package(Sluice 0.1 REQUIRED)\n"
        f"add_executable(app {installed.find('examples/frames.cpp')})\n"
        "target_link_libraries(app Sluice::sluice)\n"
    )
    run(
        ["cmake", "-GNinja", "-B", "app", f"-DCMAKE_PREFIX_PATH={installed.find('bin/sluice').parents[1]}"],
        cwd=tmp_path,
    )
    run(["cmake", "--build", "app"], cwd=tmp_path)
    frames.tofile(tmp_path / "frames.rgb")
    done = run(piped(tmp_path / "frames.rgb", tmp_path / "app/app", marker, 64, 64), env=installed.env)
    assert [int(line.split()[3]) for line in done.stdout.splitlines()] == LEFTS


def test_the_cookbooks_scripts_are_installed(installed, marker, clip):
    done = run([installed.find("launch/many-streams.sh"), marker, clip], env=installed.env)
    assert [json.loads(line)["objects"][0]["x"] for line in done.stdout.splitlines()] == LEFTS


def test_c_with_an_appsink(installed, marker, clip):
    done = run(
        [installed.build("appsink.c", "sluice-meta", "gstreamer-app-1.0"), marker, clip], env=installed.env
    )
    assert done.stdout.splitlines() == [
        f"{n} red 1.000 {left}.0 8.0 16.0 16.0" for n, left in enumerate(LEFTS)
    ]


def test_a_custom_decoder(installed, clip, tmp_path):
    """The heat of a cell is its redness, so a peak needs a square that covers a cell."""
    nodes = [
        helper.make_node("Conv", ["image", "red"], ["heat"], strides=[8, 8], pads=[8, 0, 0, 0]),
        helper.make_node("Conv", ["heat", "none", "cells"], ["sizes"]),
    ]
    red = np.zeros((1, 3, 16, 8), np.float32)
    red[0, 0] = 1 / (255 * 128)
    constants = {"red": red, "none": np.zeros((2, 1, 1, 1), np.float32), "cells": np.float32([1, 2])}
    outputs = {"heat": [1, 1, 8, 8], "sizes": [1, 2, 8, 8]}
    model = save_model(tmp_path / "centres.onnx", nodes, {"image": [1, 3, 64, 64]}, outputs, constants)
    model.with_suffix(".toml").write_text('[detect]\ndecoder = "peaks"\nthreshold = 0.9\nlabels = ["spot"]\n')
    done = run([installed.build("decoder.cpp", "sluice"), model, clip], env=installed.env)
    first = json.loads(done.stdout.splitlines()[0])["objects"]
    assert [[one[key] for key in ("label", "x", "y", "w", "h")] for one in first] == [["spot", 8, 12, 8, 16]]
    assert len(done.stdout.splitlines()) == len(LEFTS)


def test_python_adds_results_in_a_probe(installed, marker, clip):
    done = run([SYSTEM_PYTHON, installed.find("examples/probe.py"), marker, clip], env=installed.env)
    objects = [json.loads(line)["objects"][0] for line in done.stdout.splitlines()]
    assert [(one["x"], one["attributes"]["posture"]["label"]) for one in objects] == [
        (x, "lying") for x in LEFTS
    ]
    assert not done.stderr


def in_python(installed, *words):
    env = installed.env | {"G_DEBUG": "fatal-warnings"}
    return json.loads(run([SYSTEM_PYTHON, HERE / "python_app.py", *words], env=env).stdout)


@pytest.mark.parametrize("order", ["sluice,onnx,onnxruntime,cv2", "cv2,onnxruntime,onnx,sluice"])
def test_python_beside_other_engines(installed, order, frames, tmp_path):
    model = convolution_model(tmp_path / "net.onnx", size=(64, 64))
    cv2.imwrite(str(tmp_path / "picture.png"), frames[0, ..., ::-1])
    seen = in_python(installed, "beside", order, model, tmp_path / "picture.png")
    expected = onnxruntime.InferenceSession(model).run(
        None, {"x": frames[:1].transpose(0, 3, 1, 2).astype("f4")}
    )
    for engine in ("sluice", "onnxruntime"):
        assert np.array(seen[engine]) == pytest.approx(expected[0], rel=1e-4, abs=1e-4)
    assert seen["nodes"] == 6


def test_python_reads_what_records_hold(installed, marker, clip, tmp_path):
    colours = [helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[2, 2], strides=[2, 2])]
    segmenter = save_model(tmp_path / "parts.onnx", colours, {"x": [1, 3, 64, 64]}, {"y": [1, 3, 32, 32]}, {})
    segmenter.with_suffix(".toml").write_text(
        '[input]\nchannels = "bgr"\n[segment]\nlabels = ["a", "b", "red"]\n'
    )
    (tmp_path / "zones.toml").write_text(
        '[[line]]\nname = "gate"\npoints = [[22, 0], [22, 64]]\ninertia = 1\n'
    )
    seen = in_python(
        installed, "read", marker, segmenter, tmp_path / "zones.toml", clip, tmp_path / "out.jsonl"
    )
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    for frame, record, left in zip(seen["frames"], records, LEFTS, strict=True):
        assert frame["boxes"] == [[left, 8, 16, 16]]
        assert frame["events"] == record["events"]
        assert frame["counts"][0]["out"] == record["counts"]["gate"]["out"]
        assert frame["labels"] == ["a", "b", "red"]
        runs = record["masks"]["parts"]["runs"]
        assert np.ravel(frame["mask"]).tolist() == np.repeat(runs[::2], runs[1::2]).tolist()
        assert np.unique(frame["mask"]).tolist() == [0, 2]
    crossings = [
        event | {"pts": record["pts"], "stream": "yard"} for record in records for event in record["events"]
    ]
    assert len(crossings) == 1
    assert seen["messages"] == crossings


def test_python_reads_depth(installed, clip, frames, tmp_path):
    brightest = [helper.make_node("ReduceMax", ["x"], ["y"], axes=[1])]
    model = save_model(tmp_path / "depth.onnx", brightest, {"x": [1, 3, 64, 64]}, {"y": [1, 1, 64, 64]}, {})
    model.with_suffix(".toml").write_text('[input]\nrange = [0, 255]\n[transform]\ndecoder = "depth"\n')
    for seen, frame in zip(in_python(installed, "depths", model, clip), frames, strict=True):
        assert seen["area"] == [0, 0, 64, 64]
        assert np.array(seen["cells"]) == pytest.approx(frame.max(axis=2), abs=1)


def test_python_gets_back_what_it_adds(installed):
    assert in_python(installed, "round_trip") == "done"


def test_only_the_public_symbols_are_exported(installed, tmp_path):
    """Add to the list with the API. A line that goes or changes breaks programs: that needs a new soname."""
    found = []
    for name in ("libgstsluice.so", "libsluice-meta.so.0", "libsluice.so.0"):
        library = installed.find(name)
        assert f"Library soname: [{name}]" in run(["readelf", "-d", library]).stdout
        symbols = run(["nm", "-DC", "--defined-only", "--format=just-symbols", library]).stdout
        symbols = re.sub(r"std::__cxx11::basic_string<char, [^>]*>, [^>]*> >", "string", symbols)
        symbols = re.sub(r"sluice::v1::|std::|\[abi:cxx11\]", "", symbols)
        found += [f"# {name}", *sorted(set(symbols.splitlines()))]
    (tmp_path / "exports.txt").write_text("\n".join(found) + "\n")
    assert found == (HERE / "exports.txt").read_text().splitlines(), f"they are in {tmp_path}/exports.txt"


def test_every_property_is_explained(installed):
    def inspect(name):
        return run(["gst-inspect-1.0", name], env=installed.env).stdout

    elements = re.findall(r"^  (sluice\w+): ", inspect("sluice"), re.M)
    assert len(elements) >= 11
    stock = {"name", "parent", "blocksize", "do-timestamp", "num-buffers", "typefind", "automatic-eos"}
    for element in elements:
        properties = re.findall(
            r"^  ([\w-]+) *: (.*)\n +flags:", inspect(element).split("Element Properties")[1], re.M
        )
        assert {name for name, _ in properties} - stock, element
        assert [name for name, text in properties if name not in stock and len(text.split()) < 4] == [], (
            element
        )


def command_tree(program, *words):
    """Every command's words, with its flags and subcommands."""
    text = run([program, *words, "--help"]).stdout
    subcommands = re.findall(r"^  (\w+)", text.partition("\nSubcommands:")[2], re.M)
    flags = ",".join(re.findall(r"^  (-\S+)", text, re.M)).split(",")
    yield words, flags, subcommands
    for subcommand in subcommands:
        yield from command_tree(program, *words, subcommand)


def test_the_man_page_and_the_completion_cover_every_command(installed, sluice_path):
    page = run(["groff", "-man", "-Tascii", "-P-cbou", "-rLL=500n", "-ww", installed.find("sluice.1")])
    assert not page.stderr
    sections = dict(re.findall(r"^   (\w[\w ]*)\n((?:    .*\n|\n)*)", page.stdout, re.M))
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _sluice "$1"; echo "${COMPREPLY[@]}"'

    def complete(*words):
        return run(
            ["bash", "-c", script, installed.find("completions/sluice"), sluice_path, *words]
        ).stdout.split()

    tree = list(command_tree(sluice_path))
    assert len(tree) >= 12
    for words, flags, subcommands in tree:
        assert complete(*words, "-") == flags
        assert complete(*words, "") == subcommands
        if not subcommands:
            explained = re.findall(r"(?:^ +|, )(--?[a-z][\w-]*)", sections[" ".join(words)], re.M)
            assert explained == [flag for flag in flags if flag not in ("-h", "--help")]
    assert complete("bench", "--precision", "b") == ["bf16"]
    assert complete("bench", "--device", "ref") == ["reference"]


def test_it_configures_as_a_subproject_without_gstreamer(tmp_path):
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects/sluice").symlink_to(ROOT)
    for file in (ROOT / "pipelines/examples/subproject").iterdir():
        (tmp_path / file.name).symlink_to(file)
    run(
        ["meson", "setup", "build", "--force-fallback-for=sluice", "-Dsluice:gstreamer=disabled"],
        cwd=tmp_path,
    )
    run(["ninja", "-C", "build", "tensors.p/tensors.cpp.o"], cwd=tmp_path)
    commands = json.loads((tmp_path / "build/compile_commands.json").read_text())
    kernel = next(entry["command"] for entry in commands if entry["file"].endswith("simd/gemm.cpp"))
    assert re.findall(r" -O\w", kernel)[-1] == " -O2"
    assert "-std=c++20" in kernel
    assert not [entry for entry in commands if "/tests/" in entry["file"]]
