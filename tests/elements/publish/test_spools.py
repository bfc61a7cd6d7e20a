"""Where records wait for a broker, and what becomes of them when that place fails."""

import contextlib
import json
import os
import shutil
import sqlite3
import stat

import pytest

from elements.publish.fixtures import await_frames, branch, frames_of, spooled
from elements.publish.servers import wait_for
from worker import read_records, tables

pytest_plugins = ["elements.publish.fixtures"]


def make_spool(path, version=1, application=0x534C5350, numbers=(7, 8)):
    """The format of docs/internals/formats.md, which every later release must read."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            f"PRAGMA application_id = {application}; PRAGMA user_version = {version};"
            "CREATE TABLE records (number INTEGER PRIMARY KEY, stream BLOB NOT NULL, payload BLOB NOT NULL)"
        )
        for n in numbers:
            payload = json.dumps({"stream": "old", "frame": n, "id": f"x.{n}"}).encode()
            database.execute("INSERT INTO records VALUES (?, ?, ?)", (n, b"old", payload))


def test_a_spool_of_version_1_is_sent(mosquitto, launch, tmp_path):
    broker = mosquitto()
    make_spool(tmp_path / "spool.db")
    launch(*branch(f"uri={broker.uri}", "spool=spool.db", "drain-timeout=90", frames=1)).end()
    await_frames(broker, "old", [7, 8])
    assert broker.messages()[0][0] == "sluice/old"


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("damage", "least"),
    [
        (lambda path: overwrite(path, 0, b"not a database, "), 500),
        (lambda path: overwrite(path, 0, bytes(4096)), 500),
        (lambda path: overwrite(path, 4096, b"\xff" * 4096), 500),
        (lambda path: overwrite(path, 4 * 4096, bytes(4096)), 400),
        (lambda path: overwrite(path, path.read_bytes().index(b'"frame": 250'), bytes(4)), 499),
        (lambda path: os.truncate(path, 6 * 4096 + 100), 250),
        (lambda path: path.write_text("records\n" * 200), 0),
    ],
    ids=["header", "first page", "root", "leaf", "record", "cut", "all"],
)
def test_a_damaged_spool_is_kept_and_what_it_holds_is_sent(damage, least, mosquitto, launch, tmp_path):
    broker = mosquitto()
    make_spool(tmp_path / "spool.db", numbers=range(1, 501))
    damage(tmp_path / "spool.db")
    before = (tmp_path / "spool.db").read_bytes()
    running = launch(
        *branch(f"uri={broker.uri}", "spool=spool.db", "stream=new", "drain-timeout=90", frames=5)
    )
    assert running.end().said("spool.db is damaged"), running.log()
    await_frames(broker, "new", range(5))
    old = frames_of(broker.messages(), "old")
    assert old == sorted(old) and len(old) >= least
    (kept,) = tmp_path.glob("spool.db.damaged-*Z")
    assert kept.read_bytes() == before
    assert spooled(tmp_path / "spool.db") == []


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: make_spool(path, version=2), "its format is version 2"),
        (lambda path: make_spool(path, application=0), "another program's database"),
    ],
)
def test_a_file_that_is_not_ours_is_left_as_it_is(make, cause, refusing, launch, tmp_path):
    make(tmp_path / "spool.db")
    before = (tmp_path / "spool.db").read_bytes()
    running = launch(*branch(f"uri=mqtt://{refusing}", "spool=spool.db", "drain-timeout=0", frames=3)).end()
    assert running.said(f"cannot open the spool .*spool.db: .*{cause}"), running.log()
    assert (tmp_path / "spool.db").read_bytes() == before
    assert len(spooled(tmp_path / "spool.db.extra-2")) == 3


def test_a_locked_spool_stops_nothing_and_is_sent_once_it_is_free(mosquitto, launch, tmp_path):
    broker = mosquitto()
    make_spool(tmp_path / "spool.db")
    with contextlib.closing(sqlite3.connect(tmp_path / "spool.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        running = launch(*branch(f"uri={broker.uri}", "spool=spool.db", "stream=new"))
        running.await_message("in use by another process")
        wait_for(broker.messages)
    await_frames(broker, "old", [7, 8])
    running.interrupt()
    new = frames_of(broker.messages(), "new")
    assert new == list(range(len(new)))
    assert [path.name for path in tmp_path.glob("spool.db*")] == ["spool.db"]


def test_two_addresses_in_one_process_cannot_share_a_spool(refusing, launch):
    both = launch(
        *branch(f"uri=mqtt://{refusing}/a", "spool=x.db"), *branch(f"uri=mqtt://{refusing}/b", "spool=./x.db")
    )
    assert both.end(255).said("an element with other settings")


@pytest.mark.parametrize("home", ["state", "a-file/state"])
def test_records_wait_on_disk_by_default(home, mosquitto, launch, tmp_path):
    broker = mosquitto()
    broker.down()
    (tmp_path / "a-file").touch()
    (tmp_path / "tmp").mkdir()
    env = {"XDG_STATE_HOME": str(tmp_path / home), "TMPDIR": str(tmp_path / "tmp")}
    folder = tmp_path / ("state/sluice/spool" if home == "state" else f"tmp/sluice-spool-{os.geteuid()}")

    def publish(stream, *settings, topic="", **options):
        return launch(
            *branch(f"uri={broker.uri}{topic}", f"stream={stream}", *settings, **options), env=env, umask=0
        )

    first = publish("first", "drain-timeout=0", "!", "sluicepublish", "uri=first.jsonl")
    first.await_message("is down")
    publish("second", "drain-timeout=0", frames=20).end()
    publish("elsewhere", "drain-timeout=0", topic="/other", frames=5).end()
    assert any(path.name.endswith("-wal") for path in folder.iterdir())
    for path in (folder, *folder.iterdir(), tmp_path / "first.jsonl"):
        assert not path.stat().st_mode & stat.S_IRWXO, path
    first.interrupt()
    broker.up()
    publish("third", "drain-timeout=90", frames=5).end()
    await_frames(broker, "first", range(len(read_records(tmp_path / "first.jsonl"))))
    await_frames(broker, "second", range(20))
    await_frames(broker, "third", range(5))
    assert frames_of(broker.messages(), "elsewhere") == []
    (left,) = folder.iterdir()
    assert {record["stream"] for record in spooled(left)} == {"elsewhere"}


def test_an_empty_spool_property_means_memory(refusing, launch, tmp_path):
    words = branch(f"uri=mqtt://{refusing}", 'spool=""', "drain-timeout=0", frames=3)
    running = launch(*words, env={"XDG_STATE_HOME": str(tmp_path / "state")}).end()
    assert running.said("3 records have not reached .* They are lost")
    assert not (tmp_path / "state").exists()


def test_a_spool_that_cannot_be_made_stops_nothing(mosquitto, launch, tmp_path):
    broker = mosquitto()
    (tmp_path / "a-file").touch()
    running = launch(
        *branch(f"uri={broker.uri}", "spool=a-file/x.db", "stream=a", "drain-timeout=90", frames=20)
    )
    assert len(running.end().said("cannot write to the spool .*x.db: Not a directory")) == 1
    await_frames(broker, "a", range(20))


def test_reserved_room_keeps_records_when_the_disk_fills(disk, refusing, launch, tmp_path):
    settings = [f"uri=mqtt://{refusing}", "spool=disk/spool.db", "spool-size=8000000", "drain-timeout=0"]
    running = launch(*branch(*settings, "!", "sluicepublish", "uri=all.jsonl"), env=disk.env)
    reserve = disk.folder / "spool.db.reserve"
    wait_for(lambda: reserve.exists() and reserve.stat().st_blocks * 512 >= 8000000)
    whole = reserve.stat().st_size
    disk.limit(sum(path.stat().st_size for path in disk.folder.iterdir()))
    wait_for(lambda: reserve.stat().st_size < whole - 200000)
    running.interrupt()
    assert not running.said("cannot write|dropped")
    frames = [record["frame"] for record in spooled(disk.folder / "spool.db")]
    assert frames == list(range(len(read_records(tmp_path / "all.jsonl"))))


def test_a_hung_disk_stops_neither_records_nor_the_end(disk, mosquitto, launch, tmp_path):
    broker = mosquitto()

    def publish(stream):
        settings = [f"uri={broker.uri}", f"spool=disk/{stream}.db", f"stream={stream}", "drain-timeout=90"]
        return launch(*branch(*settings, "!", "sluicepublish", f"uri={stream}.jsonl"), env=disk.env)

    early = publish("early")
    wait_for((disk.folder / "early.db.reserve").exists)
    disk.hang.touch()
    broker.down()
    late = publish("late")
    for running in (early, late):
        running.await_message("its disk does not answer")
    broker.up()
    for stream, running in (("early", early), ("late", late)):
        running.interrupt()
        await_frames(broker, stream, range(len(read_records(tmp_path / f"{stream}.jsonl"))))


def test_a_site_sends_its_spool_to_a_new_address(camera, mosquitto, refusing, site, tmp_path):
    broker, yard = mosquitto(), camera()
    yard.tell("up 96 64")

    def start(uri):
        outputs = tables("output", {"uri": "records.jsonl"}, {"uri": uri, "drain-timeout": 0})
        return site(outputs, tables("camera", {"name": "yard", "uri": yard.uri}))

    worker = start(f"mqtt://{refusing}")
    worker.await_results("yard", 5)
    worker.stop()
    count = len(read_records(tmp_path / "records.jsonl"))
    worker = start(broker.uri)
    wait_for(lambda: len(frames_of(broker.messages(), "yard")) > count)
    worker.stop()
    assert frames_of(broker.messages(), "yard")[: count + 1] == [*range(count), 0]
    assert len(list(tmp_path.glob("sluice-state/spool/*.db*"))) == 1


@pytest.fixture
def released(data, tmp_path):
    """A copy of what release 0.1.0 stored."""
    folder = shutil.copytree(data / "released/0.1.0", tmp_path / "released", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return folder


def test_the_released_spool_of_a_killed_process_is_sent(released, mosquitto, launch):
    broker = mosquitto()
    spool = released / "killed/spool.db"
    launch(*branch(f"uri={broker.uri}", f"spool={spool}", "stream=new", "drain-timeout=90", frames=1)).end()
    await_frames(broker, "new", [0])
    assert frames_of(broker.messages(), "yard") == list(range(5))
    assert not spool.stat().st_mode & stat.S_IRWXO


def test_the_released_sites_spool_is_sent_first(released, mosquitto, sluice):
    broker = mosquitto()
    (spool,) = released.glob("state/spool/*.db")
    stored = spooled(shutil.copyfile(spool, released / "copy.db"))
    # The tests cannot count on the file's own ports being free, so this changes the address as well.
    text = (released / "site.toml").read_text().replace("mqtt://127.0.0.1:23201", broker.uri)
    (released / "site.toml").write_text(text.replace("drain-timeout = 0.5", "drain-timeout = 90"))
    sluice("run", released / "site.toml", "--listen", "127.0.0.1:0", env={"YARD_TOKEN": "x"})
    await_frames(broker, "yard", [*range(6), *range(6)])
    assert [record for _, record in broker.messages()[:6]] == stored
