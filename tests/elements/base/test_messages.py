"""What an application sees on the bus, and a developer in the debug log and in gst-inspect."""

import http.server
import json
import os
import re
import threading
from pathlib import Path

import pytest

from conftest import run
from elements.marker_model import write_marker
from worker import wait_for

FRAMES = "videotestsrc num-buffers=40 ! video/x-raw,width=64,height=64"


@pytest.fixture
def model(tmp_path):
    return write_marker(tmp_path / "marker.onnx")


@pytest.fixture
def messages(gst_env):
    """messages("sluicedetect ...") gives [type, domain, code, text] for each warning and error."""

    def play(element, *more, source=FRAMES, env=None):
        # Without these, root reads any file.
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
        app = ["/usr/bin/python3", Path(__file__).with_name("bus_app.py"), f"{source} ! {element} ! fakesink"]
        said = run([*app, *more], prefix=prefix, env=gst_env | (env or {})).stdout
        return [json.loads(line) for line in said.splitlines()]

    return play


def only_error(messages):
    ((kind, domain, code, text),) = messages
    assert kind == "error"
    return f"{domain}/{code}", text


@pytest.mark.parametrize(
    ("element", "expected", "words"),
    [
        ("sluicedetect model={folder}/absent.onnx", "resource/not-found", "absent.onnx"),
        (
            "sluiceclassify model={model} description={folder}/absent.toml",
            "resource/not-found",
            "absent.toml",
        ),
        ("sluicezones config={folder}/absent.toml", "resource/not-found", "absent.toml"),
        ("sluicedetect model={model} labels-file={folder}", "resource/read", "{folder}"),
        ("sluicedetect", "resource/settings", "no model"),
        ("sluicedetect model={model} threshold=-0.5", "resource/settings", "threshold"),
        ("sluicedetect model={model} precision=f7", "resource/settings", "f7"),
        ("sluicezones", "resource/settings", "no zones"),
        ("sluiceoverlay draw=circles", "resource/settings", "circles"),
        ("sluicedetect model={model} device=opencl", "resource/open-read-write", "opencl"),
    ],
)
def test_the_code_says_what_is_wrong(messages, model, tmp_path, element, expected, words):
    names = {"model": model, "folder": tmp_path}
    (tmp_path / "no-drivers").mkdir()
    env = {"OCL_ICD_VENDORS": tmp_path / "no-drivers"}
    code, text = only_error(messages(element.format(**names), env=env))
    assert code == expected
    assert words.format(**names) in text


def test_a_model_that_may_not_be_read(messages, model):
    model.chmod(0)
    assert only_error(messages(f"sluicedetect model={model}"))[0] == "resource/not-authorized"


def test_a_damaged_model(messages, model):
    model.write_bytes(model.read_bytes()[:-40])
    assert only_error(messages(f"sluicedetect model={model}"))[0] == "library/init"


@pytest.mark.parametrize(("device", "kind"), [("opencl", "error"), ("opencl,cpu", "warning")])
def test_a_device_that_is_lost_while_playing(messages, model, build_dir, tmp_path, device, kind):
    env = {
        "OCL_ICD_VENDORS": "pocl.icd",
        "POCL_CACHE_DIR": build_dir / "pocl-cache",
        "LD_PRELOAD": build_dir / "tests/devices/libfaulty-opencl.so",
        "SLUICE_TEST_FAULTS": tmp_path,
    }
    (message,) = messages(f"sluicedetect model={model} device={device}", tmp_path / "error", env=env)
    assert message[:3] == [kind, "library", "failed"]


def test_a_warning_about_results_is_of_the_stream(messages, model):
    (message,) = messages(f"sluicedetect model={model} change-tolerance=auto device=reference")
    assert message[:3] == ["warning", "stream", "failed"]


def test_each_element_logs_under_its_own_name(gst_launch, model):
    line = (FRAMES, "! sluicedetect name=eye batch-size=4 batch-timeout=60000 inference-interval=2")
    line += (f"model={model}", "! sluicetrack name=memory ! fakesink")

    def log(level):
        said = gst_launch(*line, env={"GST_DEBUG": level, "GST_DEBUG_NO_COLOR": "1"}).stderr
        return [" ".join(match) for match in re.findall(r"(\w+) +(sluice\w*) \S+?:<(\w+)\S*> (.*)", said)]

    whole = "\n".join(log("sluice*:5"))
    for expected in (
        "INFO sluicedetect eye READY->PAUSED",
        "INFO sluice eye .* runs on cpu",
        "INFO sluicedetect eye caps video/x-raw.*width=.int.64",
        "DEBUG sluicedetect eye drain",
        "DEBUG sluicedetect eye .* in a batch of 4",
        "DEBUG sluicedetect eye .* is not due",
        "DEBUG sluicetrack memory eos event",
    ):
        assert re.search(expected, whole), whole
    assert {line.split()[1] for line in log("sluicetrack:5")} == {"sluicetrack"}
    assert log("sluice*:2") == []


def test_gst_inspect_shows_the_origin_and_a_category_for_each_element(gst_env, build_dir):
    options = json.loads((build_dir / "meson-info/intro-buildoptions.json").read_text())
    option = {entry["name"]: entry["value"] for entry in options}
    manual = Path(option["prefix"], option["datadir"], "doc/sluice").as_uri()
    shown = run(["gst-inspect-1.0", "sluice"], env=gst_env).stdout
    assert re.search(r"Origin URL +(.*)", shown)[1] == (option["package-origin"] or manual)
    elements = set(re.findall(r"^  (sluice\w+): ", shown, re.M))
    assert len(elements) >= 11
    env = gst_env | {"GST_DEBUG_NO_COLOR": "1"}
    categories = run(["gst-inspect-1.0", "--gst-debug-help"], env=env).stdout
    assert elements | {"sluice"} <= set(re.findall(r"^(sluice\w*) ", categories, re.M))


@pytest.mark.parametrize(
    ("source", "element", "expected"),
    [
        ("sluicesrc uri={folder}/absent.mp4", "identity", "not-found"),
        ("sluicesrc uri={folder}/private", "identity", "not-authorized"),
        ("sluicesrc uri={model}", "identity", "read"),
        ("sluicesrc", "identity", "settings"),
        ("sluicesrc uri={model} ca-file={model}", "identity", "settings"),
        (FRAMES, "sluicepublish uri={folder}/absent/out.jsonl", "not-found"),
        (FRAMES, "sluicepublish uri={folder}/private", "not-authorized"),
        (FRAMES, "sluicepublish uri=/dev/full", "no-space-left"),
        (FRAMES, "sluicepublish uri=mqtt://127.0.0.1:0", "settings"),
    ],
)
def test_sources_and_outputs_give_codes(messages, model, tmp_path, source, element, expected):
    names = {"model": model, "folder": tmp_path}
    (tmp_path / "private").touch(0)
    said = messages(element.format(**names), source=source.format(**names))
    assert said[-1][:3] == ["error", "resource", expected]


@pytest.fixture
def refusing_server():
    """The address of a server that answers with the status that the path names."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(int(self.path[1:]))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("status", "expected"), [(401, "not-authorized"), (404, "not-found")])
def test_a_download_keeps_the_servers_reason(messages, refusing_server, status, expected):
    said = messages("identity", source=f"sluicesrc live=false uri=http://{refusing_server}/{status}")
    assert only_error(said)[0] == f"resource/{expected}"


def test_a_source_traces_its_reconnections_without_the_login(spawn, refusing_server, tmp_path):
    log = tmp_path / "debug.txt"
    log.touch()
    line = ["gst-launch-1.0", "sluicesrc", f"uri=http://admin:Tree9@{refusing_server}/503", "!", "fakesink"]
    spawn(line, env={"GST_DEBUG": "sluicesrc:5", "GST_DEBUG_FILE": str(log)})
    wait_for(lambda: "will reconnect: It answers with HTTP status 503" in log.read_text())
    assert "Tree9" not in log.read_text()


def test_an_output_traces_its_records(gst_launch):
    result = gst_launch(
        FRAMES, "! sluicepublish events-only=true ! fakesink", env={"GST_DEBUG": "sluicepublish:5"}
    )
    assert result.stderr.count("record skipped; so far 0 published") == 40
