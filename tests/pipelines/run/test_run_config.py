"""The file and the flags of `sluice run`. No camera is contacted."""

import contextlib
import random
import re
import shutil
import tomllib

import pytest

from conftest import run
from elements.marker_model import write_marker
from worker import read_records, tables

GOOD = """version = 1

[[stage]]
element = "detect"
model = "marker.onnx"
classes = ["red", 1]
iou_threshold = 0.5

[[stage]]
element = "track"

[[output]]
uri = "records.jsonl"

[recording]
events = ["zone-enter"]

[[camera]]
name = "yard"
uri = "rtsp://admin:${PASSWORD}@127.0.0.1:1/main"
latency = 100

[[camera.zone]]
name = "door"
points = [[0, 0], [30, 0], [30, 30]]
"""


@pytest.fixture(scope="module")
def registry(gst_env):
    """A check saves no list of plugins, so without this each would make its own."""
    run(["gst-inspect-1.0", "identity"], env=gst_env)
    return gst_env


@pytest.fixture
def check(sluice, tmp_path, registry):
    write_marker(tmp_path / "marker.onnx")

    def run_check(text, *flags, status=0, env=None, **options):
        (tmp_path / "run.toml").write_bytes(text.encode())
        env = {"PASSWORD": "hunter/2@", "SLUICE_TOKEN": ""} | registry | (env or {})
        return sluice("run", tmp_path / "run.toml", "--check", *flags, env=env, status=status, **options)

    return run_check


@pytest.mark.parametrize(
    "text", [GOOD, "\ufeff" + GOOD.replace("\n", "\r\n\r\n").replace("track", "Track").rstrip()]
)
def test_a_good_file_passes_and_nothing_is_made(check, tmp_path, text):
    assert check(text).stdout == "The file is valid. Cameras: 1.\n"
    assert {path.name for path in tmp_path.iterdir()} == {"marker.onnx", "marker.toml", "run.toml"}


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("version = 1", "", 1, "must begin with version = 1"),
        ("version = 1", "version = 2", 1, "only version = 1"),
        ("1\n\n", '1\nlisten = "0.0.0.0:8780"\n', 2, "needs a token"),
        ("1\n\n", '1\ntoken = "${file:absent}"\n', 2, "cannot read absent"),
        ("1\n\n", '1\nrestream = "0.0.0.0:8554"\n', 2, "needs a token"),
        ("1\n\n", '1\ntime-zone = "UTC+2"\n', 2, "no time zone 'UTC+2'"),
        ("1\n\n", '1\ncert-file = "marker.toml"\n', 2, "cannot use marker.toml"),
        ("[recording]", "[history]\ndays = 0\n[recording]", 16, "days must be a number"),
        ('"records.jsonl"', '"records.jsonl"\nhome_assistant = true', 14, "is for an mqtt://"),
        ('"records.jsonl"', '"mqtt://127.0.0.1:1"\nsecret = "hunter"', 12, "sign a webhook's"),
        ("latency = 100", 'detect-uri = "a.mp4"', 18, "must both be live"),
        ("latency = 100", "ignore = [[0, 0], [9, 0], [9, 9]]", 21, "a list of polygons"),
        ('"detect"', '"detekt"', 4, "no element 'detekt'"),
        ('"detect"', '"fakesink"', 4, "not a filter"),
        ("marker.onnx", "absent.onnx", 3, "absent.onnx"),
        ('"red"', '"mauve"', 3, "mauve"),
        ("iou_threshold", "iou", 7, "'iou' is unknown; sluicedetect takes element, model,"),
        ("0.5", "nan", 7, "iou-threshold must be a number from"),
        ("iou_threshold = 0.5", "class-thresholds = {red = 0.5, mauve = 0.7}", 3, 'the class "mauve"'),
        ("iou_threshold = 0.5", "class-thresholds = {red = [1]}", 7, "a number for each label"),
        ("iou_threshold = 0.5", "ignore = [[[0, 0], [9, 0], 9, 9]]", 7, "a list of polygons"),
        ('["red", 1]', '[["red"]]', 6, "a list of lists"),
        ("latency = 100", "framerate = 29.97", 21, "30000/1001"),
        ("version = 1", 'version = "1"', 1, "without quotes"),
        ("iou_threshold = 0.5", 'device = "abacus"', 3, "no device 'abacus'"),
        ('"track"', '"identity"', 18, 'element = "track"'),
        ("records.jsonl", "absent/records.jsonl", 12, "absent/records.jsonl"),
        ("records.jsonl", "ftp://admin:hunter@127.0.0.1/a", 12, "ftp://"),
        ('"records.jsonl"', '"mqtt://127.0.0.1:1"\npassword = "hunter"', 12, "needs a username"),
        ("zone-enter", "zone_enter", 16, "no stage gives 'zone_enter'"),
        ("[[camera]]", "[camera]", 18, "write [[camera]], with double brackets"),
        ('"yard"', '"yard', 19, "string"),
        ('"yard"', '"ya\\nrd"', 19, "control characters"),
        ("PASSWORD", "UNSET_PASSWORD", 20, "UNSET_PASSWORD is not set"),
        ("${PASSWORD}", "${hunter!}", 20, "$${"),
        ("rtsp:", "abacus:", 20, "abacus://"),
        ("100", "-1", 21, "latency must be a whole number from 0 to 60000"),
        ("100", '100\n[[camera]]\nname = "yard"\nuri = "a.mp4"', 23, "'yard' is taken"),
        (", [30, 30]", "", 25, "3 to 500 points"),
    ],
)
def test_a_mistake_has_its_line_and_cause(check, tmp_path, old, new, line, cause):
    error = check(GOOD.replace(old, new, 1), status=1).stderr.splitlines()[-1]
    assert error.startswith(f"sluice: {tmp_path}/run.toml:{line}: ") and cause in error
    assert "hunter" not in error


def test_a_cameras_files_are_found_from_the_site_file(check, tmp_path):
    (tmp_path / "password").write_text("hunter\n")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", tmp_path / "key.pem"]
    run(["openssl", "req", "-x509", *key, "-subj", "/CN=yard", "-out", tmp_path / "yard.pem"])
    yard = {"name": "yard", "uri": "rtsps://admin@127.0.0.1:1/", "tls-verify": True, "max-rate": 2.5}
    yard |= {"ca-file": "yard.pem", "password-file": "password"}
    desks = [
        {"uri": "/dev/video-absent", "width": 640, "height": 480, "framerate": rate} for rate in (30, "15/2")
    ]
    text = "version = 1\n" + tables(
        "camera", yard, *(desk | {"name": f"{n}"} for n, desk in enumerate(desks))
    )
    check(text)
    for name in ("yard.pem", "password"):
        assert f"absent-{name}" in check(text.replace(f'"{name}"', f'"absent-{name}"'), status=1).stderr


def test_a_detector_takes_tables_and_polygons(sluice, gst_launch, tmp_path):
    write_marker(tmp_path / "marker.onnx")
    red = "videotestsrc pattern=red num-buffers=1 ! video/x-raw,format=I420,width=64,height=48"
    gst_launch(red, "! jpegenc ! qtmux ! filesink", f"location={tmp_path}/red.mov")
    corner, middle = [[0, 0], [9, 0], [9, 9]], [[20, 10], [50, 10], [50, 40], [20, 40]]
    cases = {
        f"ignore = [{corner}, {corner}]": 1,
        f"ignore = [{corner}, {middle}]": 0,
        f"ignore = {middle}": 0,
        "ignore = [[[0.25, 0.25], [1.0, 0.25], [1.0, 1.0], [0.25, 1.0]]]": 0,
        'ignore = ["0,0 9,0 9,9", "20,10 50,10 50,40 20,40"]': 0,
        "ignore = []": 1,
        "class-thresholds = {red = 0.1, 2 = 1}": 1,
        "min-size = 100": 0,
        "min-size = 0.5": 1,
        'max-size = "20x20"': 0,
    }
    stage = tables("camera.stage", {"element": "detect", "model": "marker.onnx"})
    cameras = [tables("camera", {"name": case, "uri": "red.mov"}) + f"{stage}{case}\n" for case in cases]
    (tmp_path / "run.toml").write_text(
        "version = 1\n" + tables("output", {"uri": "out.jsonl"}) + "".join(cameras)
    )
    sluice("run", tmp_path / "run.toml", "--listen=127.0.0.1:0")
    assert {
        record["stream"]: len(record["objects"]) for record in read_records(tmp_path / "out.jsonl")
    } == cases


def test_outputs_that_cannot_share_a_spool_are_named(check, tmp_path):
    first = {"uri": "mqtt://127.0.0.1:1", "username": "one"}
    for second in ({"events-only": True}, {"username": "two", "spool": "two.db"}):
        check(GOOD + tables("camera.output", first, first | second))
    error = check(GOOD + tables("camera.output", first, first | {"username": "two"}), status=1).stderr
    assert f"run.toml:29: this output would share a spool with that at {tmp_path}/run.toml:26" in error


@pytest.mark.parametrize("warm", [False, True])
def test_a_check_changes_nothing_on_disk(check, sluice, registry, tmp_path, warm):
    """Warm, there are caches, and the list of plugins is out of date."""
    for name in (
        "spool/old.db",
        "recordings/yard/20260101T000000.000Z-1-a.mkv",
        "recordings/yard/1T1Z-1-a.jpg.1-1.part",
    ):
        path = tmp_path / "sluice-state" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(50_000))
    (tmp_path / "records.jsonl").write_text("{}\n{")
    env = {
        "HOME": tmp_path,
        "XDG_CACHE_HOME": "",
        "GST_REGISTRY": tmp_path / "registry.bin",
        "GST_PLUGIN_PATH": "",
    }
    text = GOOD.replace("[recording]", "[recording]\nquota-mb = 0.01")
    text += tables("output", {"uri": "mqtt://127.0.0.1:1"}, {"uri": "new.jsonl"})
    text += tables("stage", {"element": "publish", "uri": "stage.jsonl"})
    if warm:
        shutil.copy(registry["GST_REGISTRY"], tmp_path / "registry.bin")
        camera = tables("camera", {"name": "a", "uri": "marker.toml"})
        (tmp_path / "run.toml").write_text(GOOD[: GOOD.index("[[output]]")] + camera)
        sluice(
            "run",
            tmp_path / "run.toml",
            "--listen=127.0.0.1:0",
            "--state-dir",
            tmp_path / "other",
            env=registry,
            status=1,
        )
        assert list(tmp_path.glob("cache/compiled/*"))
    (tmp_path / "run.toml").touch()

    def disk():
        paths = set(tmp_path.rglob("*")) - {tmp_path / "run.toml"}
        return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths}

    before = disk()
    check(text, env=env)
    assert disk() == before


ZONE = {"name": "door", "points": [[0, 0], [30, 0], [30, 30]]}
LINE = {"name": "gate", "points": [[0, 0], [30, 0]]}
RED = tables("stage", {"element": "detect", "model": "marker.onnx", "classes": "red"}, {"element": "track"})
BLUE = tables("stage", {"element": "detect", "model": "marker.onnx", "classes": "blue"})
CAMERA = tables("camera", {"name": "yard", "uri": "rtsp://127.0.0.1:1/"})
USES = {
    "the zone 'door'": tables("camera.line", LINE)
    + tables("camera.zone", ZONE | {"classes": ["red", "CLASS"]}),
    "the line 'gate'": tables("camera.zone", ZONE) + tables("camera.line", LINE | {"classes": "CLASS"}),
    "blur": tables("stage", {"element": "overlay", "blur": "red, CLASS"}),
    "keep": tables("stage", {"element": "overlay", "keep": ["CLASS"]}),
    "object-class": tables("stage", {"element": "detect", "model": "marker.onnx", "object_class": "CLASS"}),
}


@pytest.mark.parametrize("setting", USES)
def test_a_class_that_no_earlier_stage_gives_is_a_mistake(check, tmp_path, setting):
    def site(name, before=""):
        return "version = 1\n" + RED + before + CAMERA + USES[setting].replace("CLASS", name)

    check(site("0"))
    check(site("blue", BLUE))
    check(site("mauve", tables("stage", {"element": "identity"})))  # not Sluice's, so it may give anything
    for name in ("blue", "mauve", "2"):
        line = site(name).count("\n")
        error = check(site(name), status=1).stderr.splitlines()[-1]
        assert error.startswith(f'sluice: {tmp_path}/run.toml:{line}: {setting} names the class "{name}"')


def test_classes_are_checked_in_order_in_zone_files_and_at_the_start(check, sluice, tmp_path):
    (tmp_path / "zones.toml").write_text(tables("zone", ZONE | {"classes": "blue"}))
    zones = tables("stage", {"element": "zones", "config": "zones.toml"})
    check("version = 1\n" + BLUE + RED + zones + CAMERA)
    wanted = "run.toml:10: zones.toml: the zone 'door' names the class \"blue\""
    assert wanted in check("version = 1\n" + RED + zones + BLUE + CAMERA, status=1).stderr
    assert wanted in sluice("run", tmp_path / "run.toml", "--listen=127.0.0.1:0", status=1).stderr


def test_four_thousand_cameras_with_zones_need_few_descriptors(check):
    chance = random.Random(1)

    def camera(number):
        x, y = chance.random() / 2, chance.random() / 2
        points = [[x, y], [x + 0.4, y], [x + 0.4, y + 0.4], [x, y + 0.4]]
        return (
            tables("camera", {"name": f"site.{number}", "uri": f"rtsp://127.0.0.1:1/{number}.sdp"})
            + tables("camera.zone", {"name": "door", "points": points, "classes": "red"})
            + tables("camera.line", {"name": "gate", "points": points[:2]})
        )

    text = "version = 1\n" + RED + "".join(map(camera, range(4000)))
    assert "Cameras: 4000." in check(text, prefix=["prlimit", "--nofile=256"]).stdout
    assert "over 4000 of [[camera]]" in check(text + camera(4000), status=1).stderr


def test_only_the_dots_of_one_key_are_limited(check):
    """Dots and quotes in any kind of string or comment, which must hide no deep key that follows them."""
    chance = random.Random(2)
    parts = ["." * 20, '"', "'", "\\", "#", ",", "=", "\n"]
    values = []
    while len(values) < 300:
        quote = chance.choice(['"', "'", '"""', "'''"])
        value = quote + "".join(chance.choices(parts, k=5)) + quote
        with contextlib.suppress(tomllib.TOMLDecodeError):
            values += [value] * (len(tomllib.loads(f"a = [{value}, 1.5]")["a"]) == 2)
    text = "version = 1\na = [\n" + "".join(f"{value}, 1.5, # {'.' * 20} '\n" for value in values) + "]\n"
    assert "'a' is unknown" in check(text + "a1." + '"a,".' * 15 + "a = 1", status=1).stderr
    line = text.count("\n") + 1
    for key in ('"a,".' * 17, "a." * 100_000):
        assert f"run.toml:{line}: a key has over 16 dots" in check(f"{text}{key}a = 1", status=1).stderr


@pytest.mark.parametrize(
    "flags", [("--shard", "3/3"), ("--shard", "1"), ("--shard", "-1/2"), ("--listen", "8780")]
)
def test_a_malformed_flag_is_wrong_usage(check, flags):
    assert "such as" in check(GOOD, "=".join(flags), status=2).stderr


def test_shards_take_each_camera_once_and_a_new_worker_only_takes(check):
    names = [f"camera {number}" for number in range(90)]
    text = "version = 1\n" + tables(
        "camera", *({"name": name, "uri": "rtsp://127.0.0.1:1/"} for name in names)
    )

    def taken(worker, count):
        return set(re.findall(r"^  (.*)$", check(text, "--shard", f"{worker}/{count}").stdout, re.MULTILINE))

    two, three = [taken(index, 2) for index in range(2)], [taken(f"edge-1-{index}", 3) for index in range(3)]
    for shards in (two, three):
        assert sorted(name for shard in shards for name in shard) == sorted(names)
    assert three[0] <= two[0] and three[1] <= two[1]
    # Workers of different releases must agree, so these may never change.
    assert [len(shard) for shard in three] == [24, 30, 36]
