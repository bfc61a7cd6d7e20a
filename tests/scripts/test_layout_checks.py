"""The two checks of the source tree that scripts/lint runs, on small trees that keep or break their rules."""

import sys

import pytest

from conftest import ROOT, run


@pytest.fixture
def check(tmp_path):
    """check("includes", {path: text}, status) gives what the script prints."""

    def run_check(name, files, status):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        return run([sys.executable, ROOT / "scripts" / f"check_{name}.py", tmp_path], status=status).stdout

    return run_check


def test_includes_may_point_up_and_along_the_named_edges(check):
    includes = {
        "core/graph/ops/a.cpp": "core/graph/a.hpp",
        "core/frame/a.cpp": "core/graph/a.hpp",
        "core/media/video/a.cpp": "core/runtime/a.hpp",
        "devices/new/a.cpp": "devices/host/a.hpp",
        "devices/usb/a.cpp": "devices/cpu/a.hpp",
        "devices/registry.cpp": "devices/new/a.hpp",
        "devices/usb/daemon/a.cpp": "devices/registry.hpp",
        "elements/plugin/a.cpp": "elements/new/a.hpp",
        "elements/base/a.cpp": "gst/gst.h",
        "pipelines/run/a.cpp": "elements/publish/a.hpp",
    }
    assert check("includes", {path: f'#include "{header}"\n' for path, header in includes.items()}, 0) == ""


@pytest.mark.parametrize(
    ("source", "header", "cause"),
    [
        ("core/runtime/a.cpp", '"core/media/video/b.hpp"', "core/media is not above core/runtime"),
        ("core/runtime/a.cpp", '"../media/video/b.hpp"', "core/media is not above core/runtime"),
        ("core/base/a.cpp", "<sluice/meta.h>", "elements/meta is not above core/base"),
        ("devices/opencl/a.cpp", '"devices/cpu/b.hpp"', "devices/cpu is not above devices/opencl"),
        ("devices/cpu/a.cpp", '"devices/registry.hpp"', "devices is not above devices/cpu"),
        ("elements/meta/a.hpp", '"elements/base/b.hpp"', "elements/base is not above elements/meta"),
        ("elements/publish/a.cpp", '"elements/source/b.hpp"', "elements/source is not above"),
        ("elements/overlay/a.cpp", '"elements/plugin/b.hpp"', "elements/plugin is not above"),
        ("pipelines/run/a.cpp", '"elements/publish/brokers/b.hpp"', "only through sluicepublish"),
        ("core/base/a.cpp", "<gst/gst.h>", "without GStreamer"),
        ("devices/cpu/a.cpp", "<opencv2/core.hpp>", "and OpenCV"),
        ("core/new/a.cpp", '"core/base/b.hpp"', "core/new/a.cpp is in no folder"),
        ("core/base/a.cpp", '"tests/support/b.hpp"', "tests/support/b.hpp is in no folder"),
        ("core/media/a.cpp", "<vector>", "holds only folders"),
    ],
)
def test_a_wrong_include_is_named(check, source, header, cause):
    headers = dict.fromkeys(["core/media/video/b.hpp", "elements/meta/include/sluice/meta.h"], "")
    [line] = check("includes", headers | {source: f"#include {header}\n"}, 1).splitlines()
    assert line.startswith(f"{source}:") and cause in line


def in_sluice(text):
    return f"namespace sluice {{\nnamespace {{\n}}  // namespace\n{text}\n}}  // namespace sluice\n"


@pytest.mark.parametrize(
    "definition",
    [
        "struct Job {};",
        "class SLUICE_API Job final : public Base {\n};",
        "template <class T>\nclass Job\n    : public Base {};",
        "namespace usb {\nclass Bus;\n}\nstruct Job {};",
        "enum class Job : uint8_t { a };",
    ],
)
def test_two_types_of_one_name_are_named(check, definition):
    files = {"core/a.hpp": in_sluice("struct Job {\n};"), "tests/b.cpp": in_sluice(definition)}
    assert check("type_names", files, 1).startswith("sluice::Job is defined in core/a.hpp and tests/b.cpp")


def test_types_that_cannot_clash_pass(check):
    others = [
        "struct Job {};",
        "struct Job;",
        "namespace {\nstruct Job {};\n}  // namespace",
        "namespace usb {\nstruct Job {};\n}  // namespace usb",
        "class Queue {\n  struct Job {};\n};",
        "template <>\nstruct Job<int> {};",
    ]
    files = {f"core/{number}.cpp": in_sluice(text) for number, text in enumerate(others)}
    assert check("type_names", files, 0) == ""
