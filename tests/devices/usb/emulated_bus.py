"""The real path: libusb, Linux's USB stack with dummy_hcd, FunctionFS and sluice-stick, in one QEMU machine.

Usage: emulated_bus.py SLUICE SLUICE_STICK PLUGIN. guest.sh is the story, and the cases here judge its output.
The machine's clock counts its instructions, so its times do not depend on how busy this one is.
"""

import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
SKIPPED = 77
KERNEL = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sluice-kernel"
FRAMES = 4


def output_of(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def make_data(data, folder):
    """A face that moves, and YuNet at a size that an emulator can afford."""
    shutil.copy(data / "models/yunet_n_dynamic.onnx", folder / "model.onnx")
    (folder / "model.toml").write_text('family = "yunet"\n[input]\nwidth = 128\nheight = 96\n')
    for number in range(FRAMES):
        left, top = 30 + 24 * number, 10 + 8 * number
        crop = f"videocrop left={left} right={192 - left} top={top} bottom={312 - top}"
        line = f"! pngdec ! {crop} ! videoconvert ! video/x-raw,format=I420 ! filesink"
        source, sink = f"location={data}/media/astronaut.png", f"location={folder}/frame{number}"
        output_of("gst-launch-1.0", "-q", "filesrc", source, *line.split(), sink)


def detect_on_cpu(folder, plugin, scratch):
    line = (
        f"multifilesrc location=frame%d stop-index={FRAMES - 1}"
        " ! rawvideoparse width=320 height=200 format=i420"
        " ! sluicedetect model=model.onnx ! sluicepublish ! fakesink"
    )
    own = {
        "GST_PLUGIN_PATH": plugin.parent,
        "GST_REGISTRY": scratch / "registry",
        "SLUICE_CACHE_DIR": scratch,
    }
    text = output_of("gst-launch-1.0", "-q", *line.split(), cwd=folder, env=os.environ | own)
    return [json.loads(record) for record in text.splitlines()]


def make_root(root, sluice, stick, plugin):
    stock = Path(output_of("pkg-config", "--variable=pluginsdir", "gstreamer-1.0").strip())
    files = {
        "bin": [shutil.which("gst-launch-1.0"), sluice, stick],
        "plugins": [plugin, stock / "libgstcoreelements.so", stock / "libgstrawparse.so"],
    }
    needs = output_of("ldd", *files["bin"], *files["plugins"])
    files["lib"] = set(re.findall(r"=> (/.*) \(0x", needs))
    files["lib64"] = ["/lib64/ld-linux-x86-64.so.2"]
    files["bin"].append(shutil.which("busybox"))
    files["kernel"] = KERNEL.glob("*.ko")
    for folder, paths in files.items():
        (root / folder).mkdir()
        for path in paths:
            shutil.copy(path, root / folder)
    shutil.copy(HERE / "guest.sh", root / "init")
    shutil.copy(HERE / "../../../devices/usb/daemon/sluice-stick-gadget.sh", root / "bin/sluice-stick-gadget")
    for path in [root, *root.rglob("*")]:
        path.chmod(0o755)


def boot(root, scratch):
    """Gives what the machine printed."""
    output_of("sh", "-c", "find . | busybox cpio -o -H newc >../initrd", cwd=root)
    # Left to the emulator, unpacking the kernel takes longer than booting it.
    packed = (KERNEL / "vmlinuz").read_bytes()
    (scratch / "vmlinux").write_bytes(
        lzma.LZMADecompressor().decompress(packed[packed.index(b"\xfd7zXZ\0") :])
    )
    machine = (
        "-accel tcg -icount shift=0,sleep=off -cpu max -m 1G -nic none -nodefaults -no-reboot -display none"
    )
    options = "console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests"
    files = ["-kernel", "vmlinux", "-initrd", "initrd", "-serial", "file:console"]
    output_of("qemu-system-x86_64", *machine.split(), *files, "-append", options, cwd=scratch)
    return (scratch / "console").read_text(errors="replace")


def coordinates(face):
    return [face[key] for key in "xywh"] + [point[axis] for point in face["keypoints"] for axis in "xy"]


class EmulatedBus(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        sluice, stick, plugin = (Path(path).resolve() for path in sys.argv[1:])
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            data = scratch / "root/data"
            data.mkdir(parents=True)
            make_data(Path(os.environ["SLUICE_TEST_DATA"]).resolve(), data)
            cls.on_cpu = detect_on_cpu(data, plugin, scratch)
            make_root(data.parent, sluice, stick, plugin)
            console = boot(data.parent, scratch)
        print(console)
        parts = re.split(r"^@@ (.*)\n", console, flags=re.MULTILINE)
        cls.said = dict(zip(parts[1::2], parts[2::2], strict=True))

    def check_stream(self, name):
        """Every frame that was fed has the CPU's face, but for the rounding of pixels to bytes."""
        status, fed = map(int, self.said[f"{name} end"].split())
        records = [json.loads(line) for line in self.said[f"{name} records"].splitlines()]
        self.assertEqual(status, 0)
        self.assertEqual([record["frame"] for record in records], list(range(fed)))
        for record in records:
            [face], [expected] = record["objects"], self.on_cpu[record["frame"] % FRAMES]["objects"]
            self.assertAlmostEqual(face["confidence"], expected["confidence"], delta=0.005)
            for actual, wanted in zip(coordinates(face), coordinates(expected), strict=True):
                self.assertAlmostEqual(actual, wanted, delta=0.25)

    def events(self, name):
        return re.findall(
            r"^(?:WARNING: from element \S+ )?(device usb.*)", self.said[f"{name} messages"], re.M
        )

    def runs(self, log):
        return [int(count) for count in re.findall(r"ended after (\d+) runs", self.said[log])]

    def test_no_frame_is_lost_or_wrong_through_three_outages(self):
        self.check_stream("failover")

    def test_each_outage_gives_one_message_each_way(self):
        down = "device usb is down, and cpu takes over: stick board0: "
        expected = [
            "device usb is absent, so the model runs on cpu: no stick is plugged in",
            "device usb is up",
            down + "it was unplugged",
            "device usb is back",
            down + "it has been silent for 1200 ms",
            "device usb is back",
            down + "it was unplugged",
            "device usb is back",
        ]
        for event, pattern in zip(self.events("failover"), expected, strict=True):
            self.assertRegex(event, "^" + pattern)

    def test_a_loss_is_reported_within_two_seconds(self):
        for outage in ("unplugged", "stalled", "killed", "pool"):
            start, told = map(float, self.said[outage].split())
            self.assertLess(told - start, 2, outage)

    def test_the_stream_returns_to_the_stick(self):
        # Beside the stream's frames, a session has one trial.
        first, second = self.runs("stick log")[:2]
        self.assertGreaterEqual(min(first, second), 3)

    def test_a_pool_shares_a_stream_and_outlives_a_stick_and_a_host(self):
        self.check_stream("pool")
        self.assertGreaterEqual(self.runs("second stick log")[-1], 1)
        [event] = self.events("pool")
        self.assertRegex(event, "device usb:board1 is down, and usb:board0 takes over: it was unplugged")

    def test_the_list_of_devices_says_what_is_there_or_what_to_do(self):
        self.assertRegex(self.said["no stick"], "usb +absent: no stick is plugged in: connect")
        self.assertRegex(
            self.said["no permission"], "no permission to open /dev/bus/usb/.*70-sluice-stick.rules"
        )
        self.assertRegex(self.said["busy"], "usb +absent: stick board0: another program is using it")
        self.assertRegex(self.said["two sticks"], "cpu +1 core, avx2")
        self.assertRegex(self.said["two sticks"], "usb +pools board0, board1")
        self.assertRegex(self.said["two sticks"], "usb:board1 1 core, sse4, 1.0 MiB for models")

    def test_a_model_that_is_too_big_is_refused_with_both_sizes(self):
        self.assertRegex(
            self.said["too big"], r"the model needs \d\.\d MiB of memory, and the stick has 1\.0 MiB"
        )

    def test_the_gadget_can_be_removed(self):
        self.assertEqual(self.said["removed"].split(), ["clean"])


if __name__ == "__main__":
    if not os.environ.get("SLUICE_TEST_DATA") or not KERNEL.is_dir():
        print("This needs SLUICE_TEST_DATA, and the kernel that scripts/fetch-kernel gets.")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1], verbosity=2)
