"""The history through crashes, a full disk and damage; and what is deleted in time."""

import collections
import datetime
import random
import shutil
import time

import pytest

from pipelines.run.recording.footage import recording
from pipelines.run.site.shop import all_events, busy, door, fill, opened, reload, start, visit
from worker import read_records, tables, wait_for

ZONES = [f"zone {number}" for number in range(20)]


def reported(site):
    """When each event's record was written, by its id."""
    return {
        event["id"]: datetime.datetime.fromisoformat(record["utc"]).timestamp()
        for record in read_records(site.folder / "records.jsonl")
        for event in record["events"]
    }


def kill(worker):
    worker.process.kill()
    worker.process.wait()
    return time.time()


def check_after_kills(site, worker, kills):
    events = all_events(worker)
    ids = {event["id"] for event in events}
    assert len(ids) == len(events) > len(ZONES)
    for id_, written in reported(site).items():
        assert id_ in ids or any(0 <= moment - written < 1 for moment in kills)
    counted = collections.Counter()
    for row in worker.ask("counts"):
        counted.update({(row["zone"], "zone-enter"): row["in"], (row["zone"], "zone-leave"): row["out"]})
    assert counted == collections.Counter((event["zone"], event["type"]) for event in events)
    assert worker.value("sluice_counted_total") == len(events)


@pytest.mark.alone
def test_sigkill_loses_at_most_a_second_and_counts_nothing_twice(site, webcam):
    chance, kills = random.Random(1), []
    with busy(webcam):
        for _ in range(5):
            worker = start(site, tables("output", {"uri": "records.jsonl"}), door(webcam, zones=ZONES))
            time.sleep(chance.uniform(0, 2.5))
            kills.append(kill(worker))
    worker = start(site)
    check_after_kills(site, worker, kills)
    worker.stop()
    with opened(site) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def fill_disk(site):
    with (site.state / "other").open("ab") as other:
        other.write(bytes(shutil.disk_usage(site.state).free))


@pytest.mark.alone
def test_a_full_disk_and_then_sigkill_lose_no_more(site, small_disk, webcam):
    with busy(webcam):
        worker = start(site, tables("output", {"uri": "records.jsonl"}), door(webcam, zones=ZONES))
        wait_for(lambda: reported(site))
        for _ in range(6):
            fill_disk(site)
            before = len(reported(site))
            wait_for(lambda before=before: len(reported(site)) > before)
        killed = kill(worker)
    fill_disk(site)
    worker = start(site)
    check_after_kills(site, worker, [killed])


def test_events_wait_for_a_disk_that_is_full_from_the_start(site, small_disk, webcam):
    fill_disk(site)
    webcam.visitor = True
    worker = start(site, door(webcam))
    wait_for(lambda: worker.value("sluice_history_waiting_events") == 1)
    assert worker.call("GET", "events") == (503, {"error": "the history is not open: the disk is full"})
    assert (
        worker.call("PUT", "cameras/new", {"uri": webcam.address})[0] == 503
        and len(worker.ask("cameras")) == 1
    )
    (site.state / "other").unlink()
    wait_for(lambda: worker.value("sluice_history_up") == 1)
    assert [row["in"] for row in worker.ask("counts")] == [1] == [len(worker.ask("events"))]
    assert worker.value("sluice_counted_total") == 1
    worker.stop()


@pytest.mark.parametrize("damage", ["page", "header", "cut"])
def test_a_damaged_history_is_set_aside_and_gives_what_it_can(site, webcam, damage):
    fill(site, [(n, "door", "zone-dwell", "old", "person", "", "") for n in range(20_000)], [(0, 7, 8)])
    path = site.state / "history.db"
    data = bytearray(path.read_bytes())
    middle = len(data) // 8192 * 4096
    data[slice(*{"page": (middle, middle + 16384), "header": (0, 100), "cut": (middle, None)}[damage])] = (
        bytes({"page": 16384, "header": 100, "cut": 0}[damage])
    )
    path.write_bytes(data)
    worker = start(site, door(webcam))
    wait_for(
        lambda: (
            worker.get("/api/v1/events.csv?type=none")[0] == 200 and worker.value("sluice_history_up") == 1
        )
    )
    if damage == "page":
        wait_for(
            lambda: any(
                worker.call("GET", f"events?limit=1000&to=1970-01-01T00:00:{s:02}Z")[0] == 503
                for s in range(1, 21)
            )
        )
    worker.await_log("is being written again")
    assert len(list(site.state.glob("history.db.damaged-*[0-9]"))) == 1
    assert len(all_events(worker, zone="old")) >= {"page": 19_000, "header": 0, "cut": 5000}[damage]
    visit(worker, webcam)
    worker.stop()


def test_a_later_releases_history_is_left_alone_and_the_cameras_run(site, webcam):
    fill(site)
    with opened(site) as database:
        database.execute("PRAGMA user_version = 99")
    before = (site.state / "history.db").read_bytes()
    worker = start(site, door(webcam))
    worker.await_results("door", 2)
    assert (
        "from a later release" in worker.call("GET", "counts")[1]["error"]
        and worker.value("sluice_history_up") == 0
    )
    worker.stop()
    assert (site.state / "history.db").read_bytes() == before


def leave(site, days_ago, size=1000):
    moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=days_ago)
    path = site.state / "recordings/door" / f"{moment:%Y%m%dT%H%M%S}.000Z-1-zone-enter.mp4"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


def test_days_delete_all_but_what_is_kept(site):
    kept, old, recent, large = leave(site, 40), leave(site, 39), leave(site, 6), leave(site, 1, 600_000)
    worker = start(site, recording(quota_mb=1))
    events = {
        event["clip"].rpartition("/")[2]: event["clip"].removeprefix("/api/v1/")
        for event in worker.ask("events")
    }
    assert worker.call("GET", events[kept.name] + "/h264")[0] == 422
    assert worker.call("PUT", events[kept.name] + "/keep") == (204, None)
    status, answer = worker.call("PUT", events[large.name] + "/keep")
    assert status == 409 and "half of quota-mb" in answer["error"]
    worker.stop()

    worker = start(site, recording(days=5), "[history]\ndays = 30\n")
    wait_for(lambda: len(worker.ask("events")) == 3 and not recent.exists())
    assert [path.exists() for path in (kept, old, large)] == [True, False, True]
    assert [("clip" in event, event.get("kept")) for event in worker.ask("events")] == [
        (True, None),
        (False, None),
        (True, True),
    ]
    assert [entry["path"] for entry in worker.ask("recordings", kept="true")] == [f"door/{kept.name}"]
    assert worker.call("DELETE", events[kept.name] + "/keep")[0] == 204
    assert reload(site, worker, recording(days=5), "[history]\ndays = 30\n")
    wait_for(lambda: len(worker.ask("events")) == 2 and not list(kept.parent.glob(f"{kept.name}*")))
    worker.stop()


def test_a_kept_recording_outlasts_the_quota(site, webcam):
    kept, *others = (leave(site, days, 40_000) for days in (5, 4, 3, 2, 1))
    worker = start(site, recording(quota_mb=0.2), door(webcam))
    assert worker.call("PUT", f"recordings/door/{kept.name}/keep")[0] == 204
    visit(worker, webcam)
    worker.stop()
    assert kept.exists() and not others[0].exists()


def test_the_quota_deletes_the_oldest_events_and_no_counts(site):
    fill(
        site, [(n, "door", "zone-enter", "all", "person", "", "x" * 100) for n in range(30_000)], [(0, 7, 8)]
    )
    worker = start(site, "[history]\nquota-mb = 1\n")
    wait_for(lambda: (site.state / "history.db").stat().st_size <= 1e6)
    times = [int(event["id"][:11], 16) for event in all_events(worker, order="oldest")]
    assert len(times) > 5000 and times == list(range(times[0], 30_000))
    assert [(row["in"], row["out"]) for row in worker.ask("counts")] == [(7, 8)]
    worker.stop()
