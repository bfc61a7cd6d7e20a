"""What a site remembers, and how it is searched."""

import collections
import csv
import datetime
import http.client
import io
import json
import random
import time
import zoneinfo

import cv2
import numpy as np
import pytest

from pipelines.run.recording.footage import DETECT, camera_table, film, look_of, recording, save
from pipelines.run.site.shop import ODD, TOKEN, all_events, door, fill, reload, start, visit
from worker import tables, wait_for

HOUR = 3_600_000


def iso(milliseconds):
    return datetime.datetime.fromtimestamp(milliseconds / 1000, datetime.UTC).isoformat()


def rows_of(worker, path):
    return list(csv.DictReader(io.StringIO(worker.get(f"/api/v1/{path}")[1].decode("utf-8-sig"), newline="")))


def test_events_and_counts_outlast_an_edit_and_a_restart(site, webcam):
    zone = 'time-zone = "Asia/Kathmandu"'
    worker = start(site, door(webcam, ODD, [ODD]), settings=zone)
    visit(worker, webcam)
    assert reload(site, worker, door(webcam, ODD, [ODD, "new"]), settings=zone)
    visit(worker, webcam)
    worker.stop()
    worker = start(site, door(webcam, ODD, [ODD]), settings=zone)
    visit(worker, webcam)

    events = worker.ask("events", camera=ODD, zone=ODD, order="oldest")
    assert [(event["type"], event["label"]) for event in events] == [
        ("zone-enter", "red"),
        ("zone-leave", "red"),
    ] * 3
    assert datetime.datetime.fromisoformat(events[-1]["time"]).timestamp() == pytest.approx(
        time.time(), abs=120
    )
    expected = collections.Counter()
    for event in events:
        local = datetime.datetime.fromisoformat(event["time"]).astimezone(zoneinfo.ZoneInfo("Asia/Kathmandu"))
        expected[
            local.strftime("%Y-%m-%dT%H:00:00+05:45"), "in" if event["type"] == "zone-enter" else "out"
        ] += 1
    counts = worker.ask("counts", camera=ODD, zone=ODD, **{"from": events[0]["time"]})
    assert (
        +collections.Counter({(row["time"], way): row[way] for row in counts for way in ("in", "out")})
        == expected
    )
    assert (
        worker.value("sluice_counted_total", camera=ODD, zone=ODD, direction="out", **{"class": "red"}) == 3
    )
    assert worker.value("sluice_events_total", type="zone-enter", **{"class": "red"}) == 1

    exported = rows_of(worker, "events.csv?order=oldest&type=zone-enter")
    assert [row["zone"] for row in exported if row["zone"] != "new"] == [f"'{ODD}"] * 3
    assert {row["camera"] for row in exported + rows_of(worker, "counts.csv?step=day")} == {f"'{ODD}"}
    worker.stop()


def test_a_search_gives_what_a_scan_of_all_events_would(site):
    chance = random.Random(1)
    values = {"camera": ["a", "b", ODD], "type": ["line-cross", "zone-enter", "track"], "zone": ["x", "y"]}
    values |= {"label": ["person", "car", "cat"], "direction": ["in", "out"]}
    events = [(1000 * chance.randrange(400), *map(chance.choice, values.values()), "") for _ in range(3000)]
    fill(site, events)
    worker = start(site)
    for _ in range(40):
        query = {
            key: chance.sample(all_, chance.randint(1, 2))
            for key, all_ in values.items()
            if chance.random() < 0.4
        }
        first, end = sorted(chance.sample(range(0, 400_000, 1000), 2))
        wanted = [
            (event[0], serial)
            for serial, event in enumerate(events, 1)
            if first <= event[0] < end
            and all(
                value in query.get(key, values[key][: 2 if key == "type" else 3])
                for key, value in zip(values, event[1:], strict=False)
            )
        ]
        order = chance.choice(["newest", "oldest"])
        found = all_events(
            worker,
            **query,
            order=order,
            limit=chance.randint(20, 300),
            **{"from": iso(first), "to": iso(end)},
        )
        assert [(int(event["id"][:11], 16), int(event["id"][11:], 16)) for event in found] == sorted(
            wanted, reverse=order == "newest"
        )

    page = worker.call("GET", "events?limit=2")[1]
    assert page["next"] == page["events"][-1]["id"] and worker.call("GET", "events?camera=c")[1] == {
        "events": [],
        "next": None,
    }
    assert [row["id"] for row in rows_of(worker, "events.csv")] == [
        event["id"] for event in all_events(worker)
    ]
    assert worker.call("GET", "names")[1]["cameras"] == sorted(values["camera"])
    for query, cause in [
        ("lable=car", "'lable' is unknown"),
        ("from=yesterday", "from must be"),
        ("limit=0", "limit must"),
        ("from=2026-01-01&to=2026-01-01", "to must be later"),
    ]:
        status, answer = worker.call("GET", f"events?{query}")
        assert status == 400 and cause in answer["error"]
    worker.stop()


# Days of 23 and 25 hours, a day with no midnight and one with two, and offsets that are no whole hours.
@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Havana", "America/St_Johns"])
def test_hours_and_days_are_those_of_the_sites_time_zone(site, name):
    zone = zoneinfo.ZoneInfo(name)
    first = int(datetime.datetime(2026, 1, 1, tzinfo=zone).timestamp() * 1000)
    hours = {
        first + n * HOUR: datetime.datetime.fromtimestamp((first + n * HOUR) / 1000, zone)
        for n in range(8760)
    }
    fill(site, counts=[(hour, 1, 2) for hour in hours])
    worker = start(site, settings=f'time-zone = "{name}"')
    assert [row["time"] for row in worker.ask("counts")] == [local.isoformat() for local in hours.values()]
    days = collections.defaultdict(list)
    for local in hours.values():
        days[local.date()].append(local)
    assert {len(day) for day in days.values()} == {23, 24, 25}
    expected = [(day[0].isoformat(), len(day), 2 * len(day)) for day in days.values()]
    assert [(row["time"], row["in"], row["out"]) for row in worker.ask("counts", step="day")] == expected
    assert len(worker.ask("counts", step="day", **{"from": "2026-02-01", "to": "2026-03-01"})) == 28
    noon = {"from": "2026-07-01T12:30", "to": "2026-07-01 14:00:00"}
    assert [row["time"][11:16] for row in worker.ask("counts", **noon)] == ["12:00", "13:00"]
    assert [row["in"] for row in worker.ask("counts", step="day", **noon)] == [24]
    worker.stop()


def test_the_stream_gives_each_event_once_to_a_client_that_returns(site, webcam):
    worker = start(site, door(webcam))

    def listen(**headers):
        connection = http.client.HTTPConnection("127.0.0.1", worker.port, timeout=60)
        connection.request(
            "GET", "/api/v1/events/stream?zone=all", headers={"Authorization": f"Bearer {TOKEN}"} | headers
        )
        response = connection.getresponse()
        assert response.headers["Content-Type"] == "text/event-stream"
        return (json.loads(line[5:]) for line in response if line.startswith(b"data:"))

    stream = listen()
    visit(worker, webcam)
    heard = [next(stream), next(stream)]
    stream.close()
    visit(worker, webcam)
    stream = listen(**{"Last-Event-ID": heard[-1]["id"]})
    assert [*heard, next(stream), next(stream)] == worker.ask("events", order="oldest")
    site.arguments(['token = "another"\n', DETECT, door(webcam)])
    worker.process.send_signal(1)
    assert list(stream) == []
    worker.stop()


@pytest.mark.parametrize("blurs", [False, True])
def test_a_track_is_summed_up_with_its_best_snapshot(site, blurs):
    frames = film(60, (10, 40))
    frames[10:25, 16:30] = 0  # at first it is smaller
    save(frames, site.folder / "yard.mp4", "-c:v libx264 -crf 12 -g 10")
    blur = tables("stage", {"element": "overlay", "blur": "red", "draw": "none"})
    site.run(
        DETECT, blur * blurs, recording(events=["zone-enter", "track"]), camera_table("yard", "yard.mp4")
    )
    worker = start(site)
    [track], [enter] = worker.ask("tracks"), worker.ask("events", type="zone-enter")
    assert (track["label"], track["track"], track["zones"], track["clip"]) == (
        "red",
        enter["track"],
        ["all"],
        enter["clip"],
    )
    assert track["seconds"] == pytest.approx(2.8, abs=0.25) and track not in worker.ask("events")
    picture = cv2.imdecode(np.frombuffer(worker.get(track["snapshot"])[1], np.uint8), cv2.IMREAD_COLOR)[
        ..., ::-1
    ]
    assert picture.shape[:2] == pytest.approx((62, 58), abs=4)
    frame = np.zeros_like(frames[0])
    frame[9 : 9 + picture.shape[0], 49 : 49 + picture.shape[1]] = picture
    assert look_of(frame) == ("blurred" if blurs else "sharp")
    small = cv2.imdecode(
        np.frombuffer(worker.get(enter["snapshot"] + "?width=80")[1], np.uint8), cv2.IMREAD_COLOR
    )
    assert small.shape == (48, 80, 3)
    worker.stop()


def test_an_outage_is_two_events_even_across_a_restart(site, webcam):
    worker = start(site, door(webcam))
    worker.await_results("door", 1)
    webcam.down = True
    wait_for(lambda: worker.ask("events"))
    worker.stop()
    worker = start(site, door(webcam))
    worker.await_log("door is down")
    webcam.down = False
    wait_for(lambda: len(worker.ask("events")) > 1)
    up, down = worker.ask("events")
    assert (down["type"], up["type"]) == ("camera-down", "camera-up") and "door is down" in down["reason"]
    between = datetime.datetime.fromisoformat(up["time"]) - datetime.datetime.fromisoformat(down["time"])
    assert up["seconds"] == pytest.approx(between.total_seconds())
    webcam.visitor = True
    wait_for(lambda: worker.ask("events", type="zone-enter"))
    worker.stop()
