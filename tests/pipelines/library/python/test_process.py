"""The package among signals, forks, other libraries and the interpreter's exit."""

import inspect
import sys

import onnx
import pytest

from conftest import run

BLACK = "import numpy as np, sluice\nblack = np.zeros((64, 64, 3), np.uint8)\n"
ENDLESS = """<ir_version: 8, opset_import: ["": 17]> endless (float[64] x, bool go) => (float[64] y) {
    y = Loop("", go, x) <body = turn (int64 i, bool on, float[64] a) => (bool still, float[64] b) {
        still = Identity(on)
        b = Sin(a)
    }>
}"""


@pytest.mark.parametrize(
    "call",
    [
        "sluice.Model('endless.onnx').run([np.ones(64, 'f4'), np.array(True)])",
        "next(sluice.Pipeline('appsrc ! appsink'))",
        "sluice.Pipeline('videotestsrc ! sluicedetect model=marker.onnx ! fakesink').wait()",
        "all(r.width for r in sluice.Analyser('marker.onnx').stream(iter(lambda: sluice.Frame(black), 0)))",
    ],
)
def test_ctrl_c_interrupts_and_other_threads_run_meanwhile(program, tmp_path, call):
    onnx.save(onnx.parser.parse_model(ENDLESS), tmp_path / "endless.onnx")
    text = f"""import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
{BLACK}threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    print(len(sluice.Analyser('marker.onnx').run(black)))"""
    assert program(text).stdout == "0\n"


def test_a_forked_child_gets_an_error_and_can_exit(program):
    text = f"""{BLACK}import os, sys
def in_child(*calls):
    if os.fork() == 0:
        for call in calls:
            try:
                print(type(call()).__name__)
            except sluice.Error as error:
                print('forked' in str(error))
        sys.exit()
    assert os.wait()[1] == 0
in_child(lambda: sluice.Analyser('marker.onnx').run(black))
detector, pipeline = sluice.Analyser('marker.onnx'), sluice.Pipeline('videotestsrc ! appsink')
detector.run(black), next(pipeline)
in_child(lambda: detector.run(black), lambda: sluice.Model('marker.onnx'), lambda: list(pipeline))
print(len(detector.run(black)))"""
    assert program(text).stdout.split() == ["Results", "True", "True", "True", "0"]


def test_python_exits_cleanly_with_work_under_way(program):
    text = f"""{BLACK}import threading, time
detector = sluice.Analyser('marker.onnx')
def forever():
    while True:
        detector.run(black)
for _ in range(3):
    threading.Thread(target=forever, daemon=True).start()
launch = 'videotestsrc ! sluicedetect model=marker.onnx ! identity ! fakesink'
kept = sluice.Pipeline(launch, stages={{'identity': lambda results: results[:1]}})
kept.start()
sluice.Pipeline(launch, stages={{'identity': lambda results: time.sleep(0.01)}}).start()
time.sleep(0.2)"""
    for _ in range(3):
        assert not program(text).stderr


@pytest.mark.parametrize("order", ["sluice, onnx, onnxruntime, cv2", "cv2, onnxruntime, onnx, sluice"])
def test_it_runs_beside_other_engines(program, red_at, tmp_path, order):
    red_at(4).tofile(tmp_path / "red.rgb")
    text = f"""import {order}, numpy as np
pixels = cv2.flip(np.fromfile('red.rgb', np.uint8).reshape(64, 64, 3), 1)
results = sluice.Analyser('marker.onnx').run(pixels)
planes = pixels.transpose(2, 0, 1)[None].astype('f4')
theirs = onnxruntime.InferenceSession('marker.onnx').run(None, {{'image': planes}})
first = next(sluice.Pipeline('videotestsrc ! appsink'))
print(results.xyxy[0], theirs[0][0, 0], results.plot().shape, first.width)"""
    assert program(text).stdout == "[44.  8. 60. 24.] [44.  8. 60. 24.] (64, 64, 3) 320\n"


def test_models_work_where_gstreamer_cannot_be_loaded(package_path, marker, tmp_path):
    (tmp_path / "libgstreamer-1.0.so.0").write_text("not a library")
    text = f"""{BLACK}black[8:24, 4:20, 0] = 255
detector = sluice.Analyser('marker.onnx')
detector.run(black).save('a.png', draw='none')
print(detector.run('a.png').labels, 'libgst' in open('/proc/self/maps').read())
sluice.Pipeline('appsrc ! appsink')"""
    done = run(
        [sys.executable, "-c", text],
        1,
        {"PYTHONPATH": package_path, "LD_LIBRARY_PATH": tmp_path},
        cwd=tmp_path,
    )
    assert done.stdout == "['red'] False\n"
    assert "needs GStreamer" in done.stderr


def test_all_is_documented_and_the_stub_has_what_the_binding_has(sluice, package_path):
    for name in sluice.__all__:
        item = getattr(sluice, name)
        own = {
            key: one
            for key, one in vars(item).items()
            if inspect.isfunction(one) or isinstance(one, property)
        }
        assert [key for key, one in {name: item, **own}.items() if key[0] != "_" and not one.__doc__] == []
    stub = {}
    exec("from __future__ import annotations\n" + (package_path / "sluice/_native.pyi").read_text(), stub)
    for name, bound in vars(sluice.native).items():
        if inspect.isclass(bound):
            declared = {*dir(stub[name]), *inspect.get_annotations(stub[name])}
            assert {key for key in dir(bound) if key[0] != "_"} == {key for key in declared if key[0] != "_"}
