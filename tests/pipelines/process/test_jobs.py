"""Which files `sluice process` takes, what it calls their outputs, and what it does after failures."""

import functools
import http.server
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest

from elements.marker_model import write_marker
from samples import read_records
from worker import wait_for

JSONL = ("--format", "jsonl")


def files_in(folder):
    return sorted(
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_file() and ".sluice" not in path.parts
    )


def lefts_in(folder):
    """Of the red square, by the name of the output."""
    return {
        name.removesuffix(".jsonl"): read_records(folder / name)[0]["objects"][0]["x"]
        for name in files_in(folder)
        if name.endswith(".jsonl")
    }


def stamps(folder):
    return {name: (folder / name).stat().st_mtime_ns for name in files_in(folder) if "summary" not in name}


def test_the_defaults_are_records_and_media(process, picture, film, out):
    said = process(picture("a.jpg"), film("b.mp4")).stdout
    assert files_in(out) == ["a.jpg", "a.jsonl", "b.jsonl", "b.mp4", "b.svg", "summary.json"]
    assert "red: in 21 frames, up to 1 at once" in said


def test_equal_names_do_not_collide(process, picture, out):
    for x, name in enumerate(
        [
            "x/a.png",
            "y/a.png",
            "in/b.png",
            "in/b.bmp",
            "in/deep/b.png",
            "in/summary.png",
            "in/C.png",
            "in/c.png",
        ]
    ):
        picture(name, x)
    process("x/a.png", "y", "in", "in/b.png", *JSONL)
    found = lefts_in(out)
    assert sorted(found.values()) == list(range(8))
    assert (
        found.items() >= {"x/a": 0, "y/a": 1, "b.png": 2, "b.bmp": 3, "deep/b": 4, "summary.png": 5}.items()
    )


def test_a_later_run_leaves_the_outputs_of_another_file_with_that_name(process, picture, out):
    process(picture("x/a.png", 1), *JSONL)
    process(picture("y/a.png", 2), *JSONL)
    assert lefts_in(out) == {"a": 1, "a.png": 2}
    assert "2 had been done" in process("x", "y", *JSONL).stdout


def test_a_folder_is_searched_for_media(process, picture, tmp_path):
    for name in [
        "in/a.PNG",
        "in/.hidden.png",
        "in/.thumbs/b.png",
        "elsewhere/c.png",
        os.fsdecode(b"in/caf\xe9.png"),
    ]:
        picture(name)
    (tmp_path / "in/notes.txt").touch()
    (tmp_path / "in/up").symlink_to(tmp_path / "in")
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    assert "passing over 1 file" in process("in").stderr
    assert sorted(lefts_in(tmp_path / "out")) == ["a", os.fsdecode(b"caf\xe9"), "linked/c"]
    assert "3 had been done" in process("in").stdout


def test_an_output_folder_inside_the_input_is_left_out(process, picture):
    picture("a.png")
    process(".")
    assert "1 file in" in process(".").stdout


def test_bad_files_are_reported_and_the_rest_go_on(process, picture, film, out, tmp_path):
    whole = film("in/whole.mkv")
    (tmp_path / "in/cut.mkv").write_bytes(whole.read_bytes()[:-600])
    (tmp_path / "in/cut.png").write_bytes(picture("in/good.png").read_bytes()[:-30])
    (tmp_path / "in/empty.jpg").touch()
    (tmp_path / "in/text.mp4").write_text("not a video")
    said = process("in", "absent.mp4", "/dev/absent", status=1).stderr.splitlines()
    for name in ["cut.mkv", "cut.png", "empty.jpg", "text.mp4", "absent.mp4", "/dev/absent"]:
        assert sum(name in line for line in said) == 1, said
    assert said[-1] == "sluice: 6 of 8 files failed"
    assert files_in(out) == [
        "good.jsonl",
        "good.png",
        "summary.json",
        "whole.jsonl",
        "whole.mp4",
        "whole.svg",
    ]
    assert len(json.loads((out / "summary.json").read_text())["failed"]) == 6


def test_a_second_run_does_only_what_has_changed(process, picture, out, marker):
    for name in "abcd":
        picture(f"in/{name}.png")
    process("in")
    before = stamps(out)
    picture("in/a.png", 20)
    (out / "b.png").unlink()
    (out / "c.jsonl").write_text("{")
    assert "1 had been done" in process("in").stdout
    assert [name for name, stamp in stamps(out).items() if stamp == before[name]] == ["d.jsonl", "d.png"]
    assert lefts_in(out) == {"a": 20, "b": 8, "c": 8, "d": 8}
    assert "had been done" not in process("in", "--threshold", 0.2).stdout
    write_marker(marker, labels=["w", "x", "y", "z"])
    assert "w: in 4 frames" in process("in", "--threshold", 0.2).stdout


def test_an_archive_that_has_moved_is_still_done(process, picture, tmp_path):
    picture("in/a.png")
    process("in")
    (tmp_path / "in").rename(tmp_path / "moved")
    assert "1 had been done" in process("moved").stdout


def test_an_input_is_never_overwritten(process, picture, out, tmp_path):
    source = picture("out/a.png")
    pixels = source.read_bytes()
    (tmp_path / "link.png").symlink_to(picture("out/link.png"))
    for given in (source, out, "link.png"):
        assert "is an input" in process(given, "--overwrite", status=1).stderr
    assert source.read_bytes() == pixels
    process(out, *JSONL)


def test_the_users_own_files_are_replaced_only_when_asked(process, picture, out):
    labels = out / "labels/a.txt"
    labels.parent.mkdir(parents=True)
    labels.write_text("mine")
    assert "--overwrite" in process(picture("a.png"), "--format", "yolo", status=1).stderr
    assert labels.read_text() == "mine"
    process("a.png", "--format", "yolo", "--overwrite")
    process("a.png", "--format", "csv")
    process("a.png", "--format", "yolo")
    assert labels.read_text().startswith("0 ")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_outputs_appear_only_when_whole(process, spawn, sluice_path, marker, picture, film, out, number):
    inputs = [picture("a.png"), film("long.mp4", "-vf", "loop=150:20")]
    running = spawn([sluice_path, "process", *inputs, "--model", marker, "-o", out], stderr=subprocess.PIPE)
    wait_for(
        lambda: (out / "a.png").exists() and any(path.stat().st_size > 5000 for path in out.rglob("*.data"))
    )
    running.send_signal(signal.SIGSTOP)
    assert "another sluice process" in process(*inputs, status=1).stderr
    running.send_signal(number)
    running.send_signal(signal.SIGCONT)
    said = running.communicate(timeout=30)[1]
    assert number == signal.SIGKILL or "1 of 2 files still to do" in said
    assert files_in(out) == ["a.jsonl", "a.png"]
    assert "1 had been done" in process(*inputs).stdout
    assert len(read_records(out / "long.jsonl")) == 3020
    assert not list(out.rglob("*.part*"))


@pytest.mark.parametrize("format", ["media", "jsonl", "csv"])
def test_a_write_that_fails_leaves_no_part(process, film, out, format):
    source = film("a.mp4", "-vf", "loop=20:20")
    process(source, "--format", "coco")  # fills the caches
    process(source, "--format", format, prefix=("prlimit", "--fsize=8000"), status=1)
    assert [path.name for path in out.glob("a.*")] == ["a.svg"]


def test_shards_share_the_files_and_a_last_run_sums_up(process, picture, out):
    for x in range(7):
        picture(f"in/{'xy'[x % 2]}/{x // 2}.png", x)
    for index in range(3):
        process("in/x", "in/y", "--format", "jsonl,coco", "--shard", f"worker-{index}/3")
    parts = [json.loads((out / f"summary-{index}-of-3.json").read_text())["files"] for index in range(3)]
    assert [len(part) for part in parts] == [3, 2, 2]
    assert sorted(lefts_in(out).values()) == list(range(7))
    assert "7 had been done" in process("in/x", "in/y", "--format", "jsonl,coco").stdout
    assert len(json.loads((out / "coco.json").read_text())["annotations"]) == 7


def test_uris_are_fetched_and_their_secrets_kept(process, picture, film, out, tmp_path):
    film("site/a b.mkv", "-f", "lavfi", "-t", "2", "-i", "sine")
    picture("site/c.png")
    shutil.copy(tmp_path / "site/c.png", tmp_path / "d.png")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://me:hush@127.0.0.1:{server.server_port}"
        done = process(
            f"{site}/a%20b.mkv?key=hush",
            f"{site}/c.png",
            (tmp_path / "d.png").as_uri(),
            f"{site}/absent.mp4",
            status=1,
        )
        server.shutdown()
    assert set(files_in(out)) >= {"a b.mp4", "a b.jsonl", "c.png", "d.png"}
    assert "1 of 4 files failed" in done.stderr
    assert "hush" not in done.stderr + done.stdout
    assert not [path for path in out.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]


def test_ctrl_c_finishes_the_outputs_of_a_camera(spawn, camera, sluice_path, marker, out):
    live = camera()
    live.tell("up 64 48")
    running = spawn([sluice_path, "process", live.uri, "--model", marker, "-o", out])
    wait_for(lambda: any(path.read_bytes().count(b"\n") > 10 for path in out.rglob("*.part")))
    running.send_signal(signal.SIGINT)
    assert running.wait(30) == 0
    assert len(read_records(next(out.glob("stream-*.jsonl")))) > 10
    assert next(out.glob("stream-*.mp4")).stat().st_size > 0


def test_a_terminal_shows_progress_and_the_time_left(sluice_path, spawn, marker, film, out):
    ours, theirs = os.openpty()
    spawn(
        [sluice_path, "process", film("long.mp4", "-vf", "loop=600:20"), "--model", marker, "-o", out],
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    while b" left" not in shown:
        shown += os.read(ours, 1000)
    os.close(ours)
    assert b"0 of 1 files" in shown


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--blur", "face"], 1, "face"),
        (["--blur", "red", *JSONL], 1, "need the format media"),
        (["--draw", "circles"], 1, "circles"),
        (["--format", "srt"], 1, "finds sounds"),
        (["--format", "xml"], 2, "xml"),
        (["--shard", "3/3"], 2, "INDEX/COUNT"),
        (["--set", "colour=red"], 1, "colour"),
        (["--set", "threads=1"], 1, "threads"),
        (["--threshold", "2"], 1, "threshold"),
        (["--model", "marker.onnx@cat"], 1, "cat"),
        (["--model", "absent.onnx"], 1, "absent.onnx"),
        (["--zones", "absent.toml"], 1, "absent.toml"),
    ],
)
def test_mistakes_are_reported_before_any_work(process, picture, out, words, status, cause):
    assert cause in process(picture("a.png"), *words, status=status).stderr
    assert not out.exists()
