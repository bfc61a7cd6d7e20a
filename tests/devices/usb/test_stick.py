"""The stick's daemon and its unit, as far as they go without a bus."""

import shutil

import pytest

from conftest import ROOT, run

GADGET = ROOT / "devices/usb/daemon/sluice-stick-gadget.sh"


@pytest.fixture(scope="module")
def stick(build_dir):
    return build_dir / "devices/usb/daemon/sluice-stick"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "give one folder"),
        (["--fast", "{folder}"], 2, "--fast is no option"),
        (["--memory", "1G", "{folder}"], 2, "--memory is '1G': give 1 to"),
        (["--memory", "99999999999", "{folder}"], 2, "the board's MiB"),
        (["{folder}"], 1, "ep0: No such file or directory; `sluice-stick-gadget create` mounts"),
    ],
)
def test_the_daemon_says_what_is_wrong(stick, tmp_path, words, status, said):
    assert said in run([stick, *(word.format(folder=tmp_path) for word in words)], status=status).stderr


def test_the_daemon_needs_none_of_the_hosts_libraries(stick):
    needs = run(["ldd", stick]).stdout
    assert "libtbb" in needs
    assert not [name for name in ("gst", "glib", "opencv", "OpenCL", "libusb", "protobuf") if name in needs]


def test_systemd_accepts_the_unit(stick, tmp_path):
    shutil.copy(stick, tmp_path)
    shutil.copy(GADGET, tmp_path / "sluice-stick-gadget")
    unit = tmp_path / "sluice-stick.service"
    unit.write_text(
        GADGET.with_name("sluice-stick.service.in").read_text().replace("@BINDIR@", str(tmp_path))
    )
    result = run(["systemd-analyze", "verify", "--recursive-errors=no", unit])
    assert result.stdout + result.stderr == ""
